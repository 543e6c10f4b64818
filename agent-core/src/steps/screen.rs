//! Holding a model's words back until the guardrails on output have passed them.

use std::pin::pin;
use std::sync::{LazyLock, Mutex};

use futures_util::future::{Either, select};
use regex_lite::{Captures, Regex};
use serde_json::Value;
use tokio::sync::Notify;

use super::recorded::record;
use crate::engine::{Pieces, Scope, screen};
use crate::values::platform::never_bare;
use crate::values::{
    BYTES_PER_TOKEN, BoxFuture, Delta, Deltas, Error, ErrorKind, Message, Model, Part, Receiver,
    Request, Response, Result, SharedPrices, ToolOutput, Usage, lock,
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

/// `reply` without those of the citations that hooks added which the guardrails would change or block.
pub(super) async fn screen_citations(
    at: &Scope,
    before_hooks: &Message,
    reply: &Message,
) -> Message {
    let mut kept = Vec::new();
    for part in reply.parts() {
        if let Part::Citation(cited) = part
            && !before_hooks.parts().contains(part)
        {
            let words = [&cited.title, &cited.url, &cited.cited_text].map(|it| it.as_deref());
            let words = words.into_iter().flatten().collect::<Vec<_>>().join("\n");
            if !screen_text(at, words.clone()).await.is_ok_and(|passed| passed == words) {
                continue;
            }
        }
        kept.push(part.clone());
    }
    if kept.len() == reply.parts().len() { reply.clone() } else { reply.with_parts(kept) }
}

/// Like [`screen_text`], as a step, for an answer that no model wrote.
pub(crate) async fn screen_answer(scope: &Scope, text: String) -> Result<String> {
    if scope.rules.guardrails.output.is_empty() {
        return Ok(text);
    }
    let at = scope.child();
    Box::pin(never_bare(record(&at, "guardrails", screen_text(&at, text)))).await
}

/// Gives the result of a tool that ends the run as the guardrails on output leave it.
pub(super) async fn screen_result(at: &Scope, output: ToolOutput) -> Result<ToolOutput> {
    let screened = screen_text(at, output.to_string()).await?;
    match output {
        _ if screened == output.to_string() => Ok(output),
        ToolOutput::Json(_) if let Ok(value) = serde_json::from_str::<Value>(&screened) => {
            Ok(value.into())
        }
        _ => Ok(screened.into()),
    }
}

/// JSON text with only the escapes that it needs, since `\u0041` would hide an `A` from a guardrail.
fn unescaped(json: &str) -> String {
    static ESCAPES: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?:\\u[0-9a-fA-F]{4}|\\.)+").expect("it is a valid pattern"));
    let plain =
        |found: &Captures| match serde_json::from_str::<Value>(&format!("\"{}\"", &found[0])) {
            Ok(text) => {
                let quoted = text.to_string();
                quoted[1..quoted.len() - 1].to_owned()
            }
            Err(_) => found[0].to_owned(),
        };
    ESCAPES.replace_all(json, plain).into_owned()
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
    request: &'a Request,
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
    /// What the provider has reported so far.
    usage: Usage,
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
    pub fn new(at: &'a Scope, request: &'a Request, receiver: &'a mut dyn Receiver) -> Self {
        let held =
            Held { receiver, lanes: Default::default(), retries: 0, usage: Usage::default() };
        Self { at, request, held: held.into(), has_piece: Notify::new() }
    }

    /// Asks `model`, and judges the pieces of its reply while more arrive.
    pub async fn respond(&self, model: &Model) -> Result<Response> {
        let mut holding = self;
        let mut deltas = Deltas::new(&mut holding, self.at.run.sink().is_observed());
        let mut reply = pin!(model.respond(self.request, &mut deltas));
        loop {
            if let Either::Left((response, _)) =
                select(&mut reply, pin!(self.has_piece.notified())).await
            {
                return self.finish(response?).await;
            }
            let response = match select(pin!(self.judge()), &mut reply).await {
                Either::Left((judged, _)) => {
                    judged.map(|()| None).inspect_err(|_| self.estimate_usage())
                }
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

    /// A reply that is cut short has been paid for, although most providers count it only at its end.
    fn estimate_usage(&self) {
        let Held { receiver, lanes, usage, .. } = &mut *lock(&self.held);
        let written = lanes.iter().map(|lane| lane.arrived.len()).sum::<usize>() / BYTES_PER_TOKEN;
        let input = if usage.input > 0 { usage.input } else { self.request.estimated_tokens() };
        receiver.receive(Delta::Usage(Usage {
            input,
            output: usage.output.max(written as u64),
            ..*usage
        }));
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
                (held.lanes, held.usage) = Default::default();
                held.retries += 1;
                held.receiver.receive(delta);
            }
            Delta::Usage(usage) => {
                held.usage = usage;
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
            let (len, is_json) = (piece.len(), index == TEXT && self.request.output.is_some());
            let screened =
                screen_text(self.at, if is_json { unescaped(&piece) } else { piece }).await;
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

    fn has_passed_on(&self) -> bool {
        lock(&self.held).lanes.iter().any(|lane| !lane.passed.is_empty())
    }

    fn backlog(&mut self) -> Option<BoxFuture<'_, ()>> {
        let sink = self.at.run.sink();
        sink.is_full().then(|| Box::pin(sink.drained()) as _)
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
