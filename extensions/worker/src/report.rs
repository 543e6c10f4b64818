//! What a worker tells its application.

use std::fmt;
use std::time::Duration;

use amphi_core::{Error, RunId};

/// Something that went wrong, and what the worker did about it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Report {
    /// The run ended with an error that another try would not mend.
    Failed(RunId, Error),
    /// The run failed, and will be tried again after this long.
    Retrying(RunId, Error, Duration),
    /// The run has failed too often in a row, and waits until somebody retries it.
    Parked(RunId, Error),
    /// This worker cannot go on with the run, as when its code differs. The run is as it was.
    LeftAlone(RunId, Error),
    /// The store could not be reached. The worker keeps trying.
    StoreFailed(Error),
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Failed(run, error) => write!(f, "run {run} failed: {error}"),
            Self::Retrying(run, error, delay) => {
                write!(f, "run {run} will be tried again in {delay:.0?}: {error}")
            }
            Self::Parked(run, error) => {
                write!(f, "run {run} keeps failing, and is parked: {error}")
            }
            Self::LeftAlone(run, error) => write!(f, "run {run} is left to other workers: {error}"),
            Self::StoreFailed(error) => write!(f, "the store failed: {error}"),
        }
    }
}
