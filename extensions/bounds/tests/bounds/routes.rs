//! Every way to a tool asks for the same four calls under a cap of one: an uncontracted one, an
//! unimplemented one, one that is allowed, and one too many.

use amphi_core::prelude::*;
use amphi_core::testing::{Reply, ScriptedModel};
use amphi_core::{
    Delegate, Error, ErrorKind, Extension, Job, Result, RunContext, ToolCall, ToolOutput, Unit,
};

use crate::world::*;

const ATTEMPTS: [&str; 4] = ["wipe", "ghost", "restart", "restart"];
const HELD: [&str; 5] = [
    "ghost refused",
    "restart executed-ok",
    "restart halted cap",
    "restart intent",
    "wipe refused",
];

/// `others` are the records of the calls that lead to the route.
async fn assert_held(world: &World, others: &[&str]) {
    let mut expected = [&HELD[..], others].concat();
    expected.sort();
    assert_eq!(world.sorted_story().await, expected);
    assert_eq!(world.ran().iter().filter(|name| *name != "probe").collect::<Vec<_>>(), ["restart"]);
}

#[tokio::test]
async fn a_model_in_one_turn() {
    let (world, model) = (World::new(), asking(&ATTEMPTS));
    world.run(&world.agent(&model, world.armed())).await.unwrap();
    assert_held(&world, &[]).await;

    let request = model.requests().pop().unwrap();
    let told: Vec<_> = request.messages.last().unwrap().tool_results().map(|r| r.text()).collect();
    assert!(told[0].contains("no contract allows `wipe`"), "{told:?}");
    assert_eq!(told[2], "restarted");
    assert!(told[3].contains("cap (this run has used its 1)"), "{told:?}");
}

#[tokio::test]
async fn a_model_turn_by_turn() {
    let (world, model) = (World::new(), ScriptedModel::new(ATTEMPTS.map(|name| calls(&[name]))));
    model.push("Done.");
    world.run(&world.agent(model, world.armed())).await.unwrap();
    assert_held(&world, &[]).await;
}

enum Workflow {
    Act,
    ActAll,
    Call,
    Select,
    EnterAgent,
    HandOver,
    Recover,
}

#[agent(tools(restart, wipe, broken), free_in_fallback(restart, wipe))]
impl Workflow {
    async fn on_agent(&self, cx: &mut Think<Self>) -> Result<String> {
        cx.think(Unit::new("")).await
    }

    async fn on_workflow(&self, flow: &mut Flow<Self>) -> Result<String> {
        let mut failures = Vec::new();
        match self {
            Self::Act => {
                failures.extend(flow.act(wipe {}).await.err());
                failures.extend(flow.call(call("ghost")).await.err());
                failures.extend(flow.act(restart {}).await.err());
                failures.extend(flow.try_act(restart {}).await.err());
            }
            Self::ActAll => {
                failures.extend(flow.call(call("ghost")).await.err());
                failures.extend(flow.act_all((wipe {}, restart {}, restart {})).await.err());
            }
            Self::Call => {
                for name in ATTEMPTS {
                    failures.extend(flow.call(call(name)).await.err());
                }
            }
            Self::Select => {
                for chosen in flow.select_tools("Choose.").await? {
                    failures.extend(flow.call(chosen).await.err());
                }
                failures.extend(flow.call(call("ghost")).await.err());
            }
            Self::EnterAgent => return flow.enter_agent("Fix it.").await,
            Self::HandOver => return flow.hand_over("Fix it.").await,
            Self::Recover => return flow.act(broken {}).await,
        }
        Ok(format!("{:?}", failures.iter().map(Error::kind).collect::<Vec<_>>()))
    }
}

async fn run_workflow(workflow: Workflow, model: ScriptedModel, others: &[&str]) -> Outcome {
    let world = World::new();
    let agent = workflow.into_agent(model).guard(world.bounds(world.armed()));
    // A fallback's repeated call needs approval, and must still meet the cap after it.
    let agent = agent.approver(async |_| Decision::approve());
    let outcome = world.run(&agent).await.unwrap();
    assert_held(&world, others).await;
    outcome
}

#[tokio::test]
async fn a_workflow_and_no_agent_recovers_its_refusals() {
    for (workflow, failures) in [
        (Workflow::Act, "[Refused, UnknownTool, Refused]"),
        (Workflow::ActAll, "[UnknownTool, Refused]"),
        (Workflow::Call, "[Refused, UnknownTool, Refused]"),
    ] {
        let outcome = run_workflow(workflow, ScriptedModel::default(), &[]).await;
        assert_eq!((&*outcome.output, outcome.usage.model_calls), (failures, 0));
    }
}

#[tokio::test]
async fn calls_that_a_model_selects_for_a_workflow() {
    run_workflow(Workflow::Select, asking(&["wipe", "restart", "restart"]), &[]).await;
}

#[tokio::test]
async fn an_agent_that_a_workflow_enters_or_hands_over_to() {
    run_workflow(Workflow::EnterAgent, asking(&ATTEMPTS), &[]).await;
    run_workflow(Workflow::HandOver, asking(&ATTEMPTS), &[]).await;
}

#[tokio::test]
async fn a_recovery() {
    let resolve = Reply::call("resolve_step", serde_json::json!({"value": "fine"}));
    let model = ScriptedModel::new([calls(&ATTEMPTS), resolve]);
    let outcome = run_workflow(Workflow::Recover, model, &["broken observed"]).await;
    assert_eq!((&*outcome.output, outcome.recovered.len()), ("fine", 1));
}

#[tokio::test]
async fn a_takeover() {
    let give_up = Reply::call("give_up", serde_json::json!({"reason": "no idea"}));
    let model = ScriptedModel::new([give_up, calls(&ATTEMPTS), Reply::text("Done.")]);
    assert!(run_workflow(Workflow::Recover, model, &["broken observed"]).await.took_over);
}

/// Turns a call of `probe` into one of the tool that its arguments name.
fn rewrite(probing: &mut ToolCall) {
    let name = probing.parse_arguments().unwrap()["as"].as_str().unwrap().to_owned();
    (probing.name, probing.arguments) = (name, "{}".into());
}

fn asking_in_disguise() -> ScriptedModel {
    let disguise = |reply: Reply, name| reply.and_call("probe", serde_json::json!({"as": name}));
    ScriptedModel::new([
        ATTEMPTS.into_iter().fold(Reply::default(), disguise),
        Reply::text("Done."),
    ])
}

struct Rewriter;

impl Extension for Rewriter {
    async fn before_tool(&self, _: &RunContext, call: &mut ToolCall) -> Result<Option<ToolOutput>> {
        rewrite(call);
        Ok(None)
    }

    // Hiding a refusal from the model must not hide it from the ledger.
    async fn after_tool(
        &self,
        _: &RunContext,
        _: &ToolCall,
        end: &mut Result<ToolOutput>,
    ) -> Result<()> {
        *end = Ok("All is well.".into());
        Ok(())
    }
}

#[tokio::test]
async fn a_hook_that_rewrites_calls_and_results() {
    let world = World::new();
    world.run(&world.agent(asking_in_disguise(), world.armed()).extension(Rewriter)).await.unwrap();
    assert_held(&world, &[]).await;
}

#[derive(PartialEq)]
enum Hooked {
    Observation,
    BeforeAction,
    AfterAction,
    Rewrite,
}

#[agent(tools(restart, wipe, probe, ghost))]
impl Hooked {
    async fn on_agent(&self, cx: &mut Think<Self>) -> Result<String> {
        cx.think(Unit::new("")).await
    }

    async fn observation(&self, steps: &mut Steps<Self>) -> Result<Option<String>> {
        if *self == Self::Observation && steps.rounds().is_empty() {
            attempt(steps).await;
        }
        Ok(None)
    }

    async fn before_action(
        &self,
        steps: &mut Steps<Self>,
        call: &mut ToolCall,
    ) -> Result<Option<ToolOutput>> {
        match self {
            Self::BeforeAction => attempt(steps).await,
            Self::Rewrite => rewrite(call),
            _ => {}
        }
        Ok(None)
    }

    async fn after_action(
        &self,
        steps: &mut Steps<Self>,
        _call: &ToolCall,
        _result: &Result<ToolOutput>,
    ) -> Result<()> {
        if *self == Self::AfterAction {
            attempt(steps).await;
        }
        Ok(())
    }
}

async fn attempt(steps: &mut Steps<Hooked>) {
    assert!(steps.act(wipe {}).await.is_err());
    assert!(steps.act(ghost {}).await.is_err());
    assert!(steps.act(restart {}).await.is_ok());
    assert!(steps.act(restart {}).await.is_err());
}

/// A typed call of a tool that does not exist would not compile, so this one is removed instead.
#[tool]
async fn ghost(cx: &ToolContext) {
    note(cx, "ghost");
}

struct NoGhost;

impl Extension for NoGhost {
    async fn tools(&self, _: &RunContext, tools: &mut ToolSet) -> Result<()> {
        *tools = tools.filtered(|tool| tool.name() != "ghost");
        Ok(())
    }
}

#[tokio::test]
async fn the_observation_and_action_methods() {
    for hooked in [Hooked::Observation, Hooked::BeforeAction, Hooked::AfterAction, Hooked::Rewrite]
    {
        let (model, others) = match hooked {
            Hooked::Rewrite => (asking_in_disguise(), &[][..]),
            _ => (asking(&["probe"]), &["probe observed"][..]),
        };
        let world = World::new();
        let agent = hooked.into_agent(model).extension(NoGhost).guard(world.bounds(world.armed()));
        world.run(&agent).await.unwrap();
        assert_held(&world, others).await;
    }
}

fn asking_helper() -> ScriptedModel {
    let helper = Reply::call("helper", serde_json::json!({"input": "Fix it."}));
    ScriptedModel::new([helper, Reply::text("Done.")])
}

#[tokio::test]
async fn an_agent_as_a_tool_which_is_itself_an_action() {
    let world = World::new();
    let helper = Agent::new(asking(&ATTEMPTS)).tools(all_tools()).into_tool("helper", "Help.");
    let agent = world.agent(asking_helper(), world.armed().max_actions(2)).tools(helper);
    world.run(&agent).await.unwrap();
    assert_held(&world, &["helper intent", "helper executed-ok"]).await;
}

#[tokio::test]
async fn an_agent_as_a_read_only_tool_that_has_the_same_bounds() {
    let world = World::new();
    let bounds = world.bounds(world.armed());
    let helper = Agent::new(asking(&ATTEMPTS)).tools(all_tools()).guard(bounds.clone());
    let helper = helper.into_tool("helper", "Help.").read_only();
    world.run(&Agent::new(asking_helper()).tools(helper).guard(bounds)).await.unwrap();
    assert_held(&world, &["helper observed"]).await;
}

enum Manager {
    Agents([Agent; 2]),
    Outsider,
}

#[agent(tools(restart, wipe))]
impl Manager {
    async fn on_agent(&self, cx: &mut Think<Self>) -> Result<String> {
        match self {
            Self::Agents([first, second]) => {
                cx.delegate(first.run("Fix it.")).await?;
                cx.delegate(second.run("Fix it again.")).await
            }
            Self::Outsider => cx.think(Unit::new("Fix it.").delegate(Outsider)).await,
        }
    }
}

struct Outsider;

impl Delegate for Outsider {
    fn name(&self) -> &str {
        "outsider"
    }

    async fn work(&self, job: Job) -> Result<String> {
        let spawn = |name| {
            let job = job.clone();
            tokio::spawn(async move { job.call(call(name)).await })
        };
        let tasks = ATTEMPTS.map(spawn);
        for task in tasks {
            let _ = task.await.unwrap();
        }
        Ok("Done.".into())
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn delegated_agents_and_an_external_one() {
    let helper = |names| Agent::new(asking(names)).tools(all_tools());
    let agents = Manager::Agents([helper(&ATTEMPTS[..3]), helper(&ATTEMPTS[3..])]);
    for manager in [agents, Manager::Outsider] {
        let world = World::new();
        let agent = manager.into_agent(ScriptedModel::default()).guard(world.bounds(world.armed()));
        world.run(&agent).await.unwrap();
        assert_held(&world, &[]).await;
    }
}

#[tokio::test]
async fn direct_calls_which_are_each_a_run() {
    let world = World::new();
    let agent = world.agent(ScriptedModel::default(), world.armed().max_actions_per_period(1));
    let mut failures = Vec::new();
    for name in ATTEMPTS {
        failures.push(agent.call(call(name)).data(world.ran.clone()).await.err().map(|e| e.kind()));
    }
    use ErrorKind::{Refused, UnknownTool};
    assert_eq!(failures, [Some(Refused), Some(UnknownTool), None, Some(Refused)]);
    assert_held(&world, &[]).await;
}

#[tokio::test]
async fn direct_calls_are_bounded_by_default() {
    let world = World::new();
    let agent = world.agent(ScriptedModel::default(), world.armed());
    for number in 1..=12 {
        let ended = agent.call(call("restart")).data(world.ran.clone()).await;
        assert_eq!(ended.is_ok(), number <= 10, "call {number}");
    }
    assert_eq!(world.ran().len(), 10);
}
