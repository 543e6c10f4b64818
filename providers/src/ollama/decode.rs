//! The lines of an Ollama reply.

use amphi_core::{Deltas, Finish, Result, Usage};
use serde::Deserialize;
use serde_json::json;

use crate::decode::{Decoder, Reply, stream_error};
use crate::json::{Raw, Str, filled, parse, unquote};

#[derive(Deserialize)]
struct Line<'a> {
    #[serde(borrow)]
    message: Option<Change<'a>>,
    done: Option<bool>,
    done_reason: Option<Str<'a>>,
    prompt_eval_count: Option<u64>,
    eval_count: Option<u64>,
    error: Raw<'a>,
}

#[derive(Default, Deserialize)]
struct Change<'a> {
    #[serde(borrow)]
    content: Raw<'a>,
    thinking: Raw<'a>,
    tool_calls: Option<Vec<Call<'a>>>,
}

#[derive(Deserialize)]
struct Call<'a> {
    #[serde(borrow)]
    id: Option<Str<'a>>,
    function: Function<'a>,
}

#[derive(Deserialize)]
struct Function<'a> {
    #[serde(borrow)]
    name: Str<'a>,
    arguments: Raw<'a>,
}

#[derive(Default)]
pub(super) struct Lines {
    has_thought: bool,
}

impl Decoder for Lines {
    fn event(&mut self, data: &str, reply: &mut Reply, deltas: &mut Deltas<'_>) -> Result<()> {
        let line: Line = parse(data)?;
        if line.error.is_some() {
            return Err(stream_error(data));
        }
        let change = line.message.unwrap_or_default();
        if let Some(text) = filled(change.thinking) {
            self.has_thought = true;
            reply.add_reasoning(&unquote(text.get())?, deltas);
        }
        if let Some(text) = filled(change.content) {
            reply.add_text(&unquote(text.get())?, deltas);
        }
        for Call { id, function } in change.tool_calls.iter().flatten() {
            let arguments = function.arguments.map_or("{}", |raw| raw.get());
            reply.add_call(id.as_deref().unwrap_or_default(), &function.name, arguments, deltas);
        }
        if line.done == Some(true) {
            reply.finish = Some(Finish::Stop);
            reply.usage =
                Usage::tokens(line.prompt_eval_count.unwrap_or(0), line.eval_count.unwrap_or(0));
            reply.is_done = true;
            reply.end_with(line.done_reason.as_deref().unwrap_or_default(), None)?;
        }
        Ok(())
    }

    fn end(&mut self, reply: &mut Reply, _: &mut Deltas<'_>) {
        if self.has_thought {
            reply.keep(json!({"field": "thinking"}));
        }
    }
}
