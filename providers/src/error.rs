//! The errors that several parts of this crate make.

use std::fmt::Display;

use amphi_core::{Error, ErrorKind};

pub(crate) fn misconfigured(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Config, message)
}

pub(crate) fn unreadable(why: impl Display) -> Error {
    Error::new(ErrorKind::InvalidReply, format!("the reply cannot be read: {why}"))
}

pub(crate) fn cut_short() -> Error {
    Error::new(ErrorKind::Transport, "the reply ended before it was finished")
}

/// A slip of the model, in words that it can act on.
pub(crate) fn malformed_call(why: impl Display) -> Error {
    Error::new(ErrorKind::MalformedCall, format!("the model's call could not be read: {why}"))
}

/// A finish reason that says the model failed, so that nothing of its reply may be used.
pub(crate) fn gave_up(reason: &str) -> Error {
    Error::new(ErrorKind::Server, format!("the provider gave up on the reply: {reason}"))
}
