//! One conversation: the whole record, and the request that is a view of it.

use std::borrow::Cow;
use std::sync::Arc;

use super::offer::{defers, offered};
use super::results::{Results, Room};
use super::setup::Setup;
use crate::engine::Scope;
use crate::steps::{
    Checkpoint, CheckpointReason, DynExtension, READER, StepSettings, Tool, ToolSet, Turn, hook,
    search_tool,
};
use crate::values::platform::unless_bare;
use crate::values::{
    Message, Part, Purpose, Request, Response, Result, Role, Summary, ToolChoice, ToolOutput,
    ToolResult, ToolSpec, ToolSpecs, interrupted, withhold,
};

#[derive(Default)]
pub(crate) struct Conversation {
    record: Vec<Message>,
    summary: Option<Summary>,
    /// The context messages, then the summary, then what the summary does not cover.
    pub request: Request,
    /// The code behind the request's tools.
    pub tools: ToolSet,
    /// The tools that it was given, if the request has others.
    given: Option<ToolSet>,
    pub context_len: usize,
    /// The system prompt, while a unit has put another in its place.
    own_instructions: Option<String>,
    /// One slot for each call of the last reply, until they become its tool message.
    pub open_calls: Vec<Option<Result<ToolOutput>>>,
    room: Room,
    pub partial_text: String,
    /// How many of the request's messages the provider last counted, and their tokens.
    pub last_count: Option<(usize, u64)>,
    /// How much of the record the hooks have seen. `None` for a nested conversation.
    announced: Option<usize>,
    /// Where the run's input stands, if the messages before it are a session's.
    pub session_input: Option<usize>,
    /// The extensions that specialists have brought to the run, and that must hear of its end.
    pub late_extensions: Vec<Arc<dyn DynExtension>>,
}

impl Conversation {
    /// A conversation inside a run, which hooks and sessions do not hear of.
    pub fn nested(setup: &Setup, messages: Vec<Message>) -> Self {
        let mut conversation = Self { record: messages, ..Self::default() };
        conversation.start(setup);
        conversation
    }

    /// The run's own conversation. Nothing can be asked until it is started.
    pub fn main(history: Vec<Message>, summary: Option<Summary>) -> Self {
        let is_cut = |at: usize| history.get(at).is_none_or(|next| next.role() != Role::Tool);
        let fits = |summary: &Summary| summary.covers <= history.len() && is_cut(summary.covers);
        Self {
            summary: summary.filter(fits),
            announced: Some(history.len()),
            record: history.into_iter().map(Message::into_stored).collect(),
            ..Self::default()
        }
    }

    pub fn start(&mut self, setup: &Setup) {
        (self.request, self.tools) = (setup.template.clone(), setup.tools.clone());
        self.context_len = self.request.messages.len();
        self.given = None;
        self.room.configure(setup, &self.record);
        for message in self.record.iter().filter(|message| message.role() == Role::System) {
            self.request.add_instructions(message.text());
        }
        self.rebuild_view();
    }

    /// Sets the tools, and a system prompt in place of the conversation's own.
    pub fn use_prompt(&mut self, system: Option<&str>, tools: ToolSet) {
        if let Some(own) = self.own_instructions.take() {
            self.request.set_instructions(own);
        }
        if let Some(system) = system {
            self.own_instructions = Some(self.request.instructions().to_owned());
            self.request.set_instructions(system);
        }
        if !tools.is(self.given_tools()) {
            self.request.set_tools(&tools);
            (self.tools, self.given, self.request.searchable) = (tools, None, None);
            self.offer_tools();
        }
    }

    /// All its tools, found or not, and without the one that reads results.
    pub fn given_tools(&self) -> &ToolSet {
        unless_bare(self.given.as_ref()).unwrap_or(&self.tools)
    }

    /// Its results, if requests lack some and the model has tools.
    fn readable(&self) -> Option<&Results> {
        self.room.results().filter(|results| results.has_reader() && !self.given_tools().is_empty())
    }

    /// Leaves the tools that are not yet found out of the request, and adds the one that reads results.
    fn offer_tools(&mut self) {
        let (defers, readable) = (defers(self.given_tools()), self.readable());
        if !defers && readable.is_none() && unless_bare(self.given.as_ref()).is_none() {
            return;
        }
        // It gets the results only for a reply that calls it.
        let reader = readable.map(|results| results.reader(&[], &[]));
        let reader = reader.map(|tool| (tool.clone(), tool.shared_spec().clone()));
        let given = self.given_tools().clone();
        let (tools, specs): (Vec<_>, Vec<_>) =
            offered(&given, &self.record, self.covered()).into_iter().chain(reader).unzip();
        self.request.set_tools(ToolSpecs::from_iter(specs));
        if defers && self.request.searchable.is_none() {
            self.request.searchable = Some(given.filtered(Tool::is_deferred).into());
        }
        (self.tools, self.given) = (ToolSet::from_iter(tools), Some(given));
    }

    /// The tools that this reply's calls can reach.
    pub fn tools_for(&self, turn: &Turn) -> ToolSet {
        let Some(given) = unless_bare(self.given.as_ref()) else {
            return turn.tools(&self.tools, &self.request);
        };
        let mut tools = self.tools.clone();
        // An earlier attempt may have got the reply when these tools were not deferred.
        if defers(given) && !turn.had_to_search {
            tools = given.filtered(|tool| tools.get(tool.name()).is_none()).with(tools);
        }
        let hidden = turn.hidden.as_deref();
        if let Some(names) = hidden.map(|it| &it.tools).filter(|names| !names.is_empty()) {
            let shown = given.filtered(|tool| !names.contains(tool.name()));
            tools = tools.replacing(search_tool(&shown));
        }
        let reads = turn.response.message.tool_calls().any(|call| call.name.starts_with(READER));
        if let Some(results) = self.readable().filter(|_| reads) {
            tools =
                tools.replacing(results.reader(&self.record, hidden.map_or(&[], |it| &it.results)));
        }
        turn.tools(&tools, &self.request)
    }

    pub fn is_nested(&self) -> bool {
        self.announced.is_none()
    }

    pub fn messages(&self) -> &[Message] {
        &self.record
    }

    pub fn summary(&self) -> Option<&Summary> {
        self.summary.as_ref()
    }

    pub fn unsummarised(&self) -> &[Message] {
        &self.record[self.covered()..]
    }

    /// How many messages the summary stands for.
    pub fn covered(&self) -> usize {
        self.summary.as_ref().map_or(0, |summary| summary.covers)
    }

    pub fn unsummarised_as_sent(&self) -> Cow<'_, [Message]> {
        let sent = self.room.results().map(|it| it.shown.over(&self.record, self.covered()));
        sent.unwrap_or(self.unsummarised().into())
    }

    /// The messages from this position on, with the run's long results plainly cut.
    pub fn plain_from(&self, position: usize) -> Cow<'_, [Message]> {
        let plain = self.room.results().map(|it| it.plain.over(&self.record, position));
        plain.unwrap_or(self.record[position..].into())
    }

    /// Adds a message. A reply's calls stay open until [`Self::settle`], or the next message.
    pub fn push(&mut self, message: Message) {
        self.settle();
        if message.role() == Role::Assistant && message.is_blank() {
            return;
        }
        if message.role() == Role::Tool {
            self.room.expect(&message, &self.record);
        }
        self.append(message);
    }

    fn append(&mut self, message: Message) {
        self.open_calls.resize_with(message.tool_calls().count(), || None);
        self.request.messages.push(message.clone());
        if message.role() == Role::System {
            self.request.merge_system_messages();
        }
        let has_results = message.role() == Role::Tool;
        self.record.push(message);
        if has_results
            && (self.room.results().is_some() || unless_bare(self.given.as_ref()).is_some())
        {
            self.admit_results();
        }
    }

    /// Makes room for the results that were just added, and offers the tools that they call for.
    fn admit_results(&mut self) {
        let (last, had_reader) = (self.record.len() - 1, self.readable().is_some());
        if self.room.results_mut().is_some_and(|results| results.admit(&self.record, last)) {
            self.compose_view();
        } else if let Some(shown) = self.room.results().and_then(|it| it.shown.get(last)) {
            self.request.messages.pop();
            self.request.messages.push(shown.clone());
        }
        let finds = |result: &ToolResult| {
            result.name == ToolSpec::SEARCH || self.tools.get(&result.name).is_none()
        };
        if had_reader != self.readable().is_some()
            || (self.given.is_some() && self.record[last].tool_results().any(finds))
        {
            self.offer_tools();
        }
    }

    /// Adds words of Amphi's own, which are for the model alone.
    pub fn instruct(&mut self, text: impl Into<String>) {
        self.push(Message::user(text).internal());
    }

    /// Marks the last reply as an attempt that is not the answer, and gives it as it was.
    pub fn withdraw(&mut self) -> Option<Message> {
        let last = self.record.last_mut().filter(|last| last.role() == Role::Assistant)?;
        Some(std::mem::replace(last, last.internal()))
    }

    /// Undoes [`withdraw`](Self::withdraw).
    pub fn reinstate(&mut self, reply: Message) {
        self.record.pop();
        self.record.push(reply);
    }

    /// Adds a model's reply, and readies the request for the next turn.
    pub fn push_reply(&mut self, Response { message, usage, .. }: Response) {
        self.push(message);
        self.last_count = (usage.input > 0).then_some((self.request.messages.len(), usage.total()));
        self.request.purpose = Purpose::Turn;
        // Forcing a call on every turn would leave the model no way to answer.
        if self.request.tool_choice != ToolChoice::None {
            self.request.tool_choice = ToolChoice::Auto;
        }
    }

    /// Gives every open call its result, keeping those that finished. Returns their message, with
    /// long ones cut.
    pub fn settle(&mut self) -> Option<Message> {
        let reply = self.record.last().filter(|_| !self.open_calls.is_empty())?;
        let mut results = Vec::with_capacity(self.open_calls.len());
        for (call, outcome) in reply.tool_calls().zip(self.open_calls.drain(..)) {
            let outcome = outcome.unwrap_or_else(|| Err(interrupted()));
            results.push(Part::ToolResult(ToolResult::new(call, outcome, self.room.most_kept())));
        }
        let message = Message::new(Role::Tool, results);
        self.room.expect(&message, &self.record);
        let plain = self.room.results_mut().map(|it| it.note_own(self.record.len(), &message));
        self.append(message.clone());
        Some(plain.unwrap_or(message))
    }

    /// Where the messages begin that came after the model last spoke. No provider has taken those.
    pub fn unanswered_from(&self) -> usize {
        self.record
            .iter()
            .rposition(|message| message.role() == Role::Assistant)
            .map_or(0, |last| last + 1)
    }

    /// Puts other messages in the place of as many, and gives those that were there.
    pub fn replace(&mut self, from: usize, messages: Vec<Message>) -> Vec<Message> {
        self.room.results_mut().into_iter().for_each(|it| it.plain.forget(from, messages.len()));
        let replaced = self.record.splice(from..from + messages.len(), messages).collect();
        self.rebuild_view();
        replaced
    }

    /// Forgets the messages from `len` on. It is for a run that is ending.
    pub fn truncate(&mut self, len: usize) {
        self.record.truncate(len);
        self.room.results_mut().into_iter().for_each(|it| it.plain.forget(len, usize::MAX));
        self.summary.take_if(|summary| summary.covers > len);
    }

    /// Makes sure that the history ends with the run's answer, and gives that answer's text.
    pub fn conclude(&mut self, answer: Option<String>) -> String {
        self.settle();
        let last = self.messages().last().filter(|last| last.role() == Role::Assistant);
        match (answer, last.map(Message::text)) {
            (None, said) => said.unwrap_or_default().into_owned(),
            (Some(answer), Some(said)) if said == answer => answer,
            (Some(answer), _) => {
                self.push(Message::assistant(answer.clone()));
                answer
            }
        }
    }

    /// Lets `text` stand for the old summary and the next `count` messages.
    pub fn replace_with_summary(&mut self, count: usize, text: String) {
        let covers = self.record.len() - self.unsummarised().len() + count;
        self.summary = Some(Summary { text, covers, made_at: self.record.len() });
        self.rebuild_view();
    }

    fn rebuild_view(&mut self) {
        self.room.results_mut().into_iter().for_each(|it| it.admit_all(&self.record));
        self.compose_view();
        self.offer_tools();
    }

    fn compose_view(&mut self) {
        let view = &mut self.request.messages;
        view.truncate(self.context_len);
        let (mut covers, mut made_at) = (0, 0);
        if let Some(summary) = &self.summary {
            view.push(Message::user(format!(
                "Summary of the conversation so far:\n{}",
                summary.text
            )));
            (covers, made_at) = (summary.covers, summary.made_at);
        }
        let is_replay = |part: &Part| matches!(part, Part::Replay(_));
        for (index, message) in self.record.iter().enumerate().skip(covers) {
            let message = self.room.results().and_then(|it| it.shown.get(index)).unwrap_or(message);
            // Signed reasoning can be bound to everything before it, which is now different.
            if index < made_at && message.parts().iter().any(is_replay) {
                view.push(
                    message.with_parts(
                        message.parts().iter().filter(|part| !is_replay(part)).cloned(),
                    ),
                );
            } else if message.role() != Role::System {
                view.push(message.clone());
            }
        }
        self.last_count = None;
    }

    /// Shows the hooks the messages that they have not seen. One that they reject loses its content.
    pub async fn announce(&mut self, at: &Scope, settings: &StepSettings) -> Result<()> {
        let mut first_error = Ok(());
        while let Some(index) = self.announced.filter(|next| *next < self.record.len()) {
            self.announced = Some(index + 1);
            for extension in settings.extensions.iter().filter(|_| !at.run.is_replaying()) {
                let message = &self.record[index];
                if let Err(error) = hook!(at, extension.on_message(message)).await {
                    self.replace(index, vec![withhold(&self.record[index])]);
                    first_error = first_error.and(Err(error));
                    break;
                }
            }
        }
        first_error
    }

    /// Shows the hooks the new messages, and then the whole history.
    pub async fn checkpoint(
        &mut self,
        at: &Scope,
        settings: &StepSettings,
        reason: CheckpointReason,
    ) -> Result<()> {
        self.announce(at, settings).await?;
        if self.is_nested() || at.run.is_replaying() {
            return Ok(());
        }
        let checkpoint =
            Checkpoint { reason, messages: &self.record, partial_text: &self.partial_text };
        for extension in &settings.extensions {
            hook!(at, extension.on_checkpoint(checkpoint)).await?;
        }
        Ok(())
    }

    pub fn into_messages(self) -> Vec<Message> {
        self.record
    }
}
