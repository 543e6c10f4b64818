//! The workload that every client runs, and its measurement. It reads `/proc`, so it needs Linux.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};
use std::time::Instant;

use serde::{Deserialize, Serialize};

pub const SYSTEM: &str = "You answer questions about a library's catalogue.";
pub const QUESTION: &str = "Which books on sailing are in?";
/// Begins each tool result, so that the mock can tell how far a conversation is.
pub const RESULT_MARK: &str = "SHELF-LIST";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Workload {
    pub base_url: String,
    pub runs: usize,
    pub concurrent: bool,
    pub rounds: usize,
    pub calls_per_round: usize,
    pub deltas: usize,
    pub argument_bytes: usize,
    pub result_bytes: usize,
    pub non_ascii: bool,
    /// The mock's wait before each reply, and between its events.
    pub delay_ms: u64,
    pub pace_ms: u64,
    /// The share of requests that the mock spoils.
    pub faults: f64,
    pub multi_thread: bool,
    pub tls: bool,
    // The rest is for Amphi's client alone.
    pub provider: String,
    pub variant: String,
    pub awaited: bool,
    pub tools: usize,
    pub tool_ms: u64,
    pub image_bytes: usize,
    pub branches: usize,
}

impl Workload {
    /// Endless words of uneven length, some of which JSON has to escape.
    pub fn words(&self) -> impl Iterator<Item = &'static str> + use<> {
        const ASCII: &str =
            " The| harbour| was| quiet|,| and| the| \"Petrel\"| lay| at| anchor|.\n";
        const OTHER: &str = " 港|は静か|で| Möwen| schrieen|،| и| «Буревестник»| ⛵| стоял|。|\n";
        if self.non_ascii { OTHER } else { ASCII }.split('|').cycle()
    }

    /// About this many bytes of them.
    pub fn text(&self, bytes: usize) -> String {
        let mut size = 0;
        self.words().take_while(|word| (size < bytes, size += word.len()).0).collect()
    }

    pub fn answer_bytes(&self) -> usize {
        self.words().take(self.deltas).map(str::len).sum()
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Figures {
    pub cpu_ms: f64,
    pub wall_ms: f64,
    pub peak_mib: f64,
}

/// What the driver passed as the one argument.
pub static WORKLOAD: LazyLock<Workload> = LazyLock::new(|| {
    serde_json::from_str(&std::env::args().nth(1).expect("a workload")).expect("a valid workload")
});
static RESULT: LazyLock<String> =
    LazyLock::new(|| RESULT_MARK.to_owned() + &WORKLOAD.text(WORKLOAD.result_bytes));
static ARGUMENT_BYTES: AtomicUsize = AtomicUsize::new(0);

/// The body of every tool.
pub fn search(subject: &str, _limit: u32, _branch: Option<&str>) -> String {
    ARGUMENT_BYTES.fetch_add(subject.len(), Relaxed);
    RESULT.clone()
}

/// Gives a macro the names of ten tools, each as a function and as a type.
#[macro_export]
macro_rules! ten_tools {
    ($define:ident) => {
        $define! {
            search_0 Search0 "search_0", search_1 Search1 "search_1", search_2 Search2 "search_2",
            search_3 Search3 "search_3", search_4 Search4 "search_4", search_5 Search5 "search_5",
            search_6 Search6 "search_6", search_7 Search7 "search_7", search_8 Search8 "search_8",
            search_9 Search9 "search_9"
        }
    };
}

pub fn runtime() -> tokio::runtime::Runtime {
    use tokio::runtime::Builder;
    let mut builder = if WORKLOAD.multi_thread {
        Builder::new_multi_thread()
    } else {
        Builder::new_current_thread()
    };
    builder.enable_all().build().expect("a runtime")
}

/// Measures the workload, and prints the figures. `run` does one run, and gives the size of the
/// answer; a client that skips any of the work fails.
pub async fn measure<C, F>(client: C, run: fn(Arc<C>) -> F)
where
    C: Send + Sync + 'static,
    F: Future<Output = usize> + Send + 'static,
{
    let (workload, client) = (&*WORKLOAD, Arc::new(client));
    let expected = workload.answer_bytes();
    if workload.runs > 1 {
        // What a process does only once is no part of a run's cost.
        run(client.clone()).await;
        ARGUMENT_BYTES.store(0, Relaxed);
    }
    let (cpu_before, started) = (cpu_ms(), Instant::now());
    let (tasks, runs_each) =
        if workload.concurrent { (workload.runs, 1) } else { (1, workload.runs) };
    let task = |_| {
        let client = client.clone();
        tokio::spawn(async move {
            for _ in 0..runs_each {
                assert_eq!(run(client.clone()).await, expected);
            }
        })
    };
    for task in (0..tasks).map(task).collect::<Vec<_>>() {
        task.await.expect("a run failed");
    }
    let figures = Figures {
        cpu_ms: cpu_ms() - cpu_before,
        wall_ms: started.elapsed().as_secs_f64() * 1e3,
        peak_mib: memory_mib("VmHWM"),
    };
    let calls = workload.runs * workload.rounds * workload.calls_per_round;
    assert_eq!(ARGUMENT_BYTES.load(Relaxed), calls * workload.text(workload.argument_bytes).len());
    println!("{}", serde_json::to_string(&figures).expect("figures serialise"));
}

fn cpu_ms() -> f64 {
    let time = rustix::time::clock_gettime(rustix::time::ClockId::ProcessCPUTime);
    time.tv_sec as f64 * 1e3 + time.tv_nsec as f64 / 1e6
}

/// One of the sizes in `/proc/self/status`.
pub fn memory_mib(field: &str) -> f64 {
    let status = std::fs::read_to_string("/proc/self/status").expect("Linux");
    let kib = status
        .lines()
        .find(|line| line.starts_with(field))
        .and_then(|line| line.split_whitespace().nth(1));
    kib.and_then(|kib| kib.parse::<f64>().ok()).expect("a size") / 1024.0
}
