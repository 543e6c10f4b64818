//! One agent's part of a run, as hooks, guards and tools see it.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::budget::Budget;
use super::cleanup::Cleanup;
use super::data::{Notes, SessionData, TypedData};
use super::handle::{RunHandle, StopReason};
use super::log::StepLog;
use super::sink::Sink;
use super::stop::until_dropped;
use crate::values::platform::unless_bare;
use crate::values::{
    Error, ErrorKind, Event, EventMeta, Machine, Result, RunId, State, StepPath, Trigger, Usage,
    data_name, lock, schema,
};

/// A run, as its hooks, guards and tools see it. Clones are cheap.
///
/// ```
/// # use amphi_core::{Result, RunContext};
/// struct Tenant(String);
///
/// fn count_visit(cx: &RunContext) -> Result<Option<String>> {
///     cx.update_session_data(|visits: &mut u32| *visits += 1)?;
///     Ok(cx.data::<Tenant>().map(|tenant| tenant.0.clone()))
/// }
/// ```
#[derive(Clone)]
pub struct RunContext {
    pub(crate) frame: Arc<Frame>,
}

/// What all the agents of one run share.
pub(crate) struct Shared {
    pub id: RunId,
    pub sink: Arc<Sink>,
    pub log: Option<Arc<dyn StepLog>>,
    pub notes: Notes,
}

/// One agent's state. Each field owns its part, and a nested agent's frame leads to its parent's.
pub(crate) struct Frame {
    pub shared: Arc<Shared>,
    pub parent: Option<RunContext>,
    pub path: StepPath,
    pub session_id: Option<String>,
    pub context: Value,
    pub tenant: Option<String>,
    pub handle: RunHandle,
    pub machine: Mutex<Machine>,
    pub budget: Budget,
    pub data: TypedData,
    pub session_data: SessionData,
    pub cleanup: Cleanup,
    /// False until it comes to a step that the log does not answer.
    pub is_live: AtomicBool,
}

impl RunContext {
    /// The run's id. Nested agents share their parent's.
    pub fn run_id(&self) -> RunId {
        self.frame.shared.id
    }

    /// The id given to [`Run::session`](crate::Run::session).
    pub fn session_id(&self) -> Option<&str> {
        self.frame.session_id.as_deref()
    }

    /// What [`Run::tenant`](crate::Run::tenant) was given. A nested agent without one sees its parent's.
    pub fn tenant(&self) -> Option<&str> {
        self.lineage().find_map(|frame| frame.tenant.as_deref())
    }

    /// What this agent, and the agents nested in it, have used so far.
    pub fn usage(&self) -> Usage {
        self.frame.budget.usage()
    }

    /// Where the run stands.
    pub fn state(&self) -> State {
        lock(&self.frame.machine).state()
    }

    /// The handle that cancels this agent's run, or sends it a message.
    pub fn handle(&self) -> &RunHandle {
        &self.frame.handle
    }

    /// What [`Run::context`](crate::Run::context) was given, in the run's first attempt. A nested
    /// agent without one sees its parent's.
    pub fn context<T: DeserializeOwned>(&self) -> Result<T> {
        let given = self.lineage().map(|frame| &frame.context).find(|context| !context.is_null());
        let read = schema::decode("", given.unwrap_or(&Value::Null));
        read.map_err(|why| {
            Error::new(ErrorKind::Config, format!("reading the run's context: {why}"))
        })
    }

    /// The value of this type from [`Run::data`](crate::Run::data) or
    /// [`insert_data`](Self::insert_data), also if that was given in an `Arc`. A nested agent also sees its parent's.
    pub fn data<T: Send + Sync + 'static>(&self) -> Option<Arc<T>> {
        let found = self.lineage().find_map(|frame| frame.data.get());
        if found.is_none() {
            self.require_data(|missing| missing == data_name::<T>())
                .unwrap_or_else(|error| self.halt(error));
        }
        found
    }

    /// Keeps a value for the rest of this attempt, in place of any other of its type.
    pub fn insert_data<T: Send + Sync + 'static>(&self, value: T) {
        self.frame.data.insert(value);
    }

    /// The one value of this type that the whole run shares, nested agents included. The first
    /// caller makes it.
    pub fn shared_data<T: Default + Send + Sync + 'static>(&self) -> Arc<T> {
        self.root().data.get_or_default()
    }

    /// The session's data, or the default if it has none yet.
    pub fn session_data<T: DeserializeOwned + Default>(&self) -> Result<T> {
        self.session_state().read()
    }

    /// Changes the session's data as one step among parallel calls. It is saved with the session.
    /// `change` must not use this context.
    pub fn update_session_data<T, R>(&self, change: impl FnOnce(&mut T) -> R) -> Result<R>
    where
        T: Serialize + DeserializeOwned + Default,
    {
        self.session_state().update(change)
    }

    /// What [`set_note`](Self::set_note) last stored under `key` in any attempt, or null.
    pub fn note(&self, key: &str) -> Value {
        self.frame.shared.notes.get(key)
    }

    /// Keeps a small fact for the whole run, resumes included. It is for tools, guards and hooks.
    /// A body must not branch on one, since a resume has them all from its start.
    pub fn set_note(&self, key: &str, value: impl Into<Value>) {
        let value = value.into();
        self.frame.shared.notes.update(key, |_| value);
    }

    /// Whether a resumed run is still going over what an earlier attempt did.
    pub fn is_replaying(&self) -> bool {
        self.frame.is_replaying()
    }

    /// This agent, then the ones around it.
    pub(crate) fn lineage(&self) -> impl Iterator<Item = &Frame> {
        std::iter::successors(Some(&*self.frame), |frame| Some(&*frame.parent.as_ref()?.frame))
    }

    pub(crate) fn root(&self) -> &Frame {
        self.lineage().last().unwrap_or(&self.frame)
    }

    pub(crate) fn sink(&self) -> &Sink {
        &self.frame.shared.sink
    }

    pub(crate) fn log(&self) -> Option<&dyn StepLog> {
        unless_bare(self.frame.shared.log.as_deref())
    }

    /// A nested agent without a session of its own shares the data of the one around it.
    pub(crate) fn session_state(&self) -> &SessionData {
        &self.lineage().find(|frame| frame.session_id.is_some()).unwrap_or(self.root()).session_data
    }

    /// Fails if this resume lacks a value that the run began with, and that `is_needed` picks.
    pub(crate) fn require_data(&self, is_needed: impl Fn(&str) -> bool) -> Result<()> {
        let mut missing = self.lineage().filter_map(|frame| frame.data.missing.get()).flatten();
        let why = |name| {
            format!(
                "the run began with a `{name}` from `Run::data`, which a resume must give again"
            )
        };
        missing
            .find(|name| is_needed(name))
            .map_or(Ok(()), |name| Err(Error::new(ErrorKind::Journal, why(name))))
    }

    pub(crate) fn go_live(&self) {
        self.lineage().for_each(|frame| frame.is_live.store(true, Relaxed));
    }

    pub(crate) fn spend(&self, usage: Usage) {
        self.lineage().for_each(|frame| frame.budget.spend(usage));
    }

    /// Spends what is in no step's result, and so has to reach a later attempt as a note.
    pub(crate) fn spend_unrecorded(&self, usage: Usage) {
        self.spend(usage);
        for frame in self.lineage().filter(|_| self.log().is_some()) {
            frame.shared.notes.update(&frame.usage_key(), |before| {
                let mut sum = Usage::deserialize(before).unwrap_or_default();
                sum += usage;
                serde_json::json!(sum)
            });
        }
    }

    /// Why this agent, or one around it, is being stopped.
    pub(crate) fn stop_reason(&self) -> Option<&StopReason> {
        self.lineage().find_map(|frame| frame.handle.0.stop.reason())
    }

    /// Stops the whole run with an error that no body may catch.
    pub(crate) fn halt(&self, error: Error) {
        // An error in the clean-up of a nested agent that is already ending is that agent's alone.
        let reach = if self.stop_reason().is_some() { 1 } else { usize::MAX };
        self.lineage().take(reach).for_each(|frame| frame.handle.fail(error.clone()));
    }

    /// On an error, halts the run and never returns.
    pub(crate) async fn or_halt<T>(&self, result: Result<T>) -> T {
        match result {
            Ok(value) => return value,
            Err(error) => self.halt(error),
        }
        until_dropped().await
    }
}

impl Frame {
    fn is_replaying(&self) -> bool {
        !self.is_live.load(Relaxed)
            && self.shared.log.as_ref().is_some_and(|log| log.earlier().has_within(&self.path))
    }

    fn usage_key(&self) -> String {
        format!("amphi.usage {}", self.path)
    }

    /// Counts what earlier attempts spent outside their steps' results.
    pub fn restore_usage(&self) {
        self.budget.spend(
            Usage::deserialize(self.shared.notes.get(&self.usage_key())).unwrap_or_default(),
        );
    }

    /// Moves the agent's own machine, and gives its state without regard to open questions.
    pub fn fire(&self, trigger: Trigger) -> State {
        self.fire_at(&self.path, &self.machine, trigger)
    }

    pub fn fire_at(&self, path: &StepPath, machine: &Mutex<Machine>, trigger: Trigger) -> State {
        let machine = &mut lock(machine);
        let (from, next) = (machine.state(), machine.next(trigger));
        // A tool's thread can outlive its run, and still ask or stop asking.
        let is_late = matches!(trigger, Trigger::Ask | Trigger::Answered)
            && self.handle.0.stop.reason().is_some();
        debug_assert!(next.is_some() || is_late, "{trigger:?} cannot happen in the state {from:?}");
        **machine = next.unwrap_or(**machine);
        let to = machine.state();
        if from != to {
            let replayed = self.is_replaying();
            let event = |meta| Event::Transition { meta: EventMeta { replayed, ..meta }, from, to };
            self.shared.sink.emit(path, event);
        }
        machine.base()
    }
}
