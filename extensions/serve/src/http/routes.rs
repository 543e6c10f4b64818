//! The routes, which are the same for both protocols.

use std::sync::Arc;
use std::time::Duration;

use amphi_store::Store;
use axum::body::{Body, Bytes};
use axum::extract::{Path, Request, State};
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};

use super::accept::Accepted;
use super::follow::{Follower, Start};
use super::gate::Visit;
use super::protocol::{Halt, Protocol};
use super::refusal::Refusal;
use super::sse::Frames;
use crate::record::{Cursor, Thread, ThreadKey};
use crate::shared::Shared;

const BODY_TIME: Duration = Duration::from_secs(60);

type App<S> = State<Arc<Shared<S>>>;
type Reply = Result<Response, Refusal>;

pub fn routes<S: Store, P: Protocol>(base: &str) -> Router<Arc<Shared<S>>> {
    Router::new()
        .route(base, post(send::<S, P>))
        .route(&format!("{base}/{{thread}}"), get(history::<S, P>).delete(delete::<S>))
        .route(&format!("{base}/{{thread}}/stream"), get(reconnect::<S, P>))
        .route(&format!("{base}/{{thread}}/stop"), post(stop::<S>))
}

/// The conversation's id. A router that this one is nested in may have parameters too.
#[derive(serde::Deserialize)]
struct Params {
    thread: String,
}

async fn serve<S: Store, F>(
    State(shared): App<S>,
    request: Parts,
    handle: impl FnOnce(Visit<S>) -> F,
) -> Response
where
    F: Future<Output = Reply>,
{
    let reply = async { handle(Visit::admit(shared.clone(), request).await?).await }.await;
    let reply =
        reply.inspect_err(|refusal| refusal.cause.iter().for_each(|cause| shared.report(cause)));
    let private = [
        (header::CACHE_CONTROL, "no-store, no-transform"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    (private, reply).into_response()
}

async fn send<S: Store, P: Protocol>(app: App<S>, request: Request) -> Response {
    let (request, body) = request.into_parts();
    let headers = request.headers.clone();
    serve(app, request, async move |visit| {
        let body = read_body(&headers, body, visit.shared.settings.limits.body_bytes).await?;
        let ((protocol, post), cursor) = (P::read(&body, &headers)?, last_event_id(&headers)?);
        let key = visit.key(&post.thread)?;
        // In a task of its own, so that a client that hangs up cannot leave it half done.
        let accepting = tokio::spawn(async move { (visit.accept(&key, post).await, visit, key) });
        let (accepted, visit, key) = accepting.await.map_err(amphi_core::Error::other)?;
        let (thread, accepted) = accepted?;
        let start = match (accepted, cursor) {
            (Accepted::Rejected(end), _) => return Ok(at_once(protocol, &Halt::End(end))),
            (Accepted::Message { turn, is_new: true }, _) => (Start::Turn(turn), false),
            (_, Some(cursor)) => (Start::After(cursor), P::HAS_SNAPSHOTS),
            (Accepted::Answers { after, is_late }, _) if !(is_late && P::HAS_SNAPSHOTS) => {
                (Start::After(after), P::HAS_SNAPSHOTS)
            }
            _ if P::HAS_SNAPSHOTS => (Start::Now, true),
            (Accepted::Message { turn, .. }, _) => (Start::Turn(turn), false),
            _ => return Err(Refusal::bad("the request has no new message, and no answer")),
        };
        follow(visit, (key, &thread), protocol, start).await
    })
    .await
}

async fn reconnect<S: Store, P: Protocol>(
    app: App<S>,
    Path(Params { thread: id }): Path<Params>,
    request: Parts,
) -> Response {
    let (protocol, cursor) = (P::new(&id, &request.headers), last_event_id(&request.headers));
    serve(app, request, async move |visit| {
        let key = visit.key(&id)?;
        let thread = key.load(&visit.shared.store).await?;
        let start = match cursor? {
            Some(cursor) => (Start::After(cursor), P::HAS_SNAPSHOTS),
            None if P::HAS_SNAPSHOTS => (Start::Now, true),
            None if thread.turns.is_empty() => return Ok(StatusCode::NO_CONTENT.into_response()),
            None => (Start::Turn(thread.busy_since), true),
        };
        follow(visit, (key, &thread), protocol, start).await
    })
    .await
}

async fn history<S: Store, P: Protocol>(
    app: App<S>,
    Path(Params { thread }): Path<Params>,
    request: Parts,
) -> Response {
    serve(app, request, async move |visit| {
        let thread = visit.key(&thread)?.load(&visit.shared.store).await?;
        let history = visit.shared.history(&thread).await?;
        let mut body = P::history(&history);
        body["status"] = history.halt.as_ref().map_or("running", Halt::status).into();
        body["cursor"] = (!thread.turns.is_empty()).then(|| history.cursor.to_string()).into();
        Ok(Json(body).into_response())
    })
    .await
}

async fn stop<S: Store>(
    app: App<S>,
    Path(Params { thread }): Path<Params>,
    request: Parts,
) -> Response {
    serve(app, request, async move |visit| {
        visit.stop(visit.key(&thread)?).await?;
        Ok(StatusCode::NO_CONTENT.into_response())
    })
    .await
}

async fn delete<S: Store>(
    app: App<S>,
    Path(Params { thread }): Path<Params>,
    request: Parts,
) -> Response {
    serve(app, request, async move |visit| {
        visit.delete(visit.key(&thread)?).await?;
        Ok(StatusCode::NO_CONTENT.into_response())
    })
    .await
}

async fn follow<S: Store, P: Protocol>(
    visit: Visit<S>,
    thread: (ThreadKey, &Thread),
    protocol: P,
    start: (Start, bool),
) -> Reply {
    if thread.1.turns.is_empty() && matches!(start.0, Start::Now) {
        return Ok(at_once(protocol, &Halt::DONE));
    }
    let follower = Follower::start(visit, thread, protocol, start).await?;
    let unknown = || {
        Refusal::new(StatusCode::NOT_FOUND, "`Last-Event-ID` names no turn of this conversation")
    };
    Ok(event_stream::<P>(follower.ok_or_else(unknown)?.into_body()))
}

/// A stream with nothing but its ending.
fn at_once<P: Protocol>(mut protocol: P, halt: &Halt) -> Response {
    let mut out = Frames::default();
    protocol.open(&mut out);
    protocol.close(halt, &mut out);
    event_stream::<P>(out.take().into())
}

fn event_stream<P: Protocol>(body: Body) -> Response {
    let mut response = body.into_response();
    // The second keeps nginx from holding events back.
    let usual = [("content-type", "text/event-stream"), ("x-accel-buffering", "no")];
    for (name, value) in usual.iter().chain(P::HEADERS) {
        response.headers_mut().insert(*name, HeaderValue::from_static(value));
    }
    response
}

fn last_event_id(headers: &HeaderMap) -> Result<Option<Cursor>, Refusal> {
    let read = |id: &HeaderValue| id.to_str().ok().and_then(Cursor::parse);
    let unfit = || Refusal::bad("`Last-Event-ID` is not the id of one of this server's events");
    headers
        .get("last-event-id")
        .filter(|id| !id.is_empty())
        .map(|id| read(id).ok_or_else(unfit))
        .transpose()
}

async fn read_body(headers: &HeaderMap, body: Body, most_bytes: usize) -> Result<Bytes, Refusal> {
    let text = |name| headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
    // No form can send this type, so another site cannot post without the browser asking first.
    let kind = text(header::CONTENT_TYPE).split(';').next().unwrap_or_default();
    if !kind.trim().eq_ignore_ascii_case("application/json") {
        return Err(Refusal::new(
            StatusCode::UNSUPPORTED_MEDIA_TYPE,
            "the body must be `application/json`",
        ));
    }
    let too_large = || {
        let why =
            format!("the body is over the limit of {most_bytes} bytes: post only the last message");
        Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, why)
    };
    if text(header::CONTENT_LENGTH).parse().is_ok_and(|length: usize| length > most_bytes) {
        return Err(too_large());
    }
    let read = tokio::time::timeout(BODY_TIME, axum::body::to_bytes(body, most_bytes)).await;
    let late =
        |_| Refusal::new(StatusCode::REQUEST_TIMEOUT, "the body took over a minute to arrive");
    read.map_err(late)?.map_err(|_| too_large())
}
