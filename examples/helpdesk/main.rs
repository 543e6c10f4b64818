//! A support chat for two shops: `cargo run --example helpdesk --all-features`.
//!
//! It serves its page, `POST /ag-ui` and `POST /chat` on loopback at `PORT` (3000). It uses
//! `AMPHI_MODEL` if that is set, and otherwise a stand-in that goes by keywords. Conversations are
//! kept in `amphi.db`, or in the file or `postgres://` URL of `AMPHI_STORE`.
//!
//! The bearer tokens `acme` and `globex` sign in a customer of each shop, and a request with no
//! token is a guest of `acme`. Put your own sign-in in place of `sign_in` before others can reach it.

mod agents;
mod stand_in;

use std::env;
use std::net::SocketAddr;
use std::time::Duration;

use amphi::Model;
use amphi::serve::axum::http::{header, request::Parts};
use amphi::serve::axum::{self, response::Html, routing::get};
use amphi::serve::{Caller, Server};
use amphi::store::Store;

async fn sign_in(request: Parts) -> amphi::Result<Option<Caller>> {
    // These tokens are no secret, so only this machine may use them.
    let guest = Caller::local(&request)?.of_tenant("acme");
    Ok(match request.headers.get(header::AUTHORIZATION).map(|token| token.as_bytes()) {
        None => Some(guest),
        Some(b"Bearer acme") => Some(Caller::new("customer-1").of_tenant("acme")),
        Some(b"Bearer globex") => Some(Caller::new("customer-1").of_tenant("globex")),
        Some(_) => None,
    })
}

async fn serve(model: Model, store: impl Store) -> amphi::Result<()> {
    let chat =
        Server::new(agents::triage(model)?, sign_in).store(store).allow_client_tools().start();
    let policy = "default-src 'self'; style-src 'unsafe-inline'; frame-ancestors 'none'";
    let page = ([(header::CONTENT_SECURITY_POLICY, policy)], Html(include_str!("index.html")));
    let script = ([(header::CONTENT_TYPE, "text/javascript")], include_str!("page.js"));
    let routes = chat.router().route("/", get(page)).route("/page.js", get(script));

    let port = env::var("PORT").unwrap_or("3000".into()).parse::<u16>();
    let port = port.map_err(|why| amphi::Error::other(why).with_context("PORT"))?;
    let listener = tokio::net::TcpListener::bind(("127.0.0.1", port)).await?;
    println!("Listening on http://{}", listener.local_addr()?);
    let serving = axum::serve(listener, routes.into_make_service_with_connect_info::<SocketAddr>());
    tokio::select! {
        served = serving => served?,
        _ = tokio::signal::ctrl_c() => {
            let _ = tokio::time::timeout(Duration::from_secs(10), chat.shutdown()).await;
        }
    }
    Ok(())
}

#[tokio::main]
async fn main() -> amphi::Result<()> {
    let model = match env::var("AMPHI_MODEL") {
        Ok(name) if !name.is_empty() => amphi::model_from_env()?,
        _ => stand_in::StandIn.into(),
    };
    let place = env::var("AMPHI_STORE").unwrap_or("amphi.db".into());
    if place.starts_with("postgres://") || place.starts_with("postgresql://") {
        // A customer waits this long when a replica dies in the middle of a reply.
        let builder = amphi::postgres::Store::builder().lease(Duration::from_secs(5));
        serve(model, builder.connect(place).await?).await
    } else {
        serve(model, amphi::sqlite::Store::open(place)?).await
    }
}
