//! Many requests at once over TLS: none waits for another, whatever a connection may carry.

use std::convert::Infallible;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use amphi_core::{Agent, Event, Model, Request};
use bytes::Bytes;
use futures_util::future::join_all;
use http::Version;
use http_body_util::{BodyExt, Full};
use hyper_util::rt::{TokioExecutor, TokioIo};
use serde_json::{Value, json};
use tokio::sync::{Barrier, Notify};
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use tokio_rustls::{TlsAcceptor, rustls};

use crate::fixtures::chat;

const CERTIFICATE: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/tests/providers/made-up-certificate.txt");

/// Runs `test` in a process that trusts the certificate.
async fn trusting(test: impl Future<Output = ()>) {
    if std::env::var("SSL_CERT_FILE").is_ok_and(|file| file == CERTIFICATE) {
        return tokio::time::timeout(Duration::from_secs(60), test).await.expect("it hangs");
    }
    let mut child = std::process::Command::new(std::env::current_exe().unwrap());
    child.args(["--exact", std::thread::current().name().unwrap()]);
    let output = child.env_clear().env("SSL_CERT_FILE", CERTIFICATE).output().unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(report.contains("1 passed"), "{report}");
}

/// Keeps a paused clock from skipping ahead, so that a busy machine does not look like a queue.
fn hold_the_clock() -> mpsc::Sender<()> {
    let (hold, held) = mpsc::channel();
    tokio::task::spawn_blocking(move || held.recv_timeout(Duration::from_secs(120)));
    hold
}

#[derive(Clone, Copy)]
struct Rules {
    protocol: &'static str,
    streams: u32,
    /// Prompts that are numbers are answered only when this many are open.
    together: usize,
    /// A connection is closed in good order after this many requests.
    requests: usize,
}

const USUAL: Rules = Rules { protocol: "h2", streams: 128, together: 1, requests: usize::MAX };

/// A server that says each prompt back.
struct Edge {
    connections: AtomicUsize,
    prompts: Mutex<Vec<(String, Version)>>,
    together: Barrier,
}

impl Edge {
    async fn start(rules: Rules) -> (Arc<Self>, Model) {
        let key = PrivateKeyDer::from_pem_slice(include_bytes!("made-up-key.txt")).unwrap();
        let provider = rustls::crypto::aws_lc_rs::default_provider().into();
        let tls = rustls::ServerConfig::builder_with_provider(provider);
        let tls = tls.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
        let certificate = CertificateDer::from_pem_file(CERTIFICATE).unwrap();
        let mut tls = tls.with_single_cert(vec![certificate], key).unwrap();
        tls.alpn_protocols = vec![rules.protocol.into(), "http/1.1".into()];
        let tls = TlsAcceptor::from(Arc::new(tls));

        let socket = tokio::net::TcpSocket::new_v4().unwrap();
        socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
        let listener = socket.listen(1024).unwrap();
        let url = format!("https://{}", listener.local_addr().unwrap());
        let (connections, prompts) = Default::default();
        let edge = Arc::new(Self { connections, prompts, together: Barrier::new(rules.together) });
        let shared = edge.clone();
        tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                socket.set_nodelay(true).unwrap();
                tokio::spawn(shared.clone().serve(tls.accept(socket), rules));
            }
        });
        let model = amphi_providers::model("openai-chat:m").base_url(url).api_key("key");
        (edge, model.max_retries(0).connect_timeout(Duration::from_secs(60)).build().unwrap())
    }

    async fn serve(
        self: Arc<Self>,
        accept: tokio_rustls::Accept<tokio::net::TcpStream>,
        rules: Rules,
    ) {
        self.connections.fetch_add(1, Relaxed);
        let Ok(stream) = accept.await else { return };
        let (count, spent) = (AtomicUsize::new(0), Notify::new());
        let service = hyper::service::service_fn(|request| {
            if count.fetch_add(1, Relaxed) + 1 == rules.requests {
                spent.notify_one();
            }
            self.clone().answer(request)
        });
        let mut server = hyper_util::server::conn::auto::Builder::new(TokioExecutor::new());
        server.http2().max_concurrent_streams(rules.streams);
        let mut connection = std::pin::pin!(server.serve_connection(TokioIo::new(stream), service));
        tokio::select! {
            _ = connection.as_mut() => return,
            () = spent.notified() => connection.as_mut().graceful_shutdown(),
        }
        let _ = connection.await;
    }

    async fn answer(
        self: Arc<Self>,
        request: http::Request<hyper::body::Incoming>,
    ) -> Result<http::Response<Full<Bytes>>, Infallible> {
        let version = request.version();
        let Ok(body) = request.collect().await else { return Ok(Default::default()) };
        let body: Value = serde_json::from_slice(&body.to_bytes()).unwrap();
        let prompt = body["messages"][0]["content"].as_str().unwrap().to_owned();
        self.prompts.lock().unwrap().push((prompt.clone(), version));
        if prompt.parse::<usize>().is_ok() {
            self.together.wait().await;
        }
        let event =
            |text: &str, finish| format!("data: {}\n\n", chat(json!({"content": text}), finish));
        let padding = event(&" ".repeat(4096), None).repeat(if prompt == "long" { 600 } else { 0 });
        let events = padding + &event(&prompt, Some("stop")) + "data: [DONE]\n\n";
        let reply = http::Response::builder().header("content-type", "text/event-stream");
        Ok(reply.body(events.into()).unwrap())
    }

    /// How many prompts came, and how many of them over HTTP/2.
    fn heard(&self) -> (usize, usize) {
        let prompts = self.prompts.lock().unwrap();
        (prompts.len(), prompts.iter().filter(|(_, version)| *version == Version::HTTP_2).count())
    }
}

async fn ask(model: &Model, prompt: impl ToString) {
    let reply = model.complete(&Request::new([prompt.to_string().into()])).await.unwrap();
    assert_eq!(reply.message.text().trim(), prompt.to_string());
}

async fn ask_at_once(model: &Model, count: usize) {
    join_all((0..count).map(|number| ask(model, number))).await;
}

#[tokio::test(start_paused = true)]
async fn a_burst_opens_a_connection_for_each_hundred_and_keeps_them() {
    trusting(async {
        let _clock = hold_the_clock();
        let (edge, model) = Edge::start(Rules { together: 250, ..USUAL }).await;
        ask_at_once(&model, 250).await;
        ask_at_once(&model, 250).await;
        assert_eq!((edge.heard(), edge.connections.load(Relaxed)), ((500, 500), 3));
    })
    .await;
}

#[tokio::test]
async fn a_server_that_allows_few_streams_makes_no_request_wait_or_fail() {
    trusting(async {
        // A new connection does not know the limit yet, and has streams refused. An open one queues.
        for is_open in [false, true] {
            let (edge, model) = Edge::start(Rules { streams: 5, together: 40, ..USUAL }).await;
            if is_open {
                ask(&model, "first").await;
            }
            ask_at_once(&model, 40).await;
            let before = edge.heard();
            assert_eq!(before.0, 40 + usize::from(is_open));
            ask_at_once(&model, 40).await;
            assert_eq!(edge.heard(), (before.0 + 40, before.1), "it goes on over HTTP/1.1");
        }
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_server_without_http2_keeps_its_connections() {
    trusting(async {
        let _clock = hold_the_clock();
        let (edge, model) =
            Edge::start(Rules { protocol: "http/1.1", together: 110, ..USUAL }).await;
        ask(&model, "first").await;
        ask(&model, "second").await;
        assert_eq!(edge.connections.load(Relaxed), 1);
        ask_at_once(&model, 110).await;
        assert_eq!(edge.heard(), (112, 0));
    })
    .await;
}

#[tokio::test]
async fn a_connection_that_is_closed_in_good_order_loses_and_repeats_nothing() {
    trusting(async {
        let (edge, model) = Edge::start(Rules { requests: 7, ..USUAL }).await;
        for _ in 0..10 {
            join_all((0..20).map(async |number| {
                ask(&model, number).await;
                ask(&model, number).await;
            }))
            .await;
        }
        assert_eq!(edge.heard().0, 400);
    })
    .await;
}

#[tokio::test]
async fn consumers_that_pause_do_not_hold_up_their_connection() {
    trusting(async {
        let (edge, model) = Edge::start(USUAL).await;
        let (agent, mut paused) = (Agent::new(&model), Vec::new());
        for _ in 0..8 {
            let mut events = agent.run("long").stream();
            while !matches!(events.next().await.unwrap(), Event::TextDelta { .. }) {}
            paused.push(events);
        }
        ask(&model, "long").await;
        assert_eq!(edge.heard().0, 9);
        assert_eq!(paused.remove(0).await.unwrap().output.trim(), "long");
    })
    .await;
}
