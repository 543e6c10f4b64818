//! One attempt at a turn: run it, tell it, and leave the store so that any process can go on.

use std::panic::AssertUnwindSafe;
use std::pin::pin;

use amphi_core::journal::{Ending, Entries, Entry, Start};
use amphi_core::{Error, ErrorKind, Event, Need, Result, StepPath};
use amphi_store::{RunState, Store};
use futures_util::{FutureExt, StreamExt};
use tokio::sync::watch::Receiver;

use super::calls::Calls;
use super::content::{failure, user_chunk};
use super::launch::{Begin, Ready};
use super::lent::Lent;
use super::narrator::Narrator;
use crate::caller::Caller;
use crate::record::{Chunk, End, Feed, Log, Thread, ThreadKey, Turn, Writer, update};
use crate::shared::{Shared, lock};

/// Attempts in a row that got no further. With their delays they ride out two minutes.
const MOST_FRUITLESS: u32 = 8;
/// A run that never waits is still stored and shown after this many chunks.
const MOST_STAGED: usize = 256;

struct Attempt<'a, S: Store> {
    shared: &'a Shared<S>,
    turn: &'a Turn,
    feed: &'a Feed,
    caller: &'a Caller,
    lent: Lent<S::Claim>,
    writer: Writer,
    narrator: Narrator<'a>,
}

/// Makes an attempt at the turn of this number, whose run is claimed. True if another turn is due.
pub async fn attempt<S: Store>(
    shared: &Shared<S>,
    (key, mut thread, number): (&ThreadKey, Thread, usize),
    (claim, entries): (S::Claim, Entries),
    stopping: &mut Receiver<bool>,
) -> Result<bool> {
    let (store, turn) = (&shared.store, thread.turns.swap_remove(number));
    let feed = shared.feeds.open(turn.run);
    let mut writer = Writer::open(store, feed.clone()).await?;
    let start = entries.get(&StepPath::default()).and_then(Entry::start);
    let caller =
        start.as_ref().and_then(|start| serde_json::from_value(start.context.clone()).ok());
    let (is_known, caller) = (caller.is_some(), caller.unwrap_or_else(|| Caller::new("")));
    let (narrator, fruitless, told) = {
        let log = feed.log();
        let calls = Calls::new(number, thread.call_ids);
        (
            Narrator::new(&shared.settings, &caller, calls, &log),
            count_fruitless(&log),
            log.end().cloned(),
        )
    };
    if let Some(Start { input, .. }) = start.filter(|_| feed.log().get(0).is_none()) {
        writer.push(user_chunk(&input));
    }
    let lent = Lent::new(claim, entries);
    let mut attempt =
        Attempt { shared, turn: &turn, feed: &feed, caller: &caller, lent, writer, narrator };

    let ending = match told {
        Some(end) => attempt.repeat_ending(end).await?,
        None if !is_known => attempt.give_up(ErrorKind::Journal, "is not in the journal"),
        None if fruitless >= MOST_FRUITLESS => {
            attempt.give_up(ErrorKind::Journal, "keeps breaking off")
        }
        None => {
            if fruitless > 0 {
                // A run that kills its process must be counted first.
                attempt.hand_over();
                attempt.writer.flush(store).await?;
            }
            let ran = AssertUnwindSafe(attempt.run(stopping)).catch_unwind().await;
            ran.unwrap_or_else(|_| {
                Ok(attempt.give_up(ErrorKind::Panic, "met a panic in the server's callbacks"))
            })?
        }
    };
    attempt.close(key, number, ending, fruitless).await
}

fn count_fruitless(log: &Log) -> u32 {
    let is_progress =
        |chunk: &&Chunk| matches!(chunk, Chunk::StepEnd | Chunk::Output { .. } | Chunk::Pause(_));
    let since = log.chunks().rev().take_while(|chunk| !is_progress(chunk));
    since.filter(|chunk| matches!(chunk, Chunk::Attempt)).map(|_| 1).sum()
}

impl<S: Store> Attempt<'_, S> {
    fn hand_over(&mut self) {
        self.narrator.out.drain(..).for_each(|chunk| self.writer.push(chunk));
    }

    fn report(&self, error: Error) {
        self.shared.report(&error.with_context(format_args!("run {}", self.turn.run)));
    }

    /// Tells the operator of what no client can mend.
    fn report_ending(&self, last: Event) {
        match last {
            Event::RunFailed { error, .. } => self.report(error),
            Event::RunSuspended { waits, .. } => {
                for wait in waits.iter().filter(|wait| matches!(wait.need, Need::Outcome { .. })) {
                    let why = format!("a call was cut off, and `{}` must be settled", wait.id);
                    self.report(Error::new(ErrorKind::OutcomeUnknown, why));
                }
            }
            _ => {}
        }
    }

    fn fail(&mut self, error: Error) -> Ending {
        self.narrator.end(failure(&self.shared.settings, &error));
        self.report(error.clone());
        Ending::Failed(error)
    }

    fn give_up(&mut self, kind: ErrorKind, why: &str) -> Ending {
        self.fail(Error::new(kind, format!("it {why}")))
    }

    async fn launch(&self) -> Result<Box<dyn Ready>> {
        self.shared
            .launcher
            .launch(Begin::Resume(self.lent.pass_on()), self.turn, self.caller)?
            .await
    }

    /// The turn was told to its end, and then its process died before it had freed the run.
    async fn repeat_ending(&mut self, end: End) -> Result<Ending> {
        self.narrator.out.clear();
        if let End::Failed { message, .. } = end {
            return Ok(Ending::Failed(Error::other(message)));
        }
        // A run that has answered or was cancelled only replays.
        self.launch().await?.stream().1.count().await;
        let ending = lock(&self.lent.ending).take().filter(|it| !matches!(it, Ending::Interrupted));
        Ok(ending
            .unwrap_or_else(|| Ending::Failed(Error::other("its ending could not be replayed"))))
    }

    async fn run(&mut self, stopping: &mut Receiver<bool>) -> Result<Ending> {
        let ready = match self.launch().await {
            Ok(ready) => ready,
            Err(error) => {
                self.report(error);
                return Ok(Ending::Interrupted);
            }
        };
        self.narrator.output = ready.output();
        let (Self { shared, feed, .. }, (handle, mut events)) = (&*self, ready.stream());
        let (store, most_bytes, feed) = (&shared.store, shared.settings.limits.turn_bytes, *feed);
        let mut stopping = pin!(stopping.wait_for(|is_stopping| *is_stopping).map(drop).fuse());
        let (mut wanted, mut is_too_long) = (pin!(feed.wanted.notified()), false);
        let last = loop {
            let staged = self.writer.staged();
            tokio::select! {
                biased;
                event = events.next(), if staged < MOST_STAGED => match event {
                    Some(event) if !event.is_terminal() => self.narrator.hear(&event),
                    last => break last,
                },
                // The run has nothing more to say for now, so all that it has said shares one write.
                () = std::future::ready(()), if staged > 0 => self.writer.flush(store).await?,
                () = &mut wanted => {
                    wanted.set(feed.wanted.notified());
                    self.writer.flush(store).await?;
                }
                () = &mut stopping => handle.suspend(),
            }
            if is_too_long {
                self.narrator.out.clear();
            }
            self.hand_over();
            if !is_too_long && feed.log().bytes() > most_bytes {
                handle.cancel("its turn showed more than the server's `turn_bytes`");
                is_too_long = true;
            }
        };
        let ending = lock(&self.lent.ending).take().unwrap_or(Ending::Interrupted);
        match (last, &ending) {
            (Some(Event::RunFailed { error, .. }), Ending::Interrupted) => self.report(error),
            (Some(Event::RunCancelled { reason, .. }), _) if is_too_long => {
                self.fail(Error::new(ErrorKind::Truncated, reason));
            }
            (Some(last), _) => {
                self.narrator.conclude(&last);
                self.report_ending(last);
            }
            (None, _) => {}
        }
        Ok(ending)
    }

    /// Each write here can be the process's last, and the run stays due until all are done.
    async fn close(
        mut self,
        key: &ThreadKey,
        number: usize,
        ending: Ending,
        fruitless: u32,
    ) -> Result<bool> {
        let store = &self.shared.store;
        self.hand_over();
        self.writer.store(store).await?;
        let mut next = None;
        if matches!(ending, Ending::Done(_) | Ending::Failed(_) | Ending::Cancelled(_)) {
            let call_ids = self.narrator.into_call_ids();
            let advance = |thread: &mut Thread| {
                let is_current = thread.done == number;
                let turn = thread
                    .turns
                    .get_mut(number)
                    .filter(|turn| is_current && turn.run == self.turn.run);
                let Some(turn) = turn else { return Ok::<_, Error>(false) };
                turn.tools.clear();
                (thread.done, thread.call_ids) = (number + 1, call_ids.clone());
                Ok(true)
            };
            let thread = update(store, key.as_str(), advance).await?;
            next = thread.turns.get(thread.done).map(|turn| turn.run);
        }
        if let Some(next) = next {
            store
                .update_run(next, Box::new(|state, now| state.due_ms = state.due_ms.min(Some(now))))
                .await?;
        }
        let free = move |state: &mut RunState, now: u64| {
            state.ended(&ending, now);
            if matches!(ending, Ending::Interrupted) {
                state.due_ms = Some(now + (500 << fruitless.min(MOST_FRUITLESS)));
            } else if matches!(ending, Ending::Failed(_)) {
                // A run that was given up must not stay due for its cancellation.
                (state.cancel, state.due_ms) = (None, None);
            }
        };
        // A client that sees the ending may answer at once, and then finds the run free.
        let freed = store.release_run(&self.lent.claim, Box::new(free)).await;
        self.writer.show();
        freed.map(|()| next.is_some())
    }
}
