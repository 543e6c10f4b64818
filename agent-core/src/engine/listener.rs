//! Closures that are called with a run's events.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use crate::values::{
    Error, ErrorKind, Event, MaybeSend, MaybeSync, Result, lock, maybe_sync, panic_message,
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
