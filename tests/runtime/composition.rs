//! Agents inside agents.

use amphi::{Approvals, State};

use crate::common::*;
use crate::hooks::{Censor, Spy};

fn asks_helper() -> ScriptedModel {
    ScriptedModel::new([
        Reply::call("helper", json!({"input": "help me"})).usage(10, 0),
        Reply::text("thanks").usage(10, 0),
    ])
}

#[tokio::test]
async fn an_agent_as_a_tool_is_part_of_its_callers_run() {
    let inner = ScriptedModel::new([
        marking("refuse").and_call("mark", json!({"label": "ask"})).usage(1, 0),
        "helped".into(),
    ]);
    let helper = Agent::new(&inner)
        .name("Helper")
        .tools(tools![mark])
        .approver(async |_| Decision::deny("the wrong approver"));
    let (approvals, trail) = (Approvals::new(), Trail::default());
    let agent = Agent::new(asks_helper())
        .tools(helper.into_tool("helper", "Help."))
        .guard(Censor(Trail::default()));
    let run =
        agent.run("go").data(trail.clone()).approver(approvals.approver()).on_event(move |event| {
            if let Event::ApprovalRequested { request, .. } = event {
                approvals.resolve(&request.id, Decision::approve());
            }
        });
    let (events, outcome) = collect(run).await;
    let outcome = outcome.unwrap();

    assert_eq!(results(&outcome.messages), ["helped"]);
    assert_eq!(
        (outcome.usage.input, outcome.usage.model_calls, outcome.usage.tool_calls),
        (21, 4, 3)
    );
    assert_eq!(inner.requests()[0].messages, [Message::user("help me")]);
    assert_eq!(trail.get(), ["ask"]);
    assert_eq!(states(&events), [State::Waiting, State::Agent, State::Done]);
    assert_eq!(kinds(&events, "run_"), ["run_started", "run_completed"]);
    let position = |wanted| events.iter().position(|event| kind(event) == wanted).unwrap();
    let nested = &events[position("agent_started")..=position("agent_finished")];
    assert!(
        nested.iter().filter(|event| kind(event) != "transition").all(|event| event
            .meta()
            .step
            .segments()
            .starts_with(&[1, 0]))
    );
}

#[tokio::test]
async fn cancellation_passes_down_and_the_inner_agent_is_released() {
    let spy = Spy::default();
    let helper =
        Agent::new(ScriptedModel::new([Reply::text("Hm").then_stall()])).extension(spy.clone());
    let run = Agent::new(asks_helper()).tools(helper.into_tool("helper", "Help.")).run("go");
    assert_eq!(cancel_at(run, "text_delta").await.unwrap_err().kind(), ErrorKind::Cancelled);
    assert!(
        spy.trail.get().ends_with(&["on_run_end:Cancelled", "release_state"].map(String::from))
    );
}

#[tokio::test]
async fn the_outer_token_limit_binds_the_inner_agent() {
    let inner = ScriptedModel::new(vec![sum(1, 1).usage(10, 0); 9]);
    let helper = Agent::new(&inner).tools(tools![add]).into_tool("helper", "Help.");
    let error =
        Agent::new(asks_helper()).tools(helper).token_limit(30).run("go").await.unwrap_err();
    assert_eq!((error.kind(), inner.requests().len()), (ErrorKind::TokenLimit, 2));
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Pair {
    left: i64,
    right: i64,
}

struct Outer(Agent);

#[agent(input = Pair)]
impl Outer {
    /// Divide.
    #[tool(read_only)]
    fn divide(&self, left: i64, right: i64) -> Result<i64, &str> {
        left.checked_div(right).ok_or("the service says \"0\"")
    }

    async fn on_agent(&self, cx: &mut Think<Self>) -> Result<String> {
        cx.delegate(self.0.run(cx.goal())).await
    }

    async fn on_workflow(&self, flow: &mut Flow<Self>) -> Result<String> {
        let Pair { left, right } = *flow.input();
        Ok(format!("= {}", flow.act(OuterDivide { left, right }).await?))
    }
}

#[tokio::test]
async fn a_strategy_agent_recovers_steps_under_the_fallbacks_limits() {
    let (inner, trail) = (
        ScriptedModel::new([marking("x"), Reply::call("resolve_step", json!({"value": 0}))]),
        Trail::default(),
    );
    let agent = Outer(Agent::new(&inner).tools(tools![mark])).into_agent(silent());
    let (events, outcome) =
        collect(agent.run(Pair { left: 1, right: 0 }).data(trail.clone())).await;
    assert_eq!(outcome.unwrap().output, "= 0");
    assert_has(&results(&inner.requests()[1].messages)[0], "denied");
    assert!(trail.get().is_empty());
    assert!(events.iter().any(|event| matches!(event, Event::AgentFinished { .. })));
}

#[tokio::test]
async fn a_typed_agent_is_a_tool_with_its_inputs_schema() {
    let tool = Outer(Agent::new(silent())).into_agent(silent()).into_tool("divider", "Divide.");
    assert_eq!(
        tool.spec().input_schema["properties"]["input"]["required"],
        json!(["left", "right"])
    );
    assert_eq!(call(tool, json!({"input": {"left": 6, "right": 2}})).await.unwrap(), "= 3");
}

#[tokio::test]
async fn agents_that_nest_without_end_are_stopped() {
    /// Go deeper.
    #[tool]
    async fn deeper(cx: &ToolContext) -> Result<ToolOutput> {
        let agent = Agent::new(silent()).tools(tools![deeper]);
        cx.delegate(agent.call(ToolCall::new("deeper", json!({})))).await
    }
    assert_has(call(tools![deeper], json!({})).await.unwrap_err(), "nested more than 16 deep");
}
