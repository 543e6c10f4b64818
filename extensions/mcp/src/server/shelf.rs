//! What a server keeps for clients that have no session, under handles that cannot be guessed.

use std::collections::HashMap;
use std::sync::Mutex;

use uuid::Uuid;

use crate::lock;

const MOST_ITEMS: usize = 1000;

/// Each item by its handle, with the count of uses of the shelf at its own last use.
type Items<T> = HashMap<String, (u64, T)>;

pub struct Shelf<T>(Mutex<(u64, Items<T>)>);

impl<T> Default for Shelf<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> Shelf<T> {
    /// Keeps `item`, if need be in place of the one that was used longest ago.
    pub fn put(&self, item: T) -> String {
        let handle = Uuid::new_v4().simple().to_string();
        let (clock, items) = &mut *lock(&self.0);
        if items.len() >= MOST_ITEMS {
            let oldest = items.values().map(|(used, _)| *used).min();
            items.retain(|_, (used, _)| Some(*used) != oldest);
        }
        *clock += 1;
        items.insert(handle.clone(), (*clock, item));
        handle
    }

    pub fn take(&self, handle: &str) -> Option<T> {
        lock(&self.0).1.remove(handle).map(|(_, item)| item)
    }

    pub fn get(&self, handle: &str) -> Option<T>
    where
        T: Clone,
    {
        let (clock, items) = &mut *lock(&self.0);
        let (used, item) = items.get_mut(handle)?;
        *clock += 1;
        *used = *clock;
        Some(item.clone())
    }
}
