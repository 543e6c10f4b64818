//! Runs that end in each way, with what their callers, their store and their model saw.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use amphi_core::{Delegate, Job, Price, Request, Unit, Usage};
use amphi_sqlite::Store;
use amphi_trace::Kind;

use crate::common::*;

/// A run's trace, and the facts that it must agree with.
pub struct Witnessed {
    pub trace: Trace,
    pub usage: Usage,
    /// As the store has it.
    pub status: String,
    pub requests: Value,
}

struct Bench {
    store: Store,
    recorder: Recorder,
    model: ScriptedModel,
    id: RunId,
}

impl Bench {
    fn new(dir: &Path, replies: impl IntoIterator<Item = Reply>) -> Self {
        let (store, recorder) = (Store::open(dir.join("runs.db")), Recorder::in_dir(dir));
        let (model, id) = (ScriptedModel::new(replies), "the run".into());
        Self { store: store.unwrap(), recorder: recorder.unwrap(), model, id }
    }

    fn agent(&self) -> Agent {
        let model = Model::from(&self.model).priced(Price::per_million(3.0, 15.0));
        let agent = Agent::new(model).name("order_desk_assistant").system("You help with orders.");
        self.watched(agent.tools(tools![echo, charge, hang, grind]).max_result_bytes(400))
    }

    fn watched<A: Definition>(&self, agent: Agent<A>) -> Agent<A> {
        let agent = agent.journal(self.store.clone());
        self.recorder.watch(&agent);
        agent
    }

    async fn witness(&self, usage: Usage) -> Witnessed {
        let status = self.store.run(self.id).await.unwrap().unwrap().status.to_string();
        let requests = self.model.requests().iter().map(request_json).collect();
        Witnessed { trace: self.recorder.trace(self.id).unwrap(), usage, status, requests }
    }
}

fn request_json(request: &Request) -> Value {
    let tools: Vec<_> = request.tools().iter().collect();
    json!({"system": request.system().map(Message::text), "tools": tools, "messages": request.messages})
}

fn opening() -> [Reply; 2] {
    let first = say("order A-42 has shipped").and_call("echo", json!({"text": "row ".repeat(300)}));
    [first.usage(9000, 40), say("it weighs 2 kg").and("Let me check.").usage(13_000, 60)]
}

pub async fn plain(dir: &Path) -> Witnessed {
    let bench = Bench::new(dir, opening().into_iter().chain([Reply::text("Sent.").usage(300, 9)]));
    let outcome = bench.agent().run("Where is A-42?").with_id(bench.id).await.unwrap();
    bench.witness(outcome.usage).await
}

pub async fn resumed(dir: &Path) -> Witnessed {
    let both = Reply::call("charge", json!({"cents": 5})).and_call("charge", json!({"cents": 900}));
    let rest = [both.usage(500, 20), Reply::text("One is paid.").usage(300, 9)];
    let bench = Bench::new(dir, opening().into_iter().chain(rest));
    let suspended = bench.agent().run("Pay for A-42.").with_id(bench.id).await.unwrap_err();
    let [small, large] = suspended.waits() else { panic!("{suspended}") };
    bench.store.resolve(&small.id, Decision::approve().by("ann")).await.unwrap();
    bench.store.resolve(&large.id, Decision::deny("too much").by("ann")).await.unwrap();
    bench.witness(bench.agent().resume(bench.id).await.unwrap().usage).await
}

pub async fn raced(dir: &Path) -> Witnessed {
    let bench = Bench::new(dir, opening().into_iter().chain([Reply::text("Sent.").usage(300, 9)]));
    let mut winner = bench.agent().run("Where is A-42?").with_id(bench.id).stream();
    while !matches!(winner.next().await.unwrap(), Event::ToolStarted { .. }) {}
    assert_eq!(bench.agent().resume(bench.id).await.unwrap_err().kind(), ErrorKind::Conflict);
    bench.witness(winner.await.unwrap().usage).await
}

struct Contractor;

impl Delegate for Contractor {
    fn name(&self) -> &str {
        "contractor"
    }

    async fn work(&self, job: Job) -> Result<String> {
        job.spend(Usage::tokens(50_000, 4000));
        Ok(job.call(amphi_core::ToolCall::new("echo", json!({"text": "done"}))).await?.to_string())
    }
}

#[agent(tools(echo))]
impl Contractor {
    async fn on_agent(&self, cx: &mut Think<Self>) -> Result<String> {
        cx.think::<String>(Unit::new("Do the work.").delegate(Contractor)).await?;
        cx.think(Unit::new("Report.")).await
    }
}

pub async fn delegated(dir: &Path) -> Witnessed {
    let bench = Bench::new(dir, [Reply::text("It is done.").usage(100, 5)]);
    let agent = bench.watched(Contractor.into_agent(&bench.model));
    bench.witness(agent.run("Fix the build.").with_id(bench.id).await.unwrap().usage).await
}

pub async fn cancelled(dir: &Path) -> Witnessed {
    let stalled = Reply::text("It is on its").usage(700, 4).then_stall();
    let bench = Bench::new(dir, opening().into_iter().chain([stalled]));
    let run = bench.agent().run("Where is A-42?").with_id(bench.id);
    let handle = run.handle();
    let run = run.on_event(move |event| {
        if matches!(event, Event::TextDelta { text, .. } if text == "its") {
            handle.cancel("the customer left");
        }
    });
    bench.witness(run.await.unwrap_err().usage()).await
}

const DOOMED_IN: &str = "DOOMED_IN";
pub const GRINDS_FOR: Duration = Duration::from_secs(2);

/// Block the run's thread for ever.
#[tool]
async fn grind() {
    println!("grinding");
    std::thread::sleep(Duration::from_secs(60));
}

/// The process that `killed` starts and kills.
async fn be_killed(dir: &Path) {
    let last = Reply::call("grind", json!({})).usage(400, 3);
    let bench = Bench::new(dir, opening().into_iter().chain([last]));
    let (model, file) = (bench.model.clone(), dir.join("requests.json"));
    let run = bench.agent().run("Where is A-42?").with_id(bench.id).on_event(move |event| {
        if let Event::ToolStarted { .. } = event {
            let requests: Value = model.requests().iter().map(request_json).collect();
            std::fs::write(&file, requests.to_string()).unwrap();
        }
    });
    run.await.unwrap();
}

pub async fn killed(dir: &Path) -> Witnessed {
    use std::io::{BufRead, BufReader};
    let mut command = std::process::Command::new(std::env::current_exe().unwrap());
    command.args(["runs::a_killed", "--nocapture"]).env(DOOMED_IN, dir);
    let mut child = command.stdout(std::process::Stdio::piped()).spawn().unwrap();
    let mut said = BufReader::new(child.stdout.take().unwrap()).lines();
    assert!(said.any(|line| line.unwrap().ends_with("grinding")));
    tokio::time::sleep(GRINDS_FOR).await;
    child.kill().and_then(|()| child.wait()).unwrap();

    let bench = Bench::new(dir, []);
    let witnessed = bench.witness(Usage::default()).await;
    // The run gave no outcome, but a resume counts what its journal holds.
    let usage = bench.agent().resume(bench.id).await.unwrap_err().usage();
    let requests = std::fs::read_to_string(dir.join("requests.json")).unwrap().parse().unwrap();
    Witnessed { usage, requests, ..witnessed }
}

#[tokio::test]
async fn totals_and_endings_are_the_runs() {
    let dir = || tempfile::tempdir().unwrap();
    for (run, tokens) in [
        (plain(dir().path()).await, 22_409),
        (resumed(dir().path()).await, 22_929),
        (raced(dir().path()).await, 22_409),
        (delegated(dir().path()).await, 54_105),
        (cancelled(dir().path()).await, 22_804),
    ] {
        let Witnessed { trace, usage, status, .. } = run;
        assert_eq!((trace.usage(), trace.status().to_string()), (usage, status), "{trace}");
        assert_eq!(usage.total(), tokens);
        // The steps account for all of it, which is what an attempt with no ending goes by.
        let mut of_steps = Usage::default();
        trace.attempts.iter().for_each(|attempt| of_steps += attempt.usage);
        assert_eq!(of_steps, usage, "{trace}");
    }
}

#[tokio::test]
async fn a_killed_run_has_its_totals_and_the_time_of_its_last_step() {
    if let Some(dir) = std::env::var_os(DOOMED_IN) {
        return be_killed(dir.as_ref()).await;
    }
    let dir = tempfile::tempdir().unwrap();
    let Witnessed { trace, usage, status, .. } = killed(dir.path()).await;
    assert_eq!(
        (trace.usage(), trace.status(), &*status),
        (usage, Status::Unfinished, "interrupted")
    );
    let last = trace.steps().last().unwrap();
    assert!(u128::from(last.duration_ms) >= GRINDS_FOR.as_millis() / 2, "{trace}");
    assert_has(&trace, "tool grind  at least ");
}

#[tokio::test]
async fn an_attempt_that_lost_the_race_is_set_apart() {
    let trace = raced(tempfile::tempdir().unwrap().path()).await.trace;
    let attempts: Vec<_> =
        trace.attempts.iter().map(|it| (it.status(), it.is_turned_away)).collect();
    assert_eq!(attempts, [(Status::Done, false), (Status::Failed, true)]);
    assert_has(&trace, "attempt 2 of 2, turned away");
}

#[tokio::test]
async fn the_last_attempt_alone_has_the_runs_totals_and_its_steps_names() {
    let dir = tempfile::tempdir().unwrap();
    let Witnessed { trace, usage, .. } = resumed(dir.path()).await;
    let last = Trace::read(dir.path().join(format!("runs/{}/trace.2.json", trace.run_id))).unwrap();
    assert_eq!((last.attempts.len(), last.usage()), (1, usage));
    assert!(last.steps().all(|step| !step.name.is_empty()), "{last}");
    assert!(last.steps().any(|step| step.replayed && step.kind == Kind::Approval));
}

#[tokio::test]
async fn a_wait_for_approval_is_not_the_calls_work_and_calls_keep_their_order() {
    let calls = Reply::call("charge", json!({"cents": 1})).and_call("echo", json!({}));
    let agent = Agent::new(ScriptedModel::new([calls, "ok".into()])).tools(tools![charge, echo]);
    let slow_hook = agent.before_tool_async(async |_, call| {
        let pause = if call.name == "charge" { 20 } else { 0 };
        tokio::time::sleep(Duration::from_millis(pause)).await
    });
    let run = slow_hook.run("go").approver(async |_: Arc<ApprovalRequest>| {
        tokio::time::sleep(Duration::from_millis(60)).await;
        Decision::approve()
    });
    let trace = traced(run).await;
    let [_, _, charge, _, echo, _] = &trace.attempts[0].steps[..] else { panic!("{trace}") };
    assert_eq!((&*charge.path, &*echo.path), ("1", "2"));
    assert!(echo.start_ms < charge.start_ms && charge.waited_ms >= 59, "{trace}");
}
