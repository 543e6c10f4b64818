//! Results that are too long for a request, or too old.

use amphi::journal::StepKind;
use amphi::store::Store;
use amphi::{Clearing, Compaction, MemoryJournal, MemoryStore, Part, Request, ToolResult};
use proptest::prelude::*;

use crate::common::*;

/// Give a text so many times.
#[tool(read_only)]
async fn repeat(text: &str, times: usize) -> String {
    text.repeat(times)
}

/// Wait for a person.
#[tool(approval)]
async fn confirm() {}

fn giving(text: &str, times: usize) -> Reply {
    Reply::call("repeat", json!({ "text": text, "times": times }))
}

fn reading(arguments: Value) -> Reply {
    Reply::call("read_result", arguments)
}

fn agent(model: &ScriptedModel) -> Agent {
    Agent::new(model).tools(tools![repeat]).max_turns(999)
}

fn rounds(count: usize, bytes: usize) -> ScriptedModel {
    ScriptedModel::new((0..count).map(|_| giving("x", bytes)).chain(["Done.".into()]))
}

/// The requests that do not begin with the one before.
fn breaks(model: &ScriptedModel) -> Vec<usize> {
    let requests = model.requests();
    (1..requests.len())
        .filter(|&at| !requests[at].messages.starts_with(&requests[at - 1].messages))
        .collect()
}

fn last_sent(model: &ScriptedModel) -> Vec<String> {
    results(&model.requests().pop().unwrap().messages)
}

#[tokio::test]
async fn a_long_result_is_cut_for_the_model_alone_which_can_read_on() {
    let model = ScriptedModel::new([
        giving("ok", 1),
        giving("é", 15),
        reading(json!({"result": 2, "offset": 11})),
        reading(json!({"result": 2, "offset": 20, "length": 999})),
        "Done.".into(),
    ]);
    let (events, outcome) = collect(agent(&model).max_result_bytes(11).run("go")).await;
    assert_eq!(
        last_sent(&model)[1..],
        [
            "ééééé\n[cut: only the first 10 of 30 bytes are shown; the whole is result 2 of `read_result`]",
            "ééééé\n[bytes 10 to 20 of 30; go on at offset 20]",
            "ééééé\n[bytes 20 to 30 of 30; the end]",
        ]
    );
    let whole = "é".repeat(15);
    assert_eq!(results(&outcome.unwrap().messages)[1], whole);
    assert!(events.iter().any(
        |event| matches!(event, Event::ToolCompleted { output, .. } if output.to_string() == whole)
    ));
    let counts: Vec<_> = model.requests().iter().map(|request| request.tools().len()).collect();
    assert_eq!((counts, breaks(&model)), (vec![1, 1, 2, 2, 2], vec![]));
}

#[tokio::test]
async fn a_later_run_of_the_session_searches_in_it() {
    let text = format!("{0}İ NÅL one{0}nål two{0}", ".".repeat(2000));
    let model = ScriptedModel::new([giving(&text, 1), "Done.".into()]);
    let agent = agent(&model).max_result_bytes(400).sessions(MemoryStore::new());
    agent.run("go").session("s").await.unwrap();
    model.push(
        reading(json!({"result": 1, "find": "Nål"}))
            .and_call("read_result", json!({"result": 1, "find": "nål", "offset": 4011}))
            .and_call("read_result", json!({"result": 1, "find": "pin"}))
            .and_call("read_result", json!({"result": 1, "offset": u64::MAX}))
            .and_call("read_result", json!({"result": 0})),
    );
    model.push("Found.");
    agent.run("Find it.").session("s").await.unwrap();
    let sent: Vec<_> = last_sent(&model).iter().map(|text| text.replace('.', "")).collect();
    assert_eq!(
        sent[1..],
        [
            "[at 1903] İ NÅL one\n[matches: 2; go on at offset 4011]",
            "[at 3911] nål two\n[matches: 1]",
            "[no match; try a shorter text]",
            "Error: invalid arguments: it has only 6019 bytes",
            "Error: invalid arguments: no notice names a result 0",
        ]
    );
    assert_eq!(breaks(&model), [0; 0]);
}

#[tokio::test]
async fn a_result_that_a_hook_withholds_cannot_be_read() {
    let blank = |part: &Part| match part {
        Part::ToolResult(it) if it.name == "repeat" && it.text().starts_with('s') => {
            Part::ToolResult(ToolResult { content: vec!["hidden".into()], ..it.clone() })
        }
        other => other.clone(),
    };
    let withhold = move |_: &_, request: &mut Request| {
        request
            .messages
            .iter_mut()
            .for_each(|it| *it = it.with_parts(it.parts().iter().map(blank)));
    };
    let gives = [giving("s", 5), giving("s", 50), giving("p", 50)];
    let reads = [1, 2, 3].map(|number| reading(json!({ "result": number })));
    let model = ScriptedModel::new(gives.into_iter().chain(reads).chain(["Done.".into()]));
    agent(&model).max_result_bytes(10).before_model(withhold).run("go").await.unwrap();
    let sent = last_sent(&model);
    sent[3..5].iter().for_each(|refusal| assert_has(refusal, "no notice names"));
    assert_has(&sent[5], "pppppppppp\n[bytes 0 to 10");
}

#[tokio::test]
async fn the_reader_makes_way_for_a_tool_of_its_name() {
    let own = tools![mark].map(|tool| tool.with_spec(|spec| spec.name = "read_result".into()));
    let read = Reply::call("read_result_", json!({"result": 1, "offset": 15}));
    let model = ScriptedModel::new([giving("x", 20), read, "Done.".into()]);
    agent(&model).tools(own).max_result_bytes(10).run("go").await.unwrap();
    assert_has(last_sent(&model).concat(), "result 1 of `read_result_`]xxxxx\n[bytes 15");
}

#[tokio::test]
async fn old_results_are_cleared_in_steps_and_the_history_stays_whole() {
    let model = rounds(41, 1000);
    let outcome = agent(&model).clear_results(Clearing::default()).run("go").await.unwrap();
    assert_eq!(breaks(&model), [16, 28, 40]);
    let (sent, whole) = (last_sent(&model), "x".repeat(1000));
    assert_eq!(sent[35], "[cleared; it is result 36 of `read_result`]");
    assert_eq!(sent[36..], [&*whole; 5]);
    assert_eq!(results(&outcome.messages), [&*whole; 41]);
}

#[tokio::test]
async fn short_and_excepted_results_are_never_cleared() {
    for (bytes, clearing) in
        [(200, Clearing::default()), (5000, Clearing::default().except(["repeat"]))]
    {
        let model = rounds(60, bytes);
        agent(&model).clear_results(clearing).run("go").await.unwrap();
        assert_eq!(breaks(&model), [0; 0]);
        assert_eq!(model.requests()[60].tools().len(), 1);
    }
    let none_kept = agent(&silent()).clear_results(Clearing::default().keep(0)).run("go").await;
    assert_eq!(none_kept.unwrap_err().kind(), ErrorKind::Config);
}

#[tokio::test]
async fn clearing_comes_before_a_summary_is_needed() {
    let (model, summariser) = (rounds(30, 6000), silent());
    let agent = agent(&model).compaction(Compaction::new(25_000).model(&summariser));
    agent.clear_results(Clearing::default().keep(2)).run("go").await.unwrap();
    assert_eq!((breaks(&model), summariser.requests().len()), (vec![8, 14, 20, 26], 0));
}

#[tokio::test]
async fn a_cleared_image_comes_back_when_it_is_read() {
    /// Take a picture.
    #[tool]
    async fn shoot() -> Vec<Image> {
        vec![Image::url("https://example.com/a.png"); 3]
    }
    let shot = Reply::call("shoot", json!({}));
    let model =
        ScriptedModel::new([shot, giving("x", 1), reading(json!({"result": 1})), "Done.".into()]);
    let agent =
        agent(&model).tools(tools![shoot]).clear_results(Clearing::default().keep(1).every(1));
    agent.run("go").await.unwrap();
    let images = |request: &Request| {
        let parts =
            request.messages.iter().flat_map(Message::tool_results).flat_map(|it| &it.content);
        parts.filter(|part| matches!(part, Part::Image(_))).count()
    };
    assert_eq!(model.requests().iter().map(images).collect::<Vec<_>>(), [0, 3, 0, 3]);
}

#[tokio::test]
async fn a_deploy_may_turn_clearing_on_and_off_in_a_suspended_run() {
    let wait = || [giving("x", 9000), giving("y", 9000), Reply::call("confirm", json!({}))];
    let model = ScriptedModel::new([wait(), wait()].concat().into_iter().chain(["Done.".into()]));
    let journal = MemoryJournal::new();
    let plain =
        agent(&model).tools(tools![confirm]).max_result_bytes(8500).journal(journal.clone());
    let clearing = plain.clone().clear_results(Clearing::default().keep(1).every(1));
    let run = plain.run("go");
    let (id, mut result) = (run.id(), run.await);
    for agent in [clearing, plain] {
        journal.resolve(&result.unwrap_err().waits()[0], Decision::approve()).unwrap();
        result = agent.resume(id).await;
    }
    assert_eq!(result.unwrap().output, "Done.");
    assert_has(&results(&model.requests()[3].messages)[0], "[cleared");
}

/// Earlier versions put the cut text in the history, and their runs must still resume.
#[tokio::test]
async fn a_journal_knows_a_long_result_by_its_plainly_cut_text() {
    let fingerprints = async |text: &'static str, limit| {
        let tool =
            Tool::new(
                "get",
                "Get it.",
                json!({"type": "object"}),
                move |_, _| async move { Ok(text) },
            );
        let model = ScriptedModel::new([Reply::call("get", json!({})), "Done.".into()]);
        let journal = MemoryJournal::new();
        let run = Agent::new(model)
            .tools(tool.unwrap())
            .max_result_bytes(limit)
            .journal(journal.clone())
            .run("go");
        let id = run.id();
        run.await.unwrap();
        let steps = journal.steps_of(id).await.unwrap().into_values().map(|entry| entry.signature);
        steps.filter(|it| it.kind == StepKind::Model).map(|it| it.fingerprint).collect::<Vec<_>>()
    };
    let cut = "abc\n[cut: only the first 3 of 6 bytes are shown]";
    assert_eq!(fingerprints("abcdef", 3).await, fingerprints(cut, 999).await);
    assert_ne!(fingerprints("abcdef", 3).await, fingerprints("abcdef", 999).await);
}

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn the_pages_of_a_result_make_up_all_of_it(text in "[aé天🙂\n]{30,60}", limit in 1..30_usize) {
        let whole = text.clone();
        let model = answering(move |request| match results(&request.messages).pop() {
            None => giving(&whole, 1),
            Some(last) if last.contains("[cut") => reading(json!({"result": 1})),
            Some(last) => match last.split_once("go on at offset ") {
                Some((_, next)) => reading(json!({"result": 1, "offset": next.trim_end_matches(']')})),
                None => "Done.".into(),
            },
        });
        let agent = Agent::new(model).tools(tools![repeat]).max_turns(99).max_result_bytes(limit);
        let results = results(&block_on(agent.run("go").into_future()).unwrap().messages);
        let pages = results[1..].iter().map(|page| page.rsplit_once("\n[bytes").unwrap().0);
        prop_assert_eq!(pages.collect::<String>(), text);
    }

    #[test]
    fn a_sessions_next_run_begins_with_the_last_request(
        sizes in prop::collection::vec(0..12_000_usize, 1..20), keep in 1..4_usize, every in 1..5_usize,
    ) {
        let model = ScriptedModel::new(sizes.iter().map(|size| giving("x", *size)).chain(["a".into(), "b".into()]));
        let agent = agent(&model).max_result_bytes(9000).sessions(MemoryStore::new());
        let agent = agent.clear_results(Clearing::default().keep(keep).every(every));
        for _ in 0..2 {
            block_on(agent.run("go").session("s").into_future()).unwrap();
        }
        let [.., last, next] = &model.requests()[..] else { unreachable!() };
        prop_assert!(next.messages.starts_with(&last.messages));
        prop_assert_eq!(next.tools().names(), last.tools().names());
    }
}
