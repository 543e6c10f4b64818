//! The SQLite store, through the public API and real files.

#[macro_use]
mod conformance;
mod backends;
#[cfg(unix)]
mod crashes;
#[cfg(feature = "search")]
mod search;
mod store;
mod worker;
