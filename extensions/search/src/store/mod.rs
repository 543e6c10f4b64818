//! The contract of a store under an [`Index`](crate::Index), and the one in memory.
//! [`conformance::check`](crate::conformance::check) tests a store.

mod contract;
mod in_memory;
pub mod packed;

pub use async_trait::async_trait;
pub use contract::{Entry, Piece, Search, Selection, Setup, Storage};
pub use in_memory::InMemory;

pub use crate::rules::Digest;
#[doc(hidden)]
pub use crate::rules::blocking;
