//! Keeping keys out of errors and recordings.

use std::sync::Mutex;

use amphi_core::Error;
use amphi_core::text::conceal;
use http::HeaderMap;

use crate::sync::lock;

/// Keys, to be taken out of whatever is shown or stored.
#[derive(Default)]
pub(crate) struct Secrets {
    lasting: Vec<String>,
    /// Those of the latest attempts, newest last.
    recent: Mutex<Vec<String>>,
}

impl Secrets {
    pub fn add(&mut self, secret: &str) {
        self.lasting.push(secret.to_owned());
    }

    /// Adds the secret values of one attempt's headers.
    pub(super) fn add_recent(&self, headers: &HeaderMap) {
        const MOST_RECENT: usize = 64;
        let mut recent = lock(&self.recent);
        for value in headers.values().filter(|value| value.is_sensitive()) {
            let secret = value.to_str().ok().and_then(|text| text.rsplit(' ').next());
            recent.retain(|known| Some(&**known) != secret);
            recent.extend(secret.map(Into::into));
        }
        let surplus = recent.len().saturating_sub(MOST_RECENT);
        recent.drain(..surplus);
    }

    pub(super) fn redact(&self, text: &str) -> String {
        let recent = lock(&self.recent);
        let all = self.lasting.iter().chain(recent.iter());
        conceal(text, all.map(|secret| (&**secret, "[redacted]")).collect())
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
