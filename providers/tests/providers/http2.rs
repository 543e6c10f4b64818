//! An HTTP/2 server that refuses, answers early, drains or dies, stream by stream.

use std::future::poll_fn;

use amphi_core::{Agent, ErrorKind, Event, Model, Request};
use bytes::Bytes;
use h2::server::SendResponse;
use h2::{Reason, RecvStream, SendStream};
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc;
use tokio_rustls::server::TlsStream;

use crate::connections::{acceptor, ask, failure, model, trusting};
use crate::fixtures::chat;

struct Server(TcpListener);

/// One connection's requests.
struct Streams(mpsc::UnboundedReceiver<(http::Request<RecvStream>, SendResponse<Bytes>)>);

impl Server {
    async fn start() -> (Self, Model) {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("https://{}", listener.local_addr().unwrap());
        (Self(listener), model(&url).build().unwrap())
    }

    async fn socket(&self) -> TlsStream<TcpStream> {
        acceptor("h2").accept(self.0.accept().await.unwrap().0).await.unwrap()
    }

    async fn accept(&self) -> Streams {
        let mut connection = h2::server::handshake(self.socket().await).await.unwrap();
        let (sender, requests) = mpsc::unbounded_channel();
        tokio::spawn(async move {
            while let Some(Ok(request)) = connection.accept().await {
                sender.send(request).unwrap();
            }
        });
        Streams(requests)
    }
}

impl Streams {
    async fn refuse(&mut self) {
        self.0.recv().await.unwrap().1.send_reset(Reason::REFUSED_STREAM);
    }

    /// Streams "hello" to the next request, and ends the reply if `finish` is given.
    async fn answer(&mut self, finish: Option<&str>) -> SendStream<Bytes> {
        let (mut request, mut reply) = self.0.recv().await.unwrap();
        while request.body_mut().data().await.is_some() {}
        let head = http::Response::builder().header("content-type", "text/event-stream");
        let mut body = reply.send_response(head.body(()).unwrap(), false).unwrap();
        let event = format!("data: {}\n\n", chat(json!({"content": "hello"}), finish));
        body.send_data(event.into(), finish.is_some()).unwrap();
        body
    }
}

#[tokio::test]
async fn a_refused_stream_is_sent_once_more_on_the_same_connection() {
    trusting(async {
        let (server, model) = Server::start().await;
        let (mut streams, ()) = tokio::join!(
            async {
                let mut streams = server.accept().await;
                streams.refuse().await;
                streams.answer(Some("stop")).await;
                streams
            },
            ask(&model, "hello")
        );
        let refusing = async {
            streams.refuse().await;
            streams.refuse().await;
        };
        assert!(tokio::join!(refusing, failure(&model)).1.contains("no room"));
    })
    .await;
}

#[tokio::test]
async fn a_connection_that_closes_as_it_opens_costs_no_retry() {
    const SETTINGS: &[u8] = &[0, 0, 0, 4, 0, 0, 0, 0, 0];
    const GO_AWAY: &[u8] = &[0, 0, 8, 7, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0];
    trusting(async {
        let (server, model) = Server::start().await;
        let serving = async {
            let mut draining = server.socket().await;
            draining.write_all(&[SETTINGS, GO_AWAY].concat()).await.unwrap();
            let _ = draining.read_to_end(&mut Vec::new()).await;
            server.accept().await.answer(Some("stop")).await;
        };
        tokio::join!(serving, ask(&model, "hello"));
    })
    .await;
}

#[tokio::test]
async fn an_answer_before_the_request_is_read_ends_its_upload() {
    trusting(async {
        let (server, model) = Server::start().await;
        let serving = async {
            let mut streams = server.accept().await;
            let (mut request, mut reply) = streams.0.recv().await.unwrap();
            let head = http::Response::builder().status(401).body(()).unwrap();
            reply.send_response(head, true).unwrap();
            // It gives no more window, so only a reset can end this.
            while request.body_mut().data().await.unwrap().is_ok() {}
        };
        let request = Request::new(["long ".repeat(200_000).into()]);
        let ((), reply) = tokio::join!(serving, model.complete(&request));
        assert_eq!(reply.unwrap_err().kind(), ErrorKind::Auth);
    })
    .await;
}

#[tokio::test]
async fn a_cancelled_run_resets_its_stream_and_keeps_the_connection() {
    trusting(async {
        let (server, model) = Server::start().await;
        let serving = async {
            let mut streams = server.accept().await;
            let mut body = streams.answer(None).await;
            assert_eq!(poll_fn(|cx| body.poll_reset(cx)).await.unwrap(), Reason::CANCEL);
            streams.answer(Some("stop")).await;
        };
        let asking = async {
            let mut events = Agent::new(&model).run("hello").stream();
            while !matches!(events.next().await.unwrap(), Event::TextDelta { .. }) {}
            events.handle().cancel("enough");
            assert_eq!(events.await.unwrap_err().kind(), ErrorKind::Cancelled);
            ask(&model, "hello").await;
        };
        tokio::join!(serving, asking);
    })
    .await;
}

#[tokio::test]
async fn a_connection_that_has_died_is_given_up_before_the_idle_timeout() {
    trusting(async {
        let (server, model) = Server::start().await;
        let serving = async {
            let mut connection = h2::server::handshake(server.socket().await).await.unwrap();
            let _request = connection.accept().await;
            tokio::time::pause();
            std::future::pending().await
        };
        let said: String = tokio::select!(said = serving => said, said = failure(&model) => said);
        assert!(!said.contains("sent nothing"), "{said}");
    })
    .await;
}
