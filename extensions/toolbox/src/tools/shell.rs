//! Running one command.

use std::sync::Arc;
use std::time::Duration;

use amphi_core::{Error, ErrorKind, Result, RunContext};

use super::sandbox::Sandbox;
use super::{Toolbox, about, mistake};
use crate::process::{Excerpt, Tree};

const MOST_MILLIS: u64 = 600_000;
/// Of each stream: half from its start, and half from its end, where a build says what failed.
const MOST_BYTES: usize = 30_000;
/// Debian's bash reads `.bashrc`, where keys live, whenever it takes its input for a socket.
pub const BASH_OPTIONS: [&str; 3] = ["--norc", "-c", "--"];

pub async fn run(
    toolbox: &Toolbox,
    sandbox: Option<&Arc<Sandbox>>,
    cx: &RunContext,
    line: &str,
    millis: u64,
    cwd: Option<&str>,
) -> Result<String> {
    let cwd = cwd.unwrap_or(".");
    let folder = toolbox.root.locate(cwd)?.absolute;
    if !folder.is_dir() {
        return Err(about(cwd)("there is no such folder"));
    }
    let (command, input, _lease) = match sandbox {
        Some(sandbox) => {
            let (command, input, lease) = sandbox.launch(cx, line, folder).await?;
            (command, input, Some(lease))
        }
        None => {
            let mut command = toolbox.environment.command("bash");
            command.args(BASH_OPTIONS).arg(line).current_dir(folder);
            (command, Vec::new(), None)
        }
    };
    let (tree, pipes) = Tree::spawn(command).map_err(about("bash"))?;

    let millis = millis.clamp(1, MOST_MILLIS);
    let [mut out, mut err] = [(); 2].map(|()| Excerpt::new(MOST_BYTES / 2, MOST_BYTES / 2));
    let limit = Duration::from_millis(millis);
    let ended =
        tree.run(pipes, &input, limit, |bytes| out.push(bytes), |bytes| err.push(bytes)).await;

    let (mut output, err) = (out.to_string(), err.to_string());
    if !err.is_empty() {
        let gap = if output.is_empty() || output.ends_with('\n') { "" } else { "\n" };
        output = format!("{output}{gap}[stderr]\n{err}");
    }
    if output.is_empty() {
        output = "[no output]".into();
    }
    let unknown = |how| Error::new(ErrorKind::OutcomeUnknown, format!("{how}\n{output}"));
    match ended {
        Ok(Some(status)) if status.success() => Ok(output),
        Ok(Some(status)) => Err(mistake(format!("the command failed ({status})\n{output}"))),
        Ok(None) => Err(unknown(format!("the command was killed after {millis} ms, part way"))),
        Err(error) => Err(unknown(format!("waiting for the command failed: {error}"))),
    }
}
