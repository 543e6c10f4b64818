//! A provider's own tool among an agent's, so that units and hooks choose it by name.

use serde_json::{Value, json};

use super::tool::Tool;
use super::tool_set::{IntoTools, ToolSet};
use crate::values::{ProviderTool, ToolSpec};

impl IntoTools for ProviderTool {
    fn into_tools(self) -> ToolSet {
        let name = self.kind.name();
        let describe = move || ToolSpec {
            provider_tool: Some(self.clone()),
            ..ToolSpec::new(
                name.into(),
                "The model's provider runs this.".into(),
                json!({"type": "object"}),
            )
        };
        let refuse = move |_: &mut Value, _| Err(format!("only a provider can run `{name}`"));
        Tool::assemble(name.into(), None, describe, refuse).into_tools()
    }
}
