//! Workflows that need no model.

use crate::values::{Deltas, Error, ErrorKind, Provider, Request, Response, Result};

/// An agent whose impl shows no use of a model.
#[diagnostic::on_unimplemented(
    message = "`{Self}` needs a model",
    label = "use `into_agent(model)`",
    note = "`into_workflow` is for an impl without `on_agent`, think units, `llm` or `select_tools`"
)]
pub trait NeedsNoModel {}

/// Stands in the model's place, for a use of one that only shows at run time.
pub struct NoModel;

impl Provider for NoModel {
    fn name(&self) -> &str {
        "none"
    }

    async fn respond(&self, _: &Request, _: &mut Deltas<'_>) -> Result<Response> {
        let why = "this workflow asks a model, and has none: use `into_agent(model)` in place of `into_workflow()`";
        Err(Error::new(ErrorKind::Config, why))
    }
}
