//! The kinds of step: a call of a tool, a request to a model, an approval, a question, a wait.

mod approval;
mod batch;
mod call;
mod delegate;
mod early;
mod extension;
mod model;
mod question;
mod recipe_book;
mod recorded;
mod settings;
mod tool;
mod tool_context;
mod tool_set;
mod wait;

pub(crate) use approval::Proposal;
pub(crate) use batch::{ActionHooks, run_calls};
pub(crate) use call::Batch;
pub use delegate::{Delegate, Job};
pub(crate) use delegate::{DelegationStep, DynDelegate};
pub(crate) use early::Early;
pub use extension::{Checkpoint, CheckpointReason, Extension};
pub(crate) use extension::{hook, run_hook};
pub(crate) use model::{ModelStep, Turn};
pub(crate) use question::QuestionStep;
pub(crate) use recipe_book::DynRecipeBook;
pub use recipe_book::{Incident, Lookup, RecipeBook};
pub(crate) use recorded::{RecordedStep, record};
pub(crate) use settings::StepSettings;
pub(crate) use tool::invalid_arguments;
pub use tool::{Prepared, Tool};
pub use tool_context::ToolContext;
pub use tool_set::{IntoTools, ToolSet};
pub(crate) use wait::wait_for_time;
