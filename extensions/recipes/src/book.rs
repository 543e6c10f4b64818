//! The recipe book that an agent is given.

use std::fmt;
use std::sync::Arc;

use amphi_core::recovery::{Evidence, Incident, RecipeBook};
use amphi_core::{Error, ErrorKind, Result, RunContext};
use amphi_store::{DocumentStore, MemoryJournal};
use serde_json::{Value, json};

use crate::call::Results;
use crate::collection::{Entry, Lesson};
use crate::failure::Failure;
use crate::storage::{self, Storage};
use crate::unanimous;

type Scope = dyn Fn(&RunContext) -> Option<String> + Send + Sync;

/// Recipes in a store, for [`Agent::recipes`](amphi_core::Agent::recipes). Clones share them.
pub struct Recipes<S = MemoryJournal> {
    pub(crate) storage: Arc<Storage<S>>,
    scope: Option<Arc<Scope>>,
    trust_after: usize,
}

impl Recipes {
    /// Recipes that last as long as the process.
    pub fn in_memory() -> Self {
        Self::new(MemoryJournal::new())
    }
}

impl<S: DocumentStore> Recipes<S> {
    /// Recipes that every process with this store shares.
    pub fn new(store: S) -> Self {
        Self { storage: Arc::new(Storage::new(store)), scope: None, trust_after: 3 }
    }

    /// How many independent recoveries must agree before a recipe is used. The default is 3, and
    /// anything below 2 counts as 2.
    #[must_use]
    pub fn trust_after(self, recoveries: usize) -> Self {
        Self { trust_after: recoveries.max(2), ..self }
    }

    /// Names a run's tenant, in place of its `Run::tenant`, context and session. Runs of one agent that get the
    /// same name share their recipes, and a run that gets `None` has none.
    #[must_use]
    pub fn scope(
        self,
        scope: impl Fn(&RunContext) -> Option<String> + Send + Sync + 'static,
    ) -> Self {
        Self { scope: Some(Arc::new(scope)), ..self }
    }

    fn key(&self, incident: &Incident) -> Result<String> {
        let (run, unknown) = (incident.run(), |why| Error::new(ErrorKind::Config, why));
        let scope = match &self.scope {
            Some(scope) => json!(
                scope(run)
                    .ok_or_else(|| unknown("`Recipes::scope` names no tenant for this run"))?
            ),
            None => match &incident.owners()[..] {
                owners if let Some(tenant) = run.tenant() => {
                    json!({ "tenant": tenant, "owners": owners })
                }
                [] if incident.has_data() => {
                    return Err(unknown(
                        "the run has data, which may be a tenant's, and nothing says whose: give it a \
                         `Run::tenant` or a `Run::context`, or name its tenant with `Recipes::scope(|cx| ..)`",
                    ));
                }
                [] => json!([null, null]),
                [owner] => json!(owner),
                owners => json!(owners),
            },
        };
        Ok(storage::key(&incident.agent, &incident.call.name, scope))
    }
}

impl<S: DocumentStore> RecipeBook for Recipes<S> {
    async fn apply(&self, incident: &Incident) -> Result<Option<(String, Value)>> {
        let (key, failure) = (self.key(incident)?, Failure::new(incident));
        let fitting = incident.record(async {
            let mut entries = self.storage.load(&key).await?.0.entries;
            entries.retain(|entry| entry.is_trusted && entry.recipe.failure.matches(&failure));
            Ok(entries)
        });
        let (mut results, mut answers) = (Results::default(), Vec::new());
        for Entry { id, recipe, .. } in fitting.await? {
            for call in recipe.calls().collect::<Vec<_>>() {
                results.fetch(call, &failure).await;
            }
            answers.extend(recipe.read(&failure, &results).map(|value| (id, value)));
        }
        let is_agreed = unanimous(answers.iter().map(|(_, value)| Some(value))).is_some();
        Ok(answers.pop().filter(|_| is_agreed))
    }

    async fn learn(
        &self,
        incident: &Incident,
        value: &Value,
        evidence: &[Evidence],
        recipe: Option<&str>,
    ) -> Result<()> {
        let key = self.key(incident)?;
        if let Some(id) = recipe {
            return self.storage.update(&key, |collection| collection.count_use(id)).await;
        }
        let lesson = Lesson::new(Failure::new(incident), value, evidence);
        let learnt = self.storage.update(&key, |collection| {
            (collection.agent, collection.tool) =
                (incident.agent.clone(), incident.call.name.clone());
            collection.learn(&lesson, self.trust_after);
        });
        learnt.await
    }
}

impl<S> Clone for Recipes<S> {
    fn clone(&self) -> Self {
        Self { storage: self.storage.clone(), scope: self.scope.clone(), ..*self }
    }
}

impl<S> fmt::Debug for Recipes<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Recipes").field("trust_after", &self.trust_after).finish_non_exhaustive()
    }
}
