//! A conversation as a client should show it.

use amphi_core::{Result, RunId};
use amphi_store::{RunFilter, Status, Store};
use futures_util::future::try_join_all;

use super::protocol::Halt;
use crate::record::{Chunk, Cursor, Feed, Place, Position, Thread, Turn};
use crate::run::user_chunk;
use crate::shared::Shared;

const READ_AT_ONCE: usize = 8;

/// One turn, without what was withdrawn.
pub struct Shown {
    pub number: usize,
    /// The id of the user's message.
    pub message: String,
    pub run: RunId,
    pub chunks: Vec<(Place, Chunk)>,
}

pub struct History {
    pub turns: Vec<Shown>,
    /// Where its stream goes on.
    pub cursor: Cursor,
    /// `None` while a turn runs.
    pub halt: Option<Halt>,
}

impl<S: Store> Shared<S> {
    pub async fn history(&self, thread: &Thread) -> Result<History> {
        let number = thread.current();
        let Some(turn) = thread.turns.get(number) else {
            return Ok(History {
                turns: Vec::new(),
                cursor: Cursor::default(),
                halt: Some(Halt::DONE),
            });
        };
        let feed = self.feeds.load(&self.store, turn.run).await?;
        let halt = self
            .halt_of(&feed)
            .await?
            .filter(|halt| halt.is_pause() || number + 1 == thread.turns.len());
        let cursor = {
            let log = feed.log();
            log.cursor(number, log.tail())
        };
        Ok(History { turns: self.shown(thread, cursor).await?, cursor, halt })
    }

    /// The latest turns as far as `cursor`, and the messages that wait after it.
    pub async fn shown(&self, thread: &Thread, cursor: Cursor) -> Result<Vec<Shown>> {
        let (mut turns, mut bytes) = (Vec::new(), 0);
        let newest_first: Vec<_> = thread.turns.iter().enumerate().rev().collect();
        for batch in newest_first.chunks(READ_AT_ONCE) {
            let reads = batch.iter().map(|&(number, turn)| self.show_turn(number, turn, cursor));
            for turn in try_join_all(reads.collect::<Vec<_>>()).await? {
                bytes += turn.chunks.iter().map(|(_, chunk)| chunk.size()).sum::<usize>();
                if bytes > self.settings.limits.history_bytes && turn.number < cursor.turn {
                    return Ok(turns.into_iter().rev().collect());
                }
                turns.push(turn);
            }
        }
        Ok(turns.into_iter().rev().collect())
    }

    async fn show_turn(&self, number: usize, turn: &Turn, cursor: Cursor) -> Result<Shown> {
        let mut chunks = Vec::new();
        if number <= cursor.turn {
            let feed = self.feeds.load(&self.store, turn.run).await?;
            let log = feed.log();
            chunks = log.shown(if number < cursor.turn {
                Position::before(usize::MAX)
            } else {
                cursor.at
            });
        }
        if chunks.is_empty() {
            let queued = self.store.list_runs(RunFilter::id(turn.run)).await?.pop();
            chunks.extend(queued.map(|run| (Place::default(), user_chunk(&run.input))));
        }
        Ok(Shown { number, message: turn.message.clone(), run: turn.run, chunks })
    }

    /// Why the turn says no more for now, if that is so.
    pub async fn halt_of(&self, feed: &Feed) -> Result<Option<Halt>> {
        let (end, pause) = {
            let log = feed.log();
            (log.end().cloned(), log.pause().cloned())
        };
        let Some(pause) = pause else { return Ok(end.map(Halt::End)) };
        let run = self.store.list_runs(RunFilter::id(feed.run)).await?.pop();
        let still_waits = run.is_some_and(|run| {
            let is_open = |id: &String| run.waits.iter().any(|wait| wait.id == *id);
            run.status == Status::Waiting && pause.waits.iter().all(is_open)
        });
        Ok(still_waits.then_some(Halt::Pause(pause)))
    }
}
