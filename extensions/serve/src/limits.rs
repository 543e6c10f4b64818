//! How much a server takes.

use std::time::Duration;

/// How much a server takes. Each process counts for itself.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Limits {
    /// A request's body, with the history and files in it. The default is 8 MiB.
    pub body_bytes: usize,
    /// The text of one message, answer or reason. The default is 64 KiB.
    pub text_bytes: usize,
    /// One caller's requests in a minute, which may all come at once. The default is 300.
    pub requests_per_minute: u32,
    /// One caller's open requests and streams. The default is 16.
    pub streams_per_caller: usize,
    /// All open requests and streams. The default is 10,000.
    pub streams: usize,
    /// The runs under way, past which new messages are refused. The default is 10,000.
    pub runs: usize,
    /// The messages of one conversation that wait for their turn. The default is 16.
    pub queued_messages: usize,
    /// The user's messages in one conversation. The default is 1,000.
    pub turns: usize,
    /// All that one turn shows, past which its run is stopped. The default is 16 MiB.
    pub turn_bytes: usize,
    /// How much of a conversation a reload shows, in whole turns from its end. The default is 4 MiB.
    pub history_bytes: usize,
    /// The longest gap between a stream's writes. The gap is 0.25 ms for each open stream, so that a
    /// busy server sends many tokens at once. The default is 250 ms.
    pub write_gap: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            body_bytes: 8 << 20,
            text_bytes: 64 << 10,
            requests_per_minute: 300,
            streams_per_caller: 16,
            streams: 10_000,
            runs: 10_000,
            queued_messages: 16,
            turns: 1000,
            turn_bytes: 16 << 20,
            history_bytes: 4 << 20,
            write_gap: Duration::from_millis(250),
        }
    }
}
