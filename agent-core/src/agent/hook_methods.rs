//! Calling an impl's `observation`, `before_action` and `after_action`.

use std::sync::Arc;

use super::definition::{Body, Definition, Handover, Steps};
use crate::engine::{Scope, Stop};
use crate::steps::{ActionHooks, Before, run_hook};
use crate::values::{BoxFuture, Result, ToolCall, ToolOutput};

/// The steps as a hook method gets them: no failure is recovered, and no call is hooked again.
struct InHook<'a, A: Definition>(&'a mut Steps<A>, Option<Arc<Stop<Handover>>>);

impl<'a, A: Definition> InHook<'a, A> {
    fn new(steps: &'a mut Steps<A>) -> (Arc<A>, Self) {
        let handover = steps.handover.take();
        (steps.this.clone(), Self(steps, handover))
    }
}

impl<A: Definition> Drop for InHook<'_, A> {
    fn drop(&mut self) {
        self.0.handover = self.1.take();
    }
}

async fn run_method<A: Definition, T: Default>(at: &Scope, name: &str, method: Body<'_, T>) -> T {
    let Some(work) = method else { return T::default() };
    at.run.or_halt(run_hook(at, A::outline().name, name, || work).await).await
}

pub(super) async fn observe<A: Definition>(steps: &mut Steps<A>) -> Option<String> {
    let (at, (this, steps)) = (steps.scope.clone(), InHook::new(steps));
    run_method::<A, _>(&at, "observation", A::observation_hook(&this, steps.0)).await
}

impl<A: Definition> ActionHooks for Steps<A> {
    fn before<'a>(
        &'a mut self,
        at: &'a Scope,
        call: &'a mut ToolCall,
    ) -> BoxFuture<'a, Option<ToolOutput>> {
        Box::pin(async move {
            let (this, steps) = InHook::new(self);
            let (mut before, name) = (Before::new(), "before_action");
            before.keep(at, call);
            let supplied =
                run_method::<A, _>(at, name, A::before_action_hook(&this, steps.0, call)).await;
            before.compare(
                at,
                (A::outline().name, name),
                |before| before == call,
                supplied.is_some(),
            );
            supplied
        })
    }

    fn after<'a>(
        &'a mut self,
        at: &'a Scope,
        call: &'a ToolCall,
        result: &'a Result<ToolOutput>,
    ) -> BoxFuture<'a, ()> {
        Box::pin(async move {
            let (this, steps) = InHook::new(self);
            run_method::<A, _>(
                at,
                "after_action",
                A::after_action_hook(&this, steps.0, call, result),
            )
            .await
        })
    }
}
