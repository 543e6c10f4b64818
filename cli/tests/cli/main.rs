//! The `amphi` program, run as a user runs it.

mod ask;
mod doctor;
mod embed;
mod new;
mod recipes;
mod runs;
mod server;
mod trace;

use std::path::Path;
use std::process::{Command, Output};

fn amphi(dir: impl AsRef<Path>, arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_amphi"));
    command.current_dir(dir).args(arguments);
    for variable in ["NO_COLOR", "CLICOLOR", "CLICOLOR_FORCE"] {
        command.env_remove(variable);
    }
    command
}

/// Checks the exit code, and gives standard output after a success or standard error after a failure.
#[track_caller]
fn exits(code: i32, command: &mut Command) -> String {
    let Output { status, stdout, stderr } = command.output().unwrap();
    let [stdout, stderr] = [stdout, stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert_eq!(status.code(), Some(code), "{stdout}{stderr}");
    if code == 0 { stdout } else { stderr }
}

#[track_caller]
fn assert_has(text: impl AsRef<str>, part: &str) {
    assert!(text.as_ref().contains(part), "{part:?} is not in {}", text.as_ref());
}

#[test]
fn every_command_has_examples_and_completes() {
    let help = exits(0, &mut amphi(".", &["--help"]));
    let listed = help.split_once("Commands:\n").unwrap().1.split("\n\n").next().unwrap();
    let commands = listed.lines().filter_map(|line| line.split_whitespace().next());
    let commands: Vec<_> = commands.filter(|&name| name != "help").collect();
    assert!(commands.contains(&"trace"), "{help}");
    for command in commands {
        assert_has(exits(0, &mut amphi(".", &[command, "--help"])), "Examples:\n");
        for shell in ["bash", "zsh", "fish", "powershell", "elvish"] {
            assert_has(exits(0, &mut amphi(".", &["completions", shell])), command);
        }
    }
}

#[test]
fn wrong_usage_exits_with_2() {
    assert_has(exits(2, &mut amphi(".", &[])), "Usage: amphi");
    assert_has(exits(2, &mut amphi(".", &["trce"])), "'trace'");
    assert_has(exits(2, &mut amphi(".", &["trace", "--json", "--html"])), "cannot be used with");
}

#[tokio::test]
async fn a_closed_pipe_ends_a_command_quietly() {
    let dir = trace::recorded().await;
    for arguments in [&["trace"][..], &["trace", "--json"], &["completions", "bash"], &["--help"]] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let ended = amphi(&dir, arguments).stdout(writer).output().unwrap();
        assert_eq!((ended.status.code(), ended.stderr), (Some(0), Vec::new()), "{arguments:?}");
    }
}
