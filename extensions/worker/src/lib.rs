//! A worker that takes runs from a store when they are due: queued, answered, signalled, timed out
//! or orphaned. Any number of workers, in any processes, can share a store.
//!
//! ```no_run
//! # use amphi_core::{Agent, Result};
//! # use amphi_worker::Worker;
//! # async fn example(store: amphi_store::MemoryJournal, agent: Agent, stop: impl Future) -> Result<()> {
//! let agent = agent.name("support").journal(store.clone());
//! agent.run("Where is order A-42?").queue().await?;
//! Worker::new(store).agent(agent).run_until(stop).await
//! # }
//! ```

mod attempt;
mod backoff;
mod builder;
mod lent;
mod report;
mod work;

pub use builder::Worker;
pub use report::Report;
