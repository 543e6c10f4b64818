//! The agents that carry out a case, with their tools and their model.

use std::slice::from_ref;
use std::time::Duration;

use amphi::prelude::*;
use amphi::testing::check_history;
use amphi::{
    Compaction, Deltas, Error, ErrorKind, Extension, Provider, Purpose, Request, Response, Result,
    RunContext, ToolCall, Unit, Usage,
};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde_json::{Value, json};
use tokio::time::timeout;

use crate::case::{Call, Feature, Op};
use crate::world::{Process, World};

fn process(cx: &RunContext) -> Process {
    Process::clone(&cx.data().unwrap())
}

async fn take_effect(id: u32, cx: &ToolContext) -> Result<String> {
    let process = process(cx);
    process.travel().await?;
    process.world.facts().effects.entry(id).or_default().push(cx.idempotency_key());
    process.world.tell(format!("effect {id} at {}", cx.step()));
    process.travel().await.map(|()| "done".into())
}

/// Change something.
#[tool]
async fn effect(id: u32, cx: &ToolContext) -> Result<String> {
    take_effect(id, cx).await
}

/// Change something under a key.
#[tool(idempotent, timeout = "10s")]
async fn keyed(id: u32, cx: &ToolContext) -> Result<String> {
    take_effect(id, cx).await
}

/// Change something that is often busy.
#[tool(idempotent, retry = 3, backoff = "2s")]
async fn flaky(id: u32, failures: u32, cx: &ToolContext) -> Result<String> {
    let process = process(cx);
    process.travel().await?;
    if *process.world.facts().reads.entry(id).and_modify(|tries| *tries += 1).or_insert(1)
        <= failures
    {
        return Err(Error::other("busy"));
    }
    take_effect(id, cx).await
}

/// Change something with leave.
#[tool(approval)]
async fn gated(id: u32, cx: &ToolContext) -> Result<String> {
    take_effect(id, cx).await
}

/// Read something.
#[tool(read_only)]
async fn read(id: u32, stalls: u32, cx: &ToolContext) -> Result<String> {
    let process = process(cx);
    if *process.world.facts().reads.entry(id).and_modify(|reads| *reads += 1).or_insert(1) <= stalls
    {
        std::future::pending::<()>().await;
    }
    process.travel().await.map(|()| "seen".into())
}

/// Read a level.
#[tool(read_only)]
async fn level(id: u32, cx: &ToolContext) -> Result<u32> {
    process(cx).travel().await?;
    Err(Error::other(format!("the level of gauge {id} has moved, and now says 77")))
}

/// Have another agent follow a script.
#[tool(idempotent)]
async fn nested(script: usize, has_session: bool, cx: &ToolContext) -> Result<String> {
    let run = helper(process(cx)).run(format!("script {script}"));
    cx.delegate(if has_session {
        run.session(format!("helper {}", cx.step().segments().len()))
    } else {
        run
    })
    .await
}

fn helper(process: Process) -> Agent {
    static TOOLS: std::sync::LazyLock<ToolSet> =
        std::sync::LazyLock::new(|| tools![effect, keyed, gated, read, nested]);
    Agent::new(process.clone()).tools(TOOLS.clone()).sessions(process)
}

impl Call {
    fn as_call(self) -> ToolCall {
        match self {
            Self::Read(id) => ToolCall::new("read", json!({"id": id, "stalls": 0})),
            Self::Effect(id) => ToolCall::new("effect", json!({ "id": id })),
            Self::Idempotent(id) => ToolCall::new("keyed", json!({ "id": id })),
            Self::Gated(id) => ToolCall::new("gated", json!({ "id": id })),
            Self::Nested { script, has_session } => {
                ToolCall::new("nested", json!({"script": script, "has_session": has_session}))
            }
        }
    }
}

pub struct Program(Vec<Op>);

#[agent(tools(effect, keyed, gated, read, level, nested, flaky), max_consecutive_fallbacks = 100)]
impl Program {
    async fn on_agent(&self, cx: &mut Think<Self>) -> Result<String> {
        cx.think(Unit::new("")).await
    }

    async fn on_workflow(&self, flow: &mut Flow<Self>) -> Result<String> {
        Ok(format!("answer: {}", perform_all(flow, &self.0).await?))
    }
}

async fn perform_all(flow: &mut Flow<Program>, ops: &[Op]) -> Result<String> {
    let mut results = Vec::new();
    for op in ops {
        results.push(match perform(flow, op).await {
            Err(error) if error.kind() == ErrorKind::Denied => "denied".into(),
            Err(_) if matches!(op, Op::Act(Call::Nested { .. })) => "failed".into(),
            result => result?,
        });
    }
    Ok(results.join(", "))
}

fn perform<'a>(flow: &'a mut Flow<Program>, op: &'a Op) -> BoxFuture<'a, Result<String>> {
    let process = process(flow.run());
    let work = async move {
        match *op {
            Op::Act(call) => Ok(flow.call(call.as_call()).await?.to_string()),
            Op::ActAll(ref ids) => Ok(flow
                .act_all(ids.iter().map(|&id| effect { id }).collect::<Vec<_>>())
                .await?
                .join("+")),
            Op::Record => {
                flow.record("dice", async || Ok(process.world.random(1000).to_string())).await
            }
            Op::Sleep => flow.sleep(Duration::from_secs(60)).await.map(|()| "slept".into()),
            Op::Ask => flow.human("Go on?").await,
            Op::Llm => flow.llm("Say something.").await,
            Op::EnterAgent(script) => flow.enter_agent(format!("script {script}")).await,
            Op::Retry { id, stalls } => loop {
                if let Ok(seen) =
                    timeout(Duration::from_secs(1), flow.act(read { id, stalls })).await
                {
                    return seen;
                }
            },
            Op::Timeout(millis, ref inner) => {
                timeout(Duration::from_millis(millis), perform(flow, inner))
                    .await
                    .unwrap_or(Ok("late".into()))
            }
            Op::Fail(id, _) => Ok(flow.act(level { id }).await?.to_string()),
            Op::Nap(millis) => {
                flow.sleep(Duration::from_millis(millis)).await.map(|()| "up".into())
            }
            Op::Signal => Ok(format!("<{}>", flow.signal::<u32>("count").await?)),
            Op::Flaky { id, failures } => flow.act(flaky { id, failures }).await,
            Op::Deadline(millis, ref inner) => {
                let work =
                    async |flow: &mut Flow<Program>| perform_all(flow, from_ref(inner)).await;
                match flow.timeout(Duration::from_millis(millis), work).await {
                    Err(error) if error.kind() == ErrorKind::OutcomeUnknown => Ok("cut".into()),
                    ended => Ok(ended?.unwrap_or("late".into())),
                }
            }
            Op::Map(most, ref branches) => Ok(flow
                .map(branches, most, async |flow, ops| perform_all(flow, ops).await)
                .await?
                .join(" | ")),
            Op::Join(ref both) => {
                let branch = |op| {
                    async move |flow: &mut Flow<Program>| perform_all(flow, from_ref(op)).await
                };
                Ok(format!("{:?}", flow.join((branch(&both[0]), branch(&both[1]))).await?))
            }
        }
    };
    work.boxed()
}

/// The number after the last `label` in `text`.
fn number_after(text: &str, label: &str) -> Option<usize> {
    text.rsplit_once(label)?.1.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}

/// A turn's first call, as a summariser is shown it.
fn line(calls: &[Call]) -> String {
    let ToolCall { name, arguments, .. } = calls[0].as_call();
    format!("Call: {name} {arguments}")
}

/// The model keeps no state: it finds its place in its script from the request.
fn reply(world: &World, request: &Request) -> Response {
    let (scripts, last) = (&world.case.scripts, request.messages.last().unwrap().text());
    let call = |name, arguments: Value| Response::new([ToolCall::new(name, arguments).into()]);
    let turn = |script: usize, turn: usize| match scripts[script].get(turn) {
        Some(calls) => Response::new(calls.iter().map(|call| call.as_call().into())),
        None => Response::text(format!("answer: finished {script}")),
    };
    let takeover = |text: &str| {
        let id = number_after(text, "gauge ")?;
        world.case.ops().find_map(|op| {
            if let Op::Fail(failed, script) = op {
                script.filter(|_| *failed as usize == id)
            } else {
                None
            }
        })
    };
    if request.purpose == Purpose::Compaction {
        // Only what the model needs to find its place: the last goal, failure or turn.
        let goals = ["script ", "gauge "].map(|label| {
            (last.rfind(label), format!("{label}{}", number_after(&last, label).unwrap_or(0)))
        });
        let turns = scripts.iter().flatten().map(|calls| (last.rfind(&line(calls)), line(calls)));
        let latest = goals.into_iter().chain(turns).max().filter(|(at, _)| at.is_some());
        return Response::text(latest.map_or("nothing".into(), |(_, mark)| mark));
    }
    let is_recovery = request
        .tools()
        .get("resolve_step")
        .map(|tool| &tool.input_schema["properties"]["value"]["type"]);
    for message in request.messages.iter().rev() {
        let first = message
            .tool_calls()
            .next()
            .map(|call| format!("Call: {} {}", call.name, call.arguments));
        let text = first.unwrap_or(message.text().into());
        let is_first = |calls: &Vec<Call>| text.contains(&line(calls));
        match is_recovery {
            Some(wanted) if wanted == "string" => {
                return call("resolve_step", json!({"value": "fine"}));
            }
            Some(_) if takeover(&text).is_some() => {
                return call("give_up", json!({"reason": "no idea"}));
            }
            Some(_) if text.contains("gauge ") => {
                return call("resolve_step", json!({"value": 77}));
            }
            _ if let Some((script, done)) = scripts
                .iter()
                .enumerate()
                .find_map(|(script, turns)| Some((script, turns.iter().position(is_first)?))) =>
            {
                return turn(script, done + 1);
            }
            _ if let Some(script) = takeover(text.split("These steps").next().unwrap())
                .or(number_after(&text, "script ")) =>
            {
                return turn(script, 0);
            }
            _ if text.starts_with("answer") || text == "hello" => break,
            _ => {}
        }
    }
    Response::text("answer: nothing")
}

impl Provider for Process {
    fn name(&self) -> &str {
        "simulated"
    }

    async fn respond(&self, request: &Request, deltas: &mut Deltas<'_>) -> Result<Response> {
        if let Err(why) = check_history(&request.messages) {
            self.world.facts().violations.push(format!("{why}: {:?}", request.messages));
        }
        self.travel().await?;
        self.world.facts().model_calls += 1;
        if std::mem::take(&mut self.world.facts().fails_next_request) {
            self.world.facts().has_failed_request = true;
            return Err(Error::new(ErrorKind::Server, "outage"));
        }
        let mut response = reply(&self.world, request);
        for (index, call) in response.message.tool_calls().enumerate() {
            deltas.send(amphi::Delta::Call { index, name: &call.name });
        }
        deltas.send(amphi::Delta::Text(&response.message.text().replace("answer", "half")));
        response.usage = Usage::tokens(0, 1);
        self.travel().await.map(|()| response)
    }
}

impl Extension for Process {
    async fn load_state(&self, _: &RunContext) -> Result<()> {
        self.world.facts().loaded_states += 1;
        self.travel().await
    }

    async fn before_tool(
        &self,
        _: &RunContext,
        _: &mut ToolCall,
    ) -> Result<Option<amphi::ToolOutput>> {
        self.travel().await.map(|()| None)
    }

    async fn after_tool(
        &self,
        _: &RunContext,
        _: &ToolCall,
        _: &mut Result<amphi::ToolOutput>,
    ) -> Result<()> {
        self.travel().await
    }

    async fn on_checkpoint(&self, _: &RunContext, checkpoint: amphi::Checkpoint<'_>) -> Result<()> {
        if check_history(checkpoint.messages).is_err() {
            self.world
                .facts()
                .violations
                .push(format!("a checkpoint is not valid: {checkpoint:?}"));
        }
        self.travel().await
    }

    async fn release_state(&self, _: &RunContext) -> Result<()> {
        self.world.facts().loaded_states -= 1;
        Ok(())
    }
}

/// How a person decides on a call: even numbers, and whatever has none, are approved.
pub fn decide(world: &World, request: &amphi::ApprovalRequest) -> Decision {
    match request.arguments["id"].as_u64() {
        Some(id) if id % 2 == 1 => return Decision::deny("no"),
        id => world.facts().approved.extend(id.map(|id| id as u32)),
    }
    Decision::approve()
}

/// The agent as the `deploy`th release of the application sets it up.
pub fn agent(process: &Process, deploy: usize) -> Agent<Program> {
    let case = &process.world.case;
    let agent = Program(case.workflow.clone())
        .into_agent(process.clone())
        .journal(process.clone())
        .sessions(process.clone());
    let mut agent =
        agent.system("Be brief. ".repeat(1 + 30 * deploy)).max_parallel_tools(2 + deploy % 2 * 6);
    if case.has(Feature::Compaction) {
        let estimate = |request: &Request| {
            (100 * request.messages.len() + request.instructions().len()) as u64
        };
        agent = agent.compaction(
            Compaction::new(70_000 + 20_000 * deploy as u64)
                .threshold(0.01)
                .keep(2 + deploy)
                .estimator(estimate),
        );
    }
    if case.has(Feature::Hooks) {
        agent = agent.extension(process.clone());
    }
    if case.has(Feature::Approver) {
        let process = process.clone();
        agent = agent.approver(move |request: std::sync::Arc<amphi::ApprovalRequest>| {
            let process = process.clone();
            async move {
                process
                    .travel()
                    .await
                    .map_or(Decision::deny("dead"), |()| decide(&process.world, &request))
            }
        });
    }
    agent
}
