//! The builder's methods that make an extension of one closure.

use std::marker::PhantomData;

use super::builder::Agent;
use super::definition::Definition;
use crate::engine::RunContext;
use crate::steps::Extension;
use crate::values::platform::AsyncCall;
use crate::values::{MaybeSend, MaybeSync, Request, Response, Result, ToolCall, ToolOutput};

/// What a hook's closure returns. One that only looks may return nothing.
#[diagnostic::on_unimplemented(
    message = "this hook must return `amphi::Result<{T}>`",
    label = "it returns `{Self}`",
    note = "for an async closure, use the method whose name ends in `_async`",
    note = "a `before_` hook that lets things go on returns `Ok(None)`"
)]
pub trait HookResult<T> {
    fn into_result(self) -> Result<T>;
}

#[diagnostic::do_not_recommend]
impl<T> HookResult<T> for Result<T> {
    fn into_result(self) -> Self {
        self
    }
}

#[diagnostic::do_not_recommend]
impl<T: Default> HookResult<T> for () {
    fn into_result(self) -> Result<T> {
        Ok(T::default())
    }
}

/// Names `!`, which a closure returns if it only panics.
pub trait Diverges {
    type Never;
}

impl<T> Diverges for fn() -> T {
    type Never = T;
}

#[diagnostic::do_not_recommend]
impl<T> HookResult<T> for <fn() -> ! as Diverges>::Never {
    fn into_result(self) -> Result<T> {
        self
    }
}

/// An extension of one closure. `HOOK` keeps the impls for different hooks apart.
struct Closure<F, const HOOK: u8>(F);
struct Async<F, R, const HOOK: u8>(F, PhantomData<fn() -> R>);

macro_rules! extensions {
    ($($number:literal $hook:ident($($arg:ident: &$life:lifetime $($mutable:ident)? [$type:ty]),*) -> $output:ty;)*) => {$(
        impl<F, R: HookResult<$output>> Extension for Closure<F, $number>
        where
            F: Fn($(&$($mutable)? $type),*) -> R + MaybeSend + MaybeSync + 'static,
        {
            fn name(&self) -> &str {
                "closure"
            }

            async fn $hook(&self, $($arg: &$($mutable)? $type),*) -> Result<$output> {
                (self.0)($($arg),*).into_result()
            }
        }

        impl<F, R: HookResult<$output> + 'static> Extension for Async<F, R, $number>
        where
            F: for<$($life),*> AsyncCall<($(&$life $($mutable)? $type),*), R> + Clone + MaybeSync + 'static,
        {
            fn name(&self) -> &str {
                "closure"
            }

            async fn $hook(&self, $($arg: &$($mutable)? $type),*) -> Result<$output> {
                self.0.clone().start(($($arg),*)).await.into_result()
            }
        }
    )*};
}

extensions! {
    0 before_model(cx: &'a [RunContext], request: &'b mut [Request]) -> Option<Response>;
    1 after_model(cx: &'a [RunContext], response: &'b mut [Response]) -> ();
    2 before_tool(cx: &'a [RunContext], call: &'b mut [ToolCall]) -> Option<ToolOutput>;
    3 after_tool(cx: &'a [RunContext], call: &'b [ToolCall], result: &'c mut [Result<ToolOutput>]) -> ();
}

// These are written out because an error's notes would otherwise quote a macro.
impl<A: Definition> Agent<A> {
    /// Adds a closure as an extension's [`before_model`](Extension::before_model).
    pub fn before_model<R: HookResult<Option<Response>>>(
        self,
        hook: impl Fn(&RunContext, &mut Request) -> R + MaybeSend + MaybeSync + 'static,
    ) -> Self {
        self.extension(Closure::<_, 0>(hook))
    }

    /// Like [`before_model`](Self::before_model), for an async closure. Each call runs a clone of it.
    pub fn before_model_async<F, R: HookResult<Option<Response>> + 'static>(self, hook: F) -> Self
    where
        F: AsyncFn(&RunContext, &mut Request) -> R,
        F: for<'a, 'b> AsyncCall<(&'a RunContext, &'b mut Request), R>,
        F: Clone + MaybeSync + 'static, // put what it captures in an `Arc`
    {
        self.extension(Async::<_, R, 0>(hook, PhantomData))
    }

    /// Adds a closure as an extension's [`after_model`](Extension::after_model).
    pub fn after_model<R: HookResult<()>>(
        self,
        hook: impl Fn(&RunContext, &mut Response) -> R + MaybeSend + MaybeSync + 'static,
    ) -> Self {
        self.extension(Closure::<_, 1>(hook))
    }

    /// Like [`after_model`](Self::after_model), for an async closure. Each call runs a clone of it.
    pub fn after_model_async<F, R: HookResult<()> + 'static>(self, hook: F) -> Self
    where
        F: AsyncFn(&RunContext, &mut Response) -> R,
        F: for<'a, 'b> AsyncCall<(&'a RunContext, &'b mut Response), R>,
        F: Clone + MaybeSync + 'static, // put what it captures in an `Arc`
    {
        self.extension(Async::<_, R, 1>(hook, PhantomData))
    }

    /// Adds a closure as an extension's [`before_tool`](Extension::before_tool).
    pub fn before_tool<R: HookResult<Option<ToolOutput>>>(
        self,
        hook: impl Fn(&RunContext, &mut ToolCall) -> R + MaybeSend + MaybeSync + 'static,
    ) -> Self {
        self.extension(Closure::<_, 2>(hook))
    }

    /// Like [`before_tool`](Self::before_tool), for an async closure. Each call runs a clone of it.
    pub fn before_tool_async<F, R: HookResult<Option<ToolOutput>> + 'static>(self, hook: F) -> Self
    where
        F: AsyncFn(&RunContext, &mut ToolCall) -> R,
        F: for<'a, 'b> AsyncCall<(&'a RunContext, &'b mut ToolCall), R>,
        F: Clone + MaybeSync + 'static, // put what it captures in an `Arc`
    {
        self.extension(Async::<_, R, 2>(hook, PhantomData))
    }

    /// Adds a closure as an extension's [`after_tool`](Extension::after_tool).
    pub fn after_tool<R: HookResult<()>>(
        self,
        hook: impl Fn(&RunContext, &ToolCall, &mut Result<ToolOutput>) -> R
        + MaybeSend
        + MaybeSync
        + 'static,
    ) -> Self {
        self.extension(Closure::<_, 3>(hook))
    }

    /// Like [`after_tool`](Self::after_tool), for an async closure. Each call runs a clone of it.
    pub fn after_tool_async<F, R: HookResult<()> + 'static>(self, hook: F) -> Self
    where
        F: AsyncFn(&RunContext, &ToolCall, &mut Result<ToolOutput>) -> R,
        F: for<'a, 'b, 'c> AsyncCall<(&'a RunContext, &'b ToolCall, &'c mut Result<ToolOutput>), R>,
        F: Clone + MaybeSync + 'static, // put what it captures in an `Arc`
    {
        self.extension(Async::<_, R, 3>(hook, PhantomData))
    }
}
