//! A named value that is sent to a run from outside.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::error::{Error, ErrorKind, Result};
use super::id::StepPath;
use super::lossless::check_storable;
use super::platform::{clock_millis, unix_millis};

const MOST_NAME_BYTES: usize = 256;
const MOST_BYTES: usize = 1 << 20;

/// A value for [`Record::signal`](crate::Record::signal).
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Signal {
    /// The name that the run waits for.
    pub name: String,
    /// What it carries.
    pub value: Value,
    /// Where a journal keeps it. Later signals sort after earlier ones.
    pub path: StepPath,
    pub(crate) sent_ms: u64,
}

impl Signal {
    /// A signal that is sent now.
    ///
    /// # Errors
    /// If the name is empty or over 256 bytes, or the value is over 1 MiB as JSON.
    pub fn new(name: &str, value: impl Serialize) -> Result<Self> {
        static LAST_MICROS: AtomicU64 = AtomicU64::new(0);
        let json = serde_json::to_string(&value)?;
        if name.is_empty() || name.len() > MOST_NAME_BYTES || json.len() > MOST_BYTES {
            let why = "a signal has a name of 1 to 256 bytes, and a value of at most 1 MiB";
            return Err(Error::new(ErrorKind::Config, why));
        }
        let value: Value = serde_json::from_str(&json)?;
        check_storable(&value)?;
        // Two that one process sends in the same millisecond keep their order.
        LAST_MICROS.fetch_max(unix_millis() * 1000, Relaxed);
        let (micros, random) =
            (LAST_MICROS.fetch_add(1, Relaxed), uuid::Uuid::new_v4().as_fields().0);
        let path =
            StepPath::of_signals().child((micros >> 32) as u32).child(micros as u32).child(random);
        Ok(Self { name: name.into(), value, path, sent_ms: clock_millis() })
    }
}
