//! Answers from documents, and memory across sessions. An [`Index`] finds passages by keywords,
//! and by meaning if it has an embedder.
//!
//! ```
//! # use amphi_search::{Document, Index};
//! # #[tokio::main] async fn main() -> amphi_core::Result<()> {
//! # let model = amphi_core::testing::ScriptedModel::default();
//! let index = Index::in_memory();
//! index.add([Document::text("terms", "Refunds take 14 days.")]).await?;
//! assert_eq!(index.search("refund").await?[0].text, "Refunds take 14 days.");
//!
//! let agent = amphi_core::Agent::new(model).extension(index.tool());
//! # Ok(()) }
//! ```

mod adding;
mod chunking;
mod citing;
pub mod conformance;
mod document;
mod filter;
mod folder;
mod index;
mod memory;
mod memory_tools;
mod query;
mod rules;
mod sentences;
pub mod store;
mod tool;

pub use adding::{Added, Adding, Progress};
pub use chunking::{Chunk, Chunking};
pub use document::{Document, DocumentInfo, Fields, Passage};
pub use filter::{Comparison, Filter};
pub use folder::{Folder, SkipReason, Skipped};
pub use index::{Builder, Index};
pub use memory::{Memories, Memory};
pub use query::Query;
pub use tool::SearchTool;
