//! Takes one run through its attempts, waits and retries.

use std::pin::Pin;
use std::time::Duration;

use amphi_core::journal::{Entries, Entry, Signal};
use amphi_core::platform::clock_millis;
use amphi_core::{ErrorKind, Need, Resolution, RunId, Wait};
use restate_sdk::context::DurableFuture;
use restate_sdk::prelude::*;
use serde_json::Value;

use crate::attempt::{Attempt, Batch, Launcher, Request, Stored};
use crate::signals;
use crate::status::{Phase, Status};

// The keys of a run's state.
pub const STATUS: &str = "status";
pub const WAITING: &str = "waiting";
pub const SESSION: &str = "session";

/// With the delays below, this rides out an outage of about half an hour.
const MOST_RETRIES: u32 = 14;
const LONGEST_DELAY: Duration = Duration::from_secs(300);

/// What ends a suspension.
enum Wake {
    /// To the wait of this index.
    Answer(usize, Resolution),
    Signal,
    Time(u64),
}

type Waking<'a> = Pin<Box<dyn DurableFuture<Output = Result<Wake, TerminalError>> + Send + 'a>>;

/// All that it does follows from what Restate has stored, so a replay does the same.
pub struct Driver<'a> {
    cx: &'a WorkflowContext<'a>,
    launch: &'a Launcher,
    heartbeat: Duration,
    request: Request,
    entries: Entries,
    status: Status,
    /// How many signals are in `entries`.
    signals: u64,
    /// Every answer and signal that came before this time has been looked for.
    heard_until_ms: u64,
}

impl<'a> Driver<'a> {
    pub fn new(
        cx: &'a WorkflowContext<'a>,
        launch: &'a Launcher,
        heartbeat: Duration,
        request: Request,
        run: RunId,
    ) -> Self {
        let (steps, waits, error, output, entries) = Default::default();
        let status = Status { run, phase: Phase::Running, steps, waits, error, output };
        Self { cx, launch, heartbeat, request, entries, status, signals: 0, heard_until_ms: 0 }
    }

    pub async fn finish(mut self) -> Result<Value, TerminalError> {
        let result = self.drive().await;
        self.cx.clear(WAITING);
        if result.as_ref().is_err_and(is_cancellation) {
            self.keep_finished_calls().await?;
        }
        match &result {
            Ok(output) => self.status.output = Some(output.clone()),
            Err(why) => {
                let cancelled = amphi_core::Error::new(ErrorKind::Cancelled, why.message());
                self.status.error.get_or_insert(cancelled);
            }
        }
        self.publish(if result.is_ok() { Phase::Done } else { Phase::Failed });
        result
    }

    async fn drive(&mut self) -> Result<Value, TerminalError> {
        let (mut attempt, mut retries) = (None, 0);
        self.publish(Phase::Running);
        loop {
            match self.next(&mut attempt).await? {
                Batch::Steps(steps) => {
                    attempt.iter_mut().for_each(Attempt::confirm);
                    self.entries.extend(steps);
                    if self.entries.len() > self.status.steps {
                        retries = 0;
                        self.publish(Phase::Running);
                    }
                    continue;
                }
                Batch::Suspended(waits) => self.wait_for_one(&waits).await?,
                Batch::Ended { result: Err(error), .. } if may_pass(error.kind(), retries) => {
                    self.status.error = Some(error);
                    self.publish(Phase::Retrying);
                    let delay = Duration::from_secs(1 << retries.min(16)).min(LONGEST_DELAY);
                    retries += 1;
                    self.status.error = None;
                    self.cx.sleep(delay).await?;
                }
                Batch::Ended { result, session } => {
                    session.into_iter().for_each(|session| self.cx.set(SESSION, Json(session)));
                    self.status.error = result.as_ref().err().cloned();
                    return result.map_err(|error| TerminalError::new(format!("{error:?}")));
                }
            }
            attempt = None;
            self.publish(Phase::Running);
        }
    }

    /// The next batch: a stored one, or else the agent's, which is started if need be.
    async fn next(&self, attempt: &mut Option<Attempt>) -> Result<Batch, TerminalError> {
        let Self { launch, heartbeat, request, entries, status, .. } = self;
        let next = async move {
            let attempt = match attempt {
                Some(attempt) => attempt,
                None => {
                    // The agent would rule them late, although an answer may have come in time.
                    let overdue = self.overdue_waits();
                    if !overdue.is_empty() {
                        return Batch::Suspended(overdue);
                    }
                    match Attempt::launch(*launch, status.run, request, entries.clone(), false)
                        .await
                    {
                        Ok(launched) => attempt.insert(launched),
                        Err(error) => return Batch::Ended { result: Err(error), session: None },
                    }
                }
            };
            attempt.next(*heartbeat).await
        };
        let stored = self.cx.run(|| async { Ok(Json(Stored::V1(next.await))) }).name("steps");
        let Json(Stored::V1(batch)) = stored.await?;
        Ok(batch)
    }

    fn overdue_waits(&self) -> Vec<Wait> {
        let unheard = self.heard_until_ms + 1..=clock_millis();
        let is_overdue = |wait: &&Wait| {
            wait.need != Need::Time && wait.due_ms.is_some_and(|due| unheard.contains(&due))
        };
        self.entries.values().filter_map(Entry::wait).filter(is_overdue).cloned().collect()
    }

    /// Gives the session what a cancelled run had done, so that its next run knows of it.
    async fn keep_finished_calls(&self) -> Result<(), TerminalError> {
        let Self { launch, heartbeat, request, entries, status, cx, .. } = self;
        if request.session.is_none() {
            return Ok(());
        }
        let wind_down = async || {
            let attempt = Attempt::launch(*launch, status.run, request, entries.clone(), true);
            Ok(Json(match attempt.await {
                Ok(attempt) => attempt.wind_down(*heartbeat).await,
                Err(_) => None,
            }))
        };
        let Json(session) = cx.run(wind_down).name("cancelled").await?;
        session.into_iter().for_each(|session| cx.set(SESSION, Json(session)));
        Ok(())
    }

    async fn wait_for_one(&mut self, waits: &[Wait]) -> Result<(), TerminalError> {
        let cx = self.cx;
        self.show(waits.iter());
        self.publish(Phase::Waiting);
        let wants_signal = waits.iter().any(|wait| matches!(wait.need, Need::Signal { .. }));
        let due_ms = waits.iter().filter_map(|wait| wait.due_ms).min();
        let asked: Vec<_> = waits
            .iter()
            .filter(|wait| !matches!(wait.need, Need::Time | Need::Signal { .. }))
            .collect();

        let next_signal = signals::promise(self.signals);
        let mut wakings = DurableFuturesUnordered::<Waking>::new();
        for (index, wait) in asked.iter().enumerate() {
            let answer = cx.promise::<Json<Resolution>>(&wait.id);
            wakings.push(Box::pin(answer.map_ok(move |answer| Wake::Answer(index, answer.0))));
        }
        if wants_signal {
            wakings
                .push(Box::pin(cx.promise::<Json<Signal>>(&next_signal).map_ok(|_| Wake::Signal)));
        }
        if let Some(due_ms) = due_ms {
            let left = Duration::from_millis(due_ms.saturating_sub(clock_millis()));
            wakings.push(Box::pin(cx.sleep(left).map_ok(move |()| Wake::Time(due_ms))));
        }
        match wakings.next().await?.map(|(_, wake)| wake).transpose()? {
            Some(Wake::Answer(index, answer)) => self.answer(asked[index], answer)?,
            Some(Wake::Time(due_ms)) => {
                for wait in &asked {
                    if let Some(Json(answer)) = cx.peek_promise(&wait.id).await? {
                        self.answer(wait, answer)?;
                    }
                }
                self.heard_until_ms = self.heard_until_ms.max(due_ms);
            }
            Some(Wake::Signal) | None => {}
        }
        if wants_signal {
            self.take_signals().await?;
        }
        if asked.len() < waits.len() {
            self.show(asked.into_iter());
        }
        Ok(())
    }

    /// Tells the other handlers what the run waits for.
    fn show<'w>(&self, waits: impl Iterator<Item = &'w Wait>) {
        let open = waits
            .filter_map(|wait| self.entries.get(&wait.step))
            .filter(|entry| entry.wait().is_some());
        self.cx.set(WAITING, Json(open.cloned().collect::<Vec<_>>()));
    }

    fn answer(&mut self, wait: &Wait, answer: Resolution) -> Result<(), TerminalError> {
        let entry = self.entries.get_mut(&wait.step);
        entry
            .map_or(Ok(()), |entry| entry.resolve(&wait.id, answer).map(drop))
            .map_err(TerminalError::from_error)
    }

    async fn take_signals(&mut self) -> Result<(), TerminalError> {
        while let Some(Json(signal)) = self.cx.peek_promise(&signals::promise(self.signals)).await?
        {
            let entry = Entry::of_signal(&signal).map_err(TerminalError::from_error)?;
            self.entries.insert(signal.path, entry);
            self.signals += 1;
        }
        Ok(())
    }

    fn publish(&mut self, phase: Phase) {
        (self.status.phase, self.status.steps) = (phase, self.entries.len());
        self.cx.set(STATUS, Json(self.status.clone()));
    }
}

/// Code that disagrees with the journal is tried until it is rolled back, or the run is cancelled.
fn may_pass(kind: ErrorKind, retries: u32) -> bool {
    let is_outage = matches!(kind, ErrorKind::RateLimit | ErrorKind::Server | ErrorKind::Transport);
    kind == ErrorKind::Journal || (is_outage && retries < MOST_RETRIES)
}

/// Restate gives this code to whatever a cancelled invocation is waiting for.
pub fn is_cancellation(error: &TerminalError) -> bool {
    error.code() == 409
}
