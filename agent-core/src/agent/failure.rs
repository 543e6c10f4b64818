//! A workflow's step that failed, and the ways to a value for it that need no agent.

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use super::examiner::{Accepted, Demands, Examiner};
use super::recovery::{GIVE_UP, RESOLVE, Recovery, Ruling};
use super::stand_in::fix_brief;
use super::work_log::WorkLog;
use crate::conversation::Setup;
use crate::engine::{RECIPE_SLOT, Scope};
use crate::steps::{Incident, Proposal, ToolSet, record, run_hook};
use crate::values::{
    Answer, Error, Evidence, Message, Part, Passage, Role, Source, StepPath, ToolCall, Wanted,
    clip, lock, schema,
};

/// How many of the latest steps a recovery is shown.
const SHOWN_STEPS: usize = 30;

pub(super) struct FailedStep {
    pub step: StepPath,
    /// `None` for a request to the model.
    pub call: Option<ToolCall>,
    pub asked: String,
    pub error: Error,
    pub demands: Demands,
}

/// One failure while it is being recovered.
pub(super) struct Case {
    pub failed: FailedStep,
    /// The recovery's position, under the limits on an agent that stands in.
    pub at: Scope,
    pub setup: Arc<Setup>,
    pub examiner: Arc<Examiner>,
    /// Whether a person must accept any value, since the step may have had an effect.
    pub needs_person: bool,
    goal: Message,
    steps_so_far: String,
}

impl Case {
    pub fn new<T: Answer>(
        failed: FailedStep,
        at: Scope,
        setup: Arc<Setup>,
        goal: Message,
        log: &WorkLog,
        is_free: bool,
    ) -> Self {
        let (reader, decodes) = (T::describe().1, |value: &Value| T::decode(value).map(drop));
        let describe = |generator: &mut _| reader.describe(generator);
        let tool = failed.call.as_ref().and_then(|call| setup.tools.get(&call.name));
        let needs_person =
            failed.call.is_some() && !is_free && !tool.is_some_and(|tool| tool.policy().read_only);
        let arguments =
            failed.call.as_ref().and_then(|call| call.parse_arguments().ok()).unwrap_or_default();
        let (name, description) = tool
            .map(|tool| (tool.name().into(), tool.spec().description.clone()))
            .unwrap_or_default();
        let (steps_so_far, earlier) = log.latest(SHOWN_STEPS);
        let given = [
            (Source::Error, failed.error.message()),
            (Source::Input, &failed.asked),
            (Source::Input, &goal.text()),
        ];
        let given = given.map(|(source, text)| Passage::new(source, text));
        let examiner = Examiner {
            wanted: Wanted { name, description, arguments, schema: schema::for_input(describe) },
            demands: failed.demands.clone(),
            tools: setup.tools.clone(),
            holder: schema::holding("value", describe),
            decodes,
            seen: Mutex::new(given.into_iter().chain(earlier).collect()),
            lookups: Arc::default(),
        };
        Self { failed, at, setup, examiner: Arc::new(examiner), needs_person, goal, steps_so_far }
    }

    pub fn name(&self) -> &str {
        self.failed.call.as_ref().map_or("llm", |call| &call.name)
    }

    /// One sentence on what failed.
    pub fn summary(&self) -> String {
        let FailedStep { step, asked, error, .. } = &self.failed;
        format!(
            "step {step}, `{}` with {}, failed: {}",
            self.name(),
            clip(asked, 8000),
            clip(error.message(), 8000)
        )
    }

    fn read_only_tools(&self) -> ToolSet {
        self.setup.tools.filtered(|tool| tool.policy().read_only)
    }

    pub fn recovery(&self) -> Recovery {
        let tools = self.read_only_tools();
        let listed = tools.iter().filter(|tool| !tool.is_deferred()).map(|tool| tool.name());
        let sources: Vec<_> = listed.filter(|name| *name != self.name()).take(5).collect();
        Recovery::new(
            self.examiner.clone(),
            self.failed.call.as_ref().filter(|_| self.needs_person),
            &sources,
        )
    }

    /// What the agent is told.
    pub async fn brief(&self) -> Message {
        let brief = format!(
            "A workflow is working on this request:\n{}\n\nIts steps so far:\n{}\n\nNow {}\n\n\
             Find the result that this one step should have had, and call `{RESOLVE}` with it. Do not \
             make one up: if you cannot find it, call `{GIVE_UP}`.",
            self.goal.text(),
            self.steps_so_far,
            self.summary(),
        );
        let images = self
            .goal
            .parts()
            .iter()
            .filter(|part| matches!(part, Part::Image(_) | Part::File(_)))
            .cloned();
        Message::new(
            Role::User,
            [fix_brief(&self.at, brief).await.into()].into_iter().chain(images),
        )
    }

    /// `None` where a recipe has no place: it never speaks for a model, or for a side effect.
    fn incident(&self, at: Scope, agent: &str) -> Option<Incident> {
        let call = self.failed.call.clone().filter(|_| !self.needs_person)?;
        let (batch, lookups) =
            (self.setup.batch(self.read_only_tools(), 0, None), self.examiner.lookups.clone());
        let (agent, error, schema) =
            (agent.into(), self.failed.error.clone(), self.examiner.wanted.schema.clone());
        Some(Incident { agent, call, error, schema, at, batch, lookups })
    }

    /// A value from the agent's recipe book. Where an earlier attempt came by, its answer holds.
    pub async fn try_recipes(&self, agent: &str) -> Option<Accepted> {
        let (at, book) = (self.at.optional(RECIPE_SLOT), &self.setup.config.recipes);
        let has_begun = at.run.log().is_some_and(|log| log.earlier().has_within(&self.at.path));
        if at.earlier(&at.path).is_none() && (book.is_none() || has_begun) {
            return None;
        }
        let incident = self.incident(at.clone(), agent)?;
        let apply = async {
            let book = book.as_ref()?;
            let (recipe, value) =
                run_hook(&at, "recipes", "apply", || book.apply(&incident)).await.ok()??;
            let value = self.examiner.validate(value).ok()?;
            self.examiner.check(&value, &at.run).await.ok()?;
            let evidence = self.examiner.trace(&value).ok()?;
            let _ = run_hook(&at, "recipes", "learn", || {
                book.learn(&incident, &value, &evidence, Some(&recipe))
            })
            .await;
            Some(Accepted { value, evidence, recipe: Some(recipe) })
        };
        let accepted = record(&at, "recipe", async { Ok(apply.await) }).await.ok().flatten();
        // The agent is shown none of what a recipe looked up.
        lock(&self.examiner.lookups).clear();
        accepted
    }

    /// Tells the recipe book of a value that the agent found in this attempt.
    pub async fn teach(&self, agent: &str, Accepted { value, evidence, .. }: &Accepted) {
        let rests_on_text =
            !evidence.is_empty() && evidence.iter().all(|part| !part.span.is_empty());
        if let Some(book) = self
            .setup
            .config
            .recipes
            .as_ref()
            .filter(|_| rests_on_text && !self.at.run.is_replaying())
            && let Some(incident) = self.incident(self.at.clone(), agent)
        {
            let _ = run_hook(&self.at, "recipes", "learn", || {
                book.learn(&incident, value, evidence, None)
            })
            .await;
        }
    }

    /// Puts a value that has no evidence to a person. With nobody to ask, the recovery has given up.
    pub async fn ask_about(&self, value: Value, reason: String) -> Ruling {
        let Self { at, failed, examiner, .. } = self;
        let can_suspend =
            at.run.log().is_some_and(|log| log.unrepeatable_around(&at.path).is_none());
        if at.rules.approver.is_none() && !can_suspend {
            return Ruling::GaveUp(reason);
        }
        let arguments = json!({ "value": value });
        let call = ToolCall {
            id: format!("step_{}", failed.step),
            ..ToolCall::new(RESOLVE, arguments.clone())
        };
        let question = format!(
            "`{}` {} failed, and the agent offers a value that has no evidence: {reason}",
            self.name(),
            clip(&failed.asked, 500)
        );
        let proposal = Proposal { call: &call, arguments: &arguments, schema: &examiner.holder };
        match proposal.ask_to_begin(at, question).await.and_then(|it| it.into_result()) {
            Ok(_) => Ruling::Resolved(Accepted {
                value,
                evidence: vec![Evidence::word_of(Source::Person)],
                recipe: None,
            }),
            Err(denial) => Ruling::Denied(denial),
        }
    }
}
