//! Adding documents and folders, a batch at a time.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::pin::Pin;
use std::sync::Arc;

use amphi_core::embedding::TextKind;
use amphi_core::{Result, Usage};

use crate::chunking::{Chunk, Chunking};
use crate::document::{Document, DocumentInfo};
use crate::folder::{Folder, OpenFolder, SkipReason, Skipped};
use crate::index::Index;
use crate::rules::{Digest, blocking, digest, start_of};
use crate::store::{Entry, Piece, Selection};

/// A batch is stored at once, so a failure wastes the embedding of one batch at most.
const BATCH_BYTES: usize = 64 << 10;
const BATCH_DOCUMENTS: usize = 500;
/// Progress is reported after this many passages.
const EMBEDDED_AT_ONCE: usize = 100;

/// Documents on their way into an index. Await it.
///
/// If it fails or is dropped, each document is whole, old or new, and adding again does the rest.
#[must_use = "nothing is added until it is awaited"]
pub struct Adding {
    source: Source,
    work: Work,
}

enum Source {
    Documents(Vec<Document>),
    Folder(Folder),
}

/// How far an [`Adding`] is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// The documents that it is done with.
    pub done: usize,
    /// How many there are.
    pub total: usize,
    /// The passages that were embedded so far.
    pub embedded: usize,
}

/// What an [`Adding`] did.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Added {
    /// Documents that the index did not have.
    pub new: usize,
    /// Documents that were replaced.
    pub changed: usize,
    /// Documents that it had as they are.
    pub unchanged: usize,
    /// The folder's documents whose files are gone, or are now left out.
    pub removed: usize,
    /// Passages that were sent to the embedder.
    pub embedded: usize,
    /// What that used.
    pub usage: Usage,
    /// What was passed over, beside hidden and ignored files and those of other kinds.
    pub skipped: Vec<Skipped>,
}

impl Index {
    /// Adds documents, each in place of any that has its id. Only new passages are embedded.
    pub fn add(&self, documents: impl IntoIterator<Item = Document>) -> Adding {
        self.adding(Source::Documents(documents.into_iter().collect()))
    }

    /// Brings the index up to date with a [`Folder`], or the one at a path. At the end, it removes
    /// the documents of this folder whose files are gone.
    pub fn add_folder(&self, folder: impl Into<Folder>) -> Adding {
        self.adding(Source::Folder(folder.into()))
    }

    fn adding(&self, source: Source) -> Adding {
        let (added, done, total, listener) = Default::default();
        Adding { source, work: Work { index: self.clone(), added, done, total, listener } }
    }
}

impl Adding {
    /// Calls `listener` at the start, and whenever it has got further.
    pub fn on_progress(mut self, listener: impl FnMut(Progress) + Send + 'static) -> Self {
        self.work.listener = Some(Box::new(listener));
        self
    }
}

impl IntoFuture for Adding {
    type Output = Result<Added>;
    type IntoFuture = Pin<Box<dyn Future<Output = Self::Output> + Send>>;

    fn into_future(self) -> Self::IntoFuture {
        let Self { source, mut work } = self;
        Box::pin(async move {
            work.index.setup().await?;
            match source {
                Source::Documents(documents) => work.add_documents(documents).await?,
                Source::Folder(folder) => work.add_folder(folder).await?,
            }
            Ok(work.added)
        })
    }
}

struct Work {
    index: Index,
    added: Added,
    done: usize,
    total: usize,
    listener: Option<Box<dyn FnMut(Progress) + Send>>,
}

impl Work {
    fn report(&mut self, more_done: usize) {
        self.done += more_done;
        if let Some(listener) = &mut self.listener {
            listener(Progress {
                done: self.done,
                total: self.total,
                embedded: self.added.embedded,
            });
        }
    }

    async fn add_documents(&mut self, mut documents: Vec<Document>) -> Result<()> {
        documents.iter().try_for_each(Document::check)?;
        // Of two with one id, the later holds.
        let mut seen = HashSet::new();
        documents.reverse();
        documents.retain(|document| seen.insert(document.info.id.clone()));
        self.total = documents.len();
        self.report(0);
        while !documents.is_empty() {
            let batch = take_batch(std::iter::from_fn(|| documents.pop()));
            let count = batch.len();
            self.store(batch).await?;
            self.report(count);
        }
        Ok(())
    }

    async fn add_folder(&mut self, folder: Folder) -> Result<()> {
        let (folder, space) = (Arc::new(blocking(|| folder.open()).await?), self.index.space()?);
        // Before the listing, so that a file which another process adds meanwhile does not look gone.
        let had =
            self.index.store().documents(&space, Selection::Folder(folder.name.clone())).await?;
        let mut gone: HashSet<_> = had.into_iter().map(|document| document.id).collect();
        let listed = folder.clone();
        let mut files;
        (files, self.added.skipped) = blocking(move || Ok(listed.list())).await?;
        files.reverse();
        self.total = files.len();
        self.report(0);
        while !files.is_empty() {
            let (before, read) = (files.len(), folder.clone());
            let (batch, skipped);
            (files, batch, skipped) = blocking(move || Ok(read_batch(&read, files))).await?;
            self.added.skipped.extend(skipped);
            for document in &batch {
                document.check()?;
                gone.remove(&document.info.id);
            }
            self.store(batch).await?;
            self.report(before - files.len());
        }
        let unread =
            self.added.skipped.iter().filter(|it| matches!(it.reason, SkipReason::Unreadable(_)));
        let unread: HashSet<_> =
            unread.map(|it| folder.id(&it.path).trim_end_matches('/').to_owned()).collect();
        let is_unread = |id: &String| {
            unread.contains(id) || id.match_indices('/').any(|(end, _)| unread.contains(&id[..end]))
        };
        self.added.removed =
            self.index.remove(gone.into_iter().filter(|id| !is_unread(id))).await?;
        Ok(())
    }

    async fn store(&mut self, batch: Vec<Document>) -> Result<()> {
        let (index, count) = (self.index.clone(), batch.len());
        let (space, chunking) = (index.space()?, index.chunking());
        let ids = batch.iter().map(|document| document.info.id.clone()).collect();
        let had = index.store().documents(&space, Selection::Ids(ids)).await?;
        let new = count.saturating_sub(had.len());
        let mut entries = blocking(move || cut_changed(batch, had, chunking)).await?;
        let written = entries.len();
        if written > 0 {
            match index.embedder() {
                Some(_) => self.embed(&space, &mut entries).await?,
                None => index.bind(0).await?,
            }
            index.store().put(&space, entries).await?;
        }
        self.added.new += new;
        self.added.changed += written.saturating_sub(new);
        self.added.unchanged += count - written;
        Ok(())
    }

    /// Gives each piece its vector, and binds the index to their length.
    async fn embed(&mut self, space: &str, entries: &mut [Entry]) -> Result<()> {
        let index = self.index.clone();
        let (setup, mut known) = (index.setup().await?, HashMap::new());
        if setup.is_some() {
            let pieces = entries.iter().flat_map(|entry| &entry.pieces);
            let digests: Vec<Digest> = pieces.map(|piece| piece.digest).collect();
            known = index.store().vectors(space, &digests).await?;
        }
        let (mut wanted, mut seen) = (Vec::new(), HashSet::new());
        for Entry { info, pieces } in &*entries {
            let unknown = pieces
                .iter()
                .filter(|it| !known.contains_key(&it.digest) && seen.insert(it.digest));
            wanted.extend(unknown.map(|piece| (piece.digest, embedded_text(info, &piece.chunk))));
        }
        // Only a vector tells its length, and blank documents have none.
        if setup.is_none() && wanted.is_empty() {
            wanted.push((Digest::default(), "text".into()));
        }
        for group in wanted.chunks(EMBEDDED_AT_ONCE) {
            let texts: Vec<_> = group.iter().map(|(_, text)| text.as_str()).collect();
            let made = index.embed(&texts, TextKind::Document).await?;
            if let Some(vector) = made.vectors.first() {
                index.bind(vector.len()).await?;
            }
            known.extend(group.iter().map(|(digest, _)| *digest).zip(made.vectors));
            self.added.usage += made.usage;
            self.added.embedded += texts.len();
            self.report(0);
        }
        for piece in entries.iter_mut().flat_map(|entry| &mut entry.pieces) {
            piece.vector = known.get(&piece.digest).cloned().unwrap_or_default();
        }
        Ok(())
    }
}

fn take_batch(mut documents: impl Iterator<Item = Document>) -> Vec<Document> {
    let (mut batch, mut bytes) = (Vec::new(), 0);
    while batch.len() < BATCH_DOCUMENTS
        && bytes < BATCH_BYTES
        && let Some(document) = documents.next()
    {
        bytes += document.text.len();
        batch.push(document);
    }
    batch
}

/// Reads from the end of `files`, and gives back the rest of them.
fn read_batch(
    folder: &OpenFolder,
    mut files: Vec<PathBuf>,
) -> (Vec<PathBuf>, Vec<Document>, Vec<Skipped>) {
    let mut skipped = Vec::new();
    let read = |path: PathBuf| {
        folder.read(&path).map_err(|reason| skipped.push(Skipped { path, reason })).ok()
    };
    let batch = take_batch(std::iter::from_fn(|| files.pop()).filter_map(read));
    (files, batch, skipped)
}

fn cut_changed(
    batch: Vec<Document>,
    had: Vec<DocumentInfo>,
    chunking: Chunking,
) -> Result<Vec<Entry>> {
    let had: HashSet<_> = had.into_iter().map(|info| info.fingerprint).collect();
    let mut entries = Vec::new();
    for document in batch {
        let document = document.sealed(chunking)?;
        if !had.contains(&document.info.fingerprint) {
            let piece = |chunk| {
                let digest = digest(&[&embedded_text(&document.info, &chunk)]);
                Piece { chunk, digest, vector: Vec::new() }
            };
            let pieces = document.chunks(chunking)?.into_iter().map(piece).collect();
            entries.push(Entry { info: document.info, pieces });
        }
    }
    Ok(entries)
}

/// A file's path is left out, so that moving the file embeds nothing.
fn embedded_text(document: &DocumentInfo, chunk: &Chunk) -> String {
    let title = document.title.as_deref().filter(|_| document.folder.is_none());
    let lines = [start_of(title.unwrap_or_default(), 300), &chunk.heading, &chunk.text];
    lines.into_iter().filter(|line| !line.is_empty()).collect::<Vec<_>>().join("\n")
}
