//! The recipes of one tool in one scope, and how a candidate comes to be trusted.

use amphi_core::RunId;
use amphi_core::recovery::Evidence;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::call::Results;
use crate::failure::Failure;
use crate::recipe::Recipe;
use crate::text::lossy_hash;

/// How many trusted recipes are kept, and how many candidates.
const MOST: usize = 8;

const ID_LEN: usize = 12;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Collection {
    pub agent: String,
    pub tool: String,
    /// The one that was last used or confirmed comes last.
    pub entries: Vec<Entry>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Entry {
    pub id: String,
    pub is_trusted: bool,
    /// A lossy hash for each recovery that agreed, so that one item counts once.
    pub recoveries: Vec<u16>,
    pub uses: u64,
    pub recipe: Recipe,
}

/// What one recovery by the agent has to teach.
pub struct Lesson<'a> {
    failure: Failure<'a>,
    results: Results,
    value: &'a Value,
    recipe: Option<Recipe>,
}

impl<'a> Lesson<'a> {
    pub fn new(failure: Failure<'a>, value: &'a Value, evidence: &[Evidence]) -> Self {
        let results = Results::so_far(&failure);
        let recipe = Recipe::learn(&failure, &results, value, evidence);
        Self { failure, results, value, recipe }
    }

    /// `None` if the recipe declines.
    fn bears_out(&self, recipe: &Recipe) -> Option<bool> {
        recipe.gives(self.value, &self.failure, &self.results)
    }
}

impl Collection {
    pub fn learn(&mut self, lesson: &Lesson<'_>, trust_after: usize) {
        let mut is_known = false;
        self.entries.retain(|entry| {
            let verdict = lesson.bears_out(&entry.recipe);
            is_known |= entry.is_trusted && verdict == Some(true);
            verdict != Some(false)
        });
        let Some(recipe) = lesson.recipe.as_ref().filter(|_| !is_known) else { return };
        let mut item = json!([lesson.failure.arguments, lesson.value]);
        item.sort_all_objects();
        let item = lossy_hash(&item.to_string());

        let mut candidates = self.entries.iter().enumerate().rev().filter(|(_, it)| !it.is_trusted);
        let agreeing = candidates.find_map(|(index, entry)| {
            let merged = entry.recipe.merge(recipe)?;
            lesson.bears_out(&merged)?.then_some((index, merged))
        });
        let mut entry = match agreeing {
            Some((index, _)) if self.entries[index].recoveries.contains(&item) => return,
            Some((index, recipe)) => Entry { recipe, ..self.entries.remove(index) },
            None => Entry::new(recipe.clone()),
        };
        entry.recoveries.push(item);
        entry.is_trusted = entry.recoveries.len() >= trust_after;
        self.push(entry);
    }

    pub fn count_use(&mut self, id: &str) {
        if let Some(entry) = self.remove(id) {
            self.push(Entry { uses: entry.uses.saturating_add(1), ..entry });
        }
    }

    pub fn remove(&mut self, id: &str) -> Option<Entry> {
        let index = self.entries.iter().position(|entry| entry.id == id)?;
        Some(self.entries.remove(index))
    }

    /// The stalest of its kind makes room, so no flood of candidates drives out a trusted recipe.
    fn push(&mut self, entry: Entry) {
        let is_alike = |other: &Entry| other.is_trusted == entry.is_trusted;
        if self.entries.iter().filter(|other| is_alike(other)).count() >= MOST
            && let Some(stalest) = self.entries.iter().position(is_alike)
        {
            self.entries.remove(stalest);
        }
        self.entries.push(entry);
    }
}

impl Entry {
    fn new(recipe: Recipe) -> Self {
        let random = RunId::random().to_string();
        let id = random.chars().filter(char::is_ascii_hexdigit).take(ID_LEN).collect();
        Self { id, is_trusted: false, recoveries: Vec::new(), uses: 0, recipe }
    }
}
