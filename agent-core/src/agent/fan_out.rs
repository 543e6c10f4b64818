//! The primitives that give a part of a workflow a flow of its own: branches and deadlines.

use std::time::Duration;

use super::branch::{Body, Logs};
use super::definition::{Definition, Flow};
use crate::steps::with_deadline;
use crate::values::platform::AsyncCall;
use crate::values::{BoxFuture, Error, ErrorKind, MaybeSend, Result};

impl<A: Definition> Flow<A> {
    /// Runs `branch` for each item, at most `most` at once, and gives the results in the items'
    /// order. Every branch runs to its end, and then the first error is returned.
    ///
    /// ```
    /// # use amphi_core::{Definition, Flow, Result};
    /// async fn summarise<A: Definition>(flow: &mut Flow<A>, pages: &[String]) -> Result<Vec<String>> {
    ///     flow.map(pages, 4, async |flow, page| flow.llm(format!("Summarise: {page}")).await).await
    /// }
    /// ```
    pub fn map<'a, I, T, F>(
        &'a mut self,
        items: impl IntoIterator<Item = I>,
        most: usize,
        branch: F,
    ) -> BoxFuture<'a, Result<Vec<T>>>
    where
        F: AsyncFn(&mut Self, I) -> Result<T> + Clone + 'a,
        F: for<'b> AsyncCall<(&'b mut Self, I), Result<T>>,
        I: MaybeSend + 'a,
        T: MaybeSend + 'a,
    {
        let body = |item| -> Body<'a, A, T> {
            let branch = branch.clone();
            Box::new(move |mut flow| Box::pin(async move { branch.start((&mut flow, item)).await }))
        };
        let bodies = items.into_iter().map(body).collect();
        Box::pin(async move {
            if most == 0 {
                return Err(Error::new(
                    ErrorKind::Config,
                    "`map` must run at least one branch at once",
                ));
            }
            self.run_branches(most, bodies).await
        })
    }

    /// Like [`map`](Self::map), for a tuple of different branches, which all run at once. Each
    /// closure names its parameter's type.
    ///
    /// ```
    /// # use amphi_core::{Definition, Flow, Result};
    /// async fn review<A: Definition>(flow: &mut Flow<A>) -> Result<(String, bool)> {
    ///     flow.join((
    ///         async |flow: &mut Flow<A>| flow.llm("Draft a reply.").await,
    ///         async |flow: &mut Flow<A>| flow.signal("paid").await,
    ///     ))
    ///     .await
    /// }
    /// ```
    pub fn join<'a, T>(
        &'a mut self,
        branches: impl Branches<'a, A, T>,
    ) -> BoxFuture<'a, Result<T>> {
        branches.run(self)
    }

    /// Gives `None` if `limit` passes before `work` ends. The time goes on while the run is
    /// suspended, and every later attempt gets the same verdict.
    ///
    /// ```
    /// # use {amphi_core::{Definition, Flow, Result}, std::time::Duration};
    /// async fn is_paid_today<A: Definition>(flow: &mut Flow<A>) -> Result<bool> {
    ///     let paid = flow.timeout(Duration::from_secs(86_400), async |flow| flow.signal::<()>("paid").await);
    ///     Ok(paid.await?.is_some())
    /// }
    /// ```
    ///
    /// # Errors
    /// [`ErrorKind::OutcomeUnknown`] if it cuts off a call that is not read-only.
    pub fn timeout<'a, T, F>(
        &'a mut self,
        limit: Duration,
        work: F,
    ) -> BoxFuture<'a, Result<Option<T>>>
    where
        F: AsyncFnOnce(&mut Self) -> Result<T> + 'a,
        F: for<'b> AsyncCall<(&'b mut Self,), Result<T>>,
        T: MaybeSend + 'a,
    {
        let body: Body<'a, A, T> =
            Box::new(move |mut flow| Box::pin(async move { work.start((&mut flow,)).await }));
        Box::pin(async move {
            let logs = Logs::of(self, 1);
            let ended =
                with_deadline(&self.scope, limit, |at| self.run_branch(at, logs.get(0), body))
                    .await?;
            drop(logs);
            Ok(self.join_up(Vec::from_iter(ended)).await.pop())
        })
    }
}

/// The branches of [`Flow::join`]: a tuple of two to eight async closures.
#[diagnostic::on_unimplemented(
    message = "these are not branches of a workflow",
    label = "give a tuple of `async |flow: &mut Flow<Self>| ...`, each of which returns an `amphi::Result`"
)]
pub trait Branches<'a, A: Definition, T> {
    #[doc(hidden)]
    fn run(self, flow: &'a mut Flow<A>) -> BoxFuture<'a, Result<T>>;
}

/// A branch that leaves its value in `slot`, so that branches of different types make one list.
fn filling<'a, A: Definition, T: MaybeSend, F>(
    slot: &'a mut Option<T>,
    branch: F,
) -> Body<'a, A, ()>
where
    F: for<'b> AsyncCall<(&'b mut Flow<A>,), Result<T>> + 'a,
{
    Box::new(move |mut flow| {
        Box::pin(async move { branch.start((&mut flow,)).await.map(|value| *slot = Some(value)) })
    })
}

macro_rules! tuples {
    ($last:ident $last_output:ident) => {};
    ($first:ident $first_output:ident, $($rest:ident $rest_output:ident),+) => {
        tuples!(@impl $first $first_output, $($rest $rest_output),+);
        tuples!($($rest $rest_output),+);
    };
    (@impl $($branch:ident $output:ident),+) => {
        #[diagnostic::do_not_recommend]
        impl<'a, A: Definition, $($branch, $output: MaybeSend + 'a),+> Branches<'a, A, ($($output,)+)> for ($($branch,)+)
        where
            $($branch: for<'b> AsyncCall<(&'b mut Flow<A>,), Result<$output>> + 'a,)+
        {
            #[allow(non_snake_case)]
            fn run(self, flow: &'a mut Flow<A>) -> BoxFuture<'a, Result<($($output,)+)>> {
                let ($($branch,)+) = self;
                Box::pin(async move {
                    $(let mut $output = None;)+
                    let bodies = vec![$(filling(&mut $output, $branch)),+];
                    flow.run_branches(usize::MAX, bodies).await?;
                    Ok(($($output.expect("each branch has ended with a value"),)+))
                })
            }
        }
    };
}

tuples!(B1 T1, B2 T2, B3 T3, B4 T4, B5 T5, B6 T6, B7 T7, B8 T8);
