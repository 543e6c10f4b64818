//! Measures how often an agent does its job, and whether a change made it better.
//!
//! An [`Eval`] runs an agent on [`Case`]s and gives each answer to its [`Scorer`]s. The [`Report`]
//! has pass rates with confidence intervals, and can fail a test, be [compared](Report::compare)
//! with another, and be written as JUnit or as a page.
//!
//! ```
//! # use amphi_core::{Agent, testing::ScriptedModel};
//! # use amphi_eval::{Case, Eval, score};
//! # #[tokio::main] async fn main() -> amphi_core::Result<()> {
//! let agent = Agent::new(ScriptedModel::new(["Paris"]));
//! let cases: [Case; 1] = [Case::new("france", "What is the capital of France?").expect("Paris")];
//! let report = Eval::new("capitals", cases).scorer(score::equals()).run(&agent).await?;
//! report.check_pass_rate(0.9)?;
//! # Ok(()) }
//! ```

mod budget;
mod call;
mod case;
mod compare;
mod eval;
mod files;
mod format;
mod gate;
mod junit;
mod meter;
mod page;
mod progress;
mod report;
mod runner;
pub mod score;
mod scorer;
mod stats;
mod terminal;
mod text;
mod trial;

pub use call::{Call, ExpectedCall};
pub use case::Case;
pub use compare::{Change, Comparison, Verdict};
pub use eval::Eval;
pub use gate::Tolerance;
pub use report::{CaseResult, Report, ScorerSummary, Stop, Summary};
pub use scorer::{IntoScore, Sample, Score, Scorer};
pub use stats::Estimate;
pub use trial::{Spend, Trial};

use std::sync::{Mutex, MutexGuard, PoisonError};

use amphi_core::{Error, ErrorKind};

fn invalid(why: impl Into<String>) -> Error {
    Error::new(ErrorKind::Config, why)
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
