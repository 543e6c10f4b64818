//! Tools that are loaded where a search found them, so that the cache before that holds.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use amphi_core::{Message, Request, Role, ToolChoice, ToolResult, ToolSpec};

/// How a format loads a tool in the middle of a conversation.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum LateTools {
    /// It is in the list of tools, marked as deferred, and the search's result refers to it.
    Referred,
    /// Its definition follows the search's result, and the list lacks it.
    Inline,
}

/// The tools of one request that load late. Any other is listed as usual: one whose search was
/// summarised or taken out by a hook, say.
pub(super) struct Loading<'a> {
    pub way: LateTools,
    /// In the order that they are loaded.
    pub tools: Vec<&'a ToolSpec>,
    by_name: HashMap<&'a str, &'a ToolSpec>,
    /// By the address of the result that first names them, since a call's id may repeat.
    by_result: HashMap<*const ToolResult, Vec<&'a ToolSpec>>,
}

impl<'a> Loading<'a> {
    /// `None` for a request without deferred tools.
    pub fn of(request: &'a Request, way: LateTools) -> Option<Self> {
        request.searchable_tools()?;
        let is_forced = |name| matches!(&request.tool_choice, ToolChoice::Named(it) if it == name);
        let is_late = |spec: &&'a ToolSpec| spec.loads_late && !is_forced(&spec.name);
        // A list with only deferred tools is rejected.
        request.tools().iter().find(|spec| !is_late(spec) && spec.provider_tool.is_none())?;
        let late = request.tools().iter().filter(is_late);
        let mut waiting: HashMap<_, _> = late.map(|spec| (&*spec.name, spec)).collect();
        let (mut tools, mut by_result) = (Vec::new(), HashMap::new());
        for result in request.messages.iter().flat_map(Message::tool_results) {
            let found: Vec<_> = result.found_tools().filter_map(|it| waiting.remove(it)).collect();
            if !found.is_empty() {
                tools.extend(&found);
                by_result.insert(std::ptr::from_ref(result), found);
            }
        }
        let by_name = tools.iter().map(|spec: &&ToolSpec| (&*spec.name, *spec)).collect();
        Some(Self { way, tools, by_name, by_result })
    }

    pub fn has(&self, tool: &str) -> bool {
        self.by_name.contains_key(tool)
    }

    /// For each result of a group the tools that it loads, or for each call the tool if that loads
    /// late. It is empty if there are none.
    pub fn within(&self, group: &[&Message]) -> Vec<Vec<&'a ToolSpec>> {
        let results = group.iter().flat_map(|message| message.tool_results());
        let calls = group.iter().flat_map(|message| message.tool_calls());
        let mut each: Vec<_> = match group.first().map(|first| first.role()) {
            Some(Role::Tool) => results
                .map(|it| self.by_result.get(&std::ptr::from_ref(it)).cloned().unwrap_or_default())
                .collect(),
            _ => calls.map(|it| Vec::from_iter(self.by_name.get(&*it.name).copied())).collect(),
        };
        if each.iter().all(Vec::is_empty) {
            each.clear();
        }
        each
    }
}

/// Stands for all that the encoding of a group takes from the tools [within](Loading::within) it.
pub(super) fn late_key(role: Role, late: &[Vec<&ToolSpec>]) -> u64 {
    let mut hasher = DefaultHasher::new();
    for specs in late {
        specs.len().hash(&mut hasher);
        for spec in specs.iter().filter(|_| role == Role::Tool) {
            (&spec.name, &spec.description, &spec.input_schema).hash(&mut hasher);
        }
    }
    hasher.finish()
}
