//! The index in memory, and all that stands on any store.

mod chunking;
mod citations;
mod combined;
mod common;
mod folders;
mod index;
mod memory;
mod tool;
