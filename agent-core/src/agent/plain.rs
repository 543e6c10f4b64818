//! The agents that need no macro: the plain loop, and a single call.

use super::definition::{Body, Definition, Flow, Think, Unit};
use super::outline::Outline;
use crate::values::{
    Answer, BoxFuture, MaybeSend, Message, OutputFormat, Result, ToolCall, ToolOutput,
};

/// The definition of [`Agent::new`](crate::Agent::new): one loop, until the model answers with a `T`.
pub struct Plain<T: MaybeSend + 'static = String> {
    format: Option<OutputFormat>,
    /// Kept here so that only `Run::output` needs `T: Answer`, and a type without it gives one error.
    think: for<'a> fn(&'a mut Think<Self>, Unit<Self>) -> BoxFuture<'a, Result<T>>,
}

impl<T: Answer> Plain<T> {
    pub(super) fn new(format: Option<OutputFormat>) -> Self {
        Self { format, think: Think::think }
    }
}

#[diagnostic::do_not_recommend]
impl<T: MaybeSend + 'static> Definition for Plain<T> {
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

    fn reread_input(rewritten: &Message) -> Option<Message> {
        Some(rewritten.clone())
    }

    fn agent_body<'a>(this: &'a Self, cx: &'a mut Think<Self>) -> Body<'a, T> {
        let mut unit = Unit::new("");
        unit.format = this.format.clone();
        Some((this.think)(cx, unit))
    }
}

/// The definition of [`Agent::call`](crate::Agent::call): one call, and no model.
pub struct Direct;

#[diagnostic::do_not_recommend]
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

    fn reread_answer(rewritten: &Message) -> Option<ToolOutput> {
        Some(rewritten.text().into_owned().into())
    }

    fn workflow_body<'a>(_: &'a Self, flow: &'a mut Flow<Self>) -> Body<'a, ToolOutput> {
        Some(Box::pin(flow.call(flow.input().clone())))
    }
}
