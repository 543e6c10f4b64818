//! Delegation to fake programs: shell scripts, for which the test itself makes the bridged calls.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{fs, io};

use amphi_core::testing::{Reply, ScriptedModel};
use amphi_core::{
    Agent, Delegate, Error, ErrorKind, Event, Image, Message, Result, Think, Tool, ToolOutput,
    agent,
};
use amphi_mcp::{
    ClaudeCode, Cli, CliError, CliFailure, Client, Codex, Connection, Driver, Launch, Report,
};
use amphi_store::MemoryJournal;
use serde_json::json;
use tempfile::TempDir;

use crate::{add, all_end, call, says, until};

/// A user's own driver, for a program whose last line is its answer.
#[derive(Clone)]
struct Script(String);

impl Driver for Script {
    fn name(&self) -> &str {
        "sh"
    }

    fn launch(&self, launch: &mut Launch) -> Result<()> {
        let url = launch.bridge_url().to_owned();
        launch.args(["-c", &self.0]).env("URL", url);
        Ok(())
    }

    fn read(&self, line: &str, report: &mut Report) {
        report.answer = Some(line.into());
    }
}

/// A script that notes what it was given, leaves a child, and goes on once `go` exists.
struct Fake(TempDir);

impl Fake {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn cli(&self, rest: &str) -> Cli<Script> {
        let script = format!(
            "cat >$NOTES/prompt; pwd >$NOTES/folder; echo $URL >$NOTES/url; echo litter >litter
             echo $AMPHI_BRIDGE_TOKEN >$NOTES/token; sleep 600 & echo $$ $! >$NOTES/pids
             touch $NOTES/ready; until [ -e $NOTES/go ]; do sleep 0.01; done; {rest}"
        );
        Cli::with_driver(Script(script)).env("NOTES", self.0.path())
    }

    fn note(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap().trim().into()
    }

    fn go(&self) {
        fs::write(self.0.path().join("go"), "").unwrap();
    }

    async fn ready(&self) {
        until(|| self.0.path().join("ready").exists()).await;
    }

    async fn bridge(&self) -> Connection {
        self.ready().await;
        Client::http(self.note("url")).token(self.note("token")).connect().await.unwrap()
    }

    async fn is_cleaned_up(&self) {
        assert!(!Path::new(&self.note("folder")).exists());
        all_end(&self.note("pids")).await;
    }
}

#[derive(Debug, PartialEq, serde::Deserialize, schemars::JsonSchema)]
struct Verdict {
    total: i64,
}

struct Lead<D> {
    coder: D,
}

/// You lead a team.
#[agent(tools(add))]
impl<D: Delegate + Clone> Lead<D> {
    /// Do the sum.
    #[think(delegate = self.coder)]
    async fn words(&self, cx: &mut Think<Self>, goal: &str) -> Result<String>;

    /// Do the sum in your head.
    #[think(delegate = self.coder, tools())]
    async fn alone(&self, cx: &mut Think<Self>) -> Result<Verdict>;

    async fn on_agent(&self, cx: &mut Think<Self>) -> Result<String> {
        match cx.input().as_str() {
            "typed" => Ok(format!("{:?}", self.alone(cx).await?)),
            "twice" => Ok(self.words(cx, "one").await? + &self.words(cx, "two").await?),
            _ => self.words(cx, "two and three").await,
        }
    }
}

fn lead<D: Delegate + Clone>(coder: D) -> Agent<Lead<D>> {
    Lead { coder }.into_agent(ScriptedModel::default())
}

/// The kinds of an agent's events about delegates and calls.
fn watch<D: Delegate + Clone>(agent: &Agent<Lead<D>>) -> impl Fn() -> String + use<D> {
    let seen = Arc::new(Mutex::new(Vec::new()));
    let kinds = seen.clone();
    agent.subscribe(move |event: &Event| {
        let kind = serde_json::to_value(event).unwrap()["type"].as_str().unwrap().to_owned();
        if kind.starts_with("agent") || kind.starts_with("tool") {
            kinds.lock().unwrap().push(kind);
        }
    });
    move || seen.lock().unwrap().join(" ")
}

fn named(name: &str) -> Tool {
    Tool::new(name, "Wait.", json!({"type": "object"}), |_, _| std::future::pending::<Result<()>>())
        .unwrap()
}

#[track_caller]
fn cause(error: &Error) -> &CliError {
    error.downcast_ref().unwrap_or_else(|| panic!("{error:?}"))
}

#[tokio::test]
async fn bridged_calls_pass_the_parents_pipeline() {
    let fake = Fake::new();
    let agent = lead(fake.cli("echo thinking; printf five"));
    let agent = agent.tools(named("risky").approval(true)).tools(named("shell").built_in());
    let events = watch(&agent);
    let delegate = async {
        let bridge = fake.bridge().await;
        assert_eq!(bridge.tools().names(), ["add", "risky"]);
        assert_eq!(
            call(&bridge, "add", json!({"left": 2, "right": 3})).await.unwrap().to_string(),
            "5"
        );
        says(&call(&bridge, "risky", json!({})).await.unwrap_err(), "denied");
        assert_eq!(
            Client::http(fake.note("url")).connect().await.unwrap_err().kind(),
            ErrorKind::Auth
        );
        assert_eq!(fs::metadata(fake.note("folder")).unwrap().permissions().mode() & 0o777, 0o700);
        fake.go();
        bridge
    };
    let (outcome, bridge) = tokio::join!(agent.run("Add them up."), delegate);

    assert_eq!(outcome.unwrap().output, "five");
    assert_eq!(events(), "agent_started tool_started tool_completed tool_failed agent_finished");
    for words in ["You lead a team.", "Add them up.", "Do the sum.", "goal: two and three"] {
        assert!(fake.note("prompt").contains(words), "{}", fake.note("prompt"));
    }
    call(&bridge, "add", json!({"left": 2, "right": 3})).await.unwrap_err();
    fake.is_cleaned_up().await;
}

#[tokio::test]
async fn a_typed_answer_is_submitted_and_an_empty_list_exposes_no_tools() {
    let fake = Fake::new();
    let delegate = async {
        let bridge = fake.bridge().await;
        assert_eq!(bridge.tools().names(), ["submit_answer"]);
        // Without the schema, so that the mistake gets as far as the bridge.
        let careless = bridge
            .tools()
            .map(|tool| tool.with_spec(|spec| spec.input_schema = json!({"type": "object"})));
        let wrong = call(careless, "submit_answer", json!({"total": "five"})).await.unwrap_err();
        says(&wrong, "does not match its schema");
        call(&bridge, "submit_answer", json!({"total": 5})).await.unwrap();
        fake.go();
    };
    let (outcome, ()) = tokio::join!(lead(fake.cli("echo Submitted.")).run("typed"), delegate);
    assert_eq!(outcome.unwrap().output, "Verdict { total: 5 }");

    let printed = lead(fake.cli(r#"echo '{"total": 6}'"#)).run("typed").await;
    assert_eq!(printed.unwrap().output, "Verdict { total: 6 }");
    let prose = lead(fake.cli("echo Six.")).run("typed").await.unwrap_err();
    assert_eq!(
        (&cause(&prose).failure, &*cause(&prose).last_output),
        (&CliFailure::NoAnswer, "Six.")
    );
}

#[tokio::test]
async fn failures_are_typed_and_quote_the_program() {
    let fake = Fake::new();
    fake.go();
    let missing = lead(Codex::new().binary("no-such-codex")).run("Go.").await.unwrap_err();
    assert_eq!(cause(&missing).failure, CliFailure::NotStarted(io::ErrorKind::NotFound));
    assert_eq!(missing.kind(), ErrorKind::Config);
    says(&lead(fake.cli("").workdir("no/such/folder")).run("Go.").await.unwrap_err(), "no folder");

    let script =
        r"echo half an answer; printf '\033[2Jbad %s %s' $AMPHI_BRIDGE_TOKEN $KEY >&2; exit 3";
    let crash = lead(fake.cli(script).env("KEY", "very-secret")).run("Go.").await.unwrap_err();
    assert!(
        matches!(cause(&crash).failure, CliFailure::Crashed(status) if status.code() == Some(3))
    );
    assert_eq!(cause(&crash).last_output, "half an answer\n[2Jbad $AMPHI_BRIDGE_TOKEN $KEY");
    assert_eq!(crash.kind(), ErrorKind::OutcomeUnknown);
    fake.is_cleaned_up().await;

    for silent in ["echo nothing to say >&2", "echo early; head -c 17000000 /dev/zero"] {
        let error = lead(fake.cli(silent)).run("Go.").await.unwrap_err();
        assert_eq!(cause(&error).failure, CliFailure::NoAnswer);
        assert!(error.message().len() < 4200);
        fake.is_cleaned_up().await;
    }
}

#[tokio::test]
async fn a_program_that_prints_without_end_times_out() {
    let (fake, limit) = (Fake::new(), Duration::from_secs(900));
    fake.go();
    let cli = fake.cli("yes busy | head -c 1000000; touch $NOTES/busy; yes busy").timeout(limit);
    let skip_ahead = async {
        until(|| fake.0.path().join("busy").exists()).await;
        tokio::time::pause();
        tokio::time::advance(limit).await;
        tokio::time::resume();
    };
    let error = tokio::join!(lead(cli).run("Go."), skip_ahead).0.unwrap_err();
    assert_eq!(cause(&error).failure, CliFailure::TimedOut(limit));
    assert!(cause(&error).last_output.contains("busy\nbusy") && error.message().len() < 4200);
    fake.is_cleaned_up().await;
}

#[tokio::test]
async fn cancelling_ends_the_program_and_its_calls() {
    let fake = Fake::new();
    let agent = lead(fake.cli("")).tools(named("wait"));
    let (events, run) = (watch(&agent), agent.run("Go."));
    let handle = run.handle();
    let delegate = async {
        let bridge = fake.bridge().await;
        tokio::select! {
            result = call(&bridge, "wait", json!({})) => panic!("{result:?}"),
            () = until(|| events().contains("tool_started")) => handle.cancel("enough"),
        }
    };
    assert_eq!(tokio::join!(run, delegate).0.unwrap_err().kind(), ErrorKind::Cancelled);
    assert_eq!(events(), "agent_started tool_started tool_failed agent_finished");
    fake.is_cleaned_up().await;
}

#[tokio::test]
async fn a_resumed_run_does_not_delegate_again() {
    let fake = Fake::new();
    fake.go();
    let agent = lead(fake.cli("echo x >>$NOTES/runs; echo five")).journal(MemoryJournal::default());
    let first = agent.run("Go.").await.unwrap();
    // A deploy may change the system prompt.
    let deployed = agent.system("You lead a larger team.");
    assert_eq!(deployed.run("Go.").with_id(first.run_id).await.unwrap().output, "five");
    assert_eq!(fake.note("runs"), "x");
}

#[tokio::test]
async fn a_long_prompt_reaches_a_program_that_talks_first() {
    let script = Script("head -c 1000000 /dev/zero; echo; wc -c".into());
    let outcome = lead(Cli::with_driver(script)).run("x".repeat(3_000_000)).await;
    assert!(outcome.unwrap().output.trim().parse::<u64>().unwrap() > 3_000_000);
}

/// Both real drivers, with a program that prints `$REPLY`.
#[tokio::test]
async fn the_drivers_read_their_programs_and_keep_secrets_off_the_command_line() {
    let binary = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/mcp/fake-agent.sh");
    let fake = Fake::new();
    let codex = |reply: &str| {
        lead(Codex::new().binary(&binary).env("NOTES", fake.0.path()).env("REPLY", reply))
    };
    let claude = |reply: &str| {
        lead(ClaudeCode::new().binary(&binary).env("NOTES", fake.0.path()).env("REPLY", reply))
    };
    let is_discreet = || {
        assert!(fake.note("prompt").contains("private words"));
        assert!(
            !fake.note("args").contains("private words")
                && !fake.note("args").contains(&fake.note("token"))
        );
    };

    let said = r#"{"type":"item.completed","item":{"type":"agent_message","text":"five"}}"#;
    let used = r#"{"type":"turn.completed","usage":{"input_tokens":70,"output_tokens":30}}"#;
    let warned = r#"{"type":"item.completed","item":{"type":"error","message":"old model"}}"#;
    let answering = codex(&format!("not JSON\n[]\n{said}\n{warned}\n{used}"));
    let outcome = answering.run("private words").await.unwrap();
    assert_eq!((&*outcome.output, outcome.usage.total()), ("five", 100));
    is_discreet();
    assert_eq!(
        answering.token_limit(100).run("twice").await.unwrap_err().kind(),
        ErrorKind::TokenLimit
    );
    let went_on =
        format!("{said}\n{}", r#"{"type":"item.started","item":{"type":"mcp_tool_call"}}"#);
    assert_eq!(cause(&codex(&went_on).run("Go.").await.unwrap_err()).failure, CliFailure::NoAnswer);
    let failed = codex(r#"{"type":"turn.failed","error":{"message":"no quota"}}"#).run("Go.").await;
    assert_eq!(cause(&failed.unwrap_err()).failure, CliFailure::Reported("no quota".into()));

    let result = r#"{"type":"result","result":"five","usage":{"input_tokens":7,"cache_read_input_tokens":3}}"#;
    let outcome = claude(result).run("private words").await.unwrap();
    assert_eq!((&*outcome.output, outcome.usage.input), ("five", 10));
    is_discreet();
    let failed =
        claude(r#"{"type":"result","is_error":true,"result":"Not logged in"}"#).run("Go.").await;
    assert_eq!(cause(&failed.unwrap_err()).failure, CliFailure::Reported("Not logged in".into()));
}

#[tokio::test]
async fn an_image_is_an_error_unless_it_may_be_omitted_with_a_notice() {
    let fake = Fake::new();
    fake.go();
    let shown = Message::user("Add these.").with(Image::url("https://example.com/sum.png"));
    let run = |cli| lead(cli).run("Go.").history([shown.clone(), Message::assistant("Soon.")]);

    let error = run(fake.cli("echo 5")).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Config);
    says(&error, "has an image");
    assert!(!fake.0.path().join("prompt").exists());

    assert_eq!(run(fake.cli("echo 5").omit_images()).await.unwrap().output, "5");
    assert!(fake.note("prompt").contains("say that you cannot see it"));
    lead(fake.cli("echo 5")).run("What does [image] mean?").await.unwrap();
    assert!(!fake.note("prompt").contains("cannot see"));
}

#[tokio::test]
async fn an_image_in_an_earlier_result_counts_too() {
    let fake = Fake::new();
    fake.go();
    let chart = Tool::new("chart", "Draw.", json!({"type": "object"}), async |_, _| {
        Ok(ToolOutput::Parts(vec![Image::url("https://example.com/sum.png").into()]))
    });
    let model = ScriptedModel::new([Reply::call("chart", json!({})), Reply::text("Drawn.")]);
    let earlier = Agent::new(model).tools(chart.unwrap()).run("Draw it.").await.unwrap();

    let refused = lead(fake.cli("echo 5")).run("Go.").history(earlier.messages.to_vec()).await;
    says(&refused.unwrap_err(), "has an image");
}
