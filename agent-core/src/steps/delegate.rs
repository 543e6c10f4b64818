//! Handing a think unit to something that runs its own loop, such as an external coding agent.

use std::sync::Arc;

use tokio::sync::RwLock;

use super::call::{Batch, identify};
use super::model::conversation_identity;
use super::screen::screen_text;
use super::tool_set::ToolSet;
use crate::engine::{Effect, RunContext, Scope, Step};
use crate::values::{
    BoxFuture, Event, Identity, MaybeSend, MaybeSync, Message, OutputFormat, Part, Request, Result,
    StepKind, ToolCall, ToolOutput, Usage, interrupted, object_safe,
};

/// Does a think unit's work in place of the agent's model. See [`Unit::delegate`](crate::Unit::delegate).
///
/// ```
/// # use amphi_core::{Delegate, Job, Result};
/// struct Colleague;
///
/// impl Delegate for Colleague {
///     fn name(&self) -> &str { "colleague" }
///
///     async fn work(&self, job: Job) -> Result<String> {
///         Ok(format!("I could use {:?}.", job.tools().names()))
///     }
/// }
/// ```
pub trait Delegate: MaybeSend + MaybeSync + 'static {
    /// A name for events, errors and the journal.
    fn name(&self) -> &str;

    /// Does the job, and gives the answer: text, or JSON if the job has an [`output`](Job::output).
    /// The future is dropped if the run is cancelled.
    fn work(&self, job: Job) -> impl Future<Output = Result<String>> + MaybeSend;
}

object_safe!(DynDelegate for Delegate with name { fn work(job: Job) -> Result<String>; });

/// What a [`Delegate`] is asked to do, and its way back into the run. Clones are cheap.
#[derive(Clone)]
pub struct Job(Arc<JobParts>);

struct JobParts {
    prompt: String,
    has_images: bool,
    output: Option<OutputFormat>,
    batch: Batch,
    at: Scope,
    /// Calls marked `alone` take it to write, and the others to read.
    turn_taking: RwLock<()>,
}

impl Job {
    pub(crate) fn new(at: Scope, request: &Request, batch: Batch) -> Self {
        fn is_image(part: &Part) -> bool {
            match part {
                Part::ToolResult(result) => result.content.iter().any(is_image),
                part => matches!(part, Part::Image(_) | Part::File(_)),
            }
        }
        let transcript: String = request.messages.iter().map(Message::transcript).collect();
        let system = request.system().map(Message::text).unwrap_or_default();
        let (prompt, output) =
            (format!("{system}\n\n{transcript}").trim().to_owned(), request.output.clone());
        let has_images = request.messages.iter().flat_map(Message::parts).any(is_image);
        let at_once = batch.settings.max_parallel_tools.clamp(1, u16::MAX.into()) as u32;
        let turn_taking = RwLock::with_max_readers((), at_once);
        Self(Arc::new(JobParts { prompt, has_images, output, batch, at, turn_taking }))
    }

    /// Whether the conversation has images, which the prompt cannot carry.
    pub fn has_images(&self) -> bool {
        self.0.has_images
    }

    /// The system prompt, the conversation so far and the unit's instructions, as one text.
    pub fn prompt(&self) -> &str {
        &self.0.prompt
    }

    /// The shape of the answer, unless it is plain text.
    pub fn output(&self) -> Option<&OutputFormat> {
        self.0.output.as_ref()
    }

    /// The tools that [`call`](Self::call) reaches.
    pub fn tools(&self) -> &ToolSet {
        &self.0.batch.tools
    }

    /// The run that the job belongs to.
    pub fn run(&self) -> &RunContext {
        &self.0.at.run
    }

    /// Adds what the delegate's own model used to the run's usage.
    pub fn spend(&self, usage: Usage) {
        self.run().spend_unrecorded(usage);
    }

    /// Makes a call as a step of the run, with its hooks, guards, approvals and events. It never
    /// returns if the run is stopped, so drop it with [`Delegate::work`]'s future.
    pub async fn call(&self, mut call: ToolCall) -> Result<ToolOutput> {
        let JobParts { batch, at, turn_taking, .. } = &*self.0;
        let at = at.child();
        identify(&mut call, &at);
        let _turn = match batch.policy(&call).alone {
            true => (Some(turn_taking.write().await), None),
            false => (None, Some(turn_taking.read().await)),
        };
        batch.call(&at, Arc::new(call), None).await
    }
}

pub(crate) struct DelegationStep<'a> {
    pub delegate: &'a dyn DynDelegate,
    pub job: Job,
    pub conversation: &'a [Message],
}

impl Step for DelegationStep<'_> {
    type Output = String;

    fn identity(&self) -> Identity {
        conversation_identity(
            StepKind::Delegation,
            self.delegate.name(),
            self.conversation,
            |digest| digest,
        )
    }

    // It would not make the same calls again, so the log could not answer them.
    fn effect(&self) -> Effect {
        Effect::Once
    }

    fn validate(&mut self, at: &Scope) -> Result<()> {
        at.run.lineage().try_for_each(|frame| frame.budget.check_tokens())
    }

    async fn execute(&mut self, at: &Scope) -> Result<String> {
        /// Pairs `AgentStarted` with an `AgentFinished`, even if the work is dropped.
        struct Finishing<'a>(&'a Scope, Result<String>);
        impl Drop for Finishing<'_> {
            fn drop(&mut self) {
                self.0.emit(|meta| Event::AgentFinished { meta, result: self.1.clone() });
            }
        }
        let agent = self.delegate.name().to_owned();
        at.emit(|meta| Event::AgentStarted { meta, agent, input: self.job.prompt().into() });
        let mut finishing = Finishing(at, Err(interrupted()));
        finishing.1 = match self.delegate.work(self.job.clone()).await {
            Ok(answer) => screen_text(at, answer).await,
            failed => failed,
        };
        finishing.1.clone()
    }
}
