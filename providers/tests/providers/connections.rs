//! Connections over TLS: no request waits for another, whatever a connection may carry.

use std::convert::Infallible;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use amphi_core::{Agent, ErrorKind, Event, Message, Model, Request};
use amphi_providers::ModelBuilder;
use bytes::Bytes;
use futures_util::future::{FutureExt, join_all};
use http::Version;
use http_body_util::{BodyExt, Full};
use hyper_util::rt::{TokioExecutor, TokioIo};
use serde_json::{Value, json};
use tokio::sync::{Barrier, Notify, watch};
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use tokio_rustls::{TlsAcceptor, rustls};

use crate::fixtures::chat;

const CERTIFICATE: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/tests/providers/made-up-certificate.txt");

/// Runs `test` in a process that trusts the certificate.
pub async fn trusting(test: impl Future<Output = ()>) {
    if std::env::var("SSL_CERT_FILE").is_ok_and(|file| file == CERTIFICATE) {
        // On the wall clock, since some tests skip tokio's ahead.
        std::thread::spawn(|| {
            std::thread::sleep(Duration::from_secs(60));
            std::process::exit(1);
        });
        return test.await;
    }
    let mut child = std::process::Command::new(std::env::current_exe().unwrap());
    child.args(["--exact", std::thread::current().name().unwrap()]);
    let output = child.env_clear().env("SSL_CERT_FILE", CERTIFICATE).output().unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(report.contains("1 passed"), "it fails or hangs: {report}");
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

pub fn acceptor(protocol: &str) -> TlsAcceptor {
    let key = PrivateKeyDer::from_pem_slice(include_bytes!("made-up-key.txt")).unwrap();
    let provider = rustls::crypto::aws_lc_rs::default_provider().into();
    let tls = rustls::ServerConfig::builder_with_provider(provider);
    let tls = tls.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let certificate = CertificateDer::from_pem_file(CERTIFICATE).unwrap();
    let mut tls = tls.with_single_cert(vec![certificate], key).unwrap();
    tls.alpn_protocols = vec![protocol.into(), "http/1.1".into()];
    TlsAcceptor::from(Arc::new(tls))
}

/// A server that says each prompt back.
struct Edge {
    url: String,
    connections: AtomicUsize,
    closed: watch::Sender<usize>,
    prompts: Mutex<Vec<(String, Version)>>,
    together: Barrier,
}

impl Edge {
    async fn start(rules: Rules) -> (Arc<Self>, Model) {
        let tls = acceptor(rules.protocol);
        let socket = tokio::net::TcpSocket::new_v4().unwrap();
        socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
        let listener = socket.listen(1024).unwrap();
        let url = format!("https://{}", listener.local_addr().unwrap());
        let (connections, closed, prompts) = Default::default();
        let edge = Arc::new(Self {
            url,
            connections,
            closed,
            prompts,
            together: Barrier::new(rules.together),
        });
        let shared = edge.clone();
        tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                socket.set_nodelay(true).unwrap();
                let (edge, accept) = (shared.clone(), tls.accept(socket));
                tokio::spawn(async move {
                    edge.clone().serve(accept, rules).await;
                    edge.closed.send_modify(|closed| *closed += 1);
                });
            }
        });
        let model = model(&edge.url).build().unwrap();
        (edge, model)
    }

    async fn until_closed(&self, count: usize) {
        self.closed.subscribe().wait_for(|closed| *closed >= count).await.unwrap();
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
        let messages = body["messages"].as_array().unwrap().iter();
        let prompt: String = messages.map(|said| said["content"].as_str().unwrap()).collect();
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

pub fn model(url: &str) -> ModelBuilder {
    let model = amphi_providers::model("openai-chat:m").base_url(url).api_key("key");
    model.max_retries(0).connect_timeout(Duration::from_secs(60))
}

pub async fn ask(model: &Model, prompt: impl ToString) {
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
        // The limit is known only once a connection is open.
        for is_open in [false, true] {
            let (edge, model) = Edge::start(Rules { streams: 5, together: 40, ..USUAL }).await;
            if is_open {
                ask(&model, "first").await;
            }
            ask_at_once(&model, 40).await;
            ask_at_once(&model, 40).await;
            let all = 80 + usize::from(is_open);
            assert_eq!((edge.heard(), edge.connections.load(Relaxed)), ((all, all), 8));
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

const PROTOCOLS: [Rules; 2] = [USUAL, Rules { protocol: "http/1.1", ..USUAL }];

#[tokio::test]
async fn a_history_of_many_chunks_arrives_whole() {
    trusting(async {
        let mut random = fastrand::Rng::with_seed(7);
        let mut text = |most| (0..random.usize(1..most)).map(|_| random.lowercase()).collect();
        let texts: Vec<String> = [9, 300, 40_000].repeat(101).into_iter().map(&mut text).collect();
        let speakers = [Message::user, Message::assistant].into_iter().cycle();
        let request = Request::new(texts.iter().zip(speakers).map(|(text, says)| says(text)));
        for rules in PROTOCOLS {
            let (_edge, model) = Edge::start(rules).await;
            assert!(model.complete(&request).await.unwrap().message.text() == texts.concat());
        }
    })
    .await;
}

#[tokio::test]
async fn a_connection_that_closed_while_it_waited_fails_no_request() {
    trusting(async {
        for rules in PROTOCOLS {
            let (edge, model) = Edge::start(Rules { requests: 1, ..rules }).await;
            for count in 1..=3 {
                ask(&model, "again").await;
                edge.until_closed(count).await;
            }
            assert_eq!(edge.heard().0, 3);
        }
    })
    .await;
}

#[tokio::test]
async fn connections_that_nobody_uses_are_closed() {
    trusting(async {
        for rules in PROTOCOLS {
            let (edge, model) = Edge::start(rules).await;
            ask(&model, "first").await;
            tokio::time::pause();
            tokio::time::sleep(Duration::from_secs(100)).await;
            tokio::time::resume();
            edge.until_closed(1).await;
            ask(&model, "second").await;
        }
    })
    .await;
}

#[tokio::test]
async fn a_runtime_that_stands_still_holds_up_no_other() {
    trusting(async {
        for rules in PROTOCOLS {
            let (edge, model) = Edge::start(rules).await;
            let asking = tokio::task::spawn_blocking(move || {
                let runtime = || tokio::runtime::Builder::new_current_thread().enable_all().build();
                let runtimes = [runtime().unwrap(), runtime().unwrap()];
                for runtime in runtimes.iter().cycle().take(4) {
                    runtime.block_on(ask(&model, "hello"));
                }
            });
            asking.await.unwrap();
            assert_eq!(edge.connections.load(Relaxed), 2);
        }
    })
    .await;
}

#[tokio::test]
async fn models_share_connections_and_a_header_of_http1_keeps_to_it() {
    trusting(async {
        let (edge, first) = Edge::start(USUAL).await;
        ask(&first, "first").await;
        ask(&model(&edge.url).api_key("another").build().unwrap(), "second").await;
        assert_eq!((edge.heard(), edge.connections.load(Relaxed)), ((2, 2), 1));
        for (name, value) in [("Host", "models.example"), ("Connection", "close")] {
            ask(&model(&edge.url).header(name, value).build().unwrap(), "third").await;
        }
        assert_eq!(edge.heard(), (4, 2));
    })
    .await;
}

pub async fn failure(model: &Model) -> String {
    let error = model.complete(&Request::new(["hello".into()])).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Transport, "{error}");
    error.to_string()
}

#[tokio::test]
async fn a_certificate_must_be_trusted_and_for_the_host() {
    let (edge, untrusting) = Edge::start(USUAL).await;
    let is_trusted = std::env::var("SSL_CERT_FILE").is_ok_and(|file| file == CERTIFICATE);
    assert!(is_trusted || failure(&untrusting).await.contains("certificate"));
    trusting(async {
        let misnamed = model(&edge.url.replace("127.0.0.1", "localhost")).build().unwrap();
        assert!(failure(&misnamed).await.contains("not valid for name"));
    })
    .await;
    assert_eq!(edge.heard().0, 0);
}

#[tokio::test]
async fn a_burst_to_a_server_that_stays_silent_fails_in_one_connect_timeout() {
    trusting(async {
        let silent = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("https://{}", silent.local_addr().unwrap());
        // Taken in turns, these would outlast the test.
        let model = model(&url).connect_timeout(Duration::from_secs(1)).build().unwrap();
        for said in join_all((0..90).map(|_| failure(&model))).await {
            assert!(said.contains("timed out"), "{said}");
        }
    })
    .await;
}

#[tokio::test]
async fn a_request_that_is_left_or_dropped_while_it_connects_holds_up_no_other() {
    trusting(async {
        let (_edge, model) = Edge::start(USUAL).await;
        let mut left = Box::pin(ask(&model, "left"));
        assert!((&mut left).now_or_never().is_none());
        assert!(ask(&model, "dropped").now_or_never().is_none());
        ask(&model, "heard").await;
        left.await;
    })
    .await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn threads_that_share_connections_lose_and_repeat_nothing() {
    trusting(async {
        for rules in [Rules { streams: 9, requests: 50, ..USUAL }, PROTOCOLS[1]] {
            let (edge, model) = Edge::start(rules).await;
            let asker = |number| {
                let model = model.clone();
                async move {
                    for round in 0..10 {
                        ask(&model, format!("round {round} of {number}")).await;
                    }
                }
            };
            (0..60).map(asker).collect::<tokio::task::JoinSet<_>>().join_all().await;
            assert_eq!(edge.heard().0, 600);
        }
    })
    .await;
}
