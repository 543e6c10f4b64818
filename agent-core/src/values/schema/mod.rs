//! JSON Schema: the canonical schema of a type, and the validator.

mod generate;
mod rules;
mod validate;
mod values;

pub(crate) use generate::{SchemaFn, decode, for_input, for_output, holding, object, of};
pub(crate) use validate::Validator;
