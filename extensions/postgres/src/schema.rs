//! The schema's version, and bringing it up to date.

use amphi_core::Result;
use amphi_core::text::stable_hash;

use crate::database::{Database, column, failure};

/// Tables that have a version together.
pub struct Format {
    /// Its name, after "a" or "an".
    pub name: [&'static str; 2],
    /// The table of its versions.
    pub table: &'static str,
    /// Each takes a schema to the next version. One that has been released never changes.
    pub migrations: &'static [&'static str],
}

pub const STORE: Format = Format {
    name: ["a", "store"],
    table: "amphi_migrations",
    migrations: &[include_str!("migrations/1.sql")],
};

const SURVEY: &str = "
SELECT current_setting('server_encoding') AS encoding,
    EXISTS (SELECT FROM pg_namespace WHERE nspname = $1::text) AS has_schema,
    EXISTS (SELECT FROM pg_tables WHERE schemaname = $1::text AND tablename = $2::text) AS has_store";

pub async fn open(db: &Database, format: &Format, migrates: bool) -> Result<()> {
    let (latest, mut found) = (format.migrations.len(), version(db, format).await?);
    let [a, name] = format.name;
    loop {
        let why = match found.unwrap_or(0) {
            version if version == latest => return Ok(()),
            0 if !migrates => format!("it holds no {name}"),
            version if version > latest || !migrates => format!(
                "it is {a} {name} of version {version}, and this release of Amphi reads version {latest}"
            ),
            _ => {
                let (before, migrated) = (found, db.script(&migration(db, format, found)).await);
                found = version(db, format).await?;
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
async fn version(db: &Database, format: &Format) -> Result<Option<usize>> {
    let survey = db.attempt(SURVEY, &[&db.schema(), &format.table]).await?.pop();
    let survey = survey.ok_or_else(|| failure("the server did not describe itself"))?;
    let encoding: &str = column(&survey, "encoding")?;
    if !matches!(encoding, "UTF8" | "SQL_ASCII") {
        return Err(failure(format!("the database is in {encoding}, and a store needs UTF8")));
    }
    if !column::<bool>(&survey, "has_store")? {
        return Ok(column::<bool>(&survey, "has_schema")?.then_some(0));
    }
    let last =
        format!("SELECT version FROM {{schema}}.{} ORDER BY version DESC LIMIT 1", format.table);
    let version = db.attempt(&last, &[]).await?.pop().map(|row| column::<i32>(&row, "version"));
    Ok(Some(version.transpose()?.map_or(0, |version| version.unsigned_abs() as usize)))
}

/// The next migration. For all but the first replica to get the lock, the insert fails and undoes it.
fn migration(db: &Database, format: &Format, found: Option<usize>) -> String {
    let (lock, done) = (stable_hash(db.schema().as_bytes()) >> 1, found.unwrap_or(0));
    let table = format.table;
    // Even with `IF NOT EXISTS`, this takes a right that the owner of a schema need not have.
    let create = if found.is_none() { "CREATE SCHEMA IF NOT EXISTS {schema};" } else { "" };
    format!(
        "SELECT pg_advisory_xact_lock({lock});
         {create}
         CREATE TABLE IF NOT EXISTS {{schema}}.{table} (
             version integer PRIMARY KEY,
             applied timestamptz NOT NULL DEFAULT now()
         );
         INSERT INTO {{schema}}.{table} VALUES ({done} + 1);
         {}",
        format.migrations[done]
    )
}
