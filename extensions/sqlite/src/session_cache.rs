//! The messages of recent sessions, so that a run does not parse its whole history again.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Mutex, MutexGuard, PoisonError};

use amphi_core::Message;

/// Of the messages' JSON. The sessions that were used longest ago go first.
const MOST_BYTES: usize = 32 << 20;

#[derive(Default)]
pub struct SessionCache(Mutex<Recent>);

#[derive(Default)]
struct Recent {
    sessions: HashMap<String, (u64, Cached)>,
    /// The ids, by the number of their last use.
    order: BTreeMap<u64, String>,
    bytes: usize,
}

#[derive(Default)]
pub struct Cached {
    /// The session's row, which every save in any process changes.
    pub head: String,
    pub messages: Vec<Message>,
    /// For each message, the size of the JSON up to its end.
    pub ends: Vec<usize>,
}

impl Cached {
    pub fn push(&mut self, message: Message, json: &str) {
        self.ends.push(self.ends.last().unwrap_or(&0) + json.len());
        self.messages.push(message);
    }

    fn bytes(&self) -> usize {
        self.head.len() + self.ends.last().unwrap_or(&0)
    }
}

impl SessionCache {
    /// Takes out what is kept of this session, if that is of the row `head`.
    pub fn take(&self, id: &str, head: &str) -> Option<Cached> {
        self.recent().remove(id).filter(|cached| cached.head == head)
    }

    pub fn put(&self, id: String, cached: Cached) {
        let mut recent = self.recent();
        recent.remove(&id);
        let number = recent.order.last_key_value().map_or(0, |(last, _)| last + 1);
        recent.bytes += cached.bytes();
        recent.order.insert(number, id.clone());
        recent.sessions.insert(id, (number, cached));
        while recent.bytes > MOST_BYTES
            && let Some((_, oldest)) = recent.order.pop_first()
        {
            recent.remove(&oldest);
        }
    }

    fn recent(&self) -> MutexGuard<'_, Recent> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Recent {
    fn remove(&mut self, id: &str) -> Option<Cached> {
        let (number, cached) = self.sessions.remove(id)?;
        self.order.remove(&number);
        self.bytes -= cached.bytes();
        Some(cached)
    }
}
