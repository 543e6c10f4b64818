//! Our client and our server over standard input and output. The program runs itself as the server.

use amphi_core::testing::ScriptedModel;
use amphi_core::{Agent, ErrorKind, ToolCall, ToolContext, tool, tools};
use amphi_mcp::{Client, Connection, Server};
use serde_json::json;

const NAME: &str = "a_child_process_serves_tools_and_is_started_again";

/// Read a variable of the server's.
#[tool]
fn variable(name: &str) -> String {
    std::env::var(name).unwrap_or("unset".into())
}

/// End the server.
#[tool]
fn die() {
    eprintln!("giving up on {}", variable("SERVER_KEY"));
    std::process::exit(3)
}

/// Ask the client's user.
#[tool]
async fn ask(cx: &ToolContext) -> amphi_core::Result<String> {
    cx.ask("Well?").await
}

/// Nothing on stdio says which call a question belongs to, so with two runs nobody is asked.
async fn a_question_goes_to_no_other_runs_person(server: &Connection) -> amphi_core::Result<()> {
    let (asked, mut questions) = tokio::sync::mpsc::unbounded_channel();
    let person = Agent::new(ScriptedModel::default()).tools(server).human_channel(move |_| {
        let (reply, answer) = tokio::sync::oneshot::channel();
        asked.send(reply).unwrap();
        async { Ok(answer.await.unwrap()) }
    });
    let ask = || person.call(ToolCall::new("ask", json!({})));
    let meanwhile = async {
        let reply = questions.recv().await.unwrap();
        let second = ask().await.unwrap_err();
        assert!(second.message().contains("gave no answer"), "{second:?}");
        reply.send("Fine.".to_owned()).unwrap();
    };
    assert_eq!(tokio::join!(ask(), meanwhile).0?.output, "Fine.".into());
    Ok(())
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> amphi_core::Result<()> {
    let has = |flag| std::env::args().any(|argument| argument == flag);
    if has("--serve") {
        assert!(!std::path::Path::new("broken").exists(), "out of order");
        Server::new(tools![variable, die, ask]).stdio().await?;
        return Ok(std::fs::write("left-in-peace", "")?);
    }
    // What test runners ask of a harness.
    if has("--ignored") {
        return Ok(());
    }
    if has("--list") {
        println!("{NAME}: test");
        return Ok(());
    }

    let folder = tempfile::tempdir()?;
    let client = Client::stdio(std::env::current_exe()?).args(["--serve"]);
    let client = client.env("SERVER_KEY", "very-secret").current_dir(folder.path());
    assert!(!format!("{client:?}").contains("very-secret"));
    client.clone().connect().await?.close().await;
    assert!(folder.path().join("left-in-peace").exists());

    let server = client.connect().await?;
    a_question_goes_to_no_other_runs_person(&server).await?;
    let agent = Agent::new(ScriptedModel::default()).tools(&server);
    let read = |name| agent.call(ToolCall::new("variable", json!({"name": name})));
    assert_eq!(read("SERVER_KEY").await?.output.to_string(), "very-secret");
    assert_ne!(variable("CARGO_MANIFEST_DIR"), "unset");
    assert_eq!(read("CARGO_MANIFEST_DIR").await?.output.to_string(), "unset");

    let during = agent.call(ToolCall::new("die", json!({}))).await.unwrap_err();
    assert_eq!(during.kind(), ErrorKind::OutcomeUnknown, "{during:?}");
    assert!(during.message().ends_with("giving up on $SERVER_KEY"), "{during:?}");
    let (one, two) = tokio::join!(read("SERVER_KEY"), read("SERVER_KEY"));
    assert_eq!([one?.output, two?.output], ["very-secret".into(), "very-secret".into()]);

    // One that no longer starts is tried after longer and longer pauses, until they are too long to wait.
    std::fs::write(folder.path().join("broken"), "")?;
    agent.call(ToolCall::new("die", json!({}))).await.unwrap_err();
    let mut failures = Vec::new();
    while failures.last().is_none_or(|last: &String| !last.contains("can be started again in")) {
        let failure = read("PATH").await.unwrap_err();
        assert_eq!(failure.kind(), ErrorKind::Tool, "{failure:?}");
        assert!(failure.message().contains("out of order") && failures.len() < 12, "{failure:?}");
        failures.push(failure.to_string());
    }
    std::fs::remove_file(folder.path().join("broken"))?;
    tokio::time::pause();
    tokio::time::advance(std::time::Duration::from_secs(60)).await;
    tokio::time::resume();
    read("PATH").await?;

    server.close().await;
    assert!(read("PATH").await.unwrap_err().message().contains("the connection is closed"));
    println!("test {NAME} ... ok");
    Ok(())
}
