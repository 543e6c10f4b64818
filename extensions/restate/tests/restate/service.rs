//! The conformance suite, and what only a served agent has.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use amphi_core::testing::ScriptedModel;
use amphi_core::{Agent, ErrorKind, Event, Message, Resolution, Wait};
use amphi_restate::sdk::endpoint::Endpoint;
use amphi_restate::{Phase, Service, Status};
use serde_json::json;

use crate::conformance::{Backend, Errand, Stand, agent, answer, pause};
use crate::server::{Server, Worker, free_port};

/// Restate then suspends a silent run after 3 seconds, and aborts it after 6.
const HEARTBEAT: Duration = Duration::from_millis(500);

struct Served {
    worker: Option<Worker>,
    port: u16,
    key: String,
    server: Server,
}

impl Served {
    async fn new(agent: Agent<Errand>) -> Self {
        let server = Server::start().await;
        let mut served = Self { worker: None, port: free_port(), key: "one".into(), server };
        served.restart(agent).await;
        served.server.register(served.port).await;
        served
    }
}

impl Backend for Served {
    async fn start(agent: Agent<Errand>, input: &str) -> Self {
        let served = Self::new(agent).await;
        served.server.insist("Errand/one/run/send", json!({ "input": input })).await;
        served
    }

    async fn restart(&mut self, agent: Agent<Errand>) {
        self.worker = None;
        let service = Service::new("Errand", agent).heartbeat(HEARTBEAT);
        self.worker = Some(Worker::start(service.serve(("127.0.0.1", self.port))));
    }

    async fn look(&mut self) -> Stand {
        let status = self.server.insist(&format!("Errand/{}/status", self.key), None).await;
        let Status { phase, waits, error, output, .. } = serde_json::from_value(status).unwrap();
        match phase {
            Phase::Waiting => Stand::Waiting(waits),
            Phase::Retrying | Phase::Failed => Stand::Failed(error.unwrap().to_string()),
            Phase::Done => Stand::Done(output.unwrap().as_str().unwrap().into()),
            _ => Stand::Running,
        }
    }

    async fn resolve(&mut self, wait: &Wait, resolution: Resolution) -> bool {
        let answer = json!({ "id": wait.id, "resolution": resolution });
        let (code, reply) = self.server.call(&format!("Errand/{}/resolve", self.key), answer).await;
        assert!([200, 400, 409].contains(&code), "{code} {reply}");
        code == 200
    }
}

conformance!(
    #[ignore = "needs a Restate server"]
    Served
);

#[tokio::test]
#[ignore = "needs a Restate server"]
async fn calls_may_outlast_the_inactivity_and_abort_timeouts() {
    let world = Arc::default();
    let mut run = Served::start(agent(&world), "slowly:9000 slowly:8000").await;
    assert_eq!(answer(&mut run).await, "sent late, sent late");
    assert_eq!(world.effects(), ["asked slowly:9000 slowly:8000", "first", "late", "late"]);
}

#[tokio::test]
#[ignore = "needs a Restate server"]
async fn a_resolution_passes_on_who_decided() {
    let (agent, deciders) = (agent(&Arc::default()), Arc::new(Mutex::new(Vec::new())));
    let heard = deciders.clone();
    agent.subscribe(move |event| {
        if let Event::ApprovalResolved { by, .. } = event {
            heard.lock().unwrap().push(by.clone());
        }
    });
    let (mut served, began) = (Served::start(agent, "pay:Ann").await, Instant::now());
    let waits = loop {
        match served.look().await {
            Stand::Waiting(waits) => break waits,
            _ => pause(began).await,
        }
    };
    let ruling = json!({"ruling": {"decision": "deny", "reason": "why", "by": {"person": "ann"}}});
    assert!(served.resolve(&waits[0], serde_json::from_value(ruling).unwrap()).await);
    while deciders.lock().unwrap().is_empty() {
        pause(began).await;
    }
    assert_eq!(deciders.lock().unwrap()[0], Some("ann".into()));
}

#[tokio::test]
#[ignore = "needs a Restate server"]
async fn the_runs_of_a_session_take_turns_and_share_its_history() {
    let world = Arc::default();
    let mut served = Served::new(agent(&world)).await;
    let mut keys = Vec::new();
    for input in ["pay:Ann", "send:next"] {
        let sent =
            served.server.insist("ErrandSession/s/run/send", json!({ "input": input })).await;
        keys.push(sent["invocationId"].as_str().unwrap().to_owned());
    }
    served.key = keys[0].clone();
    let began = Instant::now();
    let waits = loop {
        match served.look().await {
            Stand::Waiting(waits) => break waits,
            _ => pause(began).await,
        }
    };
    // Long enough for Restate to take the waiting run off the worker.
    tokio::time::sleep(HEARTBEAT * 8).await;
    assert_eq!(served.server.insist("ErrandSession/s/current", None).await, keys[0]);
    assert_eq!(world.effects(), ["asked pay:Ann", "first"]);
    assert!(served.resolve(&waits[0], Resolution::Approve(None)).await);

    let last = served.server.call("ErrandSession/s/run", json!({"input": "send:last"})).await;
    assert_eq!(last, (200, json!("sent last")));
    let history = served.server.insist("ErrandSession/s/history", None).await;
    let history: Vec<Message> = serde_json::from_value(history).unwrap();
    let said: Vec<_> = history.iter().map(Message::text).collect();
    assert_eq!(said, ["pay:Ann", "paid Ann", "send:next", "sent next", "send:last", "sent last"]);

    let (code, refusal) = served.server.call("Errand/bad/run", json!({"input": 5})).await;
    assert!(code == 500 && refusal.to_string().contains("does not fit"), "{refusal}");
    assert_eq!(served.server.call("Errand/none/status", None).await.0, 404);
    assert_eq!(served.server.call(&format!("Errand/{}/session", keys[0]), None).await.0, 400);
}

#[tokio::test]
#[ignore = "needs a Restate server"]
async fn a_cancelled_run_makes_way_for_the_next_of_its_session() {
    let world = Arc::default();
    let mut served = Served::new(agent(&world)).await;
    for input in ["pay:Ann", "slowly:600000"] {
        let sent =
            served.server.insist("ErrandSession/s/run/send", json!({ "input": input })).await;
        served.key = sent["invocationId"].as_str().unwrap().into();
        let began = Instant::now();
        while !world.effects().contains(&format!("asked {input}")) {
            pause(began).await;
        }
        served.server.cancel(&served.key).await;
        while served.look().await != Stand::Failed("cancelled".into()) {
            pause(began).await;
        }
    }
    let last = served.server.call("ErrandSession/s/run", json!({"input": "send:last"})).await;
    assert_eq!(last, (200, json!("sent last")));
    assert!(!world.effects().contains(&"paid Ann".into()));
}

#[tokio::test]
#[ignore = "needs a Restate server"]
async fn a_run_cancelled_in_a_wait_leaves_its_session_what_it_had_finished() {
    cancel_after_bob("send:Bob pay:Ann").await;
}

#[tokio::test]
#[ignore = "needs a Restate server"]
async fn a_run_cancelled_in_a_call_leaves_its_session_what_it_had_finished() {
    cancel_after_bob("send:Bob slowly:600000").await;
}

async fn cancel_after_bob(input: &str) {
    // A plain agent's calls are in its history, where a workflow's are not.
    let world = Arc::default();
    let mut served = Served::new(agent(&world)).await;
    served.worker = None;
    let service =
        Service::new("Errand", agent(&world)).prepare(|run| run.mode(amphi_core::Mode::Agent));
    served.worker =
        Some(Worker::start(service.heartbeat(HEARTBEAT).serve(("127.0.0.1", served.port))));
    let sent = served.server.insist("ErrandSession/s/run/send", json!({ "input": input })).await;
    served.key = sent["invocationId"].as_str().unwrap().into();
    let began = Instant::now();
    while !world.effects().contains(&"Bob".into()) {
        pause(began).await;
    }
    // Long enough for Restate to store that call's result.
    tokio::time::sleep(HEARTBEAT * 4).await;
    served.server.cancel(&served.key).await;
    served.server.call("ErrandSession/s/run", json!({"input": "send:last"})).await;
    let history = served.server.insist("ErrandSession/s/history", None).await;
    let history: Vec<Message> = serde_json::from_value(history).unwrap();
    let results: Vec<_> =
        history.iter().flat_map(Message::tool_results).map(|it| (it.is_error, it.text())).collect();
    assert!(
        matches!(&results[..], [(false, bob), (true, _), (false, _)] if bob == "sent Bob"),
        "{results:?}"
    );
    assert_eq!(world.effects().iter().filter(|effect| *effect == "Bob").count(), 1);
}

#[test]
fn a_bad_name_or_heartbeat_is_refused() {
    let service = |name| Service::new(name, Agent::new(ScriptedModel::default()));
    let refusal =
        |service: Service<_>| service.bind(Endpoint::builder()).err().map(|why| why.kind());
    assert_eq!(refusal(service("two words")), Some(ErrorKind::Config));
    assert_eq!(refusal(service("Fine").heartbeat(Duration::ZERO)), Some(ErrorKind::Config));
    assert_eq!(refusal(service("Fine")), None);
}
