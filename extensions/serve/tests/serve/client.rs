//! A client of either protocol, and a model that says only what a test lets it.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use amphi::prelude::*;
use amphi::{Definition, Delta, Deltas, Provider, Request, Response};
use amphi_serve::axum::body::{Body, BodyDataStream};
use amphi_serve::axum::{Router, http};
use amphi_serve::{Caller, Server};
use futures_util::StreamExt;
use serde_json::{Value, json};
use tokio::sync::{Mutex, mpsc};
use tower::ServiceExt;

const PATIENCE: Duration = Duration::from_secs(60);

/// The header `who` is `tenant:user`.
pub fn server<A: Definition<Input: serde::de::DeserializeOwned>>(agent: Agent<A>) -> Server<A> {
    Server::new(agent, async |request| {
        let who = request.headers.get("who").and_then(|who| who.to_str().ok()?.split_once(':'));
        Ok(who.map(|(tenant, user)| Caller::new(user).of_tenant(tenant)))
    })
}

/// An agent with a tool `refund` that needs approval, and the number of times that it has run.
pub fn refunds(model: impl Into<Model>) -> (Agent, Arc<AtomicUsize>) {
    let count = Arc::new(AtomicUsize::new(0));
    let counted = count.clone();
    let refund =
        move |_, _| std::future::ready(Ok(format!("refund {}", counted.fetch_add(1, SeqCst) + 1)));
    let tool = Tool::new("refund", "Pay back.", json!({"type": "object"}), refund).unwrap();
    (Agent::new(model.into()).tools(tool.approval(true)), count)
}

#[derive(Clone)]
pub struct Client {
    router: Router,
    headers: Vec<(&'static str, String)>,
}

impl Client {
    pub fn new(router: Router) -> Self {
        Self { router, headers: Vec::new() }
            .with("who", "acme:1")
            .with("content-type", "application/json")
    }

    pub fn with(&self, name: &'static str, value: &str) -> Self {
        let mut this = self.clone();
        this.headers.retain(|(known, _)| *known != name);
        this.headers.push((name, value.into()));
        this
    }

    pub async fn request(&self, method: &str, path: &str, body: impl Into<Body>) -> Events {
        let mut request = http::Request::builder().method(method).uri(path);
        for (name, value) in &self.headers {
            request = request.header(*name, value);
        }
        self.send(request.body(body.into()).unwrap()).await
    }

    pub async fn send(&self, request: http::Request<Body>) -> Events {
        let (head, body) = self.router.clone().oneshot(request).await.unwrap().into_parts();
        let (unread, seen, cursor, largest_write) = Default::default();
        Events { head, body: body.into_data_stream(), unread, seen, cursor, largest_write }
    }

    pub async fn get(&self, path: &str) -> Events {
        self.request("GET", path, ()).await
    }

    pub async fn post(&self, path: &str, body: Value) -> Events {
        self.request("POST", path, body.to_string()).await
    }

    /// Says `text` in the conversation `t`, over Vercel's protocol. The text is the message's id too.
    pub async fn chat(&self, text: &str) -> Events {
        let message =
            json!({"id": text, "role": "user", "parts": [{"type": "text", "text": text}]});
        self.post("/chat", json!({"id": "t", "messages": [message]})).await
    }

    /// Posts a reply with this one part, as Vercel's client answers.
    pub async fn respond(&self, part: Value) -> Events {
        self.post(
            "/chat",
            json!({"id": "t", "messages": [{"id": "a", "role": "assistant", "parts": [part]}]}),
        )
        .await
    }

    pub async fn approve(&self, id: &Value, approved: bool) -> Events {
        self.respond(
            json!({"state": "approval-responded", "approval": {"id": id, "approved": approved}}),
        )
        .await
    }

    /// Like `chat`, over AG-UI.
    pub async fn say(&self, text: &str) -> Events {
        self.post(
            "/ag-ui",
            json!({"threadId": "t", "messages": [{"id": text, "role": "user", "content": text}]}),
        )
        .await
    }

    pub async fn resume(&self, id: &Value, payload: Value) -> Events {
        let resume = json!([{"interruptId": id, "status": "resolved", "payload": payload}]);
        self.post("/ag-ui", json!({"threadId": "t", "resume": resume})).await
    }

    /// What each of AG-UI's messages says, after a reload.
    pub async fn transcript(&self) -> Vec<String> {
        let history = self.get("/ag-ui/t").await.json().await;
        let texts =
            history["messages"].as_array().unwrap().iter().filter_map(|it| it["content"].as_str());
        texts.map(Into::into).collect()
    }
}

pub struct Events {
    pub head: http::response::Parts,
    body: BodyDataStream,
    unread: String,
    pub seen: Vec<Value>,
    pub cursor: String,
    pub largest_write: usize,
}

impl Events {
    async fn read(&mut self) -> Option<()> {
        let bytes =
            tokio::time::timeout(PATIENCE, self.body.next()).await.expect("it hangs")?.ok()?;
        self.largest_write = self.largest_write.max(bytes.len());
        self.unread.push_str(str::from_utf8(&bytes).unwrap());
        Some(())
    }

    pub async fn json(mut self) -> Value {
        while self.read().await.is_some() {}
        serde_json::from_str(&self.unread).unwrap()
    }

    /// Checks that the request was refused so.
    pub async fn refused(self, status: u16, why: &str) {
        assert_eq!(self.head.status, status);
        let error = self.json().await["error"].to_string();
        assert!(error.contains(why), "{error}");
    }

    pub async fn next(&mut self) -> Option<Value> {
        loop {
            let Some((frame, rest)) = self.unread.split_once("\n\n") else {
                self.read().await?;
                continue;
            };
            let field = |name| frame.lines().find_map(|line| line.strip_prefix(name));
            self.cursor = field("id: ").unwrap_or(&self.cursor).into();
            let event = field("data: ")
                .filter(|data| *data != "[DONE]")
                .map(|data| serde_json::from_str(data).unwrap());
            self.unread = rest.into();
            if let Some(event) = event {
                self.seen.push(event);
                return self.seen.last().cloned();
            }
        }
    }

    pub async fn all(mut self) -> Self {
        while self.next().await.is_some() {}
        assert_eq!(self.head.status, 200, "{}", self.unread);
        self
    }

    pub async fn until_text(&mut self, text: &str) {
        while !self.text().contains(text) {
            assert!(self.next().await.is_some(), "no {text:?} in {}", self.wire());
        }
    }

    pub fn text(&self) -> String {
        let is_text =
            |it: &&Value| it["type"] == "text-delta" || it["type"] == "TEXT_MESSAGE_CONTENT";
        self.seen.iter().filter(is_text).filter_map(|it| it["delta"].as_str()).collect()
    }

    pub fn of(&self, kind: &str) -> Vec<&Value> {
        self.seen.iter().filter(|event| event["type"] == kind).collect()
    }

    pub fn one(&self, kind: &str) -> &Value {
        let [event] = self.of(kind)[..] else { panic!("not one {kind} in {}", self.wire()) };
        event
    }

    pub fn status(&self) -> &Value {
        &self.one("finish")["messageMetadata"]["status"]
    }

    pub fn wire(&self) -> String {
        Value::from(self.seen.clone()).to_string()
    }
}

/// Streams the pieces that it is given. An empty one ends the reply.
#[derive(Clone)]
pub struct Puppet(mpsc::UnboundedSender<String>, Arc<Mutex<mpsc::UnboundedReceiver<String>>>);

impl Puppet {
    pub fn new() -> Self {
        let (sender, pieces) = mpsc::unbounded_channel();
        Self(sender, Arc::new(pieces.into()))
    }

    pub fn say(&self, pieces: &[&str]) {
        pieces.iter().for_each(|piece| self.0.send((*piece).into()).unwrap());
    }
}

impl Provider for Puppet {
    fn name(&self) -> &str {
        "puppet"
    }

    async fn respond(&self, _: &Request, deltas: &mut Deltas<'_>) -> amphi::Result<Response> {
        let (mut pieces, mut text) = (self.1.lock().await, String::new());
        while let Some(piece) = pieces.recv().await.filter(|piece| !piece.is_empty()) {
            deltas.send(Delta::Text(&piece));
            deltas.keep_pace().await;
            text.push_str(&piece);
        }
        Ok(Response::text(text))
    }
}

/// Waits until a reload gives this status.
pub async fn settles(client: &Client, status: &str) {
    let looking = async {
        let mut attempt = 0;
        while client.get("/chat/t").await.json().await["status"] != status {
            attempt += 1;
            tokio::time::sleep(Duration::from_millis(10 * attempt)).await;
        }
    };
    tokio::time::timeout(PATIENCE, looking).await.expect("it never settles");
}
