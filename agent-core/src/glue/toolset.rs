//! A `#[toolset]` value, on its own or in a field of an agent.

use std::ops::Deref;
use std::sync::Arc;

use crate::steps::{IntoTools, ToolSet};
use crate::values::{MaybeSend, MaybeSync, maybe_sync};

/// A type whose impl has `#[toolset]`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a tool set",
    note = "put `#[toolset]` on its impl, and `#[tool]` on the methods"
)]
pub trait Toolset: MaybeSend + MaybeSync + Sized + 'static {
    const NAMES: &'static [&'static str];

    fn tools(this: &Shared<Self>) -> ToolSet;
}

#[diagnostic::do_not_recommend]
impl<T: Toolset> Toolset for Arc<T> {
    const NAMES: &'static [&'static str] = T::NAMES;

    fn tools(this: &Shared<Self>) -> ToolSet {
        T::tools(&Shared::new(Arc::clone(this)))
    }
}

#[diagnostic::do_not_recommend]
impl<T: Toolset> IntoTools for T {
    fn into_tools(self) -> ToolSet {
        T::tools(&Shared::new(Arc::new(self)))
    }
}

/// An agent that lists the tool set `T`.
pub trait Holds<T> {}

/// Stands for a generic tool set, whose parameters its tools' structs cannot name, by a hash of its name.
pub struct Generic<const NAME: u64>;

/// A value that tools share, wherever it is kept.
pub struct Shared<T>(Arc<maybe_sync!(Deref<Target = T>)>);

impl<T: 'static> Shared<T> {
    fn new(value: impl Deref<Target = T> + MaybeSend + MaybeSync + 'static) -> Self {
        Self(Arc::new(value))
    }
}

impl<T> Clone for Shared<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> Deref for Shared<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

/// The tools of one field of `owner`.
pub fn tools_in<A: MaybeSend + MaybeSync + 'static, T: Toolset>(
    owner: &Arc<A>,
    field: fn(&A) -> &T,
) -> ToolSet {
    struct InField<A, T>(Arc<A>, fn(&A) -> &T);
    impl<A, T> Deref for InField<A, T> {
        type Target = T;

        fn deref(&self) -> &T {
            (self.1)(&self.0)
        }
    }
    T::tools(&Shared::new(InField(owner.clone(), field)))
}
