//! What every step stands on: a scope, the one way to stop, the sink, guards and the pipeline.

mod approver;
mod budget;
mod cleanup;
mod context;
mod cost_budget;
mod data;
mod deadline;
mod guard;
mod guardrail;
mod handle;
mod inbox;
mod listener;
mod log;
mod logged;
mod pipeline;
mod scope;
mod sink;
mod stop;
mod stopwatch;

pub(crate) use approver::HumanChannel;
pub use approver::{Approvals, Approver};
pub(crate) use budget::Budget;
pub(crate) use cleanup::Cleanup;
pub use context::RunContext;
pub(crate) use context::{Frame, Shared};
pub use cost_budget::CostBudget;
pub(crate) use cost_budget::{Estimate, Reservation};
pub(crate) use data::{DataCopy, Note, Notes, SessionData, TypedData};
pub(crate) use deadline::{Deadline, sleep_until};
pub(crate) use guard::contain;
pub use guard::{Action, Guard, Verdict};
pub(crate) use guardrail::{Check, screen};
pub use guardrail::{Pieces, Screening};
pub use handle::RunHandle;
pub(crate) use handle::StopReason;
pub use listener::Subscription;
pub(crate) use listener::{Listener, Listeners};
pub(crate) use log::{
    ABANDONED, Earlier, LogSource, MAIL, Recall, Record, StepLog, Traces, journal_error,
};
pub(crate) use logged::Logged;
pub(crate) use logged::{abandon_unstarted, abandonable, suspend};
pub(crate) use pipeline::{Effect, Step, run_step};
pub(crate) use scope::{BRIEF_SLOT, RECIPE_SLOT, Rules, Scope, StepObserver};
pub(crate) use scope::{OnExit, RETRY_SLOT};
pub(crate) use sink::{Next, Sink};
pub(crate) use stop::{Stop, until_dropped};
pub(crate) use stopwatch::Stopwatch;
