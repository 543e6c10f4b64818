//! The store against a real server. `.ci/run postgres` installs one, and each test starts its own.
#![cfg(unix)]

mod chaos;
mod common;
mod connecting;
mod contract;
mod faults;
mod plans;
mod relay;
mod schema;
#[cfg(feature = "search")]
mod search;
mod server;
#[cfg(feature = "rustls")]
mod tls;
mod waking;
