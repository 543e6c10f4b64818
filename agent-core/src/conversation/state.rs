//! One conversation: the whole record, and the request that is a view of it.

use std::borrow::Cow;
use std::sync::Arc;

use super::offer::{defers, offered};
use super::results::Results;
use super::setup::Setup;
use crate::engine::Scope;
use crate::steps::{
    Checkpoint, CheckpointReason, DynExtension, StepSettings, ToolSet, Turn, hook, search_tool,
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
    results: Results,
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
        self.results.configure(setup);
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

    /// Leaves the tools that are not yet found out of the request, and adds the one that reads results.
    fn offer_tools(&mut self) {
        let given = self.given_tools();
        let (defers, has_reader) = (defers(given), self.results.has_reader() && !given.is_empty());
        if !defers && !has_reader && unless_bare(self.given.as_ref()).is_none() {
            return;
        }
        let (given, reader) = (given.clone(), self.results.reader(&[], &[]).filter(|_| has_reader));
        let reader = reader.map(|tool| (tool.clone(), tool.shared_spec().clone()));
        let (tools, specs): (Vec<_>, Vec<_>) =
            offered(&given, &self.record, self.covered()).into_iter().chain(reader).unzip();
        self.request.set_tools(ToolSpecs::from_iter(specs));
        if defers && self.request.searchable.is_none() {
            self.request.searchable = Some(given.filtered(|tool| tool.is_deferred()).into());
        }
        (self.tools, self.given) = (ToolSet::from_iter(tools), Some(given));
    }

    /// The tools that this reply's calls can reach.
    pub fn tools_for(&self, turn: &Turn) -> ToolSet {
        let Some(given) = unless_bare(self.given.as_ref()) else {
            return turn.tools(&self.tools, &self.request);
        };
        let mut tools = match &turn.hidden {
            // An earlier attempt got it, when these tools were not deferred.
            None if defers(given) => {
                given.clone().with(Vec::from_iter(self.results.reader(&[], &[])))
            }
            _ => self.tools.clone(),
        };
        if let Some(hidden @ [_, ..]) = turn.hidden.as_deref() {
            let is_shown = |name: &str| hidden.binary_search_by(|it| (**it).cmp(name)).is_err();
            tools = tools.replacing(search_tool(&given.filtered(|tool| is_shown(tool.name()))));
        }
        if turn.response.message.tool_calls().any(|call| self.results.is_reader(&call.name)) {
            tools = self
                .results
                .reader(&self.record, &turn.withheld)
                .into_iter()
                .fold(tools, ToolSet::replacing);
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
        self.results.shown.over(&self.record, self.covered())
    }

    /// The messages from this position on, with the run's long results plainly cut.
    pub fn plain_from(&self, position: usize) -> Cow<'_, [Message]> {
        self.results.plain.over(&self.record, position)
    }

    /// Adds a message. A reply's calls stay open until [`Self::settle`], or the next message.
    pub fn push(&mut self, message: Message) {
        self.settle();
        if message.role() == Role::Assistant && message.is_blank() {
            return;
        }
        self.open_calls.resize_with(message.tool_calls().count(), || None);
        self.request.messages.push(message.clone());
        if message.role() == Role::System {
            self.request.merge_system_messages();
        }
        let has_results = message.role() == Role::Tool;
        self.record.push(message);
        if unless_bare(has_results.then_some(())).is_some() {
            self.admit_results();
        }
    }

    /// Makes room for the results that were just added, and offers the tools that they call for.
    fn admit_results(&mut self) {
        let (last, had_reader) = (self.record.len() - 1, self.results.has_reader());
        if self.results.admit(&self.record, last) {
            self.compose_view();
        } else if let Some(shown) = self.results.shown.get(last) {
            self.request.messages.pop();
            self.request.messages.push(shown.clone());
        }
        let finds = |result: &ToolResult| {
            result.name == ToolSpec::SEARCH || self.tools.get(&result.name).is_none()
        };
        if had_reader != self.results.has_reader()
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
            results.push(Part::ToolResult(ToolResult::new(
                call,
                outcome,
                self.results.most_kept(),
            )));
        }
        let message = Message::new(Role::Tool, results);
        let plain = unless_bare(Some(&mut self.results))
            .map_or_else(|| message.clone(), |it| it.note_own(self.record.len(), &message));
        self.push(message);
        Some(plain)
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
        self.results.plain.forget(from, messages.len());
        let replaced = self.record.splice(from..from + messages.len(), messages).collect();
        self.rebuild_view();
        replaced
    }

    /// Forgets the messages from `len` on. It is for a run that is ending.
    pub fn truncate(&mut self, len: usize) {
        self.record.truncate(len);
        self.results.plain.forget(len, usize::MAX);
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
        unless_bare(Some(&mut self.results)).into_iter().for_each(|it| it.admit_all(&self.record));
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
            let message = self.results.shown.get(index).unwrap_or(message);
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
