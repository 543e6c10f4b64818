//! Serves an agent to a chat front end, over AG-UI and Vercel's UI message stream.
//!
//! ```no_run
//! # async fn example(agent: amphi_core::Agent) -> amphi_core::Result<()> {
//! // `POST /ag-ui` and `POST /chat`, for this machine only.
//! amphi_serve::Server::local(agent).listen("127.0.0.1:3000").await
//! # }
//! ```

// What clients were shown, and how it is stored.
mod record;

// Running the agent, and telling its events as chunks.
mod run;

// Taking requests, and streaming chunks in either protocol.
mod ag_ui;
mod http;
mod vercel;

mod caller;
mod limits;
mod page_tool;
mod server;
mod service;
mod shared;

pub use axum;
pub use caller::Caller;
pub use limits::Limits;
pub use page_tool::page_tool;
pub use server::Server;
pub use service::Service;
