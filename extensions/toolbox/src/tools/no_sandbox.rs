//! In place of `sandbox`, on a system where a command cannot be confined.

use std::path::PathBuf;

use amphi_core::{Error, ErrorKind, Result, RunContext};
use tokio::process::Command;

use super::Toolbox;

pub enum Sandbox {}

impl Sandbox {
    pub fn new(_: &Toolbox) -> Result<Self> {
        Err(Error::new(ErrorKind::Config, "the shell cannot be confined: that needs Linux"))
    }

    pub async fn launch(
        &self,
        _: &RunContext,
        _: &str,
        _: PathBuf,
    ) -> Result<(Command, Vec<u8>, ())> {
        match *self {}
    }
}
