//! What `before_model` hooks took out of a request, so that its reply cannot get that another way.

use std::collections::{BTreeSet, HashSet};

use serde::{Deserialize, Serialize};

use super::result_reader::{CLEARED, CUT, READER};
use crate::values::{Message, Part, Request, ToolResult, ToolSpec};

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Hidden {
    /// No search finds these.
    pub tools: BTreeSet<String>,
    /// The ids of the calls whose results cannot be read.
    pub results: Vec<String>,
}

impl Hidden {
    /// As much as `reply` could ask for, since a journal stores it.
    pub(super) fn of(own: &Request, edited: &Request, reply: &Message) -> Option<Box<Self>> {
        let calls = |tool| reply.tool_calls().any(|call| call.name.starts_with(tool));
        let mut hidden = Self::default();
        if own.searchable.is_some() && calls(ToolSpec::SEARCH) {
            let searchable = own.searchable.iter().zip(&edited.searchable);
            for (all, left) in searchable.chain([(own.tools(), edited.tools())]) {
                let left: HashSet<_> = left.names().into_iter().collect();
                let gone = all.names().into_iter().filter(|name| !left.contains(name));
                hidden.tools.extend(gone.map(Into::into));
            }
        }
        if calls(READER) {
            hidden.results = withheld(&own.messages, &edited.messages);
        }
        (!hidden.tools.is_empty() || !hidden.results.is_empty()).then(|| Box::new(hidden))
    }
}

/// The calls whose notices are gone. The model could still guess their numbers.
fn withheld(own: &[Message], edited: &[Message]) -> Vec<String> {
    fn notice(result: &ToolResult) -> Option<&str> {
        result.content.iter().rev().filter_map(Part::as_text).find_map(|text| {
            let start = text.rfind(CUT).max(text.rfind(CLEARED))?;
            text[start..].split(']').next()
        })
    }
    let sent: HashSet<_> =
        edited.iter().flat_map(Message::tool_results).filter_map(notice).collect();
    let replaced = own.iter().filter(|message| message.stands_in()).flat_map(Message::tool_results);
    let gone =
        replaced.filter(|result| notice(result).is_some_and(|notice| !sent.contains(notice)));
    gone.map(|result| result.call_id.clone()).collect()
}
