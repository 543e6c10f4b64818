//! Branches, sleeps, signals and deadlines behind a real server.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use amphi_core::prelude::*;
use amphi_core::{Need, Result};
use amphi_restate::{Phase, Service, Status};
use serde_json::{Value, json};

use crate::conformance::pause;
use crate::server::{Server, Worker, free_port};

struct Job(Arc<Mutex<Vec<u32>>>);

#[agent]
impl Job {
    /// Note a number.
    #[tool]
    async fn note(&self, number: u32) -> u32 {
        self.0.lock().unwrap().push(number);
        number * 2
    }

    async fn on_workflow(&self, flow: &mut Flow<Self>) -> Result<String> {
        let doubled =
            flow.map(1..4, 2, async |flow, number| flow.act(JobNote { number }).await).await?;
        flow.sleep(Duration::from_secs(6)).await?;
        let mut counts = Vec::new();
        for _ in 0..20 {
            counts.push(flow.signal::<u32>("count").await?);
        }
        let limit = Duration::from_secs(6);
        let first = flow.timeout(limit, async |flow| flow.human("First?").await).await?;
        let second = flow.timeout(limit, async |flow| flow.human("Second?").await).await?;
        flow.signal::<()>("end").await?;
        Ok(format!("{doubled:?} {} {first:?} {second:?}", counts.iter().sum::<u32>()))
    }
}

async fn status_when(server: &Server, holds: impl Fn(&Status) -> bool) -> Status {
    let began = Instant::now();
    loop {
        let status = serde_json::from_value(server.insist("Job/one/status", None).await).unwrap();
        if holds(&status) {
            return status;
        }
        pause(began).await;
    }
}

#[tokio::test]
#[ignore = "needs a Restate server"]
async fn a_run_fans_out_sleeps_takes_signals_and_keeps_its_deadlines() {
    let (server, port, noted) = (Server::start().await, free_port(), Arc::default());
    let serve = || {
        let service = Service::new("Job", Job(Arc::clone(&noted)).into_workflow());
        Worker::start(service.heartbeat(Duration::from_millis(500)).serve(("127.0.0.1", port)))
    };
    let waits_for = async |text: &str| {
        let has =
            |status: &Status| status.waits.iter().any(|it| it.need.to_string().contains(text));
        status_when(&server, has).await.waits.remove(0)
    };
    let signal = async |name: &str, value: Value| {
        server.call("Job/one/signal", json!({"name": name, "value": value})).await.0
    };
    let answer = async |id: &str| {
        server.call("Job/one/resolve", json!({"id": id, "resolution": {"answer": "yes"}})).await.0
    };
    let worker = serve();
    server.register(port).await;
    assert_eq!(signal("count", json!(1)).await, 404);
    server.insist("Job/one/run/send", json!({"input": "go"})).await;

    // Signals that come early, and at the same moment, are all kept.
    assert_eq!(waits_for("time").await.need, Need::Time);
    let sent = futures_util::future::join_all((1..20).map(|count| signal("count", json!(count))));
    assert_eq!(sent.await, [200; 19]);
    waits_for("`count`").await;
    assert_eq!((signal("count", json!("many")).await, signal("", json!(1)).await), (400, 400));
    assert_eq!(signal("count", json!(20)).await, 200);

    // An answer in time counts, although no worker is there until after the deadline.
    assert_eq!(answer(&waits_for("First?").await.id).await, 200);
    drop(worker);
    tokio::time::sleep(Duration::from_secs(7)).await;
    let _worker = serve();
    waits_for("`end`").await;
    assert_eq!(signal("end", Value::Null).await, 200);

    let output = status_when(&server, |status| status.phase == Phase::Done).await.output;
    assert_eq!(output.unwrap(), r#"[2, 4, 6] 210 Some("yes") None"#);
    assert_eq!(signal("end", Value::Null).await, 409);
    noted.lock().unwrap().sort();
    assert_eq!(*noted.lock().unwrap(), [1, 2, 3]);
}
