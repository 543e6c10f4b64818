//! A small coding agent for the current folder. It edits files and runs commands freely, in a shell
//! that is confined to the folder. That takes Linux and bubblewrap; with `--unconfined` it runs
//! anywhere, and asks before each command.
//!
//! ```sh
//! AMPHI_MODEL=anthropic:claude-sonnet-5-5 cargo run --example coder --features toolbox -- "Fix the failing test"
//! ```

use std::io::Write;
use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;

use amphi::ApprovalRequest;
use amphi::prelude::*;
use amphi::toolbox::Toolbox;

fn coder(model: impl Into<Model>, project: &Path, is_confined: bool) -> amphi::Result<Agent> {
    let toolbox = Toolbox::new(project)?;
    let bash = if is_confined { toolbox.confined_bash()? } else { toolbox.bash() };
    Ok(Agent::new(model)
        .system(
            "You are a careful programmer. Find the code that matters, read it, make the smallest \
             change that does the task, and check it. Then say briefly what you changed.",
        )
        .tools(toolbox.files())
        .tools(bash)
        .max_turns(50))
}

async fn ask_at_terminal(request: Arc<ApprovalRequest>) -> Decision {
    eprint!("\nAllow {} {}? [y/N] ", request.tool, printable(&request.arguments.to_string()));
    let line = tokio::task::spawn_blocking(|| std::io::stdin().lines().next()).await;
    match line {
        Ok(Some(Ok(line))) if ["y", "yes"].contains(&&*line.trim().to_lowercase()) => {
            Decision::approve()
        }
        _ => Decision::deny("the user said no"),
    }
}

/// A model's text must not steer the terminal.
fn printable(text: &str) -> String {
    text.replace(|c: char| c.is_control() && !matches!(c, '\n' | '\t'), " ")
}

fn show(event: &Event) {
    match event {
        Event::TextDelta { text, .. } => {
            let mut stdout = std::io::stdout();
            _ = write!(stdout, "{}", printable(text)).and_then(|()| stdout.flush());
        }
        Event::ToolStarted { call, .. } => {
            eprintln!("\n> {} {:.200}", call.name, printable(&call.arguments));
        }
        Event::ToolFailed { error, .. } => eprintln!("! {:.400}", printable(error.message())),
        _ => {}
    }
}

#[tokio::main]
async fn main() -> amphi::Result<ExitCode> {
    let mut words = std::env::args().skip(1).peekable();
    let is_confined = words.next_if_eq("--unconfined").is_none();
    let task = words.collect::<Vec<_>>().join(" ");
    if task.trim().is_empty() {
        eprintln!(
            "Usage: coder [--unconfined] TASK\nIt works in the current folder, with the model in AMPHI_MODEL."
        );
        return Ok(ExitCode::from(2));
    }
    let agent = match coder(amphi::model_from_env()?, Path::new("."), is_confined) {
        Ok(agent) => agent,
        Err(error) => {
            eprintln!("{error}\nWith --unconfined, it asks before each command instead.");
            return Ok(ExitCode::FAILURE);
        }
    };
    let outcome = agent.run(task).approver(ask_at_terminal).on_event(show).await?;
    eprintln!("\n[{} calls, {} tokens]", outcome.usage.tool_calls, outcome.usage.total());
    Ok(ExitCode::SUCCESS)
}

#[cfg(all(test, unix))]
mod tests {
    use amphi::testing::{Reply, ScriptedModel};
    use serde_json::json;

    use super::*;

    #[tokio::test]
    #[ignore = "needs bubblewrap: `.ci/run sandbox`"]
    async fn it_fixes_a_failing_check_without_asking() {
        assert_eq!(fix_a_failing_check(true).await, 0);
    }

    #[tokio::test]
    async fn unconfined_it_asks_before_each_command() {
        assert_eq!(fix_a_failing_check(false).await, 2);
    }

    /// Gives how often it asked.
    async fn fix_a_failing_check(is_confined: bool) -> usize {
        let project = tempfile::tempdir().unwrap();
        let (sum, check) = (project.path().join("sum.sh"), project.path().join("check.sh"));
        std::fs::write(&sum, "sum() { echo $(($1 - $2)); }\n").unwrap();
        std::fs::write(&check, ". ./sum.sh\n[ $(sum 2 3) = 5 ] && echo passed\n").unwrap();
        let run_check = || Reply::call("bash", json!({"command": "sh check.sh"}));
        let model = ScriptedModel::new([
            run_check(),
            Reply::call("grep", json!({"pattern": r"sum\(\)"})),
            Reply::call("read_file", json!({"file_path": "sum.sh"})),
            Reply::call(
                "edit_file",
                json!({"file_path": "sum.sh", "old_string": "-", "new_string": "+"}),
            ),
            run_check(),
            Reply::text("`sum` subtracted; now it adds."),
        ]);

        let run = coder(&model, project.path(), is_confined).unwrap().run("Make check.sh pass.");
        let (ask, asked) = std::sync::mpsc::channel();
        let approver =
            move |_| std::future::ready(ask.send(()).map(|()| Decision::approve()).unwrap());
        let outcome = run.approver(approver).await.unwrap();

        let results = outcome.messages.iter().flat_map(Message::tool_results);
        let results: Vec<_> = results.map(|result| result.text()).collect();
        assert!(results[0].contains("exit status: 1"), "{results:?}");
        assert_eq!((&*results[1], &*results[4]), ("sum.sh", "passed\n"));
        assert_eq!(std::fs::read_to_string(sum).unwrap(), "sum() { echo $(($1 + $2)); }\n");
        asked.try_iter().count()
    }
}
