//! Extensions and guards.

use amphi::{Action, Checkpoint, Extension, Guard, Request, Response, RunContext, State, Verdict};

use crate::common::*;

/// Notes each hook, and fails in the one that it is told to.
#[derive(Clone, Default)]
pub struct Spy {
    pub label: &'static str,
    pub trail: Trail,
    pub fails_in: Option<&'static str>,
}

impl Spy {
    fn note<T: Default>(&self, hook: &str, detail: String) -> Result<T> {
        self.trail.push(format!("{}{hook}{detail}", self.label));
        if self.fails_in == Some(hook) { Err(Error::other("broken")) } else { Ok(T::default()) }
    }
}

impl Extension for Spy {
    async fn load_state(&self, _: &RunContext) -> Result<()> {
        self.note("load_state", String::new())
    }
    async fn on_run_start(&self, _: &RunContext, _: &Message) -> Result<()> {
        self.note("on_run_start", String::new())
    }
    async fn tools(&self, _: &RunContext, _: &mut ToolSet) -> Result<()> {
        self.note("tools", String::new())
    }
    async fn context_messages(&self, _: &RunContext) -> Result<Vec<Message>> {
        self.note("context_messages", String::new())
    }
    async fn before_model(&self, _: &RunContext, _: &mut Request) -> Result<Option<Response>> {
        self.note("before_model", String::new())
    }
    async fn after_model(&self, _: &RunContext, _: &mut Response) -> Result<()> {
        self.note("after_model", String::new())
    }
    async fn before_tool(&self, _: &RunContext, _: &mut ToolCall) -> Result<Option<ToolOutput>> {
        self.note("before_tool", String::new())
    }
    async fn after_tool(
        &self,
        _: &RunContext,
        _: &ToolCall,
        _: &mut Result<ToolOutput>,
    ) -> Result<()> {
        self.note("after_tool", String::new())
    }
    async fn on_message(&self, _: &RunContext, message: &Message) -> Result<()> {
        self.note("on_message", format!(":{:?}", message.role()))
    }
    async fn on_checkpoint(&self, _: &RunContext, checkpoint: Checkpoint<'_>) -> Result<()> {
        check_history(checkpoint.messages)?;
        self.note("on_checkpoint", format!(":{:?}{}", checkpoint.reason, checkpoint.partial_text))
    }
    async fn on_error(&self, _: &RunContext, error: &Error) -> Result<()> {
        self.note("on_error", format!(":{:?}", error.kind()))
    }
    async fn on_run_end(&self, _: &RunContext, ending: State) -> Result<()> {
        self.note("on_run_end", format!(":{ending:?}"))
    }
    async fn release_state(&self, _: &RunContext) -> Result<()> {
        // Releasing may have to wait, which a dropped run must allow for.
        tokio::task::yield_now().await;
        self.note("release_state", String::new())
    }
}

pub const HOOKS: [&str; 12] = [
    "load_state",
    "on_run_start",
    "tools",
    "context_messages",
    "on_message",
    "on_checkpoint",
    "before_model",
    "after_model",
    "before_tool",
    "after_tool",
    "on_run_end",
    "release_state",
];

fn adder() -> Agent {
    Agent::new(ScriptedModel::new([sum(2, 3), "5".into()])).tools(tools![add])
}

#[tokio::test]
async fn hooks_run_in_order_of_the_run_and_of_registration() {
    let trail = Trail::default();
    let spy = |label| Spy { label, trail: trail.clone(), fails_in: None };
    adder().extension(spy("a.")).extension(spy("b.")).run("go").await.unwrap();
    let expected = "load_state on_run_start tools context_messages on_message:User on_checkpoint:Started before_model after_model \
        before_tool after_tool on_message:Assistant on_message:Tool on_checkpoint:Turn before_model after_model on_message:Assistant \
        on_checkpoint:Turn on_checkpoint:Ended(Done) on_run_end:Done release_state";
    let expected: Vec<_> =
        expected.split(' ').flat_map(|hook| [format!("a.{hook}"), format!("b.{hook}")]).collect();
    assert_eq!(trail.get(), expected);
}

#[tokio::test]
async fn any_hooks_error_fails_the_run_visibly_and_state_is_released() {
    for hook in HOOKS {
        let spy = Spy { fails_in: Some(hook), ..Spy::default() };
        let (events, result) = collect(adder().extension(spy.clone()).run("go")).await;
        let error = result.unwrap_err();
        assert_eq!(
            (error.kind(), error.message()),
            (ErrorKind::Hook, &*format!("`Spy::{hook}` failed: broken"))
        );
        check_history(error.messages()).unwrap();
        assert!(events.iter().any(
            |event| matches!(event, Event::HookFailed { hook: failed, .. } if failed == hook)
        ));
        assert_eq!(kind(events.last().unwrap()), "run_failed");
        assert_eq!(spy.trail.get().last().unwrap(), "release_state");
        assert_eq!(spy.trail.get().contains(&"on_error:Hook".into()), hook != "release_state");
    }
    let panicked = adder().before_tool(|_, _| panic!("boom")).run("go").await.unwrap_err();
    assert_eq!(panicked.message(), "`closure::before_tool` failed: it panicked: boom");
}

#[tokio::test]
async fn only_written_hooks_make_events() {
    let (events, _) = collect(adder().after_tool(|_, _, _| Ok(())).run("go")).await;
    assert_eq!(kinds(&events, "hook"), ["hook_completed"]);
}

#[tokio::test]
async fn a_changed_request_holds_for_that_request_alone() {
    let model = ScriptedModel::new([sum(2, 3), "5".into()]);
    let agent =
        Agent::new(&model).system("Base.").tools(tools![add]).before_model(|cx, request| {
            if cx.usage().model_calls == 0 {
                request.messages.extend([Message::system("Extra."), Message::user("Hint.")]);
            }
            Ok(None)
        });
    let outcome = agent.run("go").await.unwrap();
    let [first, second] = &model.requests()[..] else { panic!("two requests") };
    assert_eq!(
        (first.instructions(), texts(&first.messages)),
        ("Base.\n\nExtra.", vec!["go".to_owned(), "Hint.".to_owned()])
    );
    assert_eq!((second.instructions(), &second.messages[..]), ("Base.", &outcome.messages[..3]));
}

#[tokio::test]
async fn hooks_replace_replies_calls_and_results() {
    let model = ScriptedModel::new([sum(2, 3).usage(5, 5), "draft".into()]);
    let agent = Agent::new(model)
        .tools(tools![add])
        .before_tool(|_, call| {
            call.arguments = json!({"left": 20, "right": 30}).to_string();
            Ok(None)
        })
        .after_tool(|_, _, result| {
            *result = Ok(format!("<{}>", result.clone()?).into());
            Ok(())
        })
        .after_model(|_, response| {
            if response.message.text() == "draft" {
                *response = Response::text("final");
            }
            Ok(())
        });
    let outcome = agent.run("go").await.unwrap();
    assert_eq!(
        (&*outcome.output, results(&outcome.messages), outcome.usage.input),
        ("final", vec!["<50>".to_owned()], 5)
    );
}

#[tokio::test]
async fn hooks_skip_the_model_and_the_tool() {
    let (model, trail) = (silent(), Trail::default());
    let agent = Agent::new(&model)
        .tools(tools![mark])
        .before_tool(|_, _| Ok(Some("cached".into())))
        .before_model(|_, request| {
            let call = ToolCall::new("mark", json!({"label": "x"}));
            Ok(Some(
                results(&request.messages)
                    .pop()
                    .map_or(Response::new([call.into()]), Response::text),
            ))
        });
    let outcome = agent.run("go").data(trail.clone()).await.unwrap();
    assert_eq!((&*outcome.output, outcome.usage.model_calls), ("cached", 0));
    assert!(model.requests().is_empty() && trail.get().is_empty());
}

#[tokio::test]
async fn a_hidden_tool_cannot_run() {
    struct Swap;
    impl Extension for Swap {
        async fn tools(&self, _: &RunContext, tools: &mut ToolSet) -> Result<()> {
            *tools = tools![add];
            Ok(())
        }
    }
    let hide_for_one_request = |agent: Agent| {
        agent.tools(tools![add]).before_model(|_, request| {
            request.retain_tools(|name| name != "mark");
            Ok(None)
        })
    };
    for hide in [hide_for_one_request, |agent: Agent| agent.extension(Swap)] {
        let (model, trail) =
            (ScriptedModel::new([marking("x"), sum(1, 1), "ok".into()]), Trail::default());
        let outcome = hide(Agent::new(&model).tools(tools![mark]))
            .run("go")
            .data(trail.clone())
            .await
            .unwrap();
        assert_eq!(
            results(&outcome.messages),
            [r#"Error: no tool named `mark` is on offer; the tools are ["add"]"#, "2"]
        );
        assert_eq!(model.requests()[0].tools().names(), ["add"]);
        assert!(trail.get().is_empty());
    }
}

#[tokio::test]
async fn context_messages_are_sent_but_not_stored() {
    struct Profile;
    impl Extension for Profile {
        async fn load_state(&self, cx: &RunContext) -> Result<()> {
            cx.insert_data("Likes tea.");
            Ok(())
        }
        async fn context_messages(&self, cx: &RunContext) -> Result<Vec<Message>> {
            Ok(vec![Message::user(*cx.data::<&str>().unwrap()), Message::system("Be warm.")])
        }
    }
    let model = ScriptedModel::new(["ok"]);
    let outcome = Agent::new(&model).extension(Profile).run("go").await.unwrap();
    assert_eq!(texts(&model.requests()[0].messages), ["Likes tea.", "go"]);
    assert_eq!(model.requests()[0].instructions(), "Be warm.");
    assert_eq!(texts(&outcome.messages), ["go", "ok"]);
}

/// Refuses labels that say so, and notes what it sees.
pub struct Censor(pub Trail);

impl Guard for Censor {
    async fn check(&self, _: &RunContext, action: &Action) -> Result<Verdict> {
        self.0.push(format!("check {}", action.arguments));
        match action.arguments["label"].as_str() {
            Some("refuse") => Ok(Verdict::Refuse("not that".into())),
            Some("ask") => Ok(Verdict::Ask("unsure".into())),
            Some("break") => Err(Error::other("no ledger")),
            _ => Ok(Verdict::Allow),
        }
    }
    async fn finish(
        &self,
        _: &RunContext,
        action: &Action,
        result: &Result<ToolOutput>,
    ) -> Result<()> {
        tokio::task::yield_now().await;
        self.0.push(format!(
            "finish {} ran={} {:?}",
            action.call.name,
            action.ran,
            result.as_ref().err().map(Error::kind)
        ));
        Ok(())
    }
}

#[tokio::test]
async fn a_guard_sees_the_final_arguments_and_every_ending() {
    /// Page.
    #[tool]
    async fn page(#[arg(default = 10)] size: u8, ids: Vec<u8>) -> usize {
        usize::from(size) + ids.len()
    }
    let replies = [
        Reply::call("page", json!({"ids": "[1]"})),
        marking("rewrite"),
        marking("ask"),
        Reply::call("nope", json!({})),
        marking("break"),
    ];
    let (seen, ran) = (Trail::default(), Trail::default());
    let agent = Agent::new(ScriptedModel::new(replies))
        .tools(tools![page, mark])
        .guard(Censor(seen.clone()))
        .before_tool(|_, call| {
            call.arguments = call.arguments.replace("rewrite", "refuse");
            Ok(None)
        });
    let error = agent.run("go").data(ran.clone()).await.unwrap_err();
    assert_eq!(
        (error.kind(), error.message()),
        (ErrorKind::Hook, "guard `Censor` failed: no ledger")
    );
    assert_eq!(
        seen.get(),
        [
            r#"check {"ids":[1],"size":10}"#,
            "finish page ran=true None",
            r#"check {"label":"refuse"}"#,
            "finish mark ran=false Some(Refused)",
            r#"check {"label":"ask"}"#,
            "finish mark ran=false Some(Denied)",
            "finish nope ran=false Some(UnknownTool)",
            r#"check {"label":"break"}"#,
            "finish mark ran=false Some(OutcomeUnknown)",
        ]
    );
    assert!(ran.get().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_guard_hears_of_an_interrupted_call_before_the_run_ends() {
    let seen = Trail::default();
    let agent = Agent::new(ScriptedModel::new([Reply::call("hang", json!({}))]))
        .tools(tools![hang])
        .guard(Censor(seen.clone()));
    agent.time_limit(std::time::Duration::from_secs(1)).run("go").await.unwrap_err();
    assert_eq!(seen.get(), ["check {}", "finish hang ran=true Some(OutcomeUnknown)"]);
}

#[tokio::test]
async fn a_guards_panic_ends_the_run_and_goes_no_further() {
    struct Shaky;
    impl Guard for Shaky {
        async fn check(&self, _: &RunContext, action: &Action) -> Result<Verdict> {
            assert_ne!(action.call.name, "mark");
            Ok(Verdict::Allow)
        }
        async fn finish(&self, _: &RunContext, _: &Action, _: &Result<ToolOutput>) -> Result<()> {
            panic!("at the end")
        }
    }
    let guarded =
        |reply| Agent::new(ScriptedModel::new([reply])).tools(tools![hang, mark]).guard(Shaky);

    let run = guarded(Reply::call("hang", json!({}))).run("go");
    let (events, _) = collect(cancel_at(run, "tool_started")).await;
    assert_eq!(kinds(&events, "run_"), ["run_started", "run_cancelled"]);

    let asking = ScriptedModel::new([Reply::call("inner", json!({"input": "go"})), "ok".into()]);
    let outer = Agent::new(asking).tools(guarded(marking("x")).into_tool("inner", "Ask."));
    assert_eq!(outer.run("go").await.unwrap_err().kind(), ErrorKind::Hook);
}

#[tokio::test]
async fn in_a_chain_of_hooks_a_change_is_reported_of_the_one_that_made_it() {
    /// Sets everything to its number, so the second of two with one number changes nothing.
    struct Setter(&'static str, i64);

    impl Extension for Setter {
        fn name(&self) -> &str {
            self.0
        }
        async fn tools(&self, _: &RunContext, tools: &mut ToolSet) -> Result<()> {
            *tools = if self.1 == 1 { tools![add, hang] } else { tools![add] };
            Ok(())
        }
        async fn before_model(
            &self,
            _: &RunContext,
            request: &mut Request,
        ) -> Result<Option<Response>> {
            request.temperature = (self.1 == 1).then_some(1.0);
            Ok(None)
        }
        async fn after_model(&self, _: &RunContext, response: &mut Response) -> Result<()> {
            response.model = self.1.to_string();
            Ok(())
        }
        async fn before_tool(
            &self,
            _: &RunContext,
            call: &mut ToolCall,
        ) -> Result<Option<ToolOutput>> {
            call.arguments = json!({"left": self.1, "right": 5}).to_string();
            Ok(None)
        }
        async fn after_tool(
            &self,
            _: &RunContext,
            _: &ToolCall,
            result: &mut Result<ToolOutput>,
        ) -> Result<()> {
            *result = Err(Error::other(self.1.to_string()));
            Ok(())
        }
    }

    let agent = Agent::new(ScriptedModel::new([sum(2, 2), Reply::text("Done.")]))
        .tools(tools![add])
        .extension(Setter("first", 1))
        .extension(Setter("same", 1))
        .extension(Setter("back", 0))
        .extension(Spy::default());
    let (events, outcome) = collect(agent.run("go")).await;
    outcome.unwrap();
    let changes = events.iter().filter_map(|event| match event {
        Event::HookChanged { extension, hook, .. } => Some(format!("{extension} {hook}")),
        _ => None,
    });
    let hooks = "tools before_model after_model before_tool after_tool before_model after_model";
    let expected =
        hooks.split(' ').flat_map(|hook| [format!("first {hook}"), format!("back {hook}")]);
    assert_eq!(Vec::from_iter(changes), Vec::from_iter(expected));
}
