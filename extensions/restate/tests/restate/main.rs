//! Agents behind a real Restate server, whose program `RESTATE_SERVER` names.
#![cfg(unix)]

#[macro_use]
#[path = "../../../sqlite/tests/sqlite/conformance.rs"]
mod conformance;
mod crashes;
mod server;
mod service;
mod waits;
