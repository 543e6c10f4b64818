//! The data that an application keeps in a run: typed values, the session's data, and notes.

use std::any::Any;
use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock};

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::values::{Error, Result, check_storable, lock, schema};

/// Values that are found by their type. They last for one attempt.
#[derive(Default)]
pub(crate) struct TypedData {
    pub values: Mutex<Vec<Arc<dyn Any + Send + Sync>>>,
    /// Whether the application gave the run any.
    pub was_given: bool,
    /// The names of the types that the run began with, and that this resume was not given.
    pub missing: OnceLock<Vec<String>>,
}

impl TypedData {
    pub fn get<T: Send + Sync + 'static>(&self) -> Option<Arc<T>> {
        find(&lock(&self.values))
    }

    pub fn insert<T: Send + Sync + 'static>(&self, value: T) {
        let values = &mut lock(&self.values);
        values.retain(|held| !held.is::<T>());
        values.push(Arc::new(value));
    }

    pub fn get_or_default<T: Default + Send + Sync + 'static>(&self) -> Arc<T> {
        let (fresh, values) = (Arc::new(T::default()), &mut lock(&self.values));
        find(values).unwrap_or_else(|| (values.push(fresh.clone()), fresh).1)
    }
}

fn find<T: Send + Sync + 'static>(values: &[Arc<dyn Any + Send + Sync>]) -> Option<Arc<T>> {
    let held = values.iter().rev().find(|held| held.is::<T>() || held.is::<Arc<T>>())?;
    held.downcast_ref::<Arc<T>>().cloned().or_else(|| held.clone().downcast().ok())
}

/// The session's data after this many edits, as a journal keeps it.
pub(crate) type DataCopy = (u64, Value);

/// One JSON value that is saved with the session.
#[derive(Default)]
pub(crate) struct SessionData(Mutex<Edited>);

#[derive(Default)]
struct Edited {
    value: Value,
    edits: u64,
    /// How many of the edits the journal has.
    logged: u64,
}

impl SessionData {
    pub fn value(&self) -> Value {
        lock(&self.0).value.clone()
    }

    pub fn load(&self, value: Value) {
        lock(&self.0).value = value;
    }

    pub fn read<T: DeserializeOwned + Default>(&self) -> Result<T> {
        decode_or_default(&lock(&self.0).value)
    }

    pub fn update<T, R>(&self, change: impl FnOnce(&mut T) -> R) -> Result<R>
    where
        T: Serialize + DeserializeOwned + Default,
    {
        let Edited { value, edits, .. } = &mut *lock(&self.0);
        let mut data = decode_or_default(value)?;
        let before = serde_json::to_value(&data)?;
        let returned = change(&mut data);
        check_storable(&data).map_err(|error| error.with_context("the session's data"))?;
        let mut after = serde_json::to_value(data)?;
        // Fields that this type does not know are another's.
        if let (Value::Object(old), Value::Object(new)) = (&mut *value, &mut after) {
            old.retain(|key, _| before.get(key).is_none() && !new.contains_key(key));
            new.append(old);
        }
        (*value, *edits) = (after, *edits + 1);
        Ok(returned)
    }

    pub fn unlogged(&self) -> Option<DataCopy> {
        let data = lock(&self.0);
        (data.edits > data.logged).then(|| (data.edits, data.value.clone()))
    }

    pub fn mark_logged(&self, edits: u64) {
        let logged = &mut lock(&self.0).logged;
        *logged = edits.max(*logged);
    }

    /// Parallel calls replay in another order than they ended in, so the latest copy wins.
    pub fn restore(&self, copy: Option<DataCopy>) {
        let data = &mut *lock(&self.0);
        if let Some((edits, value)) = copy.filter(|(edits, _)| *edits > data.logged) {
            *data = Edited { value, edits, logged: edits };
        }
    }
}

fn decode_or_default<T: DeserializeOwned + Default>(stored: &Value) -> Result<T> {
    let data = if stored.is_null() { Ok(T::default()) } else { schema::decode("", stored) };
    data.map_err(|why| Error::other(why).with_context("reading the session's data"))
}

/// A note's number in its run, its key and its value. Of two with one key, the higher number holds.
pub(crate) type Note = (u64, String, Value);

/// Small facts that outlive an attempt. Each change rides on the journal's next write.
#[derive(Default)]
pub(crate) struct Notes(Mutex<Notebook>);

#[derive(Default)]
struct Notebook {
    values: HashMap<String, Value>,
    last_number: u64,
    /// `None` in a run without a journal.
    unlogged: Option<Vec<Note>>,
}

impl Notes {
    pub fn from_log(mut notes: Vec<Note>) -> Self {
        notes.sort_by_key(|note| note.0);
        let last_number = notes.last().map_or(0, |note| note.0);
        let values = notes.into_iter().map(|(_, key, value)| (key, value)).collect();
        Self(Mutex::new(Notebook { values, last_number, unlogged: Some(Vec::new()) }))
    }

    /// The value, or null.
    pub fn get(&self, key: &str) -> Value {
        lock(&self.0).values.get(key).cloned().unwrap_or_default()
    }

    pub fn update(&self, key: &str, change: impl FnOnce(&Value) -> Value) {
        let Notebook { values, last_number, unlogged } = &mut *lock(&self.0);
        let old = values.get(key).unwrap_or(&Value::Null);
        if let Some(new) = Some(change(old)).filter(|new| new != old) {
            *last_number += 1;
            unlogged
                .iter_mut()
                .for_each(|notes| notes.push((*last_number, key.into(), new.clone())));
            values.insert(key.into(), new);
        }
    }

    pub fn has_unlogged(&self) -> bool {
        lock(&self.0).unlogged.as_ref().is_some_and(|notes| !notes.is_empty())
    }

    pub fn take_unlogged(&self) -> Vec<Note> {
        lock(&self.0).unlogged.as_mut().map(std::mem::take).unwrap_or_default()
    }
}
