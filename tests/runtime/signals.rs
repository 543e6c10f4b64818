//! Signals, from a handle and from a store.

use std::time::Duration;

use amphi::store::Store;
use amphi::{MemoryJournal, Need};
use tokio::time::sleep;

use crate::common::*;

#[derive(Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
struct Paid {
    #[schemars(range(min = 1))]
    cents: u32,
}

workflow!(Collects() -> Vec<u32>, |flow| {
    let mut amounts = Vec::new();
    while let Some(Paid { cents }) = flow.timeout(HOUR, async |flow| flow.signal("paid").await).await? {
        amounts.push(cents);
    }
    Ok(amounts)
});

#[tokio::test(start_paused = true)]
async fn without_a_journal_early_and_late_signals_arrive_in_order_and_misfits_are_passed_over() {
    let run = Collects.into_workflow().run("go");
    let handle = run.handle();
    handle.signal("paid", Paid { cents: 1 }).unwrap();
    handle.signal("paid", Paid { cents: 0 }).unwrap();
    handle.signal("other", Paid { cents: 9 }).unwrap();
    let later = async {
        sleep(HOUR / 2).await;
        (2..5).for_each(|cents| handle.signal("paid", Paid { cents }).unwrap());
    };
    let ((events, outcome), ()) = tokio::join!(collect(run), later);
    assert_eq!(outcome.unwrap().output, [1, 2, 3, 4]);
    let refusal = events.iter().find_map(|event| {
        if let Event::SignalReceived { result: Err(why), .. } = event { Some(why) } else { None }
    });
    assert_has(refusal.unwrap(), "must be at least 1");
    assert_eq!(handle.signal("paid", 1).unwrap_err().kind(), ErrorKind::Conflict);
    assert_eq!(handle.signal("", 1).unwrap_err().kind(), ErrorKind::Config);
}

#[tokio::test(start_paused = true)]
async fn each_stored_signal_is_read_once_and_counts_only_if_it_came_in_time() {
    let (journal, id) = (MemoryJournal::new(), "r".into());
    let attempt = || Collects.into_workflow().journal(journal.clone()).run("go").with_id(id);
    attempt().queue().await.unwrap();
    journal.signal_run(id, "paid", "too early to be checked").await.unwrap();
    let error = attempt().await.unwrap_err();
    assert!(
        matches!(&error.waits()[0].need, Need::Signal { passed_over: Some(why), .. } if why.contains("expected object"))
    );
    for cents in [1, 2] {
        journal.signal_run(id, "paid", Paid { cents }).await.unwrap();
        attempt().await.unwrap_err();
    }
    journal.signal_run(id, "paid", Paid { cents: 3 }).await.unwrap();
    sleep(2 * HOUR).await;
    attempt().await.unwrap_err();
    sleep(2 * HOUR).await;
    journal.signal_run(id, "paid", Paid { cents: 4 }).await.unwrap();
    for _ in 0..2 {
        assert_eq!(attempt().await.unwrap().output, [1, 2, 3]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_signal_that_a_handle_took_outlives_the_attempt() {
    workflow!(Both() -> u8, |flow| {
        flow.signal::<()>("first").await?;
        flow.signal("second").await
    });
    let (journal, id) = (MemoryJournal::new(), "r".into());
    let agent = Both.into_workflow().journal(journal.clone());
    let run = agent.run("go").with_id(id);
    run.handle().signal("second", 2).unwrap();
    run.await.unwrap_err();
    journal.signal_run(id, "first", ()).await.unwrap();
    assert_eq!(agent.resume(id).await.unwrap().output, 2);
}

#[tokio::test(start_paused = true)]
async fn a_busy_branch_does_not_keep_a_signal_from_the_one_that_waits() {
    workflow!(Polls(add) -> u8, |flow| {
        let busy = async |flow: &mut Flow<Self>| {
            for _ in 0..100 {
                flow.sleep(Duration::from_secs(1)).await?;
            }
            Ok(())
        };
        Ok(flow.join((busy, async |flow: &mut Flow<Self>| flow.signal("n").await)).await?.1)
    });
    let (journal, id, began) = (MemoryJournal::new(), "r".into(), tokio::time::Instant::now());
    let agent = Polls.into_workflow().journal(journal.clone());
    let send = async {
        sleep(Duration::from_millis(2500)).await;
        journal.signal_run(id, "n", 7).await.unwrap();
    };
    let (first, ()) = tokio::join!(agent.run("go").with_id(id).into_future(), send);
    assert_eq!((first.unwrap_err().kind(), began.elapsed().as_secs()), (ErrorKind::Suspended, 3));
    assert_eq!(agent.resume(id).await.unwrap().output, 7);
}

#[tokio::test]
async fn a_queued_run_keeps_its_history_session_and_tenant() {
    let (journal, model) = (MemoryJournal::new(), ScriptedModel::new(["one", "two"]));
    let agent = Agent::new(&model).journal(journal.clone()).sessions(journal.clone()).before_model(
        |cx, request| {
            request.set_instructions(cx.tenant().unwrap_or("nobody"));
        },
    );
    let id = agent
        .run("second")
        .history([Message::user("given")])
        .session("s")
        .tenant("acme")
        .queue()
        .await
        .unwrap();
    agent.run("first").session("s").await.unwrap();
    assert_has(agent.resume(id).tenant("other").await.unwrap_err(), "is not of this tenant");
    assert_has(agent.run("changed").with_id(id).queue().await.unwrap_err(), "differs");
    assert_eq!(
        texts(&agent.resume(id).await.unwrap().messages),
        ["first", "one", "given", "second", "two"]
    );
    assert_eq!(model.requests()[1].instructions(), "acme");
}
