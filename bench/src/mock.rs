//! A provider on loopback, for one workload. It sends each event as an HTTP chunk of its own.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::serve::ListenerExt;
use futures::{StreamExt, stream};
use harness::Workload;

use crate::wire::Protocol;

type Replies = HashMap<(Protocol, usize), Arc<[Bytes]>>;

pub struct Mock {
    workload: Workload,
    replies: Mutex<Replies>,
    /// The bytes of all requests and replies so far.
    traffic: AtomicUsize,
}

impl Mock {
    /// Starts it, and points the workload at it. It serves until the task is aborted.
    pub fn start(workload: &mut Workload) -> anyhow::Result<(Arc<Self>, tokio::task::AbortHandle)> {
        let socket = tokio::net::TcpSocket::new_v4()?;
        socket.bind(([127, 0, 0, 1], 0).into())?;
        let scheme = if workload.tls { "https" } else { "http" };
        workload.base_url = format!("{scheme}://{}", socket.local_addr()?);
        let listener = socket.listen(8192)?;
        let mock = Arc::new(Self {
            workload: workload.clone(),
            replies: Mutex::default(),
            traffic: 0.into(),
        });
        let router = axum::Router::new()
            .fallback(answer)
            .layer(DefaultBodyLimit::disable())
            .with_state(mock.clone());
        let server = if workload.tls {
            tokio::spawn(crate::tls::serve(listener, router)?).abort_handle()
        } else {
            let listener = listener.tap_io(|stream| _ = stream.set_nodelay(true));
            tokio::spawn(axum::serve(listener, router).into_future()).abort_handle()
        };
        Ok((mock, server))
    }

    pub fn take_traffic(&self) -> usize {
        self.traffic.swap(0, Relaxed)
    }
}

async fn answer(State(mock): State<Arc<Mock>>, uri: Uri, request: Bytes) -> Response {
    let (workload, protocol) = (&mock.workload, Protocol::of(uri.path()));
    // A result that has been cleared has lost its mark.
    let mark =
        if workload.variant == "clearing" { "\"tool_call_id\"" } else { harness::RESULT_MARK };
    let round = memchr::memmem::find_iter(&request, mark).count() / workload.calls_per_round;
    let encode = || protocol.reply(workload, round).into_iter().map(Bytes::from).collect();
    let events = mock
        .replies
        .lock()
        .expect("no panic")
        .entry((protocol, round))
        .or_insert_with(encode)
        .clone();
    mock.traffic.fetch_add(request.len() + events.iter().map(Bytes::len).sum::<usize>(), Relaxed);
    wait(workload.delay_ms).await;

    let fault = (fastrand::f64() < workload.faults).then(|| fastrand::u8(..7));
    let (count, pace_ms) = (
        if fault.is_some() { fastrand::usize(..events.len()) } else { events.len() },
        workload.pace_ms,
    );
    let ending = match fault {
        Some(0) => {
            return (
                StatusCode::TOO_MANY_REQUESTS,
                [("retry-after-ms", "1")],
                r#"{"error":{"message":"slow down"}}"#,
            )
                .into_response();
        }
        Some(1) => {
            return (
                StatusCode::BAD_GATEWAY,
                [("retry-after-ms", "1")],
                "<html>Bad gateway</html>",
            )
                .into_response();
        }
        Some(2) => stream::iter([Err(std::io::Error::other("reset"))]).boxed(),
        Some(3) => stream::pending().boxed(),
        Some(4) => {
            stream::iter([Ok("data: {\"error\":{\"message\":\"overloaded\"}}\n\n".into())]).boxed()
        }
        Some(5) => stream::iter([Ok(Bytes::from_static(b"data: {\xff\n\n"))]).boxed(),
        _ => stream::empty().boxed(),
    };
    let paced = stream::iter(0..count).map(move |index| events[index].clone()).then(
        move |event| async move {
            wait(pace_ms).await;
            Ok(event)
        },
    );
    ([("content-type", protocol.content_type())], Body::from_stream(paced.chain(ending)))
        .into_response()
}

async fn wait(millis: u64) {
    if millis > 0 {
        tokio::time::sleep(Duration::from_millis(millis)).await;
    }
}
