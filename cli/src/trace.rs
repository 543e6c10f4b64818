//! `amphi trace`: a recorded run, as a tree, a page or JSON, and the list of recent runs.

use std::fmt::Write as _;
use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use amphi::trace::Trace as Recorded;
use amphi::{Error, Result};
use anstream::{AutoStream, ColorChoice};
use clap::ValueHint;
use serde_json::json;

use crate::terminal::{self, line, when};

/// Show what a recorded run did
#[derive(clap::Args)]
#[command(after_help = "Examples:
  amphi trace                 the latest run under ./runs
  amphi trace --list          recent runs, with their status, time and cost
  amphi trace 7b0e --full     one run, with nothing shortened
  amphi trace 7b0e --step 4   one step, with all that its model was sent
  amphi trace --html          a page to open in a browser
  amphi trace --json | jq '.attempts[].steps[] | select(.error)'

A run's id is its first four characters or more, or the text that it was made from. DIR/ID names a
run in another work directory.")]
pub struct Trace {
    /// A run's id, a trace file, a run's folder, or a work directory for its latest run
    #[arg(default_value = ".", value_name = "RUN", value_hint = ValueHint::AnyPath)]
    path: PathBuf,
    /// List the work directory's recent runs
    #[arg(long, conflicts_with_all = ["html", "full", "step"])]
    list: bool,
    /// The most runs to list [default: 20]
    #[arg(long, value_name = "N", requires = "list")]
    limit: Option<usize>,
    /// Write a self-contained page [default: trace.html]
    #[arg(long, value_name = "FILE", group = "form", value_hint = ValueHint::FilePath)]
    #[arg(num_args = 0..=1, default_missing_value = "trace.html")]
    html: Option<PathBuf>,
    /// Print JSON
    #[arg(long, group = "form")]
    json: bool,
    /// Print inputs and results whole, with what each request adds, reasoning, progress and hooks
    #[arg(long, group = "form")]
    full: bool,
    /// Print the step at this position, such as 2.0, with its whole request
    #[arg(long, group = "form", value_name = "POSITION")]
    step: Option<String>,
}

impl Trace {
    pub fn run(self) -> Result<ExitCode> {
        if self.list {
            return self.list().map(|()| ExitCode::SUCCESS);
        }
        // So that `amphi trace --html runs/ID/trace.json` cannot cost anyone their trace.
        if let Some(page) = self.html.as_ref().filter(|page| page.exists() && !is_replaceable(page))
        {
            return Err(Error::other(format!(
                "{} exists and is not a trace's page; the order is `amphi trace RUN --html FILE`",
                page.display()
            )));
        }
        let trace = find(&self.path)?;
        if let Some(page) = self.html {
            trace.write_html(&page)?;
            terminal::print(&format!("{}\n", page.display()))?;
        } else if self.json {
            terminal::print_json(&serde_json::to_string(&trace)?)?;
        } else {
            let color = AutoStream::choice(&io::stdout()) != ColorChoice::Never;
            let mut tree = trace.tree().full(self.full).color(color);
            if let Some(path) = &self.step {
                if !trace.steps().any(|step| step.path == *path) {
                    return Err(Error::other(format!("run {} has no step {path}", trace.run_id)));
                }
                tree = tree.step(path);
            }
            let mut out = BufWriter::new(io::stdout().lock());
            write!(out, "{tree}")?;
            out.flush()?;
        }
        Ok(ExitCode::SUCCESS)
    }

    fn list(&self) -> Result<()> {
        let folders = Recorded::list(&self.path)?.into_iter().take(self.limit.unwrap_or(20));
        // One damaged trace must not hide the others.
        let warn = |error| terminal::note(&format!("warning: {error}\n"));
        let runs: Vec<_> =
            folders.filter_map(|run| Recorded::read(run).map_err(warn).ok()).map(Row::of).collect();
        if self.json {
            let runs: Vec<_> = runs.iter().map(Row::json).collect();
            return Ok(terminal::print_json(&json!(runs).to_string())?);
        }
        Ok(terminal::print(&table(&runs))?)
    }
}

/// The run at `path` or, if there is no such file, the one whose id it is or ends with.
fn find(path: &Path) -> Result<Recorded> {
    if path.exists() {
        return Recorded::read(path);
    }
    match path.parent().filter(|folder| folder.is_dir()).zip(path.file_name()) {
        Some((folder, id)) => Recorded::find(folder, &id.to_string_lossy()),
        None => Recorded::find(".", &path.to_string_lossy()),
    }
    .map_err(|error| error.with_context(format_args!("{}: no such file", path.display())))
}

/// What the list shows of a run.
struct Row {
    id: amphi::RunId,
    status: amphi::trace::Status,
    started_ms: u64,
    duration_ms: u64,
    usage: amphi::Usage,
    agent: String,
    input: String,
}

impl Row {
    fn of(trace: Recorded) -> Self {
        let first = trace.attempts.iter().find(|attempt| !attempt.is_turned_away);
        let run = first.and_then(|first| first.steps.first()).cloned().unwrap_or_default();
        Self {
            id: trace.run_id,
            status: trace.status(),
            started_ms: first.map_or(0, |first| first.started_ms),
            duration_ms: trace.duration_ms(),
            usage: trace.usage(),
            agent: run.name,
            input: run.input,
        }
    }

    fn json(&self) -> serde_json::Value {
        let Self { id, status, started_ms, duration_ms, usage, agent, input } = self;
        json!({
            "run_id": id, "status": status, "started_ms": started_ms, "duration_ms": duration_ms,
            "usage": usage, "cost": usage.cost(), "agent": agent, "input": input,
        })
    }
}

fn table(runs: &[Row]) -> String {
    if runs.is_empty() {
        return "No runs.\n".into();
    }
    let mut text = format!(
        "{:36}  {:10}  {:7}  {:>8}  {:>9}  {:>9}  {:16}  INPUT\n",
        "RUN", "STATUS", "BEGAN", "TIME", "TOKENS", "COST", "AGENT"
    );
    for Row { id, status, started_ms, duration_ms, usage, agent, input } in runs {
        let (began, tokens) = (when(*started_ms), usage.total());
        let time = format!("{:.2} s", *duration_ms as f64 / 1000.0);
        let cost = match usage.cost() {
            Some(dollars) => format!("${dollars:.4}"),
            None if usage.model_calls == 0 && tokens == 0 => "-".into(),
            None => "unknown".into(),
        };
        let (agent, input) = (line(agent, 30), line(input, 40));
        let _ = writeln!(
            text,
            "{id}  {status:10}  {began:7}  {time:>8}  {tokens:>9}  {cost:>9}  {agent:16}  {input}"
        );
    }
    text
}

/// Whether writing over `path` loses nothing but an earlier page.
fn is_replaceable(path: &Path) -> bool {
    if !path.is_file() {
        return !path.is_dir();
    }
    let mut start = Vec::new();
    let read = File::open(path).and_then(|file| file.take(1024).read_to_end(&mut start));
    let has_title = String::from_utf8_lossy(&start).contains("<title>Amphi trace</title>");
    read.is_ok_and(|length| length == 0 || (start.starts_with(b"<!doctype html>") && has_title))
}
