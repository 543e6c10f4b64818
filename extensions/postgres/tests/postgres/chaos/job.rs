//! The workflow, the log of its effects, and the worker processes.

use std::fs::{self, OpenOptions};
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use amphi_worker::Worker;

use crate::common::*;

const URL: &str = "AMPHI_CHAOS_URL";
const LOG: &str = "AMPHI_CHAOS_LOG";
pub const PARTS: [&str; 3] = ["a", "b", "c"];

pub struct Job(pub PathBuf);

#[agent(input = u32)]
impl Job {
    /// Pay, in a way that must not be repeated.
    #[tool]
    async fn pay(&self, key: String) -> String {
        for stage in ["began", "paid"] {
            self.note(stage, &key);
            sleep(Duration::from_millis(100)).await;
        }
        self.note("ended", &key);
        key
    }

    fn note(&self, stage: &str, key: &str) {
        let line = format!("{stage} {key} {}\n", std::process::id());
        OpenOptions::new().append(true).open(&self.0).unwrap().write_all(line.as_bytes()).unwrap();
    }

    async fn on_workflow(&self, flow: &mut Flow<Self>) -> Result<Vec<String>> {
        let number = *flow.input();
        let keys = PARTS.map(|part| format!("{number}{part}"));
        let mut paid = flow.map(keys, 2, async |flow, key| flow.act(JobPay { key }).await).await?;
        // The longer sleep suspends the run.
        flow.sleep(Duration::from_millis(if number.is_multiple_of(3) { 5500 } else { 20 })).await?;
        let last: String = flow.signal("last").await?;
        paid.push(flow.act(JobPay { key: format!("{number}{last}") }).await?);
        Ok(paid)
    }
}

pub struct Line {
    pub stage: String,
    pub key: String,
    pub pid: u32,
}

pub fn read_log(log: &Path) -> Vec<Line> {
    let read = |line: &str| {
        let [stage, key, pid] = line.strip_suffix('\n')?.split(' ').collect::<Vec<_>>()[..] else {
            panic!("a line of the log is torn: {line}")
        };
        Some(Line { stage: stage.into(), key: key.into(), pid: pid.parse().unwrap() })
    };
    fs::read_to_string(log).unwrap().split_inclusive('\n').filter_map(read).collect()
}

/// In a [`Process`], works until standard input ends. Anywhere else it gives false at once.
pub async fn work_if_child() -> bool {
    let (Ok(url), Ok(log)) = (std::env::var(URL), std::env::var(LOG)) else { return false };
    let store = Store::builder().lease(Duration::from_secs(3)).connect(url).await.unwrap();
    let stop = tokio::task::spawn_blocking(|| std::io::stdin().read(&mut [0]));
    let worker = Worker::new(store).agent(Job(log.into()).into_workflow()).concurrency(25);
    worker.on_report(|report| println!("{report}")).run_until(stop).await.unwrap();
    true
}

/// The current test, run again as a worker.
pub struct Process(Child);

impl Process {
    pub fn start(url: &str, log: &Path) -> Self {
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.args(["--ignored", "--exact", std::thread::current().name().unwrap()]);
        command.env(URL, url).env(LOG, log).stdin(Stdio::piped()).stdout(Stdio::null());
        Self(command.spawn().unwrap())
    }

    pub fn id(&self) -> u32 {
        self.0.id()
    }

    pub fn send(&self, signal: &str) {
        let kill = format!("kill -{signal} {}", self.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    }

    /// Lets it finish its calls.
    pub fn shut_down(mut self) {
        drop(self.0.stdin.take());
        assert!(self.0.wait().unwrap().success(), "a worker failed");
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}
