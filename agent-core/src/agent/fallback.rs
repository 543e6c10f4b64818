//! From a workflow to its agent: recovering one step, and taking over the run.

use std::pin::pin;
use std::sync::Arc;

use serde_json::{Value, json};

use super::definition::{Definition, Flow, Handover, Steps, Think};
use super::examiner::Accepted;
use super::failure::{Case, FailedStep};
use super::human::ask_person;
use super::recovery::Ruling;
use super::stand_in::{fix_brief, standing_in};
use super::work_log::MOST_LINES;
use crate::conversation::{Recovered, validate};
use crate::engine::{OnExit, Stop, StopReason, abandonable};
use crate::steps::{Proposal, record, screen_answer, unreadable_rewrite};
use crate::values::{
    Answer, BoxFuture, Decision, Error, ErrorKind, Event, Message, Mode, Result, Role, State,
    ToolCall, Trigger, lock,
};

/// Runs the body that `mode` starts with, and `on_agent` if the workflow then hands over.
pub(super) async fn run_body<A: Definition>(cx: &mut Think<A>, mode: Mode) -> Result<A::Output> {
    let output = if A::outline().has_workflow && mode != Mode::Agent {
        let work: BoxFuture<'_, _> = Box::pin(run_workflow(cx));
        work.await
    } else {
        agent_body(cx).await
    }?;
    // What the conversation ends with has been screened, and an answer that code wrote has not.
    let said =
        cx.messages().last().filter(|last| last.role() == Role::Assistant).map(Message::text);
    let is_guarded = !cx.scope.rules.guardrails.output.is_empty();
    let answer = is_guarded.then(|| A::answer_text(&output)).flatten();
    let Some(answer) = answer.filter(|answer| said.as_deref() != Some(answer)) else {
        return Ok(output);
    };
    match screen_answer(&cx.scope, answer.clone()).await? {
        screened if screened == answer => Ok(output),
        screened => A::reread_answer(&Message::assistant(screened)).ok_or_else(unreadable_rewrite),
    }
}

async fn run_workflow<A: Definition>(cx: &mut Think<A>) -> Result<A::Output> {
    let (this, handover) = (cx.steps.this.clone(), Arc::new(Stop::default()));
    let mut record = cx.fresh(cx.scope.clone(), cx.goal.clone());
    std::mem::swap(&mut record.state, &mut cx.state);
    let history = cx.messages().split_last().map(|(_, before)| before.into()).unwrap_or_default();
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
    let known = match A::knowledge_text(&this, &cx.steps.record) {
        Some(knowledge) => {
            let at = cx.scope.child();
            let recorded: BoxFuture<'_, _> = Box::pin(record(&at, "knowledge", knowledge));
            Some(recorded.await?)
        }
        None => None,
    };
    known.into_iter().for_each(|text| cx.conversation.request.add_instructions(text));
    A::agent_body(&this, cx).ok_or_else(|| A::outline().lacks("on_agent"))?.await
}

async fn take_over<A: Definition>(cx: &mut Think<A>, handover: Handover) -> Result<A::Output> {
    let log = cx.work_log.clone().unwrap_or_default();
    let is_forced = matches!(handover, Handover::Forced(_));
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
    let (done, _) = log.latest(MOST_LINES);
    let brief = format!(
        "{lead}\n\nThese steps have already happened. Do not repeat any that succeeded:\n{done}"
    );
    let brief = fix_brief(&cx.scope, brief).await;
    cx.goal = Message::user(format!("{}\n\n{brief}", cx.goal()));
    cx.run().handle().0.inbox.take_read_elsewhere().into_iter().for_each(|message| cx.say(message));
    cx.conversation.instruct(brief);
    let output = agent_body(cx).await?;
    if is_forced && (A::outline().asks_people || lock(&log.0).has_asked_person) {
        confirm(cx, A::answer_text(&output)).await?;
    }
    Ok(output)
}

/// The workflow may have been about to ask a person before it answered, so a takeover must too.
async fn confirm<A: Definition>(cx: &mut Think<A>, answer: Option<String>) -> Result<()> {
    let answer =
        answer.or_else(|| Some(cx.messages().last()?.text().into_owned())).unwrap_or_default();
    // The session keeps the answer however this ends, so a later turn must know that it was not given.
    let answered = cx.messages().len();
    cx.conversation.instruct("A person did not accept that answer, and it was not sent.");
    let question = "The workflow failed, and an agent answered in its place.";
    let decision = if A::outline().human_channels.is_empty() && cx.scope.rules.approver.is_some() {
        let arguments = json!({ "answer": answer });
        let call =
            ToolCall { id: "takeover".into(), ..ToolCall::new("give_answer", arguments.clone()) };
        Proposal { call: &call, arguments: &arguments, schema: &Value::Null }
            .ask_to_begin(&cx.scope, question.into())
            .await?
    } else {
        let prompt = format!("{question} Use this answer? (yes or no)\n{answer}");
        let said = ask_person(&*cx.steps.this, &cx.steps.scope, None, &prompt).await?;
        let is_yes = ["yes", "y"]
            .iter()
            .any(|yes| said.trim().trim_end_matches(['.', '!']).eq_ignore_ascii_case(yes));
        if is_yes { Decision::approve() } else { Decision::deny(said) }
    };
    let Decision::Deny { reason } = decision else {
        cx.conversation.truncate(answered);
        return Ok(());
    };
    Err(Error::new(
        ErrorKind::Denied,
        format!("the agent's answer in the workflow's place was not accepted: {reason}"),
    ))
}

impl<A: Definition> Steps<A> {
    /// Tells the machine that a step of the workflow has succeeded.
    pub(super) fn succeed(&self) {
        self.handover.as_ref().inspect(|_| _ = self.scope.fire(Trigger::StepSucceeded));
    }

    /// Ends the workflow, by never returning.
    pub(super) async fn leave<Never>(&mut self, why: Handover) -> Never {
        self.scope.close();
        self.handover.as_ref().expect("only a workflow is left").exit(why).await
    }

    /// Gives a value in place of the failed step's, or its error, or leaves the workflow for good.
    pub(super) async fn recover<T: Answer>(&mut self, failed: FailedStep) -> Result<T> {
        let (scope, outline) = (self.scope.clone(), A::outline());
        let is_recoverable =
            failed.error.kind().is_recoverable() && lock(scope.machine()).recovers();
        if !is_recoverable || self.handover.is_none() {
            return Err(failed.error);
        }
        let (free, log) = (outline.free_in_fallback, self.work_log.clone().unwrap_or_default());
        let is_free = !self.scope.rules.is_fallback
            && failed.call.as_ref().is_some_and(|call| free.contains(&&*call.name));
        // A takeover that needs no recovery goes on at this position, so it is not yet taken.
        let at = standing_in(&self.scope.upcoming(), free);
        let case = Case::new::<T>(failed, at, self.setup.clone(), self.goal.clone(), &log, is_free);
        let (FailedStep { step, error, .. }, summary) = (&case.failed, case.summary());
        let agent = case.setup.config.name.as_deref().unwrap_or(outline.name);

        let by_recipe = case.try_recipes(agent).await;
        if by_recipe.is_none() && scope.fire(Trigger::StepFailed) == State::Agent {
            return self.leave(Handover::Forced(summary)).await;
        }
        self.scope.child();
        let trigger = if by_recipe.is_some() { Trigger::StepSucceeded } else { Trigger::Return };
        let recovering = OnExit { at: &scope, trigger };
        case.at.emit(|meta| Event::RecoveryStarted {
            meta,
            failed: step.clone(),
            error: error.clone(),
        });
        let ruling = match by_recipe {
            Some(accepted) => Ruling::Resolved(accepted),
            None => abandonable(&case.at, Box::pin(self.ask_agent(&case, agent))).await,
        };
        let finished = |result, evidence, recipe| {
            case.at.emit(|meta| Event::RecoveryFinished {
                meta,
                failed: step.clone(),
                result,
                evidence,
                recipe,
            });
        };
        match ruling {
            Ruling::Resolved(Accepted { value, evidence, recipe }) => {
                let mut decoded = T::decode(&value).map_err(Error::other);
                if let (Ok(answer), None) = (&mut decoded, &case.failed.call)
                    && let Err(denial) =
                        validate(&scope, &case.setup.config.validators, answer).await
                {
                    finished(Err(denial.clone()), Vec::new(), None);
                    recovering.leave_by(trigger);
                    return Err(denial.with_context(format_args!("{summary}; it was recovered")));
                }
                let (step, name, error) = (step.clone(), case.name().to_owned(), error.clone());
                log.add(
                    &format!("An agent supplied the result of the failed `{name}`: {value}"),
                    None,
                );
                finished(Ok(value.clone()), evidence.clone(), recipe.clone());
                lock(&log.0).recovered.push(Recovered {
                    step,
                    name,
                    error,
                    value,
                    evidence,
                    recipe,
                });
                recovering.leave_by(trigger);
                decoded
            }
            Ruling::Denied(denial) => {
                finished(Err(denial.clone()), Vec::new(), None);
                recovering.leave_by(trigger);
                Err(denial.with_context(format_args!(
                    "{summary}; the agent's value for it was not accepted"
                )))
            }
            Ruling::Failed(error) => {
                finished(Err(error.clone()), Vec::new(), None);
                recovering.leave_by(trigger);
                Err(error)
            }
            Ruling::GaveUp(reason) | Ruling::Unproven(_, reason) => {
                finished(Err(Error::other(reason.clone())), Vec::new(), None);
                recovering.leave_by(Trigger::GiveUp);
                self.leave(Handover::Forced(format!(
                    "{summary}\nAn attempt to recover it was given up: {reason}"
                )))
                .await
            }
        }
    }

    /// Runs `on_agent` on the failure, and puts a value that it cannot prove to a person.
    async fn ask_agent(&mut self, case: &Case, agent: &str) -> Ruling {
        let (recovery, brief) = (Arc::new(case.recovery()), case.brief().await);
        let mut cx = Think::nested(self, case.at.clone(), brief, Some(recovery.clone()));
        let gives_up = |kind| {
            matches!(kind, ErrorKind::TurnLimit | ErrorKind::InvalidOutput | ErrorKind::Truncated)
                || matches!(kind, ErrorKind::MalformedCall | ErrorKind::RepeatedCall)
        };
        let ended = recovery.stop.watch(pin!(agent_body(&mut cx))).await.map(|result| result.err());
        let unproven = lock(&recovery.unproven).take();
        match (ended, unproven) {
            // It ends this branch or agent. One around it sees that as any other failure of a nested agent.
            (Ok(Some(error)), _) if !gives_up(error.kind()) => {
                let error =
                    error.with_context(format_args!("{}; so did its recovery", case.summary()));
                match case.at.branch() {
                    Some(_) => Ruling::Failed(error),
                    None => case.at.run.handle().0.stop.exit(StopReason::Error(error)).await,
                }
            }
            (Err(Ruling::Unproven(value, reason)), _) | (Ok(_), Some((value, reason))) => {
                case.ask_about(value, reason).await
            }
            (Err(Ruling::Resolved(accepted)), _) => {
                (case.teach(agent, &accepted).await, Ruling::Resolved(accepted)).1
            }
            (Err(ruling), _) => ruling,
            (Ok(_), None) => Ruling::GaveUp("it ended without a result".into()),
        }
    }
}
