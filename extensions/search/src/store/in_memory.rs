//! A store that lasts as long as the process.

use std::collections::{BTreeSet, HashMap};
use std::fmt;
use std::sync::{Arc, OnceLock, PoisonError, RwLock};

use amphi_core::Result;
use amphi_core::ranking::{Hit, KeywordIndex, best};
use async_trait::async_trait;

use super::contract::{Entry, Search, Selection, Setup, Storage};
use super::packed::{cosine, pack, unpack};
use crate::chunking::Chunk;
use crate::document::{DocumentInfo, Passage};
use crate::rules::{Digest, blocking};

/// A store that lasts as long as the process. Clones share their content.
#[derive(Clone, Default)]
pub struct InMemory {
    setup: Arc<OnceLock<Setup>>,
    spaces: Arc<RwLock<HashMap<String, Space>>>,
}

#[derive(Default)]
struct Space {
    documents: HashMap<String, (Arc<DocumentInfo>, Vec<usize>)>,
    slots: Vec<Option<Slot>>,
    free: Vec<usize>,
    keywords: KeywordIndex<usize>,
    /// One for each slot, end to end.
    vectors: Vec<i16>,
    dimensions: usize,
    digests: BTreeSet<(Digest, usize)>,
}

struct Slot {
    document: Arc<DocumentInfo>,
    chunk: Chunk,
    digest: Digest,
}

impl Space {
    fn put(&mut self, Entry { info, pieces }: Entry) {
        self.remove(&info.id);
        let (document, mut places) = (Arc::new(info), Vec::with_capacity(pieces.len()));
        for piece in pieces {
            let place = self.free.pop().unwrap_or(self.slots.len());
            self.dimensions = piece.vector.len();
            if place == self.slots.len() {
                self.slots.push(None);
                self.vectors.resize(self.slots.len() * self.dimensions, 0);
            }
            let row = &mut self.vectors[place * self.dimensions..];
            row.iter_mut().zip(pack(&piece.vector)).for_each(|(stored, value)| *stored = value);
            self.keywords.insert(place, &piece.words(&document));
            if self.dimensions > 0 {
                self.digests.insert((piece.digest, place));
            }
            let (chunk, digest) = (piece.chunk, piece.digest);
            self.slots[place] = Some(Slot { document: document.clone(), chunk, digest });
            places.push(place);
        }
        self.documents.insert(document.id.clone(), (document, places));
    }

    fn remove(&mut self, id: &str) -> bool {
        let Some((_, places)) = self.documents.remove(id) else { return false };
        for &place in places.iter().rev() {
            if let Some(slot) = self.slots[place].take() {
                self.digests.remove(&(slot.digest, place));
            }
            self.keywords.remove(&place);
            self.free.push(place);
        }
        true
    }

    fn vector(&self, place: usize) -> impl Iterator<Item = i16> {
        self.vectors[place * self.dimensions..][..self.dimensions].iter().copied()
    }

    /// Whether each slot may be found.
    fn open_slots(&self, search: &Search) -> Vec<bool> {
        let mut is_open = vec![search.filter.is_none(); self.slots.len()];
        match &search.filter {
            None => self.free.iter().for_each(|&place| is_open[place] = false),
            Some(filter) => {
                let passing = self.documents.values().filter(|(it, _)| filter.matches(&it.fields));
                passing.flat_map(|(_, places)| places).for_each(|&place| is_open[place] = true);
            }
        }
        is_open
    }

    fn search(&self, search: &Search) -> Vec<Passage> {
        let (is_open, most) = (self.open_slots(search), search.candidates());
        let keywords = self.keywords.search_where(&search.text, most, |&place| is_open[place]);
        let similar = search.vector.as_ref().map_or(Vec::new(), |vector| {
            let query: Vec<_> = pack(vector).collect();
            let places = (0..self.slots.len()).filter(|&place| is_open[place]);
            best(places.map(|key| Hit { key, score: cosine(&query, self.vector(key)) }), most)
        });
        let passage = |hit: Hit<usize>| {
            let Slot { document, chunk, .. } = self.slots[hit.key].as_ref()?;
            Some(Passage::new((**document).clone(), chunk.clone(), hit.score))
        };
        search.rank(&keywords, similar).into_iter().filter_map(passage).collect()
    }
}

impl InMemory {
    async fn read<T: Default + Send + 'static>(
        &self,
        space: &str,
        work: impl FnOnce(&Space) -> T + Send + 'static,
    ) -> Result<T> {
        let (spaces, space) = (self.spaces.clone(), space.to_owned());
        blocking(move || {
            let spaces = spaces.read().unwrap_or_else(PoisonError::into_inner);
            Ok(spaces.get(&space).map(work).unwrap_or_default())
        })
        .await
    }

    async fn write<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut HashMap<String, Space>) -> T + Send + 'static,
    ) -> Result<T> {
        let spaces = self.spaces.clone();
        blocking(move || Ok(work(&mut spaces.write().unwrap_or_else(PoisonError::into_inner))))
            .await
    }
}

#[async_trait]
impl Storage for InMemory {
    async fn setup(&self) -> Result<Option<Setup>> {
        Ok(self.setup.get().cloned())
    }

    async fn bind(&self, setup: &Setup) -> Result<Setup> {
        Ok(self.setup.get_or_init(|| setup.clone()).clone())
    }

    async fn put(&self, space: &str, entries: Vec<Entry>) -> Result<()> {
        let space = space.to_owned();
        self.write(|spaces| {
            let space = spaces.entry(space).or_default();
            entries.into_iter().for_each(|entry| space.put(entry));
        })
        .await
    }

    async fn remove(&self, space: &str, ids: &[String]) -> Result<usize> {
        let (space, ids) = (space.to_owned(), ids.to_vec());
        self.write(move |spaces| {
            spaces
                .get_mut(&space)
                .map_or(0, |space| ids.iter().filter(|id| space.remove(id)).count())
        })
        .await
    }

    async fn erase(&self, start: &str) -> Result<usize> {
        let start = start.to_owned();
        self.write(move |spaces| {
            let erased = spaces.extract_if(|name, _| name.starts_with(&start));
            erased.map(|(_, space)| space.documents.len()).sum()
        })
        .await
    }

    async fn documents(&self, space: &str, selection: Selection) -> Result<Vec<DocumentInfo>> {
        self.read(space, move |Space { documents, .. }| {
            let picked: Vec<_> = match &selection {
                Selection::All => documents.values().collect(),
                Selection::Folder(name) => {
                    documents.values().filter(|(it, _)| it.folder.as_ref() == Some(name)).collect()
                }
                Selection::Ids(ids) => ids.iter().filter_map(|id| documents.get(id)).collect(),
            };
            picked.into_iter().map(|(info, _)| (**info).clone()).collect()
        })
        .await
    }

    async fn vectors(&self, space: &str, digests: &[Digest]) -> Result<HashMap<Digest, Vec<f32>>> {
        let digests = digests.to_vec();
        self.read(space, |space| {
            let find = |digest| space.digests.range((digest, 0)..=(digest, usize::MAX)).next();
            let found = digests.into_iter().filter_map(find);
            found.map(|&(digest, place)| (digest, unpack(space.vector(place)))).collect()
        })
        .await
    }

    async fn search(&self, space: &str, search: Search) -> Result<Vec<Passage>> {
        self.read(space, move |space| space.search(&search)).await
    }
}

impl fmt::Debug for InMemory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("InMemory").finish_non_exhaustive()
    }
}
