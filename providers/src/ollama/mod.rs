//! Ollama's own chat protocol.

mod decode;
mod messages;

use amphi_core::{Effort, Result};
use serde_json::{Value, json};

use crate::decode::Decoder;
use crate::encode::{Adapter, Options, Plan, Sampling, Turn, schema};
use crate::profile::Thinking;

pub(crate) struct Ollama {
    pub options: Options,
}

impl Adapter for Ollama {
    fn path(&self, base: &str) -> String {
        format!("{}/api/chat", base.trim_end_matches("/api"))
    }

    /// It may have to load the model first.
    fn begins_promptly(&self, _: &Plan<'_>) -> bool {
        false
    }

    fn tool(&self, name: &str, description: &str, schema: &Value) -> Value {
        let function =
            json!({"name": name, "description": description, "parameters": schema::flat(schema)});
        json!({"type": "function", "function": function})
    }

    fn message(&self, turn: Turn<'_>, out: &mut Vec<u8>) -> Result<()> {
        messages::write_turn(turn, out)
    }

    fn settings(&self, plan: &Plan<'_>) -> Value {
        let Options { model, stream, context_window, profile, .. } = &self.options;
        let Sampling { temperature, max_tokens } = plan.sampling;
        json!({
            "model": model,
            "stream": stream,
            // Otherwise it drops the oldest messages without a word.
            "truncate": false,
            "shift": false,
            "think": plan.effort.map(|effort| match profile.thinking {
                Thinking::Levels if effort > Effort::Off => json!(profile.name_of(effort)),
                _ => json!(effort > Effort::Off),
            }),
            "format": plan.format.map(|format| schema::loose(format.schema())),
            "options": {"temperature": temperature, "num_predict": max_tokens, "num_ctx": context_window},
        })
    }

    fn decoder(&self) -> Box<dyn Decoder> {
        Box::<decode::Lines>::default()
    }
}
