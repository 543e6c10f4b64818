//! `amphi runs`: the durable runs in a store, and the answers that they wait for.

mod answer;
mod find;
mod view;

use std::process::ExitCode;
use std::time::Duration;

use amphi::approval::Decider;
use amphi::store::{RunFilter, Status, Store};
use amphi::{Decision, Error, Resolution, Result};
use serde_json::{Value, json};

use self::answer::{GOES_ON, resolve};
use crate::store::{Location, with_store};
use crate::terminal::{self, line};

/// List durable runs, and answer what they wait for
#[derive(clap::Args)]
#[command(after_help = "Examples:
  amphi runs list
  amphi runs show 7b0e
  amphi runs approve                  the one call that waits
  amphi runs deny 62b1 --reason 'Too much' --by ann
  amphi runs answer 62b1 'Next Tuesday'
  amphi runs settle 62b1 --succeeded '{\"receipt\": 17}'
  amphi runs signal order-42 paid 4999
  amphi runs list --status parked --store postgres://app@localhost/app

An ID is a wait's or a run's, its first four characters or more, or the text that the run's id was
made from. An answered run goes on when a worker takes it, or your program resumes it.")]
pub struct Runs {
    #[command(flatten)]
    store: Location,
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the runs and what they wait for
    List {
        #[command(flatten)]
        filter: Filter,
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
        #[command(flatten)]
        by: By,
    },
    /// Stop a call
    Deny {
        /// The wait or its run [default: the only approval that waits]
        id: Option<String>,
        /// What the model is told
        #[arg(long, default_value = "a person said no")]
        reason: String,
        #[command(flatten)]
        by: By,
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
    /// Send a run a signal, which is kept until its workflow asks for it
    Signal {
        /// The run
        id: String,
        /// The signal's name
        name: String,
        /// What it carries
        #[arg(value_name = "JSON", value_parser = read_json, default_value = "null")]
        #[arg(allow_negative_numbers = true)]
        value: Value,
    },
    /// Cancel a run for good, in whichever process it is
    Cancel {
        /// The run
        id: String,
        /// Why, for the record
        #[arg(long, default_value = "a person cancelled it")]
        reason: String,
    },
    /// Have a worker try a run now that has failed, is parked or is retrying
    Retry {
        /// The run
        id: String,
    },
    /// Delete runs that are done, failed or cancelled
    Prune {
        /// Only those that finished at least this many days ago
        #[arg(long, value_name = "DAYS")]
        older_than: u32,
    },
}

#[derive(clap::Args)]
struct Filter {
    /// Leave out the runs that are done, failed or cancelled
    #[arg(long)]
    unfinished: bool,
    /// Only this agent's
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
    /// Only those on this session
    #[arg(long, value_name = "ID")]
    session: Option<String>,
    /// Only this tenant's
    #[arg(long, value_name = "ID")]
    tenant: Option<String>,
    /// Only those that stand so, such as waiting, parked or failed
    #[arg(long, value_parser = read_status)]
    status: Option<Status>,
    /// At most this many, oldest first
    #[arg(long, value_name = "COUNT")]
    limit: Option<usize>,
    /// Only those after the run of this number: the next page
    #[arg(long, value_name = "NUMBER")]
    after: Option<u64>,
}

impl From<Filter> for RunFilter {
    fn from(Filter { unfinished, agent, session, tenant, status, limit, after }: Filter) -> Self {
        let mut it = Self::default();
        (it.only_unfinished, it.agent, it.session, it.tenant) =
            (unfinished, agent, session, tenant);
        (it.status, it.limit, it.after) = (status, limit, after);
        it
    }
}

fn read_status(text: &str) -> serde_json::Result<Status> {
    serde_json::from_value(text.to_lowercase().into())
}

fn read_json(text: &str) -> Result<Value, String> {
    serde_json::from_str(text).map_err(|why| format!("{why}; text needs its quotes: '\"sent\"'"))
}

#[derive(clap::Args)]
struct By {
    /// Who decides, for the journal and the trace
    #[arg(long, value_name = "NAME", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    by: Option<String>,
}

impl By {
    fn sign(self, decision: Decision) -> Resolution {
        decision.by(self.by.map_or(Decider::Command, Decider::Person)).into()
    }
}

impl Runs {
    pub async fn run(self) -> Result<ExitCode> {
        with_store!(self.store, |store| self.action.run(store).await)
    }
}

impl Action {
    async fn run(self, store: impl Store) -> Result<ExitCode> {
        let as_json = matches!(self, Self::List { json: true, .. } | Self::Show { json: true, .. });
        let text = match self {
            Self::List { filter, json } => {
                let (limit, runs) = (filter.limit, store.list_runs(filter.into()).await?);
                match runs.last().filter(|_| Some(runs.len()) == limit) {
                    _ if json => json!(runs).to_string(),
                    Some(last) => format!(
                        "{}For the next page, add --after {}\n",
                        view::list(&runs),
                        last.number
                    ),
                    None => view::list(&runs),
                }
            }
            Self::Show { id, json } => {
                let run = find::run(&store, id.as_deref()).await?;
                view::show(&run, store.steps_of(run.id).await?, json)
            }
            Self::Approve { id, value, by } => {
                resolve(&store, id.as_deref(), by.sign(Decision::Approve { value })).await?
            }
            Self::Deny { id, reason, by } => {
                resolve(&store, id.as_deref(), by.sign(Decision::deny(reason))).await?
            }
            Self::Answer { id, text } => {
                resolve(&store, Some(&id), Resolution::Answer(text)).await?
            }
            Self::Settle { id, succeeded, failed, .. } => {
                let known = succeeded.map(Resolution::Succeeded).or(failed.map(Resolution::Failed));
                resolve(&store, Some(&id), known.unwrap_or(Resolution::Retry)).await?
            }
            Self::Signal { id, name, value } => {
                let run = find::run(&store, Some(&id)).await?;
                store.signal_run(run.id, &name, value).await?;
                format!("Sent `{}` to run {}. {GOES_ON}\n", line(&name, 256), run.id)
            }
            Self::Cancel { id, reason } => {
                let run = find::run(&store, Some(&id)).await?;
                if !store.cancel_run(run.id, &reason).await? {
                    return Err(Error::other(format!("run {} has already ended", run.id)));
                }
                format!("Cancelled run {}.\n", run.id)
            }
            Self::Retry { id } => {
                let run = find::run(&store, Some(&id)).await?;
                if !store.retry_run(run.id).await? {
                    let why =
                        format!("run {} is {}, so there is nothing to retry", run.id, run.status);
                    return Err(Error::other(why));
                }
                format!("Run {} is due. {GOES_ON}\n", run.id)
            }
            Self::Prune { older_than } => {
                let count = store.prune_runs(Duration::from_secs(86_400) * older_than).await?;
                format!("Runs deleted: {count}\n")
            }
        };
        if as_json { terminal::print_json(&text) } else { terminal::print(&text) }?;
        Ok(ExitCode::SUCCESS)
    }
}
