//! The store against a real server. `.ci/run postgres` installs one, and each test starts its own.
#![cfg(unix)]

mod contract;
mod server;
