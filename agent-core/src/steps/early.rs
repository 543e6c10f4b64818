//! Starting read-only calls while the model is still writing the rest of its reply.

use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::Poll;

use futures_util::future::{MaybeDone, maybe_done};

use super::call::Batch;
use super::settings::StepSettings;
use super::tool_set::ToolSet;
use crate::engine::Scope;
use crate::values::{BoxFuture, Delta, Part, Response, Result, ToolCall, ToolOutput, lock};

/// The first calls of one turn, which began before its reply ended.
pub(crate) struct Early {
    scope: Scope,
    batch: Arc<Batch>,
    pub started: Vec<Started>,
}

pub(crate) struct Started {
    pub at: Scope,
    call: Arc<ToolCall>,
    work: MaybeDone<BoxFuture<'static, Result<ToolOutput>>>,
}

impl Started {
    pub async fn finish(mut self) -> Result<ToolOutput> {
        (&mut self.work).await;
        Pin::new(&mut self.work).take_output().expect("it has just finished")
    }
}

impl Early {
    /// `None` if no call of this turn could start early, or something might object to one.
    pub fn new(
        scope: &Scope,
        settings: &Arc<StepSettings>,
        tools: &ToolSet,
        turn: u32,
    ) -> Option<Box<Self>> {
        let is_free = tools.has_early_starter()
            && scope.run.log().is_none()
            && settings.extensions.is_empty()
            && scope.rules.guards.0.is_empty();
        let batch = || {
            Arc::new(Batch {
                settings: settings.clone(),
                tools: tools.clone(),
                turn,
                blocked: None,
            })
        };
        is_free
            .then(|| Box::new(Self { scope: scope.clone(), batch: batch(), started: Vec::new() }))
    }

    pub fn drafts(&self) -> Drafts {
        Drafts { tools: self.batch.tools.clone(), calls: Mutex::default() }
    }

    /// Waits for `reply`, and meanwhile runs the calls that `drafts` completes.
    pub async fn beside(
        &mut self,
        mut reply: Pin<&mut impl Future<Output = Result<Response>>>,
        drafts: &Drafts,
    ) -> Result<Response> {
        let mut result = std::future::poll_fn(|cx| {
            let polled = reply.as_mut().poll(cx);
            if polled.is_pending() {
                self.advance(drafts, cx);
            }
            polled
        })
        .await;
        match &mut result {
            Ok(response) if response.fault().is_none() => self.keep_those_in(response),
            _ => self.started.clear(),
        }
        result
    }

    fn advance(&mut self, drafts: &Drafts, cx: &mut std::task::Context<'_>) {
        let mut is_running =
            |call: &mut Started| Pin::new(&mut call.work).poll(cx) == Poll::Pending;
        let mut running =
            self.started.iter_mut().map(|call| usize::from(is_running(call))).sum::<usize>();
        while running < self.batch.settings.max_parallel_tools
            && let Some(call) = drafts.take_complete(self.started.len())
        {
            let (at, call) = (self.scope.child(), Arc::new(call));
            let (scope, batch, own) = (at.clone(), self.batch.clone(), call.clone());
            let work: BoxFuture<_> = Box::pin(async move { batch.call(&scope, own, None).await });
            let mut started = Started { at, call, work: maybe_done(work) };
            running += usize::from(is_running(&mut started));
            self.started.push(started);
        }
    }

    /// The final reply is what counts: a call that it does not confirm is dropped, with all after it.
    fn keep_those_in(&mut self, response: &mut Response) {
        let pairs =
            || self.started.iter().map(|started| &*started.call).zip(response.message.tool_calls());
        let is_same = |(early, last): &(&ToolCall, &ToolCall)| {
            early.name == last.name
                && early.arguments.trim() == last.arguments.trim()
                && (last.id.is_empty() || early.id == last.id)
        };
        let confirmed = pairs().take_while(is_same).count();
        let lacks_ids = pairs().take(confirmed).any(|(_, last)| last.id.is_empty());
        self.started.truncate(confirmed);
        if lacks_ids {
            let mut early = self.started.iter().map(|started| Part::from((*started.call).clone()));
            let named = response.message.parts().iter().map(|part| match part {
                Part::ToolCall(_) => early.next().unwrap_or_else(|| part.clone()),
                _ => part.clone(),
            });
            response.message = response.message.with_parts(named);
        }
    }
}

/// The calls of a reply as they are written, up to the first that may not start early.
pub(crate) struct Drafts {
    tools: ToolSet,
    calls: Mutex<Vec<Draft>>,
}

#[derive(Default)]
struct Draft {
    call: ToolCall,
    id: Option<String>,
    depth: usize,
    in_string: bool,
    in_escape: bool,
    is_complete: bool,
}

impl Drafts {
    pub fn hear(&self, delta: Delta<'_>) {
        let mut calls = lock(&self.calls);
        match delta {
            Delta::Call { index, name }
                if index == calls.len()
                    && self.tools.get(name).is_some_and(|tool| tool.policy().starts_early()) =>
            {
                calls.push(Draft {
                    call: ToolCall { name: name.into(), ..ToolCall::default() },
                    ..Draft::default()
                });
            }
            // One with the id of an earlier call may be that call again, and waits for the reply.
            Delta::CallId { id, .. }
                if calls.iter().any(|draft| draft.id.as_deref() == Some(id)) => {}
            Delta::CallId { index, id } if let Some(draft) = calls.get_mut(index) => {
                draft.id = Some(if id.is_empty() { ToolCall::fresh_id() } else { id.into() });
            }
            Delta::Arguments { index, text } if let Some(draft) = calls.get_mut(index) => {
                draft.write(text)
            }
            // What was written is void, and what has started will not be confirmed.
            Delta::Retry { .. } => calls.clear(),
            _ => {}
        }
    }

    fn take_complete(&self, index: usize) -> Option<ToolCall> {
        let mut calls = lock(&self.calls);
        let draft = calls.get_mut(index).filter(|draft| draft.is_complete)?;
        Some(ToolCall { id: draft.id.clone()?, ..std::mem::take(&mut draft.call) })
    }
}

impl Draft {
    /// Follows the braces. Whether the text is JSON is for the pipeline to find out.
    fn write(&mut self, text: &str) {
        self.call.arguments.push_str(text);
        for byte in text.bytes() {
            match byte {
                _ if self.in_escape => self.in_escape = false,
                b'\\' => self.in_escape = true,
                b'"' => self.in_string = !self.in_string,
                b'{' if !self.in_string => self.depth += 1,
                b'}' if !self.in_string => {
                    self.is_complete |= self.depth == 1;
                    self.depth = self.depth.saturating_sub(1);
                }
                _ => {}
            }
        }
    }
}
