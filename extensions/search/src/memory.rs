//! What is remembered of one user.

use std::cmp::Reverse;

use amphi_core::Result;
use amphi_core::platform::unix_millis;
use serde::{Deserialize, Serialize};

use crate::document::{Document, DocumentInfo};
use crate::index::Index;
use crate::rules::{check_name, digest, hex};
use crate::store::Selection;

pub(crate) const MOST_FACT_LENGTH: usize = 1000;

/// One user's memories. A search in the documents never finds them.
///
/// ```
/// # #[tokio::main] async fn main() -> amphi_core::Result<()> {
/// let memories = amphi_search::Index::in_memory().memories("user-7");
/// memories.remember("Is vegetarian.").await?;
/// assert_eq!(memories.list().await?[0].text, "Is vegetarian.");
/// assert_eq!(memories.erase().await?, 1);
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct Memories(Index);

/// One fact about a user.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Memory {
    /// The same for the same words.
    pub id: String,
    /// The fact.
    pub text: String,
    /// When it was first remembered, in milliseconds since the Unix epoch.
    pub remembered_ms: u64,
}

impl Index {
    /// The memories of this user of the handle's tenant.
    pub fn memories(&self, user: impl Into<String>) -> Memories {
        let mut index = self.clone();
        index.user = Some(user.into());
        Memories(index)
    }
}

impl Memories {
    /// Keeps a fact. One that is there already, in any letter case and spacing, stays as it is.
    pub async fn remember(&self, fact: &str) -> Result<Memory> {
        let (id, text) = (id_of(fact), fact.trim());
        check_name("a fact", text, 4 * MOST_FACT_LENGTH)?;
        let known =
            self.0.store().documents(&self.0.space()?, Selection::Ids(vec![id.clone()])).await?;
        if let Some(known) = known.into_iter().next() {
            return Ok(memory(known));
        }
        let document =
            Document::whole(id, text).with("text", text).with("remembered_ms", unix_millis());
        let remembered = memory(document.info.clone());
        self.0.add([document]).await?;
        Ok(remembered)
    }

    /// The memories that fit `text` best. The newest fill what is left of `limit`, since a
    /// question often shares no word with the fact that answers it.
    pub async fn recall(&self, text: &str, limit: usize) -> Result<Vec<Memory>> {
        let found = self.0.search(text).limit(limit).await?;
        let mut recalled: Vec<Memory> =
            found.into_iter().map(|passage| memory(passage.document)).collect();
        if recalled.len() < limit {
            let mut others = self.list().await?;
            others.retain(|other| recalled.iter().all(|memory| memory.id != other.id));
            others.truncate(limit - recalled.len());
            recalled.append(&mut others);
        }
        Ok(recalled)
    }

    /// All of them, the newest first.
    pub async fn list(&self) -> Result<Vec<Memory>> {
        let mut all: Vec<Memory> = self.0.documents().await?.into_iter().map(memory).collect();
        all.sort_by_key(|memory| Reverse(memory.remembered_ms));
        Ok(all)
    }

    /// Erases the memory of this id, and says whether there was one.
    pub async fn forget(&self, id: &str) -> Result<bool> {
        let was_there = self.remove(id).await?;
        // Also if it was not, since an earlier try may have stopped between the two.
        self.0.store().scrub().await?;
        Ok(was_there)
    }

    /// Erases all of them, and says how many there were.
    pub async fn erase(&self) -> Result<usize> {
        self.0.erase().await
    }

    /// A model may give the fact in place of its id.
    pub(crate) async fn remove(&self, id: &str) -> Result<bool> {
        Ok(self.0.remove([id.trim().to_owned(), id_of(id)]).await? > 0)
    }
}

fn id_of(fact: &str) -> String {
    let fact = fact.to_lowercase();
    hex(&digest(&fact.split_whitespace().collect::<Vec<_>>())[..6])
}

fn memory(DocumentInfo { id, fields, .. }: DocumentInfo) -> Memory {
    let text = fields.get("text").and_then(|it| it.as_str()).unwrap_or_default().into();
    let remembered_ms = fields.get("remembered_ms").and_then(|it| it.as_u64()).unwrap_or_default();
    Memory { id, text, remembered_ms }
}
