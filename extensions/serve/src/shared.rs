//! What the requests and tasks of one server share.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use amphi_core::platform::BoxFuture;
use amphi_core::{ApprovalRequest, Error, Event, Result};
use amphi_store::Store;
use axum::http::request::Parts;
use serde_json::Value;
use tokio::sync::watch;

use crate::caller::Caller;
use crate::http::Quotas;
use crate::limits::Limits;
use crate::record::Feeds;
use crate::run::{Launcher, Watching};

type Authenticate = dyn Fn(Parts) -> BoxFuture<'static, Result<Option<Caller>>> + Send + Sync;
type MayApprove = dyn Fn(&Caller, &ApprovalRequest) -> bool + Send + Sync;
type Forward = dyn Fn(&Event) -> Option<Value> + Send + Sync;
type Describe = dyn Fn(&Error) -> Option<String> + Send + Sync;

/// What the application has chosen.
pub struct Settings {
    pub authenticate: Box<Authenticate>,
    pub is_local: bool,
    pub origins: Vec<String>,
    pub limits: Limits,
    pub takes_client_tools: bool,
    pub may_approve: Option<Box<MayApprove>>,
    pub shows_call: Box<dyn Fn(&str) -> bool + Send + Sync>,
    pub shows_reasoning: bool,
    pub forward: Box<Forward>,
    pub describe: Box<Describe>,
    pub report: Box<dyn Fn(&Error) + Send + Sync>,
}

pub struct Shared<S: Store> {
    pub store: S,
    /// The agent's name in the journal.
    pub agent: String,
    pub launcher: Launcher<S>,
    pub settings: Settings,
    pub feeds: Feeds,
    pub quotas: Arc<Quotas>,
    pub watching: Watching,
    /// True once the server is shutting down. Each task that drives runs holds a receiver.
    pub stopping: watch::Sender<bool>,
}

impl<S: Store> Shared<S> {
    pub fn report(&self, error: &Error) {
        (self.settings.report)(error);
    }

    /// How many conversations this process is driving.
    pub fn runs(&self) -> usize {
        self.stopping.receiver_count()
    }

    pub fn is_stopping(&self) -> bool {
        *self.stopping.borrow()
    }
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
