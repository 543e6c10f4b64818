//! What a run tells its observers.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::answer::OutputFormat;
use super::approval::{ApprovalRequest, Decision};
use super::error::{Error, Result};
use super::evidence::Evidence;
use super::id::{RunId, StepPath};
use super::machine::{Mode, State};
use super::message::Message;
use super::part::ToolCall;
use super::provider_tool::ProviderToolKind;
use super::response::{Response, Usage};
use super::tool_output::ToolOutput;
use super::wait::Wait;

/// What every event has.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct EventMeta {
    /// The run. Nested agents share their parent's.
    pub run_id: RunId,
    /// The event's number in the run, from 1, without gaps.
    pub seq: u64,
    /// Milliseconds since the Unix epoch.
    pub time_ms: u64,
    /// The step that it is about. It is empty for the run itself.
    pub step: StepPath,
    /// Whether a resumed run is going over what an earlier attempt did.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub replayed: bool,
}

macro_rules! events {
    ($($(#[$doc:meta])* $name:ident { $($(#[$field_doc:meta])* $field:ident: $type:ty,)* })*) => {
        /// Something that happened in a run. A run begins with `RunStarted` and ends with exactly
        /// one event that [is terminal](Self::is_terminal). [`RunStream`](crate::RunStream) has an example.
        #[derive(Clone, Debug, Serialize, Deserialize)]
        #[serde(tag = "type", rename_all = "snake_case")]
        #[non_exhaustive]
        pub enum Event {$(
            $(#[$doc])*
            #[non_exhaustive]
            $name {
                /// The run, sequence number, time and step.
                #[serde(flatten)]
                meta: EventMeta,
                $($(#[$field_doc])* $field: $type,)*
            },
        )*}

        impl Event {
            /// The run, sequence number, time and step.
            pub fn meta(&self) -> &EventMeta {
                match self { $(Self::$name { meta, .. })|* => meta }
            }
        }
    };
}

events! {
    /// The run began.
    RunStarted {
        /// The agent's name.
        agent: String,
        /// Which bodies it uses.
        mode: Mode,
        /// The input, as a message.
        input: Message,
    }
    /// The run ended with an answer.
    RunCompleted {
        /// The answer as text; JSON if it has a type.
        output: String,
        /// Everything that the run used.
        usage: Usage,
    }
    /// The run ended with an error.
    RunFailed {
        /// The error, with the run's messages.
        error: Error,
        /// Everything that the run used.
        usage: Usage,
    }
    /// The run was cancelled.
    RunCancelled {
        /// The reason that the canceller gave.
        reason: String,
        /// The text of the reply that was streaming.
        partial_text: String,
        /// Everything that the run used.
        usage: Usage,
    }
    /// The run waits in its journal, and goes on when it is resumed.
    RunSuspended {
        /// What it waits for.
        waits: Vec<Wait>,
        /// Everything that the run has used.
        usage: Usage,
    }
    /// A journaled run was dropped, and goes on when it is resumed.
    RunInterrupted {
        /// Everything that the run has used.
        usage: Usage,
    }
    /// A nested agent began. Its steps have this event's path as their prefix.
    AgentStarted {
        /// The agent's name.
        agent: String,
        /// Its input, as a message.
        input: Message,
    }
    /// A nested agent ended.
    AgentFinished {
        /// Its answer as text, or why it has none.
        result: Result<String, Error>,
    }
    /// The state machine moved: the run's, a nested agent's or a branch's, by the event's path.
    Transition {
        /// The state before.
        from: State,
        /// The state now.
        to: State,
    }
    /// A request is about to go to a model.
    ModelStarted {
        /// The model's name.
        model: String,
        /// The system prompt. It is not serialised, since events are often sent on to clients.
        #[serde(skip)]
        system: Option<Message>,
        /// The request's messages since the model last spoke. They are not serialised either.
        #[serde(skip)]
        prompt: Vec<Message>,
        /// The shape of the answer, if it has a type. It is not serialised either.
        #[serde(skip)]
        output: Option<OutputFormat>,
    }
    /// More of the answer.
    TextDelta {
        /// The new text.
        text: String,
    }
    /// More readable reasoning.
    ReasoningDelta {
        /// The new text.
        text: String,
    }
    /// More of a call that the model is writing.
    ToolCallDelta {
        /// The call's position in the reply.
        index: usize,
        /// The tool's name, in the call's first delta.
        name: Option<String>,
        /// A fragment of JSON text.
        arguments: String,
    }
    /// A request or a tool's call failed, and will be tried again.
    Retry {
        /// How many attempts have failed.
        attempt: u32,
        /// The wait before the next one.
        delay_ms: u64,
        /// Why the last one failed.
        error: Error,
    }
    /// The provider used a tool of its own, while its model replied.
    ProviderToolUsed {
        /// Which one.
        kind: ProviderToolKind,
        /// The query, the URL or the code.
        input: String,
    }
    /// A model's whole reply arrived.
    ModelCompleted {
        /// The reply, after hooks.
        response: Box<Response>,
    }
    /// The reply at this step was sent back to the model, and is not the answer.
    AnswerWithdrawn {
        /// What its schema or a validator had against it.
        reason: String,
    }
    /// A model gave no usable reply.
    ModelFailed {
        /// Why.
        error: Error,
    }
    /// A call passed every check, and is about to run.
    ToolStarted {
        /// The call, after hooks.
        call: Arc<ToolCall>,
    }
    /// A running tool reported progress.
    ToolProgress {
        /// The call.
        call_id: String,
        /// What the tool said.
        data: Value,
    }
    /// A call succeeded.
    ToolCompleted {
        /// The call, after hooks.
        call: Arc<ToolCall>,
        /// Its whole result, after hooks.
        output: ToolOutput,
    }
    /// A call failed. If no `ToolStarted` came before, the tool did not run.
    ToolFailed {
        /// The call, after hooks.
        call: Arc<ToolCall>,
        /// Why.
        error: Error,
    }
    /// A call waits for approval.
    ApprovalRequested {
        /// What is asked.
        request: Arc<ApprovalRequest>,
    }
    /// An approval was given or denied.
    ApprovalResolved {
        /// The request's id.
        id: String,
        /// The answer.
        decision: Decision,
    }
    /// A person is being asked.
    HumanAsked {
        /// The channel's name.
        channel: String,
        /// The question.
        prompt: String,
    }
    /// A question to a person ended.
    HumanAnswered {
        /// The answer, or why there is none.
        result: Result<String, Error>,
    }
    /// A workflow read a signal, or passed one over.
    SignalReceived {
        /// The signal's name.
        name: String,
        /// Its value, or why that does not fit.
        result: Result<Value, Error>,
    }
    /// A message that was sent to the running agent joined the conversation.
    MessageReceived {
        /// The message.
        message: Message,
    }
    /// A message that was sent to the running agent did not get past its guardrails.
    MessageBlocked {
        /// Why.
        reason: String,
    }
    /// Another agent of the team has the conversation from here on.
    HandedOff {
        /// The name of the one that had it.
        from: String,
        /// The name of the one that has it.
        to: String,
    }
    /// An extension's hook returned.
    HookCompleted {
        /// The extension's name.
        extension: String,
        /// The hook's name.
        hook: String,
    }
    /// An extension's hook failed, and the run with it, or a recipe book did, which the run survives.
    HookFailed {
        /// The extension's name.
        extension: String,
        /// The hook's name.
        hook: String,
        /// Why.
        error: Error,
    }
    /// The older part of the conversation is about to be summarised.
    CompactionStarted {
        /// The estimated size of the request.
        estimated_tokens: u64,
        /// How many messages the summary will replace.
        compacted: usize,
        /// How many stay.
        kept: usize,
    }
    /// The older part of the conversation was summarised.
    CompactionCompleted {
        /// The summary.
        summary: String,
    }
    /// A workflow's step failed, and the agent will try to supply its result.
    RecoveryStarted {
        /// The step that failed.
        failed: StepPath,
        /// Its error.
        error: Error,
    }
    /// A recovery ended.
    RecoveryFinished {
        /// The step that failed.
        failed: StepPath,
        /// The value that stands in for its result, or why there is none.
        result: Result<Value, Error>,
        /// What each part of the value rests on.
        #[serde(default)]
        evidence: Vec<Evidence>,
        /// The id of the recipe that answered, if no model was asked.
        recipe: Option<String>,
    }
    /// The workflow was given up, and the agent finishes the run.
    TakenOver {
        /// Why.
        reason: String,
    }
}

impl Event {
    /// Whether this is the run's last event.
    pub fn is_terminal(&self) -> bool {
        matches!(
            self,
            Self::RunCompleted { .. }
                | Self::RunFailed { .. }
                | Self::RunCancelled { .. }
                | Self::RunSuspended { .. }
                | Self::RunInterrupted { .. }
        )
    }
}
