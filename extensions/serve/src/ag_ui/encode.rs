//! Chunks as AG-UI's events.

use amphi_core::RunId;
use axum::http::HeaderMap;
use serde::Serialize;
use serde_json::{Value, json};

use super::messages::{
    ACTIVITIES, activity, interrupts, message_id, messages, pending_calls, reply_id, result_text,
    voice_id,
};
use crate::http::{Frames, Halt, History, Post, Protocol, Refusal, Shown};
use crate::record::{Chunk, End, Outcome, Place, Voice};

pub struct AgUi {
    thread: String,
    /// What the client calls this stream.
    stream: String,
    run: RunId,
    /// The message that this stream has started, and not ended. The client checks each stream alone.
    open: Option<(Voice, String)>,
    result: Option<Value>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Content<'a> {
    r#type: &'a str,
    message_id: &'a str,
    delta: &'a str,
}

impl AgUi {
    fn end_message(&mut self, out: &mut Frames) {
        match self.open.take() {
            Some((Voice::Text, id)) => {
                out.event(json!({"type": "TEXT_MESSAGE_END", "messageId": id}))
            }
            Some((Voice::Reasoning, id)) => {
                out.event(json!({"type": "REASONING_MESSAGE_END", "messageId": id}));
                out.event(json!({"type": "REASONING_END", "messageId": id}));
            }
            None => {}
        }
    }
}

/// One event, so that no reconnect can fall inside it.
fn whole_message(id: &str, role: &str, text: &str) -> Value {
    json!({"type": "TEXT_MESSAGE_CHUNK", "messageId": id, "role": role, "delta": text})
}

impl Protocol for AgUi {
    const HAS_SNAPSHOTS: bool = true;

    fn new(thread: &str, _: &HeaderMap) -> Self {
        let run = RunId::random();
        Self { thread: thread.into(), stream: run.to_string(), run, open: None, result: None }
    }

    fn read(body: &[u8], headers: &HeaderMap) -> Result<(Self, Post), Refusal> {
        let (post, stream) = super::request::read(body)?;
        let this = Self::new(&post.thread, headers);
        Ok((Self { stream: stream.unwrap_or(this.stream), ..this }, post))
    }

    fn history(History { turns, halt, .. }: &History) -> Value {
        let asks = halt.as_ref().map(Halt::asks).unwrap_or_default();
        json!({"messages": messages(turns), "interrupts": interrupts(asks), "pendingToolCallIds": pending_calls(asks)})
    }

    fn open(&mut self, out: &mut Frames) {
        out.event(json!({"type": "RUN_STARTED", "threadId": self.thread, "runId": self.stream}));
    }

    fn enter(&mut self, run: RunId, _: bool, _: &mut Frames) {
        (self.run, self.result) = (run, None);
    }

    fn delta(&mut self, place: &Place, delta: &str, out: &mut Frames) {
        let (voice, message_id) = self.open.get_or_insert_with(|| {
            let (voice, id) = (place.voice.unwrap_or(Voice::Text), voice_id(self.run, place));
            if voice == Voice::Text {
                out.event(json!({"type": "TEXT_MESSAGE_START", "messageId": id, "role": "assistant"}));
            } else {
                out.event(json!({"type": "REASONING_START", "messageId": id}));
                out.event(json!({"type": "REASONING_MESSAGE_START", "messageId": id, "role": "reasoning"}));
            }
            (voice, id)
        });
        let r#type = if *voice == Voice::Text {
            "TEXT_MESSAGE_CONTENT"
        } else {
            "REASONING_MESSAGE_CONTENT"
        };
        out.event(Content { r#type, message_id, delta });
    }

    fn chunk(&mut self, place: &Place, chunk: &Chunk, out: &mut Frames) {
        match chunk {
            Chunk::Close => self.end_message(out),
            Chunk::Withdraw => {
                self.end_message(out);
                let value = json!({"messageId": message_id(self.run, place.step)});
                out.event(json!({"type": "CUSTOM", "name": "withdrawn", "value": value}));
            }
            Chunk::Call(call) => {
                let (id, parent) = (&call.id, voice_id(self.run, place));
                out.event(json!({"type": "TOOL_CALL_START", "toolCallId": id, "toolCallName": call.name, "parentMessageId": parent}));
                out.event(json!({"type": "TOOL_CALL_ARGS", "toolCallId": id, "delta": call.input.to_string()}));
                out.event(json!({"type": "TOOL_CALL_END", "toolCallId": id}));
            }
            // The page has added its own result already.
            Chunk::Output { call, outcome, is_from_page: false } => out.event(json!({
                "type": "TOOL_CALL_RESULT",
                "messageId": message_id(self.run, place.index),
                "toolCallId": call,
                "role": "tool",
                "content": result_text(outcome),
                "metadata": {"isError": !matches!(outcome, Outcome::Value(_))},
            })),
            Chunk::Question { prompt, .. } => {
                out.event(whole_message(&message_id(self.run, place.index), "assistant", prompt));
            }
            Chunk::Reply { text, .. } if !text.is_empty() => {
                out.event(whole_message(&reply_id(self.run, place), "user", text));
            }
            Chunk::Data { name, value } => {
                out.event(json!({"type": "CUSTOM", "name": name, "value": value}))
            }
            Chunk::Answer { value, is_final: true } if !value.is_null() => {
                self.result = Some(value.clone())
            }
            _ => {}
        }
        if let Some((id, kind, content)) = activity(self.run, place, chunk) {
            out.event(json!({"type": "ACTIVITY_SNAPSHOT", "messageId": id, "activityType": kind, "content": content}));
        }
    }

    fn snapshot(&mut self, turns: &[Shown], out: &mut Frames) {
        let metadata = json!({"@ag-ui/client": {"authoritativeActivityTypes": ACTIVITIES}});
        out.event(
            json!({"type": "MESSAGES_SNAPSHOT", "messages": messages(turns), "metadata": metadata}),
        );
    }

    fn leave(&mut self, _: &Halt, out: &mut Frames) {
        self.end_message(out);
    }

    fn close(&mut self, halt: &Halt, out: &mut Frames) {
        self.end_message(out);
        let (interrupts, pending) = (interrupts(halt.asks()), pending_calls(halt.asks()));
        let outcome = match halt {
            Halt::End(End::Failed { code, message }) => {
                return out.event(json!({"type": "RUN_ERROR", "message": message, "code": code}));
            }
            Halt::End(End::Cancelled) => json!({"type": "cancelled"}),
            _ if !interrupts.is_empty() => json!({"type": "interrupt", "interrupts": interrupts}),
            _ => json!({"type": "success", "pendingToolCallIds": pending}),
        };
        let mut finished = json!({
            "type": "RUN_FINISHED",
            "threadId": self.thread,
            "runId": self.stream,
            "outcome": outcome,
            "metadata": {"status": halt.status()},
        });
        if let Some(result) = self.result.take() {
            finished["result"] = result;
        }
        out.event(finished);
    }
}
