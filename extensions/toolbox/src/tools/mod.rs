//! The toolbox and its settings.

mod attributes;
mod declarations;
mod edit;
mod files;
mod root;
mod rows;
mod search;
mod secrets;
mod shell;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use amphi_core::{ErrorKind, IntoTools, Result, Tool, ToolSet};

use crate::process::Environment;
use declarations::Tools;
use root::Root;

/// Makes shell and file tools for one folder.
///
/// The file tools cannot leave the folder, and leave files such as `.env` alone.
/// [`bash`](Self::bash) starts in it but can go anywhere, which is why its calls need approval.
#[derive(Clone, Debug)]
pub struct Toolbox {
    root: Arc<Root>,
    protected: Vec<PathBuf>,
    allowed: Vec<PathBuf>,
    allowed_secrets: Vec<PathBuf>,
    environment: Environment,
}

impl Toolbox {
    /// A toolbox for the folder `root`.
    ///
    /// # Errors
    /// If the folder cannot be opened.
    pub fn new(root: impl AsRef<Path>) -> Result<Self> {
        let path = root.as_ref();
        let root = Root::open(path).map_err(about(path.display())).map_err(|error| {
            error.with_context("opening the toolbox's folder").with_kind(ErrorKind::Config)
        })?;
        let (protected, allowed, allowed_secrets, environment) = Default::default();
        Ok(Self { root: Arc::new(root), protected, allowed, allowed_secrets, environment })
    }

    /// Keeps the file tools from changing this file or folder, which is relative to the root.
    /// `.git` is protected already, and so are the contracts, ledgers, kill switches, stores and
    /// traces that this process has open.
    pub fn protect(mut self, path: impl AsRef<Path>) -> Self {
        self.protected.push(self.root.path().join(path));
        self
    }

    /// Lets the file tools change this file or folder in the root, although it is protected.
    /// Protected paths inside such a folder stay protected.
    pub fn allow_writes(mut self, path: impl AsRef<Path>) -> Self {
        self.allowed.push(self.root.path().join(path));
        self
    }

    /// Lets the file tools read and change this file, or those in this folder, although the name is
    /// one that usually holds secrets, such as `.env` or `server.pem`. The path is relative to the
    /// root, so `"."` opens them all. Protected paths stay protected.
    pub fn allow_secrets(mut self, path: impl AsRef<Path>) -> Self {
        self.allowed_secrets.push(self.root.path().join(path));
        self
    }

    /// Sets a variable for `bash`, which otherwise gets only `PATH`, `HOME` and the like.
    pub fn env(mut self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        self.environment.set(name, value);
        self
    }

    /// Passes one of this process's variables on to `bash`.
    pub fn pass_env(mut self, name: impl Into<OsString>) -> Self {
        self.environment.pass(name);
        self
    }

    /// `read_file`, `glob` and `grep`.
    pub fn read_only(&self) -> ToolSet {
        self.all().filtered(|tool| tool.policy().read_only)
    }

    /// `read_file`, `write_file`, `edit_file`, `glob` and `grep`.
    pub fn files(&self) -> ToolSet {
        self.all().filtered(|tool| tool.name() != "bash")
    }

    /// Runs a command. Each call needs approval, unless you add `.approval(false)`.
    pub fn bash(&self) -> Tool {
        self.one("bash")
    }

    /// Reads a text file, with line numbers.
    pub fn read_file(&self) -> Tool {
        self.one("read_file")
    }

    /// Creates a file, or replaces one that [`read_file`](Self::read_file) has shown.
    pub fn write_file(&self) -> Tool {
        self.one("write_file")
    }

    /// Replaces text in a file that [`read_file`](Self::read_file) has shown.
    pub fn edit_file(&self) -> Tool {
        self.one("edit_file")
    }

    /// Finds files by name.
    pub fn glob(&self) -> Tool {
        self.one("glob")
    }

    /// Finds lines by regular expression.
    pub fn grep(&self) -> Tool {
        self.one("grep")
    }

    fn all(&self) -> ToolSet {
        Tools(self.clone()).into_tools().map(Tool::built_in)
    }

    fn one(&self, name: &str) -> Tool {
        self.all().get(name).expect("the tool is declared").clone()
    }
}

/// A mistake that the model can correct.
fn mistake(why: impl Into<String>) -> amphi_core::Error {
    amphi_core::Error::new(ErrorKind::Tool, why)
}

/// Names what a library's error is about.
fn about<E: std::fmt::Display>(
    subject: impl std::fmt::Display,
) -> impl FnOnce(E) -> amphi_core::Error {
    move |error| mistake(format!("`{subject}`: {error}"))
}
