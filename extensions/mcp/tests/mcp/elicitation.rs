//! Questions and approvals, from a served tool to the person behind the client.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use amphi_core::testing::{Reply, ScriptedModel};
use amphi_core::{
    Agent, Decision, ErrorKind, Flow, IntoTools, Resolution, Result, Tool, ToolCall, ToolContext,
    agent, tool, tools,
};
use amphi_mcp::{Client, Http, Server, form};
use amphi_store::MemoryJournal;
use serde_json::{Value, json};

use crate::{agent, both_generations, says, until};

/// Refund an amount.
#[tool(approval)]
fn refund(amount: u32) -> String {
    format!("refunded {amount}")
}

/// Greet whoever is there.
#[tool(read_only)]
async fn greet(cx: &ToolContext) -> Result<String> {
    Ok(format!("Hello, {}.", cx.ask("Who is there?").await?))
}

/// Book a table.
#[tool]
async fn book(cx: &ToolContext) -> Result<Option<Value>> {
    let fields = json!({
        "guests": {"type": "integer", "maximum": 8, "description": "How many"},
        "note": {"type": "string"},
        "room": {"type": "string", "oneOf": [{"const": "g", "title": "Garden"}, {"const": "h", "title": "Hall"}]},
        "sides": {"type": "array", "items": {"type": "string", "enum": ["rice", "soup"]}},
        "wine": {"type": "boolean", "default": false},
    });
    cx.request_approval(form(
        "A table?",
        json!({"type": "object", "properties": fields, "required": ["guests"]}),
    ))
    .await
}

/// Makes a call as a person who gives these answers, and gives what they were asked too.
async fn answering(
    tools: impl IntoTools,
    call: ToolCall,
    answers: &[&str],
) -> (Result<String>, Vec<String>) {
    let answers: Vec<String> = answers.iter().map(|answer| (*answer).into()).collect();
    let asked = Arc::new(Mutex::new(Vec::new()));
    let kept = asked.clone();
    let person = agent(tools).human_channel(move |prompt| {
        let mut asked = kept.lock().unwrap();
        asked.push(prompt);
        std::future::ready(Ok(answers[asked.len() - 1].clone()))
    });
    let result = person.call(call).await.map(|outcome| outcome.output.to_string());
    (result, asked.lock().unwrap().clone())
}

#[tokio::test]
async fn a_question_an_approval_and_a_form_reach_the_clients_user() {
    let listening = Server::new(tools![refund, greet, book]).http(Http::default()).await.unwrap();
    for server in both_generations(&listening).await {
        let (greeting, asked) =
            answering(&server, ToolCall::new("greet", json!({})), &["Me"]).await;
        assert_eq!(greeting.unwrap(), "Hello, Me.");
        assert!(
            asked[0].starts_with("The MCP server `127.0.0.1:")
                && asked[0].contains("Who is there?")
        );

        let refund = || ToolCall::new("refund", json!({"amount": 5}));
        let (refunded, asked) = answering(&server, refund(), &["Yes."]).await;
        assert_eq!(refunded.unwrap(), "refunded 5");
        assert!(asked[0].contains(r#"Allow `refund` with {"amount":5}?"#), "{asked:?}");
        for (answers, why) in
            [(&["no"][..], "said no"), (&["/decline"], "declined"), (&["", "eh", "1"], "no answer")]
        {
            says(&answering(&server, refund(), answers).await.0.unwrap_err(), why);
        }

        let answers = ["many", "9", " 4 ", "", "garden", "Soup, rice", ""];
        let (booked, asked) = answering(&server, ToolCall::new("book", json!({})), &answers).await;
        let expected = json!({"guests": 4, "room": "g", "sides": ["soup", "rice"], "wine": false});
        assert_eq!(serde_json::from_str::<Value>(&booked.unwrap()).unwrap(), expected);
        assert!(
            asked[2].starts_with("That cannot be used") && asked[4].contains("one of Garden, Hall")
        );
    }
}

#[tokio::test]
async fn the_client_does_not_overrule_the_servers_own_approver() {
    let model =
        || ScriptedModel::new([Reply::call("refund", json!({"amount": 5})), Reply::text("Tried.")]);
    let strict = |model| {
        Agent::new(model).tools(tools![refund]).approver(|_| async { Decision::deny("never") })
    };
    let refund = || ToolCall::new("refund", json!({"amount": 5}));
    for (server, call, said) in [
        (Server::for_agent(strict(model())), refund(), "never"),
        (
            Server::new(strict(model()).into_tool("ask", "Ask.")),
            ToolCall::new("ask", json!({"input": "Go."})),
            "Tried.",
        ),
        (Server::new(tools![refund]).without_elicitation(), refund(), "nobody to ask"),
    ] {
        let listening = server.http(Http::default()).await.unwrap();
        let [server, _] = both_generations(&listening).await;
        let (result, asked) = answering(server, call, &["yes"]).await;
        assert!(asked.is_empty() && format!("{result:?}").contains(said), "{result:?}");
    }
}

/// A workflow with an effect before its question.
#[derive(Default)]
struct Clerk(Arc<AtomicU32>);

#[agent]
impl Clerk {
    async fn on_workflow(&self, flow: &mut Flow<Self>) -> Result<String> {
        self.0.fetch_add(1, Relaxed);
        flow.human("Which desk?").await
    }
}

struct Front;

#[agent]
impl Front {
    #[human_channel]
    async fn window(&self, prompt: &str) -> Result<String> {
        Ok(format!("{} desks", prompt.matches("Which desk?").count()))
    }

    async fn on_agent(&self, cx: &mut amphi_core::Think<Self>) -> Result<String> {
        let model = ScriptedModel::new([
            Reply::call("clerk", json!({"input": "Go."})),
            Reply::text("Asked."),
        ]);
        cx.delegate(Agent::new(model).tools(cx.tools().clone()).run("Go.")).await
    }
}

#[tokio::test]
async fn a_served_workflow_asks_the_channel_of_the_agent_around_its_caller() {
    let starts = Arc::new(AtomicU32::new(0));
    let clerk = Clerk(starts.clone())
        .into_agent(ScriptedModel::default())
        .into_tool("clerk", "Ask the clerk.");
    let listening = Server::for_agent(agent(clerk).journal(MemoryJournal::new()))
        .http(Http::default())
        .await
        .unwrap();
    for server in both_generations(&listening).await {
        let said = Arc::new(Mutex::new(String::new()));
        let kept = said.clone();
        let run = Front.into_agent(ScriptedModel::default()).tools(server).run("Go.").on_event(
            move |event| {
                if let amphi_core::Event::ToolCompleted { output, .. } = event {
                    *kept.lock().unwrap() = output.to_string();
                }
            },
        );
        run.await.unwrap();
        assert_eq!(*said.lock().unwrap(), "1 desks");
    }
    assert_eq!(starts.load(Relaxed), 2);
}

#[tokio::test]
async fn a_journaled_run_waits_for_the_answer_of_a_call_that_can_start_over() {
    let listening = Server::new(tools![greet]).http(Http::default()).await.unwrap();
    let server =
        Client::http(listening.url()).token(listening.token().unwrap()).trusted().connect().await;
    let (journal, model) = (
        MemoryJournal::new(),
        ScriptedModel::new([Reply::call("greet", json!({})), Reply::text("Done.")]),
    );
    let agent = Agent::new(model).tools(server.unwrap()).journal(journal.clone());
    let waiting = agent.run("Go.").with_id("run".into()).await.unwrap_err();
    journal.resolve(&waiting.waits()[0], Resolution::Answer("Later".into())).unwrap();
    let outcome = agent.resume("run".into()).await.unwrap();
    assert_eq!(outcome.messages[2].tool_results().next().unwrap().text(), "Hello, Later.");
}

#[tokio::test]
async fn each_run_hears_its_own_question_and_a_cancel_ends_one() {
    let held = Arc::new(Mutex::new(Vec::new()));
    let contexts = held.clone();
    let ask = Tool::new("ask", "Ask.", json!({"type": "object"}), move |given, cx: ToolContext| {
        contexts.lock().unwrap().push(cx.clone());
        async move { cx.ask(given["what"].to_string()).await }
    });
    let listening = Server::new(ask.unwrap()).http(Http::default()).await.unwrap();
    let [server, _] = both_generations(&listening).await;
    let (asked, mut heard) = tokio::sync::mpsc::unbounded_channel();
    let silent = agent(&server).human_channel(move |prompt| {
        asked.send(prompt).unwrap();
        std::future::pending()
    });
    let run = silent.call(ToolCall::new("ask", json!({"what": "first"})));
    let handle = run.handle();
    let other = async {
        assert!(heard.recv().await.unwrap().contains("first"));
        let (answer, asked) =
            answering(&server, ToolCall::new("ask", json!({"what": "second"})), &["mine"]).await;
        assert!(answer.unwrap() == "mine" && asked[0].contains("second"));
        handle.cancel("enough");
    };
    assert_eq!(tokio::join!(run, other).0.unwrap_err().kind(), ErrorKind::Cancelled);
    until(|| held.lock().unwrap()[0].is_cancelled()).await;
}
