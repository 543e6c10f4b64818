//! One task writes the steps of all a store's runs, so that those that come together share a commit.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use amphi_core::journal::Entry;
use amphi_core::{Error, Result, RunId, StepPath};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::task::JoinSet;
use uuid::Uuid;

use crate::database::{Database, Fault, Values, column, failure, stopped};
use crate::text::escape;

const MOST_WRITES: usize = 1000;
const MOST_BYTES: usize = 8 << 20;

/// It gives the claims that still hold. A write whose number the run has seen is passed over, so a
/// statement that is sent again, or arrives late, cannot undo an answer that was given meanwhile.
const WRITE: &str = "
WITH owned AS (
    SELECT key, claim, written FROM {schema}.runs WHERE key = ANY($1) AND claim = ANY($2)
    ORDER BY key FOR NO KEY UPDATE
), fresh AS (
    SELECT given.* FROM unnest($1::bigint[], $2::uuid[], $3::bigint[], $4::text[], $5::text[],
        $6::text[], $7::text[], $8::text[], $9::text[], $10::text[])
        AS given (run, claim, number, path, wait, entry, closes, agent, session, tenant)
    JOIN owned ON owned.claim = given.claim WHERE number > written
), stored AS (
    INSERT INTO {schema}.steps (run, path, wait, entry) SELECT run, path, wait, entry FROM fresh
    ON CONFLICT (run, path) DO UPDATE SET wait = excluded.wait, entry = excluded.entry
), closed AS (
    UPDATE {schema}.steps SET wait = NULL FROM fresh
    WHERE steps.run = ANY($1) AND steps.run = fresh.run AND steps.wait IS NOT NULL
        AND starts_with(steps.path, closes)
), noted AS (
    UPDATE {schema}.runs SET written = last.number, updated_ms = {now},
        agent = coalesce(last.agent, runs.agent),
        session = coalesce(last.session, runs.session),
        tenant = coalesce(last.tenant, runs.tenant),
        -- `RunState::written`. A busy run keeps its version, so that others can change its state.
        status = CASE WHEN cancel IS NULL THEN 'running' ELSE status END,
        detail = CASE WHEN cancel IS NOT NULL THEN detail END,
        version = CASE WHEN cancel IS NULL AND (status <> 'running' OR detail IS NOT NULL)
            THEN gen_random_uuid() ELSE version END
    FROM (
        SELECT run, max(number) AS number, max(agent) AS agent, max(session) AS session, max(tenant) AS tenant
        FROM fresh GROUP BY run
    ) AS last WHERE key = ANY($1) AND key = last.run
)
SELECT claim FROM owned";

/// One claim, as the writer knows it.
pub struct Author {
    pub id: RunId,
    key: i64,
    token: Uuid,
    /// Nothing may be stored after a write that is missing.
    has_failed: AtomicBool,
    pending: watch::Sender<usize>,
}

impl Author {
    pub fn new(id: RunId, key: i64, token: Uuid) -> Self {
        Self { id, key, token, has_failed: false.into(), pending: watch::Sender::new(0) }
    }

    /// Waits until each of its writes is stored or has failed.
    pub async fn settled(&self) {
        let _ = self.pending.subscribe().wait_for(|pending| *pending == 0).await;
    }

    pub fn lost(&self) -> Error {
        failure(format!("this worker no longer owns run {}", self.id))
    }
}

struct Write {
    author: Arc<Author>,
    /// Its place among all the writer's.
    number: i64,
    path: StepPath,
    path_json: String,
    wait: Option<String>,
    entry: String,
    /// How the paths begin whose waits it closes.
    closes: Option<String>,
    /// The agent, session and tenant, if this is the run's start.
    names: [Option<String>; 3],
    reply: Option<oneshot::Sender<Result<()>>>,
}

impl Write {
    fn new(author: &Arc<Author>, path: StepPath, entry: &Entry) -> Result<Self> {
        let (path_json, json) = (serde_json::to_string(&path)?, serde_json::to_string(entry)?);
        let start = path.segments().is_empty().then(|| entry.start()).flatten();
        let names = start.map(|it| [Some(entry.signature.name.clone()), it.session, it.tenant]);
        author.pending.send_modify(|pending| *pending += 1);
        Ok(Self {
            author: author.clone(),
            number: 0,
            wait: entry.wait().map(|wait| escape(&wait.id)),
            entry: json,
            closes: entry.closes_inner_waits().then(|| path_json.replace(']', ",")),
            names: names.unwrap_or_default().map(|name| name.as_deref().map(escape)),
            reply: None,
            path,
            path_json,
        })
    }

    /// Whether both touch one row, which a statement cannot do in order.
    fn overlaps(&self, other: &Self) -> bool {
        let closes = |outer: &Self, inner: &Self| {
            outer.closes.is_some() && inner.path.is_within(&outer.path)
        };
        self.path == other.path || closes(self, other) || closes(other, self)
    }

    fn end(&mut self, result: Result<()>) {
        self.author.has_failed.fetch_or(result.is_err(), Relaxed);
        if let Some(reply) = self.reply.take() {
            let _ = reply.send(result);
        }
    }
}

impl Drop for Write {
    fn drop(&mut self) {
        self.author.pending.send_modify(|pending| *pending -= 1);
    }
}

pub struct Writer(mpsc::UnboundedSender<Write>);

impl Writer {
    pub fn start(db: Database, tasks: &mut JoinSet<()>) -> Self {
        let (sender, receiver) = mpsc::unbounded_channel();
        tasks.spawn(work(db, receiver));
        Self(sender)
    }

    /// The write is queued at once, and the future only tells how it went.
    pub fn write(
        &self,
        author: &Arc<Author>,
        path: StepPath,
        entry: &Entry,
    ) -> impl Future<Output = Result<()>> + use<> {
        let (reply, result) = oneshot::channel();
        let queued = Write::new(author, path, entry).and_then(|mut write| {
            write.reply = Some(reply);
            self.0.send(write).map_err(|_| stopped())
        });
        async {
            queued?;
            result.await.map_err(|_| stopped())?
        }
    }
}

async fn work(db: Database, mut receiver: mpsc::UnboundedReceiver<Write>) {
    let (mut queue, mut count) = (Vec::new(), 0);
    loop {
        let first = if queue.is_empty() { receiver.recv().await } else { None };
        for mut write in first.into_iter().chain(std::iter::from_fn(|| receiver.try_recv().ok())) {
            count += 1;
            write.number = count;
            queue.push(write);
        }
        if queue.is_empty() {
            return;
        }
        let mut batch = next_batch(&mut queue);
        match store(&db, &mut batch).await {
            Ok(()) => {}
            // One run's entry must not fail the others.
            Err(fault) if !fault.may_pass && batch.len() > 1 => {
                for one in batch.chunks_mut(1) {
                    store(&db, one).await.unwrap_or_else(|fault| fail(one, fault));
                }
            }
            Err(fault) => fail(&mut batch, fault),
        }
    }
}

/// Takes what one statement can store. A write that stays holds back the later ones of its claim.
fn next_batch(queue: &mut Vec<Write>) -> Vec<Write> {
    let (mut batch, mut bytes) = (Vec::<Write>::new(), 0);
    let (mut places, mut held_back) = (HashMap::<Uuid, Vec<usize>>::new(), HashSet::new());
    for write in std::mem::take(queue) {
        let token = write.author.token;
        let earlier = places.entry(token).or_default();
        if batch.len() >= MOST_WRITES
            || bytes >= MOST_BYTES
            || held_back.contains(&token)
            || earlier.iter().any(|place| batch[*place].overlaps(&write))
        {
            held_back.insert(token);
            queue.push(write);
        } else {
            bytes += write.entry.len();
            earlier.push(batch.len());
            batch.push(write);
        }
    }
    batch
}

async fn store(db: &Database, batch: &mut [Write]) -> Result<(), Fault> {
    fn each<'a, T>(writes: &[&'a Write], field: impl Fn(&'a Write) -> T) -> Vec<T> {
        writes.iter().copied().map(field).collect()
    }
    let sound: Vec<_> = batch.iter().filter(|it| !it.author.has_failed.load(Relaxed)).collect();
    let values: Values = &[
        &each(&sound, |it| it.author.key),
        &each(&sound, |it| it.author.token),
        &each(&sound, |it| it.number),
        &each(&sound, |it| &it.path_json),
        &each(&sound, |it| &it.wait),
        &each(&sound, |it| &it.entry),
        &each(&sound, |it| &it.closes),
        &each(&sound, |it| &it.names[0]),
        &each(&sound, |it| &it.names[1]),
        &each(&sound, |it| &it.names[2]),
    ];
    let rows = db.query(WRITE, values).await?;
    let owned: HashSet<Uuid> = rows.iter().flat_map(|row| column(row, "claim")).collect();
    for write in batch {
        let is_stored = owned.contains(&write.author.token);
        write.end(is_stored.then_some(()).ok_or_else(|| write.author.lost()));
    }
    Ok(())
}

fn fail(batch: &mut [Write], fault: Fault) {
    let error = Error::from(fault);
    batch.iter_mut().for_each(|write| write.end(Err(error.clone())));
}
