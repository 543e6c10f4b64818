//! The application's own checks on an answer of the right shape.

use std::any::TypeId;
use std::sync::Arc;

use crate::engine::{RunContext, Scope, contain};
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

/// Fails with the reason of the first validator of its type that denies `answer`. Each verdict is
/// a step, so that a resume gets the same.
pub(crate) async fn validate(
    scope: &Scope,
    validators: &[Arc<Validator>],
    answer: &mut AnyAnswer,
) -> Result<()> {
    let answer_type = (*answer).type_id();
    for validator in validators.iter().filter(|it| it.answer_type == answer_type) {
        let at = scope.child();
        let decide = async {
            let decision = contain((validator.check)(&at.run, &mut *answer)).await;
            let decision = decision.map_err(|error| error.with_context("a validator failed"));
            Ok(at.run.or_halt(decision).await)
        };
        if let Decision::Deny { reason } =
            Box::pin(never_bare(record(&at, "validator", decide))).await?
        {
            let why = format!("the answer was not accepted: {reason}");
            return Err(Error::new(ErrorKind::InvalidOutput, why));
        }
    }
    Ok(())
}
