//! Runs that fail and are stopped at random must leave nothing behind.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use amphi::prelude::*;
use harness::WORKLOAD;

const AT_ONCE: usize = 100;
const STAGES: usize = 5;

type Endings = Arc<Mutex<BTreeMap<String, usize>>>;

pub async fn run() {
    let agent = |spec| {
        let model = crate::model(spec).idle_timeout(Duration::from_millis(300)).max_retries(1);
        crate::set_up(
            Agent::new(model.build().expect("a model")),
            crate::tools().map(Tool::read_only),
        )
    };
    let agents: Arc<[Agent]> = WORKLOAD.provider.split(' ').map(agent).collect();
    let (endings, runs_each) = (Endings::default(), WORKLOAD.runs / STAGES / AT_ONCE);
    let mut first = None;
    println!("| Runs | Memory (MiB) | Tasks | Descriptors |\n|--:|--:|--:|--:|");
    for stage in 1..=STAGES {
        let worker = |_| {
            let (agents, endings) = (agents.clone(), endings.clone());
            tokio::spawn(async move {
                for _ in 0..runs_each {
                    one_run(&agents[fastrand::usize(..agents.len())], endings.clone()).await;
                }
            })
        };
        for worker in (0..AT_ONCE).map(worker).collect::<Vec<_>>() {
            worker.await.expect("no run panics");
        }
        tokio::time::sleep(Duration::from_secs(1)).await;

        let runs = stage * runs_each * AT_ONCE;
        assert_eq!(
            endings.lock().unwrap().values().sum::<usize>(),
            runs,
            "each run has a terminal event"
        );
        let tasks = tokio::runtime::Handle::current().metrics().num_alive_tasks();
        let (memory, descriptors) =
            (harness::memory_mib("VmRSS"), std::fs::read_dir("/proc/self/fd").unwrap().count());
        println!("| {runs} | {memory:.0} | {tasks} | {descriptors} |");
        // What is left is the idle connections, and a task that looks after their pool.
        assert!(tasks <= 5 && descriptors <= 2 * AT_ONCE + 20);
        assert!(memory <= *first.get_or_insert(memory) * 1.25 + 4.0);
    }
    println!("\nEndings: {:?}", endings.lock().unwrap());
}

async fn one_run(agent: &Agent, endings: Endings) {
    let terminals = AtomicUsize::new(0);
    let listener = move |event: &Event| {
        assert_eq!(
            terminals.fetch_add(event.is_terminal().into(), Relaxed),
            0,
            "nothing follows the end"
        );
        let ending = match event {
            Event::RunCompleted { output, .. } => {
                assert_eq!(
                    output.len(),
                    WORKLOAD.answer_bytes(),
                    "a fault never passes for an answer"
                );
                "Completed".to_owned()
            }
            Event::RunCancelled { .. } => "Cancelled".to_owned(),
            Event::RunFailed { error, .. } => {
                amphi::testing::check_history(error.messages()).expect("a valid history");
                format!("{:?}", error.kind())
            }
            _ => return,
        };
        *endings.lock().unwrap().entry(ending).or_default() += 1;
    };
    let mut events = agent.run(harness::QUESTION).on_event(listener).stream();
    if fastrand::u8(..5) == 0 {
        for _ in 0..fastrand::usize(1..80) {
            events.next().await;
        }
        if fastrand::bool() {
            return;
        }
        events.handle().cancel("stress");
    }
    let _ = events.await;
}
