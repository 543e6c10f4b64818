//! What a scorer is given, and what it gives back.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use amphi_core::platform::{AsyncCall, BoxFuture};
use amphi_core::{Definition, Outcome, Result, Run};
use amphi_trace::Trace;
use serde::{Deserialize, Serialize};

use crate::call::Call;
use crate::case::Case;
use crate::meter::Meter;
use crate::trial::Spend;

/// A run that ended with an answer.
#[non_exhaustive]
pub struct Sample<I = String, O = String> {
    /// What was asked, and what is expected.
    pub case: Arc<Case<I, O>>,
    /// The answer.
    pub output: O,
    /// The calls, in order.
    pub calls: Vec<Call>,
    /// What the run used.
    pub spend: Spend,
    /// How long it took.
    pub duration: Duration,
    /// Every step.
    pub trace: Trace,
    pub(crate) meter: Arc<Meter>,
}

impl<I, O> Sample<I, O> {
    /// Awaits a scorer's own run, so that it counts towards the evaluation's spending cap.
    pub async fn run<A: Definition>(&self, run: Run<A>) -> Result<Outcome<A::Output>> {
        self.meter.watch(run).await
    }
}

/// What one scorer made of one answer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Score {
    /// Whether the answer is good enough.
    pub passed: bool,
    /// A measure whose mean is reported. It is 1 or 0 unless the scorer [grades](Self::graded).
    pub value: f64,
    /// Why.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub reason: String,
}

impl Score {
    /// A pass.
    pub fn pass() -> Self {
        true.into()
    }

    /// A failure.
    pub fn fail(reason: impl Into<String>) -> Self {
        Self::from(false).because(reason)
    }

    /// A measure, which passes if it is at least `threshold`.
    pub fn graded(value: f64, threshold: f64) -> Self {
        Self { passed: value >= threshold, value, reason: String::new() }
    }

    /// Gives the reason.
    pub fn because(self, reason: impl Into<String>) -> Self {
        Self { reason: reason.into(), ..self }
    }

    pub(crate) fn check(passed: bool, otherwise: impl FnOnce() -> String) -> Self {
        if passed { Self::pass() } else { Self::fail(otherwise()) }
    }
}

impl From<bool> for Score {
    fn from(passed: bool) -> Self {
        Self { passed, value: u8::from(passed).into(), reason: String::new() }
    }
}

/// What a scorer may return: a `bool` or a [`Score`], in an `Option` that is `None` where the
/// scorer does not apply, or in an [`amphi::Result`](Result).
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a score",
    note = "return a `bool` or a `Score`, which may be in an `Option` or an `amphi::Result`"
)]
pub trait IntoScore {
    /// The score, if there is one.
    fn into_score(self) -> Result<Option<Score>>;
}

impl IntoScore for Score {
    fn into_score(self) -> Result<Option<Score>> {
        Ok(Some(self))
    }
}

impl IntoScore for bool {
    fn into_score(self) -> Result<Option<Score>> {
        Ok(Some(self.into()))
    }
}

impl<S: IntoScore> IntoScore for Option<S> {
    fn into_score(self) -> Result<Option<Score>> {
        self.map_or(Ok(None), S::into_score)
    }
}

impl<S: IntoScore> IntoScore for Result<S> {
    fn into_score(self) -> Result<Option<Score>> {
        self?.into_score()
    }
}

type Scoring<I, O> = dyn Fn(&Sample<I, O>) -> BoxFuture<'_, Result<Option<Score>>> + Send + Sync;

/// A named check of an answer. [`score`](crate::score) has the usual ones.
pub struct Scorer<I = String, O = String> {
    pub(crate) name: String,
    /// What else decides its scores. Results under other settings are not resumed or compared.
    pub(crate) settings: String,
    pub(crate) score: Arc<Scoring<I, O>>,
}

impl<I: 'static, O: 'static> Scorer<I, O> {
    /// A scorer from an async closure. Each call runs a clone of it. An error or a panic is the
    /// result of that trial, and the evaluation goes on.
    pub fn new<F, S: IntoScore + 'static>(name: impl Into<String>, score: F) -> Self
    where
        F: AsyncFn(&Sample<I, O>) -> S,
        F: for<'a> AsyncCall<(&'a Sample<I, O>,), S>,
        F: Clone + Sync + 'static,
    {
        let score: Arc<Scoring<I, O>> = Arc::new(move |sample| {
            let work = score.clone().start((sample,));
            Box::pin(async { work.await.into_score() })
        });
        Self { name: name.into(), settings: String::new(), score }
    }

    pub(crate) fn sync<S: IntoScore>(
        name: impl Into<String>,
        score: impl Fn(&Sample<I, O>) -> S + Send + Sync + 'static,
    ) -> Self {
        let score: Arc<Scoring<I, O>> =
            Arc::new(move |sample| Box::pin(std::future::ready(score(sample).into_score())));
        Self { name: name.into(), settings: String::new(), score }
    }

    /// Changes its name in reports. No two scorers of an evaluation may share one.
    pub fn named(self, name: impl Into<String>) -> Self {
        Self { name: name.into(), settings: format!("{} {}", self.name, self.settings), ..self }
    }
}

impl<I, O> Clone for Scorer<I, O> {
    fn clone(&self) -> Self {
        Self { name: self.name.clone(), settings: self.settings.clone(), score: self.score.clone() }
    }
}

impl<I, O> fmt::Debug for Scorer<I, O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Scorer").field(&self.name).finish()
    }
}
