//! rmcp's errors, as ours.

use std::fmt;

use amphi_core::{Error, ErrorKind};
use rmcp::ServiceError;
use rmcp::model::ErrorCode;
use rmcp::service::ClientInitializeError;
use rmcp::transport::streamable_http_client::StreamableHttpError;

/// How the error ends for a method that the server does not have.
pub const NO_SUCH_METHOD: &str = "(error -32601)";

/// A refusal's `WWW-Authenticate` header.
#[derive(Debug)]
pub struct Challenge(pub String);

impl fmt::Display for Challenge {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("it wants a token, or a different one")?;
        if self.0.contains("resource_metadata") { f.write_str(", from OAuth") } else { Ok(()) }
    }
}

impl std::error::Error for Challenge {}

pub fn of_handshake(error: ClientInitializeError) -> Error {
    match error {
        ClientInitializeError::TransportError { error, .. } => broken(error.error),
        other => broken(other.into()),
    }
}

/// The kind is `Tool` or `Auth` if the server refused, so that the request had no effect.
pub fn of_request(error: ServiceError) -> Error {
    const REFUSALS: [ErrorCode; 4] = [
        ErrorCode::INVALID_PARAMS,
        ErrorCode::INVALID_REQUEST,
        ErrorCode::METHOD_NOT_FOUND,
        ErrorCode::RESOURCE_NOT_FOUND,
    ];
    match error {
        ServiceError::McpError(error) => {
            let kind =
                if REFUSALS.contains(&error.code) { ErrorKind::Tool } else { ErrorKind::Server };
            Error::new(kind, format!("{} (error {})", error.message, error.code.0))
        }
        ServiceError::TransportClosed => {
            Error::new(ErrorKind::Transport, "the connection is closed")
        }
        ServiceError::TransportSend(error) => broken(error.error),
        other => broken(other.into()),
    }
}

pub fn unexpected(wanted: &str) -> Error {
    Error::new(ErrorKind::InvalidReply, format!("its answer is not {wanted}"))
}

fn broken(error: Box<dyn std::error::Error + Send + Sync>) -> Error {
    use StreamableHttpError::{AuthRequired, Client, InsufficientScope};
    let challenge = |header| Error::other(Challenge(header)).with_kind(ErrorKind::Auth);
    let error = match error.downcast::<StreamableHttpError<reqwest::Error>>().map(|error| *error) {
        Ok(AuthRequired(refusal)) => return challenge(refusal.www_authenticate_header),
        Ok(InsufficientScope(refusal)) => return challenge(refusal.www_authenticate_header),
        // A token could not be renewed, so nothing was sent.
        #[cfg(feature = "mcp-oauth")]
        Ok(StreamableHttpError::Auth(why)) => return Error::other(why).with_kind(ErrorKind::Auth),
        // rmcp hides its causes, which say what went wrong.
        Ok(Client(error)) => Error::other(error.without_url()),
        Ok(other) => Error::other(other),
        Err(other) => Error::other(other),
    };
    error.with_kind(ErrorKind::Transport)
}
