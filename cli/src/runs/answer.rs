//! Picking the wait that a person means, and answering it.

use std::io::{self, IsTerminal};

use amphi::store::Store;
use amphi::{Error, Need, Resolution, Result, Wait};

use super::find::{self, begins};
use super::view::{advice, brief, in_full};
use crate::terminal;

pub const GOES_ON: &str = "The run goes on when a worker takes it, or your program resumes it.";

pub async fn resolve(
    store: &impl Store,
    id: Option<&str>,
    resolution: Resolution,
) -> Result<String> {
    let (sort, verb, done) = match &resolution {
        Resolution::Ruling(it) if it.decision.is_approved() => ("approval", "Approve", "Approved"),
        Resolution::Ruling(_) => ("approval", "Deny", "Denied"),
        Resolution::Answer(_) => ("question", "Answer", "Answered"),
        _ => ("unknown outcome", "Settle", "Settled"),
    };
    let waits = match id {
        // A failed run can be resumed too, so its waits count if they are named.
        Some(id) => {
            let all = find::named(store, id).await?.into_iter().flat_map(|run| run.waits);
            let is_named = |wait: &Wait| {
                wait.run == id.into() || begins(&wait.run.to_string(), id) || begins(&wait.id, id)
            };
            all.filter(is_named).collect()
        }
        None => store.open_waits().await?,
    };
    let (fitting, others): (Vec<_>, Vec<_>) = waits.iter().partition(|wait| sort_of(wait) == sort);
    let under = id.map(|id| format!(" under `{id}`")).unwrap_or_default();
    let wait = match fitting[..] {
        [wait] => wait,
        [] => {
            let others = others.iter().map(|wait| format!("\n{}{}", brief(wait), advice(wait)));
            let others: String = others.take(10).collect();
            return Err(Error::other(format!("no {sort} waits{under}{}", others.trim_end())));
        }
        _ => {
            let listed: String = fitting.into_iter().map(brief).collect();
            let why =
                format!("more than one {sort} waits{under}; name one:\n{}", listed.trim_end());
            return Err(Error::other(why));
        }
    };
    // Without the wait's own id, the person may be thinking of another call than this one.
    let asks = id.is_none_or(|id| !begins(&wait.id, id)) && io::stdin().is_terminal();
    if asks {
        terminal::note(&format!("{}{verb}? [y/N] ", in_full(wait)));
        let said = io::stdin().lines().next().transpose()?.unwrap_or_default().to_lowercase();
        if !matches!(said.trim(), "y" | "yes") {
            return Err(Error::other("nothing was changed"));
        }
    }
    let wait = store.resolve_wait(&wait.id, resolution).await?;
    let shown = if asks { String::new() } else { in_full(&wait) };
    Ok(format!("{shown}{done}. {GOES_ON}\n"))
}

fn sort_of(wait: &Wait) -> &'static str {
    match wait.need {
        Need::Approval(_) => "approval",
        Need::Answer { .. } => "question",
        Need::Outcome { .. } => "unknown outcome",
        _ => "other wait",
    }
}
