//! Ollama's own chat protocol.

mod decode;
mod messages;

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use amphi_core::{Effort, Error, Request, Result};
use serde_json::{Value, json};

use crate::decode::Decoder;
use crate::encode::{Abilities, Adapter, NativeFormat, Options, Plan, Sampling, Turn, schema};
use crate::family;

pub(crate) struct Ollama {
    options: Options,
    /// A local model's name does not say whether it can think; its first rejection does.
    cannot_think: AtomicBool,
}

impl Ollama {
    pub fn new(options: Options) -> Self {
        Self { options, cannot_think: false.into() }
    }
}

impl Adapter for Ollama {
    fn path(&self, base: &str) -> String {
        format!("{}/api/chat", base.trim_end_matches("/api"))
    }

    fn abilities(&self, request: &Request, _: &str) -> Result<Abilities> {
        let is_hosted = self.options.model.ends_with("cloud");
        Ok(Abilities {
            can_force: false,
            can_forbid: false,
            native_format: if is_hosted { NativeFormat::Never } else { NativeFormat::WithoutTools },
            reads_format: false,
            effort: request.effort.filter(|_| !self.cannot_think.load(Relaxed)),
        })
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
        let Options { model, stream, context_window, .. } = &self.options;
        let Sampling { temperature, max_tokens } = plan.sampling;
        json!({
            "model": model,
            "stream": stream,
            // Otherwise it drops the oldest messages without a word.
            "truncate": false,
            "shift": false,
            "think": plan.effort.map(|effort| match model.contains("gpt-oss") {
                true => json!(family::three_levels(effort)),
                false => json!(effort > Effort::Off),
            }),
            "format": plan.format.map(|format| schema::loose(format.schema())),
            "options": {"temperature": temperature, "num_predict": max_tokens, "num_ctx": context_window},
        })
    }

    fn decoder(&self) -> Box<dyn Decoder> {
        Box::<decode::Lines>::default()
    }

    fn learns_from(&self, error: &Error) -> bool {
        let cannot_think = error.message().contains("does not support thinking");
        self.cannot_think.fetch_or(cannot_think, Relaxed);
        cannot_think
    }
}
