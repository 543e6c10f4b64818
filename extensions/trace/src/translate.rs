//! From events to records.

use std::collections::HashMap;

use amphi_core::{Citation, Decision, Event, Message, Need, Part, State, ToolCall, Wait};
use serde_json::json;

use crate::record::{Change, Ending, Record};
use crate::{Kind, Status};

/// Follows one attempt.
#[derive(Default)]
pub(crate) struct Translator {
    open: HashMap<Vec<u32>, OpenStep>,
    records: Vec<Record>,
    time_ms: u64,
    replayed: bool,
    /// The model that each open request began with. After a fallback, another answers.
    asked: HashMap<Vec<u32>, String>,
    /// The system prompt of the latest model call.
    system: Option<Message>,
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
                self.begin(at, Kind::Agent, agent, text_of(input), true)
            }
            Event::RunCompleted { output, .. } => self.end(at, Kind::Agent, Ending::done(output)),
            Event::RunFailed { error, .. } => self.end(at, Kind::Agent, Ending::failed(error)),
            Event::RunCancelled { reason, partial_text, .. } => {
                self.note(at, "cancelled", reason);
                self.end(at, Kind::Agent, Ending::new(Status::Cancelled, partial_text));
            }
            Event::RunSuspended { waits, .. } => {
                waits.iter().for_each(|wait| self.wait(wait));
                self.end(at, Kind::Agent, Ending::new(Status::Suspended, ""));
            }
            Event::RunInterrupted { .. } => {
                self.note(at, "interrupted", "the run was dropped, and can be resumed");
                self.end(at, Kind::Agent, Ending::new(Status::Unfinished, ""));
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

            Event::ModelStarted { model, system, prompt, .. } => {
                // Results are left out: their calls' steps have them.
                let said: Vec<_> =
                    prompt.iter().map(text_of).filter(|text| !text.is_empty()).collect();
                self.begin(at, Kind::Model, model, said.join("\n\n"), true);
                self.asked.insert(at.to_vec(), model.clone());
                if *system != self.system {
                    self.note(
                        at,
                        "system prompt",
                        system.as_ref().map_or("(none)".into(), text_of),
                    );
                    self.system = system.clone();
                }
            }
            Event::TextDelta { .. }
            | Event::ReasoningDelta { .. }
            | Event::ToolCallDelta { .. } => {
                if let Some(step) = self.open.get_mut(at)
                    && !std::mem::replace(&mut step.has_streamed, true)
                {
                    self.push(at, Change::FirstToken);
                }
            }
            Event::Retry { attempt, delay_ms, error, .. } => {
                self.note(at, "retry", format!("attempt {attempt}: {error}; waits {delay_ms} ms"))
            }
            Event::ModelCompleted { response, .. } => {
                if self.asked.remove(at).is_some_and(|asked| asked != response.model)
                    && !response.model.is_empty()
                {
                    self.note(at, "answered by", &response.model);
                }
                let reasoning = response.message.reasoning();
                if !reasoning.is_empty() {
                    self.note(at, "reasoning", reasoning);
                }
                for Citation { supports, url, title, .. } in response.message.citations() {
                    let source: Vec<_> =
                        [title, url].into_iter().flatten().map(String::as_str).collect();
                    self.note(at, "citation", format!("{} for {supports:?}", source.join(" ")));
                }
                if let Some(refusal) = &response.refusal {
                    self.note(at, "refusal", refusal);
                }
                let (usage, finish) = (Some(response.usage), Some(response.finish));
                let ending = Ending { usage, finish, ..Ending::done(text_of(&response.message)) };
                self.end(at, Kind::Model, ending);
            }
            Event::ProviderToolUsed { kind, input, .. } => self.note(at, kind.name(), input),
            Event::ModelFailed { error, .. } => {
                self.asked.remove(at);
                self.end(at, Kind::Model, Ending::failed(error))
            }

            Event::ToolStarted { call, .. } => self.begin_call(at, call, true),
            Event::ToolProgress { data, .. } => self.note(at, "progress", data),
            Event::ToolCompleted { call, output, .. } => {
                self.begin_call(at, call, false);
                self.end(at, Kind::Tool, Ending::done(output));
            }
            Event::ToolFailed { call, error, .. } => {
                self.begin_call(at, call, false);
                self.end(at, Kind::Tool, Ending::failed(error));
            }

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
            Event::ApprovalResolved { decision, .. } => {
                let ending = match decision {
                    Decision::Approve { value: None } => Ending::done("approved"),
                    Decision::Approve { value: Some(value) } => {
                        Ending::done(format!("approved with {value}"))
                    }
                    Decision::Deny { reason } => Ending::new(Status::Denied, reason),
                };
                self.end(at, Kind::Approval, ending);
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
            Event::MessageReceived { message, .. } => self.moment(at, "message", &text_of(message)),

            Event::HookCompleted { extension, hook, .. } => {
                self.note(at, "hook", format!("{extension}::{hook}"))
            }
            Event::HookFailed { error, .. } => self.note(at, "hook", error),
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
                recipe.iter().for_each(|recipe| self.note(at, "recipe", recipe));
                evidence.iter().for_each(|part| self.note(at, "evidence", part));
                self.end(at, Kind::Recovery, Ending::of(result))
            }
            Event::TakenOver { reason, .. } => self.moment(at, "takeover", reason),
            other => self.note(at, "event", json!(other)),
        }
    }

    fn wait(&mut self, Wait { id, step, need, .. }: &Wait) {
        let at = step.segments();
        // No other event tells of a call that an earlier attempt began and did not finish.
        if let Need::Outcome { name, arguments, .. } = need {
            self.begin(at, Kind::Tool, name, arguments.to_string(), false);
            return self.note(at, "waits", format!("{id}, for word of what became of this call"));
        }
        match need {
            Need::Time | Need::Signal { .. } => self.moment(at, "waits", &format!("for {need}")),
            _ => self.note(at, "waits", id),
        }
    }

    fn begin_call(&mut self, at: &[u32], call: &ToolCall, runs: bool) {
        if !self.open.contains_key(at) {
            return self.begin(at, Kind::Tool, &call.name, call.arguments.clone(), runs);
        }
        self.open.entry(at.to_vec()).and_modify(|step| step.ran |= runs);
    }

    fn begin(&mut self, at: &[u32], kind: Kind, name: &str, input: String, ran: bool) {
        if !self.open.contains_key(at) {
            self.open.insert(at.to_vec(), OpenStep { ran, has_streamed: false });
            self.push(at, Change::Begin { kind, name: name.to_owned(), input });
        }
    }

    /// A step that is replayed or refused ends without having begun.
    fn end(&mut self, at: &[u32], kind: Kind, ending: Ending) {
        self.begin(at, kind, "", String::new(), false);
        let ran = self.open.remove(at).is_some_and(|step| step.ran);
        self.push(at, Change::End(Ending { ran, replayed: self.replayed, ..ending }));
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

/// A message's text and calls. Pictures are only named.
fn text_of(message: &Message) -> String {
    let line = |part: &Part| match part {
        Part::Text(text) => Some(text.clone()),
        Part::Image(_) => Some("[image]".to_owned()),
        Part::File(file) => Some(file.to_string()),
        Part::ToolCall(call) => Some(format!("{}({})", call.name, call.arguments)),
        _ => None,
    };
    message.parts().iter().filter_map(line).collect::<Vec<_>>().join("\n")
}
