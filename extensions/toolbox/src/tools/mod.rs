//! The toolbox and its settings.

mod attributes;
mod declarations;
mod edit;
mod files;
mod root;
mod rows;
#[cfg_attr(not(target_os = "linux"), path = "no_sandbox.rs")]
mod sandbox;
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
use sandbox::Sandbox;

/// Makes shell and file tools for one folder.
///
/// The file tools cannot leave the folder, and leave files such as `.env` alone. The operating
/// system holds [`confined_bash`](Self::confined_bash) to the same.
/// [`bash`](Self::bash) starts in it but can go anywhere, which is why its calls need approval.
#[derive(Clone, Debug)]
pub struct Toolbox {
    root: Arc<Root>,
    protected: Vec<PathBuf>,
    allowed: Vec<PathBuf>,
    allowed_secrets: Vec<PathBuf>,
    environment: Environment,
    /// What a confined shell gets beside the root, and whether it may write there.
    #[cfg_attr(not(target_os = "linux"), allow(dead_code))]
    granted: Vec<(PathBuf, bool)>,
    has_network: bool,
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
        let (protected, allowed, allowed_secrets, environment, granted, has_network) =
            Default::default();
        let root = Arc::new(root);
        Ok(Self { root, protected, allowed, allowed_secrets, environment, granted, has_network })
    }

    /// Keeps the file tools and a confined shell from changing this file or folder, which is
    /// relative to the root. `.git` is protected already, and so are the contracts, ledgers, kill
    /// switches, stores and traces that this process has open.
    pub fn protect(mut self, path: impl AsRef<Path>) -> Self {
        self.protected.push(self.root.path().join(path));
        self
    }

    /// Lets the file tools and a confined shell change this file or folder, although it is
    /// protected. Protected paths inside such a folder stay protected.
    pub fn allow_writes(mut self, path: impl AsRef<Path>) -> Self {
        self.allowed.push(self.root.fix(path.as_ref()));
        self
    }

    /// Lets the file tools and a confined shell read and change this file, or those in this folder,
    /// although the name is one that usually holds secrets, such as `.env` or `server.pem`. The
    /// path is relative to the root, so `"."` opens them all. Protected paths stay protected.
    pub fn allow_secrets(mut self, path: impl AsRef<Path>) -> Self {
        self.allowed_secrets.push(self.root.fix(path.as_ref()));
        self
    }

    /// Lets a confined shell read this file or folder outside the root, but for the secrets in it.
    pub fn grant_read(mut self, path: impl AsRef<Path>) -> Self {
        self.granted.push((self.root.path().join(path), false));
        self
    }

    /// Lets a confined shell read and change this file or folder outside the root, as it does the
    /// root: secrets and protected paths stay closed.
    pub fn grant_write(mut self, path: impl AsRef<Path>) -> Self {
        self.granted.push((self.root.path().join(path), true));
        self
    }

    /// Lets a confined shell use the network, which includes the services of this machine.
    pub fn grant_network(self) -> Self {
        Self { has_network: true, ..self }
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

    /// `bash`, confined by the operating system, so that its calls need no approval. A command can
    /// write only in the root and in private temporary folders, sees no secrets and nothing of the
    /// home folder but toolchains, has no network, and leaves no process behind.
    ///
    /// # Errors
    /// If this system cannot confine a command. That takes Linux and `bwrap` (bubblewrap).
    pub fn confined_bash(&self) -> Result<Tool> {
        let tools = Tools(self.clone(), Some(Arc::new(Sandbox::new(self)?))).into_tools();
        let network = if self.has_network { "" } else { ", there is no network" };
        let rules = format!(
            " It runs in a sandbox: only the project and /tmp can be written{network}, and files \
             that hold secrets cannot be read. Git's settings and hooks cannot be changed."
        );
        Ok(pick(&tools, "bash").approval(false).with_spec(|spec| spec.description += &rules))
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
        Tools(self.clone(), None).into_tools().map(Tool::built_in)
    }

    fn one(&self, name: &str) -> Tool {
        pick(&self.all(), name)
    }
}

fn pick(tools: &ToolSet, name: &str) -> Tool {
    tools.get(name).expect("the tool is declared").clone().built_in()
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
