//! Reading one reply, from its first byte to its [`Response`].

use amphi_core::{Deltas, Response, Result};
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use super::decoder::Decoder;
use super::failure;
use super::frames::{Frames, Framing};
use super::reply::Reply;
use super::shape::Shortcut;
use crate::error::{cut_short, unreadable};
use crate::json::parse;

/// Reads one reply, in pieces of any size.
pub(crate) struct Reader {
    frames: Frames,
    events: Events,
    /// The most that has been held of an unfinished event, since the reply last grew.
    most_held: usize,
}

struct Events {
    decoder: Shortcut,
    reply: Reply,
}

impl Reader {
    pub fn new(content_type: &str, decoder: Box<dyn Decoder>, reply: Reply) -> Self {
        let events = Events { decoder: Shortcut::new(decoder), reply };
        Self { frames: Frames::new(Framing::of(content_type)), events, most_held: 0 }
    }

    /// Says whether these bytes got the reply any further. Keep-alives of any kind do not.
    pub fn feed(&mut self, bytes: &[u8], deltas: &mut Deltas<'_>) -> Result<bool> {
        let before = self.events.progress();
        self.frames.feed(bytes, &mut |data| self.events.read(data, deltas))?;
        let has_grown = self.events.progress() != before;
        let is_arriving = self.frames.held() > self.most_held && !bytes.trim_ascii().is_empty();
        self.most_held = if has_grown { 0 } else { self.most_held.max(self.frames.held()) };
        Ok(has_grown || is_arriving)
    }

    /// Whether the format's last event has come.
    pub fn is_done(&self) -> bool {
        self.events.reply.is_done
    }

    pub fn finish(mut self, deltas: &mut Deltas<'_>) -> Result<Response> {
        let rest = self.frames.rest();
        if self.frames.framing == Framing::Whole {
            self.events.read_whole(&rest, deltas)?;
            if self.events.reply.finish.is_none() && !deltas.started() && !rest.is_empty() {
                let start = failure::excerpt(&rest);
                return Err(unreadable(format_args!("it is not of this protocol: {start}")));
            }
        } else if !rest.is_empty() && !self.is_done() {
            // Some servers leave out the last line break.
            if rest != b"[DONE]" && serde_json::from_slice::<IgnoredAny>(&rest).is_err() {
                return Err(cut_short());
            }
            self.events.read(&rest, deltas)?;
        }
        let Events { mut decoder, mut reply, .. } = self.events;
        decoder.end(&mut reply, deltas);
        reply.into_response(deltas)
    }
}

impl Events {
    fn progress(&self) -> ((usize, usize), u64) {
        (self.reply.size(), self.reply.usage.total())
    }

    fn read(&mut self, data: &[u8], deltas: &mut Deltas<'_>) -> Result<()> {
        if self.reply.is_done || data.is_empty() {
            return Ok(());
        }
        if data == b"[DONE]" {
            self.reply.is_done = true;
            return Ok(());
        }
        let outcome = self.decoder.event(data, &mut self.reply, deltas);
        // An event that reports a failure may report its tokens too.
        self.reply.report_usage(deltas);
        outcome?;
        self.reply.check_size()
    }

    /// Reads one JSON value or several, or a list of them.
    fn read_whole(&mut self, body: &[u8], deltas: &mut Deltas<'_>) -> Result<()> {
        if !matches!(body.first(), None | Some(b'{' | b'[')) {
            return Err(unreadable(format_args!("it is not JSON: {}", failure::excerpt(body))));
        }
        for value in serde_json::Deserializer::from_slice(body).into_iter::<&RawValue>() {
            let value =
                value.map_err(|why| if why.is_eof() { cut_short() } else { unreadable(why) })?;
            let events =
                if value.get().starts_with('[') { parse(value.get())? } else { vec![value] };
            events.iter().try_for_each(|event| self.read(event.get().as_bytes(), deltas))?;
        }
        Ok(())
    }
}
