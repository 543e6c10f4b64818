//! The server, through its router. `clients` drives it with the real clients.

mod access;
mod agents;
mod client;
mod content;
mod limits;
mod reconnecting;
mod storage;
mod waiting;
