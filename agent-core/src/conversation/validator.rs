//! The application's own checks on an answer of the right shape.

use std::any::TypeId;
use std::sync::Arc;

use crate::engine::{RunContext, Scope, VALIDATOR_SLOT, contain};
use crate::steps::record;
use crate::values::platform::never_bare;
use crate::values::{AnyAnswer, BoxFuture, Decision, Error, ErrorKind, Result, maybe_sync};

/// It takes the answer mutably only so that a type which is not `Sync` can be passed around.
type Check =
    maybe_sync!(for<'a> Fn(&'a RunContext, &'a mut AnyAnswer) -> BoxFuture<'a, Result<Decision>>);

pub(crate) struct Validator {
    pub answer_type: TypeId,
    pub check: Box<Check>,
}

/// Fails with the reason of the first validator of its type that denies `answer`. The verdict is
/// a step, so that a resume gets the same.
pub(crate) async fn validate(
    scope: &Scope,
    validators: &[Arc<Validator>],
    answer: &mut AnyAnswer,
) -> Result<()> {
    let answer_type = (*answer).type_id();
    let validators: Vec<_> = validators.iter().filter(|it| it.answer_type == answer_type).collect();
    if validators.is_empty() {
        return Ok(());
    }
    // An earlier attempt that had no validators yet may have gone on from this answer.
    let at = scope.optional(VALIDATOR_SLOT);
    let has_gone_on =
        scope.run.log().is_some_and(|log| log.earlier().has_within(&scope.next_path()));
    if has_gone_on && scope.earlier(&at.path).is_none() {
        return Ok(());
    }
    let decide = async {
        for validator in validators {
            let decision = contain((validator.check)(&at.run, &mut *answer)).await;
            let decision = decision.map_err(|error| error.with_context("a validator failed"));
            if let Decision::Deny { reason } = at.run.or_halt(decision).await {
                return Ok(Some(reason));
            }
        }
        Ok(None)
    };
    match Box::pin(never_bare(record(&at, "validators", decide))).await? {
        Some(reason) => Err(Error::new(
            ErrorKind::InvalidOutput,
            format!("the answer was not accepted: {reason}"),
        )),
        None => Ok(()),
    }
}
