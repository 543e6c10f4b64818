//! Chunks as `UIMessageChunk`s.

use std::collections::HashSet;

use amphi_core::RunId;
use axum::http::HeaderMap;
use serde::Serialize;
use serde_json::{Value, json};

use super::messages::{ASK_USER, message_id, messages, metadata, plain_part};
use crate::http::{Frames, Halt, History, Post, Protocol, Refusal};
use crate::record::{Ask, Chunk, End, Need, Outcome, Place, Voice};

/// Only `ai` 7 can take a step back. Version 6 fails on that chunk, and neither says which it is.
const RESET_HEADER: &str = "x-amphi-reset-step";

pub struct Vercel {
    can_reset: bool,
    has_turn: bool,
    /// The part that this stream has opened, and not ended.
    open: Option<Place>,
    /// The calls that this stream has sent, which the client so knows no approval of.
    calls: HashSet<String>,
}

#[derive(Serialize)]
struct Delta<'a> {
    r#type: &'a str,
    id: &'a str,
    delta: &'a str,
}

fn kind(place: &Place) -> &'static str {
    if place.voice == Some(Voice::Reasoning) { "reasoning" } else { "text" }
}

fn bound(place: &Place, which: &str) -> Value {
    json!({"type": format!("{}-{which}", kind(place)), "id": place.step.to_string()})
}

/// The client runs each call that is not `providerExecuted`, so a page's call is that until it is due.
fn call(id: &str, name: &str, input: &Value, is_for_page: bool) -> Value {
    json!({"type": "tool-input-available", "toolCallId": id, "toolName": name, "input": input, "providerExecuted": !is_for_page})
}

fn output(id: &str, value: &Value) -> Value {
    json!({"type": "tool-output-available", "toolCallId": id, "output": value, "providerExecuted": true})
}

fn approval(id: &str, call: &str) -> Value {
    json!({"type": "tool-approval-request", "approvalId": id, "toolCallId": call})
}

impl Vercel {
    fn withdraw(&mut self, out: &mut Frames) {
        if let Some(place) = self.open.take() {
            out.event(bound(&place, "end"));
        }
        out.event(match self.can_reset {
            true => json!({"type": "reset-step"}),
            false => json!({"type": "data-withdrawn", "data": {}}),
        });
    }

    fn end_call(&mut self, id: &str, outcome: &Outcome, out: &mut Frames) {
        match outcome {
            Outcome::Value(value) => out.event(output(id, value)),
            Outcome::Error(text) => {
                out.event(json!({"type": "tool-output-error", "toolCallId": id, "errorText": text, "providerExecuted": true}));
            }
            Outcome::Denied => {
                // The client's type for a denied call has an approval.
                if self.calls.contains(id) {
                    out.event(approval(id, id));
                }
                out.event(json!({"type": "tool-output-denied", "toolCallId": id}));
            }
        }
    }
}

impl Protocol for Vercel {
    const HAS_SNAPSHOTS: bool = false;
    const HEADERS: &[(&str, &str)] = &[("x-vercel-ai-ui-message-stream", "v1")];

    fn new(_: &str, headers: &HeaderMap) -> Self {
        let can_reset = headers.get(RESET_HEADER).is_some_and(|value| value == "true");
        Self { can_reset, has_turn: false, open: None, calls: HashSet::new() }
    }

    fn read(body: &[u8], headers: &HeaderMap) -> Result<(Self, Post), Refusal> {
        super::request::read(body).map(|post| (Self::new(&post.thread, headers), post))
    }

    fn history(history: &History) -> Value {
        json!({"messages": messages(history)})
    }

    fn enter(&mut self, run: RunId, is_start: bool, out: &mut Frames) {
        self.has_turn = true;
        if is_start {
            out.event(json!({"type": "start", "messageId": message_id(run), "messageMetadata": metadata(None)}));
        }
    }

    fn delta(&mut self, place: &Place, delta: &str, out: &mut Frames) {
        let r#type =
            if place.voice == Some(Voice::Reasoning) { "reasoning-delta" } else { "text-delta" };
        out.event(Delta { r#type, id: &place.step.to_string(), delta });
    }

    fn chunk(&mut self, place: &Place, chunk: &Chunk, out: &mut Frames) {
        match chunk {
            Chunk::Step(_) => out.event(json!({"type": "start-step"})),
            Chunk::StepEnd => out.event(json!({"type": "finish-step"})),
            Chunk::Open(_) => out.event(bound(self.open.insert(*place), "start")),
            Chunk::Close => {
                self.open = None;
                out.event(bound(place, "end"));
            }
            Chunk::Withdraw => self.withdraw(out),
            Chunk::Call(it) => {
                self.calls.insert(it.id.clone());
                out.event(call(&it.id, &it.name, &it.input, false));
            }
            Chunk::Output { call, outcome, .. } => self.end_call(call, outcome, out),
            Chunk::Question { id, prompt, .. } => {
                out.event(call(id, ASK_USER, &json!({"question": prompt}), false))
            }
            Chunk::Reply { question, text } => out.event(output(question, &text.as_str().into())),
            Chunk::Data { name, value } => {
                out.event(
                    json!({"type": format!("data-{name}"), "data": value, "transient": true}),
                );
            }
            other => plain_part(place, other).into_iter().for_each(|part| out.event(part)),
        }
    }

    fn leave(&mut self, halt: &Halt, out: &mut Frames) {
        let reason = match halt {
            Halt::End(End::Done) => "stop",
            Halt::End(End::Failed { .. }) => "error",
            Halt::Pause(pause) if !pause.asks.is_empty() => "tool-calls",
            _ => "other",
        };
        out.event(json!({"type": "finish", "finishReason": reason, "messageMetadata": metadata(Some(halt))}));
    }

    fn close(&mut self, halt: &Halt, out: &mut Frames) {
        for Ask { id, need } in halt.asks().iter().filter(|_| matches!(halt, Halt::Pause(_))) {
            out.event(match need {
                Need::Approval { call, .. } => approval(id, &call.id),
                Need::Answer { prompt } => call(id, ASK_USER, &json!({"question": prompt}), true),
                Need::PageResult(it) => call(&it.id, &it.name, &it.input, true),
            });
        }
        match halt {
            // The client reads nothing after an error. A message that was rejected gets no reply.
            Halt::End(End::Failed { message, .. }) => {
                if self.has_turn {
                    out.event(json!({"type": "message-metadata", "messageMetadata": metadata(Some(halt))}));
                }
                out.event(json!({"type": "error", "errorText": message}));
            }
            _ => self.leave(halt, out),
        }
        out.line("data: [DONE]");
    }
}
