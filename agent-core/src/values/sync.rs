//! Helpers for locks, panics and async traits.

use std::any::Any;
use std::panic::AssertUnwindSafe;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use futures_util::FutureExt;

/// Locks through poison: a panic in user code must not take other runs with it.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Turns a panic into its message.
pub(crate) fn catch_panic<T>(
    work: impl Future<Output = T>,
) -> impl Future<Output = Result<T, String>> {
    AssertUnwindSafe(work).catch_unwind().map(|result| result.map_err(panic_message))
}

pub(crate) fn panic_message(panic: Box<dyn Any + Send>) -> String {
    let text = panic.downcast_ref::<String>().map(String::as_str);
    text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no message").to_owned()
}

/// Gives a trait whose methods are `async` a twin that can be a trait object.
macro_rules! object_safe {
    ($twin:ident for $public:ident $(with $name:ident)? { $(fn $method:ident($($arg:ident: $type:ty),*) -> $output:ty;)* }) => {
        pub(crate) trait $twin: MaybeSend + MaybeSync {
            $(fn $name(&self) -> &str;)?
            $(fn $method<'a>(&'a self, $($arg: $type),*) -> BoxFuture<'a, $output>;)*
        }

        impl<T: $public> $twin for T {
            $(fn $name(&self) -> &str {
                $public::$name(self)
            })?
            $(fn $method<'a>(&'a self, $($arg: $type),*) -> BoxFuture<'a, $output> {
                Box::pin($public::$method(self, $($arg),*))
            })*
        }
    };
}
pub(crate) use object_safe;

/// `first`, and then those of `more` that are not among them.
pub(crate) fn add_missing<T: ?Sized>(first: &[Arc<T>], more: &[Arc<T>]) -> Vec<Arc<T>> {
    let is_new = |item: &&_| !first.iter().any(|known| Arc::ptr_eq(known, item));
    first.iter().chain(more.iter().filter(is_new)).cloned().collect()
}
