//! Remembering what a server has refused.

use std::sync::{Arc, PoisonError, RwLock};

use amphi_core::{Error, Request};

use crate::encode::Encoder;

/// How often one request is changed and sent again.
const MOST_LESSONS: usize = 6;

/// A model's encoder, with all that its refusals have taught.
pub(crate) struct Learned(RwLock<Arc<Encoder>>);

/// The encoder of one request, with what is being tried on it.
pub(super) struct Trial {
    pub encoder: Arc<Encoder>,
    lessons: Vec<String>,
}

impl Learned {
    pub fn new(encoder: Encoder) -> Self {
        Self(RwLock::new(Arc::new(encoder)))
    }

    pub(super) fn begin(&self) -> Trial {
        let encoder = self.0.read().unwrap_or_else(PoisonError::into_inner).clone();
        Trial { encoder, lessons: Vec::new() }
    }

    /// Keeps the lessons of a request that was then accepted. A guess that did not help is
    /// forgotten, so that one odd request cannot degrade all later ones.
    pub(super) fn keep(&self, trial: &Trial) {
        if trial.lessons.is_empty() {
            return;
        }
        let mut known = self.0.write().unwrap_or_else(PoisonError::into_inner);
        if let Ok(encoder) = known.with_rules(&trial.lessons.join(" "))
            && encoder.options.profile != known.options.profile
        {
            *known = Arc::new(encoder);
        }
    }
}

impl Trial {
    /// Changes how `request` is sent, if `error` shows a way. Gives the rules that say how.
    pub fn learn(&mut self, request: &Request, error: &Error) -> Option<&str> {
        let lesson =
            (self.lessons.len() < MOST_LESSONS).then(|| self.encoder.learn(request, error));
        let (rules, encoder) =
            lesson.flatten().filter(|(rules, _)| !self.lessons.contains(rules))?;
        self.encoder = Arc::new(encoder);
        self.lessons.push(rules);
        self.lessons.last().map(String::as_str)
    }
}
