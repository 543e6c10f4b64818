//! Telling calls and their results, each once however often the run is resumed.

use std::collections::{BTreeMap, BTreeSet};

use amphi_core::{ApprovalRequest, StepPath, ToolCall};
use serde_json::Value;

use super::content::{INTERRUPTED, json_or_text};
use crate::record::{Ask, Call, Chunk, Need, Outcome};

pub struct Calls {
    /// The turn's number.
    turn: usize,
    /// The ids that the conversation has used.
    pub ids: BTreeSet<String>,
    shown: BTreeMap<StepPath, Shown>,
}

struct Shown {
    call: Call,
    has_ended: bool,
    /// What the last pause asked about it.
    asked: Option<Need>,
}

impl Calls {
    pub fn new(turn: usize, ids: BTreeSet<String>) -> Self {
        Self { turn, ids, shown: BTreeMap::new() }
    }

    /// Takes note of a chunk of an earlier attempt.
    pub fn recall(&mut self, chunk: &Chunk) {
        match chunk {
            Chunk::Call(call) => self.note(call.clone()),
            Chunk::Output { call, .. } => {
                let ended = self.shown.values_mut().filter(|shown| shown.call.id == *call);
                ended.for_each(|shown| shown.has_ended = true);
            }
            Chunk::Pause(pause) => {
                for shown in self.shown.values_mut() {
                    let is_it =
                        |ask: &&Ask| ask.call().is_some_and(|call| call.id == shown.call.id);
                    shown.asked = pause.asks.iter().find(is_it).map(|ask| ask.need.clone());
                }
            }
            _ => {}
        }
    }

    fn note(&mut self, call: Call) {
        self.ids.insert(call.id.clone());
        self.shown.insert(call.step.clone(), Shown { call, has_ended: false, asked: None });
    }

    /// Shows the call at `step`, or changes the input that it was shown with.
    fn show(
        &mut self,
        step: &StepPath,
        id: &str,
        name: &str,
        input: Value,
        out: &mut Vec<Chunk>,
    ) -> Call {
        let id = match self.shown.get(step) {
            Some(Shown { call, .. }) if call.input == input => return call.clone(),
            Some(Shown { call, .. }) => call.id.clone(),
            None if self.ids.contains(id) => format!("{id}-{}-{step}", self.turn),
            None => id.into(),
        };
        let call = Call { id, step: step.clone(), name: name.into(), input };
        self.note(call.clone());
        out.push(Chunk::Call(call.clone()));
        call
    }

    pub fn begin(&mut self, step: &StepPath, call: &ToolCall, out: &mut Vec<Chunk>) {
        if !self.shown.contains_key(step) {
            let text = if call.arguments.trim().is_empty() { "{}" } else { &call.arguments };
            self.show(step, &call.id, &call.name, json_or_text(text), out);
        }
    }

    /// Shows the call at `step` with exactly the arguments that are to be approved.
    pub fn propose(
        &mut self,
        step: &StepPath,
        request: &ApprovalRequest,
        out: &mut Vec<Chunk>,
    ) -> Call {
        let input = json_or_text(&request.arguments.to_string());
        self.show(step, &request.call_id, &request.tool, input, out)
    }

    pub fn id_at(&self, step: &StepPath) -> Option<&str> {
        self.shown.get(step).map(|shown| &*shown.call.id)
    }

    /// Whether a call that is shown, and has not ended, is around `step`.
    pub fn is_open_around(&self, step: &StepPath) -> bool {
        self.shown
            .iter()
            .any(|(outer, shown)| outer != step && step.is_within(outer) && !shown.has_ended)
    }

    /// False unless the call was shown, and had not ended.
    pub fn end(&mut self, step: &StepPath, outcome: Outcome, out: &mut Vec<Chunk>) -> bool {
        let Some(shown) = self.shown.get_mut(step).filter(|shown| !shown.has_ended) else {
            return false;
        };
        shown.has_ended = true;
        out.push(Chunk::Output {
            call: shown.call.id.clone(),
            outcome,
            is_from_page: matches!(shown.asked, Some(Need::PageResult(_))),
        });
        true
    }

    /// Shows again each call that was answered and has not ended. Vercel's client would otherwise
    /// keep posting its answer.
    pub fn confirm_answered(&self, still_open: &[Ask], out: &mut Vec<Chunk>) {
        let is_open = |id: &str| still_open.iter().filter_map(Ask::call).any(|call| call.id == id);
        let answered = self
            .shown
            .values()
            .filter(|it| it.asked.is_some() && !it.has_ended && !is_open(&it.call.id));
        out.extend(answered.map(|shown| Chunk::Call(shown.call.clone())));
    }

    /// Gives each call a result, without which a client would wait for ever.
    pub fn end_all(&mut self, out: &mut Vec<Chunk>) {
        for shown in self.shown.values().filter(|shown| !shown.has_ended) {
            let outcome = Outcome::Error(INTERRUPTED.into());
            out.push(Chunk::Output { call: shown.call.id.clone(), outcome, is_from_page: false });
        }
    }
}
