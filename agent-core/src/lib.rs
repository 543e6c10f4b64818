//! Amphi's runtime: messages, tools, steps, the loop and the state machine. It does no HTTP and
//! touches no files. Applications depend on `amphi`, which re-exports all of it.

// In a browser nothing is `Send`, and one `Arc` serves both targets.
#![cfg_attr(target_family = "wasm", allow(clippy::arc_with_non_send_sync))]

// The layers, from the bottom up. Each imports only those before it.
pub mod ranking;

mod values;

mod engine;

mod replay;

mod steps;

mod conversation;

mod agent;

#[doc(hidden)]
pub mod glue;
pub mod testing;

pub use agent::{Agent, Flow, Run, Steps, Think, Unit};
pub use amphi_macros::{agent, tool, tools, toolset};
pub use engine::RunContext;
pub use steps::{IntoTools, Tool, ToolContext, ToolSet};
pub use values::{Error, ErrorKind, Model, Result, ToolOutput, platform, text};
pub use {schemars, serde, serde_json};

/// Declares a public module. The names in brackets are in the crate's root too.
macro_rules! topics {
    ($($(#[$doc:meta])* $topic:ident [$($common:ident),*] $($layer:ident::$names:tt)*;)*) => {$(
        $(#[$doc])*
        pub mod $topic {
            $(pub use crate::$layer::$names;)*
        }
        #[doc(no_inline)]
        #[allow(unused_imports, reason = "a topic may have no name in the root")]
        pub use $topic::{$($common),*};
    )*};
}

topics! {
    /// Asking a person whether a call may run.
    approval [ApprovalRequest, Approvals, Approver, Decision, Question]
        engine::{Approvals, Approver, Signing} values::{ApprovalRequest, Decider, Decision, Question, Ruling};
    /// What an `#[agent]` impl declares, and what its bodies work with.
    body [Answer, Call, Calls, Definition, Delegate, Job, Mode, OnError, Record, State]
        agent::{Branches, Call, Calls, Channel, Definition, Direct, Outline, Plain, Prompt, Record, Round}
        conversation::{OnError} steps::{Delegate, Job} values::{Answer, Mode, State};
    /// Extensions and guards.
    hook [Action, Checkpoint, CheckpointReason, Extension, Guard, Verdict]
        engine::{Action, Guard, Verdict} steps::{Checkpoint, CheckpointReason, Extension} values::{Protected};
    /// Screening what people tell an agent, and what it tells them.
    guardrail [Pieces, Screening] engine::{Pieces, Screening};
    /// Keeping a run's steps, so that it can wait and be resumed.
    journal [Claim, Journal, Need, Resolution, Wait]
        replay::{Claim, Entries, Entry, Journal, Stage}
        values::{Ending, Need, News, Resolution, Signal, Start, StepKind, StepSignature, Wait};
    /// Messages, and what they are made of.
    message [Citation, File, Image, Message, Part, Replay, Role, ToolCall, ToolResult]
        values::{Citation, File, FileSource, Image, Message, Part, Replay, Role, ToolCall, ToolResult};
    /// Requests and replies, and bringing a model of your own.
    provider [Delta, Deltas, Effort, Finish, IntoModel, OutputFormat, Price, Provider, ProviderTool, Purpose, Request, Response, ToolChoice, Usage]
        values::{Delta, Deltas, Effort, Finish, OutputFormat, Provider, Purpose, Request, Response, ToolChoice}
        values::{IntoModel, ToolSpecs, Usage, WireCache, WireKey} values::{Price, Prices, ProviderTool, ProviderToolKind};
    /// Turning texts into vectors, and bringing an embedding model of your own.
    embedding [Embedder] values::{Embedder, EmbeddingProvider, Embeddings, TextKind};
    /// Limits on money.
    cost [CostBudget] engine::{CostBudget};
    /// What a workflow goes on with when one of its steps has failed.
    recovery [Recovered]
        agent::{Recovering} conversation::{Recovered} steps::{Incident, Lookup, RecipeBook} values::{Evidence, Source};
    /// A run under way, its events and its outcome.
    run [Event, Outcome, RunHandle, RunId, RunStream, StepPath, Subscription]
        conversation::{Outcome, PartialAnswer, RunFuture, RunStream} engine::{RunHandle, Subscription}
        values::{Asked, Event, EventMeta, RunId, StepPath, Surroundings};
    /// Conversations that outlive a run.
    session [Clearing, Compaction, MemoryStore, Session, SessionStore]
        conversation::{Clearing, Compaction, MemoryStore, SessionLock, SessionLocks, SessionStore} values::{Session, Summary};
    /// What describes a tool and its arguments.
    spec [HasLength, IsText, Policy, Ranged, ToolSpec] glue::{HasLength, IsText, Ranged} values::{Policy, ToolSpec};
}

/// The names that most programs need. It leaves `Result` and `Error` alone.
pub mod prelude {
    pub use crate::{
        Agent, Decision, Event, Flow, Image, Message, Model, Outcome, Steps, Think, Tool,
        ToolContext, ToolSet,
    };
    pub use amphi_macros::{agent, tool, tools, toolset};
}
