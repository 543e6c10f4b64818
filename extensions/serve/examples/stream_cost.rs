//! The CPU time of 1,000 open streams, beside that of the same runs without a server:
//! `cargo run --release -p amphi-serve --example stream_cost`. It needs 4,000 file descriptors.
//!
//! This process is the provider and the clients. Each measurement is a child process of its own.

use std::convert::Infallible;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use amphi::prelude::*;
use amphi::store::Store;
use amphi::{MemoryJournal, Result};
use amphi_serve::axum::serve::ListenerExt;
use amphi_serve::axum::{self, Router, body::Body};
use amphi_serve::{Caller, Server};
use futures_util::future::try_join_all;
use futures_util::{StreamExt, stream};
use rustix::time::{ClockId, clock_gettime};
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::process::Command;
use tokio::sync::Barrier;
use tokio::time::sleep;

const STREAMS: usize = 1000;
const DELTAS: usize = 300;
const WORD: &str = "token ";
const ROUNDS: usize = 5;

#[tokio::main]
async fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match &arguments[..] {
        [way, store, url] if store == "sqlite" => {
            let folder = tempfile::tempdir()?;
            measured(way, amphi::sqlite::Store::open(folder.path().join("runs.db"))?, url).await
        }
        [way, _, url] => measured(way, MemoryJournal::new(), url).await,
        _ => compare().await,
    }
}

async fn compare() -> Result<()> {
    println!("| Store | Tokens a second | No journal | Journal and session | `/ag-ui` | `/chat` |");
    for (store, per_second) in [("memory", 50), ("sqlite", 50), ("memory", 20)] {
        let url = provider(Duration::from_secs(1) / per_second)?;
        let mut times = ["bare", "direct", "/ag-ui", "/chat"].map(|way| (way, Vec::new()));
        for _ in 0..ROUNDS {
            for (way, times) in &mut times {
                times.push(measure(way, store, &url).await?);
            }
        }
        let [bare, direct, ag_ui, chat] = times.map(|(_, times)| times);
        let served = |times: &[f64]| {
            let ratios = times.iter().zip(&direct).map(|(served, direct)| served / direct);
            let [least, ratio, most] = spread(&Vec::from_iter(ratios));
            format!("{:.0} ms, {ratio:.2} ({least:.2} to {most:.2})", spread(times)[1])
        };
        let (bare, direct, ag_ui, chat) =
            (spread(&bare)[1], spread(&direct)[1], served(&ag_ui), served(&chat));
        println!("| {store} | {per_second} | {bare:.0} ms | {direct:.0} ms | {ag_ui} | {chat} |");
    }
    Ok(())
}

/// The least, the median and the most.
fn spread(values: &[f64]) -> [f64; 3] {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    [0, ROUNDS / 2, ROUNDS - 1].map(|index| sorted[index])
}

/// Speaks Chat Completions. No reply begins until all are open.
fn provider(gap: Duration) -> Result<String> {
    let all_open = Arc::new(Barrier::new(STREAMS));
    let event =
        |choice| format!("data: {}\n\n", json!({"id": "1", "model": "mock", "choices": [choice]}));
    let word = event(json!({"index": 0, "delta": {"content": WORD}}));
    let end = event(json!({"index": 0, "delta": {}, "finish_reason": "stop"})) + "data: [DONE]\n\n";
    let reply = move |_: String| async move {
        all_open.wait().await;
        let words = stream::repeat(word)
            .take(DELTAS)
            .then(move |word| async move { (sleep(gap).await, word).1 });
        Body::from_stream(words.chain(stream::iter([end])).map(Ok::<_, Infallible>))
    };
    let listener = listen()?;
    let url = format!("http://{}", listener.local_addr()?);
    let listener = listener.tap_io(|peer| _ = peer.set_nodelay(true));
    let headed = axum::middleware::map_response(async |reply: axum::response::Response| {
        ([("content-type", "text/event-stream")], reply)
    });
    tokio::spawn(axum::serve(listener, Router::new().fallback(reply).layer(headed)).into_future());
    Ok(url)
}

fn listen() -> Result<TcpListener> {
    let socket = TcpSocket::new_v4()?;
    socket.bind(([127, 0, 0, 1], 0).into())?;
    Ok(socket.listen(4096)?)
}

/// Gives a child's CPU time in milliseconds.
async fn measure(way: &str, store: &str, url: &str) -> Result<f64> {
    let mut command = Command::new(std::env::current_exe()?);
    command.args([way, store, url]).stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true);
    let mut child = command.spawn()?;
    let mut lines = BufReader::new(child.stdout.take().ok_or("no output")?).lines();
    if way.starts_with('/') {
        let address = lines.next_line().await?.ok_or("no address")?;
        try_join_all((0..STREAMS).map(|user| client(&address, way, user))).await?;
    }
    drop(child.stdin.take());
    Ok(lines.next_line().await?.ok_or("the child failed")?.parse()?)
}

async fn client(address: &str, path: &str, user: usize) -> Result<()> {
    let message = json!({"id": "m", "role": "user", "content": "Hi.", "parts": [{"type": "text", "text": "Hi."}]});
    let body = json!({"id": "t", "threadId": "t", "messages": [message]}).to_string();
    let head = format!(
        "host: {address}\r\nuser: {user}\r\nconnection: close\r\ncontent-type: application/json"
    );
    let request =
        format!("POST {path} HTTP/1.1\r\n{head}\r\ncontent-length: {}\r\n\r\n{body}", body.len());
    let (mut connection, mut reply) = (TcpStream::connect(address).await?, String::new());
    connection.write_all(request.as_bytes()).await?;
    connection.read_to_string(&mut reply).await?;
    check(reply.matches(WORD).count())
}

fn check(words: usize) -> Result<()> {
    if words == DELTAS {
        Ok(())
    } else {
        Err(format!("a stream had {words} of {DELTAS} words").into())
    }
}

async fn measured(way: &str, store: impl Store, url: &str) -> Result<()> {
    let agent = Agent::new(amphi::model("openai-chat:mock").base_url(url).api_key("none").build()?);
    let began = cpu_time();
    if way.starts_with('/') {
        let server = Server::new(agent, async |request| {
            Ok(request.headers.get("user").and_then(|user| user.to_str().ok()).map(Caller::new))
        });
        let listener = listen()?;
        println!("{}", listener.local_addr()?);
        let listener = listener.tap_io(|peer| _ = peer.set_nodelay(true));
        tokio::spawn(axum::serve(listener, server.store(store).router()).into_future());
        tokio::task::spawn_blocking(|| std::io::stdin().lines().count())
            .await
            .map_err(amphi::Error::other)?;
    } else {
        let durable = agent.clone().journal(store.clone()).sessions(store);
        let start = |user: usize| match way {
            "bare" => agent.run("Hi."),
            _ => durable.run("Hi.").session(user.to_string()),
        };
        let count = |run: amphi::Run| {
            let deltas = run
                .stream()
                .filter(|event| std::future::ready(matches!(event, Event::TextDelta { .. })));
            tokio::spawn(deltas.count())
        };
        let counts = try_join_all((0..STREAMS).map(start).map(count)).await;
        counts.map_err(amphi::Error::other)?.into_iter().try_for_each(check)?;
    }
    println!("{}", cpu_time() - began);
    Ok(())
}

fn cpu_time() -> f64 {
    let time = clock_gettime(ClockId::ProcessCPUTime);
    time.tv_sec as f64 * 1e3 + time.tv_nsec as f64 / 1e6
}
