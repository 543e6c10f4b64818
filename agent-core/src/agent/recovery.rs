//! The two tools that end a recovery, and the ruling that they give.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use serde_json::Value;

use super::examiner::{Accepted, Examiner};
use crate::engine::{Scope, StepObserver, Stop};
use crate::steps::{Lookup, Tool, ToolContext, ToolSet, invalid_arguments};
use crate::values::{
    BoxFuture, Error, ErrorKind, Evidence, MaybeSend, MaybeSync, Passage, Policy, Result, Source,
    StepPath, ToolCall, ToolOutput, ToolSpec, clip, lock, schema,
};

pub(super) const RESOLVE: &str = "resolve_step";
pub(super) const GIVE_UP: &str = "give_up";

/// How a recovery ended.
#[derive(Clone)]
pub(super) enum Ruling {
    /// The agent could not work on it, as in an outage.
    Failed(Error),
    Resolved(Accepted),
    /// The agent stays with a value that has no evidence, for this reason.
    Unproven(Value, String),
    GaveUp(String),
    /// A person would not accept the value, or could not be asked.
    Denied(Error),
}

pub(crate) struct Recovery {
    pub(super) tools: ToolSet,
    pub(super) examiner: Arc<Examiner>,
    /// Ends `on_agent`.
    pub(super) stop: Stop<Ruling>,
    /// What the calls of the present turn have ruled. The first in call order holds.
    rulings: Mutex<BTreeMap<StepPath, Ruling>>,
    /// The last value that went back to the model for want of evidence, with the reason.
    pub(super) unproven: Mutex<Option<(Value, String)>>,
}

impl Recovery {
    /// `vouched` is the failed call, if a person must accept any value in place of its result.
    /// `sources` are the tools that the model is pointed to when a value has no evidence.
    pub(super) fn new(
        examiner: Arc<Examiner>,
        vouched: Option<&ToolCall>,
        sources: &[&str],
    ) -> Self {
        let question = vouched.map(|ToolCall { name, arguments, .. }| {
            format!(
                "`{name}` {} failed, and the agent offers this value as its result",
                clip(arguments, 500)
            )
        });
        let advice = match sources {
            [] => format!("If you cannot find it, call `{GIVE_UP}`"),
            _ => format!(
                "Look for it by calling `{}`, or else call `{GIVE_UP}`",
                sources.join("` or `")
            ),
        };
        let (judge, about) = (
            examiner.clone(),
            "Give the result that the failed step should have had. The workflow goes on with it.",
        );
        let resolve =
            control_tool(RESOLVE, about, examiner.holder.clone(), move |mut arguments, cx| {
                Box::pin(resolve(
                    judge.clone(),
                    arguments["value"].take(),
                    question.clone(),
                    advice.clone(),
                    cx,
                ))
            });
        let (about, holder) = (
            "Say that the failed step's result cannot be found.",
            schema::holding("reason", schema::of::<String>),
        );
        let give_up = control_tool(GIVE_UP, about, holder, |mut arguments, _| {
            Box::pin(async move { Ok(arguments["reason"].take().into()) })
        });
        let (stop, rulings, unproven) = Default::default();
        Self { tools: ToolSet::from_iter([resolve, give_up]), examiner, stop, rulings, unproven }
    }

    /// The position of `scope`, with this recovery hearing of the calls that are made right in it.
    pub(super) fn listening(self: &Arc<Self>, scope: &Scope) -> Scope {
        let depth = scope.path.segments().len() + 1;
        scope.with_rules(|rules| rules.observers.push(Arc::new(OwnCalls(self.clone(), depth))))
    }

    /// Takes note of a text that has joined the agent's conversation.
    pub(super) fn show(&self, passage: Passage) {
        lock(&self.examiner.seen).push(passage);
    }

    /// Takes back a `give_up` of the present turn, and says whether there was one.
    pub(super) fn revoke_giving_up(&self) -> bool {
        let rulings = &mut lock(&self.rulings);
        rulings.extract_if(.., |_, ruling| matches!(ruling, Ruling::GaveUp(_))).count() > 0
    }

    /// Ends `on_agent`, by never returning, if a call has settled the matter.
    pub(super) async fn end_if_decided(&self, scope: &mut Scope) {
        if let Some((_, ruling)) = { lock(&self.rulings).pop_first() } {
            scope.close();
            self.stop.exit(ruling).await
        }
    }

    /// A value that comes a second time without evidence is not sent back again.
    fn offered_unproven(&self, call: &ToolCall, error: &Error) -> Option<Ruling> {
        let value =
            self.examiner.validate(call.parse_arguments().ok()?.get_mut("value")?.take()).ok()?;
        let reason = error
            .message()
            .rsplit_once(".\n")
            .map_or(error.message(), |(reason, _)| reason)
            .to_owned();
        let before = lock(&self.unproven).replace((value.clone(), reason.clone()));
        before.filter(|(before, _)| *before == value).map(|_| Ruling::Unproven(value, reason))
    }
}

async fn resolve(
    examiner: Arc<Examiner>,
    value: Value,
    question: Option<String>,
    advice: String,
    cx: ToolContext,
) -> Result<ToolOutput> {
    (examiner.decodes)(&value).map_err(invalid_arguments)?;
    examiner.check(&value, &cx).await?;
    let evidence = match (examiner.trace(&value), question) {
        (traced, Some(question)) => {
            let mut evidence = traced.unwrap_or_default();
            cx.request_approval(question).await?;
            (evidence.push(Evidence::word_of(Source::Person)), evidence).1
        }
        (traced, None) => traced
            .map_err(|why| Error::new(ErrorKind::InvalidOutput, format!("{why}.\n{advice}.")))?,
    };
    ToolOutput::json(&Accepted { value, evidence, recipe: None })
}

/// Hears the calls at one depth: those that the recovering agent makes itself.
struct OwnCalls(Arc<Recovery>, usize);

impl StepObserver for OwnCalls {
    fn called(&self, at: &Scope, call: &ToolCall, policy: Policy, result: &Result<ToolOutput>) {
        // In an entry of format 1 the result is the bare value.
        let bare = |output: &ToolOutput| {
            Some(Accepted { value: output.parse().ok()?, evidence: Vec::new(), recipe: None })
        };
        let ruling = match (&*call.name, result) {
            _ if at.path.segments().len() != self.1 => None,
            (RESOLVE, Ok(output)) => {
                output.parse().ok().or_else(|| bare(output)).map(Ruling::Resolved)
            }
            (RESOLVE, Err(error)) if error.kind() == ErrorKind::Denied => {
                Some(Ruling::Denied(error.clone()))
            }
            (RESOLVE, Err(error)) if error.kind() == ErrorKind::InvalidOutput => {
                self.0.offered_unproven(call, error)
            }
            (GIVE_UP, Ok(reason)) => Some(Ruling::GaveUp(reason.to_string())),
            (RESOLVE | GIVE_UP, _) => None,
            // A list of tools is no evidence, and a page of a result is none beyond that result.
            _ if policy.internal => None,
            _ => (lock(&self.0.examiner.lookups).push(Lookup::new(at, call, result)), None).1,
        };
        lock(&self.0.rulings).extend(ruling.map(|ruling| (at.path.clone(), ruling)));
    }
}

fn control_tool(
    name: &'static str,
    about: &'static str,
    schema: Value,
    work: impl Fn(Value, ToolContext) -> BoxFuture<'static, Result<ToolOutput>>
    + MaybeSend
    + MaybeSync
    + 'static,
) -> Tool {
    let describe = move || ToolSpec::new(name.into(), about.into(), schema.clone());
    Tool::internal(name.into(), describe, work)
}
