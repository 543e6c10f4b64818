//! A closure whose value is recorded, as a step.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::engine::{Scope, Step, run_step};
use crate::values::{Identity, Result, StepKind, check_storable};

/// Gives the value of `work`, or the one that an earlier attempt got at `at`.
pub(crate) async fn record<T>(
    at: &Scope,
    label: &str,
    work: impl Future<Output = Result<T>>,
) -> Result<T>
where
    T: Serialize + DeserializeOwned,
{
    run_step(at, RecordedStep { kind: StepKind::Recorded, label, work: Some(work) }).await
}

pub(crate) struct RecordedStep<'a, F> {
    pub kind: StepKind,
    pub label: &'a str,
    pub work: Option<F>,
}

impl<T, F> Step for RecordedStep<'_, F>
where
    T: Serialize + DeserializeOwned,
    F: Future<Output = Result<T>>,
{
    type Output = T;

    fn identity(&self) -> Identity {
        Identity::new(self.kind, self.label, 0, "")
    }

    fn only_waits(&self) -> bool {
        self.kind == StepKind::Timer
    }

    async fn execute(&mut self, at: &Scope) -> Result<T> {
        let value = self.work.take().expect("the pipeline executes a step once").await?;
        let checked = at.run.log().map_or(Ok(()), |_| check_storable(&value));
        checked
            .map(|()| value)
            .map_err(|why| why.with_context(format_args!("recording `{}`", self.label)))
    }
}
