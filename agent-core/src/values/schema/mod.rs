//! JSON Schema: the canonical schema of a type, the validator, and reading what it has accepted.

mod aliases;
mod arguments;
mod generate;
mod json;
mod nulls;
mod reader;
mod rules;
mod validate;
mod values;

pub use arguments::{Parameter, Parameters};
pub(crate) use generate::{SchemaFn, for_input, for_output, holding, of};
pub(crate) use json::{check_keys, decode, decode_written, field_text};
pub use reader::Reader;
pub(crate) use reader::inside_option;
pub(crate) use validate::Validator;
