//! Writing a typed call's arguments as one object.

use std::mem::discriminant;

use serde::{Serialize, Serializer};

use super::param::ToolArg;

/// `T`, in a bound whose `for<'a>` must not look unused.
pub type Deferred<'a, T> = T;

/// The fields of both, in one object. The macros nest it once for each argument.
#[derive(Serialize)]
pub struct Fields<A, B> {
    #[serde(flatten)]
    pub first: A,
    #[serde(flatten)]
    pub rest: B,
}

/// An object with one argument, or with none.
pub struct Field<'a, T> {
    pub name: &'static str,
    pub value: &'a T,
    pub has_default: bool,
}

#[derive(Serialize)]
pub struct NoFields {}

impl<T: Serialize + ToolArg> Serialize for Field<'_, T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        // An `Option<Option<T>>` with no default reads `null` as `Some(None)`, so its `None` is left out.
        let some = T::cleared().filter(|_| !self.has_default);
        let is_left_out = some.is_some_and(|some| discriminant(&some) != discriminant(self.value));
        serializer.collect_map((!is_left_out).then_some((self.name, self.value)))
    }
}
