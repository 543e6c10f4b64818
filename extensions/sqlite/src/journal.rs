//! Claiming runs, and writing their steps.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use amphi_core::journal::{Ending, Entries, Entry, News};
use amphi_core::{Claim, Error, ErrorKind, Journal, Result, RunId, StepPath};
use amphi_store::{Change, Due, NewsFeed, RunState, Taken, Watchers};
use rusqlite::{Connection, OptionalExtension, params};

use crate::owners::{Owners, Token};
use crate::row::{self, Row, now};
use crate::{Attempt, Store};

impl Journal for Store {
    type Claim = Hold;

    async fn claim(&self, run: RunId) -> Result<(Hold, Entries)> {
        let (token, owners, watchers) =
            (self.0.owners.new_claim(), self.0.owners.clone(), self.0.watchers.clone());
        let taken = self.0.write(move |db| {
            db.prepare_cached("INSERT OR IGNORE INTO runs (id, status, started_ms, updated_ms) VALUES (?1, 'running', ?2, ?2)")?
                .execute(params![run.to_string(), now()])?;
            let mut row = Row::find(db, run)?.ok_or("a run's row has gone")?;
            if owners.is_alive(&row)? {
                let why = format!("run {run} is under way in another task or process");
                return Err(Error::new(ErrorKind::Conflict, why).into());
            }
            Ok((take(db, &mut row, &token, &owners, &watchers)?, token))
        });
        let ((news, rows), token) = taken.await?;
        let claim = Hold { store: self.clone(), id: run, token, news, is_freed: false.into() };
        Ok((claim, decode(run, rows)?))
    }
}

fn take(
    db: &Connection,
    row: &mut Row,
    token: &Token,
    owners: &Owners,
    watchers: &Watchers,
) -> Attempt<(NewsFeed, Vec<(String, String)>)> {
    (row.owner, row.claim) = (Some(owners.join()?.into()), Some(token.name.clone()));
    row.save(db, |state, _| state.claimed())?;
    let news = watchers.listen(row.id);
    watchers.tell(row.id, row.state.news());
    Ok((news, rows_of(db, &row.id.to_string())?))
}

pub fn interrupt(state: &mut RunState, now_ms: u64) {
    state.ended(&Ending::Interrupted, now_ms);
}

impl Store {
    pub(crate) async fn take_due(
        &self,
        agents: &[String],
        except: &[RunId],
        most: usize,
    ) -> Result<Due<Hold>> {
        let (agents, except) = (agents.to_vec(), serde_json::to_string(except)?);
        let (owners, watchers) = (self.0.owners.clone(), self.0.watchers.clone());
        // Most looks find nothing, and those need no lock on the file.
        let look = Arc::new(move |db: &Connection, owners: &Owners| {
            Ok((orphans(db, owners)?, earliest(db, &agents, &except, most + 1)?))
        });
        let (first_look, known) = (look.clone(), owners.clone());
        let (orphaned, timed) = self.0.read(move |db| first_look(db, &known)).await?;
        let time_to = |run: &(String, Row)| {
            Duration::from_millis(
                run.1.state.due_ms.unwrap_or(0).saturating_sub(now().cast_unsigned()),
            )
        };
        if orphaned.is_empty()
            && timed.first().is_none_or(|run| most == 0 || !time_to(run).is_zero())
        {
            return Ok(Due { runs: Vec::new(), next: timed.first().map(time_to) });
        }
        let taken = self.0.write(move |db| {
            orphans(db, &owners)?
                .into_iter()
                .try_for_each(|row| row.free(db, &watchers, interrupt))?;
            let mut timed = look(db, &owners)?.1;
            let later =
                timed.split_off(timed.partition_point(|run| time_to(run).is_zero()).min(most));
            let take = |(agent, mut row): (String, Row)| {
                let token = owners.new_claim();
                Ok((take(db, &mut row, &token, &owners, &watchers)?, token, agent, row))
            };
            Ok((
                timed.into_iter().map(take).collect::<Attempt<Vec<_>>>()?,
                later.first().map(time_to),
            ))
        });
        let (taken, next) = taken.await?;
        let runs = taken.into_iter().map(|((news, rows), token, agent, Row { id, state, .. })| {
            let claim = Hold { store: self.clone(), id, token, news, is_freed: false.into() };
            Taken { id, agent, state, claim, entries: decode(id, rows) }
        });
        Ok(Due { runs: runs.collect(), next })
    }
}

/// The runs whose owner has died, or has lost its claim without striking it out.
fn orphans(db: &Connection, owners: &Owners) -> Attempt<Vec<Row>> {
    let (mut orphans, mut others) = (Vec::new(), HashMap::new());
    for row in row::select(db, "INDEXED BY owned_runs WHERE owner IS NOT NULL", [])? {
        let is_alive = match others.get(&row.owner) {
            Some(is_alive) => *is_alive,
            None => owners.is_alive(&row)?,
        };
        if !owners.owns(&row) {
            others.insert(row.owner.clone(), is_alive);
        }
        orphans.extend((!is_alive).then_some(row));
    }
    Ok(orphans)
}

/// The first `most` runs of these agents that have no owner, by when they are due.
fn earliest(
    db: &Connection,
    agents: &[String],
    except: &str,
    most: usize,
) -> Attempt<Vec<(String, Row)>> {
    let query = "INDEXED BY due_runs WHERE agent = ? AND due_ms IS NOT NULL AND owner IS NULL
                 AND id NOT IN (SELECT value FROM json_each(?)) ORDER BY due_ms LIMIT ?";
    let mut all = Vec::new();
    for agent in agents {
        let rows = row::select(db, query, params![agent, except, i64::try_from(most)?])?;
        all.extend(rows.into_iter().map(|row| (agent.clone(), row)));
    }
    all.sort_by_key(|(_, row)| (row.state.due_ms, row.key));
    Ok(all)
}

/// The paths and entries of a run, as JSON.
pub fn rows_of(db: &Connection, run: &str) -> Attempt<Vec<(String, String)>> {
    let mut steps =
        db.prepare_cached("SELECT path, entry FROM steps JOIN runs ON run = key WHERE id = ?")?;
    Ok(steps.query_map([run], |row| row.try_into())?.collect::<Result<_, _>>()?)
}

pub fn decode(run: RunId, rows: Vec<(String, String)>) -> Result<Entries> {
    let decode = |(path, entry): (String, String)| {
        let read = serde_json::from_str(&path)
            .and_then(|path| serde_json::from_str(&entry).map(|entry| (path, entry)));
        read.map_err(|why| {
            Error::new(
                ErrorKind::Journal,
                format!("step {path} of run {run} cannot be read: {why}"),
            )
        })
    };
    rows.into_iter().map(decode).collect()
}

/// The right to write one run of a [`Store`].
pub struct Hold {
    store: Store,
    id: RunId,
    token: Token,
    news: NewsFeed,
    is_freed: AtomicBool,
}

fn lost(id: RunId) -> String {
    format!("this worker no longer owns run {id}")
}

impl Hold {
    /// The job is queued at once, and the future only tells how it went.
    pub(crate) fn free(&self, change: Change) -> impl Future<Output = Result<()>> + use<> {
        let (id, token, watchers) =
            (self.id, self.token.name.clone(), self.store.0.watchers.clone());
        let freed = self.store.0.write(move |db| {
            let row = Row::find(db, id)?.filter(|row| row.claim.as_ref() == Some(&token));
            row.ok_or_else(|| lost(id))?.free(db, &watchers, change)
        });
        self.is_freed.store(true, Relaxed);
        freed
    }
}

impl Claim for Hold {
    fn record(&self, path: StepPath, entry: Entry) -> impl Future<Output = Result<()>> {
        let (id, token) = (self.id, self.token.name.clone());
        self.store.0.write(move |db| {
            let key: Option<i64> = db
                .prepare_cached("UPDATE runs SET updated_ms = ? WHERE id = ? AND claim = ? RETURNING key")?
                .query_row(params![now(), id.to_string(), token], |row| row.get(0))
                .optional()?;
            let key = key.ok_or_else(|| lost(id))?;
            // This is `RunState::written`, without reading the row.
            db.prepare_cached("UPDATE runs SET status = 'running', detail = NULL WHERE key = ? AND status <> 'running' AND cancel IS NULL")?
                .execute([key])?;
            if let Some(start) = path.segments().is_empty().then(|| entry.start()).flatten() {
                db.prepare_cached("UPDATE runs SET agent = ?, session = ?, tenant = ? WHERE key = ?")?
                    .execute(params![entry.signature.name, start.session, start.tenant, key])?;
            }
            put_entry(db, key, &path, &entry)
        })
    }

    async fn release(&self, ending: Ending) -> Result<()> {
        self.free(Box::new(move |state, now| state.ended(&ending, now))).await
    }

    async fn news(&self) -> News {
        self.news.next().await
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        if !*self.is_freed.get_mut() {
            drop(self.free(Box::new(interrupt)));
        }
    }
}

pub fn put_entry(db: &Connection, run: i64, path: &StepPath, entry: &Entry) -> Attempt<()> {
    let (path, wait) = (serde_json::to_string(path)?, entry.wait().map(|wait| &wait.id));
    db.prepare_cached(
        "INSERT INTO steps (run, path, wait, entry) VALUES (?1, ?2, ?3, ?4)
         ON CONFLICT (run, path) DO UPDATE SET wait = ?3, entry = ?4",
    )?
    .execute(params![run, path, wait, serde_json::to_string(entry)?])?;
    if entry.closes_inner_waits() {
        db.prepare_cached(
            "UPDATE steps SET wait = NULL
             WHERE run = ?1 AND path > ?2 || ',' AND path < ?2 || '-' AND wait IS NOT NULL",
        )?
        .execute(params![run, path.trim_end_matches(']')])?;
    }
    Ok(())
}
