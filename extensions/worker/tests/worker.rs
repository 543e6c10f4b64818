//! A worker on the store in memory, on virtual time, and two workers on one SQLite file.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use amphi_core::prelude::*;
use amphi_core::{Error, ErrorKind, Resolution, Result, RunId};
use amphi_store::{MemoryJournal, RunFilter, Status, Store, follow, outcome};
use amphi_worker::{Report, Worker};
use futures_util::StreamExt;
use futures_util::future::join_all;
use tokio::time::{Instant, sleep};

const SECOND: Duration = Duration::from_secs(1);

#[derive(Default)]
struct World {
    effects: Vec<String>,
    working: usize,
    most_working: usize,
    outages: u32,
    reports: Vec<Report>,
}

#[derive(Clone, Default)]
struct Job(Arc<Mutex<World>>);

#[agent]
impl Job {
    /// Work for this many milliseconds.
    #[tool]
    async fn work(&self, label: String, millis: u64) {
        self.with(|world| {
            (world.working, world.most_working) =
                (world.working + 1, world.most_working.max(world.working + 1))
        });
        sleep(Duration::from_millis(millis)).await;
        self.with(|world| (world.working -= 1, world.effects.push(label)));
    }

    /// Fail while there are outages left.
    #[tool(read_only)]
    async fn fetch(&self) -> Result<()> {
        let left =
            self.with(|world| world.outages.checked_sub(1).inspect(|left| world.outages = *left));
        left.map_or(Ok(()), |_| Err(Error::new(ErrorKind::Server, "outage")))
    }

    fn with<T>(&self, work: impl FnOnce(&mut World) -> T) -> T {
        work(&mut self.0.lock().unwrap())
    }

    async fn on_workflow(&self, flow: &mut Flow<Self>) -> Result<String> {
        for (index, word) in flow.input().clone().split(' ').enumerate() {
            let label = format!("{} {index}", flow.run().run_id());
            match word {
                "sleep" => flow.sleep(SECOND * 86_400).await?,
                "ask" => drop(flow.human("Yes?").await?),
                "signal" => flow.signal::<()>("go").await?,
                "fetch" => flow.act(JobFetch {}).await?,
                "refuse" => return Err("no such order".into()),
                millis => flow.act(JobWork { label, millis: millis.parse()? }).await?,
            }
        }
        Ok(flow.run().tenant().unwrap_or("done").into())
    }
}

impl Job {
    fn agent(&self, store: &impl Store) -> Agent<Self> {
        self.clone().into_workflow().journal(store.clone())
    }

    fn worker<S: Store>(&self, store: &S) -> Worker<S> {
        let job = self.clone();
        Worker::new(store.clone())
            .on_report(move |report| job.with(|world| world.reports.push(report.clone())))
    }

    fn start<S: Store>(&self, store: &S) {
        tokio::spawn(
            self.worker(store).agent(self.agent(store)).concurrency(3).retries(2, SECOND).run(),
        );
    }

    fn reports(&self) -> String {
        self.with(|world| {
            world.reports.iter().map(|report| format!("{report:?}")[..1].to_owned()).collect()
        })
    }
}

async fn status(store: &impl Store, id: RunId) -> Status {
    store.list_runs(RunFilter::id(id)).await.unwrap()[0].status
}

#[tokio::test(start_paused = true)]
async fn it_takes_a_run_whenever_it_is_due_and_can_be_followed() {
    let (job, store) = (Job::default(), MemoryJournal::new());
    let id = job.agent(&store).run("1 sleep ask signal 1").tenant("acme").queue().await.unwrap();
    let (mut runs, began) = (follow(&store, id), Instant::now());
    assert_eq!(runs.next().await.unwrap().unwrap().status, Status::Queued);
    job.start(&store);
    while let Some(run) = runs.next().await.transpose().unwrap() {
        match run
            .waits
            .first()
            .filter(|_| run.status == Status::Waiting)
            .map(|wait| (&wait.id, &wait.need))
        {
            Some((wait, amphi_core::Need::Answer { .. })) => {
                drop(store.resolve_wait(wait, Resolution::Answer("y".into())).await.unwrap())
            }
            Some((_, amphi_core::Need::Signal { .. })) => {
                store.signal_run(id, "go", ()).await.unwrap()
            }
            _ => {}
        }
    }
    assert_eq!(
        (outcome::<String>(&store, id).await.unwrap(), began.elapsed().as_secs()),
        ("acme".into(), 86_400)
    );
    assert_eq!((job.with(|world| world.effects.len()), job.reports()), (2, String::new()));
}

#[tokio::test(start_paused = true)]
async fn runs_that_wait_take_no_room() {
    let (job, store) = (Job::default(), MemoryJournal::new());
    job.start(&store);
    let queue = |input| job.agent(&store).run(input).queue();
    join_all(["ask"; 5].map(queue)).await;
    for id in join_all(["1000"; 10].map(queue)).await {
        outcome::<String>(&store, id.unwrap()).await.unwrap();
    }
    assert_eq!(job.with(|world| world.most_working), 3);
}

#[tokio::test(start_paused = true)]
async fn a_run_that_keeps_failing_is_backed_off_and_parked_and_a_decision_is_final() {
    let (job, store, began) = (Job::default(), MemoryJournal::new(), Instant::now());
    job.with(|world| world.outages = 4);
    job.start(&store);
    let id = job.agent(&store).run("1 fetch").queue().await.unwrap();
    assert_eq!(
        outcome::<String>(&store, id).await.unwrap_err().message(),
        format!("run {id} is parked: outage")
    );
    assert!((SECOND * 3..SECOND * 4).contains(&began.elapsed()));
    sleep(SECOND * 3600).await;
    assert_eq!((job.reports(), status(&store, id).await), ("RRP".into(), Status::Parked));
    assert!(store.retry_run(id).await.unwrap());
    assert_eq!(
        (outcome::<String>(&store, id).await.unwrap(), job.with(|world| world.effects.len())),
        ("done".into(), 1)
    );

    let id = job.agent(&store).run("refuse").queue().await.unwrap();
    outcome::<String>(&store, id).await.unwrap_err();
    assert_eq!((job.reports(), status(&store, id).await), ("RRPRF".into(), Status::Failed));
}

#[tokio::test(start_paused = true)]
async fn a_run_of_another_agent_or_of_other_code_is_left_to_a_worker_that_has_it() {
    struct Changed;
    #[agent]
    impl Changed {
        async fn on_workflow(&self, flow: &mut Flow<Self>) -> Result<String> {
            flow.human("Another question?").await
        }
    }
    let (job, store) = (Job::default(), MemoryJournal::new());
    let foreign = job.agent(&store).name("Other").run("1").queue().await.unwrap();
    let wait = job.agent(&store).run("ask 1").await.unwrap_err().waits()[0].clone();
    store.resolve(&wait, Resolution::Answer("y".into())).unwrap();
    tokio::spawn(
        job.worker(&store).agent(Changed.into_workflow().name("Job")).retries(1, SECOND).run(),
    );
    sleep(SECOND * 150).await;
    assert_eq!(
        (job.reports(), status(&store, foreign).await, status(&store, wait.run).await),
        ("LLL".into(), Status::Queued, Status::Ready)
    );
    job.start(&store);
    outcome::<String>(&store, wait.run).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn at_shutdown_the_calls_under_way_finish_within_the_grace_period() {
    let (job, store) = (Job::default(), MemoryJournal::new());
    let short = job.agent(&store).run("2000 2000").queue().await.unwrap();
    let long = job.agent(&store).run("60000").queue().await.unwrap();
    job.worker(&store)
        .agent(job.agent(&store))
        .grace(SECOND * 5)
        .run_until(sleep(SECOND))
        .await
        .unwrap();
    sleep(SECOND).await;
    assert_eq!(job.with(|world| world.effects.clone()), [format!("{short} 0")]);
    assert_eq!(
        [status(&store, short).await, status(&store, long).await],
        [Status::Ready, Status::Interrupted]
    );

    job.start(&store);
    outcome::<String>(&store, short).await.unwrap();
    let waits = store.open_waits().await.unwrap();
    assert!(
        matches!(&waits[..], [wait] if wait.run == long && matches!(wait.need, amphi_core::Need::Outcome { .. }))
    );
    assert_eq!(job.with(|world| world.effects.len()), 2);
}

#[tokio::test(start_paused = true)]
async fn a_run_that_keeps_stopping_its_worker_is_parked() {
    struct Poison;
    #[agent]
    impl Poison {
        async fn on_workflow(&self, _: &mut Flow<Self>) -> Result<()> {
            std::future::pending().await
        }
    }
    let (job, store) = (Job::default(), MemoryJournal::new());
    let id = Poison.into_workflow().journal(store.clone()).run("go").queue().await.unwrap();
    for _ in 0..4 {
        let worker = job.worker(&store).agent(Poison.into_workflow()).retries(2, SECOND);
        tokio::time::timeout(SECOND, worker.run()).await.unwrap_err();
        sleep(SECOND).await;
    }
    assert_eq!(status(&store, id).await, Status::Parked);
}

#[tokio::test(start_paused = true)]
async fn each_attempt_can_be_prepared_from_its_start_and_a_cancel_reaches_it() {
    let (job, store) = (Job::default(), MemoryJournal::new());
    let worker = job.worker(&store).agent_with(job.agent(&store), async |agent, id, start| {
        match start.tenant.as_deref() {
            Some("unknown") => Err("no such tenant".into()),
            _ => Ok(agent.resume(id)),
        }
    });
    tokio::spawn(worker.retries(0, SECOND).run());
    let id = job.agent(&store).run("1").tenant("unknown").queue().await.unwrap();
    assert!(outcome::<String>(&store, id).await.unwrap_err().message().contains("no such tenant"));

    let id = job.agent(&store).run("5000 1").queue().await.unwrap();
    sleep(SECOND).await;
    assert!(store.cancel_run(id, "enough").await.unwrap());
    assert_eq!(outcome::<String>(&store, id).await.unwrap_err().kind(), ErrorKind::Cancelled);
    sleep(SECOND * 60).await;
    assert!(job.with(|world| world.effects.is_empty()));

    for worker in
        [job.worker(&store), job.worker(&store).agent(job.agent(&store)).agent(job.agent(&store))]
    {
        assert_eq!(worker.run().await.unwrap_err().kind(), ErrorKind::Config);
    }
}

#[tokio::test]
async fn two_workers_on_one_file_do_each_thing_once() {
    let (job, folder) = (Job::default(), tempfile::tempdir().unwrap());
    let [first, second, client] =
        [(); 3].map(|()| amphi_sqlite::Store::open(folder.path().join("runs.db")).unwrap());
    job.start(&first);
    job.start(&second);
    let each = async |_| {
        let id = job.agent(&client).run("1 signal 1").queue().await.unwrap();
        client.signal(id, "go", ()).await.unwrap();
        client.outcome::<String>(id).await.unwrap()
    };
    assert_eq!(join_all((0..40).map(each)).await, ["done"; 40]);
    let effects = job.with(|world| world.effects.clone());
    assert_eq!(
        (effects.len(), effects.iter().collect::<std::collections::HashSet<_>>().len()),
        (80, 80)
    );
    assert_eq!(job.reports(), "");
}
