//! Three worker processes finish 1,000 runs, while they are killed and paused and the server crashes.

mod job;

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;
use std::path::Path;

use amphi_core::Need;
use futures_util::future::try_join_all;

use self::job::{Job, PARTS, Process, read_log, work_if_child};
use crate::common::*;

const RUNS: u32 = 1000;

#[derive(Clone, Copy, Debug)]
enum Fault {
    Kill,
    Pause,
    Restart,
    KillAndRestart,
}

const FAULTS: [Fault; 5] =
    [Fault::Kill, Fault::Pause, Fault::Restart, Fault::KillAndRestart, Fault::Pause];

fn id(number: u32) -> RunId {
    number.to_string().into()
}

fn keys(number: u32) -> Vec<String> {
    PARTS.iter().chain(&["z"]).map(|part| format!("{number}{part}")).collect()
}

struct Trial<'a> {
    server: &'a Server,
    store: Store,
    log: &'a Path,
    workers: Vec<Process>,
    /// The calls that were under way in a worker when it was stopped.
    cut_off: BTreeSet<String>,
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Postgres"]
async fn no_effect_is_doubled_or_lost() {
    if work_if_child().await {
        return;
    }
    let (server, log) = (Server::start(), tempfile::NamedTempFile::new().unwrap());
    let (store, log) = (server.store().await, log.path());
    let mut trial =
        Trial { server: &server, store, log, workers: Vec::new(), cut_off: BTreeSet::new() };
    let size = RUNS / FAULTS.len() as u32;
    for (wave, fault) in (0..).zip(FAULTS) {
        trial.start_workers();
        trial.wave(wave * size..(wave + 1) * size, fault).await;
    }
    let reported = trial.finish().await;

    let runs = trial.store.runs().await.unwrap();
    assert_eq!(runs.len(), RUNS as usize);
    let answers: HashMap<_, _> =
        runs.into_iter().map(|run| (run.id, (run.status, run.detail))).collect();
    for number in 0..RUNS {
        assert_eq!(answers[&id(number)], (Status::Done, Some(json!(keys(number)).to_string())));
    }
    let mut counts = HashMap::<_, usize>::new();
    read_log(log)
        .into_iter()
        .for_each(|line| *counts.entry((line.stage, line.key)).or_default() += 1);
    for key in (0..RUNS).flat_map(keys) {
        let count = |stage: &str| counts.get(&(stage.into(), key.clone())).copied().unwrap_or(0);
        assert_eq!(count("paid"), 1, "payments of {key}");
        let retries =
            reported.iter().filter(|(known, was_paid)| *known == key && !was_paid).count();
        assert!(count("began") <= 1 + retries, "{key} began again, and nobody was asked");
    }
    for key in &trial.cut_off {
        assert!(reported.iter().any(|(known, _)| known == key), "{key} was not reported");
    }
    let paid = reported.iter().filter(|(_, was_paid)| *was_paid).count();
    println!(
        "{} calls cut off, {} reported, of which {paid} had paid",
        trial.cut_off.len(),
        reported.len()
    );
}

impl Trial<'_> {
    fn start_workers(&mut self) {
        self.workers.resize_with(3, || Process::start(&self.server.url(), self.log));
    }

    /// Queues runs, and strikes while they are under way. Half of their signals come after that.
    async fn wave(&mut self, numbers: Range<u32>, fault: Fault) {
        let (store, before) = (self.store.clone(), read_log(self.log).len());
        let agent = Job(self.log.into()).into_workflow().journal(store.clone());
        let signal = |parity| {
            let numbers = numbers.clone().filter(move |number| number % 2 == parity);
            try_join_all(numbers.map(|number| store.signal(id(number), "last", "z")))
        };
        try_join_all(numbers.clone().map(|number| agent.run(number).with_id(id(number)).queue()))
            .await
            .unwrap();
        let log = self.log;
        let strike = async {
            until("work is under way", async || read_log(log).len() > before + 200).await;
            self.strike(fault).await;
        };
        tokio::join!(signal(0), strike).0.unwrap();
        signal(1).await.unwrap();
    }

    async fn strike(&mut self, fault: Fault) {
        if let Fault::Kill | Fault::Pause | Fault::KillAndRestart = fault {
            let (victim, calls) = self.stop_a_busy_worker().await;
            if let Fault::Pause = fault {
                until("others take over from the paused worker", async || {
                    let unknown = self.unknown().await;
                    calls.iter().all(|key| unknown.contains_key(key))
                })
                .await;
                victim.send("CONT");
                self.workers.push(victim);
            } else {
                victim.send("KILL");
            }
            self.cut_off.extend(calls);
        }
        if let Fault::Restart | Fault::KillAndRestart = fault {
            self.server.control("stop");
            sleep(Duration::from_secs(4)).await;
            self.server.control("start");
        }
    }

    /// Gives it with the calls that it is in the middle of.
    async fn stop_a_busy_worker(&mut self) -> (Process, BTreeSet<String>) {
        let mut stopped = None;
        until("a worker is in a call", async || {
            let worker = self.workers.remove(0);
            worker.send("STOP");
            // A signal takes a moment to reach every thread.
            sleep(Duration::from_millis(200)).await;
            let mut calls = BTreeSet::new();
            for line in read_log(self.log).into_iter().filter(|line| line.pid == worker.id()) {
                if line.stage == "ended" {
                    calls.remove(&line.key)
                } else {
                    calls.insert(line.key)
                };
            }
            if calls.is_empty() {
                worker.send("CONT");
                self.workers.push(worker);
            } else {
                stopped = Some((worker, calls));
            }
            stopped.is_some()
        })
        .await;
        stopped.unwrap()
    }

    /// The waits for an unknown outcome, by their call's key.
    async fn unknown(&self) -> HashMap<String, Wait> {
        let key = |wait: Wait| match &wait.need {
            Need::Outcome { arguments, .. } => Some((arguments["key"].as_str()?.to_owned(), wait)),
            _ => None,
        };
        self.store.waits().await.unwrap().into_iter().filter_map(key).collect()
    }

    /// Settles from the log until all runs are done. It gives each reported call, and whether it had paid.
    async fn finish(&mut self) -> Vec<(String, bool)> {
        let mut reported = Vec::new();
        loop {
            self.start_workers();
            until("every run is done or waits to be settled", async || {
                sleep(Duration::from_millis(250)).await;
                self.store.unfinished().await.unwrap().iter().all(|run| {
                    run.status == Status::Waiting
                        && run.waits.iter().all(|wait| matches!(wait.need, Need::Outcome { .. }))
                })
            })
            .await;
            // The log is the whole truth only once no call is under way.
            self.workers.drain(..).for_each(Process::shut_down);
            let (unknown, log) = (self.unknown().await, read_log(self.log));
            if unknown.is_empty() {
                return reported;
            }
            for (key, wait) in unknown {
                let was_paid = log.iter().any(|line| line.stage == "paid" && line.key == key);
                let outcome =
                    if was_paid { Resolution::Succeeded(json!(key)) } else { Resolution::Retry };
                self.store.resolve(&wait.id, outcome).await.unwrap();
                reported.push((key, was_paid));
            }
        }
    }
}
