//! What a protocol adds to the neutral core: reading a post, and encoding chunks.

use amphi_core::RunId;
use axum::http::HeaderMap;
use serde_json::Value;

use super::history::{History, Shown};
use super::post::Post;
use super::refusal::Refusal;
use super::sse::Frames;
use crate::record::{Ask, Chunk, End, Pause, Place};

/// How the ids of the server's own messages begin. Such a message is never taken as new.
pub const SERVER_ID: &str = "amphi-";

/// Why a turn says no more.
pub enum Halt {
    End(End),
    Pause(Pause),
    /// The client's own turn waits behind this pause.
    Queued(Pause),
}

impl Halt {
    pub const DONE: Self = Self::End(End::Done);

    pub fn is_pause(&self) -> bool {
        !matches!(self, Self::End(_))
    }

    pub fn asks(&self) -> &[Ask] {
        match self {
            Self::End(_) => &[],
            Self::Pause(pause) | Self::Queued(pause) => &pause.asks,
        }
    }

    pub fn status(&self) -> &'static str {
        match self {
            Self::End(End::Done) => "done",
            Self::End(End::Cancelled) => "cancelled",
            Self::End(End::Failed { .. }) => "failed",
            Self::Pause(_) => "waiting",
            Self::Queued(_) => "queued",
        }
    }
}

/// One stream's encoder.
pub trait Protocol: Send + Sized + 'static {
    /// Whether a stream can set all of a client's messages. If not, it tells one turn from its start.
    const HAS_SNAPSHOTS: bool;
    const HEADERS: &[(&str, &str)] = &[];

    /// An encoder for a stream that was asked for without a body.
    fn new(thread: &str, headers: &HeaderMap) -> Self;
    fn read(body: &[u8], headers: &HeaderMap) -> Result<(Self, Post), Refusal>;
    fn history(history: &History) -> Value;

    fn open(&mut self, _out: &mut Frames) {}
    /// The chunks that follow are of this turn. The client has some of it unless `is_start`.
    fn enter(&mut self, run: RunId, is_start: bool, out: &mut Frames);
    fn delta(&mut self, place: &Place, text: &str, out: &mut Frames);
    /// All but the last of a chunk's events may be sent again, so they must do no harm then.
    fn chunk(&mut self, place: &Place, chunk: &Chunk, out: &mut Frames);
    fn snapshot(&mut self, _turns: &[Shown], _out: &mut Frames) {}
    /// The turn has ended, and the stream goes on with the next.
    fn leave(&mut self, halt: &Halt, out: &mut Frames);
    fn close(&mut self, halt: &Halt, out: &mut Frames);
}
