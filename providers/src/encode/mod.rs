//! From a request to a body. An adapter says how each piece is written; the encoder decides what
//! is asked for, and puts the pieces together.

mod adapter;
mod body;
pub(crate) mod claude;
mod conversation;
pub(crate) mod documents;
pub(crate) mod edit;
mod encoder;
pub(crate) mod files;
mod format;
pub(crate) mod history;
mod loading;
mod media;
mod options;
mod outside;
mod pause;
mod plan;
pub(crate) mod schema;
pub(crate) mod strict;

pub(crate) use adapter::{Adapter, Layout, MakeAdapter, path_segment};
pub(crate) use body::Body;
pub(crate) use encoder::{Encoder, drop_nulls_in_lists};
pub use format::WireFormat;
pub(crate) use history::Turn;
pub(crate) use loading::LateTools;
pub use options::StructuredOutput;
pub(crate) use options::{Options, Sampling};
pub(crate) use plan::Plan;
