//! Closures that are called with a run's events.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};

use crate::values::{
    Error, ErrorKind, Event, MaybeSend, MaybeSync, Result, StepPath, lock, maybe_sync,
    panic_message,
};

#[derive(Clone)]
pub(crate) struct Listener {
    callback: Arc<maybe_sync!(Fn(&Event))>,
    subscription: Subscription,
}

impl Listener {
    pub fn new(callback: impl Fn(&Event) + MaybeSend + MaybeSync + 'static) -> Self {
        Self { callback: Arc::new(callback), subscription: Subscription(Arc::new(true.into())) }
    }

    fn is_active(&self) -> bool {
        self.subscription.0.load(Relaxed)
    }

    pub(super) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.subscription.0, &other.subscription.0)
    }

    /// A panic becomes an error, so that the run can still be closed.
    pub fn hear(&self, event: &Event) -> Result<()> {
        let hear = AssertUnwindSafe(|| self.is_active().then(|| (self.callback)(event)));
        catch_unwind(hear).map(drop).map_err(|panic| {
            Error::new(ErrorKind::Hook, format!("a listener panicked: {}", panic_message(panic)))
        })
    }
}

/// A listener's registration. The listener stays when this is dropped.
#[derive(Clone, Debug)]
pub struct Subscription(Arc<AtomicBool>);

impl Subscription {
    /// Ends the calls to the listener, in runs under way too.
    pub fn unsubscribe(&self) {
        self.0.store(false, Relaxed);
    }
}

/// The subscribers of one agent.
#[derive(Default)]
pub(crate) struct Listeners(Mutex<Vec<Listener>>);

impl Listeners {
    pub fn add(&self, listener: Listener) -> Subscription {
        let subscription = listener.subscription.clone();
        let mut listeners = lock(&self.0);
        listeners.retain(Listener::is_active);
        listeners.push(listener);
        subscription
    }

    pub fn snapshot(&self) -> Vec<Listener> {
        lock(&self.0).iter().filter(|listener| listener.is_active()).cloned().collect()
    }
}

impl Clone for Listeners {
    fn clone(&self) -> Self {
        Self(Mutex::new(self.snapshot()))
    }
}

/// The listeners of one run, and of the agents nested in it.
pub(crate) struct Audience {
    own: Vec<Listener>,
    /// Each with its agent's position. Most runs have none, and take no lock.
    nested: OnceLock<Mutex<Vec<(StepPath, Listener)>>>,
}

impl Audience {
    pub fn new(own: Vec<Listener>) -> Self {
        Self { own, nested: OnceLock::new() }
    }

    /// Lets `listener` hear the events inside `path`, unless it does already.
    pub fn add_within(&self, path: &StepPath, listener: Listener) {
        let nested = &mut lock(self.nested.get_or_init(Mutex::default));
        let around = nested.iter().filter(|(outer, _)| path.is_within(outer)).map(|(_, it)| it);
        if !around.chain(&self.own).any(|known| known.is(&listener)) {
            nested.push((path.clone(), listener));
        }
    }

    /// Tells them all of `event`, and gives the first panic as an error.
    pub fn notify(&self, event: &Event) -> Result<()> {
        let mut inner = Vec::new();
        if let Some(mut nested) = self.nested.get().map(lock) {
            let step = &event.meta().step;
            inner.extend(nested.iter().filter(|it| step.is_within(&it.0)).map(|it| it.1.clone()));
            nested
                .retain(|(path, _)| path != step || !matches!(event, Event::AgentFinished { .. }));
        }
        let all = self.own.iter().chain(&inner);
        all.map(|listener| listener.hear(event)).fold(Ok(()), Result::and)
    }
}
