//! What must hold once a run is over.

use amphi::prelude::*;
use amphi::store::Store;
use amphi::testing::check_history;
use amphi::{ErrorKind, SessionStore};

use crate::case::{Call, Case, Feature, Op};
use crate::driver::{Application, SESSION};
use crate::world::World;

fn require(holds: bool, finding: impl FnOnce() -> String) -> Result<(), String> {
    if holds { Ok(()) } else { Err(finding()) }
}

/// `outcome` is `None` for a run that was cancelled.
pub async fn check(application: &mut Application, outcome: Option<Outcome>) -> Result<(), String> {
    let world = application.world.clone();
    no_effect_twice_or_without_leave(&world)?;
    if let Some(outcome) = &outcome {
        no_effect_is_lost(&world, outcome)?;
        no_signal_is_taken_twice(&world, outcome)?;
        let (counted, made) = (outcome.usage.model_calls, world.facts().model_calls);
        require(counted <= made && outcome.usage.output == counted, || {
            format!("{made} replies, but {:?}", outcome.usage)
        })?;
        require(
            !world.case.faults.is_empty() || has_timeouts(&world.case) || counted == made,
            || format!("{counted} of {made} replies were counted"),
        )?;
    }
    the_ending_is_final(application, outcome.as_ref()).await?;
    application.other_run().await?;
    no_message_is_lost(application, outcome.as_ref()).await?;
    let waits = world.store.open_waits().await.unwrap();
    require(waits.is_empty(), || format!("a run that is over still waits: {waits:?}"))
}

fn has_timeouts(case: &Case) -> bool {
    case.ops().any(|op| matches!(op, Op::Timeout(..) | Op::Deadline(..)))
}

fn all_calls(case: &Case) -> Vec<Call> {
    case.ops().filter_map(direct).chain(case.scripts.iter().flatten().flatten().copied()).collect()
}

fn direct(op: &Op) -> Option<Call> {
    match *op {
        Op::Act(call) => Some(call),
        Op::Flaky { id, .. } => Some(Call::Idempotent(id)),
        _ => None,
    }
}

fn no_signal_is_taken_twice(world: &World, outcome: &Outcome) -> Result<(), String> {
    let numbers = outcome.output.split('<').filter_map(|it| it.split_once('>')?.0.parse().ok());
    let (mut seen, sent) = (std::collections::HashSet::new(), world.facts().signals);
    require({ numbers }.all(|number: u32| number <= sent && seen.insert(number)), || {
        format!("of {sent} signals, the run took {}", outcome.output)
    })
}

fn no_effect_twice_or_without_leave(world: &World) -> Result<(), String> {
    let (facts, calls) = (world.facts(), all_calls(&world.case));
    for (&id, keys) in &facts.effects {
        let may_repeat =
            calls.contains(&Call::Idempotent(id)) && keys.iter().all(|key| *key == keys[0]);
        require(keys.len() == 1 || may_repeat, || format!("effect {id} ran under {keys:?}"))?;
        let has_leave = facts.approved.contains(&id) || !calls.contains(&Call::Gated(id));
        require(has_leave, || format!("effect {id} ran without approval"))?;
    }
    Ok(())
}

/// Every effect that no timeout, denial, takeover or nested agent's outage excuses has happened.
fn no_effect_is_lost(world: &World, outcome: &Outcome) -> Result<(), String> {
    let (case, facts) = (&world.case, world.facts());
    let script = |index: usize| case.scripts[index].concat();
    let mut due = if case.workflow.is_empty() { script(0) } else { Vec::new() };
    let mut ops: Vec<_> = case.workflow.iter().take_while(|op| !op.gives_up()).collect();
    while let Some(op) = ops.pop() {
        match op {
            Op::ActAll(ids) => due.extend(ids.iter().copied().map(Call::Effect)),
            Op::EnterAgent(index) => due.extend(script(*index)),
            _ => due.extend(direct(op)),
        }
        ops.extend(op.in_branches());
    }
    let gives_up = case.workflow.iter().any(Op::gives_up);
    require(outcome.took_over == gives_up, || format!("took over: {}", outcome.took_over))?;
    while let Some(call) = due.pop() {
        match call {
            Call::Nested { script: index, .. }
                if !facts.has_failed_request && facts.failed_writes == 0 =>
            {
                due.extend(script(index))
            }
            Call::Gated(id) if id % 2 == 1 => {}
            Call::Effect(id) | Call::Idempotent(id) | Call::Gated(id) => {
                require(facts.effects.contains_key(&id), || format!("effect {id} never ran"))?
            }
            _ => {}
        }
    }
    Ok(())
}

/// Resuming a run that is over gives the same ending, and does nothing.
async fn the_ending_is_final(
    application: &mut Application,
    outcome: Option<&Outcome>,
) -> Result<(), String> {
    let world = application.world.clone();
    let work = || {
        Some(world.facts())
            .map(|facts| (facts.effects.clone(), facts.reads.clone(), facts.model_calls))
    };
    let before = work();
    let again = application
        .attempt()
        .await?
        .unwrap()
        .map(|again| again.output)
        .map_err(|error| (error.kind(), error));
    let is_same = match (&again, outcome) {
        (Ok(again), Some(outcome)) => *again == outcome.output,
        (again, outcome) => outcome.is_none() && matches!(again, Err((ErrorKind::Cancelled, _))),
    };
    require(is_same && work() == before, || {
        format!("a run that was over went on, and gave {again:?}")
    })
}

async fn no_message_is_lost(
    application: &Application,
    outcome: Option<&Outcome>,
) -> Result<(), String> {
    let world = &application.world;
    let stored = world.store.load(SESSION).await.unwrap().messages;
    check_history(&stored).map_err(|why| format!("{why}: {stored:?}"))?;
    let count = |messages: &[Message], text: &str| {
        messages.iter().filter(|message| message.text() == text).count()
    };
    let has_session = world.case.has(Feature::Session);
    let mut once: Vec<_> =
        (1..=application.other_runs).map(|number| format!("answer: other {number}")).collect();
    if outcome.is_some() && has_session {
        once.push(application.input().into());
    }
    for text in &once {
        require(count(&stored, text) == 1, || format!("{text:?} is not once in {stored:?}"))?;
    }
    let Some(outcome) = outcome else {
        // Whatever a cancelled agent has done, its session must tell the next run.
        let calls: Vec<_> = stored
            .iter()
            .flat_map(Message::tool_calls)
            .map(|call| call.parse_arguments().unwrap()["id"].as_u64())
            .collect();
        let own = if has_session && world.case.workflow.is_empty() {
            world.case.scripts[0].concat()
        } else {
            Vec::new()
        };
        let facts = world.facts();
        let is_untold = |call: &&Call| matches!(call, Call::Effect(id) if facts.effects.contains_key(id) && !calls.contains(&Some((*id).into())));
        return own
            .iter()
            .find(is_untold)
            .map_or(Ok(()), |call| Err(format!("{call:?} is not in {stored:?}")));
    };
    for text in application.mail.iter().chain([&outcome.output]) {
        require(count(&outcome.messages, text) > 0, || {
            format!("{text:?} is not in the outcome {:?}", outcome.messages)
        })?;
        require(!has_session || count(&stored, text) > 0, || {
            format!("{text:?} is not in {stored:?}")
        })?;
    }
    Ok(())
}
