//! Amazon Bedrock's Converse.

mod decode;
mod messages;

use amphi_core::{Effort, Message, Part, Request, Result, Role, ToolChoice};
use serde_json::{Value, json};

use crate::decode::Decoder;
use crate::encode::files::{Attachment, Kind, Takes};
use crate::encode::{
    Adapter, Layout, Options, Plan, Turn, claude, documents, path_segment, schema,
};

pub(crate) struct Converse {
    pub options: Options,
}

impl Converse {
    fn caches(&self) -> bool {
        self.options.cache && !self.options.profile.omits("cache_control")
    }
}

impl Adapter for Converse {
    fn path(&self, base: &str) -> String {
        let method = if self.options.stream { "converse-stream" } else { "converse" };
        format!("{base}/model/{}/{method}", path_segment(&self.options.model))
    }

    fn layout(&self) -> Layout {
        let tools = [r#""toolConfig":{"tools":["#, "", "]"];
        Layout { tools, system: Some(r#""system":"#), ..Layout::USUAL }
    }

    fn mended(&self, request: &Request) -> Option<Request> {
        documents::reconciled(request, true)
    }

    fn after_tools(&self, plan: &Plan<'_>) -> Option<String> {
        let choice = match &plan.choice {
            ToolChoice::Required => json!({"any": {}}),
            ToolChoice::Named(name) => json!({"tool": {"name": name}}),
            _ => return Some("},".into()),
        };
        Some(format!(r#","toolChoice":{choice}}},"#))
    }

    fn needs_a_tool(&self, request: &Request) -> bool {
        request.messages.iter().any(|message| message.role() == Role::Tool)
    }

    fn last_block(&self, last: &Message) -> Option<&'static str> {
        // A cache point may not follow a document.
        let is_allowed =
            last.role() != Role::Assistant && !matches!(last.parts().last(), Some(Part::File(_)));
        (self.caches() && is_allowed).then_some(r#",{"cachePoint":{"type":"default"}}"#)
    }

    fn effort(&self, request: &Request, issuer: &str) -> Option<Effort> {
        claude::effort(&self.options, request, issuer)
    }

    fn takes(&self, file: Attachment<'_>) -> Takes {
        if file.kind == Kind::Other { Takes::No } else { Takes::Bytes }
    }

    fn tool(&self, name: &str, description: &str, schema: &Value) -> Value {
        // An empty description is refused.
        let description = if description.is_empty() { name } else { description };
        let schema = json!({"json": schema::loose(schema)});
        json!({"toolSpec": {"name": name, "description": description, "inputSchema": schema}})
    }

    fn message(&self, turn: Turn<'_>, out: &mut Vec<u8>) -> Result<()> {
        messages::write_turn(turn, self.caches(), out)
    }

    fn settings(&self, plan: &Plan<'_>) -> Value {
        let profile = &self.options.profile;
        let max_tokens = plan.sampling.max_tokens.or(profile.output);
        let (thinking, effort) =
            claude::reasoning(profile, plan.effort, max_tokens.unwrap_or(claude::USUAL_MAX_TOKENS));
        let is_bound = !thinking["block_binding"].is_null();
        let mut own = json!({});
        let fields = json!({
            "thinking": thinking,
            "output_config": effort.map(|effort| json!({"effort": effort})),
            "anthropic_beta": is_bound.then_some([claude::BINDING_BETA]),
        });
        crate::json::merge(&mut own, &fields);
        json!({
            "inferenceConfig": {"maxTokens": max_tokens, "temperature": plan.sampling.temperature},
            "additionalModelRequestFields": own,
        })
    }

    fn decoder(&self) -> Box<dyn Decoder> {
        Box::<decode::Events>::default()
    }
}
