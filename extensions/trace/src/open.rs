//! What a listener remembers about the attempts that are under way.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use amphi_core::{Event, RunId};

/// One `T` for each attempt. Each has a lock of its own, so that runs do not wait for each other.
pub(crate) struct Open<T>(Mutex<HashMap<RunId, Vec<Slot<T>>>>);

struct Slot<T> {
    last_seq: u64,
    state: Arc<Mutex<T>>,
}

impl<T> Default for Open<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> Open<T> {
    /// The state of the attempt that `event` belongs to. It is forgotten after the last event.
    pub fn find(&self, event: &Event, begin: impl FnOnce() -> T) -> Option<Arc<Mutex<T>>> {
        let (run_id, seq) = (event.meta().run_id, event.meta().seq);
        if let Event::RunStarted { .. } = event {
            let state = Arc::new(Mutex::new(begin()));
            let slot = Slot { last_seq: seq, state: state.clone() };
            lock(&self.0).entry(run_id).or_default().push(slot);
            return Some(state);
        }
        let mut runs = lock(&self.0);
        let slots = runs.get_mut(&run_id)?;
        // Two attempts of one run can overlap, and only their numbering tells them apart.
        let behind = slots.iter_mut().enumerate().filter(|(_, slot)| slot.last_seq < seq);
        let (index, slot) = behind.max_by_key(|(_, slot)| slot.last_seq)?;
        slot.last_seq = seq;
        let state = slot.state.clone();
        if event.is_terminal() {
            slots.remove(index);
            if slots.is_empty() {
                runs.remove(&run_id);
            }
        }
        Some(state)
    }

    pub fn all(&self) -> Vec<Arc<Mutex<T>>> {
        lock(&self.0).values().flatten().map(|slot| slot.state.clone()).collect()
    }

    pub fn newest(&self, run_id: RunId) -> Option<Arc<Mutex<T>>> {
        Some(lock(&self.0).get(&run_id)?.last()?.state.clone())
    }
}

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
