//! One client's stream. It holds a cursor and one write's worth of events, so a slow client costs no
//! more than a quick one, and the run never waits for it.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use amphi_core::platform::clock_millis;
use amphi_core::{Error, Result};
use amphi_store::Store;
use axum::body::{Body, Bytes};
use futures_util::future::OptionFuture;
use futures_util::{FutureExt, stream};
use tokio::time::{Instant, sleep, timeout};

use super::gate::Visit;
use super::protocol::{Halt, Protocol};
use super::sse::Frames;
use crate::record::{Chunk, Cursor, Feed, Position, Thread, ThreadKey};
use crate::run::RELAY_EVERY;

const WRITE_BYTES: usize = 16 << 10;
const KEEP_ALIVE: Duration = Duration::from_secs(15);
const LOOK_EVERY: Duration = Duration::from_secs(1);
/// A stream stays open through a sleep that is shorter than this.
const SHORT_SLEEP_MS: u64 = 60_000;
const STREAMS_PER_GAP_MS: usize = 4;

/// Where a stream begins.
pub enum Start {
    /// At this turn's start, when the turns before it have ended.
    Turn(usize),
    After(Cursor),
    /// With a snapshot of the conversation as it is now.
    Now,
}

pub struct Follower<S: Store, P> {
    visit: Visit<S>,
    key: ThreadKey,
    protocol: P,
    feed: Arc<Feed>,
    cursor: Cursor,
    /// The first turn that the client gets.
    first: usize,
    /// Whether it gets the turns after that too.
    goes_on: bool,
    out: Frames,
    needs_snapshot: bool,
    is_closed: bool,
}

impl<S: Store, P: Protocol> Follower<S, P> {
    /// `None` if the conversation has no such turn.
    pub async fn start(
        visit: Visit<S>,
        (key, thread): (ThreadKey, &Thread),
        mut protocol: P,
        (start, goes_on): (Start, bool),
    ) -> Result<Option<Self>> {
        let (mut cursor, first) = match start {
            Start::Turn(turn) => (Cursor::start_of(turn.min(thread.done)), turn),
            Start::After(cursor) if cursor == Cursor::start_of(cursor.turn) => {
                (Cursor::start_of(cursor.turn.min(thread.done)), cursor.turn)
            }
            Start::After(cursor) => (cursor, cursor.turn),
            Start::Now => (Cursor::start_of(thread.current()), thread.current()),
        };
        let Some((turn, own)) = thread.turns.get(cursor.turn).zip(thread.turns.get(first)) else {
            return Ok(None);
        };
        let (feed, mut out) =
            (visit.shared.feeds.load(&visit.shared.store, turn.run).await?, Frames::default());
        let needs_snapshot = matches!(start, Start::Now);
        if needs_snapshot {
            let log = feed.log();
            cursor = log.cursor(cursor.turn, log.tail());
        }
        protocol.open(&mut out);
        protocol.enter(own.run, matches!(start, Start::Turn(_)), &mut out);
        if !needs_snapshot {
            out.mark(if cursor.turn < first { Cursor::start_of(first) } else { cursor });
        }
        Ok(Some(Self {
            visit,
            key,
            protocol,
            feed,
            cursor,
            first,
            goes_on,
            out,
            needs_snapshot,
            is_closed: false,
        }))
    }

    /// A failure breaks the connection off, so that no client takes it for the reply's end.
    pub fn into_body(self) -> Body {
        Body::from_stream(stream::try_unfold((self, false), async |(mut this, has_written)| {
            if has_written && !this.is_closed {
                this.let_tokens_gather().await;
            }
            let written = this.next_write().await;
            let written = written.inspect_err(|error| {
                if !this.visit.shared.is_stopping() {
                    this.visit.shared.report(error);
                }
            })?;
            let is_short = written.len() < WRITE_BYTES;
            Ok::<_, Error>((!written.is_empty()).then_some((written, (this, is_short))))
        }))
    }

    /// Waits for the next beat of the clock, on which all streams write together.
    fn let_tokens_gather(&self) -> impl Future<Output = ()> + use<S, P> {
        let shared = &self.visit.shared;
        let gap = (shared.quotas.open() / STREAMS_PER_GAP_MS) as u64;
        let gap = gap.min(shared.settings.limits.write_gap.as_millis() as u64);
        let wait = clock_millis().checked_rem(gap).map(|past| Duration::from_millis(gap - past));
        OptionFuture::from(wait.map(sleep)).map(drop)
    }

    /// It is empty at the end.
    async fn next_write(&mut self) -> Result<Bytes> {
        let began = Instant::now();
        while !self.is_closed {
            if self.visit.shared.is_stopping() {
                return Err(Error::other("the server is shutting down"));
            }
            let feed = self.feed.clone();
            let changed = pin!(feed.changed.notified());
            if std::mem::take(&mut self.needs_snapshot) {
                Box::pin(self.snapshot(false)).await?;
            }
            if self.read() && Box::pin(self.halt()).await? {
                continue;
            }
            if self.out.size() == 0 && began.elapsed() >= KEEP_ALIVE {
                self.out.line(": waiting");
            }
            if self.out.size() > 0 {
                break;
            }
            let patience = if feed.is_written_here() { LOOK_EVERY } else { RELAY_EVERY };
            if !self.needs_snapshot
                && timeout(patience, changed).await.is_err()
                && !feed.is_written_here()
            {
                self.visit.shared.watching.ask_for(feed.run);
                Box::pin(feed.refresh(&self.visit.shared.store, RELAY_EVERY / 2)).await?;
            }
        }
        Ok(self.out.take())
    }

    /// Encodes what is new, up to one write. True if the client has all of a log that pauses or ends.
    fn read(&mut self) -> bool {
        let (log, turn) = (self.feed.log(), self.cursor.turn);
        if turn < self.first {
            self.cursor = log.cursor(turn, log.tail());
        }
        let mut at = log.locate(self.cursor);
        while let Some((place, chunk)) = log.get(at.index) {
            if self.out.size() >= WRITE_BYTES || self.needs_snapshot {
                return false;
            }
            let next = Position::before(at.index + 1);
            at = match (chunk, log.withdrawal_of(at.index)) {
                (_, Some(withdrawal)) => Position::before(withdrawal + 1),
                (Chunk::Delta(text), _) => match text.get(at.offset..).unwrap_or_default() {
                    "" if log.get(next.index).is_none() => break,
                    "" => next,
                    rest => {
                        let part = &rest[..rest.floor_char_boundary(WRITE_BYTES)];
                        self.protocol.delta(place, part, &mut self.out);
                        Position { offset: at.offset + part.len(), ..at }
                    }
                },
                (chunk, _) => {
                    self.needs_snapshot = P::HAS_SNAPSHOTS && matches!(chunk, Chunk::Withdraw);
                    self.protocol.chunk(place, chunk, &mut self.out);
                    next
                }
            };
            self.cursor = log.cursor(turn, at);
            if !self.needs_snapshot {
                self.out.mark(self.cursor);
            }
        }
        !self.needs_snapshot && log.chunks().next_back().is_some_and(Chunk::is_ending)
    }

    /// Closes the stream or moves to the next turn, unless the run is about to go on. True if it did.
    async fn halt(&mut self) -> Result<bool> {
        let (shared, is_own) = (self.visit.shared.clone(), self.cursor.turn >= self.first);
        let (tail, halt) = (self.feed.log().tail(), shared.halt_of(&self.feed));
        let halt = halt.await?.filter(|_| self.feed.log().tail() == tail && self.cursor.at >= tail);
        let halt = match halt {
            None => return Ok(false),
            Some(Halt::Pause(pause)) => {
                if pause.asks.is_empty()
                    && pause.due_ms.is_some_and(|due| due < clock_millis() + SHORT_SLEEP_MS)
                {
                    return Ok(false);
                }
                if is_own { Halt::Pause(pause) } else { Halt::Queued(pause) }
            }
            Some(end) if is_own && !self.goes_on => end,
            Some(end) => {
                match self.key.load(&shared.store).await?.turns.get(self.cursor.turn + 1) {
                    None => end,
                    Some(next) => {
                        self.cursor = Cursor::start_of(self.cursor.turn + 1);
                        self.feed = shared.feeds.load(&shared.store, next.run).await?;
                        if is_own {
                            self.protocol.leave(&end, &mut self.out);
                            self.protocol.enter(next.run, true, &mut self.out);
                        }
                        if self.cursor.turn >= self.first {
                            self.snapshot(true).await?;
                        }
                        return Ok(true);
                    }
                }
            }
        };
        if !is_own {
            self.snapshot(false).await?;
        }
        self.protocol.close(&halt, &mut self.out);
        self.is_closed = true;
        Ok(true)
    }

    async fn snapshot(&mut self, is_new_turn: bool) -> Result<()> {
        if P::HAS_SNAPSHOTS {
            let shared = &self.visit.shared;
            let turns = shared.shown(&self.key.load(&shared.store).await?, self.cursor).await?;
            // A snapshot moves no message that the client has, so one that waited is taken out first.
            if is_new_turn {
                let before = turns.partition_point(|turn| turn.number < self.cursor.turn);
                self.protocol.snapshot(&turns[..before], &mut self.out);
            }
            self.protocol.snapshot(&turns, &mut self.out);
        }
        self.out.mark(self.cursor);
        Ok(())
    }
}
