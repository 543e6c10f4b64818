//! Turning a run's events into chunks. This is where it is decided what leaves the server.

use std::collections::{BTreeSet, HashMap, HashSet};

use amphi_core::{ErrorKind, Event, Mode, State, StepPath, ToolCall, ToolOutput, Wait};
use serde_json::{Value, json};

use super::calls::Calls;
use super::content::{attachments, failure, is_within, json_or_text, output_value};
use super::reply::Replies;
use crate::caller::Caller;
use crate::page_tool::is_for_page;
use crate::record::{Ask, Chunk, End, Log, Need, Outcome, Pause, Voice};
use crate::shared::Settings;

pub struct Narrator<'a> {
    settings: &'a Settings,
    caller: &'a Caller,
    /// Whether the run's answer is JSON.
    pub is_typed: bool,
    is_resumed: bool,
    /// Whether the model speaks to the user. In a workflow it speaks to the code.
    is_speaking: bool,
    /// Nested agents, compactions and recoveries, whose insides stay on the server.
    private: Vec<StepPath>,
    /// Where the agent stands in for a workflow. What it asks there is for the operator.
    fallbacks: Vec<StepPath>,
    /// The calls that have started in this attempt, with their ids.
    started: Vec<(StepPath, String)>,
    replies: Replies,
    calls: Calls,
    /// The id of each question that is open.
    questions: HashMap<StepPath, String>,
    handoffs: HashSet<StepPath>,
    /// What has been told, for the attempt to take.
    pub out: Vec<Chunk>,
}

impl<'a> Narrator<'a> {
    /// Begins an attempt that goes on from `log`.
    pub fn new(settings: &'a Settings, caller: &'a Caller, calls: Calls, log: &Log) -> Self {
        let (private, fallbacks, started, replies, questions, handoffs) = Default::default();
        let (is_typed, is_speaking, out) = (false, false, vec![Chunk::Attempt]);
        let mut this = Self {
            settings,
            caller,
            is_typed,
            is_resumed: log.get(0).is_some(),
            is_speaking,
            private,
            fallbacks,
            started,
            replies,
            calls,
            questions,
            handoffs,
            out,
        };
        log.chunks().for_each(|chunk| this.recall(chunk));
        this.replies.drop_unfinished(&mut this.out);
        this
    }

    fn recall(&mut self, chunk: &Chunk) {
        self.replies.recall(chunk);
        self.calls.recall(chunk);
        match chunk {
            Chunk::Question { id, step, .. } => _ = self.questions.insert(step.clone(), id.clone()),
            Chunk::Reply { question, .. } => self.questions.retain(|_, id| id != question),
            Chunk::Handoff { step, .. } => _ = self.handoffs.insert(step.clone()),
            _ => {}
        }
    }

    pub fn into_call_ids(self) -> BTreeSet<String> {
        self.calls.ids
    }

    fn is_private(&self, step: &StepPath) -> bool {
        self.private.iter().any(|outer| step.is_within(outer))
    }

    fn shows_reply(&self, step: &StepPath) -> bool {
        self.is_speaking && !self.is_private(step)
    }

    fn shows_call(&self, step: &StepPath, tool: &str) -> bool {
        !self.is_private(step) && (self.settings.shows_call)(tool)
    }

    fn voices(&self) -> Vec<Voice> {
        let text = (!self.is_typed).then_some(Voice::Text);
        text.into_iter().chain(self.settings.shows_reasoning.then_some(Voice::Reasoning)).collect()
    }

    pub fn hear(&mut self, event: Event) {
        if let Some(value) = (!(self.is_resumed && event.meta().replayed))
            .then(|| (self.settings.forward)(&event))
            .flatten()
        {
            self.data("event", value);
        }
        match event {
            Event::TextDelta { meta, text, .. } => {
                if !self.is_typed && self.replies.is_streaming(&meta.step) {
                    self.replies.say(Voice::Text, text, &mut self.out);
                }
            }
            Event::ReasoningDelta { meta, text, .. } => {
                if self.settings.shows_reasoning && self.replies.is_streaming(&meta.step) {
                    self.replies.say(Voice::Reasoning, text, &mut self.out);
                }
            }
            other => {
                self.track_privacy(&other);
                self.hear_of_model(&other);
                self.hear_of_call(&other);
                self.hear_of_run(other);
            }
        }
    }

    fn data(&mut self, name: &str, value: Value) {
        if is_within(&value, 100) {
            self.out.push(Chunk::Data { name: name.into(), value });
        }
    }

    fn track_privacy(&mut self, event: &Event) {
        let step = &event.meta().step;
        match *event {
            Event::RunStarted { mode, .. } => self.is_speaking = mode == Mode::Agent,
            Event::AgentStarted { .. } | Event::CompactionStarted { .. } => {
                self.private.push(step.clone())
            }
            Event::RecoveryStarted { .. } => {
                self.private.push(step.clone());
                self.fallbacks.push(step.clone());
            }
            Event::TakenOver { .. } => self.fallbacks.push(StepPath::default()),
            Event::Transition { to, .. } if step.segments().is_empty() => match to {
                State::Agent => self.is_speaking = true,
                State::Workflow | State::Recovering => self.is_speaking = false,
                _ => {}
            },
            _ => {}
        }
    }

    fn hear_of_model(&mut self, event: &Event) {
        let step = &event.meta().step;
        match event {
            _ if !self.shows_reply(step) => {}
            Event::ModelStarted { .. } => self.replies.begin(step, &mut self.out),
            Event::Retry { .. } => self.replies.restart(step, &mut self.out),
            Event::ModelCompleted { response, .. } => {
                self.replies.complete(step, &response.message, &self.voices(), &mut self.out);
            }
            // WITHDRAWN
            _ => {}
        }
    }

    fn hear_of_call(&mut self, event: &Event) {
        let step = &event.meta().step;
        match event {
            Event::ToolStarted { call, .. } => {
                self.started.push((step.clone(), call.id.clone()));
                self.begin_call(step, call);
            }
            Event::ToolProgress { call_id, data, .. } => {
                let at = self.step_of_call(step, call_id);
                if let Some(id) =
                    at.and_then(|at| self.calls.id_at(&at).filter(|_| !self.is_private(&at)))
                {
                    self.data("progress", json!({"toolCallId": id, "data": data}));
                }
            }
            Event::ToolCompleted { call, output, .. } => {
                // A hidden call is known to the client only if it had to answer for it.
                let is_shown = self.begin_call(step, call);
                let value = if is_shown { output_value(output) } else { "Done.".into() };
                if self.calls.end(step, Outcome::Value(value), &mut self.out)
                    && let (true, ToolOutput::Parts(parts)) = (is_shown, output)
                {
                    self.out.extend(attachments(parts));
                }
            }
            Event::ToolFailed { call, error, .. } => {
                self.begin_call(step, call);
                let outcome = match ((self.settings.describe)(error), error.kind()) {
                    (_, ErrorKind::Denied) => Outcome::Denied,
                    (Some(text), _) => Outcome::Error(text),
                    (_, ErrorKind::OutcomeUnknown) => {
                        Outcome::Error("The call was interrupted.".into())
                    }
                    _ => Outcome::Error("The call failed.".into()),
                };
                self.calls.end(step, outcome, &mut self.out);
            }
            _ => {}
        }
    }

    /// Says whether the client may see the call.
    fn begin_call(&mut self, step: &StepPath, call: &ToolCall) -> bool {
        let is_shown = self.shows_call(step, &call.name);
        if is_shown && self.calls.id_at(step).is_none() {
            self.replies.settle(&mut self.out);
            self.calls.begin(step, call, &mut self.out);
        }
        is_shown
    }

    /// The call of this id that is running at or around `step`.
    fn step_of_call(&self, step: &StepPath, id: &str) -> Option<StepPath> {
        let around = self.started.iter().rfind(|(at, known)| known == id && step.is_within(at));
        let is_innermost = |at: &&StepPath| {
            !self
                .private
                .iter()
                .any(|inner| inner != *at && inner.is_within(at) && step.is_within(inner))
        };
        around.map(|(at, _)| at).filter(is_innermost).cloned()
    }

    fn hear_of_run(&mut self, event: Event) {
        match event {
            Event::HumanAnswered { meta, result, .. } => {
                if let Some(question) = self.questions.remove(&meta.step) {
                    self.out.push(Chunk::Reply { question, text: result.unwrap_or_default() });
                }
            }
            // HANDOFF
            _ => {}
        }
    }

    /// Tells how the attempt ended, from its last event. It tells nothing if the run goes on at once.
    pub fn conclude(&mut self, last: Event) {
        self.hear(last.clone());
        match &last {
            Event::RunSuspended { waits, .. } => self.pause(waits),
            Event::RunCompleted { output, .. } => {
                self.answer(output);
                self.end(End::Done);
            }
            Event::RunCancelled { .. } => self.end(End::Cancelled),
            Event::RunFailed { error, .. } => self.end(failure(self.settings, error)),
            _ => {}
        }
    }

    fn answer(&mut self, output: &str) {
        self.replies.drop_unfinished(&mut self.out);
        if self.is_typed {
            self.out.push(Chunk::Answer { value: json_or_text(output), is_final: true });
        } else if !output.trim().is_empty() && output.trim() != self.replies.text().trim() {
            self.replies.begin(&StepPath::default(), &mut self.out);
            self.replies.say(Voice::Text, output.into(), &mut self.out);
        }
    }

    pub fn end(&mut self, end: End) {
        self.replies.keep_unfinished(&mut self.out);
        self.calls.end_all(&mut self.out);
        let unanswered = self.questions.drain();
        self.out
            .extend(unanswered.map(|(_, question)| Chunk::Reply { question, text: String::new() }));
        self.out.push(Chunk::End(end));
    }

    fn pause(&mut self, waits: &[Wait]) {
        // A run that was told to suspend has a wait with no id, and is due at once.
        if waits.iter().any(|wait| wait.id.is_empty()) {
            return;
        }
        self.replies.settle(&mut self.out);
        let mut has_own_step = false;
        let asks = waits.iter().filter_map(|wait| self.ask(wait, &mut has_own_step)).collect();
        let due_ms = waits.iter().filter_map(|wait| wait.due_ms).min();
        let waits = waits.iter().map(|wait| wait.id.clone()).collect();
        self.out.push(Chunk::Pause(Pause { asks, waits, due_ms }));
    }

    fn ask(&mut self, wait: &Wait, has_own_step: &mut bool) -> Option<Ask> {
        let is_fallback = self.fallbacks.iter().any(|outer| wait.step.is_within(outer));
        let need = match &wait.need {
            amphi_core::Need::Answer { prompt, .. } if !is_fallback => {
                let (id, step) = (wait.id.clone(), wait.step.clone());
                if self.questions.insert(step.clone(), id.clone()).as_ref() != Some(&id) {
                    self.out.push(Chunk::Question { id, step, prompt: prompt.clone() });
                }
                Need::Answer { prompt: prompt.clone() }
            }
            amphi_core::Need::Approval(request) => {
                let may_approve = self.settings.may_approve.as_ref();
                if !is_for_page(request)
                    && !may_approve.map_or(!is_fallback, |may| may(self.caller, request))
                {
                    return None;
                }
                let step = self
                    .step_of_call(&wait.step, &request.call_id)
                    .or_else(|| parent(&wait.step))?;
                // Vercel's client answers only when no other call of the same step is running.
                let is_apart =
                    self.calls.id_at(&step).is_none() && self.calls.is_open_around(&step);
                if is_apart && !std::mem::replace(has_own_step, true) {
                    self.replies.begin(&step, &mut self.out);
                    self.replies.keep_unfinished(&mut self.out);
                }
                let call = self.calls.propose(&step, request, &mut self.out);
                let (reason, data) =
                    (request.question.reason.clone(), request.question.data.clone());
                if is_for_page(request) {
                    Need::PageResult(call)
                } else {
                    Need::Approval { call, reason, data }
                }
            }
            _ => return None,
        };
        Some(Ask { id: wait.id.clone(), need })
    }
}

fn parent(step: &StepPath) -> Option<StepPath> {
    serde_json::from_value(json!(step.segments().split_last()?.1)).ok()
}
