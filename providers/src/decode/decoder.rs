//! What a wire format supplies to read its replies.

use amphi_core::{Deltas, Result};

use super::reply::Reply;

/// Reads one wire format. An unstreamed reply is one event.
pub(crate) trait Decoder: Send {
    /// Adds one event to `reply`. Content that the decoder holds back instead must be counted
    /// with [`Reply::count`].
    fn event(&mut self, data: &str, reply: &mut Reply, deltas: &mut Deltas<'_>) -> Result<()>;

    /// Adds what could be known only at the end.
    fn end(&mut self, _: &mut Reply, _: &mut Deltas<'_>) {}
}
