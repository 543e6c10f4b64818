//! `amphi doctor`: trying what a model and its server can do.

mod checks;

use std::io::{IsTerminal, stdin};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use amphi::{Result, Usage};
use clap::ValueEnum;
use serde_json::{Value, json};

use crate::model::ModelOptions;
use crate::terminal;
use checks::{Check, Finding, Patient, Status};

const MOST_DETAIL_CHARS: usize = 300;

/// Try what a model and its server can do, and print a table
#[derive(clap::Args)]
#[command(after_help = "Examples:
  amphi doctor --model anthropic:claude-sonnet-5-5
  amphi doctor --model openai-chat:qwen3 --base-url http://localhost:8000/v1 --record report.jsonl

A result is `ok`, `no` if the model did not manage it, `error` if a request failed, `unknown` or
`skipped`. The exit code is 1 after any `error`, or if the model gave no text at all.")]
pub struct Doctor {
    #[command(flatten)]
    model: ModelOptions,
    /// Run only these checks
    #[arg(long, value_name = "CHECK", value_delimiter = ',')]
    only: Vec<Check>,
    /// The most seconds for one check
    #[arg(long, value_name = "SECONDS", default_value_t = 60, value_parser = clap::value_parser!(u64).range(1..=86_400))]
    timeout: u64,
    /// Save the requests and replies, without keys, for a bug report
    #[arg(long, value_name = "FILE")]
    record: Option<PathBuf>,
    /// Answer from such a file, and send nothing
    #[arg(long, value_name = "FILE", conflicts_with = "record")]
    replay: Option<PathBuf>,
    /// Say what it would spend, and stop
    #[arg(long)]
    dry_run: bool,
    /// Start without asking, at a terminal too
    #[arg(long, short)]
    yes: bool,
    /// Print the results as one JSON object
    #[arg(long)]
    json: bool,
}

impl Doctor {
    pub async fn run(self) -> Result<ExitCode> {
        let mut model = self.model.builder().max_retries(1);
        model = self.record.iter().fold(model, |model, path| model.record(path));
        model = self.replay.iter().fold(model, |model, path| model.replay(path));
        let (profile, limit) = (model.resolved_profile()?, Duration::from_secs(self.timeout));
        let is_chosen = |check: &&Check| self.only.is_empty() || self.only.contains(check);
        let checks: Vec<_> = Check::value_variants().iter().filter(is_chosen).copied().collect();

        let most = checks.iter().fold(Usage::default(), |mut sum, check| {
            sum += check.most_spent(&profile);
            sum
        });
        if self.replay.is_none() {
            terminal::note(&format!(
                "This makes up to {} requests, retries aside, for about {} tokens in and at most {} \
                 out. It usually takes far fewer.\n",
                most.model_calls, most.input, most.output
            ));
        }
        if self.dry_run {
            return Ok(ExitCode::SUCCESS);
        }
        let patient = Patient::new(model.build()?, profile, limit);
        if !self.yes && self.replay.is_none() && stdin().is_terminal() && !is_confirmed()? {
            return Ok(ExitCode::FAILURE);
        }

        let (mut findings, mut is_reachable) = (Vec::new(), true);
        self.show(&row("CHECK", "RESULT", "TIME", "DETAIL"))?;
        for check in checks {
            let start = Instant::now();
            let finding = match is_reachable {
                true => patient.examine(check).await,
                false => Finding::new(Status::Skipped, "the first request failed"),
            };
            is_reachable &= !(check == Check::Text && finding.status == Status::Error);
            let seconds = start.elapsed().as_secs_f64();
            let detail = terminal::line(&finding.detail, MOST_DETAIL_CHARS);
            self.show(&row(
                &check.name(),
                finding.status.name(),
                &format!("{seconds:.1}s"),
                &detail,
            ))?;
            findings.push((check, finding, seconds));
        }
        self.conclude(&patient, &findings)?;
        let is_bad = |(check, finding, _): &(Check, Finding, f64)| {
            finding.status == Status::Error || (*check, finding.status) == (Check::Text, Status::No)
        };
        Ok(if findings.iter().any(is_bad) { ExitCode::FAILURE } else { ExitCode::SUCCESS })
    }

    fn show(&self, text: &str) -> Result<()> {
        Ok(terminal::print(if self.json { "" } else { text })?)
    }

    fn conclude(&self, patient: &Patient, findings: &[(Check, Finding, f64)]) -> Result<()> {
        let (Usage { input, output, model_calls, .. }, retries) = patient.seen();
        if self.json {
            let check = |(check, Finding { status, detail }, seconds): &(Check, Finding, f64)| json!({"check": check.name(), "result": status.name(), "detail": detail, "seconds": seconds});
            let report = json!({
                "model": patient.model.name(),
                "profile": patient.profile.to_string(),
                "checks": findings.iter().map(check).collect::<Value>(),
                "retries": retries,
                "usage": {"input": input, "output": output, "replies": model_calls},
            });
            terminal::print_json(&report.to_string())?;
        }
        self.show("\n")?;
        for retry in &retries {
            self.show(&format!("Sent again: {}\n", terminal::line(retry, MOST_DETAIL_CHARS)))?;
        }
        self.show(&format!("Spent: {model_calls} replies, {input} tokens in, {output} out\n"))?;
        if let Some(path) = self.record.as_ref().filter(|path| path.exists()) {
            terminal::note(&format!("The recording is in {}\n", path.display()));
        }
        Ok(())
    }
}

fn row(check: &str, result: &str, time: &str, detail: &str) -> String {
    format!("{check:<10} {result:<8} {time:>6}  {detail}\n")
}

fn is_confirmed() -> Result<bool> {
    terminal::note("Start? [Y/n] ");
    let mut answer = String::new();
    let is_answered = stdin().read_line(&mut answer)? > 0;
    Ok(is_answered && ["", "y", "yes"].contains(&answer.trim().to_lowercase().as_str()))
}
