//! A wait for a signal, as a step.

use std::collections::HashSet;

use futures_util::future::select_all;
use serde_json::Value;

use super::wait::suspend_until;
use crate::engine::{Scope, Step, run_step};
use crate::values::{
    Answer, Error, ErrorKind, Event, Identity, Need, Result, Signal, StepKind, StepPath, fitted,
    schema,
};

pub(crate) async fn wait_for_signal<T: Answer>(scope: &Scope, name: &str) -> Result<T> {
    let reader = T::describe().1;
    let schema = schema::for_input(|generator| reader.describe(generator));
    let read = |value: &Value| {
        let mut value = value.clone();
        reader.respell(&mut value);
        T::decode(&fitted(value, Some(&schema))?).map_err(Error::other)
    };
    let step = SignalStep {
        name,
        schema: &schema,
        check: |value: &Value| read(value).map(drop),
        passed_over: HashSet::new(),
    };
    read(&run_step(&scope.child(), step).await?.value)
}

struct SignalStep<'a, F> {
    name: &'a str,
    schema: &'a Value,
    check: F,
    /// Those that do not fit. They stay for a later step, and cannot fail the run.
    passed_over: HashSet<StepPath>,
}

impl<F: Fn(&Value) -> Result<()>> Step for SignalStep<'_, F> {
    type Output = Signal;

    fn identity(&self) -> Identity {
        Identity::new(StepKind::Signal, self.name, 0, "")
    }

    fn only_waits(&self) -> bool {
        true
    }

    async fn execute(&mut self, at: &Scope) -> Result<Signal> {
        let (name, inboxes) = (self.name, || at.run.lineage().map(|frame| &frame.handle.0.inbox));
        loop {
            let arrival = select_all(inboxes().map(|inbox| Box::pin(inbox.next_signal(name))));
            let mut misfits = Vec::new();
            let mut fits = |signal: &Signal| {
                at.due_ms().is_none_or(|due| signal.sent_ms <= due)
                    && !self.passed_over.contains(&signal.path)
                    && (self.check)(&signal.value)
                        .map_err(|why| misfits.push((signal.path.clone(), why)))
                        .is_ok()
            };
            let taken = inboxes().find_map(|inbox| inbox.take_signal(name, &mut fits));
            let passed_over = misfits.last().map(|(_, why)| why.to_string());
            for (path, why) in misfits {
                self.passed_over.insert(path);
                at.emit(|meta| Event::SignalReceived { meta, name: name.into(), result: Err(why) });
            }
            if let Some(signal) = taken {
                return Ok(signal);
            }
            if let Some(tool) = at.run.log().and_then(|log| log.unrepeatable_around(&at.path)) {
                let why = format!(
                    "the run cannot wait for `{name}` inside `{tool}`, which is not idempotent"
                );
                return Err(Error::new(ErrorKind::Config, why));
            }
            at.stop_if_late().await;
            let _waiting = at.wait_for_person();
            let need = Need::Signal { name: name.into(), schema: self.schema.clone(), passed_over };
            suspend_until(at, (need, None), arrival).await;
        }
    }

    fn report(&mut self, at: &Scope, result: &Result<Signal>) {
        let result = || result.clone().map(|signal| signal.value);
        at.emit(|meta| Event::SignalReceived { meta, name: self.name.into(), result: result() });
    }
}
