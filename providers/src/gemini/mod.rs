//! Gemini's `generateContent`.

mod decode;
mod messages;

use amphi_core::{Effort, Request, Result, ToolChoice};
use serde_json::{Value, json};

use crate::decode::Decoder;
use crate::encode::{Abilities, Adapter, Layout, NativeFormat, Options, Plan, Turn, schema};
use crate::family::{self, Version};

pub(crate) struct Gemini {
    options: Options,
    version: Version,
}

impl Adapter for Gemini {
    fn path(&self, base: &str) -> String {
        let has_version = base.split('/').any(|segment| segment.starts_with("v1"));
        let version = if has_version { "" } else { "/v1beta" };
        let model = self.options.model.trim_start_matches("models/").replace('?', "%3F");
        let method =
            if self.options.stream { "streamGenerateContent?alt=sse" } else { "generateContent" };
        format!("{base}{version}/models/{model}:{method}")
    }

    fn layout(&self) -> Layout {
        Layout {
            tools: [r#""tools":[{"functionDeclarations":["#, "]}],"],
            system: Some(r#""systemInstruction":"#),
            messages: r#""contents":["#,
        }
    }

    fn abilities(&self, request: &Request, _: &str) -> Result<Abilities> {
        Ok(Abilities {
            can_force: true,
            can_forbid: true,
            native_format: NativeFormat::beside_tools(self.version >= (3, 0)),
            reads_format: true,
            effort: request.effort,
        })
    }

    fn tool(&self, name: &str, description: &str, schema: &Value) -> Value {
        json!({"name": name, "description": description, "parametersJsonSchema": schema::gemini(schema)})
    }

    fn message(&self, turn: Turn<'_>, out: &mut Vec<u8>) -> Result<()> {
        messages::write_turn(turn, self.version, out)
    }

    fn settings(&self, plan: &Plan<'_>) -> Value {
        // A forced call is rejected beside a JSON reply, and leaves no text to give a format to.
        let is_forced = matches!(plan.choice, ToolChoice::Required | ToolChoice::Named(_));
        let format = plan.format.filter(|_| !is_forced);
        json!({
            "toolConfig": {"functionCallingConfig": match &plan.choice {
                ToolChoice::None => json!({"mode": "NONE"}),
                ToolChoice::Required => json!({"mode": "ANY"}),
                ToolChoice::Named(name) => json!({"mode": "ANY", "allowedFunctionNames": [name]}),
                _ => Value::Null,
            }},
            "generationConfig": {
                "temperature": plan.sampling.temperature,
                "maxOutputTokens": plan.sampling.max_tokens,
                "thinkingConfig": plan.effort.and_then(|effort| self.thinking(effort)),
                "responseMimeType": format.map(|_| "application/json"),
                "responseJsonSchema": format.map(|format| schema::gemini(format.schema())),
            },
        })
    }

    fn decoder(&self) -> Box<dyn Decoder> {
        Box::<decode::Chunks>::default()
    }
}

impl Gemini {
    pub fn new(options: Options) -> Self {
        Self { version: family::version(&options.model), options }
    }

    fn thinking(&self, effort: Effort) -> Option<Value> {
        let (is_pro, shows) = (self.options.model.contains("-pro"), effort > Effort::Off);
        if self.version < (2, 5) {
            return None;
        }
        if self.version < (3, 0) {
            let budget = family::thinking_budget(effort).max(if is_pro { 128 } else { 0 });
            return Some(json!({"thinkingBudget": budget, "includeThoughts": shows}));
        }
        let level = match effort {
            Effort::Off | Effort::Minimal if !is_pro && self.version < (3, 7) => "minimal",
            Effort::Medium if is_pro && self.version == (3, 0) => "high",
            _ => family::three_levels(effort),
        };
        Some(json!({"thinkingLevel": level.to_uppercase(), "includeThoughts": shows}))
    }
}
