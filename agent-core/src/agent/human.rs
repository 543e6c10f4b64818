//! Asking a person.

use std::marker::PhantomData;
use std::sync::Arc;

use serde_json::{Value, json};

use super::definition::Definition;
use crate::engine::{HumanChannel, Scope, run_step};
use crate::steps::{QuestionStep, Tool, ToolContext};
use crate::values::{Error, ErrorKind, Result};

/// One of an agent's `#[human_channel]` methods, for [`Steps::human_on`](crate::Steps::human_on).
pub struct Channel<A>(&'static str, PhantomData<fn(A)>);

impl<A> Channel<A> {
    #[doc(hidden)]
    pub const fn new(name: &'static str) -> Self {
        Self(name, PhantomData)
    }

    /// The method's name.
    pub fn name(&self) -> &'static str {
        self.0
    }
}

/// An agent with at most one `#[human_channel]`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` has several human channels, so this question must name one",
    label = "which channel?",
    note = "use `human_on(Self::NAME, prompt)`, with the method's name in capitals"
)]
pub trait HasDefaultChannel {}

pub(super) async fn ask_person<A: Definition>(
    this: &A,
    at: &Scope,
    channel: Option<&str>,
    prompt: &str,
) -> Result<String> {
    let channel =
        channel.or(A::outline().human_channels.first().copied()).unwrap_or(HumanChannel::UNNAMED);
    let answer = A::human_channel(this, channel, prompt)
        .or_else(|| Some(at.rules.channel.as_ref()?.ask(prompt)));
    run_step(&at.child(), QuestionStep { channel, prompt, answer }).await
}

/// The agent's first `#[human_channel]`, for its tools.
pub(super) fn own_channel<A: Definition>(this: &Arc<A>) -> Option<HumanChannel> {
    let (name, this) = (*A::outline().human_channels.first()?, this.clone());
    Some(HumanChannel::new(name, move |prompt| {
        let this = this.clone();
        async move {
            let answer = A::human_channel(&this, name, &prompt);
            answer.ok_or_else(|| Error::new(ErrorKind::Human, "there is nobody to ask"))?.await
        }
    }))
}

/// The tool that lets a model ask a person, through the same channels as the workflow.
pub fn request_human<A: Definition>(this: &Arc<A>) -> Tool {
    let mut schema = json!({
        "type": "object",
        "properties": { "prompt": { "type": "string", "description": "The question." } },
        "required": ["prompt"],
        "additionalProperties": false,
    });
    if let channels @ [_, _, ..] = A::outline().human_channels {
        schema["properties"]["channel"] =
            json!({ "type": "string", "enum": channels, "description": "Where to ask." });
        schema["required"] = json!(["prompt", "channel"]);
    }
    let this = this.clone();
    let handler = move |arguments: Value, cx: ToolContext| {
        let this = this.clone();
        async move {
            let (channel, prompt) = (arguments["channel"].as_str(), arguments["prompt"].as_str());
            let answer = ask_person(&*this, cx.scope(), channel, prompt.unwrap_or_default()).await;
            // Told that nobody answered, the model would answer for them.
            Ok(cx.or_halt(answer).await)
        }
    };
    let tool = Tool::new(
        "request_human",
        "Ask a person a question, and wait for the answer.",
        schema,
        handler,
    );
    tool.expect("the name and schema are fixed").read_only().alone().built_in()
}
