//! Scorers of the answer.

use amphi_core::Result;
use serde::Serialize;

use crate::scorer::{Score, Scorer};

/// The answer equals the case's `expected`.
pub fn equals<I: 'static, O: PartialEq + Serialize + 'static>() -> Scorer<I, O> {
    Scorer::<I, O>::sync("equals", |sample| -> Result<_> {
        let Some(expected) = &sample.case.expected else { return Ok(None) };
        let (want, got) = (serde_json::to_value(expected)?, serde_json::to_value(&sample.output)?);
        let why = || format!("expected {want}, got {got}");
        Ok(Some(Score::check(sample.output == *expected, why)))
    })
}

/// The answer has the case's `expected` in it, in upper or lower case.
pub fn contains<I: 'static, O: AsRef<str> + 'static>() -> Scorer<I, O> {
    Scorer::<I, O>::sync("contains", |sample| {
        // Every answer has empty text in it, so that is no expectation.
        let expected = sample.case.expected.as_ref().map(O::as_ref).filter(|e| !e.is_empty())?;
        let output = sample.output.as_ref();
        let is_there = output.to_lowercase().contains(&expected.to_lowercase());
        Some(Score::check(is_there, || format!("{expected:?} is not in {output:?}")))
    })
}
