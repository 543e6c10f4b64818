//! The text of statements, and how long the server keeps their plans.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use deadpool_postgres::Pool;

/// A plan that was made for an empty table reads all of it. Postgres would keep that plan until it
/// next analyses the table, which a burst of runs has filled long before.
const PLAN_FOR: Duration = Duration::from_secs(5);

/// What statements may hold in braces, beside `{schema}`.
const SHORTHANDS: [(&str, &str); 3] = [
    ("{hash of $1}", "sha256(convert_to($1, 'UTF8'))"),
    // A lease has lapsed if it ends by then. After a restart, owners get a moment to renew theirs.
    (
        "{cutoff}",
        "CASE WHEN now() > pg_postmaster_start_time() + interval '2 s' THEN {now} ELSE -1 END",
    ),
    ("{now}", "floor(date_part('epoch', now()) * 1000)::bigint"),
];

/// The statement as the server takes it. The schema's name goes in last, so it stays as it is.
pub fn expand(sql: &str, schema: &str) -> String {
    let sql = SHORTHANDS.iter().fold(sql.to_owned(), |sql, (short, long)| sql.replace(short, long));
    sql.replace("{schema}", &format!("\"{}\"", schema.replace('"', "\"\"")))
}

/// Each statement's expanded text, and when it was last prepared.
#[derive(Default)]
pub struct Statements(Mutex<HashMap<String, (Arc<str>, Instant)>>);

impl Statements {
    /// Like [`expand`], and makes the pool's connections forget a plan that is old.
    pub fn text(&self, sql: &str, schema: &str, pool: &Pool) -> Arc<str> {
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((text, _)) = known.get(sql).filter(|(_, since)| since.elapsed() < PLAN_FOR) {
            return text.clone();
        }
        let text: Arc<str> = expand(sql, schema).into();
        pool.manager().statement_caches.remove(&text, &[]);
        known.insert(sql.to_owned(), (text.clone(), Instant::now()));
        text
    }
}
