//! The store that a command works on.

use std::ffi::OsString;
use std::path::Path;

use amphi::{Error, Result, postgres, sqlite};
use clap::ValueHint;

#[derive(clap::Args)]
pub struct Location {
    /// The store's file, or a postgres:// URL
    #[arg(long, global = true, default_value = sqlite::Store::DEFAULT_PATH)]
    // A URL may hold a password.
    #[arg(env = "AMPHI_STORE", hide_env_values = true)]
    #[arg(value_name = "FILE|URL", value_hint = ValueHint::FilePath)]
    store: OsString,
    /// The store's schema in Postgres
    #[arg(long, global = true, env = "AMPHI_SCHEMA", default_value = "amphi", value_name = "NAME")]
    schema: String,
}

pub enum Opened {
    Sqlite(sqlite::Store),
    Postgres(postgres::Store),
}

impl Location {
    /// Makes no file and no schema, since a missing one means a wrong place.
    pub async fn open(&self) -> Result<Opened> {
        if let Some(url) = self.store.to_str().filter(|text| text.contains("://")) {
            let builder = postgres::Store::builder().schema(&self.schema).existing();
            return builder.connect(url).await.map(Opened::Postgres);
        }
        let file = Path::new(&self.store);
        if !file.exists() {
            return Err(Error::other(format!(
                "there is no store at {}; go to its folder, or name it with --store",
                file.display()
            )));
        }
        sqlite::Store::open(file).map(Opened::Sqlite)
    }
}

/// Opens a location, and evaluates `$work` with whichever kind of store it holds.
macro_rules! with_store {
    ($location:expr, |$store:ident| $work:expr) => {
        match $location.open().await? {
            $crate::store::Opened::Sqlite($store) => $work,
            $crate::store::Opened::Postgres($store) => $work,
        }
    };
}
pub(crate) use with_store;
