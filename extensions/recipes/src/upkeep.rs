//! Listing and forgetting recipes, in all scopes.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use amphi_core::Result;
use amphi_store::DocumentStore;
use serde::Serialize;

use crate::book::Recipes;
use crate::collection::Collection;
use crate::storage::{decode, is_newer};

/// A recipe, as [`Recipes::list`] shows it.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct RecipeInfo {
    /// As in [`Recovered::recipe`](amphi_core::Recovered::recipe).
    pub id: String,
    /// The agent's name.
    pub agent: String,
    /// The tool that fails, and so needs mending.
    pub tool: String,
    /// The read-only tools that the recipe calls.
    pub calls: Vec<String>,
    /// False while it is a candidate, which answers nothing.
    pub trusted: bool,
    /// How many independent recoveries agreed with it.
    pub recoveries: usize,
    /// How often its value was accepted.
    pub uses: u64,
}

impl<S: DocumentStore> Recipes<S> {
    /// Every recipe and candidate in the store, the most used first.
    ///
    /// # Errors
    /// It fails if any cannot be read, as when a newer release wrote them.
    pub async fn list(&self) -> Result<Vec<RecipeInfo>> {
        let mut all = Vec::new();
        for document in self.storage.all().await? {
            let Collection { agent, tool, entries } = decode(&document)?;
            all.extend(entries.into_iter().map(|entry| {
                let calls: BTreeSet<_> =
                    entry.recipe.calls().map(|call| call.tool.clone()).collect();
                RecipeInfo {
                    id: entry.id,
                    agent: agent.clone(),
                    tool: tool.clone(),
                    calls: calls.into_iter().collect(),
                    trusted: entry.is_trusted,
                    recoveries: entry.recoveries.len(),
                    uses: entry.uses,
                }
            }));
        }
        all.sort_by_key(|info| Reverse((info.uses, info.recoveries)));
        Ok(all)
    }

    /// Deletes one recipe. False if there is none of this id.
    pub async fn forget(&self, id: &str) -> Result<bool> {
        let remove = |collection: &mut Collection| collection.remove(id).is_some();
        for document in self.storage.all().await? {
            if decode(&document).is_ok_and(|mut collection| remove(&mut collection)) {
                return self.storage.update(&document.key, remove).await;
            }
        }
        Ok(false)
    }

    /// Deletes every recipe, and says how many. Damaged ones go too, and a newer release's stay.
    pub async fn forget_all(&self) -> Result<usize> {
        let (storage, mut count) = (&self.storage, 0);
        for document in storage.all().await? {
            if decode(&document).is_ok() {
                count += storage
                    .update(&document.key, |it| std::mem::take(&mut it.entries).len())
                    .await?;
            } else if !is_newer(&document) {
                storage.store.swap_document(&document.key, Some(document.version), None).await?;
            }
        }
        Ok(count)
    }
}
