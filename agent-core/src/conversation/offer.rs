//! Which of a conversation's tools its model is offered, when some are deferred.

use std::collections::HashSet;
use std::fmt::Write;
use std::sync::Arc;

use crate::steps::{Tool, ToolSet, search_tool};
use crate::values::{Message, ToolChoice, ToolSpec};

/// A run's tools, with the one that finds the deferred ones. One that the model must call is not.
pub(super) fn searchable(mut tools: ToolSet, choice: &ToolChoice) -> ToolSet {
    if let ToolChoice::Named(name) = choice {
        tools = tools.map(|tool| if tool.name() == name { tool.with_deferral(None) } else { tool });
    }
    let search = search_tool(&tools);
    tools.with(search)
}

/// Whether the deferred tools of this set wait for a search. Without `search_tools` none could end.
pub(super) fn defers(tools: &ToolSet) -> bool {
    tools.has_deferred() && tools.get(ToolSpec::SEARCH).is_some()
}

/// The tools that are not deferred, and then those that `record` has found, each with what the model
/// is told of it. The history is the only record of that, so it holds in every kind of store.
///
/// A summary stands for the first `covered` messages.
pub(super) fn offered(
    tools: &ToolSet,
    record: &[Message],
    covered: usize,
) -> Vec<(Tool, Arc<ToolSpec>)> {
    let is_deferring = defers(tools);
    let waits = |tool: &&Tool| is_deferring && tool.is_deferred();
    // A think unit may have only some of the run's tools.
    let own = |tool: &Tool| match is_deferring && tool.name() == ToolSpec::SEARCH {
        true => search_tool(tools),
        false => tool.clone(),
    };
    let plain = tools.iter().filter(|tool| !waits(tool));
    let mut offered: Vec<_> = plain.map(|tool| (own(tool), tool.shared_spec().clone())).collect();
    let mut seen = HashSet::new();
    for (position, message) in record.iter().enumerate() {
        for result in message.tool_results().filter(|result| !result.is_error) {
            // One that was called before it was deferred needs no search.
            for name in result.found_tools().chain([&*result.name]) {
                if let Some(tool) = tools.get(name).filter(waits).filter(|_| seen.insert(name)) {
                    let is_late = position >= covered && name != result.name;
                    offered.push((tool.clone(), as_found(tool.spec(), is_late).into()));
                }
            }
        }
    }
    offered
}

/// Its guidance joins its description, since a change of the system prompt would cost the cache.
fn as_found(spec: &ToolSpec, loads_late: bool) -> ToolSpec {
    let mut found = ToolSpec { loads_late, ..spec.clone() };
    if let Some(snippet) = found.snippet.take() {
        let _ = write!(found.description, "\n\nSnippet: {snippet}");
    }
    let guidelines = std::mem::take(&mut found.guidelines);
    if !guidelines.is_empty() {
        let _ = write!(found.description, "\n\nGuidelines:\n- {}", guidelines.join("\n- "));
    }
    found
}
