//! Hooks as closures, and what becomes of their errors.

use std::sync::Arc;

use amphi::{Extension, MemoryStore, RunContext, SessionStore, Unit};

use crate::common::*;

#[tokio::test]
async fn an_async_closure_can_wait_keep_state_and_change_what_it_sees() {
    let log = Arc::new(tokio::sync::Mutex::new(Vec::new()));
    let (model, kept) = (ScriptedModel::new([sum(1, 2), "three".into()]), log.clone());
    let agent = Agent::new(&model)
        .tools(tools![add])
        .before_model_async(async |_, request| {
            request.max_tokens = Some(9);
            Ok(None)
        })
        .after_model_async(async move |_, reply| {
            tokio::task::yield_now().await;
            kept.lock().await.push(reply.message.text().into_owned());
            Ok(())
        })
        .before_tool_async(async |_, call| {
            call.arguments = r#"{"left": 2, "right": 2}"#.into();
            Ok(None)
        })
        .after_tool_async(async |_, call, result| {
            *result = Ok(format!("{} gave {}", call.name, result.clone()?).into());
            Ok(())
        })
        .before_tool(|_, call| assert_eq!(call.name, "add"));
    let outcome = tokio::spawn(agent.run("go").into_future()).await.unwrap().unwrap();
    assert_eq!(
        (results(&outcome.messages), outcome.to_string()),
        (vec!["add gave 4".into()], "three".into())
    );
    assert_eq!(
        (log.lock().await.concat(), model.requests()[0].max_tokens),
        ("three".into(), Some(9))
    );
}

#[tokio::test]
async fn an_anyhow_error_converts_with_its_causes() {
    use anyhow::Context;
    let agent = Agent::new(silent()).before_model(|_, _| {
        "x".parse::<u8>().context("reading the quota")?;
        Ok(None)
    });
    let error = agent.run("go").await.unwrap_err();
    assert_has(&error, "reading the quota: invalid digit");
    assert_eq!(error.kind(), ErrorKind::Hook);
    assert!(error.downcast_ref::<std::num::ParseIntError>().is_some());
}

struct Objects(ErrorKind);

impl Extension for Objects {
    async fn on_run_start(&self, _: &RunContext, _: &Message) -> Result<()> {
        Err(Error::new(self.0, "no"))
    }
}

#[tokio::test]
async fn a_hook_s_error_keeps_its_kind_unless_that_says_how_the_run_stands() {
    use ErrorKind::*;
    for (given, kept) in [
        (Auth, Auth),
        (RateLimit, RateLimit),
        (Refusal, Refusal),
        (Cancelled, Hook),
        (Suspended, Hook),
        (Journal, Hook),
    ] {
        let store = MemoryStore::new();
        let agent = Agent::new(ScriptedModel::new([sum(1, 2), sum(3, 4)]))
            .tools(tools![add])
            .sessions(store.clone());
        let early = agent.clone().extension(Objects(given)).run("go").await;
        let stop = move |_: &RunContext, call: &mut ToolCall| {
            if call.arguments.contains('4') { Err(Error::new(given, "no")) } else { Ok(None) }
        };
        let late = agent.before_tool(stop).run("go").session("s").await;
        assert_eq!([early, late].map(|ended| ended.unwrap_err().kind()), [kept; 2]);
        // No provider rejected the results, so none is set aside.
        let saved = results(&store.load("s").await.unwrap().messages);
        assert!(saved[0] == "3" && saved[1].contains("interrupted"), "{given:?}: {saved:?}");
    }
}

#[tokio::test]
async fn no_recovery_works_around_a_hook_whatever_the_kind() {
    /// Ask the inner agent.
    #[tool(read_only)]
    async fn inner(cx: &ToolContext) -> Result<String> {
        cx.delegate(Agent::new(silent()).extension(Objects(ErrorKind::RateLimit)).run("go")).await
    }
    struct Outer;
    #[agent(tools(inner))]
    impl Outer {
        async fn on_agent(&self, cx: &mut Think<Self>) -> Result<String> {
            cx.think(Unit::new("")).await
        }

        async fn on_workflow(&self, flow: &mut Flow<Self>) -> Result<String> {
            flow.act(inner {}).await
        }
    }
    let model = silent();
    assert_eq!(Outer.into_agent(&model).run("go").await.unwrap_err().kind(), ErrorKind::Hook);
    let limited =
        Outer.into_agent(&model).before_tool(|_, _| Err(Error::new(ErrorKind::RateLimit, "later")));
    assert_eq!(limited.run("go").await.unwrap_err().kind(), ErrorKind::RateLimit);
    assert!(model.requests().is_empty());
}
