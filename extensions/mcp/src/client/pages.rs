//! Reading a list to its end, whatever the server does with its cursors.

use std::collections::HashSet;

use amphi_core::{Error, ErrorKind, Result};
use rmcp::model::ClientRequest;
use serde_json::{Value, json};

use super::failure;
use super::link::Link;

const MOST_PAGES: usize = 1000;
/// A page may be empty, but this many in a row with nothing new are a loop.
const MOST_IDLE_PAGES: usize = 10;

/// The items under `key` in the answers to `method`, each once. They stay JSON, since one odd item
/// would spoil a typed page.
pub async fn all(link: &Link, method: &str, key: &str) -> Result<Vec<Value>> {
    let (mut items, mut known, mut cursors) = (Vec::new(), HashSet::new(), HashSet::new());
    let (mut params, mut idle) = (json!({}), 0);
    for _ in 0..MOST_PAGES {
        let request: ClientRequest =
            serde_json::from_value(json!({"method": method, "params": params}))?;
        let mut page = match link.read(request, link.time_to_connect).await {
            // Some servers write "no more" as an empty cursor, and refuse to be sent it.
            Err(error) if params["cursor"] == "" && error.kind() != ErrorKind::Transport => {
                return Ok(items);
            }
            page => serde_json::to_value(page?)?,
        };
        let listed = match page.get_mut(key).map(Value::take) {
            Some(Value::Array(listed)) => listed,
            Some(Value::Null) => Vec::new(),
            _ => return Err(failure::unexpected(&format!("a list of {key}"))),
        };
        let before = items.len();
        items.extend(listed.into_iter().filter(|item| known.insert(identify(item))));
        idle = if items.len() == before { idle + 1 } else { 0 };
        let cursor = match &page["nextCursor"] {
            Value::String(cursor) => cursor.clone(),
            Value::Number(cursor) => cursor.to_string(),
            _ => return Ok(items),
        };
        params = json!({"cursor": cursor});
        if (!cursors.insert(cursor) && idle > 0) || idle == MOST_IDLE_PAGES {
            return Ok(items);
        }
    }
    Err(Error::new(ErrorKind::InvalidReply, format!("its list has more than {MOST_PAGES} pages")))
}

fn identify(item: &Value) -> String {
    let mut keys = ["uri", "uriTemplate", "name"].into_iter();
    keys.find_map(|key| item.get(key)).unwrap_or(item).to_string()
}
