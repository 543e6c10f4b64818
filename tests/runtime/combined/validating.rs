//! Validators and withdrawn attempts on every path that an answer can take.

use super::*;

/// Make an offer.
#[tool(ends_run)]
fn make(cents: u32, cx: &ToolContext) -> Offer {
    Trail::of(cx).push(cents);
    Offer { cents }
}

#[tokio::test]
async fn output_retries_bound_an_ending_tool_that_a_validator_denies() {
    let (model, trail) =
        (answering(|_| Reply::call("make", json!({"cents": 90}))), Trail::default());
    let agent = strict(Agent::new(model).tools(tools![make]));
    let error = agent.run("go").data(trail.clone()).output::<Offer>().await.unwrap_err();
    assert_eq!((error.kind(), trail.get().len()), (ErrorKind::InvalidOutput, 3));
}

fn shown(messages: &[Message]) -> Vec<String> {
    messages.iter().filter(|it| !it.is_internal()).map(|it| it.text().into()).collect()
}

#[tokio::test]
async fn an_attempt_that_a_sent_message_overtakes_is_validated_or_withdrawn() {
    let agent = strict(Agent::new(ScriptedModel::new([offer(90), offer(40)])));
    let (run, once) = (agent.run("go").output::<Offer>(), std::sync::Once::new());
    let handle = run.handle();
    let run = run.on_event(move |event| {
        if kind(event) == "text_delta" {
            once.call_once(|| _ = handle.send("thanks"));
        }
    });
    let (events, ended) = collect(run).await;
    let shown = shown(&ended.unwrap().messages);
    assert!(!shown.concat().contains("90"), "{shown:?}, withdrawn: {:?}", kinds(&events, "answer"));
}

#[tokio::test]
async fn an_attempt_whose_validator_fails_is_not_shown_as_the_answer() {
    let store = MemoryStore::new();
    let agent = Agent::new(ScriptedModel::new([offer(90)]))
        .validator(async |_, _: &Offer| Err(outage()))
        .sessions(store.clone());
    agent.run("go").session("s").output::<Offer>().await.unwrap_err();
    assert_eq!(shown(&store.get("s").unwrap().messages), ["go"]);
}

struct Transcript;

impl Extension for Transcript {
    async fn on_message(&self, cx: &RunContext, message: &Message) -> Result<()> {
        if !message.is_internal() {
            Trail::of(cx).push(message.text());
        }
        Ok(())
    }
}

#[tokio::test]
async fn on_message_can_tell_a_withdrawn_attempt_from_the_answer() {
    let agent =
        strict(Agent::new(ScriptedModel::new([offer(90), offer(40)]))).extension(Transcript);
    let trail = Trail::default();
    agent.run("go").data(trail.clone()).output::<Offer>().await.unwrap();
    assert_eq!(trail.get(), ["go", r#"{"cents":40}"#]);
}

async fn last_partial<A: Definition>(run: amphi::Run<A>) -> Option<Value> {
    let mut answer = PartialAnswer::default();
    collect(run).await.0.iter().for_each(|event| _ = answer.hear(event));
    answer.value().cloned()
}

#[tokio::test]
async fn a_partial_answer_ends_as_the_answer() {
    let agent = Agent::new(ScriptedModel::new([offer(40)])).journal(MemoryJournal::new());
    for attempt in 1..=2 {
        let run = agent.run("go").with_id("r".into()).output::<Offer>();
        assert_eq!(last_partial(run).await, Some(json!({"cents": 40})), "attempt {attempt}");
    }
}

#[tokio::test]
async fn a_partial_answer_is_not_a_workflow_s_private_step() {
    struct Drafts;
    #[agent]
    impl Drafts {
        async fn on_workflow(&self, flow: &mut Flow<Self>) -> Result<Offer> {
            let _: Note = flow.llm("Rate this customer, for our eyes only.").await?;
            Ok(Offer { cents: 1 })
        }
    }
    let model = ScriptedModel::new([r#"{"text": "a fraud"}"#]);
    assert_ne!(
        last_partial(Drafts.into_agent(model).run("go")).await,
        Some(json!({"text": "a fraud"}))
    );
}
