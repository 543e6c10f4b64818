//! From what a person types to the runs that it names.

use amphi::store::{RunFilter, RunInfo, Store};
use amphi::{Error, Result};

use super::view;

/// The one run that `id` names, or without an id the latest.
pub async fn run(store: &impl Store, id: Option<&str>) -> Result<RunInfo> {
    let Some(id) = id else {
        let latest = store.list_runs(RunFilter::default()).await?.pop();
        return latest.ok_or_else(|| Error::other("the store has no runs"));
    };
    let mut runs = named(store, id).await?;
    if runs.len() > 1 {
        return Err(Error::other(format!("several runs have such an id:\n{}", view::list(&runs))));
    }
    runs.pop().ok_or_else(|| Error::other(format!("no run or wait has the id `{id}`")))
}

/// The runs that `id` names, by their own id or by that of a wait.
pub async fn named(store: &impl Store, id: &str) -> Result<Vec<RunInfo>> {
    let exact = store.list_runs(RunFilter::id(id.into())).await?;
    if !exact.is_empty() {
        return Ok(exact);
    }
    if id.trim().len() < 4 {
        return Err(Error::other("an id needs at least its first four characters"));
    }
    let mut runs = store.list_runs(RunFilter::default()).await?;
    runs.retain(|run| {
        begins(&run.id.to_string(), id) || run.waits.iter().any(|wait| begins(&wait.id, id))
    });
    Ok(runs)
}

pub fn begins(whole: &str, typed: &str) -> bool {
    whole.starts_with(&typed.trim().to_lowercase())
}
