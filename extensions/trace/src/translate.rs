//! From events to records.

use std::collections::HashMap;
use std::sync::Arc;

use amphi_core::run::Asked;
use amphi_core::text::stable_hash;
use amphi_core::{Decision, Event, Message, Need, Response, State, ToolCall, Usage, Wait};
use serde_json::json;

use crate::broken::Streams;
use crate::content::{self, text_of};
use crate::differ::Differ;
use crate::record::{Change, Ending, Record};
use crate::{Kind, Status, label};

/// Follows one attempt.
#[derive(Default)]
pub(crate) struct Translator {
    open: HashMap<Vec<u32>, OpenStep>,
    records: Vec<Record>,
    time_ms: u64,
    replayed: bool,
    differ: Differ,
    streams: Streams,
    /// The calls whose results no model has been sent yet, by their conversations and ids. Each
    /// has its position and a hash of its whole result.
    unsent: HashMap<(Vec<u32>, String), (Vec<u32>, u64)>,
}

struct OpenStep {
    ran: bool,
    has_streamed: bool,
}

impl Translator {
    /// What there is to store of `event`. Of a streamed reply, that is only when it began.
    pub fn translate(&mut self, event: &Event) -> Vec<Record> {
        (self.time_ms, self.replayed) = (event.meta().time_ms, event.meta().replayed);
        self.hear(event, event.meta().step.segments());
        std::mem::take(&mut self.records)
    }

    fn hear(&mut self, event: &Event, at: &[u32]) {
        match event {
            Event::RunStarted { agent, input, .. } | Event::AgentStarted { agent, input, .. } => {
                self.begin(at, Kind::Agent, agent, text_of(input.parts()), true)
            }
            Event::RunCompleted { output, usage, .. } => {
                self.end_run(Ending::done(output), usage, "")
            }
            Event::RunFailed { error, usage, .. } => {
                self.end_run(Ending::failed(error), usage, error.partial_text())
            }
            Event::RunCancelled { reason, partial_text, usage, .. } => {
                self.note(at, label::CANCELLED, reason);
                self.end_run(Ending::new(Status::Cancelled, partial_text), usage, partial_text);
            }
            Event::RunSuspended { waits, usage, .. } => {
                waits.iter().for_each(|wait| self.wait(wait));
                self.end_run(Ending::new(Status::Suspended, ""), usage, "");
            }
            Event::RunInterrupted { usage, .. } => {
                self.note(at, "interrupted", "the run was dropped, and can be resumed");
                self.end_run(Ending::new(Status::Unfinished, ""), usage, "");
            }
            Event::AgentFinished { result, .. } => self.end(at, Kind::Agent, Ending::of(result)),
            &Event::Transition { from, to, .. } => {
                // A branch has a machine and no step, and its moves are not its agent's.
                if self.open.contains_key(at) {
                    self.push(at, Change::Transition { from, to });
                }
                match (from, to) {
                    (State::Workflow, State::Agent) => self.moment(at, "the agent leads", ""),
                    (State::Agent, State::Workflow) => self.moment(at, "the workflow goes on", ""),
                    _ => {}
                }
            }

            Event::ModelStarted { model, prompt, asked, .. } => self.ask(at, model, prompt, asked),
            Event::TextDelta { text, .. } => self.stream(at, text),
            Event::ReasoningDelta { .. } => self.stream(at, ""),
            Event::ToolCallDelta { name, arguments, .. } => {
                name.iter().for_each(|name| self.stream(at, &format!("\n{name}(")));
                self.stream(at, arguments);
            }
            Event::Retry { attempt, delay_ms, error, .. } => {
                self.streams.break_off(at);
                let text = format!("attempt {attempt}: {error}; waits {delay_ms} ms");
                self.note(at, label::RETRY, text)
            }
            Event::ProviderToolUsed { kind, input, .. } => self.note(at, kind.name(), input),
            Event::ModelCompleted { response, .. } => self.answer(at, response),
            Event::AnswerWithdrawn { reason, .. } => self.note(at, label::WITHDRAWN, reason),
            &Event::TokensSpent { usage, .. } => self.push(at, Change::Spent { usage }),
            Event::ModelFailed { error, .. } => {
                self.streams.break_off(at);
                self.end(at, Kind::Model, Ending::failed(error))
            }

            Event::ToolStarted { call, .. } => self.begin_call(at, call, true),
            Event::ToolProgress { data, .. } => self.note(at, "progress", data),
            Event::ToolCompleted { call, output, .. } => {
                self.end_call(at, call, Ending::done(output))
            }
            Event::ToolFailed { call, error, .. } => self.end_call(at, call, Ending::failed(error)),

            Event::ApprovalRequested { request, .. } => {
                // The call has not been announced yet, and its approval belongs inside it.
                if let [call @ .., _] = at {
                    self.begin(
                        call,
                        Kind::Tool,
                        &request.tool,
                        request.arguments.to_string(),
                        false,
                    );
                }
                self.begin(
                    at,
                    Kind::Approval,
                    &request.tool,
                    request.question.reason.clone(),
                    true,
                );
                if !request.question.data.is_null() {
                    self.note(at, "data", &request.question.data);
                }
            }
            Event::ApprovalResolved { decision, by, .. } => {
                let ending = match decision {
                    Decision::Approve { value: None } => Ending::done("approved"),
                    Decision::Approve { value: Some(value) } => {
                        Ending::done(format!("approved with {value}"))
                    }
                    Decision::Deny { reason } => Ending::new(Status::Denied, reason),
                };
                let decided_by = by.as_ref().map(ToString::to_string);
                self.end(at, Kind::Approval, Ending { decided_by, ..ending });
            }
            Event::HumanAsked { channel, prompt, .. } => {
                self.begin(at, Kind::Human, channel, prompt.clone(), true)
            }
            Event::HumanAnswered { result, .. } => self.end(at, Kind::Human, Ending::of(result)),
            Event::SignalReceived { name, result, .. } => {
                let text = result
                    .as_ref()
                    .map_or_else(|why| format!("not taken: {why}"), |value| value.to_string());
                self.moment(at, &format!("signal {name}"), &text)
            }
            Event::MessageReceived { message, .. } => {
                self.moment(at, "message", &text_of(message.parts()))
            }
            Event::MessageBlocked { reason, .. } => self.moment(at, "message blocked", reason),
            Event::HandedOff { from, to, .. } => {
                self.moment(at, &format!("handoff to {to}"), &format!("from {from}"))
            }

            Event::HookChanged { extension, hook, answered, .. } => {
                let label = if *answered { label::SUPPLIED_BY } else { label::CHANGED_BY };
                self.note(at, label, format!("{extension}::{hook}"))
            }
            Event::HookCompleted { extension, hook, .. } => {
                self.streams.is_vetted |= hook == "after_model";
                self.note(at, "hook", format!("{extension}::{hook}"))
            }
            Event::HookFailed { hook, error, .. } => {
                self.streams.is_vetted |= hook == "after_model";
                self.note(at, "hook", error)
            }
            Event::CompactionStarted { estimated_tokens, compacted, kept, .. } => {
                let input = format!(
                    "about {estimated_tokens} tokens; messages summarised: {compacted}, kept: {kept}"
                );
                self.begin(at, Kind::Compaction, "", input, true);
            }
            Event::CompactionCompleted { summary, .. } => {
                self.end(at, Kind::Compaction, Ending::done(summary))
            }
            Event::RecoveryStarted { failed, error, .. } => self.begin(
                at,
                Kind::Recovery,
                &format!("of step {failed}"),
                error.to_string(),
                true,
            ),
            Event::RecoveryFinished { result, evidence, recipe, .. } => {
                recipe.iter().for_each(|recipe| self.note(at, label::RECIPE, recipe));
                evidence.iter().for_each(|part| self.note(at, label::EVIDENCE, part));
                self.end(at, Kind::Recovery, Ending::of(result))
            }
            Event::TakenOver { reason, .. } => self.moment(at, "takeover", reason),
            other => self.note(at, "event", json!(other)),
        }
    }

    fn end_run(&mut self, ending: Ending, total: &Usage, partial_text: &str) {
        let broken = self.streams.end(partial_text);
        self.keep_broken(broken);
        self.end(&[], Kind::Agent, Ending { total: Some(*total), ..ending });
    }

    /// `prompt` has the messages since the model last spoke.
    fn ask(&mut self, at: &[u32], model: &str, prompt: &[Message], asked: &Arc<Asked>) {
        for result in prompt.iter().flat_map(Message::tool_results) {
            let text = text_of(&result.content);
            if let Some((call, whole)) = self.unsent.remove(&unsent_key(at, &result.call_id))
                && whole != stable_hash(text.as_bytes())
            {
                self.note(&call, label::MODEL_GOT, text);
            }
        }
        // Results are left out: their calls' steps have them.
        let said = prompt.iter().map(|message| text_of(message.parts()));
        let said: Vec<_> = said.filter(|text| !text.is_empty()).collect();
        self.begin(at, Kind::Model, model, said.join("\n\n"), true);
        for change in self.differ.hear(conversation_of(at), model, asked) {
            self.push(at, change);
        }
    }

    fn stream(&mut self, at: &[u32], more: &str) {
        self.streams.add(at, more);
        if let Some(step) = self.open.get_mut(at)
            && !std::mem::replace(&mut step.has_streamed, true)
        {
            self.push(at, Change::FirstToken);
        }
    }

    fn answer(&mut self, at: &[u32], response: &Response) {
        let Response { message, finish, usage, refusal, model, .. } = response;
        self.begin(at, Kind::Model, model, String::new(), false);
        let broken = self.streams.complete(at);
        self.keep_broken(broken);
        if !message.reasoning().is_empty() {
            self.note(at, "reasoning", message.reasoning());
        }
        message.citations().for_each(|cited| self.note(at, "citation", content::citation(cited)));
        refusal.iter().for_each(|refusal| self.note(at, label::REFUSAL, refusal));
        let (usage, finish) = (Some(*usage), Some(*finish));
        let answered_by = Some(model.clone()).filter(|model| !model.is_empty());
        let ending =
            Ending { usage, finish, answered_by, ..Ending::done(text_of(message.parts())) };
        self.end(at, Kind::Model, ending);
    }

    fn keep_broken(&mut self, replies: Vec<(Vec<u32>, String)>) {
        for (at, text) in replies.iter().filter(|(_, text)| !text.is_empty()) {
            self.note(at, label::BROKE_OFF, text.trim_start());
        }
    }

    fn wait(&mut self, Wait { id, step, need, .. }: &Wait) {
        let at = step.segments();
        // No other event tells of a call that an earlier attempt began and did not finish.
        if let Need::Outcome { name, arguments, .. } = need {
            self.begin(at, Kind::Tool, name, arguments.to_string(), false);
            return self.note(
                at,
                label::WAITS,
                format!("{id}, for word of what became of this call"),
            );
        }
        match need {
            Need::Time | Need::Signal { .. } => self.moment(at, "waits", &format!("for {need}")),
            _ => self.note(at, label::WAITS, id),
        }
    }

    fn begin_call(&mut self, at: &[u32], call: &ToolCall, runs: bool) {
        if !self.open.contains_key(at) {
            return self.begin(at, Kind::Tool, &call.name, call.arguments.clone(), runs);
        }
        if let Some(step) = self.open.get_mut(at).filter(|_| runs) {
            step.ran = true;
            self.push(at, Change::Start);
        }
    }

    fn end_call(&mut self, at: &[u32], call: &ToolCall, ending: Ending) {
        let whole = match &ending.error {
            Some(error) => stable_hash(format!("Error: {error}").as_bytes()),
            None => stable_hash(ending.output.as_bytes()),
        };
        self.unsent.insert(unsent_key(at, &call.id), (at.to_vec(), whole));
        self.begin_call(at, call, false);
        self.end(at, Kind::Tool, ending);
    }

    fn begin(&mut self, at: &[u32], kind: Kind, name: &str, input: String, ran: bool) {
        if !self.open.contains_key(at) {
            self.open.insert(at.to_vec(), OpenStep { ran, has_streamed: false });
            self.push(at, Change::Begin { kind, name: name.to_owned(), input, ran: Some(ran) });
        }
    }

    /// A step that is replayed or refused ends without having begun.
    fn end(&mut self, at: &[u32], kind: Kind, ending: Ending) {
        self.begin(at, kind, "", String::new(), false);
        let ran = self.open.remove(at).is_some_and(|step| step.ran);
        self.differ.forget(at);
        self.push(at, Change::End(Box::new(Ending { ran, replayed: self.replayed, ..ending })));
    }

    fn note(&mut self, at: &[u32], label: &str, text: impl ToString) {
        self.push(at, Change::Note { label: label.to_owned(), text: text.to_string() });
    }

    fn moment(&mut self, at: &[u32], name: &str, text: &str) {
        self.push(at, Change::Moment { name: name.to_owned(), text: text.to_owned() });
    }

    fn push(&mut self, at: &[u32], change: Change) {
        self.records.push(Record { time_ms: self.time_ms, step: at.to_vec(), change });
    }
}

/// The position that the turns and calls of one conversation share.
fn conversation_of(step: &[u32]) -> &[u32] {
    step.split_last().map_or(&[], |(_, outer)| outer)
}

fn unsent_key(step: &[u32], call_id: &str) -> (Vec<u32>, String) {
    (conversation_of(step).to_vec(), call_id.to_owned())
}
