//! A scripted model, for testing agents without a network.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use serde::Serialize;
use serde_json::Value;

use crate::values::{
    Delta, Deltas, Error, ErrorKind, Finish, Message, Model, Part, Provider, Request, Response,
    Result, ToolCall, Usage, lock, repair,
};

/// A model that gives prepared replies in order, and keeps the requests. Clones share both.
///
/// Like a real provider, it streams its replies and rejects a history in which calls and results
/// do not pair up. A request past the end of the script fails the run.
#[derive(Clone, Default)]
pub struct ScriptedModel(Arc<Mutex<Script>>);

#[derive(Default)]
struct Script {
    replies: VecDeque<Reply>,
    requests: Vec<Request>,
}

impl ScriptedModel {
    /// A model that will give these replies.
    pub fn new<R: Into<Reply>>(replies: impl IntoIterator<Item = R>) -> Self {
        let model = Self::default();
        replies.into_iter().for_each(|reply| model.push(reply));
        model
    }

    /// Adds a reply at the end of the script.
    pub fn push(&self, reply: impl Into<Reply>) {
        lock(&self.0).replies.push_back(reply.into());
    }

    /// Every request so far, oldest first.
    pub fn requests(&self) -> Vec<Request> {
        lock(&self.0).requests.clone()
    }

    /// How many replies have not been asked for.
    pub fn remaining(&self) -> usize {
        lock(&self.0).replies.len()
    }
}

impl From<&ScriptedModel> for Model {
    fn from(model: &ScriptedModel) -> Self {
        Self::new(model.clone())
    }
}

impl Provider for ScriptedModel {
    fn name(&self) -> &str {
        "scripted"
    }

    async fn respond(&self, request: &Request, deltas: &mut Deltas<'_>) -> Result<Response> {
        let (number, reply) = {
            let mut script = lock(&self.0);
            script.requests.push(request.clone());
            (script.requests.len(), script.replies.pop_front())
        };
        check_history(&request.messages)?;
        let ran_out = || {
            Error::new(ErrorKind::Config, format!("the script has no reply for request {number}"))
        };
        let Reply { mut parts, finish, usage, ending } = reply.ok_or_else(ran_out)?;
        let mut index = 0;
        deltas.send(Delta::Usage(usage));
        for part in &mut parts {
            match part {
                Part::Text(text) => {
                    for word in text.split_inclusive(' ') {
                        deltas.send(Delta::Text(word));
                        deltas.keep_pace().await;
                    }
                }
                Part::Reasoning(text) => deltas.send(Delta::Reasoning(text)),
                Part::ToolCall(ToolCall { id, name, arguments }) => {
                    if id.is_empty() {
                        *id = format!("call_{number}_{index}");
                    }
                    deltas.send(Delta::Call { index, name });
                    deltas.send(Delta::CallId { index, id });
                    deltas.send(Delta::Arguments { index, text: arguments });
                    index += 1;
                }
                _ => {}
            }
        }
        match ending {
            Ending::Whole => {
                let response = Response::new(parts);
                Ok(Response { usage, finish: finish.unwrap_or(response.finish), ..response })
            }
            Ending::Failure(error) => Err(error),
            Ending::Stall => std::future::pending().await,
        }
    }
}

/// Checks that each call is followed by its one result, as providers demand.
pub fn check_history(messages: &[Message]) -> Result<()> {
    if repair(messages.to_vec())? == messages {
        return Ok(());
    }
    Err(Error::new(ErrorKind::BadRequest, "a call in the history is not followed by its result"))
}

/// One reply of a [`ScriptedModel`]. Text converts into one.
#[derive(Clone, Debug, Default)]
pub struct Reply {
    parts: Vec<Part>,
    finish: Option<Finish>,
    usage: Usage,
    ending: Ending,
}

#[derive(Clone, Debug, Default)]
enum Ending {
    #[default]
    Whole,
    Failure(Error),
    Stall,
}

impl Reply {
    /// An answer in words.
    pub fn text(text: impl Into<String>) -> Self {
        Self::default().and(text.into())
    }

    /// An answer of a type, as JSON.
    pub fn json(value: impl Serialize) -> Self {
        serde_json::to_string(&value).map_or_else(|error| Self::error(error.into()), Self::text)
    }

    /// One call of a tool.
    pub fn call(name: impl Into<String>, arguments: Value) -> Self {
        Self::default().and_call(name, arguments)
    }

    /// A request that fails.
    pub fn error(error: Error) -> Self {
        Self::default().then_fail(error)
    }

    /// Adds a call to the same reply.
    pub fn and_call(self, name: impl Into<String>, arguments: Value) -> Self {
        self.and(ToolCall::new(name, arguments))
    }

    /// Adds any part, such as reasoning or a malformed call.
    pub fn and(mut self, part: impl Into<Part>) -> Self {
        self.parts.push(part.into());
        self
    }

    /// Reports this many input and output tokens. The default is none.
    pub fn usage(self, input: u64, output: u64) -> Self {
        Self { usage: Usage::tokens(input, output), ..self }
    }

    /// Ends for this reason, such as [`Finish::Length`].
    pub fn finish(self, finish: Finish) -> Self {
        Self { finish: Some(finish), ..self }
    }

    /// Streams its parts, and then fails.
    pub fn then_fail(self, error: Error) -> Self {
        Self { ending: Ending::Failure(error), ..self }
    }

    /// Streams its parts, and then never ends.
    pub fn then_stall(self) -> Self {
        Self { ending: Ending::Stall, ..self }
    }
}

impl From<&str> for Reply {
    fn from(text: &str) -> Self {
        Self::text(text)
    }
}

impl From<String> for Reply {
    fn from(text: String) -> Self {
        Self::text(text)
    }
}
