//! The errors that `?` turns into an [`Error`].

use std::error::Error as StdError;

use super::error::{BoxError, Error};

macro_rules! as_other {
    ($($source:ty),*) => {$(
        impl From<$source> for Error {
            fn from(error: $source) -> Self {
                Self::other(error)
            }
        }
    )*};
}

as_other!(
    BoxError,
    String,
    &str,
    serde_json::Error,
    std::io::Error,
    std::fmt::Error,
    std::env::VarError
);
as_other!(std::num::ParseIntError, std::num::ParseFloatError, std::num::TryFromIntError);
as_other!(std::str::ParseBoolError, std::str::Utf8Error, std::string::FromUtf8Error);

impl From<Box<dyn StdError>> for Error {
    fn from(error: Box<dyn StdError>) -> Self {
        Self::describing(&*error)
    }
}

#[cfg(feature = "anyhow")]
impl From<anyhow::Error> for Error {
    fn from(error: anyhow::Error) -> Self {
        // Boxed in the usual way, it would hide the original from `downcast_ref`.
        Self::describing(error.as_ref())
            .keeping(error.reallocate_into_boxed_dyn_error_without_backtrace())
    }
}
