//! Tools whose result is the answer.

use amphi::{MemoryJournal, MemoryStore, Unit};

use crate::common::*;

#[derive(Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
struct Ticket {
    number: u32,
}

/// File the ticket.
#[tool(ends_run)]
async fn file(title: &str, cx: &ToolContext) -> Result<Ticket, &'static str> {
    Trail::of(cx).push(title);
    if title.is_empty() {
        Err("it needs a title")
    } else {
        Ok(Ticket { number: title.len() as u32 })
    }
}

fn filing(title: &str) -> Reply {
    Reply::call("file", json!({ "title": title }))
}

#[tokio::test]
async fn the_first_success_is_the_answer_and_the_turn_s_other_calls_still_run() {
    let last = filing("four")
        .and_call("mark", json!({"label": "x"}))
        .and_call("file", json!({"title": "a"}));
    let model = ScriptedModel::new([filing(""), last]);
    let agent = Agent::new(&model).tools(tools![file, mark]).max_turns(2).max_result_bytes(5);
    let (events, outcome) = collect(agent.run("go").output::<Ticket>()).await;
    let outcome = outcome.unwrap();
    assert_eq!((outcome.output, outcome.usage.tool_calls), (Ticket { number: 4 }, 4));
    assert!(
        matches!(events.last(), Some(Event::RunCompleted { output, .. }) if output == r#"{"number":4}"#)
    );
    check_history(&outcome.messages).unwrap();
}

#[tokio::test]
async fn a_session_goes_on_after_it_and_the_model_may_answer_by_itself() {
    let model = ScriptedModel::new([filing("a"), "Nothing to file.".into()]);
    let agent = Agent::new(&model).tools(tools![file]).sessions(MemoryStore::new());
    assert_eq!(agent.run("one").session("s").await.unwrap().output, r#"{"number":1}"#);
    assert_eq!(agent.run("two").session("s").await.unwrap().output, "Nothing to file.");
    assert_eq!(texts(&model.requests()[1].messages)[3..], [r#"{"number":1}"#, "two"]);
}

#[tokio::test]
async fn a_resumed_run_ends_with_it_and_a_nested_agent_ends_only_itself() {
    let inner = Agent::new(ScriptedModel::new([filing("abc")])).tools(tools![file]);
    let outer = ScriptedModel::new([Reply::call("clerk", json!({"input": "go"})), "Filed.".into()]);
    let agent = Agent::new(outer)
        .tools(inner.into_tool("clerk", "File."))
        .journal(MemoryJournal::default());
    let (trail, id) = (Trail::default(), "r".into());
    drop_at(agent.run("go").with_id(id).data(trail.clone()), "tool_completed").await;
    let outcome = agent.resume(id).data(trail.clone()).await.unwrap();
    assert_eq!(
        (results(&outcome.messages), &*outcome.output),
        (vec![r#"{"number":3}"#.into()], "Filed.")
    );
    assert_eq!(trail.get(), ["abc"]);
}

#[tokio::test]
async fn a_result_that_cannot_be_the_answer_is_refused_before_any_call() {
    #[derive(Debug, Deserialize, JsonSchema)]
    #[expect(dead_code, reason = "no answer is ever read")]
    struct Receipt {
        cents: u32,
    }
    let agent = Agent::new(silent()).tools(tools![file]);
    assert_has(
        agent.run("go").output::<Receipt>().await.unwrap_err(),
        "its result is no `Receipt`: it has no `cents`",
    );
    assert_eq!(agent.run("go").output::<bool>().await.unwrap_err().kind(), ErrorKind::Config);
}

#[tokio::test]
async fn a_hook_s_substitute_of_another_type_goes_back_to_the_model() {
    let model = ScriptedModel::new([filing("a"), Reply::json(Ticket { number: 0 })]);
    let agent =
        Agent::new(model).tools(tools![file]).before_tool(|_, _| Ok(Some("Closed today.".into())));
    assert_eq!(agent.run("go").output::<Ticket>().await.unwrap().output, Ticket { number: 0 });
}

#[tokio::test]
async fn it_ends_a_think_unit_and_never_the_code_around_it() {
    struct Desk;
    #[agent(tools(file))]
    impl Desk {
        async fn on_agent(&self, cx: &mut Think<Self>) -> Result<u32> {
            Ok(cx.think::<Ticket>(Unit::new("File it.")).await?.number * 10)
        }

        async fn on_workflow(&self, flow: &mut Flow<Self>) -> Result<u32> {
            Ok(flow.act(file { title: "a".into() }).await?.number
                + flow.enter_agent("more").await?)
        }
    }
    assert_eq!(
        Desk.into_agent(ScriptedModel::new([filing("ab")])).run("go").await.unwrap().output,
        21
    );
}

#[tokio::test]
async fn a_message_that_came_meanwhile_earns_another_turn() {
    let run = Agent::new(ScriptedModel::new([filing("a"), "Withdrawn.".into()]))
        .tools(tools![file])
        .run("go");
    let handle = run.handle();
    let run = run
        .on_event(move |event| _ = (kind(event) == "tool_started").then(|| handle.send("Wait!")));
    assert_eq!(run.await.unwrap().output, "Withdrawn.");
}
