//! The store that a command works on.

use std::path::PathBuf;

use amphi::sqlite::Store;
use amphi::{Error, Result};
use clap::ValueHint;

#[derive(clap::Args)]
pub struct StoreFile {
    /// The store's file
    #[arg(long, global = true, env = "AMPHI_STORE", default_value = Store::DEFAULT_PATH)]
    #[arg(value_name = "FILE", value_hint = ValueHint::FilePath)]
    store: PathBuf,
}

impl StoreFile {
    /// Makes no file, since a missing one means a wrong folder.
    pub fn open(&self) -> Result<Store> {
        if !self.store.exists() {
            return Err(Error::other(format!(
                "there is no store at {}; go to its folder, or name it with --store",
                self.store.display()
            )));
        }
        Store::open(&self.store)
    }
}
