//! Suspending a run, and what sessions, hooks, events and limits make of a resume.

use std::collections::HashMap;
use std::time::Duration;

use amphi::{MemoryJournal, MemoryStore, Resolution, RunContext, RunId};

use crate::common::*;

/// Pay somebody.
#[tool(approval)]
async fn pay(to: &str, cx: &ToolContext) -> String {
    Trail::of(cx).push(format!("paid {to}"));
    "paid".into()
}

/// Count a visit in the session.
#[tool]
async fn visit(cx: &ToolContext) -> Result<()> {
    cx.update_session_data(|visits: &mut u32| *visits += 1)
}

fn paying(to: &str) -> Reply {
    Reply::call("pay", json!({ "to": to }))
}

/// An agent with a journal, sessions and a trail, and the id of its one run.
struct Desk {
    agent: Agent,
    model: ScriptedModel,
    journal: MemoryJournal,
    sessions: MemoryStore,
    trail: Trail,
    id: RunId,
}

impl Desk {
    fn new(replies: impl IntoIterator<Item = Reply>) -> Self {
        let (model, journal) = (ScriptedModel::new(replies), MemoryJournal::new());
        let sessions = MemoryStore::new();
        let agent = Agent::new(&model).tools(tools![pay, visit, mark]);
        let agent = agent.journal(journal.clone()).sessions(sessions.clone());
        Self { agent, model, journal, sessions, trail: Trail::default(), id: RunId::random() }
    }

    fn change(&mut self, change: impl FnOnce(Agent) -> Agent) {
        self.agent = change(self.agent.clone());
    }

    fn start(&self) -> amphi::Run {
        self.agent.run("go").session("s").with_id(self.id).data(self.trail.clone())
    }

    fn resume(&self) -> amphi::Run {
        self.agent.resume(self.id).data(self.trail.clone())
    }

    fn approve(&self, suspended: &Error) {
        assert_eq!(suspended.kind(), ErrorKind::Suspended, "{suspended}");
        for wait in suspended.waits() {
            self.journal.resolve(wait, Decision::approve()).unwrap();
        }
    }

    fn said(&self) -> Vec<String> {
        let session = self.sessions.get("s").unwrap_or_default();
        check_history(&session.messages).unwrap();
        texts(&session.messages).into_iter().filter(|text| !text.is_empty()).collect()
    }
}

struct Witness;

impl amphi::Extension for Witness {
    async fn on_message(&self, cx: &RunContext, message: &Message) -> Result<()> {
        Trail::of(cx).push(format!("{:?}", message.role()));
        Ok(())
    }

    async fn on_error(&self, cx: &RunContext, _: &Error) -> Result<()> {
        Trail::of(cx).push("error");
        Ok(())
    }

    async fn on_run_end(&self, cx: &RunContext, ending: amphi::State) -> Result<()> {
        Trail::of(cx).push(format!("{ending:?}"));
        Ok(())
    }

    async fn release_state(&self, cx: &RunContext) -> Result<()> {
        Trail::of(cx).push("released");
        Ok(())
    }

    async fn context_messages(&self, _: &RunContext) -> Result<Vec<Message>> {
        Ok(vec![Message::user(format!("Different every time: {}", RunId::random()))])
    }
}

#[tokio::test]
async fn a_suspended_run_has_not_ended_for_hooks_sessions_or_events() {
    let mut desk = Desk::new([marking("a"), paying("Ann"), "done".into()]);
    desk.change(|agent| agent.extension(Witness));
    let (events, result) = collect(desk.start()).await;
    assert_eq!(kinds(&events, "run_"), ["run_started", "run_suspended"]);
    assert_eq!((kinds(&events, "tool_failed").len(), desk.said().len()), (0, 0));
    assert_eq!(states(&events), [amphi::State::Waiting]);
    assert!(events.iter().all(|event| !event.meta().replayed));
    assert_eq!(desk.trail.get(), ["User", "a", "Assistant", "Tool", "released"]);

    desk.approve(&result.unwrap_err());
    desk.change(|agent| agent.system("A prompt from a later deploy.").tools(tools![add]));
    let (events, result) = collect(desk.resume()).await;
    assert_eq!(result.unwrap().output, "done");
    let replayed = |name: &str| -> Vec<_> {
        let named = events.iter().filter(|event| kind(event) == name);
        named.map(|event| event.meta().replayed).collect()
    };
    assert_eq!(replayed("model_completed"), [true, true, false]);
    assert_eq!(replayed("tool_completed"), [true, false]);
    assert_eq!((replayed("run_started"), replayed("run_completed")), (vec![true], vec![false]));
    let rest = ["paid Ann", "Assistant", "Tool", "Assistant", "Done", "released"];
    assert_eq!(desk.trail.get()[5..], rest);
}

#[tokio::test]
async fn the_session_gets_the_run_once_with_its_data_after_what_came_meanwhile() {
    let visiting = || Reply::call("visit", json!({}));
    let desk = Desk::new(["hello".into(), visiting(), paying("Ann"), "soon".into(), visiting()]);
    desk.model.push("done");
    desk.agent.run("hi").session("s").await.unwrap();
    let suspended = desk.start().await.unwrap_err();
    desk.agent.run("when?").session("s").await.unwrap();
    desk.approve(&suspended);
    for _ in 0..2 {
        desk.resume().await.unwrap();
        assert_eq!(desk.said(), ["hi", "hello", "when?", "soon", "go", "done"]);
        assert_eq!(desk.sessions.get("s").unwrap().data, 2);
    }
}

#[tokio::test]
async fn data_that_two_runs_changed_is_a_conflict() {
    let visiting = || Reply::call("visit", json!({}));
    let desk = Desk::new([visiting(), paying("Ann"), visiting(), "ok".into(), "done".into()]);
    let suspended = desk.start().await.unwrap_err();
    desk.agent.run("other").session("s").await.unwrap();
    desk.approve(&suspended);
    let error = desk.resume().await.unwrap_err();
    assert_eq!(
        (error.kind(), texts(error.messages()).pop()),
        (ErrorKind::Conflict, Some("done".into()))
    );
}

#[tokio::test]
async fn an_outage_that_ended_the_run_is_tried_again() {
    let desk = Desk::new([marking("a"), Reply::error(outage()), Reply::error(outage())]);
    assert_eq!(desk.start().await.unwrap_err().kind(), ErrorKind::Server);
    assert_eq!(desk.resume().await.unwrap_err().kind(), ErrorKind::Server);
    desk.model.push("done");
    assert_eq!(desk.resume().await.unwrap().output, "done");
    assert_eq!(
        (desk.said(), desk.trail.get()),
        (vec!["go".into(), "done".into()], vec!["a".into()])
    );
}

#[tokio::test]
async fn a_failed_run_rejoins_a_session_that_went_on_from_it() {
    let desk = Desk::new([Reply::error(outage()), "fine".into(), "late".into()]);
    desk.start().await.unwrap_err();
    desk.agent.run("again").session("s").await.unwrap();
    for _ in 0..2 {
        assert_eq!(desk.resume().await.unwrap().output, "late");
        assert_eq!(desk.said(), ["go", "again", "fine", "late"]);
    }
}

#[tokio::test]
async fn an_approval_does_not_cover_arguments_that_have_changed() {
    let mut desk = Desk::new([paying("Ann"), "done".into()]);
    let first = desk.start().await.unwrap_err();
    desk.approve(&first);
    desk.change(|agent| {
        agent.before_tool(|_, call| {
            call.arguments = json!({"to": "Bob"}).to_string();
            Ok(None)
        })
    });
    let second = desk.resume().await.unwrap_err();
    assert_has(&second, "Bob");
    desk.journal.resolve(&first.waits()[0], Decision::approve()).unwrap_err();
    assert!(desk.trail.get().is_empty());
    desk.approve(&second);
    desk.resume().await.unwrap();
    assert_eq!(desk.trail.get(), ["paid Bob"]);
}

#[tokio::test]
async fn a_denial_holds_when_the_tool_no_longer_needs_approval() {
    let desk = Desk::new([paying("Ann"), "done".into()]);
    let suspended = desk.start().await.unwrap_err();
    desk.journal.resolve(&suspended.waits()[0], Decision::deny("no")).unwrap();
    let schema = json!({"type": "object", "properties": {"to": {"type": "string"}}});
    let free = Tool::new("pay", "Pay.", schema, async |_: Value, _| Ok("paid")).unwrap();
    let agent = Agent::new(&desk.model).tools(free).journal(desk.journal.clone());
    let outcome = agent.sessions(desk.sessions).resume(desk.id).await.unwrap();
    assert_has(&results(&outcome.messages)[0], "denied");
}

#[tokio::test]
async fn an_approver_is_asked_unless_the_agent_always_suspends() {
    let mut desk = Desk::new([paying("Ann"), "done".into()]);
    let asking = desk.agent.clone().approver(async |_| Decision::approve());
    desk.agent = asking.clone().always_suspend();
    assert_eq!(desk.start().await.unwrap_err().kind(), ErrorKind::Suspended);
    desk.agent = asking;
    assert_eq!(desk.resume().await.unwrap().output, "done");
}

#[tokio::test]
async fn a_tool_that_cannot_start_over_does_not_suspend() {
    /// Ask half way.
    #[tool]
    async fn halfway(cx: &ToolContext) -> Result<()> {
        cx.request_approval("Go on?").await.map(drop)
    }
    let mut desk = Desk::new([Reply::call("halfway", json!({})), "done".into()]);
    desk.change(|agent| agent.tools(tools![halfway]));
    assert_has(&results(&desk.start().await.unwrap().messages)[0], "not idempotent");
}

#[tokio::test]
async fn a_request_cannot_offer_a_tool_that_the_run_lacks() {
    let agent = Agent::new(silent()).before_model(|_, request| {
        request.set_tools(tools![pay]);
        Ok(None)
    });
    assert_has(agent.run("go").await.unwrap_err(), "offers `pay`, which the request lacks");
}

#[tokio::test]
async fn the_tokens_of_a_finished_nested_agent_count_after_a_resume() {
    let mut desk = Desk::new([Reply::call("helper", json!({"input": "x"})), paying("Ann")]);
    let helper = Agent::new(ScriptedModel::new([Reply::text("ok").usage(90, 10)]));
    desk.change(|agent| agent.tools(helper.into_tool("helper", "Help.")));
    desk.approve(&desk.start().await.unwrap_err());
    desk.change(|agent| agent.token_limit(100));
    let error = desk.resume().await.unwrap_err();
    assert_eq!((error.kind(), error.usage().total()), (ErrorKind::TokenLimit, 100));
}

#[tokio::test(start_paused = true)]
async fn the_time_limit_counts_earlier_attempts() {
    /// Take some time.
    #[tool]
    async fn toil() {
        tokio::time::sleep(Duration::from_millis(30)).await;
    }
    let mut desk =
        Desk::new([Reply::call("toil", json!({})), paying("Ann"), Reply::text("").then_stall()]);
    let limit = Duration::from_secs(3600);
    desk.change(|agent| agent.tools(tools![toil]).time_limit(limit));
    desk.approve(&desk.start().await.unwrap_err());
    let began = tokio::time::Instant::now();
    assert_eq!(desk.resume().await.unwrap_err().kind(), ErrorKind::TimeLimit);
    assert!(began.elapsed() < limit - Duration::from_millis(20));
}

#[tokio::test]
async fn a_run_is_resumed_only_as_what_it_was() {
    let desk = Desk::new([paying("Ann")]);
    let (events, unknown) = collect(desk.resume()).await;
    assert_eq!(kinds(&events, ""), ["run_started", "run_failed"]);
    assert_has(unknown.unwrap_err(), "not in the journal");
    desk.start().await.unwrap_err();
    let other_input = desk.agent.run("stop").with_id(desk.id).await.unwrap_err();
    assert_eq!(other_input.kind(), ErrorKind::Journal);
    assert_has(desk.agent.clone().name("Other").resume(desk.id).await.unwrap_err(), "`Other`");
    assert_has(Agent::new(silent()).resume(desk.id).await.unwrap_err(), ".journal(");
}

struct Typed;

#[agent(input = HashMap<String, u32>)]
impl Typed {
    async fn on_workflow(&self, flow: &mut Flow<Self>) -> Result<String> {
        Ok(format!("{} {}", flow.human("Name?").await?, flow.input().values().sum::<u32>()))
    }
}

#[tokio::test]
async fn a_typed_input_comes_back_from_the_journal() {
    let journal = MemoryJournal::new();
    let agent = Typed.into_agent(silent()).journal(journal.clone());
    let input: HashMap<_, _> = (0..20).map(|number| (number.to_string(), number)).collect();
    let suspended = agent.run(input).await.unwrap_err();
    let [wait] = suspended.waits() else { panic!("{suspended}") };
    journal.resolve(wait, Decision::approve()).unwrap_err();
    journal.resolve(wait, Resolution::Answer("Ann".into())).unwrap();
    assert_eq!(agent.resume(wait.run).await.unwrap().output, "Ann 190");
}

#[tokio::test]
async fn a_message_that_was_unread_at_the_suspension_arrives_once() {
    let desk = Desk::new([paying("Ann"), Reply::error(outage()), "done".into()]);
    let run = desk.start();
    let handle = run.handle();
    let run = run.on_event(move |event| {
        if matches!(event, Event::ApprovalRequested { .. }) {
            assert!(handle.send("Also this."));
        }
    });
    desk.approve(&run.await.unwrap_err());
    desk.resume().await.unwrap_err();
    desk.resume().await.unwrap();
    assert_eq!(desk.said(), ["go", "Also this.", "done"]);
}

#[tokio::test]
async fn a_wait_that_could_not_be_read_back_is_not_stored() {
    let deep = (0..124).fold(json!(1), |inner, _| json!([inner]));
    let mut desk = Desk::new([Reply::call("any", json!({ "value": deep }))]);
    let schema = json!({"type": "object", "properties": {"value": {}}});
    let any = Tool::new("any", "Take anything.", schema, async |_: Value, cx: ToolContext| {
        cx.request_approval("May I?").await.map(drop)
    });
    desk.change(|agent| agent.tools(any.unwrap().read_only()));
    assert_has(desk.start().await.unwrap_err(), "recursion limit");
}

fn helper(name: &str, replies: Vec<Reply>) -> Tool {
    Agent::new(ScriptedModel::new(replies))
        .name(name)
        .tools(tools![pay, visit, mark])
        .into_tool("helper", "Help.")
}

fn asking_helper() -> Reply {
    Reply::call("helper", json!({"input": "help"}))
}

#[tokio::test]
async fn a_changed_nested_agent_stops_the_resume_and_a_rollback_goes_on() {
    let mut desk =
        Desk::new([asking_helper().and_call("mark", json!({"label": "beside"})), "done".into()]);
    let (base, original) =
        (desk.agent.clone(), helper("Old", vec![marking("once"), paying("a"), "helped".into()]));
    desk.agent = base.clone().tools(original.clone());
    desk.approve(&desk.start().await.unwrap_err());
    desk.agent = base.clone().tools(helper("New", Vec::new()));
    assert_eq!(desk.resume().await.unwrap_err().kind(), ErrorKind::Journal);
    desk.agent = base.tools(original);
    assert_eq!(results(&desk.resume().await.unwrap().messages), ["helped", "marked beside"]);
    assert_eq!(desk.trail.get().len(), 3);
}

#[tokio::test]
async fn session_data_from_a_nested_agent_survives_a_resume() {
    let mut desk = Desk::new([asking_helper(), paying("a"), "done".into()]);
    desk.change(|agent| {
        agent.tools(helper("Inner", vec![Reply::call("visit", json!({})), "helped".into()]))
    });
    desk.approve(&desk.start().await.unwrap_err());
    desk.resume().await.unwrap();
    assert_eq!(desk.sessions.get("s").unwrap().data, 1);
}

#[tokio::test]
async fn a_call_that_waited_builds_on_its_siblings_session_data() {
    let gated = tools![visit]
        .map(|tool| tool.with_spec(|spec| spec.name = "gated".into()).approval(true).idempotent());
    let mut desk =
        Desk::new([Reply::call("gated", json!({})).and_call("visit", json!({})), "done".into()]);
    desk.change(|agent| agent.tools(gated));
    desk.approve(&desk.start().await.unwrap_err());
    desk.resume().await.unwrap();
    assert_eq!(desk.sessions.get("s").unwrap().data, 2);
}

#[tokio::test]
async fn a_resume_that_cannot_open_is_no_failure_of_the_run() {
    let mut desk = Desk::new([paying("a"), "done".into()]);
    desk.approve(&desk.start().await.unwrap_err());
    let sound = desk.agent.clone();
    desk.change(|agent| {
        agent.extension(crate::hooks::Spy { fails_in: Some("load_state"), ..Default::default() })
    });
    assert_eq!(desk.resume().await.unwrap_err().kind(), ErrorKind::Journal);
    desk.agent = sound;
    assert_eq!(desk.resume().await.unwrap().output, "done");
}

#[tokio::test]
async fn a_failed_call_is_tried_again_though_one_beside_it_succeeded() {
    struct Feed(bool);
    #[agent(tools(mark))]
    impl Feed {
        /// Fetch.
        #[tool(read_only)]
        async fn fetch(&self) -> Result<u8, &str> {
            if self.0 { Ok(7) } else { Err("outage") }
        }
        async fn on_workflow(&self, flow: &mut Flow<Self>) -> Result<u8> {
            Ok(flow.act_all((FeedFetch {}, mark { label: "once".into() })).await?.0)
        }
    }
    let (journal, id, trail) = (MemoryJournal::new(), RunId::random(), Trail::default());
    let run = |is_up| {
        Feed(is_up)
            .into_agent(silent())
            .journal(journal.clone())
            .run("go")
            .with_id(id)
            .data(trail.clone())
    };
    assert_eq!(run(false).await.unwrap_err().message(), "outage");
    assert_eq!((run(true).await.unwrap().output, trail.get().len()), (7, 1));
}
