//! What a worker needs of a store: due runs, signals, deadlines, cancelling and pages.

use std::time::Duration;

use amphi_core::journal::{Ending, News};
use amphi_core::platform::timeout;
use amphi_core::{Agent, Claim, ErrorKind, Flow, Resolution, Result, RunId, agent};
use futures_util::FutureExt;
use futures_util::future::{join, join_all};

use super::fixtures::{info, payer, until};
use crate::contract::Store;
use crate::runs::{RunFilter, Status};

const LONG: Duration = Duration::from_secs(60);

pub async fn check<S: Store>(open: impl AsyncFn() -> (S, S)) {
    a_due_run_is_claimed_once(open().await).await;
    a_sleeping_run_is_due_at_its_time(open().await).await;
    signals_are_kept_in_order(open().await).await;
    input_during_an_attempt_makes_the_run_due(open().await).await;
    a_late_answer_is_refused(open().await).await;
    a_run_is_cancelled_wherever_it_is(open().await).await;
    a_dropped_or_evicted_run_is_due(open().await).await;
    runs_are_listed_in_pages(open().await).await;
}

struct Waiter;

#[agent]
impl Waiter {
    async fn on_workflow(&self, flow: &mut Flow<Self>) -> Result<String> {
        match flow.input().as_str() {
            "sleep" => flow.sleep(Duration::from_secs(3600)).await.map(|()| "slept".into()),
            "signals" => {
                Ok(format!("{} {}", flow.signal::<u8>("n").await?, flow.signal::<u8>("n").await?))
            }
            "ask" => {
                let asked =
                    flow.timeout(Duration::from_secs(1), async |flow| flow.human("Yes?").await);
                Ok(asked.await?.unwrap_or("late".into()))
            }
            "hang" => std::future::pending().await,
            other => Ok(other.into()),
        }
    }
}

fn waiter(store: &impl Store) -> Agent<Waiter> {
    Waiter.into_workflow().journal(store.clone())
}

/// The runs that are due, which are left as they were.
async fn due(store: &impl Store) -> Vec<RunId> {
    let mut ids = Vec::new();
    for run in store.claim_due(&["Waiter".into(), "Agent".into()], &[], 100).await.unwrap().runs {
        run.claim.release(Ending::Interrupted).await.unwrap();
        ids.push(run.id);
    }
    ids
}

async fn a_due_run_is_claimed_once((first, second): (impl Store, impl Store)) {
    let (agent, mut changes) = (waiter(&first), second.changes());
    let ids = join_all((0..20).map(|n| agent.run(n.to_string()).queue().map(Result::unwrap))).await;
    timeout(LONG, changes.wait_for(Some(ids[0])))
        .await
        .expect("another process hears of a queued run");
    agent.clone().name("Other").run("x").queue().await.unwrap();
    assert_eq!(
        agent.run("0").with_id(ids[0]).queue().await.unwrap(),
        ids[0],
        "queueing again does nothing"
    );
    assert_eq!(info(&second, ids[0]).await.status, Status::Queued);

    let names = ["Waiter".to_owned()];
    let (one, other) =
        join(first.claim_due(&names, &ids[..1], 15), second.claim_due(&names, &ids[..1], 15)).await;
    let (one, other) = (one.unwrap().runs, other.unwrap().runs);
    assert!(one.len() <= 15 && other.len() <= 15);
    assert!(
        one.iter()
            .all(|run| run.agent == "Waiter" && run.entries.as_ref().is_ok_and(|it| it.len() == 1))
    );
    let rest = first.claim_due(&names, &ids[..1], 20).await.unwrap().runs;
    let mut taken: Vec<_> =
        one.iter().chain(&rest).map(|run| run.id).chain(other.iter().map(|run| run.id)).collect();
    let mut wanted = ids[1..].to_vec();
    [&mut taken, &mut wanted].into_iter().for_each(|ids| ids.sort());
    assert_eq!(taken, wanted, "each due run of the agent is claimed once, unless it is left out");
    assert_eq!(waiter(&second).resume(ids[0]).await.unwrap().output, "0");
    assert_eq!(crate::outcome::<u8>(&first, ids[0]).await.unwrap(), 0);
}

async fn a_sleeping_run_is_due_at_its_time((first, second): (impl Store, impl Store)) {
    let wait = waiter(&first).run("sleep").await.unwrap_err().waits()[0].clone();
    let run = info(&second, wait.run).await;
    assert_eq!((run.status, run.due_ms), (Status::Waiting, wait.due_ms));
    let found = second.claim_due(&["Waiter".into()], &[], 10).await.unwrap();
    assert!(
        found.runs.is_empty()
            && found.next.is_some_and(|next| (3500..=3600).contains(&next.as_secs()))
    );
    assert!(
        second.update_run(wait.run, Box::new(|state, now| state.due_ms = Some(now))).await.unwrap()
    );
    assert_eq!(
        (info(&first, wait.run).await.status, due(&first).await),
        (Status::Ready, vec![wait.run])
    );
}

async fn signals_are_kept_in_order((first, second): (impl Store, impl Store)) {
    assert!(second.signal_run("unknown".into(), "n", 1).await.is_err());
    let id = waiter(&first).run("signals").queue().await.unwrap();
    second.signal_run(id, "n", 1).await.unwrap();
    assert_eq!(waiter(&first).resume(id).await.unwrap_err().kind(), ErrorKind::Suspended);
    assert_eq!(due(&first).await, []);
    assert!(second.signal_run(id, "n", "two").await.is_err(), "the run waits for a number");
    for value in [2, 3] {
        second.signal_run(id, "n", value).await.unwrap();
    }
    assert_eq!(due(&first).await, [id]);
    assert_eq!(waiter(&first).resume(id).await.unwrap().output, "1 2");
    assert!(second.signal_run(id, "n", 4).await.is_err(), "the run is done");
    assert_eq!(due(&first).await, []);
}

async fn input_during_an_attempt_makes_the_run_due((first, second): (impl Store, impl Store)) {
    let wait =
        payer(&first, |tool| tool.approval(true), false).0.run("Pay.").await.unwrap_err().waits()
            [0]
        .clone();
    let (claim, _) = first.claim(wait.run).await.unwrap();
    second.resolve_wait(&wait.id, Resolution::Approve(None)).await.unwrap();
    assert_eq!(timeout(LONG, claim.news()).await, Some(News::Input));
    assert_eq!(due(&second).await, [], "it has an owner");
    claim.release(Ending::Suspended { due_ms: None }).await.unwrap();
    assert_eq!(due(&second).await, [wait.run]);
}

async fn a_late_answer_is_refused((first, second): (impl Store, impl Store)) {
    let run = waiter(&first).run("ask");
    // On a very slow machine the deadline passes before the run can suspend.
    let Err(suspended) = run.await else { return };
    let wait = suspended.waits()[0].clone();
    until("the deadline makes the run due", async || due(&second).await == [wait.run]).await;
    assert!(second.resolve_wait(&wait.id, Resolution::Answer("yes".into())).await.is_err());
    until("the workflow goes on", async || {
        waiter(&second).resume(wait.run).await.is_ok_and(|it| it.output == "late")
    })
    .await;
}

async fn a_run_is_cancelled_wherever_it_is((first, second): (impl Store, impl Store)) {
    let run = waiter(&first).run("hang");
    let id = run.id();
    let cancel = async {
        until("it runs", async || !second.steps_of(id).await.unwrap().is_empty()).await;
        assert!(second.cancel_run(id, "enough").await.unwrap());
    };
    let (ended, ()) =
        timeout(LONG, join(run.into_future(), cancel)).await.expect("the attempt hears of it");
    assert_eq!(ended.unwrap_err().message(), "enough");
    assert!(!second.cancel_run(id, "again").await.unwrap() && due(&second).await.is_empty());

    let id = waiter(&first).run("signals").await.unwrap_err().waits()[0].run;
    assert!(second.cancel_run(id, "no need").await.unwrap());
    let run = info(&first, id).await;
    assert_eq!(
        (run.status, run.waits, due(&first).await),
        (Status::Cancelled, Vec::new(), vec![id])
    );
    let (claim, _) = first.claim(id).await.unwrap();
    assert_eq!(claim.news().now_or_never(), Some(News::Cancelled("no need".into())));
    claim.release(Ending::Interrupted).await.unwrap();
    assert_eq!(waiter(&first).resume(id).await.unwrap_err().kind(), ErrorKind::Cancelled);
    assert_eq!(due(&first).await, []);
    assert_eq!(second.prune_runs(LONG).await.unwrap(), 0);
    assert_eq!(second.prune_runs(Duration::ZERO).await.unwrap(), 2);
}

async fn a_dropped_or_evicted_run_is_due((first, second): (impl Store, impl Store)) {
    let id = waiter(&first).run("x").queue().await.unwrap();
    let (claim, mut entries) = first.claim(id).await.unwrap();
    let (path, start) = entries.pop_first().unwrap();
    claim.record(path.clone(), start.clone()).await.unwrap();
    assert!(
        second.evict_run(id).await.unwrap() && !second.evict_run("unknown".into()).await.unwrap()
    );
    assert!(claim.record(path, start).await.is_err());
    assert!(
        claim.release(Ending::Done("x".into())).await.is_err(),
        "a former owner cannot end the run"
    );
    assert_eq!(
        (info(&second, id).await.status, due(&second).await),
        (Status::Interrupted, vec![id])
    );

    let (claim, _) = first.claim(id).await.unwrap();
    claim.release(Ending::Failed(amphi_core::Error::other("a \0 in it"))).await.unwrap();
    assert_eq!(
        (info(&second, id).await.detail.as_deref(), due(&second).await),
        (Some("a \0 in it"), vec![])
    );
    assert!(second.retry_run(id).await.unwrap());
    drop(first.claim(id).await.unwrap());
    until("a dropped claim leaves the run due", async || due(&second).await == [id]).await;
}

async fn runs_are_listed_in_pages((first, second): (impl Store, impl Store)) {
    let odd = "O'Neil \\ \0 %";
    for number in 0..9 {
        let run =
            waiter(&first).run(if number % 3 == 0 { "done" } else { "signals" }).context(number);
        let _ = run.tenant(if number < 6 { odd } else { "b" }).await;
    }
    let pages = async |filter: RunFilter| {
        let (mut pages, mut filter) = (Vec::new(), filter.limit(3));
        while let page = second.list_runs(filter.clone()).await.unwrap()
            && let Some(last) = page.last()
        {
            filter = filter.after(last.number);
            pages.push(page.iter().map(|run| run.context.to_string()).collect::<String>());
        }
        pages
    };
    assert_eq!(pages(RunFilter::default()).await, ["012", "345", "678"]);
    assert_eq!(
        pages(RunFilter::default().of_tenant(odd).with_status(Status::Waiting)).await,
        ["124", "5"]
    );
    assert_eq!(pages(RunFilter::default().of_tenant("b").with_waits()).await, ["78"]);
    assert_eq!(
        pages(RunFilter::default().of_agent("Waiter").with_status(Status::Done)).await,
        ["036"]
    );
    assert!(pages(RunFilter::default().with_status(Status::Ready)).await.is_empty());
}
