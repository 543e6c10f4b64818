//! What each model call was sent, and what hooks, limits and guardrails made of it.

use amphi_core::{
    Citation, Clearing, Compaction, Extension, File, Part, Pieces, Request, Response, RunContext,
    Screening, ToolCall, ToolOutput,
};
use amphi_trace::{ItemKind, Kind, Step};

use crate::common::*;

/// Each item of the request at `path`, with its marks and its text.
fn sent(trace: &Trace, path: &str) -> Vec<String> {
    let attempt = trace.attempts.last().unwrap();
    let step = attempt.steps.iter().find(|step| step.path == path).unwrap();
    let line = |sent: amphi_trace::Sent<'_>| {
        let marks = [(sent.is_new, "+"), (sent.item.by_hook, "hook ")];
        let marks: String = marks.iter().filter(|mark| mark.0).map(|mark| mark.1).collect();
        format!("{marks}{:?}: {}", sent.item.kind, sent.item.content[0].1.replace('\n', "; "))
    };
    attempt.request(step).unwrap().into_iter().map(line).collect()
}

fn notes<'a>(step: &'a Step, label: &str) -> Vec<&'a str> {
    step.notes.iter().filter(|note| note.label == label).map(|note| &*note.text).collect()
}

struct Dated;

impl Extension for Dated {
    async fn context_messages(&self, _: &RunContext) -> Result<Vec<Message>> {
        Ok(vec![Message::user("It is Monday.")])
    }
}

const SETTINGS: &str = "Settings: model: scripted; purpose: turn; tool choice: auto";

#[tokio::test]
async fn a_third_turn_has_its_whole_request_with_what_is_new_marked() {
    let model = ScriptedModel::new([say("a"), say("a"), "ok".into()]);
    let agent = Agent::new(model).system("Be brief.").tools(tools![echo]).extension(Dated);
    let history = [Message::user("Hi."), Message::assistant("Hello.")];
    let trace = traced(agent.run("go").history(history)).await;
    let expected = [
        SETTINGS,
        "System: Be brief.",
        "Tool: Give the text back.",
        "Context: It is Monday.",
        "Message: Hi.",
        "Message: Hello.",
        "Message: go",
        r#"Message: {"text":"a"}"#,
        "Message: a",
        r#"+Message: {"text":"a"}"#,
        "+Message: a",
    ];
    assert_eq!(sent(&trace, "4"), expected);
    assert_eq!(sent(&trace, "0")[4..], ["Message: Hi.", "Message: Hello.", "+Message: go"]);
    assert_has(&trace, "sent: 8 messages, 1 tool");
    assert_has(trace.tree().step("4"), "context message from the user\n      text: It is Monday.");
    assert_eq!(trace.tree().full(true).to_string().matches("Be brief.").count(), 1);
}

#[tokio::test]
async fn a_summary_takes_the_place_of_what_it_covers() {
    let replies = [say("a").usage(100, 0), say("b").usage(900, 0), "In short.".into(), "ok".into()];
    let agent = Agent::new(ScriptedModel::new(replies)).tools(tools![echo]).extension(Dated);
    let trace = traced(agent.compaction(Compaction::new(1000).keep(1)).run("go")).await;
    let last = sent(&trace, &trace.steps().last().unwrap().path);
    let summary = "+Summary: Summary of the conversation so far:; In short.";
    assert_eq!(last[2..4], ["Context: It is Monday.", summary]);
    assert!(!last.contains(&"Message: go".to_owned()), "{last:?}");
}

#[tokio::test]
async fn a_result_that_was_cut_shows_what_the_model_got() {
    let (long, model) = ("x".repeat(5000), ScriptedModel::default());
    model.push(say(&long).and_call("echo", json!({"text": "short"})).and_call("echo", json!({})));
    model.push("ok");
    let agent = Agent::new(&model).tools(tools![echo]).max_result_bytes(1000);
    let trace = traced(agent.run("go")).await;
    let [_, _, cut, whole, failed, _] = &trace.attempts[0].steps[..] else { panic!("{trace}") };
    let request = model.requests().remove(1);
    let got = request.messages[2].tool_results().next().unwrap().text();
    assert_has(&trace, "the model got: … [cut: only the first 1000 of 5000 bytes");
    assert_eq!((&cut.output, notes(cut, "the model got")), (&long, vec![&*got]));
    assert_eq!(
        [&cut.marks[..], &whole.marks, &failed.marks],
        [&["cut for the model"][..], &[], &[]]
    );
}

#[tokio::test]
async fn a_request_shows_which_results_were_cleared() {
    let long = "x".repeat(9000);
    let agent = Agent::new(ScriptedModel::new([say(&long), say("b"), "ok".into()]));
    let clearing = Clearing::default().keep(1).every(1);
    let trace = traced(agent.tools(tools![echo]).clear_results(clearing).run("go")).await;
    let last = sent(&trace, &trace.steps().last().unwrap().path).join("\n");
    assert_has(&last, "[cleared; it is result 1 of `read_result`]");
    assert_has(&last, "Read more of an earlier tool result");
    assert_eq!(trace.attempts[0].steps[2].output, long);
}

struct Meddler;

impl Extension for Meddler {
    async fn before_model(
        &self,
        _: &RunContext,
        request: &mut Request,
    ) -> Result<Option<Response>> {
        if request.messages.len() > 1 {
            return Ok(Some(Response::text("From the cache.")));
        }
        request.temperature = Some(0.5);
        request.messages.push(Message::user("Hurry."));
        Ok(None)
    }

    async fn after_model(&self, _: &RunContext, response: &mut Response) -> Result<()> {
        if response.message.tool_calls().count() > 0 {
            response.message = response.message.with("Calling.");
        }
        Ok(())
    }

    async fn before_tool(&self, _: &RunContext, call: &mut ToolCall) -> Result<Option<ToolOutput>> {
        call.arguments = call.arguments.replace("one", "two");
        Ok(None)
    }

    async fn after_tool(
        &self,
        _: &RunContext,
        call: &ToolCall,
        result: &mut Result<ToolOutput>,
    ) -> Result<()> {
        if call.name == "key" {
            *result = Ok("[removed]".into());
        }
        Ok(())
    }
}

#[tokio::test]
async fn a_hooks_change_is_the_hooks_and_what_it_removed_stays_out() {
    /// Give the key.
    #[tool]
    fn key() -> &'static str {
        "SECRET"
    }
    let reply = say("one").and_call("key", json!({})).and_call("echo", json!({"text": "same"}));
    let agent = Agent::new(ScriptedModel::new([reply])).tools(tools![echo, key]).extension(Meddler);
    let trace = traced(agent.run("go")).await;
    let changes: Vec<_> = trace.steps().map(|step| notes(step, "changed by").join(" ")).collect();
    let both = "Meddler::before_model Meddler::after_model";
    assert_eq!(changes, ["", both, "Meddler::before_tool", "Meddler::after_tool", "", ""]);
    let last = trace.steps().last().unwrap();
    assert_eq!((notes(last, "supplied by"), last.ran), (vec!["Meddler::before_model"], false));
    let request = sent(&trace, "0");
    assert_eq!(request[0], format!("+hook {SETTINGS}; temperature: 0.5"));
    assert_eq!(request[3..], ["+Message: go", "+hook Message: Hurry."]);
    assert!(!json!(trace).to_string().contains("SECRET"));
}

fn broken() -> Agent {
    let error = Error::new(ErrorKind::Transport, "the line went dead");
    let reply = Reply::text("The code is 1234").and_call("echo", json!({"text": "x"}));
    Agent::new(ScriptedModel::new([reply.usage(70, 5).then_fail(error)]))
}

#[tokio::test]
async fn a_broken_reply_keeps_its_text_and_its_tokens() {
    let trace = traced(broken().run("go")).await;
    let step = &trace.attempts[0].steps[1];
    assert_eq!(
        notes(step, "text before it broke off"),
        ["The code is 1234\necho({\"text\":\"x\"}"]
    );
    assert_eq!((step.usage.unwrap().input, trace.usage().input), (70, 70));
}

#[tokio::test]
async fn a_try_that_broke_off_and_a_providers_search_are_on_the_call_that_answered() {
    use amphi_core::provider::ProviderToolKind;
    use amphi_core::{Delta, Deltas, Provider, Usage};

    struct Flaky;
    impl Provider for Flaky {
        fn name(&self) -> &str {
            "flaky"
        }
        async fn respond(&self, _: &Request, deltas: &mut Deltas<'_>) -> Result<Response> {
            let (error, delay) = (&Error::new(ErrorKind::Server, "oops"), Default::default());
            deltas.send(Delta::Usage(Usage::tokens(10, 1)));
            deltas.send(Delta::Text("Half"));
            deltas.send(Delta::Retry { attempt: 1, delay, error });
            deltas.send(Delta::ProviderTool { kind: ProviderToolKind::WebSearch, input: "tides" });
            deltas.send(Delta::Text("Whole."));
            let mut response = Response::text("Whole.");
            response.usage = Usage::tokens(10, 2);
            Ok(response)
        }
    }
    let trace = traced(Agent::new(Model::new(Flaky)).run("go")).await;
    let step = &trace.attempts[0].steps[1];
    assert_eq!(
        [notes(step, "text before it broke off"), notes(step, "web_search")],
        [["Half"], ["tides"]]
    );
    assert_eq!((&*step.output, step.usage), ("Whole.", Some(trace.usage())));
    assert_eq!(trace.usage().total(), 23);
}

#[tokio::test]
async fn a_broken_reply_does_not_get_round_a_hook_that_vets_replies() {
    let agent = broken().after_model(|_, response| {
        response.message = Message::assistant(response.message.text().replace("1234", "****"));
    });
    let trace = traced(agent.run("go")).await;
    assert_has(&trace, "text before it broke off: The code is ****");
    assert!(
        !json!(trace.steps().map(|step| &step.notes).collect::<Vec<_>>())
            .to_string()
            .contains("is 1234")
    );
}

#[tokio::test]
async fn nothing_that_a_guardrail_blocked_or_took_out_is_in_the_files() {
    let judge = |text: &str| match text {
        _ if text.contains("BLOCKED") => Screening::Block("not that".into()),
        _ => Screening::Rewrite(text.replace("SECRET", "***")),
    };
    let dir = tempfile::tempdir().unwrap();
    let recorder = Recorder::in_dir(&dir).unwrap();
    let cut = Error::new(ErrorKind::Transport, "cut");
    let thought = Reply::text("").and(Part::Reasoning("SECRET. BLOCKED.".into())).and("A SECRET.");
    for (input, reply, mail, shown) in [
        ("BLOCKED", Reply::text("ok"), "hi", "error: not that"),
        ("a SECRET", thought, "BLOCKED", "message blocked"),
        ("go", say("x"), "my SECRET", "my ***"),
        ("go", Reply::text("One SECRET. Then BLOCKED. End."), "hi", "error: not that"),
        ("go", Reply::text("One SECRET. Half a SECRET").then_fail(cut), "hi", "error: cut"),
    ] {
        let agent = Agent::new(ScriptedModel::new([reply, "ok".into()]))
            .tools(tools![echo])
            .input_guardrail(async move |_, message| Ok(judge(&message.text())))
            .streaming_guardrail(Pieces::Sentences, async move |_, text| Ok(judge(text)));
        let run = recorder.record(agent.run(input));
        let id = run.id();
        assert!(run.handle().send(mail));
        let _ = run.await;
        assert_has(recorder.trace(id).unwrap(), shown);
        let file =
            std::fs::read_to_string(dir.path().join(format!("runs/{id}/trace.json"))).unwrap();
        assert!(!file.contains("SECRET") && !file.contains("BLOCKED"), "{file}");
    }
}

#[tokio::test]
async fn handoffs_withdrawn_answers_files_and_citations_are_shown() {
    let cited =
        Citation { supports: "7".into(), title: Some("bill.txt".into()), ..Citation::default() };
    let replies = [
        Reply::call("transfer_to_billing", json!({})),
        "Seven.".into(),
        Reply::text(r#"{"value":7}"#).and(Part::Citation(cited)),
    ];
    let model = ScriptedModel::new(replies);
    let billing = Agent::new(&model).name("billing").system("You bill.");
    let agent = Agent::new(&model).system("You sort.").handoff(billing, "For money.");
    let input = Message::user("How much?").with(File::text("CONTENT").named("bill.txt"));
    let trace = traced(agent.run(input).output::<u8>()).await;
    assert_eq!(outline(&trace)[3], "  Moment handoff to billing: Done");
    let calls: Vec<_> = trace.steps().filter(|step| step.kind == Kind::Model).collect();
    assert!(sent(&trace, &calls[1].path).contains(&"+System: You bill.".to_owned()));
    assert_eq!((&calls[1].marks[..], &calls[2].marks[..]), (&["withdrawn"][..], &[][..]));
    assert_eq!(notes(calls[2], "citation"), ["bill.txt for \"7\""]);
    let request = trace.attempts[0].request(calls[2]).unwrap();
    assert_eq!(request[1].item.kind, ItemKind::Format);
    assert_has(trace.tree().step(&calls[2].path), "[file: bill.txt]");
    assert!(!json!(trace).to_string().contains("CONTENT"));
}

/// Changes the first message on every turn, so that no two requests begin alike.
struct Clock;

impl Extension for Clock {
    async fn before_model(
        &self,
        _: &RunContext,
        request: &mut Request,
    ) -> Result<Option<Response>> {
        request.messages.insert(0, Message::user(format!("Turn {}", request.messages.len())));
        Ok(None)
    }
}

#[tokio::test]
async fn the_file_and_the_page_grow_in_step_with_the_run() {
    for (has_clock, most_turns) in [(false, 1000), (true, 300)] {
        let mut sizes = Vec::new();
        for turns in [most_turns / 10, most_turns] {
            let dir = tempfile::tempdir().unwrap();
            let mut agent = chatty(turns);
            if has_clock {
                agent = agent.extension(Clock);
            }
            let recorder = Recorder::in_dir(&dir).unwrap();
            let id = recorder.record(agent.run("go")).await.unwrap().run_id;
            let trace = recorder.trace(id).unwrap();
            let last = trace.attempts[0].request(trace.steps().last().unwrap()).unwrap();
            assert_eq!(last.len(), 3 + 2 * turns + usize::from(has_clock));
            let file = dir.path().join(format!("runs/{id}/trace.json")).metadata().unwrap();
            sizes.push([file.len() as usize, json!(trace).to_string().len()]);
        }
        println!("{sizes:?}");
        assert!((0..2).all(|form| sizes[1][form] < sizes[0][form] * 11), "{sizes:?}");
    }
}
