//! The same work, with each of the things that users add to an agent.

use amphi::bounds::{ActionSet, Book, Bounds, Envelope, Gate, Ledger};
use amphi::mcp::{Client, Http, Server};
use amphi::prelude::*;
use amphi::{Clearing, Limiter, MemoryStore, Pieces, Price, Screening};
use harness::WORKLOAD;

use crate::{model, run, set_up, tools};

struct Librarian;

#[agent(input = Message)]
impl Librarian {
    /// Look it up, and answer.
    #[think]
    async fn answer(&self, cx: &mut Think<Self>) -> amphi::Result<String>;

    async fn on_agent(&self, cx: &mut Think<Self>) -> amphi::Result<String> {
        self.answer(cx).await
    }

    async fn on_workflow(&self, flow: &mut Flow<Self>) -> amphi::Result<String> {
        flow.enter_agent(flow.input().clone()).await
    }
}

struct Survey;

#[agent(input = Message)]
impl Survey {
    async fn on_workflow(&self, flow: &mut Flow<Self>) -> amphi::Result<String> {
        let ask = async |flow: &mut Flow<Self>, _| flow.llm(harness::QUESTION).await;
        let mut answers = flow.map(0..WORKLOAD.branches, WORKLOAD.branches, ask).await?;
        Ok(answers.pop().unwrap_or_default())
    }
}

pub async fn measure(variant: &str, plain: impl Fn(ToolSet) -> Agent) -> amphi::Result<()> {
    let folder = tempfile::tempdir()?;
    let mut _server = None;
    let builder = || model(&WORKLOAD.provider);
    let on = |model: Model| set_up(Agent::new(model), tools());
    let agent = match variant {
        "guardrails" => plain(tools())
            .input_guardrail(async |_, _| Ok(Screening::Pass))
            .streaming_guardrail(Pieces::Sentences, async |_, _| Ok(Screening::Pass)),
        // A specialist is on offer, and is never called.
        "handoff" => plain(tools()).handoff(plain(tools()).name("archive"), "For old books."),
        "fallback" => on(builder().build()?.or(builder().build()?)),
        "limiter" => {
            let limiter = Limiter::new().concurrent(10).requests_per_minute(1_000_000);
            on(builder().limiter(&limiter).build()?)
        }
        "cost" => on(builder().build()?.priced(Price::per_million(3.0, 15.0))).cost_limit(1e6),
        "session" => plain(tools()).sessions(MemoryStore::new()),
        "clearing" => plain(tools()).clear_results(Clearing::default()),
        // The mock calls only the first ten.
        "deferred" => {
            let others: ToolSet = tools().iter().skip(10).cloned().collect();
            plain(tools().iter().take(10).cloned().collect()).tools(others.deferred())
        }
        "branches" | "branches-cost" => {
            let model = builder().build()?.priced(Price::per_million(3.0, 15.0));
            let mut survey = Survey.into_agent(model);
            if variant == "branches-cost" {
                // It pays for them all, but not for all their estimates at once.
                survey = survey.cost_limit(0.004 * WORKLOAD.branches as f64);
            }
            // The text of every branch is streamed, and the harness expects one answer's.
            let per_branch = |survey| async { run(survey).await / WORKLOAD.branches };
            harness::measure(survey, per_branch).await;
            return Ok(());
        }
        "agent" => {
            let agent = Librarian.into_agent(model(&WORKLOAD.provider).build()?);
            harness::measure(set_up(agent, tools()), run).await;
            return Ok(());
        }
        "hooks" => plain(tools())
            .before_model(|_, _| Ok(None))
            .after_model(|_, _| Ok(()))
            .before_tool(|_, _| Ok(None))
            .after_tool(|_, _, _| Ok(())),
        "trace" => {
            let agent = plain(tools());
            amphi::trace::Recorder::in_dir(&folder)?.watch(&agent);
            agent
        }
        "sqlite" => {
            plain(tools()).journal(amphi::sqlite::Store::open(folder.path().join("amphi.db"))?)
        }
        "bounds" => {
            let yaml = format!(
                "contracts: [{{name: all, status: active, scope: library, tier: act, allows: {:?}}}]",
                tools()
            );
            let actions = ActionSet::new(Book::parse("the book", &yaml)?, Gate::scope("library"));
            let envelope = Envelope::new(folder.path().join("STOP"))
                .max_actions(1_000_000)
                .arm(async |_| Ok(()));
            plain(tools()).guard(Bounds::new(
                actions,
                envelope,
                Ledger::open(folder.path().join("ledger"))?,
            ))
        }
        // Both ends are in this process, so the figures count both.
        "mcp" => {
            let server = _server
                .insert(Server::new(tools()).http(Http::port(0).token("loopback-only")).await?);
            plain(Client::http(server.url()).token("loopback-only").connect().await?.tools())
        }
        other => return Err(amphi::Error::other(format!("there is no variant `{other}`"))),
    };
    harness::measure(agent, run).await;
    Ok(())
}
