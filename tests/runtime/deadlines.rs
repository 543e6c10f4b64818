//! Sleeps and deadlines, in memory and across suspensions.

use std::time::{Duration, SystemTime};

use amphi::platform::clock_millis;
use amphi::store::Store;
use amphi::{MemoryJournal, Need, Resolution};
use tokio::time::{Instant, sleep};

use crate::common::*;

#[tokio::test(start_paused = true)]
async fn a_long_sleep_suspends_a_journaled_run_and_a_short_one_does_not() {
    workflow!(Naps(mark) -> (), |flow| {
        flow.sleep(Duration::from_secs(1)).await?;
        flow.act(mark { label: "up".into() }).await?;
        flow.sleep_until(SystemTime::UNIX_EPOCH + Duration::from_millis(clock_millis()) + HOUR).await
    });
    let began = Instant::now();
    Naps.into_workflow().run("go").await.unwrap();
    assert_eq!(began.elapsed().as_secs(), 3601);

    let (agent, trail) = (Naps.into_workflow().journal(MemoryJournal::new()), Trail::default());
    let attempt = || agent.run("go").with_id("r".into()).data(trail.clone());
    let waits = attempt().await.unwrap_err().waits().to_vec();
    assert_eq!((&waits[0].need, waits[0].due_ms), (&Need::Time, Some(clock_millis() + 3_600_000)));
    sleep(HOUR / 2).await;
    assert_eq!(attempt().await.unwrap_err().waits(), waits);
    sleep(HOUR / 2).await;
    attempt().await.unwrap();
    assert_eq!(trail.get(), ["up"]);
}

/// Pay.
#[tool(approval)]
async fn pay(cx: &ToolContext) {
    Trail::of(cx).push("paid");
}

workflow!(Asks(pay) -> String, |flow| {
    let answer = flow.timeout(HOUR, async |flow| flow.human("Yes?").await).await?;
    let paid = flow.timeout(HOUR, async |flow| flow.act(pay {}).await).await?;
    flow.signal::<()>("end").await?;
    Ok(format!("{answer:?} {paid:?}"))
});

#[tokio::test(start_paused = true)]
async fn a_verdict_holds_in_every_later_attempt() {
    for (answers, approves, output) in
        [(true, false, r#"Some("yes") None"#), (false, true, "None Some(())")]
    {
        let (journal, trail, id) = (MemoryJournal::new(), Trail::default(), "r".into());
        let attempt = || {
            Asks.into_workflow().journal(journal.clone()).run("go").with_id(id).data(trail.clone())
        };
        let question = attempt().await.unwrap_err().waits()[0].clone();
        if answers {
            journal.resolve(&question, Resolution::Answer("yes".into())).unwrap();
        }
        // An answer in time counts, however late a worker comes. A later one is refused.
        sleep(2 * HOUR).await;
        assert!(journal.resolve(&question, Resolution::Answer("late".into())).is_err());
        let approval = attempt().await.unwrap_err().waits()[0].clone();
        assert_eq!(journal.open_waits().await.unwrap(), std::slice::from_ref(&approval));
        if approves {
            journal.resolve(&approval, Decision::approve()).unwrap()
        } else {
            sleep(HOUR).await
        }
        attempt().await.unwrap_err();
        sleep(2 * HOUR).await;
        journal.signal_run(id, "end", ()).await.unwrap();
        assert_eq!(
            (&*attempt().await.unwrap().output, trail.get().len()),
            (output, usize::from(approves))
        );
    }
}

#[tokio::test(start_paused = true)]
async fn an_approved_call_does_not_begin_after_its_deadline() {
    workflow!(Pays(pay) -> bool, |flow| { Ok(flow.timeout(HOUR, async |flow| flow.act(pay {}).await).await?.is_some()) });
    let (journal, trail) = (MemoryJournal::new(), Trail::default());
    let agent = Pays.into_workflow().journal(journal.clone());
    let wait = agent.run("go").await.unwrap_err().waits()[0].clone();
    journal.resolve(&wait, Decision::approve()).unwrap();
    sleep(2 * HOUR).await;
    assert!(
        !agent.resume(wait.run).data(trail.clone()).await.unwrap().output && trail.get().is_empty()
    );

    let slow = async |_: std::sync::Arc<amphi::ApprovalRequest>| {
        (sleep(2 * HOUR).await, Decision::approve()).1
    };
    assert!(!Pays.into_workflow().approver(slow).run("go").await.unwrap().output);
}

#[tokio::test(start_paused = true)]
async fn cutting_off_a_side_effect_is_an_unknown_outcome_and_cutting_off_a_read_is_not() {
    /// Never finish reading.
    #[tool(read_only)]
    async fn stare() {
        std::future::pending().await
    }
    workflow!(Cuts(hang, stare) -> (), |flow| {
        assert_eq!(flow.timeout(HOUR, async |flow| flow.act(stare {}).await).await?, None);
        flow.timeout(HOUR, async |flow| flow.act(hang {}).await).await.map(drop)
    });
    let journaled = Cuts.into_workflow().journal(MemoryJournal::new());
    let crashed = journaled.run("go").with_id("crashed".into());
    tokio::time::timeout(HOUR * 3 / 2, crashed).await.unwrap_err();
    sleep(HOUR).await;
    let again = || journaled.run("go").with_id("r".into());
    for run in
        [Cuts.into_workflow().run("go"), again(), again(), journaled.resume("crashed".into())]
    {
        let error = run.await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::OutcomeUnknown);
        assert_has(error, "the deadline passed during `hang`");
    }
}

#[tokio::test(start_paused = true)]
async fn the_earlier_of_two_deadlines_ends_a_wait() {
    workflow!(Nests() -> Vec<Option<Option<()>>>, |flow| {
        flow.map([(1, 2, 3), (2, 1, 3), (3, 2, 1)], 3, async |flow, (outer, inner, nap)| {
            flow.timeout(HOUR * outer, async |flow| flow.timeout(HOUR * inner, async |flow| flow.sleep(HOUR * nap).await).await).await
        }).await
    });
    let verdicts = [None, Some(None), Some(Some(()))];
    assert_eq!(Nests.into_workflow().run("go").await.unwrap().output, verdicts);
    let agent = Nests.into_workflow().journal(MemoryJournal::new());
    let waits = agent.run("go").await.unwrap_err().waits().to_vec();
    assert_eq!(
        waits.iter().map(|wait| wait.due_ms).collect::<Vec<_>>(),
        [Some(clock_millis() + 3_600_000); 3]
    );
    // By now every time has passed, and the verdicts must still be those of a punctual worker.
    sleep(9 * HOUR).await;
    assert_eq!(agent.resume(waits[0].run).await.unwrap().output, verdicts);
}

/// Take two hours.
#[tool(idempotent)]
async fn toil(cx: &ToolContext) {
    sleep(2 * HOUR).await;
    Trail::of(cx).push("toiled");
}

#[tokio::test(start_paused = true)]
async fn an_answer_in_time_counts_although_another_branch_works_past_the_deadline() {
    workflow!(Both(toil) -> Option<String>, |flow| {
        let asks = async |flow: &mut Flow<Self>| flow.timeout(HOUR, async |flow| flow.human("Yes?").await).await;
        Ok(flow.join((asks, async |flow: &mut Flow<Self>| flow.act(toil {}).await)).await?.0)
    });
    for answer in [Some("yes".to_owned()), None] {
        let (journal, trail) = (MemoryJournal::new(), Trail::default());
        let agent = Both.into_workflow().journal(journal.clone());
        let attempt = async || agent.run("go").with_id("r".into()).data(trail.clone()).await;
        let answers = async {
            sleep(HOUR / 2).await;
            let wait = &journal.open_waits().await.unwrap()[0];
            answer
                .iter()
                .for_each(|it| journal.resolve(wait, Resolution::Answer(it.clone())).unwrap());
        };
        let first = tokio::join!(attempt(), answers).0.unwrap_err();
        assert_eq!(first.kind(), ErrorKind::Suspended);
        assert_eq!((attempt().await.unwrap().output, trail.get()), (answer, vec!["toiled".into()]));
    }
}
