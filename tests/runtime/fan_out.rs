//! Branches of a workflow.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use amphi::{MemoryJournal, Need, Resolution, State, Unit};
use tokio::time::sleep;

use crate::common::*;

#[derive(Default)]
struct Load(AtomicUsize, AtomicUsize);

/// Work for this many milliseconds.
#[tool]
async fn toil(millis: u64, cx: &ToolContext) -> u64 {
    let load = cx.shared_data::<Load>();
    load.1.fetch_max(load.0.fetch_add(1, SeqCst) + 1, SeqCst);
    sleep(Duration::from_millis(millis)).await;
    load.0.fetch_sub(1, SeqCst);
    Trail::of(cx).push(millis);
    millis
}

fn most_at_once<A: amphi::Definition>(flow: &Flow<A>) -> usize {
    flow.run().shared_data::<Load>().1.load(SeqCst)
}

#[tokio::test(start_paused = true)]
async fn results_are_in_order_and_the_bound_holds() {
    workflow!(Many(toil) -> (Vec<u64>, usize), |flow| {
        let (times, extra) = (vec![30, 10, 50, 20, 40], 1);
        let done = flow.map(&times, 3, async |flow, millis| flow.act(toil { millis: millis + extra }).await).await?;
        assert_eq!(flow.map(0..0, 3, async |_, item| Ok(item)).await?, [0; 0]);
        assert_eq!(flow.map([1], 0, async |_, item| Ok(item)).await.unwrap_err().kind(), ErrorKind::Config);
        Ok((done, most_at_once(flow)))
    });
    let outcome = tokio::spawn(Many.into_workflow().run("go").into_future()).await.unwrap();
    assert_eq!(outcome.unwrap().output, (vec![31, 11, 51, 21, 41], 3));
}

#[tokio::test(start_paused = true)]
async fn a_branch_that_waits_lets_the_others_finish_and_keeps_its_place() {
    workflow!(Asks(toil) -> (Vec<String>, usize), |flow| {
        let each = async |flow: &mut Flow<Self>, item: u64| {
            let answer = if item < 4 { flow.human(format!("{item}?")).await? } else { "-".into() };
            // No step is under way here, and still the run must not suspend.
            sleep(Duration::from_millis(5)).await;
            Ok(format!("{answer}{}", flow.act(toil { millis: 10 - item }).await?))
        };
        Ok((flow.map(0..6, 2, each).await?, most_at_once(flow)))
    });
    let (journal, trail) = (MemoryJournal::new(), Trail::default());
    let attempt = || {
        Asks.into_workflow()
            .journal(journal.clone())
            .run("go")
            .with_id("r".into())
            .data(trail.clone())
    };
    let waits = attempt().await.unwrap_err().waits().to_vec();
    assert_eq!((waits.len(), trail.get()), (4, vec!["5".into(), "6".into()]));
    journal.resolve(&waits[3], Resolution::Answer("d".into())).unwrap();
    assert_eq!(attempt().await.unwrap_err().waits(), &waits[..3]);
    for (wait, answer) in waits.iter().zip(["a", "b", "c"]) {
        journal.resolve(wait, Resolution::Answer(answer.into())).unwrap();
    }
    let (answers, most) = attempt().await.unwrap().output;
    assert_eq!((answers.join(" "), most, trail.get().len()), ("a10 b9 c8 d7 -6 -5".into(), 2, 6));
}

#[tokio::test(start_paused = true)]
async fn a_branch_that_wakes_waits_for_room() {
    workflow!(Wakes(toil) -> usize, |flow| {
        flow.map(0..3, 1, async |flow, item| {
            if item < 2 {
                flow.sleep(Duration::from_secs(10)).await?;
            }
            flow.act(toil { millis: 60_000 }).await
        }).await?;
        Ok(most_at_once(flow))
    });
    assert_eq!(
        Wakes.into_workflow().journal(MemoryJournal::new()).run("go").await.unwrap().output,
        1
    );
}

// It fails the first time for an odd gauge.
/// Read a level.
#[tool(read_only)]
async fn gauge(id: u64, cx: &ToolContext) -> Result<u64, String> {
    let (trail, line) = (Trail::of(cx), format!("gauge {id}"));
    let is_first = !trail.get().contains(&line);
    trail.push(line);
    sleep(Duration::from_millis(20 - id)).await;
    if id % 2 == 1 && is_first {
        Err(format!("the level of gauge {id} has moved, and now says {}", id * 11))
    } else {
        Ok(id)
    }
}

#[tokio::test(start_paused = true)]
async fn every_branch_ends_before_the_first_error_and_a_resume_tries_only_the_failures() {
    workflow!(Reads(gauge, mark) -> Vec<u64>, |flow| {
        flow.map(1..5, 4, async |flow, id| {
            let level = flow.act(gauge { id }).await?;
            flow.act(mark { label: format!("done {id}") }).await.map(|_| level)
        }).await
    });
    let (agent, trail) = (Reads.into_workflow().journal(MemoryJournal::new()), Trail::default());
    let attempt = || agent.run("go").with_id("r".into()).data(trail.clone());
    assert_has(attempt().await.unwrap_err(), "gauge 1 has moved");
    assert_eq!(trail.get()[4..], ["done 4", "done 2"]);
    assert_eq!(attempt().await.unwrap().output, [1, 2, 3, 4]);
    assert_eq!(trail.get()[6..], ["gauge 1", "gauge 3", "done 3", "done 1"]);
}

struct Heals;

#[agent(tools(gauge, mark))]
impl Heals {
    async fn on_agent(&self, cx: &mut Think<Self>) -> Result<String> {
        cx.think(Unit::new("")).await
    }

    async fn on_workflow(&self, flow: &mut Flow<Self>) -> Result<String> {
        let levels = flow.map([1, 3, 5, 2], 4, async |flow, id| {
            let level = flow.act(gauge { id }).await?;
            flow.act(mark { label: format!("done {id}") }).await.map(|_| level)
        });
        Ok(format!("{:?}", levels.await?))
    }
}

/// Recovers each gauge but `unknown`, and answers a takeover with its brief.
fn reader(unknown: u64) -> Model {
    answering(move |request| {
        let brief = request.messages.last().unwrap().text().into_owned();
        let id =
            (1..9).filter(|id| brief.contains(&format!("gauge {id} has"))).collect::<Vec<u64>>();
        match (request.tools().get("resolve_step"), &id[..]) {
            (None, _) => brief.into(),
            (_, [id]) if *id != unknown => Reply::call("resolve_step", json!({"value": id * 11})),
            (_, [_]) => Reply::call("give_up", json!({"reason": "no idea"})),
            _ => panic!("a recovery saw another branch: {:?}", request.messages),
        }
    })
}

#[tokio::test(start_paused = true)]
async fn each_branch_recovers_by_itself_and_sees_only_its_own_steps() {
    let (events, outcome) = collect(Heals.into_agent(reader(0)).run("go")).await;
    let outcome = outcome.unwrap();
    assert_eq!(outcome.output, "[11, 33, 55, 2]");
    assert_eq!(
        outcome.recovered.iter().map(|it| it.value.clone()).collect::<Vec<_>>(),
        [11, 33, 55]
    );
    assert_eq!((states(&events), kinds(&events, "transition").len()), (vec![State::Done], 7));
}

#[tokio::test(start_paused = true)]
async fn a_takeover_waits_for_the_other_branches_and_is_told_of_them() {
    let outcome = Heals.into_agent(reader(5)).run("go").await.unwrap();
    assert!(outcome.took_over);
    for done in ["marked done 1", "marked done 3", "marked done 2"] {
        assert_has(&outcome.output, done);
    }
}

#[tokio::test(start_paused = true)]
async fn a_tuple_mixes_models_tools_people_and_agents() {
    struct Mixed;
    #[agent(tools(toil, gauge))]
    impl Mixed {
        async fn on_agent(&self, cx: &mut Think<Self>) -> Result<String> {
            cx.think(Unit::new("")).await
        }

        async fn on_workflow(&self, flow: &mut Flow<Self>) -> Result<String> {
            let topic = flow.input().clone();
            let (said, answer, (level, missing), found): (String, _, _, _) = flow
                .join((
                    async |flow: &mut Flow<Self>| flow.llm(&topic).await,
                    async |flow: &mut Flow<Self>| flow.human("Yes?").await,
                    async |flow: &mut Flow<Self>| {
                        flow.try_act_all((gauge { id: 2 }, gauge { id: 1 })).await
                    },
                    async |flow: &mut Flow<Self>| flow.enter_agent("look").await,
                ))
                .await?;
            Ok(format!("{said} {answer} {} {} {found}", level?, missing.is_err()))
        }
    }
    let journal = MemoryJournal::new();
    let agent = Mixed
        .into_agent(answering(|it| it.messages[it.messages.len() - 1].text().to_uppercase().into()))
        .journal(journal.clone());
    let wait = agent.run("go").await.unwrap_err().waits()[0].clone();
    assert!(matches!(wait.need, Need::Answer { .. }));
    journal.resolve(&wait, Resolution::Answer("yes".into())).unwrap();
    let outcome = agent.resume(wait.run).await.unwrap();
    assert_eq!((&*outcome.output, outcome.usage.model_calls), ("GO yes 2 true LOOK", 2));
}

#[tokio::test(start_paused = true)]
async fn limits_and_a_cancel_reach_every_branch() {
    struct Talks;
    #[agent(tools(toil))]
    impl Talks {
        async fn on_workflow(&self, flow: &mut Flow<Self>) -> Result<Vec<String>> {
            flow.map(0..20, 2, async |flow, _| {
                flow.act(toil { millis: 100 }).await?;
                flow.llm("Talk.").await
            })
            .await
        }
    }
    let agent = Talks.into_agent(answering(|_| Reply::text("so").usage(10, 0)));
    let error = agent.clone().token_limit(30).run("go").await.unwrap_err();
    assert_eq!((error.kind(), error.usage().model_calls), (ErrorKind::TokenLimit, 3));
    let trail = Trail::default();
    let error = agent
        .clone()
        .time_limit(Duration::from_millis(250))
        .run("go")
        .data(trail.clone())
        .await
        .unwrap_err();
    assert_eq!((error.kind(), trail.get().len()), (ErrorKind::TimeLimit, 4));
    let error = cancel_at(agent.run("go"), "tool_completed").await.unwrap_err();
    assert!(
        error.kind() == ErrorKind::Cancelled && error.usage().tool_calls <= 3,
        "{:?}",
        error.usage()
    );
}

#[tokio::test(start_paused = true)]
async fn a_run_that_is_told_to_suspend_finishes_its_calls_and_begins_none() {
    workflow!(Long(toil) -> usize, |flow| {
        Ok(flow.map(1..6, 2, async |flow, millis| flow.act(toil { millis }).await).await?.len())
    });
    let (agent, trail) = (Long.into_workflow().journal(MemoryJournal::new()), Trail::default());
    let run = agent.run("go").data(trail.clone());
    let handle = run.handle();
    let error = run
        .on_event(move |event| _ = (kind(event) == "tool_completed").then(|| handle.suspend()))
        .await
        .unwrap_err();
    assert_eq!((error.kind(), trail.get()), (ErrorKind::Suspended, vec!["1".into(), "2".into()]));
    assert_eq!(agent.resume(error.waits()[0].run).data(trail.clone()).await.unwrap().output, 5);
    assert_eq!(trail.get(), ["1", "2", "3", "4", "5"]);
}
