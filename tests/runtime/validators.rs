//! Validators, withdrawn attempts, and typed answers while they stream.

use amphi::run::PartialAnswer;
use amphi::{Definition, Delta, Deltas, MemoryJournal, Provider, Request, Response};
use proptest::prelude::*;

use crate::common::*;

#[derive(Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
struct Offer {
    cents: u32,
}

fn offer(cents: u32) -> Reply {
    json!({ "cents": cents }).to_string().into()
}

fn strict<A: Definition>(agent: Agent<A>) -> Agent<A> {
    agent.validator(async |cx, offer: &Offer| {
        Trail::of(cx).push(offer.cents);
        Ok(if offer.cents <= 50 { Decision::approve() } else { Decision::deny("the most is 50") })
    })
}

#[tokio::test]
async fn a_denied_answer_goes_back_is_withdrawn_and_is_not_judged_again_on_a_resume() {
    let (model, trail) =
        (ScriptedModel::new([offer(90), "junk".into(), offer(40)]), Trail::default());
    let agent = strict(Agent::new(model.clone())).journal(MemoryJournal::new());
    for _ in 0..2 {
        let (events, ended) =
            collect(agent.run("go").with_id("r".into()).data(trail.clone()).output::<Offer>())
                .await;
        let steps = |of: &str| {
            events
                .iter()
                .filter(|it| kind(it) == of)
                .map(|it| it.meta().step.clone())
                .collect::<Vec<_>>()
        };
        assert_eq!(steps("answer_withdrawn"), steps("model_completed")[..2]);
        let stored = serde_json::to_string(&ended.unwrap().messages).unwrap();
        let mut shown: Vec<Message> = serde_json::from_str(&stored).unwrap();
        shown.retain(|message| !message.is_internal());
        assert_eq!(texts(&shown), ["go", r#"{"cents":40}"#]);
    }
    assert_has(model.requests()[1].messages[2].text(), "the most is 50");
    assert_eq!(trail.get(), ["90", "40"]);
}

/// Make an offer.
#[tool(ends_run)]
fn make(cents: u32) -> Offer {
    Offer { cents }
}

struct Haggles;

#[agent]
impl Haggles {
    async fn on_agent(&self, cx: &mut Think<Self>) -> Result<u32> {
        cx.think(amphi::Unit::new("")).await
    }

    async fn on_workflow(&self, flow: &mut Flow<Self>) -> Result<u32> {
        flow.llm::<Offer>("Offer.").await.map(|offer| offer.cents)
    }
}

#[tokio::test]
async fn nothing_gets_round_a_validator() {
    let stubborn = strict(Agent::new(ScriptedModel::new([offer(90), offer(80), offer(70)])));
    let error = stubborn.run("go").output::<Offer>().await.unwrap_err();
    assert_eq!(
        (error.kind(), error.messages().last().unwrap().is_internal()),
        (ErrorKind::InvalidOutput, true)
    );

    let calls = [90, 40].map(|cents| Reply::call("make", json!({ "cents": cents })));
    let by_tool = strict(Agent::new(ScriptedModel::new(calls)).tools(tools![make]));
    assert_eq!(by_tool.run("go").output::<Offer>().await.unwrap().output.cents, 40);

    let recovery = Reply::call("resolve_step", json!({"value": {"cents": 90}}));
    let recovered =
        strict(Haggles.into_agent(ScriptedModel::new([Reply::error(outage()), recovery])));
    assert_has(recovered.run("go").await.unwrap_err(), "the most is 50");
}

struct Split(String, usize);

impl Provider for Split {
    fn name(&self) -> &str {
        "split"
    }

    async fn respond(&self, _: &Request, deltas: &mut Deltas<'_>) -> Result<Response> {
        for piece in self.0.chars().collect::<Vec<_>>().chunks(self.1) {
            deltas.send(Delta::Text(&String::from_iter(piece)));
        }
        Ok(Response::text(&self.0))
    }
}

fn partials(events: &[Event]) -> Vec<Option<Value>> {
    let mut answer = PartialAnswer::default();
    let changed = |event| if answer.hear(event) { Some(answer.value().cloned()) } else { None };
    events.iter().filter_map(changed).collect()
}

#[tokio::test]
async fn a_partial_answer_grows_and_starts_over_when_it_is_withdrawn() {
    let text = "```json\n{\"value\": [\"\\ud83d\\ude00b\", \"\"]}\n```";
    let (events, _) =
        collect(Agent::new(Split(text.into(), 1)).run("go").output::<Vec<String>>()).await;
    let expected = [json!([]), json!([""]), json!(["😀"]), json!(["😀b"]), json!(["😀b", ""])];
    assert_eq!(partials(&events), expected.map(Some));

    let agent = strict(Agent::new(ScriptedModel::new([offer(90), offer(40)])));
    let seen = partials(&collect(agent.run("go").output::<Offer>()).await.0);
    assert_eq!(
        (seen.iter().filter(|it| it.is_none()).count(), seen.last().unwrap()),
        (1, &Some(json!({"cents": 40})))
    );
}

fn is_start_of(part: &Value, whole: &Value) -> bool {
    match (part, whole) {
        (Value::String(part), Value::String(whole)) => whole.starts_with(part),
        (Value::Array(part), Value::Array(whole)) => {
            part.len() <= whole.len() && part.iter().zip(whole).all(|(a, b)| is_start_of(a, b))
        }
        (Value::Object(part), Value::Object(whole)) => {
            part.iter().all(|(key, it)| whole.get(key).is_some_and(|all| is_start_of(it, all)))
        }
        _ => part == whole,
    }
}

fn values() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        any::<Option<bool>>().prop_map(Value::from),
        any::<i32>().prop_map(Value::from),
        "(?s).{0,6}".prop_map(Value::from)
    ];
    leaf.prop_recursive(4, 24, 4, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
            prop::collection::btree_map("[a\"\\\\,]{0,3}", inner, 0..4).prop_map(Value::from_iter),
        ]
    })
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn each_partial_answer_is_a_start_of_the_next(value in values(), size in 1..8_usize, is_pretty: bool) {
        let held = json!({ "value": [value] });
        let text = if is_pretty { format!("{held:#}") } else { held.to_string() };
        let (mut events, _) = block_on(collect(Agent::new(Split(text, size)).run("go").output::<Vec<Value>>()));
        events.retain(|event| kind(event) != "model_completed");
        let seen: Vec<_> = partials(&events).into_iter().map(Option::unwrap).collect();
        prop_assert!(seen.windows(2).all(|pair| is_start_of(&pair[0], &pair[1])));
        prop_assert_eq!(seen.last(), Some(&held["value"]));
    }

    #[test]
    fn no_text_makes_a_partial_answer_panic(text in r#"[\[\]{}",:\\u d8é1a]{0,40}"#) {
        let (events, _) = block_on(collect(Agent::new(Split(text, 2)).run("go").output::<Offer>()));
        prop_assert!(partials(&events).iter().flatten().all(|value| value.is_object() || value.is_array()));
    }
}
