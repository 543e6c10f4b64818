//! How a paused reply at the end of a request is taken up.

use amphi_core::{Part, Request, Response};

pub(super) enum Resumption<'a> {
    /// The request goes as it is.
    Plain,
    /// This token goes in place of the reply.
    ByToken(&'a str),
    /// Another provider paused, and has been passed over since. This one must be asked.
    InWords,
}

impl<'a> Resumption<'a> {
    pub fn of(request: &'a Request, issuer: &str) -> Self {
        let parts = request.messages.last().into_iter().flat_map(|last| last.parts()).rev();
        let mut kept = parts.filter_map(|part| match part {
            Part::Replay(replay) => Some(replay),
            _ => None,
        });
        match kept.next().filter(|mark| mark.issuer == Response::PAUSED).and(kept.next()) {
            Some(last) if last.issuer != issuer => Self::InWords,
            Some(last) => last.data["continuation"].as_str().map_or(Self::Plain, Self::ByToken),
            None => Self::Plain,
        }
    }
}
