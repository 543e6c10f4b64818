//! Holding a model's words back until the guardrails on output have passed them.

use std::pin::pin;
use std::sync::Mutex;

use futures_util::future::{Either, select};
use tokio::sync::Notify;

use super::recorded::record;
use crate::engine::{Pieces, Scope, screen};
use crate::values::platform::never_bare;
use crate::values::{
    Delta, Deltas, Error, ErrorKind, Message, Model, Part, Receiver, Request, Response, Result,
    SharedPrices, lock,
};

/// Gives `text` as the guardrails on output leave it. One that fails halts the run, as a hook does.
pub(crate) async fn screen_text(at: &Scope, text: String) -> Result<String> {
    if at.rules.guardrails.output.is_empty() || text.trim().is_empty() {
        return Ok(text);
    }
    match screen(&at.rules.guardrails.output, &at.run, Message::assistant(text)).await {
        Err(error) if error.is_from_hook() => at.run.or_halt(Err(error)).await,
        screened => screened.map(|message| message.text().into_owned()),
    }
}

/// Like [`screen_text`], as a step, for an answer that no model wrote.
pub(crate) async fn screen_answer(scope: &Scope, text: String) -> Result<String> {
    if scope.rules.guardrails.output.is_empty() {
        return Ok(text);
    }
    let at = scope.child();
    Box::pin(never_bare(record(&at, "guardrails", screen_text(&at, text)))).await
}

/// The failure of a typed value that a guardrail has rewritten into something else.
pub(crate) fn unreadable_rewrite() -> Error {
    Error::new(
        ErrorKind::Blocked,
        "a guardrail's rewrite cannot be read as the type that it replaces",
    )
}

/// A reply on its way through the guardrails.
pub(super) struct Screen<'a> {
    at: &'a Scope,
    held: Mutex<Held<'a>>,
    has_piece: Notify,
}

struct Held<'a> {
    /// Hears only of what has passed.
    receiver: &'a mut dyn Receiver,
    /// The reasoning, and the text.
    lanes: [Lane; 2],
    /// How often the provider has started over.
    retries: u32,
}

const REASONING: usize = 0;
const TEXT: usize = 1;

#[derive(Default)]
struct Lane {
    arrived: String,
    /// Where the last whole piece ends.
    ready: usize,
    /// How much the guardrails have judged, and what they made of it.
    judged: usize,
    passed: String,
    /// Whether the receiver hears no more of it.
    is_muted: bool,
}

impl<'a> Screen<'a> {
    pub fn new(at: &'a Scope, receiver: &'a mut dyn Receiver) -> Self {
        let held = Held { receiver, lanes: Default::default(), retries: 0 };
        Self { at, held: held.into(), has_piece: Notify::new() }
    }

    /// Asks `model`, and judges the pieces of its reply while more arrive.
    pub async fn respond(&self, model: &Model, request: &Request) -> Result<Response> {
        let is_seen =
            self.at.run.sink().is_observed() && self.at.rules.guardrails.pieces != Pieces::Whole;
        let mut holding = self;
        let mut deltas = Deltas::new(&mut holding, is_seen);
        let mut reply = pin!(model.respond(request, &mut deltas));
        loop {
            if let Either::Left((response, _)) =
                select(&mut reply, pin!(self.has_piece.notified())).await
            {
                return self.finish(response?).await;
            }
            let response = match select(pin!(self.judge()), &mut reply).await {
                Either::Left((judged, _)) => judged.map(|()| None),
                Either::Right((response, judging)) => {
                    let response = response?;
                    self.hold(Delta::Usage(response.usage));
                    judging.await.map(|()| Some(response))
                }
            };
            if let Some(response) = response? {
                return self.finish(response).await;
            }
        }
    }

    fn hold(&self, delta: Delta<'_>) {
        let held = &mut *lock(&self.held);
        match delta {
            Delta::Reasoning(more) => held.lanes[REASONING].arrived.push_str(more),
            Delta::Text(more) => {
                if held.lanes[TEXT].extend(more, self.at.rules.guardrails.pieces) {
                    held.lanes[REASONING].ready = held.lanes[REASONING].arrived.len();
                    self.has_piece.notify_one();
                }
            }
            // They would overtake the text before them, and their reply may yet be blocked.
            Delta::Call { .. } | Delta::CallId { .. } | Delta::Arguments { .. } => {}
            Delta::Retry { .. } => {
                (held.lanes, held.retries) = (Default::default(), held.retries + 1);
                held.receiver.receive(delta);
            }
            _ => held.receiver.receive(delta),
        }
    }

    /// Judges all that is ready, and passes it on.
    async fn judge(&self) -> Result<()> {
        for index in [REASONING, TEXT] {
            let (piece, retries) = {
                let Held { lanes, retries, .. } = &*lock(&self.held);
                (lanes[index].arrived[lanes[index].judged..lanes[index].ready].to_owned(), *retries)
            };
            let (len, screened) = (piece.len(), screen_text(self.at, piece).await);
            let held = &mut *lock(&self.held);
            if held.retries != retries {
                return Ok(());
            }
            // Reasoning is no answer, so the reply can do without it.
            let passed = if index == REASONING { screened.unwrap_or_default() } else { screened? };
            let lane = &mut held.lanes[index];
            lane.judged += len;
            lane.passed.push_str(&passed);
            if !lane.is_muted && !passed.is_empty() {
                let delta = if index == TEXT { Delta::Text } else { Delta::Reasoning };
                held.receiver.receive(delta(&passed));
            }
        }
        Ok(())
    }

    /// Judges the rest of a reply that has ended, and gives it as the guardrails leave it.
    pub async fn finish(&self, mut response: Response) -> Result<Response> {
        // A reply that is blocked has still been paid for.
        self.hold(Delta::Usage(response.usage));
        let reply = &response.message;
        for (lane, whole) in
            lock(&self.held).lanes.iter_mut().zip([reply.reasoning(), reply.text()])
        {
            if !whole.starts_with(&lane.arrived[..lane.judged]) {
                *lane = Lane { is_muted: true, ..Lane::default() };
            }
            (lane.ready, lane.arrived) = (whole.len(), whole.into_owned());
        }
        self.judge().await?;
        let lanes = std::mem::take(&mut lock(&self.held).lanes);
        if lanes.iter().any(|lane| lane.passed != lane.arrived) {
            // Citations and a provider's own parts can hold copies of what was taken out.
            let is_kept =
                |part: &&Part| matches!(part, Part::ToolCall(_) | Part::Image(_) | Part::File(_));
            let [reasoning, text] = lanes.map(|lane| Some(lane.passed).filter(|it| !it.is_empty()));
            let words = reasoning.map(Part::Reasoning).into_iter().chain(text.map(Part::Text));
            response.message =
                reply.with_parts(words.chain(reply.parts().iter().filter(is_kept).cloned()));
        }
        Ok(response)
    }
}

impl Receiver for &Screen<'_> {
    fn receive(&mut self, delta: Delta<'_>) {
        self.hold(delta);
    }

    fn price_with(&mut self, prices: &SharedPrices) {
        lock(&self.held).receiver.price_with(prices);
    }
}

impl Lane {
    /// Says whether another piece is whole.
    fn extend(&mut self, more: &str, pieces: Pieces) -> bool {
        let (ready, mut before) = (self.ready, self.arrived.chars().next_back());
        for (offset, next) in more.char_indices() {
            let ends_sentence = matches!(next, '。' | '！' | '？')
                || (next.is_whitespace() && matches!(before, Some('.' | '!' | '?')));
            let ends_piece = match pieces {
                Pieces::Sentences => ends_sentence || next == '\n',
                Pieces::Lines => next == '\n',
                Pieces::Whole => false,
            };
            if ends_piece {
                self.ready = self.arrived.len() + offset + next.len_utf8();
            }
            before = Some(next);
        }
        self.arrived.push_str(more);
        self.ready > ready
    }
}
