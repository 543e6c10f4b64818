//! A filter as a JSON path, which goes to the server as a value.

use amphi_core::Result;
use amphi_search::{Comparison, Filter};
use serde_json::json;

use crate::database::failure;

/// `exists` makes a test of another type false, where it would be unknown.
pub fn path(filter: &Filter) -> Result<String> {
    let unknown = || failure("this release of the Postgres store does not know the filter");
    Ok(match filter {
        Filter::Test(field, comparison, value) => {
            let operator = match comparison {
                Comparison::Is => "==",
                Comparison::AtLeast => ">=",
                Comparison::AtMost => "<=",
                Comparison::StartsWith => "starts with",
                _ => return Err(unknown()),
            };
            format!("exists($.{} ? (@ {operator} {value}))", json!(field))
        }
        Filter::All(all) => join(all, "&&", "1 == 1")?,
        Filter::Any(any) => join(any, "||", "1 == 0")?,
        Filter::Not(filter) => format!("!({})", path(filter)?),
        _ => return Err(unknown()),
    })
}

/// By halves, since the server's stack is as deep as the expression.
fn join(filters: &[Filter], operator: &str, if_none: &str) -> Result<String> {
    match filters {
        [] => Ok(if_none.into()),
        [one] => path(one),
        _ => {
            let (left, right) = filters.split_at(filters.len() / 2);
            Ok(format!(
                "({}) {operator} ({})",
                join(left, operator, if_none)?,
                join(right, operator, if_none)?
            ))
        }
    }
}
