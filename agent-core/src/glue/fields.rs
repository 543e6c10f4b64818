//! Writing a typed call's arguments as one object.

use std::mem::discriminant;

use serde::{Serialize, Serializer};

use super::param::ToolArg;

/// The fields of both, in one object. The macros nest it once for each argument.
#[derive(Serialize)]
pub struct Fields<A, B> {
    #[serde(flatten)]
    pub first: A,
    #[serde(flatten)]
    pub rest: B,
}

/// An object with one argument, or with none.
pub struct Field<'a, T>(pub &'static str, pub &'a T);

#[derive(Serialize)]
pub struct NoFields {}

impl<T: Serialize + ToolArg> Serialize for Field<'_, T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        // As `null`, the `None` of an `Option<Option<T>>` would be read as `Some(None)`.
        let is_left_out =
            T::cleared().is_some_and(|some| discriminant(&some) != discriminant(self.1));
        serializer.collect_map((!is_left_out).then_some((self.0, self.1)))
    }
}
