//! A server that answers by script, faults included.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use amphi_providers::ModelBuilder;
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

pub const KEY: &str = "sk-test-0123456789";
pub const SSE: &str = "text/event-stream; charset=utf-8";
pub const JSON: &str = "application/json";

#[derive(Clone)]
pub struct Answer {
    /// Zero sends no head at all.
    status: u16,
    headers: String,
    /// Each is one HTTP chunk, which the client reads by itself.
    chunks: Vec<Vec<u8>>,
    end: End,
    delay: Duration,
}

#[derive(Clone, PartialEq)]
pub enum End {
    Properly,
    Reset,
    Stall,
    Repeat(Vec<u8>),
    /// Sends this every few milliseconds.
    Drip(String),
}

impl Answer {
    pub fn new(status: u16, content_type: &str, body: impl Into<Vec<u8>>) -> Self {
        let headers = format!("content-type: {content_type}\r\n");
        Self {
            status,
            headers,
            chunks: vec![body.into()],
            end: End::Properly,
            delay: Duration::ZERO,
        }
    }

    pub fn events(events: impl IntoIterator<Item = impl std::fmt::Display>) -> Self {
        Self::new(
            200,
            SSE,
            events.into_iter().map(|data| format!("data: {data}\n\n")).collect::<String>(),
        )
    }

    pub fn nothing(end: End) -> Self {
        Self::new(0, "", "").then(end)
    }

    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers += &format!("{name}: {value}\r\n");
        self
    }

    pub fn then(self, end: End) -> Self {
        Self { end, ..self }
    }

    pub fn after(self, delay: Duration) -> Self {
        Self { delay, ..self }
    }

    pub fn body(&self) -> String {
        String::from_utf8(self.chunks.concat()).unwrap()
    }

    pub fn with_body(&self, body: impl Into<Vec<u8>>) -> Self {
        Self { chunks: vec![body.into()], ..self.clone() }
    }

    /// The same body in pieces of up to `most` bytes.
    pub fn split(&self, seed: u64, most: usize) -> Self {
        let (mut random, body) = (fastrand::Rng::with_seed(seed), self.chunks.concat());
        let (mut rest, mut chunks) = (&body[..], Vec::new());
        while !rest.is_empty() {
            chunks.push(rest.split_off(..random.usize(1..=most).min(rest.len())).unwrap().to_vec());
        }
        Self { chunks, ..self.clone() }
    }
}

#[derive(Clone)]
pub struct Received {
    /// The request line and the headers.
    pub head: String,
    pub body: String,
    pub connection: usize,
    /// How many requests were waiting for their answers when it came, itself included.
    pub open: usize,
    is_answered: bool,
}

pub struct Server {
    pub url: String,
    received: Arc<Mutex<Vec<Received>>>,
}

impl Server {
    /// Gives these answers in turn, and the last one from then on.
    pub async fn new(script: impl IntoIterator<Item = Answer>) -> Self {
        let script: Arc<[Answer]> = script.into_iter().collect();
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let received = Arc::new(Mutex::new(Vec::new()));
        let log = received.clone();
        tokio::spawn(async move {
            for connection in 0.. {
                let (stream, _) = listener.accept().await.unwrap();
                tokio::spawn(serve(stream, connection, script.clone(), log.clone()));
            }
        });
        Self { url, received }
    }

    pub async fn rejecting() -> Self {
        Self::new([Answer::new(400, JSON, r#"{"error":"no"}"#)]).await
    }

    pub fn model(&self, spec: &str) -> ModelBuilder {
        amphi_providers::model(spec).base_url(&self.url).api_key(KEY)
    }

    pub fn received(&self) -> Vec<Received> {
        self.received.lock().unwrap().clone()
    }

    /// Waits until this many requests have come.
    pub async fn until(&self, count: usize) {
        while self.received().len() < count {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    }

    pub fn bodies(&self) -> Vec<Value> {
        self.received().iter().map(|request| serde_json::from_str(&request.body).unwrap()).collect()
    }
}

async fn serve(
    stream: TcpStream,
    connection: usize,
    script: Arc<[Answer]>,
    log: Arc<Mutex<Vec<Received>>>,
) -> std::io::Result<()> {
    stream.set_nodelay(true)?;
    let mut stream = BufReader::new(stream);
    loop {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            if stream.read_line(&mut head).await? == 0 {
                return Ok(());
            }
        }
        let is_head = head.starts_with("HEAD ");
        let length = head.lines().find_map(|line| line.strip_prefix("content-length: "));
        let mut body = vec![0; length.map_or(0, |length| length.parse().unwrap())];
        stream.read_exact(&mut body).await?;
        let (number, answer) = {
            let mut log = log.lock().unwrap();
            let open = 1 + log.iter().filter(|request| !request.is_answered).count();
            let body = String::from_utf8(body).unwrap();
            log.push(Received { head, body, connection, open, is_answered: false });
            (log.len() - 1, &script[log.len().min(script.len()) - 1])
        };
        if !answer.delay.is_zero() {
            tokio::time::sleep(answer.delay).await;
        }
        log.lock().unwrap()[number].is_answered = true;

        let framed = |chunk: &Vec<u8>| {
            [format!("{:x}\r\n", chunk.len()).as_bytes(), chunk, b"\r\n"].concat()
        };
        let Answer { status, headers, chunks, end, .. } = answer;
        if *status != 0 {
            let mut bytes =
                format!("HTTP/1.1 {status} X\r\n{headers}transfer-encoding: chunked\r\n\r\n")
                    .into_bytes();
            chunks
                .iter()
                .filter(|chunk| !chunk.is_empty())
                .for_each(|chunk| bytes.append(&mut framed(chunk)));
            bytes.extend(if *end == End::Properly && !is_head { &b"0\r\n\r\n"[..] } else { b"" });
            stream.write_all(&bytes).await?;
        }
        match end {
            End::Properly => {}
            // After a head, closing lets the client read what came before; a reset might not.
            End::Reset if *status != 0 => return Ok(()),
            End::Reset => return stream.get_ref().set_zero_linger(),
            End::Stall => std::future::pending().await,
            End::Drip(text) => loop {
                stream.write_all(&framed(&text.clone().into_bytes())).await?;
                tokio::time::sleep(Duration::from_millis(5)).await;
            },
            End::Repeat(chunk) => {
                let chunk = framed(chunk);
                loop {
                    stream.write_all(&chunk).await?;
                }
            }
        }
    }
}
