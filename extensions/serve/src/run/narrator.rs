//! Turning a run's events into chunks. Nothing leaves the server that is not told here.

use std::collections::{BTreeSet, HashMap};

use amphi_core::{ErrorKind, Event, StepPath, ToolCall, ToolOutput, Wait};
use serde_json::{Value, json};

use super::calls::Calls;
use super::content::{attachments, call_failure, failure, is_storable, json_or_text, output_value};
use super::launch::Output;
use super::privacy::Privacy;
use super::reply::Replies;
use super::typed::Typed;
use crate::caller::Caller;
use crate::page_tool::is_for_page;
use crate::record::{Ask, Chunk, End, Log, Need, Outcome, Pause, Voice};
use crate::shared::Settings;

pub struct Narrator<'a> {
    settings: &'a Settings,
    caller: &'a Caller,
    pub output: Output,
    is_resumed: bool,
    privacy: Privacy,
    replies: Replies,
    typed: Typed,
    /// Whether the last request asked for JSON, which is not shown as text.
    expects_json: Option<bool>,
    calls: Calls,
    /// The calls that have started in this attempt, with their ids.
    started: Vec<(StepPath, String)>,
    /// The id of each question that is open.
    questions: HashMap<StepPath, String>,
    /// How many handoffs that were told before are still to be replayed.
    old_handoffs: usize,
    /// What has been told, for the attempt to take.
    pub out: Vec<Chunk>,
}

impl<'a> Narrator<'a> {
    /// Begins an attempt that goes on from `log`.
    pub fn new(settings: &'a Settings, caller: &'a Caller, calls: Calls, log: &Log) -> Self {
        let mut this = Self {
            settings,
            caller,
            output: Output::Text,
            is_resumed: log.get(0).is_some(),
            privacy: Privacy::default(),
            replies: Replies::default(),
            typed: Typed::default(),
            expects_json: None,
            calls,
            started: Vec::new(),
            questions: HashMap::new(),
            old_handoffs: 0,
            out: vec![Chunk::Attempt],
        };
        log.chunks().for_each(|chunk| this.recall(chunk));
        this.replies.drop_unfinished(&mut this.out);
        this.out.iter().for_each(|chunk| this.typed.recall(chunk));
        this
    }

    fn recall(&mut self, chunk: &Chunk) {
        self.replies.recall(chunk);
        self.calls.recall(chunk);
        self.typed.recall(chunk);
        match chunk {
            Chunk::Question { id, step, .. } => _ = self.questions.insert(step.clone(), id.clone()),
            Chunk::Reply { question, .. } => self.questions.retain(|_, id| id != question),
            Chunk::Handoff { .. } => self.old_handoffs += 1,
            _ => {}
        }
    }

    pub fn into_call_ids(self) -> BTreeSet<String> {
        self.calls.ids
    }

    pub fn hear(&mut self, event: &Event) {
        if !(self.is_resumed && event.meta().replayed)
            && let Some(value) = (self.settings.forward)(event)
        {
            self.data("event", value);
        }
        self.privacy.hear(event);
        let step = &event.meta().step;
        if self.privacy.shows_reply(step) {
            self.hear_of_model(step, event);
        }
        match event {
            Event::HumanAnswered { result, .. } => {
                let text = result.clone().unwrap_or_default();
                self.out.extend(
                    self.questions.remove(step).map(|question| Chunk::Reply { question, text }),
                );
            }
            Event::HandedOff { from, to, .. } if !self.privacy.is_private(step) => {
                match self.old_handoffs {
                    0 => self.out.push(Chunk::Handoff { from: from.clone(), to: to.clone() }),
                    _ => self.old_handoffs -= 1,
                }
            }
            other => self.hear_of_call(step, other),
        }
    }

    fn data(&mut self, name: &str, value: Value) {
        if is_storable(&value) {
            self.out.push(Chunk::Data { name: name.into(), value });
        }
    }

    fn hear_of_model(&mut self, step: &StepPath, event: &Event) {
        let (replies, out) = (&mut self.replies, &mut self.out);
        // Before any withdrawal, which takes back the snapshots too.
        if self.output != Output::Text {
            out.extend(self.typed.hear(event));
        }
        match event {
            Event::ModelStarted { output, .. } => {
                self.expects_json = Some(output.is_some());
                replies.begin(step, out);
            }
            Event::TextDelta { text, .. }
                if self.expects_json == Some(false) && replies.is_streaming(step) =>
            {
                replies.say(Voice::Text, text.clone(), out);
            }
            Event::ReasoningDelta { text, .. }
                if self.settings.shows_reasoning && replies.is_streaming(step) =>
            {
                replies.say(Voice::Reasoning, text.clone(), out);
            }
            Event::Retry { .. } => replies.restart(step, out),
            Event::ModelCompleted { response, .. } => {
                // A replayed reply comes without its request.
                let is_json =
                    self.expects_json.unwrap_or_else(|| is_structured(&response.message.text()));
                let voices =
                    [(!is_json, Voice::Text), (self.settings.shows_reasoning, Voice::Reasoning)];
                let voices: Vec<_> = voices.iter().filter(|it| it.0).map(|it| it.1).collect();
                replies.complete(step, &response.message, &voices, out);
            }
            Event::AnswerWithdrawn { .. } => replies.withdraw(Some(step), out),
            _ => {}
        }
    }

    fn hear_of_call(&mut self, step: &StepPath, event: &Event) {
        match event {
            Event::ToolStarted { call, .. } => {
                self.started.push((step.clone(), call.id.clone()));
                self.begin_call(step, call);
            }
            Event::ToolProgress { call_id, data, .. } if !self.privacy.is_private(step) => {
                if let Some(id) =
                    self.running_call(step, call_id).and_then(|at| self.calls.id_at(&at))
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
                self.calls.end(step, call_failure(self.settings, error), &mut self.out);
            }
            _ => {}
        }
    }

    /// Says whether the client may see the call.
    fn begin_call(&mut self, step: &StepPath, call: &ToolCall) -> bool {
        let is_shown = !self.privacy.is_private(step) && (self.settings.shows_call)(&call.name);
        if is_shown && self.calls.id_at(step).is_none() {
            self.replies.settle(&mut self.out);
            self.calls.begin(step, call, &mut self.out);
        }
        is_shown
    }

    /// The call of this id that runs around `step`, in the same agent.
    fn running_call(&self, step: &StepPath, id: &str) -> Option<StepPath> {
        let is_it = |(at, known): &&(StepPath, String)| {
            known == id
                && step.is_within(at)
                && self.privacy.around(at) == self.privacy.around(step)
        };
        self.started.iter().rfind(is_it).map(|(at, _)| at.clone())
    }

    /// Tells how the attempt ended, from its last event. It tells nothing if the run goes on at once.
    pub fn conclude(&mut self, last: &Event) {
        self.hear(last);
        match last {
            Event::RunSuspended { waits, .. } => self.pause(waits),
            Event::RunCompleted { output, .. } => {
                self.answer(output);
                self.end(End::Done);
            }
            Event::RunCancelled { .. } => self.end(End::Cancelled),
            Event::RunFailed { error, .. } => {
                if matches!(error.kind(), ErrorKind::InvalidOutput | ErrorKind::Blocked) {
                    self.replies.withdraw(None, &mut self.out);
                }
                self.end(failure(self.settings, error));
            }
            _ => {}
        }
    }

    /// Tells the run's output, unless the last reply was that.
    fn answer(&mut self, output: &str) {
        self.replies.drop_unfinished(&mut self.out);
        let is_json = match self.output {
            Output::Text => false,
            Output::Json => true,
            Output::AsAsked => self.expects_json.unwrap_or_else(|| is_structured(output)),
        };
        if is_json {
            self.out.push(self.typed.finish(output));
        } else if !output.trim().is_empty() && output.trim() != self.replies.text().trim() {
            self.replies.begin(&StepPath::default(), &mut self.out);
            self.replies.say(Voice::Text, output.into(), &mut self.out);
        }
    }

    pub fn end(&mut self, end: End) {
        self.replies.keep_unfinished(&mut self.out);
        self.calls.end_all(&mut self.out);
        let unanswered = self.questions.drain().map(|(_, question)| question);
        self.out.extend(unanswered.map(|question| Chunk::Reply { question, text: String::new() }));
        self.out.push(Chunk::End(end));
    }

    fn pause(&mut self, waits: &[Wait]) {
        // A run that was told to suspend has a wait with no id, and is due at once.
        if waits.iter().any(|wait| wait.id.is_empty()) {
            return;
        }
        self.replies.settle(&mut self.out);
        let mut has_own_step = false;
        let asks: Vec<_> =
            waits.iter().filter_map(|wait| self.ask(wait, &mut has_own_step)).collect();
        self.calls.confirm_answered(&asks, &mut self.out);
        let due_ms = waits.iter().filter_map(|wait| wait.due_ms).min();
        let waits = waits.iter().map(|wait| wait.id.clone()).collect();
        self.out.push(Chunk::Pause(Pause { asks, waits, due_ms }));
    }

    /// `None` if the wait is not the caller's to answer.
    fn ask(&mut self, wait: &Wait, has_own_step: &mut bool) -> Option<Ask> {
        let is_fallback = self.privacy.is_fallback(&wait.step);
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
                    .running_call(&wait.step, &request.call_id)
                    .or_else(|| parent(&wait.step))?;
                // Vercel's client answers only when no other call of the same step is running.
                let is_apart =
                    self.calls.id_at(&step).is_none() && self.calls.is_open_around(&step);
                if is_apart && !std::mem::replace(has_own_step, true) {
                    self.replies.begin(&step, &mut self.out);
                    self.replies.keep_unfinished(&mut self.out);
                    self.replies.settle(&mut self.out);
                }
                let (call, question) =
                    (self.calls.propose(&step, request, &mut self.out), &request.question);
                if is_for_page(request) {
                    Need::PageResult(call)
                } else {
                    let data = json_or_text(&question.data.to_string());
                    Need::Approval { call, reason: question.reason.clone(), data }
                }
            }
            _ => return None,
        };
        Some(Ask { id: wait.id.clone(), need })
    }
}

fn is_structured(text: &str) -> bool {
    matches!(json_or_text(text), Value::Object(_) | Value::Array(_))
}

fn parent(step: &StepPath) -> Option<StepPath> {
    serde_json::from_value(json!(step.segments().split_last()?.1)).ok()
}
