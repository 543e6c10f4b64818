//! `amphi runs`: the durable runs in a store, and the answers that they wait for.

use std::fmt::Write;
use std::io::{self, IsTerminal};
use std::process::ExitCode;
use std::time::Duration;

use amphi::journal::{Entry, Stage};
use amphi::sqlite::{RunInfo, Store};
use amphi::{Error, Need, Resolution, Result, Wait};
use serde_json::{Value, json};

use crate::store::StoreFile;
use crate::terminal::{self, line};

/// List durable runs, and answer what they wait for
#[derive(clap::Args)]
#[command(after_help = "Examples:
  amphi runs list
  amphi runs show 7b0e
  amphi runs approve                  the one call that waits
  amphi runs deny 62b1 --reason 'Too much'
  amphi runs answer 62b1 'Next Tuesday'
  amphi runs settle 62b1 --succeeded '{\"receipt\": 17}'

An ID is a wait's or a run's, or its first four characters or more.
An answered run goes on when your program resumes it.")]
pub struct Runs {
    #[command(flatten)]
    store: StoreFile,
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the runs and what they wait for
    List {
        /// Leave out the runs that are done, failed or cancelled
        #[arg(long)]
        unfinished: bool,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Show one run, with its steps and its waits in full
    Show {
        /// The run [default: the latest]
        id: Option<String>,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Let a call go ahead
    Approve {
        /// The wait or its run [default: the only approval that waits]
        id: Option<String>,
        /// A value for a tool that asked from inside
        #[arg(long, value_name = "JSON", value_parser = read_json)]
        value: Option<Value>,
    },
    /// Stop a call
    Deny {
        /// The wait or its run [default: the only approval that waits]
        id: Option<String>,
        /// What the model is told
        #[arg(long, default_value = "a person said no")]
        reason: String,
    },
    /// Answer a question
    Answer {
        /// The wait or its run
        id: String,
        /// The answer
        #[arg(allow_hyphen_values = true)]
        text: String,
    },
    /// Say what became of a call whose outcome is unknown
    #[command(group = clap::ArgGroup::new("outcome").required(true))]
    Settle {
        /// The wait or its run
        id: String,
        /// It took effect, and its tool would have returned this: `null` if it returns nothing
        #[arg(long, group = "outcome", value_name = "JSON", value_parser = read_json)]
        succeeded: Option<Value>,
        /// It failed, for this reason
        #[arg(long, group = "outcome", value_name = "REASON")]
        failed: Option<String>,
        /// It had no effect, and may run again
        #[arg(long, group = "outcome")]
        retry: bool,
    },
    /// Delete runs that are done, failed or cancelled
    Prune {
        /// Only those that finished at least this many days ago
        #[arg(long, value_name = "DAYS")]
        older_than: u32,
    },
}

fn read_json(text: &str) -> Result<Value, String> {
    serde_json::from_str(text).map_err(|why| format!("{why}; text needs its quotes: '\"sent\"'"))
}

impl Runs {
    pub async fn run(self) -> Result<ExitCode> {
        let store = self.store.open()?;
        let as_json = matches!(
            self.action,
            Action::List { json: true, .. } | Action::Show { json: true, .. }
        );
        let text = match self.action {
            Action::List { unfinished, json } => {
                let runs =
                    if unfinished { store.unfinished().await? } else { store.runs().await? };
                if json { json!(runs).to_string() } else { list(&runs) }
            }
            Action::Show { id, json } => show(&store, id.as_deref(), json).await?,
            Action::Approve { id, value } => {
                resolve(&store, id.as_deref(), Resolution::Approve(value)).await?
            }
            Action::Deny { id, reason } => {
                resolve(&store, id.as_deref(), Resolution::Deny(reason)).await?
            }
            Action::Answer { id, text } => {
                resolve(&store, Some(&id), Resolution::Answer(text)).await?
            }
            Action::Settle { id, succeeded, failed, .. } => {
                let known = succeeded.map(Resolution::Succeeded).or(failed.map(Resolution::Failed));
                resolve(&store, Some(&id), known.unwrap_or(Resolution::Retry)).await?
            }
            Action::Prune { older_than } => {
                let count = store.prune(Duration::from_secs(86_400) * older_than).await?;
                format!("Runs deleted: {count}\n")
            }
        };
        if as_json { terminal::print_json(&text) } else { terminal::print(&text) }?;
        Ok(ExitCode::SUCCESS)
    }
}

fn list(runs: &[RunInfo]) -> String {
    if runs.is_empty() {
        return "No runs.\n".into();
    }
    let mut text =
        format!("{:36}  {:11}  {:7}  {:16}  INPUT\n", "RUN", "STATUS", "CHANGED", "AGENT");
    for RunInfo { id, status, agent, input, waits, updated_ms, .. } in runs {
        let (age, agent, input) = (ago(*updated_ms), line(agent, 30), line(&input.text(), 50));
        let _ = writeln!(text, "{id}  {status:11}  {age:7}  {agent:16}  {input}");
        text.extend(waits.iter().map(brief));
    }
    text
}

async fn show(store: &Store, id: Option<&str>, as_json: bool) -> Result<String> {
    let (mut runs, id) = (store.runs().await?, id.map(prefix).transpose()?);
    if let Some(id) = &id {
        runs.retain(|run| {
            run.id.to_string().starts_with(id) || run.waits.iter().any(|wait| names(id, wait))
        });
    }
    let run = match (&runs[..], id) {
        ([run], _) | ([.., run], None) => run,
        ([], None) => return Err(Error::other("the store has no runs")),
        ([], Some(id)) => return Err(Error::other(format!("no run or wait has the id `{id}`"))),
        _ => return Err(Error::other(format!("several runs have such an id:\n{}", list(&runs)))),
    };
    let mut steps = store.steps(run.id).await?;
    steps.retain(|path, _| !path.segments().is_empty());
    if as_json {
        let step = |(path, entry): (_, &Entry)| {
            let (kind, name) = (entry.signature.kind, &entry.signature.name);
            json!({ "step": path, "kind": kind, "name": name, "stage": stage(entry) })
        };
        let mut shown = json!(run);
        shown["steps"] = steps.iter().map(step).collect();
        return Ok(shown.to_string());
    }
    let mut text = String::new();
    let fields = [
        ("Run", Some(run.id.to_string())),
        ("Agent", Some(run.agent.clone())),
        ("Status", Some(format!("{}, changed {}", run.status, ago(run.updated_ms)))),
        ("Session", run.session.clone()),
        ("Input", Some(run.input.text().into())),
        ("Ending", run.detail.clone()),
    ];
    for (label, value) in fields.iter().filter_map(|(label, value)| Some((label, value.as_ref()?)))
    {
        let _ = writeln!(text, "{label:8} {}", line(value, 2000));
    }
    text.push('\n');
    for (path, entry) in &steps {
        let (kind, name) = (format!("{:?}", entry.signature.kind), line(&entry.signature.name, 64));
        let result = match &entry.stage {
            Stage::Finished(json) if entry.start().is_none() => line(json.get(), 80),
            _ => String::new(),
        };
        let row = format!("  {path:8} {kind:10} {name:20} {:9} {result}", stage(entry));
        let _ = writeln!(text, "{}", row.trim_end());
    }
    text.extend(run.waits.iter().map(|wait| format!("\n{}{}", in_full(wait), advice(wait))));
    Ok(text)
}

async fn resolve(store: &Store, id: Option<&str>, resolution: Resolution) -> Result<String> {
    let (sort, verb, done) = match resolution {
        Resolution::Approve(_) => ("approval", "Approve", "Approved"),
        Resolution::Deny(_) => ("approval", "Deny", "Denied"),
        Resolution::Answer(_) => ("question", "Answer", "Answered"),
        _ => ("unknown outcome", "Settle", "Settled"),
    };
    let id = id.map(prefix).transpose()?;
    let waits = match &id {
        // A failed or cancelled run can be resumed too, so its waits count if they are named.
        Some(id) => {
            let all = store.runs().await?.into_iter().flat_map(|run| run.waits);
            all.filter(|wait| names(id, wait)).collect()
        }
        None => store.waits().await?,
    };
    let (fitting, others): (Vec<_>, Vec<_>) = waits.iter().partition(|wait| sort_of(wait) == sort);
    let under = id.as_ref().map(|id| format!(" under `{id}`")).unwrap_or_default();
    let wait = match fitting[..] {
        [wait] => wait,
        [] => {
            let others = others.iter().map(|wait| format!("\n{}{}", brief(wait), advice(wait)));
            let others: String = others.take(10).collect();
            return Err(Error::other(format!("no {sort} waits{under}{}", others.trim_end())));
        }
        _ => {
            let listed: String = fitting.into_iter().map(brief).collect();
            let why =
                format!("more than one {sort} waits{under}; name one:\n{}", listed.trim_end());
            return Err(Error::other(why));
        }
    };
    // Without the wait's own id, the person may be thinking of another call than this one.
    let asks = id.as_ref().is_none_or(|id| !wait.id.starts_with(id)) && io::stdin().is_terminal();
    if asks {
        terminal::note(&format!("{}{verb}? [y/N] ", in_full(wait)));
        let said = io::stdin().lines().next().transpose()?.unwrap_or_default().to_lowercase();
        if !matches!(said.trim(), "y" | "yes") {
            return Err(Error::other("nothing was changed"));
        }
    }
    let wait = store.resolve(&wait.id, resolution).await?;
    let shown = if asks { String::new() } else { in_full(&wait) };
    Ok(format!("{shown}{done}. The run goes on when your program resumes it.\n"))
}

fn prefix(id: &str) -> Result<String> {
    match id.trim().to_lowercase() {
        id if id.len() < 4 => Err(Error::other("an id needs at least its first four characters")),
        id => Ok(id),
    }
}

fn names(prefix: &str, wait: &Wait) -> bool {
    wait.id.starts_with(prefix) || wait.run.to_string().starts_with(prefix)
}

fn sort_of(wait: &Wait) -> &'static str {
    match wait.need {
        Need::Approval(_) => "approval",
        Need::Answer { .. } => "question",
        _ => "unknown outcome",
    }
}

fn stage(entry: &Entry) -> &'static str {
    match &entry.stage {
        Stage::Finished(json) if json.get().starts_with(r#"{"Err""#) => "failed",
        Stage::Finished(_) => "finished",
        Stage::Waiting(_) => "waiting",
        Stage::Withdrawn => "to retry",
        Stage::Begun => "begun",
        _ => "open",
    }
}

fn brief(wait: &Wait) -> String {
    format!("  {} waits for {}\n", wait.id, line(&wait.need.to_string(), 120))
}

/// All that a person must see to decide, with nothing cut.
fn in_full(wait: &Wait) -> String {
    let mut parts = vec![format!("run {}, step {}", wait.run, wait.step)];
    match &wait.need {
        Need::Approval(call) => {
            parts.push(format!("because {}", call.question.reason));
            parts.extend(
                Some(&call.question.data).filter(|data| !data.is_null()).map(Value::to_string),
            );
        }
        Need::Outcome { idempotency_key, result_schema, .. } => {
            parts.push(format!("idempotency key {idempotency_key}"));
            parts.extend(result_schema.iter().map(|schema| format!("it returns {schema}")));
        }
        _ => {}
    }
    let parts: String =
        parts.iter().map(|part| format!("  {}\n", line(part, usize::MAX))).collect();
    format!("Wait {}: {}\n{parts}", wait.id, line(&wait.need.to_string(), usize::MAX))
}

fn advice(Wait { id, need, .. }: &Wait) -> String {
    match need {
        Need::Approval(_) => format!("  amphi runs approve {id}\n  amphi runs deny {id}\n"),
        Need::Answer { .. } => format!("  amphi runs answer {id} TEXT\n"),
        _ => format!("  amphi runs settle {id} --succeeded JSON | --failed REASON | --retry\n"),
    }
}

fn ago(then_ms: u64) -> String {
    match amphi::platform::unix_millis().saturating_sub(then_ms) / 1000 {
        seconds @ ..60 => format!("{seconds}s ago"),
        seconds @ ..3600 => format!("{}m ago", seconds / 60),
        seconds @ ..86_400 => format!("{}h ago", seconds / 3600),
        seconds => format!("{}d ago", seconds / 86_400),
    }
}
