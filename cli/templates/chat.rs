//! A chat server. It serves a page at `/`, AG-UI at `/ag-ui` and Vercel's UI message stream at
//! `/chat`, on this machine at `PORT` (3000). Conversations are kept in `amphi.db`.

mod model;
mod stop;

use std::net::SocketAddr;
use std::time::Duration;

use amphi::prelude::*;
use amphi::serve::axum::{self, http::request::Parts, response::Html, routing::get};
use amphi::serve::{Caller, Server};
use amphi::trace::Recorder;
use amphi::{Error, sqlite};

/// Count the words in a text.
///
/// Args:
///     text: The text whose words to count.
#[tool(read_only)]
fn count_words(text: &str) -> usize {
    text.split_whitespace().count()
}

fn assistant(model: Model) -> Agent {
    Agent::new(model)
        .name("assistant")
        .system("You are a careful assistant. Use a tool wherever one helps.")
        .tools(tools![count_words])
}

/// Says who a request is from. This lets in only requests from this machine, as one user.
///
/// Before you deploy, check your own cookie or token here. Return `Some(Caller::new(user_id))`, or
/// `None` for a 401.
async fn sign_in(request: Parts) -> amphi::Result<Option<Caller>> {
    Caller::local(&request).map(Some)
}

#[tokio::main]
async fn main() -> amphi::Result<()> {
    let agent = assistant(model::from_env()?);
    // Keeps each run under runs/, where `amphi trace` finds it.
    Recorder::in_dir(".")?.watch(&agent);

    let port = std::env::var("PORT").unwrap_or("3000".into());
    let cannot_listen = |why: Error| why.with_context(format!("cannot listen on PORT {port}"));
    let number: u16 = port.parse().map_err(|why| cannot_listen(Error::other(why)))?;
    let listener = tokio::net::TcpListener::bind(("127.0.0.1", number)).await;
    let listener = listener.map_err(|why| cannot_listen(why.into()))?;

    let chat = Server::new(agent, sign_in).store(sqlite::Store::open("amphi.db")?).start();
    let routes = chat.router().route("/", get(Html(include_str!("index.html"))));
    println!("Listening on http://{}", listener.local_addr()?);
    let serving = axum::serve(listener, routes.into_make_service_with_connect_info::<SocketAddr>());
    tokio::select! {
        served = serving => served?,
        () = stop::requested() => {
            // The steps under way finish, and the next process takes their runs up.
            let _ = tokio::time::timeout(Duration::from_secs(25), chat.shutdown()).await;
        }
    }
    Ok(())
}

#[tokio::test]
async fn a_message_gets_a_streamed_reply() -> Result<(), Box<dyn std::error::Error>> {
    use amphi::serde_json::json;
    use axum::{body::to_bytes, extract::ConnectInfo, http::Request};
    use tower::ServiceExt;

    let routes = Server::new(assistant(model::StandIn.into()), sign_in).router();
    let message = json!({ "id": "1", "role": "user", "content": "to be or not to be" });
    let request = Request::post("/ag-ui")
        .header("host", "localhost")
        .header("content-type", "application/json")
        .extension(ConnectInfo(SocketAddr::from(([127, 0, 0, 1], 1234))))
        .body(json!({ "threadId": "first", "messages": [message] }).to_string())?;

    let body = routes.oneshot(request).await?.into_body();
    let events = String::from_utf8(to_bytes(body, usize::MAX).await?.into())?;
    assert!(events.contains("Words in your message: 6."), "{events}");
    assert!(events.contains("RUN_FINISHED"), "{events}");
    Ok(())
}
