//! The confined shell. Each secret, folder and listener here is the test's own.

use std::fs;
use std::net::TcpListener;
use std::os::unix::fs::symlink;
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use amphi_core::hook::Protected;
use amphi_core::testing::{Reply, ScriptedModel};
use amphi_core::{Agent, ErrorKind, Message, Result, RunId, ToolCall};
use amphi_store::MemoryJournal;
use amphi_toolbox::Toolbox;
use serde_json::json;

use crate::{Project, fails_with, until};

/// A project beside a home folder, with a confined shell and no approver.
fn confined(set_up: impl FnOnce(Toolbox, &Path) -> Toolbox) -> Project {
    let mut project = Project::new();
    project.put(
        "../home/.gitconfig",
        "[user]\nname = A \\\"B\\\" C\nemail = t@example.com\n[x]\ntoken = hunter2\n",
    );
    let outside = project.path("..").canonicalize().unwrap();
    let toolbox = Toolbox::new(project.path("")).unwrap().env("HOME", outside.join("home"));
    let toolbox = set_up(toolbox, &outside);
    let tools = toolbox.files().with(toolbox.confined_bash().unwrap());
    project.agent = Agent::new(ScriptedModel::default()).tools(tools);
    project
}

impl Project {
    async fn bash(&self, command: &str) -> Result<String> {
        self.call("bash", json!({"command": command})).await
    }

    async fn refuses(&self, commands: &[&str]) {
        for command in commands {
            let error = self.bash(command).await.expect_err(command);
            let said = error.message();
            assert!(said.starts_with("the command failed"), "{command}: {said}");
            assert!(!said.contains("bwrap") && !said.contains("hunter2"), "{command}: {said}");
        }
    }

    fn names(&self, folder: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path(folder)).unwrap();
        let mut names: Vec<_> =
            entries.map(|it| it.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }
}

#[tokio::test]
#[ignore = "needs bubblewrap: `.ci/run sandbox`"]
async fn it_builds_a_crate_with_a_dependency_from_the_cache() {
    let own_home = std::env::home_dir().unwrap();
    let project = confined(|toolbox, _| {
        let folder =
            |name, default| std::env::var_os(name).map_or(own_home.join(default), PathBuf::from);
        let toolbox = toolbox.env("CARGO_HOME", folder("CARGO_HOME", ".cargo"));
        toolbox.env("RUSTUP_HOME", folder("RUSTUP_HOME", ".rustup"))
    });
    // This workspace uses it, so it is there. The lock file picks that version.
    project.put(
        "Cargo.toml",
        "[package]\nname = 'small'\nedition = '2024'\n[dependencies]\nitoa = '1'\n",
    );
    project.put(
        "Cargo.lock",
        fs::read(concat!(env!("CARGO_MANIFEST_DIR"), "/../../Cargo.lock")).unwrap(),
    );
    project
        .put("src/main.rs", r#"fn main() { println!("{}", itoa::Buffer::new().format(6 * 7)) }"#);
    assert_eq!(project.bash("cargo run --quiet --offline").await.unwrap(), "42\n");
    assert!(project.path("target/debug/small").exists());
}

#[tokio::test]
#[ignore = "needs bubblewrap: `.ci/run sandbox`"]
async fn it_uses_git_but_cannot_choose_what_git_runs() {
    let project = confined(|toolbox, _| toolbox);
    project.put("src/file", "one\n");
    project.put("src/test.key", "tracked");
    let old = SystemTime::now() - Duration::from_secs(60);
    fs::File::open(project.path("src/test.key")).unwrap().set_modified(old).unwrap();
    let git = |line: &str| {
        let mut shell = std::process::Command::new("sh");
        shell
            .args(["-ec", line])
            .current_dir(project.path(""))
            .env("HOME", project.path("../home"));
        let ended = shell.output().unwrap();
        assert!(ended.status.success(), "{ended:?}");
        String::from_utf8(ended.stdout).unwrap()
    };
    git("git init -q; git add -A; git commit -qm First");
    project.put("src/[odd] name.env", "hunter2");
    let settings = project.get(".git/config");

    let work = "set -e; git checkout -qb fix.env; echo two >>src/file; git mv src/file moved
        git stash -q; git stash pop -q; git add -A; git commit -qm Second; git gc -q";
    assert_eq!(project.bash(work).await.unwrap(), "[no output]");
    assert_eq!(project.bash("git status --short --branch").await.unwrap(), "## fix.env\n");
    assert_eq!(git("git log -1 --format=%an; git ls-files"), "A \"B\" C\nmoved\nsrc/test.key\n");
    assert_eq!(git("git show HEAD:src/test.key"), "tracked");

    project
        .refuses(&[
            "git config core.fsmonitor ./mine",
            "echo >>.git/config",
            "echo >.git/hooks/pre-commit",
            "echo ../mine >.git/commondir",
            "mv .git other",
            "git config --get x.token",
            "mv .git/HEAD head; false",
            "echo >>.git/config",
        ])
        .await;
    assert_eq!(project.get(".git/config"), settings);
    assert!(
        !project.path(".git/commondir").exists() && !project.path(".git/config.worktree").exists()
    );
}

#[tokio::test]
#[ignore = "needs bubblewrap: `.ci/run sandbox`"]
async fn it_writes_and_reads_nothing_outside_but_what_is_granted() {
    let project = confined(|toolbox, outside| {
        for folder in ["docs", "out", "home/.local/bin", "home/.nvm/versions"] {
            fs::create_dir_all(outside.join(folder)).unwrap();
        }
        let path = format!("{0}/home/.local/bin:{0}/home:/usr/bin:/bin", outside.display());
        toolbox.grant_read("../docs").grant_write(outside.join("out")).env("PATH", path)
    });
    for path in ["other", "home/notes", "home/.local/share/keys", "docs/.env", "out/id_rsa"] {
        project.put(&format!("../{path}"), "hunter2");
    }
    for path in ["docs/page", "home/.local/bin/tool", "home/.nvm/versions/node"] {
        project.put(&format!("../{path}"), "open\n");
    }
    project.put("../home/.nvm/versions/store.db", "hunter2");
    let _store = Protected::new([project.path("../home/.nvm/versions/store.db")]);
    project.refuses(&["cat ~/.nvm/versions/store.db", "ls /opt/* /usr/src /var"]).await;
    symlink("../other", project.path("link")).unwrap();

    let read = "cat ../docs/page ~/.local/bin/tool ~/.nvm/versions/node | tee ../out/copy";
    assert_eq!(project.bash(read).await.unwrap(), "open\n".repeat(3));
    assert_eq!(project.get("../out/copy"), "open\n".repeat(3));
    let reads =
        ["../other", "link", "~/notes", "~/.local/share/keys", "../docs/.env", "../out/id_rsa"];
    project.refuses(&reads.map(|path| format!("cat {path}")).each_ref().map(String::as_str)).await;
    project.refuses(&["echo >../docs/page", "echo >~/.local/bin/tool", "touch /new"]).await;

    // These may succeed, in folders of its own.
    _ = project.bash("echo x >../other; echo x >link; echo x >../new; echo x >~/notes").await;
    assert_eq!(project.get("../other") + &project.get("../home/notes"), "hunter2hunter2");
    assert!(!project.path("../new").exists());
}

#[tokio::test]
#[ignore = "needs bubblewrap: `.ci/run sandbox`"]
async fn it_cannot_read_or_move_what_the_file_tools_call_secret() {
    let project = confined(|toolbox, _| toolbox.allow_secrets("open").allow_secrets(".env.test"));
    for path in [".env", "app/Server.PEM", ".ssh/config", ".docker/config.json", "plain"] {
        project.put(path, "hunter2");
    }
    for number in 0..3000 {
        project.put(&format!("runs/{}/trace.json", RunId::from(&*number.to_string())), "hunter2");
    }
    project.put(".env.example", "a");
    project.put("open/test.pem", "b");
    symlink("plain", project.path(".netrc")).unwrap();
    fs::hard_link(project.path(".env"), project.path("twin")).unwrap();

    assert_eq!(project.bash("cat .env.example open/test.pem").await.unwrap(), "ab");
    assert_eq!(project.bash("grep -Rs hunter2 .; true").await.unwrap(), "[no output]");
    project
        .refuses(&[
            "cat .env",
            "cat .netrc",
            "cat twin",
            "chmod 600 .env",
            "echo >.env",
            "rm .env",
            "ln .env copy",
            "mv .env notes",
            "mv .ssh keys",
            "mv .docker plain-folder",
            "mv app open",
            "ln -s .env .env.test; cat .env.test",
            "cat .env.test",
            "unshare -Urm umount .env",
        ])
        .await;
    fails_with(project.read(".env.test").await, "usually holds secrets");
    project.bash("chmod 0 app").await.unwrap();
    project.refuses(&["chmod 700 app; cat app/Server.PEM"]).await;
    fs::set_permissions(
        project.path("app"),
        fs::metadata(project.path("open")).unwrap().permissions(),
    )
    .unwrap();
    assert_eq!(project.get(".env"), "hunter2");
}

#[tokio::test]
#[ignore = "needs bubblewrap: `.ci/run sandbox`"]
async fn it_cannot_change_a_protected_path() {
    let project = confined(|toolbox, _| {
        let toolbox = toolbox.protect("ci/rules").protect("not/yet").protect("linked");
        toolbox.protect("docs").allow_writes("docs/drafts")
    });
    for path in ["ci/rules", "docs/page", "docs/drafts/one", "real", "ops/notes"] {
        project.put(path, "kept");
    }
    project.put("store.db", "hunter2");
    symlink("real", project.path("linked")).unwrap();
    let _store =
        Protected::new(["store.db", "store.db-journal", "ledger/"].map(|it| project.path(it)));
    let _switch = Protected::switch(project.path("ops/STOP"));
    let before = project.names("");

    project
        .bash("cat ci/rules; touch ci/new; mv ci/new docs/../ci/newer; echo >docs/drafts/one")
        .await
        .unwrap();
    project
        .refuses(&[
            "echo >ci/rules",
            "rm ci/rules",
            "mv ci old",
            "echo >docs/new",
            "echo >linked",
            "mkdir -p not; echo >not/yet",
            "mkdir -p not/yet; echo >not/yet/file",
            "cat store.db",
            "echo >store.db-journal",
            "mkdir -p ledger; echo >ledger/line",
            "touch ops/STOP",
        ])
        .await;
    assert_eq!(project.names(""), before);
    project.bash("rm linked; echo mine >linked").await.unwrap();
    assert_eq!(["ci/rules", "linked"].map(|path| project.get(path)), ["kept"; 2]);
    assert_eq!(project.get("linked.refused-1"), "mine\n");

    let _exposed = Protected::switch(project.path("STOP"));
    fails_with(project.bash("touch STOP").await, "give that a folder of its own");
    assert!(!project.path("STOP").exists());
}

#[tokio::test]
#[ignore = "needs bubblewrap: `.ci/run sandbox`"]
async fn it_reaches_a_listener_only_if_the_network_is_granted() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let connect =
        format!("echo hello >/dev/tcp/127.0.0.1/{}", listener.local_addr().unwrap().port());

    let project = confined(|toolbox, _| toolbox);
    let _sockets =
        ["in.sock", "../out.sock"].map(|it| UnixListener::bind(project.path(it)).unwrap());
    let to_socket =
        |path| format!("perl -MIO::Socket::UNIX -e 'IO::Socket::UNIX->new(q({path})) or die'");
    project.refuses(&[&connect, &to_socket("in.sock"), &to_socket("../out.sock")]).await;
    assert!(listener.accept().is_err());
    // Its own servers work. The other socket is of the family that leads to a machine's host.
    let own = "perl -MIO::Socket::INET -e '$s = IO::Socket::INET->new(Listen => 1, LocalAddr => q(127.0.0.1));
        IO::Socket::INET->new(q(127.0.0.1:) . $s->sockport) or die; socket(V, 40, 1, 0) or print $!'";
    assert_eq!(project.bash(own).await.unwrap(), "Operation not permitted");

    confined(|toolbox, _| toolbox.grant_network()).bash(&connect).await.unwrap();
    listener.accept().unwrap();
}

/// How many processes run with this among their arguments.
fn running(marker: &str) -> usize {
    let lines = fs::read_dir("/proc")
        .unwrap()
        .filter_map(|it| fs::read(it.ok()?.path().join("cmdline")).ok());
    lines.filter(|line| line.starts_with(marker.as_bytes())).count()
}

/// Starts a daemon that has left both its session and its parent.
fn daemon(marker: &str) -> String {
    format!(
        "(setsid bash -c 'touch ready; exec -a {marker} sleep 600' &); until [ -e ready ]; do sleep 0.01; done"
    )
}

#[tokio::test]
#[ignore = "needs bubblewrap: `.ci/run sandbox`"]
async fn no_process_outlives_a_command_or_its_cancel() {
    let (project, marker) =
        (confined(|toolbox, _| toolbox.protect("absent")), RunId::random().to_string());
    for is_cancelled in [false, true] {
        let command =
            format!("{}; until [ -e go ]; do sleep 0.01; done; rm go ready", daemon(&marker));
        let run = project.agent.call(ToolCall::new("bash", json!({"command": command})));
        let handle = run.handle();
        let end = async {
            until(|| running(&marker) == 1).await;
            if is_cancelled { handle.cancel("enough") } else { project.put("go", "") }
        };
        let ended = tokio::join!(run, end).0.map(drop).map_err(|error| error.kind());
        assert_eq!(ended, if is_cancelled { Err(ErrorKind::Cancelled) } else { Ok(()) });
        until(|| running(&marker) == 0).await;
        assert!(!project.path("absent").exists());
    }
}

/// Runs itself as the program that is killed.
#[tokio::test]
#[ignore = "needs bubblewrap: `.ci/run sandbox`"]
async fn nothing_outlives_a_program_that_is_killed() {
    if let Ok(marker) = std::env::var("AMPHI_TEST_MARKER") {
        let bash = Toolbox::new(".").unwrap().protect("not/yet").confined_bash().unwrap();
        let call = ToolCall::new("bash", json!({"command": daemon(&marker) + "; sleep 600"}));
        Agent::new(ScriptedModel::default()).tools(bash).call(call).await.unwrap();
    }
    let (project, marker) = (Project::new(), RunId::random().to_string());
    project.put(".git/HEAD", "");
    project.put("../tmp/made", "");
    let mut program = tokio::process::Command::new(std::env::current_exe().unwrap());
    program.args(["--ignored", "nothing_outlives_a_program"]).current_dir(project.path(""));
    program.env("AMPHI_TEST_MARKER", &marker).env("TMPDIR", project.path("../tmp"));
    let mut program =
        program.stdout(std::process::Stdio::null()).kill_on_drop(true).spawn().unwrap();
    until(|| running(&marker) == 1).await;
    assert!(project.path(".git/commondir").exists());
    program.kill().await.unwrap();
    until(|| running(&marker) == 0 && project.names("") == [".git", "ready"]).await;
    until(|| project.names(".git") == ["HEAD"]).await;
}

#[tokio::test]
#[ignore = "needs bubblewrap: `.ci/run sandbox`"]
async fn a_run_keeps_its_temporary_files_and_its_own_repositories() {
    let project = confined(|toolbox, _| toolbox.env("GIVEN", "a b\n--bind"));
    let bash = |command: &str| Reply::call("bash", json!({"command": command}));
    let tools = project.agent.tool_set().clone();
    let inner = ScriptedModel::new([bash("cp /tmp/note ~/note ."), Reply::text("Copied.")]);
    let inner = Agent::new(inner).tools(tools.clone()).into_tool("helper", "Helps.");
    let model = ScriptedModel::new([
        bash("echo -n \"$GIVEN\" >/tmp/note; echo >~/other; git init -q; echo >>count"),
        bash("git config user.name Other && cat /tmp/note ~/other"),
        Reply::call("helper", json!({"input": "Copy."})),
        Reply::text("Done."),
    ]);
    let agent = Agent::new(model).tools(tools).tools(inner).journal(MemoryJournal::new());
    for _ in 0..2 {
        let outcome = agent.run("Go.").with_id("once".into()).await.unwrap();
        let second = outcome.messages.iter().flat_map(Message::tool_results).nth(1).unwrap();
        assert_eq!(second.text(), "a b\n--bind\n");
    }
    assert_eq!((&*project.get("note"), &*project.get("count")), ("a b\n--bind", "\n"));
    project.refuses(&["cat /tmp/note", "git config user.name Third"]).await;
}

/// Runs itself with a `PATH` of its choice.
#[test]
fn where_it_cannot_be_confined_asking_is_an_error() {
    if std::env::var_os("AMPHI_TEST_UNCONFINABLE").is_some() {
        let error = Toolbox::new(".").unwrap().confined_bash().unwrap_err();
        return println!("{:?}: {error}", error.kind());
    }
    let project = Project::new();
    for folder in ["", "../failing/"] {
        project.put(&format!("{folder}bwrap"), "#!/bin/sh\necho No namespaces >&2; exit 1");
        let runnable = std::os::unix::fs::PermissionsExt::from_mode(0o755);
        fs::set_permissions(project.path(&format!("{folder}bwrap")), runnable).unwrap();
    }
    // One in the root could be a command's own.
    for (folder, cause) in [("", "`bwrap` is not on the PATH"), ("../failing", "No namespaces")] {
        let mut program = std::process::Command::new(std::env::current_exe().unwrap());
        program.args(["--nocapture", "where_it_cannot_be_confined"]).current_dir(project.path(""));
        program.env("AMPHI_TEST_UNCONFINABLE", "1").env("PATH", project.path(folder));
        let said = String::from_utf8(program.output().unwrap().stdout).unwrap();
        assert!(said.contains(&format!("Config: the shell cannot be confined: {cause}")), "{said}");
    }
}
