//! `amphi new`: a small project that runs and tests as written.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use amphi::{Error, Result};
use clap::ValueHint;

use crate::source::{Source, git_url};
use crate::template::{Contents, Template};
use crate::terminal;

/// Start a project that runs with no key: an agent, a workflow, a chat server or a worker
#[derive(clap::Args)]
#[command(after_help = "Examples:
  amphi new helper
  amphi new support --template chat
  amphi new triage --task 'Sort these tickets by urgency'
  amphi new helper --path ~/src/amphi

Without --git or --path, the project gets Amphi from where this program was built.")]
pub struct New {
    /// The project's folder. No file in it is ever overwritten
    #[arg(value_hint = ValueHint::DirPath)]
    dir: PathBuf,
    /// What to start from
    #[arg(long, short, value_enum, default_value_t)]
    template: Template,
    /// What the agent is asked to do. Only the template `agent` takes one
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true, value_parser = task)]
    task: Option<String>,
    /// Get Amphi from this git repository
    #[arg(long, value_name = "URL", value_parser = git_url, conflicts_with = "path")]
    git: Option<url::Url>,
    /// The commit or tag to take from --git
    #[arg(long, requires = "git", conflicts_with = "path")]
    rev: Option<String>,
    /// Get Amphi from this checkout
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    path: Option<PathBuf>,
}

const IGNORED: &str =
    "/target\n# Traces and the store hold prompts and results.\n/runs\n/amphi.db*\n";

fn task(text: &str) -> Result<String, &'static str> {
    if text.trim().is_empty() { Err("the task is blank") } else { Ok(text.to_owned()) }
}

impl New {
    pub fn run(self) -> Result<ExitCode> {
        let Self { dir, template, task, git, rev, path } = self;
        if task.is_some() && template != Template::Agent {
            let why = "--task goes only with --template agent\n";
            clap::Error::raw(clap::error::ErrorKind::ArgumentConflict, why).exit();
        }
        let source = match (git, path) {
            (Some(url), _) => Source::Git { url, rev },
            (_, Some(path)) => Source::checkout(&path)?,
            _ => Source::of_this_program()?,
        };
        let (name, source) = (package_name(&dir)?, source.to_toml()?);
        let task = task.as_deref().unwrap_or("How many words are in 'to be or not to be'?");
        let contents = template.contents();
        let mut files = vec![(dir.join("Cargo.toml"), manifest(&name, &source, &contents))];
        for (file, text) in contents.sources {
            // `Debug` writes any text as a Rust literal.
            let text = text.replace(r#""{task}""#, &format!("{task:?}"));
            files.push((dir.join("src").join(file), text));
        }

        if let Some((taken, _)) = files.iter().find(|(path, _)| exists(path)) {
            let why = format!("{} already exists, so nothing was written", taken.display());
            return Err(Error::other(why));
        }
        for (path, content) in files.iter().rev() {
            create(path, content)?;
        }
        if exists(&dir.join(".gitignore")) {
            terminal::note(&format!("Kept your .gitignore. Add these lines to it:\n{IGNORED}"));
        } else {
            create(&dir.join(".gitignore"), IGNORED)?;
        }

        terminal::print(&format!(
            "Created `{name}` in {}, with Amphi from {source}

In that folder:
{}

The model is scripted until you set AMPHI_MODEL.
",
            dir.display(),
            contents.commands
        ))?;
        Ok(ExitCode::SUCCESS)
    }
}

fn manifest(name: &str, source: &str, contents: &Contents) -> String {
    let Contents { features, dependencies, .. } = contents;
    let rust = env!("CARGO_PKG_RUST_VERSION");
    format!(
        r#"[package]
name = "{name}"
version = "0.1.0"
edition = "2024"
rust-version = "{rust}"

[dependencies]
amphi = {{ {source}, features = {features} }}
{dependencies}

# Remove this table to join a workspace in a folder above.
[workspace]
"#
    )
}

/// The folder's name, made into one that Cargo takes for a package and its program.
fn package_name(dir: &Path) -> Result<String> {
    const TAKEN: [&str; 8] =
        ["build", "deps", "examples", "incremental", "schemars", "serde", "tokio", "tower"];
    let dir = dir.canonicalize().or_else(|_| std::path::absolute(dir))?;
    let folder = dir.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let words = folder.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    let name = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-");
    let is_taken = TAKEN.contains(&&*name) || name.split(['-', '_']).next() == Some("amphi");
    Ok(match name.chars().next() {
        None => "my-agent".into(),
        Some(first) if is_taken || !first.is_ascii_alphabetic() => format!("my-{name}"),
        Some(_) => name,
    })
}

/// A link that leads nowhere counts too.
fn exists(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}

fn create(path: &Path, content: &str) -> Result<()> {
    let write = || -> io::Result<()> {
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        File::create_new(path)?.write_all(content.as_bytes())
    };
    write().map_err(|error| Error::from(error).with_context(path.display()))
}
