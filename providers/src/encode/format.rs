//! A wire format from outside this crate.

use amphi_core::{Request, Result};
use serde_json::Value;

use crate::decode::ReplyWriter;

/// A protocol of JSON over HTTP. Give it to [`ModelBuilder::format`](crate::ModelBuilder::format).
pub trait WireFormat: Send + Sync + 'static {
    /// What follows the base URL, such as `/generate`.
    fn path(&self, model: &str) -> String;

    /// The request's body. The model's own temperature and `max_tokens` are in `request` already.
    fn encode(&self, model: &str, request: &Request) -> Result<Value>;

    /// Reads one server-sent event's data, one line of JSON, or the whole of an unstreamed reply.
    fn decode(&self, event: &str, reply: &mut ReplyWriter<'_, '_>) -> Result<()>;
}
