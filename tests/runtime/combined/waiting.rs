//! Deadlines, signals and retries across resumes.

use super::*;

#[tokio::test(start_paused = true)]
async fn a_signal_that_was_read_inside_a_late_timeout_is_not_read_again() {
    workflow!(Reads() -> u8, |flow| {
        flow.timeout(HOUR, async |flow| {
            flow.signal::<u8>("n").await?;
            flow.signal::<u8>("never").await
        })
        .await?;
        flow.sleep(HOUR).await?;
        flow.signal("n").await
    });
    let (store, id) = (MemoryJournal::new(), "r".into());
    let agent = Reads.into_workflow().journal(store.clone());
    agent.run("go").with_id(id).queue().await.unwrap();
    for n in [1, 2] {
        store.signal_run(id, "n", n).await.unwrap();
    }
    for _ in 0..2 {
        agent.resume(id).await.unwrap_err();
        sleep(2 * HOUR).await;
    }
    assert_eq!(agent.resume(id).await.unwrap().output, 2);
}

#[tokio::test(start_paused = true)]
async fn tokens_spent_inside_a_late_timeout_count_after_a_resume() {
    struct Spends;
    #[agent]
    impl Spends {
        async fn on_workflow(&self, flow: &mut Flow<Self>) -> Result<u8> {
            flow.timeout(HOUR, async |flow| {
                flow.llm::<String>("a").await?;
                flow.signal::<u8>("never").await
            })
            .await?;
            flow.sleep(HOUR).await?;
            Ok(1)
        }
    }
    let agent = Spends
        .into_agent(answering(|_| Reply::text("x").usage(100, 0)))
        .journal(MemoryJournal::new());
    let mut spent = Vec::new();
    for _ in 0..4 {
        let ended = agent.run("go").with_id("r".into()).await;
        spent.push(ended.map_or_else(|it| it.usage(), |it| it.usage).input);
        sleep(2 * HOUR).await;
    }
    assert_eq!(spent, [100; 4]);
}

/// Fail the first time.
#[tool(idempotent, retry = 2, backoff = "10s")]
fn flaky(label: String, cx: &ToolContext) -> Result<u8, String> {
    let (trail, tried) = (Trail::of(cx), format!("tried {label}"));
    let is_first = !trail.get().contains(&tried);
    trail.push(tried);
    if is_first { Err("not yet".into()) } else { Ok(1) }
}

#[tokio::test(start_paused = true)]
async fn a_mixed_workflow_survives_a_drop_at_each_event() {
    struct Mixed;
    #[agent(tools(mark, flaky))]
    impl Mixed {
        async fn on_workflow(&self, flow: &mut Flow<Self>) -> Result<String> {
            let each = async |flow: &mut Flow<Self>, n: u8| {
                let offer: Offer = flow.llm(format!("Offer {n}.")).await?;
                let work = async |flow: &mut Flow<Self>| {
                    flow.act(flaky { label: n.to_string() }).await?;
                    flow.act(mark { label: n.to_string() }).await?;
                    flow.signal::<u8>(&format!("s{n}")).await
                };
                Ok(flow.timeout(HOUR, work).await?.map(|it| u32::from(it) + offer.cents))
            };
            Ok(format!("SECRET {:?}", flow.map(0..3, 2, each).await?))
        }
    }
    for nth in 0..90 {
        let model = answering(|request| offer(if request.messages.len() == 1 { 90 } else { 40 }));
        let (store, trail, id) = (MemoryJournal::new(), Trail::default(), "r".into());
        let agent = on_input(by_sentence(strict(Mixed.into_agent(model))))
            .journal(store.clone())
            .sessions(store.clone());
        agent.run("SECRET").with_id(id).session("s").queue().await.unwrap();
        store.signal_run(id, "s1", 1).await.unwrap();
        let (mut left, mut output) = (nth, None);
        for _ in 0..10 {
            let mut events = agent.resume(id).data(trail.clone()).stream();
            let mut is_dropped = false;
            while !is_dropped && events.next().await.is_some() {
                left -= 1;
                is_dropped = left == -1;
            }
            if is_dropped {
                drop(events);
                sleep(Duration::from_millis(5)).await;
                continue;
            }
            match events.await {
                Ok(outcome) => output = Some(outcome.output),
                Err(error) if error.kind() == ErrorKind::Suspended => {
                    let has_retried =
                        error.waits().iter().all(|it| !matches!(it.need, amphi::Need::Time));
                    sleep(if has_retried { HOUR } else { Duration::from_secs(20) }).await;
                }
                Err(error) if error.kind() == ErrorKind::OutcomeUnknown => {
                    output = Some("unknown".into())
                }
                Err(error) => panic!("{nth}: {error}"),
            }
        }
        let mut marks: Vec<_> = trail.get().into_iter().filter(|it| it.len() == 1).collect();
        marks.sort();
        assert!(marks.windows(2).all(|it| it[0] != it[1]), "{nth}: {marks:?}");
        if output.as_deref() != Some("unknown") {
            assert_eq!(output.as_deref(), Some("*** [None, Some(41), None]"), "{nth}");
        }
        assert_clean(
            "the store",
            (store.load("s").await.unwrap(), store.steps_of(id).await.unwrap()),
        );
    }
}

mod on_sqlite {
    use amphi::worker::Worker;

    use super::*;

    #[tokio::test]
    async fn a_worker_runs_a_screened_team_through_an_approval() {
        let folder = tempfile::tempdir().unwrap();
        let store = amphi::sqlite::Store::open(folder.path().join("a.db")).unwrap();
        let model = ScriptedModel::new([
            transfer("a"),
            Reply::text("SECRET. ").and_call("refund", json!({})),
            "A SECRET.".into(),
            "POISON".into(),
        ]);
        let team = by_sentence(member(&model, "t"))
            .handoff(on_input(member(&model, "a")).tools(tools![refund]), "");
        let team = team.journal(store.clone()).sessions(store.clone());
        let work = async {
            let id = team.run("my SECRET").session("s").queue().await.unwrap();
            while store.waits().await.unwrap().is_empty() {
                sleep(Duration::from_millis(10)).await;
            }
            store.resolve(&store.waits().await.unwrap()[0].id, Decision::approve()).await.unwrap();
            assert_eq!(store.outcome::<String>(id).await.unwrap(), "A ***.");
            let id = team.run("more").session("s").queue().await.unwrap();
            println!("{:?}", store.outcome::<String>(id).await);
        };
        let worker = Worker::new(store.clone()).agent(team.clone()).run_until(work);
        tokio::time::timeout(Duration::from_secs(20), worker).await.unwrap().unwrap();
        for file in ["a.db", "a.db-wal"] {
            assert_clean(
                file,
                String::from_utf8_lossy(
                    &std::fs::read(folder.path().join(file)).unwrap_or_default(),
                ),
            );
        }
    }

    #[tokio::test]
    async fn a_run_dropped_while_screened_does_not_stay_due_for_ever() {
        let folder = tempfile::tempdir().unwrap();
        let store = amphi::sqlite::Store::open(folder.path().join("a.db")).unwrap();
        let agent = slowly(member(&ScriptedModel::new(["a"]), "t")).journal(store.clone());
        let run = agent.run("go").with_id("r".into()).into_future();
        tokio::time::timeout(Duration::from_millis(60), run).await.unwrap_err();
        Worker::new(store.clone())
            .agent(agent)
            .run_until(sleep(Duration::from_millis(1500)))
            .await
            .unwrap();
        let left = store.unfinished().await.unwrap();
        assert!(left.is_empty(), "{left:?}");
    }

    #[tokio::test]
    async fn a_worker_tries_again_after_a_guardrail_s_outage() {
        let folder = tempfile::tempdir().unwrap();
        let store = amphi::sqlite::Store::open(folder.path().join("a.db")).unwrap();
        let trail = Trail::default();
        let agent = Agent::new(answering(|_| "x".into())).name("t").journal(store.clone());
        let agent = agent.output_guardrail(async move |_, _| {
            trail.push("");
            if trail.get().len() == 1 { Err(outage()) } else { Ok(Screening::Pass) }
        });
        let id = agent.run("go").queue().await.unwrap();
        let work = async { assert_eq!(store.outcome::<String>(id).await.unwrap(), "x") };
        let worker = Worker::new(store.clone()).agent(agent).retries(3, Duration::from_millis(10));
        worker.run_until(work).await.unwrap();
    }
}
