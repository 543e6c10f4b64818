//! The builder of an evaluation, and its loop over the trials.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use amphi_core::platform::{AsyncCall, BoxFuture};
use amphi_core::text::stable_hash;
use amphi_core::{Agent, Definition, Result, Run, Usage};
use amphi_trace::Recorder;
use futures_util::future::Shared;
use futures_util::{FutureExt, StreamExt, stream};
use serde::Serialize;

use crate::budget::{Budget, Limits};
use crate::case::Case;
use crate::format::Line;
use crate::invalid;
use crate::progress::Progress;
use crate::report::{CaseResult, Report, Setup, Stop};
use crate::runner::{Runner, Start};
use crate::scorer::{IntoScore, Sample, Scorer};
use crate::terminal::Bar;
use crate::trial::Spend;

/// Cases, scorers and limits, on which to run any agent with output `O`. Clone it to try two.
#[must_use = "an evaluation does nothing until it is run"]
pub struct Eval<I = String, O = String> {
    name: String,
    cases: Vec<Arc<Case<I, O>>>,
    scorers: Vec<Scorer<I, O>>,
    repeats: u32,
    concurrency: usize,
    timeout: Option<Duration>,
    limits: Limits,
    dir: Option<PathBuf>,
    version: Option<String>,
    shows_progress: bool,
    cancel: Shared<BoxFuture<'static, ()>>,
}

impl<I, O> Eval<I, O>
where
    I: Serialize + Send + Sync + 'static,
    O: Serialize + Send + Sync + 'static,
{
    /// An evaluation of these cases. It needs at least one [scorer](Self::scorer).
    pub fn new(name: impl Into<String>, cases: impl IntoIterator<Item = Case<I, O>>) -> Self {
        Self {
            name: name.into(),
            cases: cases.into_iter().map(Arc::new).collect(),
            scorers: Vec::new(),
            repeats: 1,
            concurrency: 4,
            timeout: None,
            limits: Limits::default(),
            dir: None,
            version: None,
            shows_progress: true,
            cancel: std::future::pending().boxed().shared(),
        }
    }

    /// Changes the name in reports.
    pub fn name(self, name: impl Into<String>) -> Self {
        Self { name: name.into(), ..self }
    }

    /// Adds a scorer. A trial passes if every scorer that applies to it does.
    pub fn scorer(mut self, scorer: Scorer<I, O>) -> Self {
        self.scorers.push(scorer);
        self
    }

    /// Adds an async closure as a [scorer](Scorer::new), with its types taken from the cases.
    pub fn score_with<F, S: IntoScore + 'static>(self, name: impl Into<String>, score: F) -> Self
    where
        F: AsyncFn(&Sample<I, O>) -> S,
        F: for<'a> AsyncCall<(&'a Sample<I, O>,), S>,
        F: Clone + Sync + 'static,
    {
        self.scorer(Scorer::new(name, score))
    }

    /// How often each case runs. The default is once.
    pub fn repeats(self, repeats: u32) -> Self {
        Self { repeats, ..self }
    }

    /// The most trials under way at once. The default is 4.
    pub fn concurrency(self, concurrency: usize) -> Self {
        Self { concurrency, ..self }
    }

    /// Makes an error of a run, or a scorer, that takes longer than this.
    pub fn timeout(self, limit: Duration) -> Self {
        Self { timeout: Some(limit), ..self }
    }

    /// Makes no further model call once the evaluation has used this many tokens, judges included.
    pub fn token_limit(mut self, tokens: u64) -> Self {
        self.limits.tokens = Some(tokens);
        self
    }

    /// Makes no further model call once the evaluation has cost this much. A model with no
    /// [price](Self::prices) then fails the evaluation before it is asked.
    pub fn cost_limit(mut self, cost: f64) -> Self {
        self.limits.cost = Some(cost);
        self
    }

    /// What one call costs, in any currency, from the model's name and the call's tokens. `None`
    /// means unknown. A delegate's tokens come with an empty name.
    pub fn prices(
        mut self,
        price: impl Fn(&str, &Usage) -> Option<f64> + Send + Sync + 'static,
    ) -> Self {
        self.limits.prices = Some(Arc::new(price));
        self
    }

    /// Keeps results and traces in this folder as they come, so that an evaluation that is
    /// interrupted goes on where it stopped. One that has finished is never reused.
    pub fn dir(self, dir: impl Into<PathBuf>) -> Self {
        Self { dir: Some(dir.into()), ..self }
    }

    /// Names this state of the agent. An interrupted evaluation goes on only under the same name.
    /// Without one, the agent is known by its model, tools and system prompt.
    pub fn version(self, version: impl Into<String>) -> Self {
        Self { version: Some(version.into()), ..self }
    }

    /// Whether to draw a progress bar where standard error is a terminal. The default is yes.
    pub fn progress_bar(self, shows_progress: bool) -> Self {
        Self { shows_progress, ..self }
    }

    /// Cancels the trials under way when `signal` ends, and gives a report of those that finished.
    pub fn cancel_on(self, signal: impl Future + Send + 'static) -> Self {
        Self { cancel: signal.map(drop).boxed().shared(), ..self }
    }

    /// Runs `agent` on each case's input.
    ///
    /// # Errors
    /// If the evaluation is set up wrongly, or its folder cannot be used. A run's error is a result.
    pub async fn run<A>(&self, agent: &Agent<A>) -> Result<Report>
    where
        A: Definition<Output = O>,
        I: Clone + Into<A::Input>,
    {
        let seen = format!("{agent:?} {}", serde_json::to_value(agent.tool_set().specs())?);
        let hash = format!("{:016x}", stable_hash(seen.as_bytes()));
        self.evaluate(hash, &|case| Ok(agent.run(case.input.clone()))).await
    }

    /// Like [`run`](Self::run), where `start` sets up each run: its type of answer, data, history or
    /// approver, or an agent of its own. An error of `start` is that trial's result.
    pub async fn run_with<A: Definition<Output = O>>(
        &self,
        start: impl Fn(&Case<I, O>) -> Result<Run<A>> + Send + Sync,
    ) -> Result<Report> {
        self.evaluate(String::new(), &start).await
    }

    async fn evaluate<A: Definition<Output = O>>(
        &self,
        agent: String,
        start: &Start<'_, I, O, A>,
    ) -> Result<Report> {
        let mut report = self.plan(agent)?;
        let opened = self.dir.as_ref().map(|dir| Progress::open(dir, &mut report)).transpose()?;
        let (progress, file) = opened.unzip();
        let budget = Arc::new(Budget::new(self.limits.clone(), report.spend, file));
        let runner = Runner {
            scorers: &self.scorers,
            start,
            timeout: self.timeout,
            budget: budget.clone(),
            recorder: self.dir.as_ref().map(Recorder::in_dir).transpose()?,
            prompt_hash: sole_prompt_hash(&report).filter(|_| self.version.is_none()),
        };

        // Round by round, so that an early stop leaves an even sample.
        let mut missing = Vec::new();
        for repeat in 0..self.repeats {
            let rows = (0..self.cases.len()).filter(|&row| report.cases[row].find(repeat).is_err());
            missing.extend(rows.map(|row| (row, repeat)));
        }
        let mut bar = Bar::new(&report, self.shows_progress);
        {
            let trials = stream::iter(missing)
                .take_while(|_| std::future::ready(budget.is_open()))
                .map(|(row, repeat)| runner.trial(&self.cases[row], repeat).map(move |t| (row, t)))
                .buffer_unordered(self.concurrency);
            let mut trials = pin!(trials.take_until(self.cancel.clone()));
            while let Some((row, trial)) = trials.next().await {
                let Some(trial) = trial else { continue };
                budget.record(&Line::Trial(Box::new(Cow::Borrowed(&trial))));
                bar.advance(trial.passed(), budget.spent());
                report.cases[row].add(trial);
            }
        }

        let stop = budget.stop()?;
        report.spend = budget.spent();
        if report.is_complete() {
            progress.map(Progress::finish).transpose()?;
        } else {
            report.stopped = stop.or(Some(Stop::Interrupted));
        }
        Ok(report)
    }

    /// A report with no trial yet.
    fn plan(&self, agent: String) -> Result<Report> {
        let wrong = |why: &str| Err(invalid(format!("the evaluation {:?} {why}", self.name)));
        if self.cases.is_empty() || self.scorers.is_empty() {
            return wrong("needs at least one case and one scorer");
        }
        if self.repeats == 0 || self.concurrency == 0 {
            return wrong("needs `repeats` and `concurrency` of at least 1");
        }
        if self.limits.cost.is_some_and(|limit| limit.is_nan() || self.limits.prices.is_none()) {
            return wrong("needs a number and `prices` for its cost limit");
        }
        let mut scorers = BTreeMap::new();
        for Scorer { name, settings, .. } in &self.scorers {
            if scorers.insert(name.clone(), settings.clone()).is_some() {
                return wrong(&format!("has two scorers {name:?}: rename one with `named`"));
            }
        }
        let (mut cases, mut ids) = (Vec::new(), HashSet::new());
        for case in &self.cases {
            if !ids.insert(&case.id) {
                return wrong(&format!("has two cases {:?}", case.id));
            }
            cases.push(CaseResult { case: case.to_json()?, trials: Vec::new() });
        }
        let setup = Setup { scorers, agent: self.version.clone().unwrap_or(agent) };
        let (name, repeats, spend) = (self.name.clone(), self.repeats, Spend::default());
        Ok(Report { name, repeats, cases, spend, stopped: None, resumed: 0, setup })
    }
}

/// The prompt that all earlier trials began with. If theirs differ, a new one proves nothing.
fn sole_prompt_hash(report: &Report) -> Option<u64> {
    let mut hashes = report.trials().filter_map(|trial| trial.prompt_hash);
    hashes.next().filter(|&first| hashes.all(|hash| hash == first))
}

// A derive would ask for `I: Clone` and `O: Clone`.
impl<I, O> Clone for Eval<I, O> {
    fn clone(&self) -> Self {
        Self {
            name: self.name.clone(),
            cases: self.cases.clone(),
            scorers: self.scorers.clone(),
            limits: self.limits.clone(),
            dir: self.dir.clone(),
            version: self.version.clone(),
            cancel: self.cancel.clone(),
            ..*self
        }
    }
}

impl<I, O> std::fmt::Debug for Eval<I, O> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Eval")
            .field("name", &self.name)
            .field("cases", &self.cases.len())
            .field("scorers", &self.scorers)
            .finish_non_exhaustive()
    }
}
