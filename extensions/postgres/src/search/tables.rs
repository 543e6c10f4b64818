//! The tables of an index, and making the one that needs pgvector.

use std::sync::Arc;

use amphi_core::Result;
use amphi_search::store::Setup;
use tokio::sync::OnceCell;

use crate::database::{Database, column, failure};
use crate::schema::Format;

pub const INDEX: Format = Format {
    name: ["an", "index"],
    table: "index_migrations",
    migrations: &[include_str!("../migrations/index-1.sql")],
};

/// The hash of the space `$1` and a document's `id`.
pub const HASH: &str = "sha256(convert_to($1::text || chr(10) || id, 'UTF8'))";

#[derive(Clone)]
pub struct Tables {
    pub db: Database,
    pgvector: Arc<OnceCell<String>>,
}

impl Tables {
    pub fn new(db: Database) -> Self {
        Self { db, pgvector: Arc::default() }
    }

    /// The quoted name of pgvector's schema, which need not be on the search path.
    pub async fn pgvector(&self) -> Result<&str> {
        let find = async || {
            let sql = "SELECT extnamespace::regnamespace::text AS name FROM pg_extension WHERE extname = 'vector'";
            let row = self.db.query(sql, &[]).await?.pop();
            column(
                &row.ok_or_else(|| failure("the database lacks the extension `vector`"))?,
                "name",
            )
        };
        Ok(self.pgvector.get_or_try_init(find).await?)
    }

    pub async fn setup(&self) -> Result<Option<Setup>> {
        let row = self.db.query("SELECT body FROM {schema}.index_setup", &[]).await?.pop();
        row.map(|row| Ok(serde_json::from_str(column(&row, "body")?)?)).transpose()
    }

    pub async fn bind(&self, setup: &Setup) -> Result<Setup> {
        if let Some(stored) = self.setup().await? {
            return Ok(stored);
        }
        // A script takes no values, so the text goes as digits.
        let body: String =
            serde_json::to_vec(setup)?.iter().map(|byte| format!("{byte:02x}")).collect();
        let mut script = format!(
            "INSERT INTO {{schema}}.index_setup VALUES (true, convert_from(decode('{body}', 'hex'), 'UTF8'));"
        );
        if setup.dimensions > 0 {
            script += &vector_table(self.install().await?, setup.dimensions);
        }
        // A failure is no fault if another replica got there first.
        let written = self.db.script(&script).await;
        match self.setup().await? {
            Some(stored) => Ok(stored),
            None => {
                Err(written.map_or_else(Into::into, |()| failure("the index's setup is missing")))
            }
        }
    }

    async fn install(&self) -> Result<&str> {
        let created = self.db.script("CREATE EXTENSION IF NOT EXISTS vector").await;
        match (self.pgvector().await, created) {
            (Err(_), Err(why)) => Err(amphi_core::Error::from(why).with_context(
                "an index with an embedder needs pgvector: have `CREATE EXTENSION vector` run in this database",
            )),
            (found, _) => found,
        }
    }
}

/// A search reads every vector, so they are kept in their rows and in 16 bits a value.
fn vector_table(pgvector: &str, dimensions: usize) -> String {
    format!(
        "CREATE TABLE {{schema}}.index_vectors (
             document bigint REFERENCES {{schema}}.index_documents ON DELETE CASCADE,
             place integer,
             space text COLLATE \"C\" NOT NULL,
             digest bytea NOT NULL,
             vector {pgvector}.halfvec({dimensions}) NOT NULL,
             PRIMARY KEY (document, place)
         );
         ALTER TABLE {{schema}}.index_vectors ALTER vector SET STORAGE MAIN;
         CREATE INDEX index_vectors_by_digest ON {{schema}}.index_vectors (space, digest);"
    )
}
