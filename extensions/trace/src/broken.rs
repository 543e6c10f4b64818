//! The text of replies that never ended.

use std::collections::BTreeMap;

const WITHHELD: &str = "(not kept, since the agent's `after_model` hook has not vetted it)";

/// What has streamed of each reply, by its step. It is written only once a later reply or the
/// run's end has shown whether a hook vets replies, since half a reply must not get round one.
#[derive(Default)]
pub(crate) struct Streams {
    arriving: BTreeMap<Vec<u32>, String>,
    broken: Vec<(Vec<u32>, String)>,
    pub is_vetted: bool,
}

impl Streams {
    pub fn add(&mut self, at: &[u32], more: &str) {
        match self.arriving.get_mut(at) {
            Some(text) => text.push_str(more),
            None => drop(self.arriving.insert(at.to_vec(), more.to_owned())),
        }
    }

    pub fn break_off(&mut self, at: &[u32]) {
        self.broken.extend(self.arriving.remove_entry(at));
    }

    /// Gives the replies that broke off before the one at `at` came whole.
    pub fn complete(&mut self, at: &[u32]) -> Vec<(Vec<u32>, String)> {
        self.arriving.remove(at);
        self.take("")
    }

    /// Gives all that are left. `vetted` is what the hooks made of the one that the run ended in.
    pub fn end(&mut self, vetted: &str) -> Vec<(Vec<u32>, String)> {
        self.broken.extend(std::mem::take(&mut self.arriving));
        self.take(vetted)
    }

    fn take(&mut self, vetted: &str) -> Vec<(Vec<u32>, String)> {
        let mut broken = std::mem::take(&mut self.broken);
        if self.is_vetted {
            let mut last = Some(vetted).filter(|text| !text.is_empty());
            for (_, text) in broken.iter_mut().rev() {
                *text = last.take().unwrap_or(WITHHELD).to_owned();
            }
        }
        broken
    }
}
