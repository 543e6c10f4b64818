//! The schema's version, and bringing it up to date.

use amphi_core::Result;
use amphi_core::text::stable_hash;

use crate::database::{Database, column, failure};

/// Each takes a schema to the next version. One that has been released never changes.
const MIGRATIONS: [&str; 1] = [include_str!("migrations/1.sql")];

const SURVEY: &str = "
SELECT current_setting('server_encoding') AS encoding,
    EXISTS (SELECT FROM pg_namespace WHERE nspname = $1::text) AS has_schema,
    EXISTS (SELECT FROM pg_tables WHERE schemaname = $1::text AND tablename = 'amphi_migrations') AS has_store";

pub async fn open(db: &Database, migrates: bool) -> Result<()> {
    let (latest, mut found) = (MIGRATIONS.len(), version(db).await?);
    loop {
        let why = match found.unwrap_or(0) {
            version if version == latest => return Ok(()),
            0 if !migrates => "it holds no store".into(),
            version if version > latest || !migrates => format!(
                "it is a store of version {version}, and this release of Amphi reads version {latest}"
            ),
            _ => {
                let (before, migrated) = (found, db.script(&migration(db, found)).await);
                found = version(db).await?;
                // A failure is no fault if another replica got there first.
                if found == before {
                    migrated?;
                }
                continue;
            }
        };
        return Err(failure(why));
    }
}

/// `None` if there is no such schema, and 0 if it holds no store.
async fn version(db: &Database) -> Result<Option<usize>> {
    let survey = db.attempt(SURVEY, &[&db.schema()]).await?.pop();
    let survey = survey.ok_or_else(|| failure("the server did not describe itself"))?;
    let encoding: &str = column(&survey, "encoding")?;
    if !matches!(encoding, "UTF8" | "SQL_ASCII") {
        return Err(failure(format!("the database is in {encoding}, and a store needs UTF8")));
    }
    if !column::<bool>(&survey, "has_store")? {
        return Ok(column::<bool>(&survey, "has_schema")?.then_some(0));
    }
    let last = "SELECT version FROM {schema}.amphi_migrations ORDER BY version DESC LIMIT 1";
    let version = db.attempt(last, &[]).await?.pop().map(|row| column::<i32>(&row, "version"));
    Ok(Some(version.transpose()?.map_or(0, |version| version.unsigned_abs() as usize)))
}

/// The next migration. For all but the first replica to get the lock, the insert fails and undoes it.
fn migration(db: &Database, found: Option<usize>) -> String {
    let (lock, done) = (stable_hash(db.schema().as_bytes()) >> 1, found.unwrap_or(0));
    // Even with `IF NOT EXISTS`, this takes a right that the owner of a schema need not have.
    let create = if found.is_none() { "CREATE SCHEMA IF NOT EXISTS {schema};" } else { "" };
    format!(
        "SELECT pg_advisory_xact_lock({lock});
         {create}
         CREATE TABLE IF NOT EXISTS {{schema}}.amphi_migrations (
             version integer PRIMARY KEY,
             applied timestamptz NOT NULL DEFAULT now()
         );
         INSERT INTO {{schema}}.amphi_migrations VALUES ({done} + 1);
         {}",
        MIGRATIONS[done]
    )
}
