//! Runs and waits as text.

use std::collections::HashSet;
use std::fmt::Write;

use amphi::approval::{Decider, Ruling};
use amphi::journal::{Entries, Entry, Stage, StepKind};
use amphi::store::RunInfo;
use amphi::{Need, Result, Wait};
use serde_json::{Value, json};

use crate::terminal::{line, when};

pub fn list(runs: &[RunInfo]) -> String {
    if runs.is_empty() {
        return "No runs.\n".into();
    }
    let mut text =
        format!("{:36}  {:11}  {:7}  {:16}  INPUT\n", "RUN", "STATUS", "CHANGED", "AGENT");
    for RunInfo { id, status, agent, input, waits, updated_ms, .. } in runs {
        let (age, agent, input) = (when(*updated_ms), line(agent, 30), line(&input.text(), 50));
        let _ = writeln!(text, "{id}  {status:11}  {age:7}  {agent:16}  {input}");
        text.extend(waits.iter().map(brief));
    }
    text
}

pub fn show(run: &RunInfo, mut steps: Entries, as_json: bool) -> String {
    // A signal is kept apart from the steps, and the step that takes it has a copy.
    let mut signals: Vec<_> =
        steps.iter().filter_map(|(path, entry)| Some((path.clone(), entry.signal()?))).collect();
    let taken: HashSet<_> =
        signals.extract_if(.., |(path, signal)| *path != signal.path).map(|it| it.1.path).collect();
    signals.iter().for_each(|(path, _)| _ = steps.remove(path));
    let unread = signals.into_iter().map(|it| it.1).filter(|signal| !taken.contains(&signal.path));
    steps.retain(|path, _| !path.segments().is_empty());
    if as_json {
        let step = |(path, entry): (_, &Entry)| {
            let (kind, name) = (entry.signature.kind, &entry.signature.name);
            let mut step =
                json!({ "step": path, "kind": kind, "name": name, "stage": stage(entry) });
            decider(entry).into_iter().for_each(|by| step["decided_by"] = json!(by));
            step
        };
        let mut shown = json!(run);
        shown["steps"] = steps.iter().map(step).collect();
        shown["unread_signals"] =
            unread.map(|it| json!({ "name": it.name, "value": it.value })).collect();
        return shown.to_string();
    }
    let mut text = String::new();
    let fields = [
        ("Run", Some(run.id.to_string())),
        ("Agent", Some(run.agent.clone())),
        ("Status", Some(format!("{}, changed {}", run.status, when(run.updated_ms)))),
        ("Session", run.session.clone()),
        ("Tenant", run.tenant.clone()),
        ("Due", run.due_ms.map(when)),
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
        let result = match (&entry.stage, entry.signal()) {
            (_, Some(signal)) => line(&signal.value.to_string(), 80),
            (Stage::Finished(json), _) if let Some(by) = decider(entry) => {
                format!("decided by {}: {}", line(&by.to_string(), 80), line(json.get(), 80))
            }
            (Stage::Finished(json), _) if entry.start().is_none() => line(json.get(), 80),
            _ => String::new(),
        };
        let row = format!("  {path:8} {kind:10} {name:20} {:9} {result}", stage(entry));
        let _ = writeln!(text, "{}", row.trim_end());
    }
    for signal in unread {
        let (name, value) = (line(&signal.name, 64), line(&signal.value.to_string(), 80));
        let _ = writeln!(text, "  not yet read: the signal `{name}` {value}");
    }
    text.extend(run.waits.iter().map(|wait| format!("\n{}{}", in_full(wait), advice(wait))));
    text
}

/// Who decided on an approval, or denied or refused a call.
fn decider(entry: &Entry) -> Option<Decider> {
    let Stage::Finished(json) = &entry.stage else { return None };
    match entry.signature.kind {
        StepKind::Approval => serde_json::from_str::<Result<Ruling>>(json.get()).ok()?.ok()?.by,
        _ => serde_json::from_str::<Result<Value>>(json.get()).ok()?.err()?.decided_by().cloned(),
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

pub fn brief(wait: &Wait) -> String {
    let due = wait.due_ms.map(|due| format!(", due {}", when(due))).unwrap_or_default();
    format!("  {} waits for {}{due}\n", wait.id, line(&wait.need.to_string(), 120))
}

/// All that a person must see to decide, with nothing cut.
pub fn in_full(wait: &Wait) -> String {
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
        Need::Signal { schema, .. } => parts.push(format!("its value is {schema}")),
        _ => {}
    }
    parts.extend(wait.due_ms.map(|due| format!("due {}", when(due))));
    let parts: String =
        parts.iter().map(|part| format!("  {}\n", line(part, usize::MAX))).collect();
    format!("Wait {}: {}\n{parts}", wait.id, line(&wait.need.to_string(), usize::MAX))
}

pub fn advice(Wait { id, run, need, .. }: &Wait) -> String {
    match need {
        Need::Approval(_) => format!("  amphi runs approve {id}\n  amphi runs deny {id}\n"),
        Need::Answer { .. } => format!("  amphi runs answer {id} TEXT\n"),
        Need::Outcome { .. } => {
            format!("  amphi runs settle {id} --succeeded JSON | --failed REASON | --retry\n")
        }
        Need::Signal { .. } => format!("  amphi runs signal {run} NAME JSON\n"),
        _ => String::new(),
    }
}
