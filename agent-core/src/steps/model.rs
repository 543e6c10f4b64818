//! A request to a model, as a step.

use std::pin::pin;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::early::{Drafts, Early};
use super::extension::{Before, hook};
use super::hidden::Hidden;
use super::screen::{Screen, screen_citations};
use super::settings::StepSettings;
use super::spending::reserve;
use super::tool_set::ToolSet;
use crate::engine::{Reservation, Scope, Step};
use crate::values::platform::{never_bare, unless_bare};
use crate::values::{
    Asked, BYTES_PER_TOKEN, BoxFuture, Delta, Deltas, Error, ErrorKind, Event, Fingerprint,
    Identity, Message, Model, OutputFormat, Purpose, Receiver, Request, Response, Result, Role,
    SharedPrices, StepKind, StepPath, ToolChoice, ToolResult, ToolSpec, Usage, clip, cost, lock,
    nanodollars, priced,
};

pub(crate) struct ModelStep<'a> {
    pub model: &'a Model,
    pub settings: &'a StepSettings,
    pub request: &'a Request,
    /// How many of the request's messages are the extensions' context.
    pub context: usize,
    /// Whether a summary follows those.
    pub has_summary: bool,
    /// The reply's text so far, for a run that ends in the middle of it.
    pub partial_text: &'a mut String,
    pub early: Option<&'a mut Early>,
    /// The request as the hooks left it.
    pub edited: Option<Box<Request>>,
}

/// A reply, and what its calls may use.
#[derive(Serialize, Deserialize)]
pub(crate) struct Turn {
    pub response: Response,
    /// The names of the tools on offer, if a hook changed them.
    offered: Option<Vec<String>>,
    /// Whether some tools were deferred.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub had_to_search: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hidden: Option<Box<Hidden>>,
    /// Whether the loop looks for slips in it. It does not in a hook's reply, nor in one that the
    /// first version stored, whose run went on from it as it was.
    #[serde(default)]
    pub is_checked: bool,
    /// Where it was asked for.
    #[serde(skip)]
    pub step: StepPath,
}

impl Turn {
    /// Those of `tools` that the model was really offered, when `request` was asked for.
    pub fn tools(&self, tools: &ToolSet, request: &Request) -> ToolSet {
        match &self.offered {
            Some(names) => tools.filtered(|tool| names.iter().any(|name| name == tool.name())),
            None if request.tool_choice == ToolChoice::None => ToolSet::new(),
            None => tools.clone(),
        }
    }
}

/// The identity of a step that rests on a conversation and nothing else. The system prompt, the
/// context and the tools change with deploys and with the date, and a reply that was given stands.
pub(super) fn conversation_identity(
    kind: StepKind,
    name: &str,
    messages: &[Message],
    mix: impl Fn(u64) -> u64,
) -> Identity {
    let last = messages
        .last()
        .map(|last| last.tool_results().next().map_or(last.text(), ToolResult::text));
    let about = format!(
        "of {} messages, the last {:?}",
        messages.len(),
        clip(&last.unwrap_or_default(), 200)
    );
    Identity::new(kind, name, mix(Message::identify_all(messages)), &about)
        .in_v1(mix(Message::digest_all(messages)))
}

impl ModelStep<'_> {
    fn is_screened(&self, at: &Scope) -> bool {
        !at.rules.guardrails.output.is_empty() && self.request.purpose != Purpose::Compaction
    }

    fn asked(&self) -> Arc<Asked> {
        let edited = self.edited.as_deref().filter(|edited| *edited != self.request);
        Arc::new(Asked {
            request: edited.unwrap_or(self.request).clone(),
            before_hooks: edited.map(|_| self.request.clone()),
            context: self.context,
            has_summary: self.has_summary,
        })
    }

    fn turn(&self, response: Response) -> Turn {
        let is_changed = |edited: &&Request| {
            !edited.tools().is(self.request.tools())
                || edited.tool_choice != self.request.tool_choice
        };
        let offered = self.edited.as_deref().filter(is_changed).map(|edited| {
            let names = edited.tools().names().into_iter().map(Into::into);
            names.filter(|_| edited.tool_choice != ToolChoice::None).collect()
        });
        let (had_to_search, step) =
            (self.request.searchable_tools().is_some(), StepPath::default());
        Turn { response, offered, had_to_search, hidden: None, is_checked: false, step }
    }
}

impl Step for ModelStep<'_> {
    type Output = Turn;

    fn identity(&self) -> Identity {
        let conversation = self.request.messages.get(self.context..).unwrap_or_default();
        let output = self.request.output.as_ref().map(OutputFormat::name);
        conversation_identity(StepKind::Model, "", conversation, |digest| {
            Fingerprint::of(&(digest, output))
        })
    }

    fn replayed(&mut self, at: &Scope, result: &Result<Turn>) {
        result.iter().for_each(|turn| at.run.spend(turn.response.usage));
    }

    async fn before_hooks(&mut self, at: &Scope) -> Option<Turn> {
        let mut before = Before::new();
        for extension in &self.settings.extensions {
            let request = &mut **self.edited.get_or_insert_with(|| Box::new(self.request.clone()));
            before.keep(at, request);
            let edited = &mut *request;
            let supplied = hook!(at, extension.before_model(edited)).await;
            let supplied = at.run.or_halt(supplied.map_err(Error::into_veto)).await;
            let hook = (extension.name(), "before_model");
            before.compare(at, hook, |before| before == request, supplied.is_some());
            if let Some(response) = supplied {
                let response = match self.is_screened(at) {
                    true => screen_supplied(at, self.request, response).await,
                    false => response,
                };
                return Some(self.turn(response));
            }
        }
        None
    }

    fn validate(&mut self, at: &Scope) -> Result<()> {
        if let Some(edited) = &mut self.edited {
            edited.merge_system_messages();
            let (own, changed) = (self.request.tools(), edited.tools());
            let added = (!changed.is(own))
                .then(|| changed.iter().find(|spec| own.get(&spec.name).is_none()));
            if let Some(ToolSpec { name, .. }) = added.flatten() {
                let why = format!(
                    "`before_model` offers `{name}`, which the request lacks: add it in the `tools` hook"
                );
                return Err(Error::new(ErrorKind::Config, why));
            }
        }
        at.run.lineage().try_for_each(|frame| frame.budget.check_tokens())
    }

    async fn authorise(&mut self, at: &Scope) -> Result<()> {
        let (request, guards) = (self.edited.as_deref().unwrap_or(self.request), &at.rules.guards);
        if !guards.0.is_empty() {
            for tool in request.tools().iter().filter_map(|spec| spec.provider_tool.as_ref()) {
                Box::pin(guards.admit(&at.run, tool)).await?;
            }
        }
        Ok(())
    }

    fn announce(&mut self, at: &Scope) {
        at.emit(|meta| {
            let request = self.edited.as_deref().unwrap_or(self.request);
            let unanswered = request.messages.rsplit(|said| said.role() == Role::Assistant).next();
            let (system, prompt) =
                (request.system().cloned(), unanswered.unwrap_or_default().to_vec());
            let (model, output) = (self.model.name().to_owned(), request.output.clone());
            let asked = unless_bare(Some(self)).map(|step| step.asked()).unwrap_or_default();
            Event::ModelStarted { meta, model, system, prompt, output, asked }
        });
    }

    async fn execute(&mut self, at: &Scope) -> Result<Turn> {
        let request = self.edited.as_deref().unwrap_or(self.request);
        let is_screened = self.is_screened(at);
        self.partial_text.clear();
        let mut reservation = None;
        if at.run.lineage().any(|frame| frame.budget.money().next().is_some()) {
            let reserved = reservation.insert(Box::pin(reserve(at, self.model, request)).await?);
            // If the call is dropped, the provider has read the request all the same.
            reserved.at_least = reserved.estimate.input.max(1);
        }
        let drafts = self.early.as_ref().map(|early| early.drafts());
        let is_shown = request.purpose != Purpose::Compaction;
        let mut stream = Arriving {
            at,
            is_shown,
            text: self.partial_text,
            drafts: drafts.as_ref(),
            usage: None,
            prices: None,
            reservation,
        };
        let result = if is_screened {
            Box::pin(never_bare(async {
                Screen::new(at, request, &mut stream).respond(self.model).await
            }))
            .await
        } else {
            let mut deltas = Deltas::new(&mut stream, at.run.sink().is_observed());
            let reply = pin!(self.model.respond(request, &mut deltas));
            match self.early.as_mut().zip(drafts.as_ref()) {
                Some((early, drafts)) => early.beside(reply, drafts).await,
                None => reply.await,
            }
        };
        if let Some(reservation) = &mut stream.reservation {
            let usage = result.as_ref().map(|response| response.usage);
            reservation.pay(usage.map_or(0, |usage| usage.nanodollars));
            // A reply that was not counted is taken to be a long one.
            let is_uncounted = usage.is_ok_and(|usage| usage.priced_calls == 0);
            if is_uncounted {
                reservation.at_least = reservation.estimate.whole;
            } else if usage.is_ok() || stream.text.is_empty() {
                reservation.at_least = 0;
            }
        }
        let mut response = result?;
        (*stream.text, stream.usage) = (String::new(), None);
        response.usage = Usage { model_calls: 1, tool_calls: 0, ..response.usage };
        at.run.spend(response.usage);
        drop(stream);
        Ok(Turn { is_checked: true, ..self.turn(response) })
    }

    async fn after_hooks(&mut self, at: &Scope, result: &mut Result<Turn>) {
        let Ok(Turn { response, hidden, .. }) = result else { return };
        let (usage, screened) =
            (response.usage, self.is_screened(at).then(|| response.message.clone()));
        let mut before = Before::new();
        for extension in &self.settings.extensions {
            before.keep(at, response);
            let edited = &mut *response;
            at.run.or_halt(hook!(at, extension.after_model(edited)).await).await;
            before.compare(
                at,
                (extension.name(), "after_model"),
                |before| before == response,
                false,
            );
        }
        if let Some(screened) = unless_bare(screened) {
            if screened.text() != response.message.text() {
                *response = screen_supplied(at, self.request, response.clone()).await;
            }
            response.message = Box::pin(screen_citations(at, &screened, &response.message)).await;
        }
        // A hook can replace the reply, but not what it cost.
        response.usage = usage;
        response.identify_calls();
        if let Some(edited) = unless_bare(self.edited.as_deref()) {
            *hidden = Hidden::of(self.request, edited, &response.message);
        }
    }

    fn report(&mut self, at: &Scope, result: &Result<Turn>) {
        if let Some(turn) = result.as_ref().ok().filter(|turn| !turn.response.model.is_empty()) {
            lock(&at.run.frame.budget.answerer)
                .get_or_insert_default()
                .clone_from(&turn.response.model);
        }
        at.emit(|meta| match result {
            Ok(turn) => Event::ModelCompleted {
                meta,
                response: Box::new(turn.response.clone()),
                output: self.request.output.clone(),
            },
            Err(error) => Event::ModelFailed { meta, error: error.clone() },
        });
    }
}

/// Screens a reply that a hook wrote. A block halts the run, as the hook's own error would.
async fn screen_supplied(at: &Scope, request: &Request, response: Response) -> Response {
    let mut unheard = |_: Delta<'_>| ();
    let screened =
        Box::pin(never_bare(Screen::new(at, request, &mut unheard).finish(response))).await;
    at.run.or_halt(screened).await
}

/// A reply while it arrives: its pieces become events.
struct Arriving<'a> {
    at: &'a Scope,
    is_shown: bool,
    text: &'a mut String,
    drafts: Option<&'a Drafts>,
    /// What the provider has reported. It is spent here only if the reply never ends.
    usage: Option<Usage>,
    prices: SharedPrices,
    reservation: Option<Box<Reservation>>,
}

impl Arriving<'_> {
    fn spend_unfinished(&mut self) {
        if let Some(usage) = self.usage.take().filter(|usage| usage.total() > 0) {
            let usage = priced(&self.prices, usage);
            self.reservation.iter_mut().for_each(|reservation| reservation.pay(usage.nanodollars));
            self.at.spend_unrecorded(Usage { model_calls: 1, tool_calls: 0, ..usage });
        }
    }
}

impl Receiver for Arriving<'_> {
    fn receive(&mut self, delta: Delta<'_>) {
        self.drafts.inspect(|drafts| drafts.hear(delta));
        let (sink, step) = (self.at.run.sink(), &self.at.path);
        let call = |index, name: Option<&str>, text: &str| {
            sink.emit(step, |meta| Event::ToolCallDelta {
                meta,
                index,
                name: name.map(Into::into),
                arguments: text.into(),
            });
        };
        match delta {
            Delta::Usage(usage) => self.usage = Some(usage),
            Delta::Retry { attempt, delay, error } => {
                self.text.clear();
                self.spend_unfinished();
                let delay_ms = delay.as_millis().try_into().unwrap_or(u64::MAX);
                self.at.emit(|meta| Event::Retry { meta, attempt, delay_ms, error: error.clone() });
            }
            _ if !self.is_shown => {}
            Delta::Text(text) => {
                self.text.push_str(text);
                sink.emit(step, |meta| Event::TextDelta { meta, text: text.into() });
            }
            Delta::Reasoning(text) => {
                sink.emit(step, |meta| Event::ReasoningDelta { meta, text: text.into() })
            }
            Delta::Call { index, name } => call(index, Some(name), ""),
            Delta::ProviderTool { kind, input } => {
                sink.emit(step, |meta| Event::ProviderToolUsed { meta, kind, input: input.into() })
            }
            Delta::CallId { .. } => {}
            Delta::Arguments { index, text } => call(index, None, text),
        }
    }

    fn price_with(&mut self, prices: &SharedPrices) {
        self.prices.clone_from(prices);
    }

    fn backlog(&mut self) -> Option<BoxFuture<'_, ()>> {
        let sink = self.at.run.sink();
        sink.is_full().then(|| Box::pin(sink.drained()) as _)
    }
}

impl Drop for Arriving<'_> {
    fn drop(&mut self) {
        if let Some(reservation) = self.reservation.as_mut().filter(|it| it.at_least > 0) {
            let written = Usage::tokens(0, (self.text.len() / BYTES_PER_TOKEN) as u64);
            let written = cost(&self.prices, &written).map_or(0, nanodollars);
            reservation.at_least = reservation.at_least.saturating_add(written);
        }
        self.spend_unfinished();
    }
}
