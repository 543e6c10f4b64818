//! From the bytes of a reply to a response: framing, a format's decoder, and assembly.

mod decoder;
mod failure;
mod frames;
mod reader;
mod reply;
mod shape;

pub(crate) use decoder::Decoder;
pub(crate) use failure::{rejection, stream_error};
pub(crate) use reader::Reader;
pub(crate) use reply::{Reply, Slot, Tokens};
