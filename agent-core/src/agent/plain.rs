//! The agents that need no macro: the plain loop, and a single call.

use std::marker::PhantomData;

use super::definition::{Body, Definition, Flow, Think, Unit};
use super::outline::Outline;
use crate::values::{Answer, Message, OutputFormat, ToolCall, ToolOutput};

/// The definition of [`Agent::new`](crate::Agent::new): one loop, until the model answers with a `T`.
pub struct Plain<T = String> {
    pub(crate) format: Option<OutputFormat>,
    pub(crate) answer: PhantomData<fn() -> T>,
}

impl<T> Default for Plain<T> {
    fn default() -> Self {
        Self { format: None, answer: PhantomData }
    }
}

impl<T: Answer> Definition for Plain<T> {
    type Input = Message;
    type Output = T;
    type State = ();
    type Argument = String;

    fn outline() -> Outline {
        Outline::PLAIN
    }

    fn input_message(input: &Message) -> Message {
        input.clone()
    }

    fn agent_body<'a>(this: &'a Self, cx: &'a mut Think<Self>) -> Body<'a, T> {
        let mut unit = Unit::new("");
        unit.format = this.format.clone();
        Some(cx.think(unit))
    }
}

/// The definition of [`Agent::call`](crate::Agent::call): one call, and no model.
pub struct Direct;

impl Definition for Direct {
    type Input = ToolCall;
    type Output = ToolOutput;
    type State = ();
    type Argument = ToolCall;

    fn outline() -> Outline {
        Outline { has_agent: false, has_workflow: true, ..Outline::PLAIN }
    }

    fn input_message(call: &ToolCall) -> Message {
        Message::user(format!("Call {} {}", call.name, call.arguments))
    }

    fn answer_text(output: &ToolOutput) -> Option<String> {
        Some(output.to_string())
    }

    fn workflow_body<'a>(_: &'a Self, flow: &'a mut Flow<Self>) -> Body<'a, ToolOutput> {
        Some(Box::pin(flow.call(flow.input().clone())))
    }
}
