//! A failure as a recipe sees it, and the shape by which a recipe knows it again.

use std::ops::Range;

use amphi_core::recovery::Incident;
use amphi_core::text::stable_hash;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::arguments::{self, Arguments};
use crate::context::Context;
use crate::schema::Schema;
use crate::text::Text;

/// How many tokens are kept of each end of an error's message.
const REACH: usize = 24;

/// How many of a message's first words like failures share, at least.
const FIRST_WORDS: usize = 2;

pub struct Failure<'a> {
    pub incident: &'a Incident,
    pub arguments: Arguments,
    pub message: Text,
    /// Stands for the error's kind and status, and the type that is wanted.
    class: String,
}

impl<'a> Failure<'a> {
    pub fn new(incident: &'a Incident) -> Self {
        let (Incident { error, schema, .. }, arguments) = (incident, arguments::of(&incident.call));
        let mut class = json!([error.kind(), error.status(), schema]);
        class.sort_all_objects();
        let class = format!("{:016x}", stable_hash(class.to_string().as_bytes()));
        Self { incident, message: Text::new(error.message(), &arguments), arguments, class }
    }

    /// The schema of the value that is wanted.
    pub fn schema(&self) -> Schema<'a> {
        Schema::new(&self.incident.schema)
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Shape {
    class: String,
    head: Context,
    tail: Context,
}

impl Shape {
    /// `values` are the bytes of the message that spell parts of the value.
    pub fn learn(
        Failure { message, class, .. }: &Failure<'_>,
        values: &[Range<usize>],
    ) -> Option<Self> {
        let head = Context::new(message.after(1), REACH, values);
        let least = head.name_ends().nth(FIRST_WORDS - 1).unwrap_or(head.len());
        let tail = Context::new(message.before(message.tokens.len() - 1), REACH, values);
        Some(Self { class: class.clone(), head: head.keeping(least)?, tail })
    }

    pub fn matches(&self, Failure { message, class, .. }: &Failure<'_>) -> bool {
        self.class == *class
            && self.head.matches(message.after(1))
            && self.tail.matches(message.before(message.tokens.len() - 1))
    }

    pub fn merge(&self, other: &Self) -> Option<Self> {
        let (head, tail) = (self.head.merge(&other.head)?, self.tail.merge(&other.tail)?);
        (self.class == other.class).then(|| Self { class: self.class.clone(), head, tail })
    }
}
