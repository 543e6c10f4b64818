//! Asking a person whether a call may run.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, Weak};

use tokio::sync::oneshot;

use crate::values::{
    ApprovalRequest, BoxFuture, Decision, MaybeSend, MaybeSync, Result, lock, maybe_sync,
    object_safe,
};

/// Decides on calls. An async closure of one `Arc<ApprovalRequest>` is one, and so is what
/// [`Approvals::approver`] gives.
///
/// ```
/// # use std::sync::Arc;
/// # use amphi_core::{ApprovalRequest, Approver, Decision};
/// struct OnlyRefunds;
///
/// impl Approver for OnlyRefunds {
///     async fn decide(&self, request: Arc<ApprovalRequest>) -> Decision {
///         if request.tool == "refund" { Decision::approve() } else { Decision::deny("only refunds") }
///     }
/// }
/// ```
pub trait Approver: MaybeSend + MaybeSync + 'static {
    /// Decides on one request. Several may be open at once, and each may be dropped undecided.
    fn decide(&self, request: Arc<ApprovalRequest>) -> impl Future<Output = Decision> + MaybeSend;
}

object_safe!(DynApprover for Approver { fn decide(request: Arc<ApprovalRequest>) -> Decision; });

impl<F, Fut> Approver for F
where
    F: Fn(Arc<ApprovalRequest>) -> Fut + MaybeSend + MaybeSync + 'static,
    Fut: Future<Output = Decision> + MaybeSend + 'static,
{
    async fn decide(&self, request: Arc<ApprovalRequest>) -> Decision {
        self(request).await
    }
}

type Ask = maybe_sync!(Fn(String) -> BoxFuture<'static, Result<String>>);

/// A way to put a question to a person, and its name in events and journals.
#[derive(Clone)]
pub(crate) struct HumanChannel(pub &'static str, Arc<Ask>);

impl HumanChannel {
    pub const UNNAMED: &str = "terminal";

    pub fn new<F>(
        name: &'static str,
        ask: impl Fn(String) -> F + MaybeSend + MaybeSync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<String>> + MaybeSend + 'static,
    {
        Self(name, Arc::new(move |prompt| Box::pin(ask(prompt))))
    }

    /// Nothing happens until it is polled, which a replayed question never is.
    pub fn ask<'a>(&'a self, prompt: &'a str) -> BoxFuture<'a, Result<String>> {
        Box::pin(async move { self.1(prompt.to_owned()).await })
    }
}

type Open = Mutex<BTreeMap<String, (Arc<ApprovalRequest>, oneshot::Sender<Decision>)>>;

/// Open requests, to be answered by id from anywhere: an event listener, another task, an HTTP
/// handler. Once every clone is dropped nobody can answer, so open and later requests are denied.
#[derive(Clone, Default)]
pub struct Approvals(Arc<Open>);

impl Approvals {
    /// No open requests yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// What to give an agent or a run, so that its requests come here.
    pub fn approver(&self) -> impl Approver + use<> {
        Forwarder(Arc::downgrade(&self.0))
    }

    /// The requests that wait for an answer.
    pub fn pending(&self) -> Vec<Arc<ApprovalRequest>> {
        lock(&self.0).values().map(|(request, _)| request.clone()).collect()
    }

    /// Answers a request. False if it is unknown, already answered, or its run has ended.
    pub fn resolve(&self, id: &str, decision: Decision) -> bool {
        let open = lock(&self.0).remove(id);
        open.is_some_and(|(_, reply)| reply.send(decision).is_ok())
    }
}

struct Forwarder(Weak<Open>);

impl Approver for Forwarder {
    async fn decide(&self, request: Arc<ApprovalRequest>) -> Decision {
        let (reply, decision) = oneshot::channel();
        if let Some(open) = self.0.upgrade() {
            lock(&open).insert(request.id.clone(), (request.clone(), reply));
        }
        let _withdrawal = Withdrawal(&self.0, request);
        decision.await.unwrap_or_else(|_| Decision::deny("there is nobody left to ask"))
    }
}

struct Withdrawal<'a>(&'a Weak<Open>, Arc<ApprovalRequest>);

impl Drop for Withdrawal<'_> {
    fn drop(&mut self) {
        if let Some(open) = self.0.upgrade() {
            lock(&open).remove(&self.1.id);
        }
    }
}
