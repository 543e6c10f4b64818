//! From a workflow to its agent: recovering one step, and taking over the run.

use std::pin::pin;
use std::sync::Arc;

use super::definition::{Definition, Flow, Handover, Steps, Think};
use super::recovery::{GIVE_UP, RESOLVE, Recovery, Ruling};
use super::stand_in::{fix_brief, standing_in};
use crate::conversation::Recovered;
use crate::engine::{OnExit, Stop, StopReason};
use crate::values::{
    Answer, BoxFuture, Error, ErrorKind, Event, Message, Mode, Part, Result, Role, State, StepPath,
    ToolCall, Trigger, clip, lock,
};

/// Runs the body that `mode` starts with, and `on_agent` if the workflow then hands over.
pub(super) async fn run_body<A: Definition>(cx: &mut Think<A>, mode: Mode) -> Result<A::Output> {
    if A::outline().has_workflow && mode != Mode::Agent {
        let work: BoxFuture<'_, _> = Box::pin(run_workflow(cx));
        return work.await;
    }
    agent_body(cx).await
}

async fn run_workflow<A: Definition>(cx: &mut Think<A>) -> Result<A::Output> {
    let (this, handover) = (cx.steps.this.clone(), Arc::new(Stop::default()));
    let mut record = cx.fresh(cx.scope.clone(), cx.goal.clone());
    std::mem::swap(&mut record.state, &mut cx.state);
    let history = cx.messages().split_last().map(|(_, before)| before.to_vec()).unwrap_or_default();
    let mut flow = Flow {
        steps: Steps { this: this.clone(), record, handover: Some(handover.clone()) },
        history,
    };
    let body =
        A::workflow_body(&this, &mut flow).ok_or_else(|| A::outline().lacks("on_workflow"))?;
    match handover.watch(body).await {
        Ok(result) => result,
        Err(handover) => take_over(cx, handover).await,
    }
}

pub(super) async fn agent_body<A: Definition>(cx: &mut Think<A>) -> Result<A::Output> {
    let this = cx.steps.this.clone();
    if let Some(knowledge) = A::knowledge_text(&this) {
        let recorded: BoxFuture<'_, _> = Box::pin(cx.record("knowledge", || knowledge));
        let knowledge = recorded.await?;
        cx.conversation.request.add_instructions(knowledge);
    }
    A::agent_body(&this, cx).ok_or_else(|| A::outline().lacks("on_agent"))?.await
}

async fn take_over<A: Definition>(cx: &mut Think<A>, handover: Handover) -> Result<A::Output> {
    let log = cx.work_log.clone().unwrap_or_default();
    let lead = match handover {
        Handover::Chosen(goal) => {
            // The brief's wording is Amphi's, although the agent has its usual powers.
            cx.scope = cx.scope.with_rules(|rules| rules.is_fallback = true);
            goal
        }
        Handover::Forced(reason) => {
            cx.scope = standing_in(&cx.scope, A::outline().free_in_fallback);
            lock(&log.0).took_over = true;
            cx.scope.emit(|meta| Event::TakenOver { meta, reason: reason.clone() });
            format!(
                "A workflow began on this request and has stopped: {reason}\nFinish the request yourself."
            )
        }
    };
    let done = log.listing();
    let brief = format!(
        "{lead}\n\nThese steps have already happened. Do not repeat any that succeeded:\n{done}"
    );
    let brief = fix_brief(&cx.scope, brief).await;
    cx.goal = Message::user(format!("{}\n\n{brief}", cx.goal()));
    cx.run().handle().0.inbox.take_read_elsewhere().into_iter().for_each(|message| cx.say(message));
    cx.say(brief);
    agent_body(cx).await
}

/// A workflow's step that failed.
pub(super) struct FailedStep {
    pub step: StepPath,
    /// `None` for a request to the model.
    pub call: Option<ToolCall>,
    pub asked: String,
    pub error: Error,
}

impl<A: Definition> Steps<A> {
    /// Tells the machine that a step of the workflow has succeeded.
    pub(super) fn succeed(&self) {
        self.handover.as_ref().inspect(|_| _ = self.run().frame.fire(Trigger::StepSucceeded));
    }

    /// Gives a value in place of the failed step's, or its error, or leaves the workflow for good.
    pub(super) async fn recover<T: Answer>(&mut self, failure: FailedStep) -> Result<T> {
        let FailedStep { step, call, asked, error } = failure;
        let (run, name) = (self.run().clone(), call.as_ref().map_or("llm", |call| &call.name));
        let Some(handover) = self.handover.clone().filter(|_| error.kind().is_recoverable()) else {
            return Err(error);
        };
        let failed = format!(
            "step {step}, `{name}` with {}, failed: {}",
            clip(&asked, 8000),
            clip(error.message(), 8000)
        );
        match run.frame.fire(Trigger::StepFailed) {
            State::Recovering => {}
            State::Agent => return handover.exit(Handover::Forced(failed)).await,
            _ => return Err(error),
        }
        let mut recovering = OnExit { run: &run, trigger: Trigger::Return };
        let (free, log) =
            (A::outline().free_in_fallback, self.work_log.clone().unwrap_or_default());
        let is_harmless = |call: &&ToolCall| {
            (free.contains(&&*call.name) && !self.scope.rules.is_fallback)
                || self.tools().get(&call.name).is_some_and(|tool| tool.policy().read_only)
        };
        let recovery =
            Arc::new(Recovery::new::<T>(call.as_ref().filter(|call| !is_harmless(call))));
        let at = standing_in(&self.scope.child(), free);
        at.emit(|meta| Event::RecoveryStarted { meta, failed: step.clone(), error: error.clone() });

        let brief = format!(
            "A workflow is working on this request:\n{}\n\nIts steps so far:\n{}\n\nNow {failed}\n\n\
             Find the result that this one step should have had, and call `{RESOLVE}` with it. Do not \
             make one up: if you cannot find it, call `{GIVE_UP}`.",
            self.goal(),
            log.listing(),
        );
        let images =
            self.goal.parts().iter().filter(|part| matches!(part, Part::Image(_))).cloned();
        let brief = Message::new(
            Role::User,
            [fix_brief(&at, brief).await.into()].into_iter().chain(images),
        );
        let mut cx = Think::nested(self, at.clone(), brief, Some(recovery.clone()));
        let gives_up = |kind| {
            matches!(kind, ErrorKind::TurnLimit | ErrorKind::InvalidOutput | ErrorKind::Truncated)
        };
        let ended = recovery.stop.watch(pin!(agent_body(&mut cx))).await.map(|result| result.err());
        let ruling = match ended {
            Err(ruling) => ruling,
            // It ends this agent. One around it sees that as any other failure of a nested agent.
            Ok(Some(error)) if !gives_up(error.kind()) => {
                let error = error.with_context(format_args!("{failed}; so did its recovery"));
                return run.handle().0.stop.exit(StopReason::Error(error)).await;
            }
            Ok(_) => Ruling::GaveUp("it ended without a result".into()),
        };

        let finished =
            |result| at.emit(|meta| Event::RecoveryFinished { meta, failed: step.clone(), result });
        match ruling {
            Ruling::Resolved(value) => {
                log.add(&format!("An agent supplied the result of the failed `{name}`: {value}"));
                lock(&log.0).recovered.push(Recovered {
                    step: step.clone(),
                    name: name.into(),
                    error,
                });
                finished(Ok(value.clone()));
                T::decode(&value).map_err(Error::other)
            }
            Ruling::Denied(denial) => {
                finished(Err(denial.clone()));
                Err(denial.with_context(format_args!(
                    "{failed}; the agent's value for it was not accepted"
                )))
            }
            Ruling::GaveUp(reason) => {
                finished(Err(Error::other(reason.clone())));
                recovering.trigger = Trigger::GiveUp;
                drop(recovering);
                handover
                    .exit(Handover::Forced(format!(
                        "{failed}\nAn attempt to recover it was given up: {reason}"
                    )))
                    .await
            }
        }
    }
}
