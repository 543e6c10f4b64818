//! Handing a think unit to a coding agent's command-line program.

mod bridge;
mod claude_code;
mod codex;
mod driver;
mod error;
mod output;

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::time::Duration;

use amphi_core::{Delegate, Error, Job, Result};
use amphi_toolbox::process::{Environment, Tree};
use bridge::Bridge;
pub use claude_code::{ClaudeCode, ClaudeCodeDriver, PermissionMode};
pub use codex::{Codex, CodexDriver, CodexTool, Sandbox};
pub use driver::{Driver, Launch, Report};
pub use error::{CliError, CliFailure};
use output::Output;

use crate::{misconfigured, quoted};

/// A coding agent's program, for `#[think(delegate = self.field)]`. [`Codex`] and [`ClaudeCode`]
/// are two; [`with_driver`](Self::with_driver) makes others.
///
/// Each delegation starts the program anew, with a temporary folder and a loopback MCP server that
/// leads to the agent's tools. All three are gone when it ends, however it ends.
#[derive(Clone, Debug)]
#[must_use]
pub struct Cli<D> {
    driver: D,
    binary: Option<PathBuf>,
    model: Option<String>,
    workdir: Option<PathBuf>,
    timeout: Duration,
    omits_images: bool,
    args: Arguments,
    environment: Environment,
}

/// They may hold keys, so `Debug` only counts them.
#[derive(Clone, Default)]
struct Arguments(Vec<OsString>);

impl std::fmt::Debug for Arguments {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} arguments", self.0.len())
    }
}

impl<D: Driver + Default> Default for Cli<D> {
    fn default() -> Self {
        Self::with_driver(D::default())
    }
}

impl<D: Driver> Cli<D> {
    /// The program that `driver` knows how to run.
    pub fn with_driver(driver: D) -> Self {
        let (binary, model, workdir, args, environment) = Default::default();
        let timeout = Duration::from_secs(600);
        Self { driver, binary, model, workdir, timeout, omits_images: false, args, environment }
    }

    /// The program to run. The default is the driver's name, looked up in `PATH`.
    pub fn binary(self, program: impl Into<PathBuf>) -> Self {
        Self { binary: Some(program.into()), ..self }
    }

    /// The model, by the program's own name for it. The default is the program's.
    pub fn model(self, name: impl Into<String>) -> Self {
        Self { model: Some(name.into()), ..self }
    }

    /// A folder to work in, such as a project, in place of the temporary one. It is not removed.
    pub fn workdir(self, folder: impl Into<PathBuf>) -> Self {
        Self { workdir: Some(folder.into()), ..self }
    }

    /// The longest that one delegation may take, waits for approval included. The default is ten
    /// minutes.
    pub fn timeout(self, limit: Duration) -> Self {
        Self { timeout: limit, ..self }
    }

    /// Delegates even if a message of the conversation has an image. The program gets text alone,
    /// so by default that is an error; with this, it is told that it cannot see the image.
    pub fn omit_images(self) -> Self {
        Self { omits_images: true, ..self }
    }

    /// Adds arguments after the driver's own. Other users of the machine can see them.
    pub fn args(mut self, args: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        self.args.0.extend(args.into_iter().map(Into::into));
        self
    }

    /// Sets a variable. Otherwise the program gets only `PATH`, `HOME` and the like, proxy
    /// settings and its own credentials.
    pub fn env(mut self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        self.environment.set(name, value);
        self
    }

    /// Passes one of this process's variables on.
    pub fn pass_env(mut self, name: impl Into<OsString>) -> Self {
        self.environment.pass(name);
        self
    }

    async fn delegate(&self, job: Job) -> Result<String> {
        if !self.omits_images && job.has_images() {
            return Err(misconfigured(format!(
                "the conversation has an image, which `{}` would not see: give this unit to a \
                 model, or call `omit_images()` if the task does not depend on it",
                self.driver.name()
            )));
        }
        // Declared first, so that it goes only after the processes that write to it.
        let folder = private_folder()?;
        let workdir = self.workdir.as_deref().unwrap_or(folder.path());
        if !workdir.is_dir() {
            return Err(misconfigured(format!("there is no folder `{}`", workdir.display())));
        }
        let mut bridge = Bridge::open(&job).await?;
        let mut launch = Launch::new(self, folder.path(), &bridge);
        self.driver.launch(&mut launch)?;

        let binary = self.binary.as_deref().unwrap_or(Path::new(self.driver.name()));
        // A relative path means one from here, and not from where the program starts.
        let is_path = binary.components().count() > 1;
        let mut command =
            launch.command(&if is_path { std::path::absolute(binary)? } else { binary.into() });
        command.args(&self.args.0).current_dir(workdir);
        let secrets = launch.environment;
        let fail = |failure, last_output: String| {
            let tidy = |text: &str| quoted(text, &secrets);
            let failure = match failure {
                CliFailure::Reported(why) => CliFailure::Reported(tidy(&why)),
                other => other,
            };
            let program = binary.display().to_string();
            Error::from(CliError { program, failure, last_output: tidy(&last_output) })
        };
        let (tree, pipes) = Tree::spawn(command)
            .map_err(|why| fail(CliFailure::NotStarted(why.kind()), String::new()))?;

        let (prompt, mut output) = (bridge.prompt(), Output::new(&self.driver));
        let (on_stdout, on_stderr) = output.sinks();
        let program = tree.run(pipes, prompt.as_bytes(), self.timeout, on_stdout, on_stderr);
        let ended = bridge.serve_during(program).await;
        let (report, last_output) = output.finish();
        job.spend(report.usage);
        match bridge.submitted {
            Some(answer) => Ok(answer),
            None => {
                conclude(&job, ended, report, self.timeout).map_err(|why| fail(why, last_output))
            }
        }
    }
}

fn conclude(
    job: &Job,
    ended: io::Result<Option<ExitStatus>>,
    report: Report,
    limit: Duration,
) -> Result<String, CliFailure> {
    let status = ended.map_err(|why| CliFailure::Reported(why.to_string()))?;
    let status = status.ok_or(CliFailure::TimedOut(limit))?;
    if let Some(why) = report.failure {
        return Err(CliFailure::Reported(why));
    }
    if !status.success() {
        return Err(CliFailure::Crashed(status));
    }
    let fits = |answer: &String| match job.output() {
        Some(format) => format.parse(answer).is_ok(),
        None => !answer.trim().is_empty(),
    };
    report.answer.filter(fits).ok_or(CliFailure::NoAnswer)
}

fn private_folder() -> Result<tempfile::TempDir> {
    let mut builder = tempfile::Builder::new();
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
    let made = builder.prefix("amphi-").tempdir();
    made.map_err(|why| Error::other(why).with_context("making a folder for a delegation"))
}

impl<D: Driver> Delegate for Cli<D> {
    fn name(&self) -> &str {
        self.driver.name()
    }

    async fn work(&self, job: Job) -> Result<String> {
        self.delegate(job).await
    }
}

/// A number of tokens in a program's output, kept small enough that sums cannot overflow.
fn count(value: &serde_json::Value) -> u64 {
    value.as_u64().unwrap_or(0).min(u32::MAX.into())
}
