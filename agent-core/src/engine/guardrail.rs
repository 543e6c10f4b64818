//! Checks on what people tell an agent, and on what it tells them.

use std::sync::Arc;

use super::context::RunContext;
use super::guard::contain;
use crate::values::{BoxFuture, Error, ErrorKind, Message, Part, Result, maybe_sync};

/// What a guardrail makes of a text.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Screening {
    /// It may go on as it is.
    Pass,
    /// This goes on in its place.
    Rewrite(String),
    /// It goes no further, for this reason, which a person may be shown.
    Block(String),
}

/// The least of a reply that a guardrail can judge. It may be given several pieces at once.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Pieces {
    /// Up to the end of a sentence or a line.
    #[default]
    Sentences,
    /// Up to the end of a line.
    Lines,
    /// All of it.
    Whole,
}

pub(crate) type Check =
    maybe_sync!(for<'a> Fn(&'a RunContext, &'a Message) -> BoxFuture<'a, Result<Screening>>);

#[derive(Clone, Default)]
pub(crate) struct Guardrails {
    pub input: Vec<Arc<Check>>,
    pub output: Vec<Arc<Check>>,
    /// The largest that any check on output asks for.
    pub pieces: Pieces,
}

/// Gives `message` as `checks` leave it, each seeing what the one before left.
pub(crate) async fn screen(
    checks: &[Arc<Check>],
    run: &RunContext,
    mut message: Message,
) -> Result<Message> {
    for check in checks {
        let screening = contain(check(run, &message)).await;
        match screening.map_err(|error| error.with_context("a guardrail failed"))? {
            Screening::Rewrite(text) if text != message.text() => {
                let others = message.parts().iter().filter(|part| !matches!(part, Part::Text(_)));
                message = message.with_parts([text.into()].into_iter().chain(others.cloned()));
            }
            Screening::Pass | Screening::Rewrite(_) => {}
            Screening::Block(reason) => return Err(Error::new(ErrorKind::Blocked, reason)),
        }
    }
    Ok(message)
}
