//! What the reading of a reply needs to know of its request.

use amphi_core::provider::ToolSpecs;
use amphi_core::{OutputFormat, Request};

use crate::property_names::Renames;

pub(crate) struct Asked {
    pub(super) tools: ToolSpecs,
    pub(super) output: Option<OutputFormat>,
    /// The name of the tool whose arguments are the answer.
    pub answer_tool: Option<String>,
    /// Whether some property names were mended.
    pub has_renames: bool,
}

impl Asked {
    pub fn new(request: &Request, answer_tool: Option<String>, has_renames: bool) -> Self {
        let (tools, output) = (request.tools().clone(), request.output.clone());
        Self { tools, output, answer_tool, has_renames }
    }

    pub(super) fn is_answer(&self, tool: &str) -> bool {
        self.answer_tool.as_deref() == Some(tool)
    }

    /// The names that a call may have.
    pub(super) fn tool_names(&self) -> impl Iterator<Item = &str> + Clone {
        let functions = self.tools.iter().filter(|spec| spec.provider_tool.is_none());
        functions.map(|spec| &*spec.name).chain(self.answer_tool.as_deref())
    }

    pub fn renames(&self, tool: &str) -> Option<Renames<'_>> {
        match &self.output {
            _ if !self.has_renames => None,
            Some(format) if self.is_answer(tool) => Renames::of(format.schema()),
            _ => Renames::of(&self.tools.get(tool)?.input_schema),
        }
    }
}
