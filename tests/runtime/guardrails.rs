//! What a guardrail blocks or takes out is never sent, stored or streamed.

use std::time::Duration;

use amphi::store::{RunFilter, Store};
use amphi::{
    Definition, Delta, Deltas, MemoryJournal, Part, Pieces, Provider, Request, Resolution,
    Response, Role, Screening, SessionStore, Usage,
};
use proptest::prelude::*;
use tokio::time::sleep;

use crate::common::*;

async fn judge(text: &str) -> Result<Screening> {
    sleep(Duration::from_millis(3)).await;
    Ok(match text {
        _ if text.contains("POISON") => Screening::Block("not that".into()),
        _ if text.contains("PANIC") => panic!("moderation is down"),
        _ => Screening::Rewrite(text.replace("SECRET", "***")),
    })
}

fn on_input<A: Definition>(agent: Agent<A>) -> Agent<A> {
    agent.input_guardrail(async |_, message| judge(&message.text()).await)
}

fn on_output<A: Definition>(agent: Agent<A>, pieces: Pieces) -> Agent<A> {
    agent.streaming_guardrail(pieces, async |_, text| judge(text).await)
}

/// Runs on a journal and a session, and checks that nothing there or in the events has a marked word.
async fn watched<A: Definition>(
    agent: Agent<A>,
    run: impl FnOnce(&Agent<A>) -> amphi::Run<A>,
) -> (Vec<Event>, Result<Outcome<A::Output>>) {
    let store = MemoryJournal::new();
    let agent = agent.journal(store.clone()).sessions(store.clone());
    let (events, ended) = collect(run(&agent).session("s").with_id("r".into())).await;
    assert_clean(&store, &events).await;
    assert_eq!(
        (kind(&events[0]), events.last().unwrap().is_terminal()),
        ("run_started".into(), true)
    );
    (events, ended)
}

async fn assert_clean(store: &MemoryJournal, events: &[Event]) {
    let (steps, session) =
        (store.steps_of("r".into()).await.unwrap(), store.load("s").await.unwrap());
    let kept = events.iter().map(|event| match event {
        Event::RunFailed { error, .. } => {
            format!("{:?} {}", error.messages(), error.partial_text())
        }
        other => format!("{other:?}"),
    });
    let all = format!("{steps:?} {session:?} {}", kept.collect::<String>());
    assert!(["POISON", "SECRET", "PANIC"].iter().all(|word| !all.contains(word)), "{all}");
}

fn streamed(events: &[Event]) -> Vec<&str> {
    events
        .iter()
        .filter_map(|it| if let Event::TextDelta { text, .. } = it { Some(&**text) } else { None })
        .collect()
}

fn parrot() -> Model {
    answering(|request| format!("heard {:?}", texts(&request.messages)).into())
}

#[tokio::test(start_paused = true)]
async fn input_is_screened_before_anything_keeps_it() {
    let run =
        async |input: &str| watched(on_input(Agent::new(parrot())), |it| it.run(input)).await.1;
    assert_eq!(run("a SECRET").await.unwrap().output, r#"heard ["a ***"]"#);
    let (blocked, failed) = (run("POISON").await.unwrap_err(), run("PANIC").await.unwrap_err());
    assert_eq!((blocked.kind(), blocked.message()), (ErrorKind::Blocked, "not that"));
    assert_eq!(failed.kind(), ErrorKind::Hook);

    let cancelled = |agent: &Agent| {
        let run = agent.run("SECRET");
        (run.handle().cancel("stop"), run).1
    };
    let ended = watched(on_input(Agent::new(silent())), cancelled).await.1;
    assert_eq!(ended.unwrap_err().kind(), ErrorKind::Cancelled);
}

#[derive(Serialize, Deserialize)]
struct Note {
    text: String,
}

struct Desk;

#[agent(input = Note)]
impl Desk {
    async fn on_workflow(&self, flow: &mut Flow<Self>) -> Result<Note> {
        let answer = flow.human("Go on?").await?;
        Ok(Note { text: format!("{} {}", flow.input().text, answer.to_uppercase()) })
    }
}

#[tokio::test(start_paused = true)]
async fn a_typed_input_and_answer_are_rewritten_and_each_is_screened_once() {
    for is_queued in [false, true] {
        let (store, trail) = (MemoryJournal::new(), Trail::default());
        let seen = trail.clone();
        let agent = Desk.into_workflow().input_guardrail(async move |_, message| {
            (seen.push("input"), judge(&message.text()).await).1
        });
        let agent = on_output(agent, Pieces::Whole).journal(store.clone());
        let run = || agent.run(Note { text: "SECRET".into() }).with_id("r".into());
        if is_queued {
            run().queue().await.unwrap();
            assert_clean(&store, &[]).await;
        }
        let wait = run().await.map(drop).unwrap_err().waits()[0].clone();
        store.resolve(&wait, Resolution::Answer("secret".into())).unwrap();
        for attempt in [run(), agent.resume("r".into())] {
            let (events, ended) = collect(attempt).await;
            assert_eq!(ended.unwrap().output.text, "*** ***");
            assert_clean(&store, &events).await;
        }
        assert_eq!(trail.get().len(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_run_that_was_queued_without_guardrails_is_screened_by_its_worker() {
    let store = MemoryJournal::new();
    let bare = Agent::new(parrot()).journal(store.clone());
    let refused = on_input(bare.clone()).run("POISON").queue().await;
    assert_eq!(
        (refused.unwrap_err().kind(), store.list_runs(RunFilter::default()).await.unwrap().len()),
        (ErrorKind::Blocked, 0)
    );

    let (rewritten, blocked) =
        (bare.run("SECRET").queue().await.unwrap(), bare.run("POISON").queue().await.unwrap());
    for _ in 0..2 {
        assert_eq!(
            on_input(bare.clone()).resume(rewritten).await.unwrap().output,
            r#"heard ["***"]"#
        );
    }
    on_input(bare).resume(blocked).await.unwrap_err();
    assert_eq!(
        store.list_runs(RunFilter::id(blocked)).await.unwrap()[0].status,
        amphi::store::Status::Failed
    );
}

#[tokio::test(start_paused = true)]
async fn messages_that_are_sent_to_a_run_are_screened_however_late() {
    for at in ["run_started", "model_completed", "never"] {
        let (events, ended) = watched(on_input(Agent::new(parrot())), |agent| {
            let (run, has_sent) = (agent.run("hi"), std::sync::Once::new());
            let handle = run.handle();
            let send = move || {
                has_sent.call_once(|| assert!(handle.send("POISON") && handle.send("SECRET")))
            };
            if at == "never" {
                send();
            }
            run.on_event(move |event| _ = (kind(event) == at).then(&send))
        })
        .await;
        assert_eq!(
            ended.unwrap().messages.iter().filter(|it| it.text() == "***").count(),
            1,
            "{at}"
        );
        assert_eq!(kinds(&events, "message_blocked").len(), 1);
    }
}

/// Streams its reasoning, and then its text in these pieces, a millisecond apart.
struct Paced(&'static str, Vec<String>);

impl Provider for Paced {
    fn name(&self) -> &str {
        "paced"
    }

    async fn respond(&self, _: &Request, deltas: &mut Deltas<'_>) -> Result<Response> {
        deltas.send(Delta::Usage(Usage::tokens(7, 0)));
        deltas.send(Delta::Reasoning(self.0));
        for piece in &self.1 {
            sleep(Duration::from_millis(1)).await;
            deltas.send(Delta::Text(piece));
        }
        let mut response = Response::new([Part::Reasoning(self.0.into()), self.1.concat().into()]);
        response.usage = Usage::tokens(7, 0);
        Ok(response)
    }
}

fn letters(reasoning: &'static str, text: &str) -> Agent {
    Agent::new(Paced(reasoning, text.chars().map(Into::into).collect()))
}

#[tokio::test(start_paused = true)]
async fn text_streams_once_it_has_passed_in_the_pieces_that_the_guardrails_allow() {
    let text = "One SECRET. Version 1.5 too!\nThree。Four";
    for (pieces, expected) in [
        (Pieces::Sentences, &["One ***. ", "Version 1.5 too!\n", "Three。", "Four"][..]),
        (Pieces::Lines, &["One ***. Version 1.5 too!\n", "Three。Four"]),
        (Pieces::Whole, &["One ***. Version 1.5 too!\nThree。Four"]),
    ] {
        let agent = on_output(on_output(letters("a SECRET plan", text), pieces), Pieces::Sentences);
        let (events, ended) = watched(agent, |it| it.run("hi")).await;
        let outcome = ended.unwrap();
        assert_eq!((streamed(&events), outcome.output), (expected.into(), expected.concat()));
        assert_eq!(outcome.messages[1].reasoning(), "a *** plan");
    }
}

#[tokio::test(start_paused = true)]
async fn a_blocked_reply_is_paid_for_and_kept_nowhere_and_blocked_reasoning_is_left_out() {
    let run = async |reasoning, text| {
        watched(on_output(letters(reasoning, text), Pieces::Sentences), |it| it.run("hi")).await
    };
    let (events, ended) = run("", "Fine. POISON here. And a long tail after it.").await;
    let error = ended.unwrap_err();
    assert_eq!(
        (error.kind(), error.usage().input, streamed(&events)),
        (ErrorKind::Blocked, 7, vec!["Fine. "])
    );
    assert!(error.messages().iter().all(|message| message.role() == Role::User));
    assert_eq!(run("", "PANIC").await.1.unwrap_err().kind(), ErrorKind::Hook);
    assert_eq!(run("POISON", "Fine.").await.1.unwrap().messages[1], Message::assistant("Fine."));
}

#[tokio::test(start_paused = true)]
async fn a_cancelled_run_keeps_only_what_had_passed() {
    let agent = on_output(letters("", "Fine. SECRET and more and more."), Pieces::Sentences);
    let error = watched(agent, |it| cancel_at(it.run("hi"), "text_delta")).await.1.unwrap_err();
    assert_eq!((error.kind(), error.partial_text()), (ErrorKind::Cancelled, "Fine. "));
}

#[tokio::test(start_paused = true)]
async fn no_call_of_a_blocked_reply_runs_and_a_hook_s_reply_is_screened_too() {
    let reply = Reply::text("POISON").and_call("add", json!({"left": 1, "right": 2}));
    let agent =
        on_output(Agent::new(ScriptedModel::new([reply])).tools(tools![add]), Pieces::Whole);
    let (events, ended) = watched(agent, |it| it.run("hi")).await;
    assert_eq!((ended.unwrap_err().kind(), kinds(&events, "tool")), (ErrorKind::Blocked, vec![]));

    let cached = Agent::new(silent()).before_model(|_, _| Ok(Some(Response::text("a SECRET"))));
    assert_eq!(
        watched(on_output(cached, Pieces::Whole), |it| it.run("hi")).await.1.unwrap().output,
        "a ***"
    );
}

#[tokio::test(start_paused = true)]
async fn a_nested_agent_inherits_both_kinds() {
    let inner = answering(|request| format!("{} and a SECRET", request.messages[0].text()).into());
    let inner = Agent::new(inner).into_tool("ask", "Ask.");
    let model =
        ScriptedModel::new([Reply::call("ask", json!({"input": "my SECRET"})), "ok".into()]);
    let agent = on_output(Agent::new(model).tools(inner), Pieces::Whole);
    let agent = agent.input_guardrail(async |_, message| {
        Ok(Screening::Rewrite(message.text().replace("my", "the")))
    });
    assert_eq!(results(&agent.run("hi").await.unwrap().messages), ["the *** and a ***"]);
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn the_pieces_add_up_to_the_answer_however_the_text_is_split(
        words in prop::collection::vec(prop::sample::select(&["SECRET", "é。", ". ", "\n", " ", "x"][..]), 0..12),
        size in 1..9_usize,
    ) {
        let text = format!("a{}", words.concat());
        let pieces = text.chars().collect::<Vec<_>>().chunks(size).map(String::from_iter).collect();
        let agent = on_output(Agent::new(Paced("", pieces)), Pieces::Sentences);
        let (events, ended) = block_on(watched(agent, |it| it.run("hi")));
        prop_assert_eq!(streamed(&events).concat(), text.replace("SECRET", "***"));
        prop_assert_eq!(ended.unwrap().output, text.replace("SECRET", "***"));
    }
}
