//! Deferred tools, and the search for them.

use std::sync::atomic::{AtomicBool, Ordering};

use amphi::embedding::{EmbeddingProvider, Embeddings, TextKind};
use amphi::{
    Action, Compaction, CostBudget, Embedder, Extension, Guard, MemoryJournal, MemoryStore, Price,
    ProviderTool, Request, RunContext, ToolChoice, Usage, Verdict,
};

use crate::common::*;

/// Tell the weather in a city.
///
/// Snippet:
///     forecast(city) -> text
///
/// Guidelines:
///     - Name the country too.
#[tool(read_only)]
async fn forecast(city: &str, cx: &ToolContext) -> String {
    Trail::of(cx).push("forecast");
    format!("rain in {city}")
}

/// Pay money back.
#[tool(approval)]
async fn refund(cx: &ToolContext) {
    Trail::of(cx).push("refund");
}

fn search(query: &str) -> Reply {
    Reply::call("search_tools", json!({ "query": query }))
}

fn forecasting() -> Reply {
    Reply::call("forecast", json!({"city": "Oslo"}))
}

fn agent(model: &ScriptedModel) -> Agent {
    let agent = Agent::new(model).system("Help.").tools(tools![add]);
    agent.tools(tools![forecast].deferred()).tools(tools![refund, mark].deferred())
}

/// The tools of each request.
fn offers(model: &ScriptedModel) -> Vec<String> {
    model.requests().iter().map(|request| request.tools().names().join(" ")).collect()
}

async fn found(agent: &Agent, arguments: Value) -> String {
    agent.call(ToolCall::new("search_tools", arguments)).await.unwrap().output.to_string()
}

#[tokio::test]
async fn a_tool_is_neither_sent_nor_run_before_it_is_found() {
    let early = forecasting().and_call("search_tools", json!({"query": "weather"}));
    let model = ScriptedModel::new([early, search("paying"), forecasting(), "Rain.".into()]);
    let trail = Trail::default();
    let outcome = agent(&model).run("go").data(trail.clone()).await.unwrap();
    let results = results(&outcome.messages);
    assert_has(&results[0], r#"is on offer; the tools are ["add", "search_tools"]"#);
    assert_eq!(
        results[1..],
        ["You can now call `forecast`.", "You can now call `refund`.", "rain in Oslo"]
    );
    assert_eq!(trail.get(), ["forecast"]);
    let all = "add search_tools forecast refund";
    assert_eq!(offers(&model), ["add search_tools", "add search_tools forecast", all, all]);

    let requests = model.requests();
    assert!(requests.iter().all(|request| request.system().unwrap().text() == "Help."));
    assert_eq!(
        requests[1].tools().get("forecast").unwrap().description,
        "Tell the weather in a city.\n\nSnippet: forecast(city) -> text\n\nGuidelines:\n- Name the country too."
    );
}

#[tokio::test]
async fn a_search_takes_what_models_write() {
    let tool = |n| {
        Tool::new(format!("job_{n}"), "Do a job.", json!({"type": "object"}), async |_, _| Ok(()))
    };
    let agent = Agent::new(silent())
        .tools((0..80).map(tool).collect::<Result<ToolSet>>().unwrap().deferred());
    for (limit, count) in [
        (json!(null), 5),
        (json!(2), 2),
        (json!("3"), 3),
        (json!(0), 5),
        (json!(-1), 5),
        (json!(u64::MAX), 50),
    ] {
        let text = found(&agent, json!({"query": "jobs", "limit": limit})).await;
        assert_eq!(text.matches("job_").count(), count, "{limit}");
    }
    let named = found(&agent, json!({"query": "job 7, or job_70", "limit": 2})).await;
    assert_eq!(named, "You can now call `job_70`, `job_7`.");
    assert_eq!(found(&agent, json!({"query": "天气"})).await, "No tool matches. Try other words.");
    let blank = agent.call(ToolCall::new("search_tools", json!({"query": " "}))).await;
    assert_has(blank.unwrap_err(), "`query` is empty");
}

#[tokio::test]
async fn found_tools_stay_for_the_session_through_a_summary_and_a_resume() {
    let replies =
        [search("money"), "Ready.".into(), Reply::call("refund", json!({})), "Paid.".into()];
    let (model, journal) = (ScriptedModel::new(replies), MemoryJournal::new());
    let agent = agent(&model).journal(journal.clone()).sessions(MemoryStore::new());
    agent.run("Get ready.").session("s").await.unwrap();
    let long = |request: &Request| if request.messages.len() == 5 { 999 } else { 0 };
    let compaction =
        Compaction::new(100).keep(1).estimator(long).model(ScriptedModel::new(["Brief."; 3]));
    let (agent, trail) = (agent.compaction(compaction), Trail::default());
    let run = agent.run("Pay.").session("s");
    let (id, suspended) = (run.id(), run.await.unwrap_err());
    journal.resolve(&suspended.waits()[0], Decision::approve()).unwrap();
    agent.resume(id).data(trail.clone()).await.unwrap();
    assert_eq!(trail.get(), ["refund"]);
    assert_eq!(offers(&model)[1..], ["add search_tools refund"; 3]);

    let requests = model.requests();
    assert_eq!(results(&requests[2].messages), [""; 0]);
    let loads_late = |at: usize| requests[at].tools().get("refund").unwrap().loads_late;
    assert_eq!([1, 2, 3].map(loads_late), [true, false, false]);
    model.push("Hello.");
    agent.run("Hi.").session("other").await.unwrap();
    assert_eq!(offers(&model)[4], "add search_tools");
}

#[tokio::test]
async fn a_deploy_may_defer_the_tools_of_a_suspended_run() {
    let model = ScriptedModel::new([Reply::call("refund", json!({})), "Paid.".into()]);
    let (journal, trail) = (MemoryJournal::new(), Trail::default());
    let agent = Agent::new(&model).tools(tools![refund, mark]).journal(journal.clone());
    let run = agent.run("Pay.");
    let (id, suspended) = (run.id(), run.await.unwrap_err());
    journal.resolve(&suspended.waits()[0], Decision::approve()).unwrap();
    agent.change_tools(ToolSet::deferred).resume(id).data(trail.clone()).await.unwrap();
    assert_eq!((trail.get(), &*offers(&model)[1]), (vec!["refund".into()], "search_tools refund"));
}

#[tokio::test]
async fn a_hidden_tool_cannot_be_found() {
    struct Hide;
    impl Extension for Hide {
        async fn tools(&self, _: &RunContext, tools: &mut ToolSet) -> Result<()> {
            *tools = tools.filtered(|tool| tool.name() != "forecast");
            Ok(())
        }
    }
    let shown = |name: &str| name != "forecast";
    for way in 0..3 {
        let model = ScriptedModel::new([search("forecast or refund"), forecasting(), "No.".into()]);
        let run = match way {
            0 => agent(&model).extension(Hide).run("go"),
            1 => {
                agent(&model).before_model(move |_, request| request.retain_tools(shown)).run("go")
            }
            _ => agent(&model).run("go").retain_tools(shown),
        };
        let results = results(&run.await.unwrap().messages);
        assert_eq!(results[0], "You can now call `refund`.", "{way}");
        assert_has(&results[1], "no tool named `forecast`");
    }
}

#[tokio::test]
async fn a_found_tool_passes_hooks_and_guards() {
    struct NoWrites;
    impl Guard for NoWrites {
        async fn check(&self, cx: &RunContext, action: &Action) -> Result<Verdict> {
            Trail::of(cx).push(format!("guard {}", action.call.name));
            Ok(Verdict::Refuse("no".into()))
        }
    }
    let (model, trail) =
        (ScriptedModel::new([search("note"), marking("a"), "No.".into()]), Trail::default());
    let agent =
        agent(&model).guard(NoWrites).before_tool(|cx, call| Trail::of(cx).push(&call.name));
    agent.run("go").data(trail.clone()).await.unwrap();
    assert_eq!(trail.get(), ["search_tools", "mark", "guard mark"]);
}

struct Desk;

#[agent(tools(forecast, mark))]
impl Desk {
    /// Look outside.
    #[think(tools(forecast))]
    async fn look(&self, cx: &mut Think<Self>) -> Result<String>;

    /// Go on.
    #[think]
    async fn work(&self, cx: &mut Think<Self>) -> Result<String>;

    async fn on_agent(&self, cx: &mut Think<Self>) -> Result<String> {
        self.look(cx).await?;
        self.work(cx).await?;
        self.work(cx).await
    }

    async fn on_workflow(&self, flow: &mut Flow<Self>) -> Result<String> {
        let weather = flow.act(forecast { city: "Oslo".into() }).await?;
        let chosen = flow.select_tools("Note it.").await?;
        let noted = flow.call(chosen[0].clone()).await?;
        Ok(format!("{weather}, {noted}, {}", flow.enter_agent("Help.").await?))
    }
}

#[tokio::test]
async fn workflows_and_units_that_name_a_tool_need_no_search() {
    let replies =
        [search("note"), marking("a"), "Wet.".into(), search("note"), "b".into(), "c".into()];
    let model = ScriptedModel::new(replies);
    let outcome = Desk.into_agent(&model).change_tools(ToolSet::deferred).run("go").await.unwrap();
    assert_eq!(outcome.output, "rain in Oslo, marked a, c");
    let (none, one) = ("search_tools", "search_tools mark");
    assert_eq!(offers(&model), [none, one, "forecast", none, one, one]);
}

#[tokio::test]
async fn each_member_of_a_team_searches_its_own_tools() {
    let hand = Reply::call("transfer_to_billing", json!({}));
    let model =
        ScriptedModel::new([search("weather money"), hand, search("weather money"), "Ok.".into()]);
    let billing = Agent::new(&model).name("billing").tools(tools![refund].deferred());
    let agent = Agent::new(&model).tools(tools![forecast].deferred()).handoff(billing, "Money.");
    agent.run("go").await.unwrap();
    assert_eq!(
        offers(&model)[1..],
        [
            "transfer_to_billing search_tools forecast",
            "transfer_to_agent search_tools",
            "transfer_to_agent search_tools refund"
        ]
    );
}

#[tokio::test]
async fn tools_that_a_changing_set_gets_later_are_deferred_too() {
    let model = ScriptedModel::new([search("weather"), "Ok.".into()]);
    let tools = ToolSet::new().changing(async || Some(tools![forecast, mark]));
    Agent::new(&model).tools(tools.deferred()).run("go").await.unwrap();
    assert_eq!(offers(&model), ["search_tools", "search_tools forecast"]);
}

#[tokio::test]
async fn a_forced_tool_and_a_providers_own_are_offered_at_once() {
    let model = ScriptedModel::new(["Ok."]);
    let tools = tools![forecast, mark].with(ProviderTool::web_search()).deferred();
    let run = Agent::new(&model).tools(tools).run("go");
    run.tool_choice(ToolChoice::Named("mark".into())).await.unwrap();
    assert_eq!(offers(&model), ["mark web_search search_tools"]);
}

/// Knows that umbrellas have to do with weather.
struct Wet(Trail);

impl EmbeddingProvider for Wet {
    fn name(&self) -> &str {
        "wet"
    }

    async fn embed(&self, texts: &[&str], kind: TextKind) -> Result<Embeddings> {
        tokio::task::yield_now().await;
        if texts == ["money now"] {
            return Err(Error::other("`mark` is down"));
        }
        self.0.push(format!("{} {kind:?}", texts.len()));
        let is_wet = |text: &str| text.contains("weather") || text.contains("umbrella");
        let vectors = texts.iter().map(|text| vec![f32::from(is_wet(text)) * 9.0, 1.0]);
        Ok(Embeddings::new(vectors.collect(), Usage::tokens(texts.len() as u64, 0)))
    }
}

#[tokio::test]
async fn an_embedder_finds_by_meaning_embeds_tools_once_and_is_paid() {
    let (embedded, budget) = (Trail::default(), CostBudget::new(100.0));
    let embedder = Embedder::new(Wet(embedded.clone())).priced(Price::per_million(1e6, 0.0));
    let run = async || {
        let search = Reply::call("search_tools", json!({"query": "umbrella", "limit": 1}));
        let model = ScriptedModel::new([search.usage(0, 1), Reply::text("Ok.").usage(0, 1)]);
        let agent = Agent::new(Model::from(model).priced(Price::per_million(0.0, 0.0)))
            .cost_budget(&budget);
        let tools = tools![mark, forecast].deferred().with(tools![refund].deferred_with(&embedder));
        agent.tools(tools).run("go").await.unwrap()
    };
    let (first, second) = tokio::join!(run(), run());
    assert_eq!(results(&first.messages), ["You can now call `forecast`."]);
    assert_eq!(embedded.get(), ["1 Query", "1 Query", "3 Document"]);
    assert_eq!(first.usage.input + second.usage.input, 5);
    assert_eq!((first.usage.cost(), budget.spent()), (Some(first.usage.input as f64), 5.0));
}

#[tokio::test]
async fn keywords_still_work_while_the_embedder_is_down() {
    let model = ScriptedModel::new([search("money now"), "Ok.".into()]);
    let agent = Agent::new(&model).tools(tools![mark, refund].deferred_with(Wet(Trail::default())));
    assert_has(
        &results(&agent.run("go").await.unwrap().messages)[0],
        "the embedder failed: 'mark' is down",
    );
    assert_eq!(offers(&model)[1], "search_tools refund");
}

#[tokio::test(start_paused = true)]
async fn a_nested_search_that_is_cancelled_holds_up_no_later_one() {
    struct StallsOnce(AtomicBool);
    impl EmbeddingProvider for StallsOnce {
        fn name(&self) -> &str {
            "stalls"
        }

        async fn embed(&self, texts: &[&str], kind: TextKind) -> Result<Embeddings> {
            if kind == TextKind::Document && self.0.swap(false, Ordering::Relaxed) {
                std::future::pending::<()>().await;
            }
            Wet(Trail::default()).embed(texts, kind).await
        }
    }
    /// Ask a colleague.
    #[tool]
    async fn ask(cx: &ToolContext) -> Result<String> {
        cx.delegate(cx.data::<Agent>().unwrap().run("go")).await
    }
    let inner = ScriptedModel::new([search("umbrella"), search("umbrella"), "Wet.".into()]);
    let tools = tools![mark, forecast].deferred_with(StallsOnce(true.into()));
    let colleague = Agent::new(&inner).tools(tools);
    let asking = || Reply::call("ask", json!({}));
    let outer = ScriptedModel::new([asking(), asking(), "Ok.".into()]);
    let run = || Agent::new(&outer).tools(tools![ask]).run("go").data(colleague.clone());

    let first = run();
    let handle = first.handle();
    let cancel = async {
        tokio::time::sleep(HOUR).await;
        handle.cancel("stop");
    };
    let (cancelled, ()) = tokio::join!(first.into_future(), cancel);
    assert_eq!(cancelled.unwrap_err().kind(), ErrorKind::Cancelled);
    assert_eq!(run().await.unwrap().usage.input, 3);
    assert_eq!(offers(&inner)[2], "search_tools forecast mark");
    assert_eq!(offers(&outer), ["ask"; 3]);
}
