//! From a request to a body. An adapter says how each piece is written; the encoder decides what
//! is asked for, and puts the pieces together.

mod adapter;
mod blocks;
mod body;
mod conversation;
mod encoder;
pub(crate) mod history;
mod media;
mod options;
mod plan;
pub(crate) mod schema;
pub(crate) mod strict;

pub(crate) use adapter::{Adapter, Layout, MakeAdapter};
pub(crate) use body::Body;
pub(crate) use encoder::Encoder;
pub(crate) use history::Turn;
pub use options::StructuredOutput;
pub(crate) use options::{Options, Sampling};
pub(crate) use plan::Plan;
