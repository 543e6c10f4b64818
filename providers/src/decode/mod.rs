//! From the bytes of a reply to a response: framing, a format's decoder, and assembly.

mod answer;
mod asked;
mod citations;
mod decoder;
mod ending;
#[cfg(feature = "bedrock")]
mod event_stream;
mod failure;
mod frames;
mod opening;
mod reader;
mod repeats;
mod reply;
mod shape;
mod tokens;
mod writer;
mod written_calls;

pub(crate) use asked::Asked;
pub(crate) use citations::{annotation, citation};
pub(crate) use decoder::Decoder;
pub(crate) use ending::Ending;
pub(crate) use failure::{excerpt, rejection, stream_error};
pub(crate) use opening::without_thought;
pub(crate) use reader::Reader;
pub(crate) use reply::{Reply, Slot};
pub(crate) use tokens::Tokens;
pub use writer::ReplyWriter;
