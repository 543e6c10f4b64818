//! Keeping keys out of errors and recordings.

use amphi_core::Error;
use amphi_core::text::conceal;

/// Keys, to be taken out of whatever is shown or stored.
#[derive(Default)]
pub(crate) struct Secrets(Vec<String>);

impl Secrets {
    pub fn add(&mut self, secret: &str) {
        self.0.push(secret.to_owned());
    }

    pub(super) fn redact(&self, text: &str) -> String {
        conceal(text, self.0.iter().map(|secret| (&**secret, "[redacted]")).collect())
    }

    /// Providers quote a key that they reject.
    pub(super) fn redact_error(&self, error: Error) -> Error {
        let message = self.redact(error.message());
        if message == error.message() {
            return error;
        }
        let clean =
            error.status().into_iter().fold(Error::new(error.kind(), message), Error::with_status);
        error.retry_after().into_iter().fold(clean, Error::with_retry_after)
    }
}
