//! Cutting a body into events, in place: an event that arrives whole is never copied.

use std::borrow::Cow;

use amphi_core::Result;

use crate::error::unreadable;

const MOST_EVENT_BYTES: usize = 32 << 20;
/// Ends a stream that goes on for ever without adding to the reply.
const MOST_STREAM_BYTES: u64 = 2 << 30;
const BOM: &[u8] = "\u{feff}".as_bytes();

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Framing {
    ServerSentEvents,
    JsonLines,
    Whole,
    /// AWS's, which is binary.
    EventStream,
}

impl Framing {
    pub fn of(content_type: &str) -> Self {
        let media_type = content_type.split(';').next().unwrap_or_default().trim();
        if media_type.eq_ignore_ascii_case("text/event-stream") {
            Self::ServerSentEvents
        } else if media_type.eq_ignore_ascii_case("application/x-ndjson") {
            Self::JsonLines
        } else if cfg!(feature = "bedrock") && media_type.ends_with("vnd.amazon.eventstream") {
            Self::EventStream
        } else {
            Self::Whole
        }
    }

    /// The framing of a body that begins like this, since servers mislabel theirs. `None` if more
    /// must be seen.
    fn seen_in(self, start: &[u8]) -> Option<Self> {
        const FIELDS: [&[u8]; 5] = [b"data:", b"event:", b"id:", b"retry:", b":"];
        let start = without_bom(start).trim_ascii_start();
        if FIELDS.iter().any(|field| start.starts_with(field)) {
            Some(Self::ServerSentEvents)
        } else if FIELDS.iter().chain([&BOM]).any(|field| field.starts_with(start)) {
            None
        } else if self == Self::ServerSentEvents && matches!(start, [b'{' | b'[', ..]) {
            Some(Self::Whole)
        } else {
            Some(self)
        }
    }
}

pub(super) struct Frames {
    pub framing: Framing,
    /// Whether the body's start has confirmed the framing, or corrected it.
    is_settled: bool,
    /// The start of a line whose end has not arrived.
    line: Vec<u8>,
    /// The data of an event whose blank line has not arrived.
    data: Vec<u8>,
    /// Whether the last piece ended in a CR, whose LF may follow.
    after_cr: bool,
    received: u64,
}

impl Frames {
    pub fn new(framing: Framing) -> Self {
        let (is_settled, line, data, after_cr, received) = Default::default();
        Self { framing, is_settled, line, data, after_cr, received }
    }

    /// How many bytes of an unfinished event there are.
    pub fn held(&self) -> usize {
        self.line.len() + self.data.len()
    }

    /// Gives the data of each event that `bytes` completes to `on_data`.
    pub fn feed(
        &mut self,
        bytes: &[u8],
        on_data: &mut impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        self.received += bytes.len() as u64;
        if self.received > MOST_STREAM_BYTES {
            return Err(unreadable("the stream is longer than 2 GiB"));
        }
        #[cfg(feature = "bedrock")]
        if self.framing == Framing::EventStream {
            self.line.extend_from_slice(bytes);
            let read = super::event_stream::cut(&self.line, on_data)?;
            self.line.drain(..read);
            return self.check_size(0);
        }
        if self.is_settled {
            return self.cut(bytes, on_data);
        }
        let held = std::mem::take(&mut self.line);
        let start: Cow<_> =
            if held.is_empty() { bytes.into() } else { [&held, bytes].concat().into() };
        let Some(framing) = self.framing.seen_in(&start) else {
            self.line = without_bom(&start).trim_ascii_start().to_vec();
            return Ok(());
        };
        (self.framing, self.is_settled) = (framing, true);
        self.cut(without_bom(&start).trim_ascii_start(), on_data)
    }

    fn cut(
        &mut self,
        mut bytes: &[u8],
        on_data: &mut impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        while self.framing != Framing::Whole && !bytes.is_empty() {
            if std::mem::take(&mut self.after_cr) {
                bytes = bytes.strip_prefix(b"\n").unwrap_or(bytes);
            }
            let Some(end) = memchr::memchr2(b'\n', b'\r', bytes) else { break };
            let (line, rest) = bytes.split_at(end);
            if self.line.is_empty()
                && self.data.is_empty()
                && self.framing == Framing::ServerSentEvents
                && let Some(data) = data_field(line)
                && let [b'\n', b'\n', after @ ..] | [b'\r', b'\n', b'\r', b'\n', after @ ..] = rest
            {
                bytes = after;
                on_data(data)?;
                continue;
            }
            (self.after_cr, bytes) = (rest[0] == b'\r', &rest[1..]);
            if self.line.is_empty() {
                self.read_line(line, on_data)?;
            } else {
                let mut whole = std::mem::take(&mut self.line);
                whole.extend_from_slice(line);
                self.read_line(&whole, on_data)?;
            }
        }
        self.check_size(bytes.len())?;
        self.line.extend_from_slice(bytes);
        Ok(())
    }

    fn check_size(&self, more: usize) -> Result<()> {
        if self.held() + more > MOST_EVENT_BYTES {
            return Err(unreadable("one event is larger than 32 MiB"));
        }
        Ok(())
    }

    fn read_line(
        &mut self,
        line: &[u8],
        on_data: &mut impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        let line = without_bom(line);
        if self.framing == Framing::JsonLines {
            on_data(line.trim_ascii())?;
        } else if let Some(data) = data_field(line) {
            self.data.extend_from_slice(data);
            self.data.push(b'\n');
        } else if line.is_empty() && !self.data.is_empty() {
            on_data(self.data.trim_ascii())?;
            self.data.clear();
        }
        Ok(())
    }

    /// The data that no line break has closed; of an unstreamed reply, all of it.
    pub fn rest(&mut self) -> Vec<u8> {
        let line = without_bom(&self.line);
        let is_sse = self.framing == Framing::ServerSentEvents;
        self.data.extend_from_slice(if is_sse {
            data_field(line).unwrap_or_default()
        } else {
            line
        });
        self.data.trim_ascii().to_vec()
    }
}

fn without_bom(line: &[u8]) -> &[u8] {
    line.strip_prefix(BOM).unwrap_or(line)
}

fn data_field(line: &[u8]) -> Option<&[u8]> {
    line.strip_prefix(b"data:").map(<[u8]>::trim_ascii)
}
