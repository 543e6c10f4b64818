//! What a store of durable runs must do, a suite that checks one, and a store in memory.
//!
//! ```
//! # #[tokio::main(flavor = "current_thread")] async fn main() {
//! use amphi_store::{MemoryJournal, conformance};
//!
//! // Two handles on one empty store, as two processes would have.
//! conformance::check(async || {
//!     let store = MemoryJournal::new();
//!     (store.clone(), store)
//! })
//! .await;
//! # }
//! ```

pub mod conformance;
mod contract;
mod documents;
mod follow;
mod memory;
mod memory_documents;
mod methods;
mod runs;
mod state;
mod watchers;

pub use contract::{Change, Due, Store, Taken};
pub use documents::{Document, DocumentStore};
pub use follow::{follow, outcome};
pub use memory::{MemoryClaim, MemoryJournal};
pub use runs::{RunFilter, RunInfo, Status};
pub use state::{Phase, RunState};
pub use watchers::{Changes, NewsFeed, Watchers};
#[doc(hidden)]
pub use {amphi_core as core, futures_util};
