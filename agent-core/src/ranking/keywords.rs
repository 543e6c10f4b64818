//! BM25 over an inverted index in memory.

use std::collections::HashMap;
use std::fmt;
use std::hash::Hash;

use super::hits::{Hit, best_where};
use super::terms::for_each_term;

/// How soon a term's repeats stop counting, and how much a long text is marked down.
const SATURATION: f32 = 1.2;
const LENGTH_PENALTY: f32 = 0.75;

/// Texts under keys, ranked by the [terms](super::terms) that they share with a query (BM25).
#[derive(Clone)]
pub struct KeywordIndex<K> {
    /// In order of insertion. A removed text leaves a gap until gaps are the greater part.
    slots: Vec<Option<Entry<K>>>,
    /// By slot, and apart from them so that a search reads little memory.
    lengths: Vec<f32>,
    total_length: f64,
    slot_of: HashMap<K, usize>,
    term_ids: HashMap<Box<str>, u32>,
    terms: Vec<Term>,
}

#[derive(Clone)]
struct Entry<K> {
    key: K,
    terms: Box<[u32]>,
}

#[derive(Clone, Default)]
struct Term {
    /// Slots, gaps among them, each with the term's weight there.
    postings: Vec<(u32, f32)>,
    texts: u32,
}

impl<K> Default for KeywordIndex<K> {
    fn default() -> Self {
        let (slots, lengths, total_length, slot_of, term_ids, terms) = Default::default();
        Self { slots, lengths, total_length, slot_of, term_ids, terms }
    }
}

impl<K: Clone + Eq + Hash> KeywordIndex<K> {
    /// An empty index.
    pub fn new() -> Self {
        Self::default()
    }

    /// How many texts there are.
    pub fn len(&self) -> usize {
        self.slot_of.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.slot_of.is_empty()
    }

    /// Adds a text, in place of any that the key had.
    pub fn insert(&mut self, key: K, text: &str) {
        self.insert_weighted(key, &[(text, 1.0)]);
    }

    /// Adds a text whose fields count differently, as in `[(title, 2.0), (body, 1.0)]`. A field
    /// without a positive weight is left out.
    pub fn insert_weighted(&mut self, key: K, fields: &[(&str, f32)]) {
        self.remove(&key);
        let (slot, mut length, mut ids) = (self.slots.len() as u32, 0.0, Vec::new());
        for &(text, weight) in
            fields.iter().filter(|(_, weight)| *weight > 0.0 && weight.is_finite())
        {
            for_each_term(text, |term| {
                let id = self.term_ids.get(term).copied().unwrap_or_else(|| {
                    let id = self.terms.len() as u32;
                    self.term_ids.insert(term.into(), id);
                    self.terms.push(Term::default());
                    id
                });
                let term = &mut self.terms[id as usize];
                match term.postings.last_mut() {
                    Some((last, sum)) if *last == slot => *sum += weight,
                    _ => {
                        term.postings.push((slot, weight));
                        term.texts += 1;
                        ids.push(id);
                    }
                }
                length += weight;
            });
        }
        self.slot_of.insert(key.clone(), self.slots.len());
        self.slots.push(Some(Entry { key, terms: ids.into() }));
        self.lengths.push(length);
        self.total_length += f64::from(length);
    }

    /// Removes a key's text, and says whether it had one.
    pub fn remove(&mut self, key: &K) -> bool {
        let Some(slot) = self.slot_of.remove(key) else { return false };
        for id in self.slots[slot].take().into_iter().flat_map(|entry| entry.terms) {
            self.terms[id as usize].texts -= 1;
        }
        self.total_length -= f64::from(self.lengths[slot]);
        if self.slots.len() > 2 * self.len() {
            self.close_gaps();
        }
        true
    }

    /// Numbers the slots and the terms anew, without those that are gone.
    fn close_gaps(&mut self) {
        fn renumber(stay: impl Iterator<Item = bool>) -> Vec<Option<u32>> {
            let mut next = 0..;
            stay.map(|stays| if stays { next.next() } else { None }).collect()
        }
        fn moves(number: &mut u32, to: &[Option<u32>]) -> bool {
            to[*number as usize].inspect(|new| *number = *new).is_some()
        }
        let slots = renumber(self.slots.iter().map(Option::is_some));
        let ids = renumber(self.terms.iter().map(|term| term.texts > 0));
        self.term_ids.retain(|_, id| moves(id, &ids));
        self.terms.retain(|term| term.texts > 0);
        for term in &mut self.terms {
            term.postings.retain_mut(|(slot, _)| moves(slot, &slots));
        }
        let mut stays = slots.iter();
        self.lengths.retain(|_| stays.next().is_some_and(Option::is_some));
        self.total_length = self.lengths.iter().copied().map(f64::from).sum();
        self.slots.retain(Option::is_some);
        for id in self.slots.iter_mut().flatten().flat_map(|entry| &mut entry.terms) {
            moves(id, &ids);
        }
        for slot in self.slot_of.values_mut() {
            *slot = slots[*slot].unwrap_or_default() as usize;
        }
        // Walking a table takes as long as its capacity.
        self.term_ids.shrink_to_fit();
        self.slot_of.shrink_to_fit();
    }

    /// The `limit` best texts that share a term with `query`. Of equals the older comes first.
    pub fn search(&self, query: &str, limit: usize) -> Vec<Hit<K>> {
        self.search_where(query, limit, |_| true)
    }

    /// Like [`search`](Self::search), among the keys that `keep` picks.
    pub fn search_where(
        &self,
        query: &str,
        limit: usize,
        mut keep: impl FnMut(&K) -> bool,
    ) -> Vec<Hit<K>> {
        let mut ids = Vec::new();
        for_each_term(query, |term| ids.extend(self.term_ids.get(term).copied()));
        ids.sort_unstable();
        let (count, mut scores) = (self.len() as f32, vec![0.0; self.slots.len()]);
        let per_length = SATURATION * LENGTH_PENALTY * count / self.total_length as f32;
        for repeats in ids.chunk_by(|a, b| a == b) {
            let Term { postings, texts } = &self.terms[repeats[0] as usize];
            let rarity = ((count + 1.0) / (*texts as f32 + 0.5)).ln().max(f32::EPSILON);
            let most = rarity * (SATURATION + 1.0) * (repeats.len() as f32).sqrt();
            for &(slot, weight) in postings {
                let damping =
                    SATURATION * (1.0 - LENGTH_PENALTY) + per_length * self.lengths[slot as usize];
                scores[slot as usize] += most * weight / (weight + damping);
            }
        }
        let key = |slot: usize| self.slots[slot].as_ref().map(|entry| &entry.key);
        let scored = scores.into_iter().enumerate().filter(|(_, score)| *score > 0.0);
        let hits = scored.map(|(key, score)| Hit { key, score });
        let hits = best_where(hits, limit, |slot| key(*slot).is_some_and(&mut keep));
        let named = |hit: Hit<usize>| Some(Hit { key: key(hit.key)?.clone(), score: hit.score });
        hits.into_iter().filter_map(named).collect()
    }
}

impl<K> fmt::Debug for KeywordIndex<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KeywordIndex").field("texts", &self.slot_of.len()).finish_non_exhaustive()
    }
}
