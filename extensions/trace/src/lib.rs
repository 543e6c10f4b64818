//! Traces and telemetry, both made from a run's events.
//!
//! - A [`Recorder`] keeps each run as a [`Trace`], in memory or on disk. A trace prints as a tree,
//!   and becomes one self-contained page with [`Trace::to_html`].
//! - [`Telemetry`] makes `tracing` spans that follow OpenTelemetry's GenAI conventions.
//!
//! ```
//! # use amphi_core::{Agent, testing::ScriptedModel};
//! # use amphi_trace::Recorder;
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> amphi_core::Result<()> {
//! let agent = Agent::new(ScriptedModel::new(["Hello."]));
//! let recorder = Recorder::in_memory();
//! recorder.watch(&agent);
//! let outcome = agent.run("Say hello.").await?;
//! println!("{}", recorder.trace(outcome.run_id)?);
//! # Ok(()) }
//! ```

mod assemble;
mod attempts;
mod broken;
mod content;
mod differ;
mod file;
mod folder;
mod label;
mod open;
mod record;
mod recorder;
mod request;
mod states;
mod telemetry;
mod trace;
mod translate;
mod tree;
mod viewer;

pub use recorder::Recorder;
pub use request::{Item, ItemKind, Sent};
pub use telemetry::Telemetry;
pub use trace::{Attempt, Kind, Note, Status, Step, Trace, Transition};
pub use tree::Tree;
