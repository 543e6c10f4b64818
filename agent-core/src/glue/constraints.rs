//! The types that each constraint of `#[arg(...)]` fits.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};
use std::num::NonZero;
use std::ops::{Bound, RangeBounds};
use std::path::PathBuf;
use std::sync::Arc;

#[diagnostic::on_unimplemented(
    message = "the ends of this range must be of type `{N}`",
    label = "not a range of `{N}`"
)]
pub trait RangeOf<N> {
    fn ends(&self) -> (Bound<&N>, Bound<&N>);
}

#[diagnostic::do_not_recommend]
impl<N, R: RangeBounds<N>> RangeOf<N> for R {
    fn ends(&self) -> (Bound<&N>, Bound<&N>) {
        (self.start_bound(), self.end_bound())
    }
}

/// A type that `#[arg(range = ...)]` fits. Implement it for a newtype around a number.
#[diagnostic::on_unimplemented(
    message = "`range` does not fit `{Self}`",
    label = "`range` is for numbers",
    note = "for text and collections, use `length`"
)]
pub trait Ranged {
    /// The type of the range's ends.
    type Number;
}

/// A type that `#[arg(length = ...)]` fits. Implement it for a newtype around text or a collection.
#[diagnostic::on_unimplemented(
    message = "`length` does not fit `{Self}`",
    label = "`length` is for text and collections",
    note = "for numbers, use `range`"
)]
pub trait HasLength {
    /// The schema's keywords for the least and the greatest length.
    const KEYWORDS: [&'static str; 2] = ["minLength", "maxLength"];
}

/// A type that `#[arg(pattern = ...)]` fits. Implement it for a newtype around text.
#[diagnostic::on_unimplemented(
    message = "`pattern` does not fit `{Self}`",
    label = "`pattern` is for text"
)]
pub trait IsText {}

macro_rules! implement {
    ($trait:ident $body:tt for $([$($generic:ident),*] $type:ty),*) => {$(
        #[diagnostic::do_not_recommend]
        impl<$($generic),*> $trait for $type $body
    )*};
}

macro_rules! integers {
    ($($integer:ty),*) => {$(
        implement!(Ranged { type Number = $integer; } for []$integer, []NonZero<$integer>);
    )*};
}

integers!(i8, i16, i32, i64, i128, isize, u8, u16, u32, u64, u128, usize);
implement!(Ranged { type Number = Self; } for []f32, []f64);
implement!(IsText {} for []String, []PathBuf, []Box<str>, []Arc<str>, []Cow<'static, str>);
implement!(HasLength {} for []String, []PathBuf, []Box<str>, []Arc<str>, []Cow<'static, str>);
implement!(HasLength { const KEYWORDS: [&'static str; 2] = ["minItems", "maxItems"]; }
    for [T]Vec<T>, [T]Box<[T]>, [T]VecDeque<T>, [T]BTreeSet<T>, [T, S]HashSet<T, S>);
implement!(HasLength { const KEYWORDS: [&'static str; 2] = ["minProperties", "maxProperties"]; }
    for [K, V]BTreeMap<K, V>, [K, V, S]HashMap<K, V, S>);

#[diagnostic::do_not_recommend]
impl<T: Ranged> Ranged for Option<T> {
    type Number = T::Number;
}

#[diagnostic::do_not_recommend]
impl<T: HasLength> HasLength for Option<T> {
    const KEYWORDS: [&'static str; 2] = T::KEYWORDS;
}

#[diagnostic::do_not_recommend]
impl<T: IsText> IsText for Option<T> {}
