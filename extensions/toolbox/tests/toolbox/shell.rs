use std::time::Duration;

use amphi_core::testing::ScriptedModel;
use amphi_core::{Agent, Decision, ErrorKind, ToolCall};
use amphi_toolbox::Toolbox;
use serde_json::json;

use crate::{Project, fails_with};

#[tokio::test]
async fn a_command_needs_approval_by_default() {
    let project = Project::new();
    let agent =
        Agent::new(ScriptedModel::default()).tools(Toolbox::new(project.path("")).unwrap().bash());
    let touch = || agent.call(ToolCall::new("bash", json!({"command": "touch made"})));

    assert_eq!(touch().await.unwrap_err().kind(), ErrorKind::Denied);
    assert!(!project.path("made").exists());
    touch().approver(|_| async { Decision::approve() }).await.unwrap();
    assert!(project.path("made").exists());
}

#[tokio::test]
async fn both_streams_and_the_status_come_back() {
    let project = Project::new();
    project.put("sub/file", "");
    let bash = |command: &str| project.call("bash", json!({"command": command, "cwd": "sub"}));

    assert_eq!(bash("ls; echo careful >&2").await.unwrap(), "file\n[stderr]\ncareful\n");
    assert_eq!(bash("cat").await.unwrap(), "[no output]");
    assert_eq!(bash(r"printf 'a\xff'").await.unwrap(), "a\u{fffd}");
    fails_with(
        bash("echo out; echo err >&2; exit 3").await,
        "(exit status: 3)\nout\n[stderr]\nerr",
    );
    fails_with(bash("echo \0").await, "nul byte");
}

#[tokio::test]
async fn only_listed_variables_are_inherited() {
    // Cargo sets both for a test.
    let project = Project::with(|toolbox| toolbox.env("GIVEN", "yes").pass_env("CARGO_PKG_NAME"));
    assert!(std::env::var_os("CARGO_MANIFEST_DIR").is_some());
    let command = "echo $GIVEN $CARGO_PKG_NAME ${CARGO_MANIFEST_DIR-unset}";
    let output = project.call("bash", json!({"command": command})).await.unwrap();
    assert_eq!(output, "yes amphi-toolbox unset\n");
    assert!(!format!("{:?}", Toolbox::new(".").unwrap().env("KEY", "hunter2")).contains("hunter2"));
}

#[tokio::test]
async fn long_output_keeps_its_start_and_its_end() {
    let command = "echo first; head -c 50000000 /dev/zero | tr '\\0' x; echo last";
    let output = Project::new().call("bash", json!({"command": command})).await.unwrap();
    assert!(output.starts_with("first\nxxx") && output.ends_with("xxxlast\n"));
    assert!(output.contains("\n[49970011 bytes left out]\n"));
    assert!(output.len() < 30_100);
}

#[tokio::test]
async fn endless_output_ends_at_the_timeout() {
    let arguments = json!({"command": "yes >&2 & yes", "timeout": 1000});
    let error = Project::new().call("bash", arguments).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::OutcomeUnknown);
    assert!(error.message().starts_with("the command was killed after 1000 ms"));
    assert!(error.message().len() < 60_200);
}

#[cfg(target_os = "linux")]
mod children {
    use super::*;
    use crate::until;

    /// A plain child, one that ignores SIGTERM, one in its own group and one in its own session.
    const START: &str = "
        note='echo $$ >>pids; exec sleep 600'
        sh -c \"$note\" &
        sh -c \"trap '' TERM HUP; $note\" &
        timeout 600 sh -c \"$note\" &
        (setsid sh -c \"$note\"; true) &
        until [ \"$(cat pids 2>/dev/null | wc -l)\" = 4 ]; do sleep 0.01; done; touch ready";

    async fn all_end(pids: &str) {
        let is_alive = |pid| {
            std::fs::read_to_string(format!("/proc/{pid}/stat"))
                .is_ok_and(|stat| !stat.contains(") Z"))
        };
        assert!(!pids.is_empty());
        until(|| !pids.lines().any(is_alive)).await;
    }

    #[tokio::test]
    async fn end_with_the_command() {
        let project = Project::new();
        project.call("bash", json!({"command": START})).await.unwrap();
        all_end(&project.get("pids")).await;
    }

    #[tokio::test]
    async fn end_at_the_timeout() {
        let project = Project::new();
        let arguments = json!({"command": format!("{START}; wait"), "timeout": 600_000});
        let call = project.call("bash", arguments);
        let skip_ahead = async {
            until(|| project.path("ready").exists()).await;
            tokio::time::pause();
            tokio::time::advance(Duration::from_secs(600)).await;
            tokio::time::resume();
        };
        fails_with(tokio::join!(call, skip_ahead).0, "killed after");
        all_end(&project.get("pids")).await;
    }

    #[tokio::test]
    async fn end_when_the_run_is_cancelled() {
        let project = Project::new();
        let run =
            project.agent.call(ToolCall::new("bash", json!({"command": format!("{START}; wait")})));
        let handle = run.handle();
        let cancel = async {
            until(|| project.path("ready").exists()).await;
            handle.cancel("enough");
        };
        assert_eq!(tokio::join!(run, cancel).0.unwrap_err().kind(), ErrorKind::Cancelled);
        all_end(&project.get("pids")).await;
    }

    /// Runs itself as the program that is killed.
    #[tokio::test]
    async fn end_when_the_program_is_killed() {
        if let Ok(pids) = std::env::var("AMPHI_TEST_PIDS") {
            let toolbox = Toolbox::new(".").unwrap().env("PIDS", pids);
            let agent = Agent::new(ScriptedModel::default()).tools(toolbox.bash().approval(false));
            // Output past a pipe's capacity shows that the program has begun to read.
            let command = "head -c 2000000 /dev/zero; sleep 600 & echo $! >$PIDS.new; mv $PIDS.new $PIDS; wait";
            agent.call(ToolCall::new("bash", json!({"command": command}))).await.unwrap();
        }
        let project = Project::new();
        let mut program = tokio::process::Command::new(std::env::current_exe().unwrap())
            .arg("end_when_the_program_is_killed")
            .env("AMPHI_TEST_PIDS", project.path("pids"))
            .stdout(std::process::Stdio::null())
            .kill_on_drop(true)
            .spawn()
            .unwrap();
        until(|| project.path("pids").exists()).await;
        program.kill().await.unwrap();
        all_end(&project.get("pids")).await;
    }
}
