//! Spans, as OpenTelemetry's SDK exports them.

use std::sync::{Arc, LazyLock, Mutex};

use amphi_trace::Telemetry;
use opentelemetry::trace::{SpanKind, Status as SpanStatus, TracerProvider};
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::trace::{SdkTracerProvider, SpanData, SpanExporter};
use tracing::Instrument;
use tracing_subscriber::prelude::*;

use crate::common::*;

#[derive(Clone, Debug, Default)]
struct Exported(Arc<Mutex<Vec<SpanData>>>);

impl SpanExporter for Exported {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        self.0.lock().unwrap().extend(batch);
        Ok(())
    }
}

static EXPORTED: LazyLock<Exported> = LazyLock::new(|| {
    let exported = Exported::default();
    let provider = SdkTracerProvider::builder().with_simple_exporter(exported.clone()).build();
    let layer = tracing_opentelemetry::layer().with_tracer(provider.tracer("test"));
    tracing_subscriber::registry().with(layer).init();
    exported
});

/// The spans of a run inside a span named `request`, in the order that they ended.
pub async fn spans<A: Definition>(run: Run<A>, telemetry: &Telemetry) -> Vec<SpanData> {
    let (exported, id) = (&*EXPORTED, json!(run.id()));
    let (mark, run) = (RunId::random().to_string(), run.on_event(telemetry.listener()));
    let _ = run.into_future().instrument(tracing::info_span!("request", mark)).await;
    let all = exported.0.lock().unwrap().clone();
    let request = all.iter().find(|span| get(span, "mark") == mark).expect("every span has ended");
    let ours = |span: &&SpanData| span.span_context.trace_id() == request.span_context.trace_id();
    let spans: Vec<_> = all.iter().filter(ours).cloned().collect();
    assert_eq!(get(&spans[spans.len() - 2], "amphi.run.id"), id);
    spans
}

pub fn get(span: &SpanData, key: &str) -> Value {
    match span.attributes.iter().find(|pair| pair.key.as_str() == key).map(|pair| &pair.value) {
        Some(opentelemetry::Value::I64(number)) => json!(number),
        Some(other) => json!(other.as_str()),
        None => Value::Null,
    }
}

/// Each span's name and its parent's.
pub fn family(spans: &[SpanData]) -> Vec<String> {
    let line = |span: &SpanData| {
        let parent =
            spans.iter().find(|other| other.span_context.span_id() == span.parent_span_id)?;
        Some(format!("{} < {}", span.name, parent.name))
    };
    spans.iter().filter_map(line).collect()
}

#[tokio::test]
async fn spans_have_the_conventions_names_and_the_runs_shape() {
    let spans = spans(shop().run("tea"), &Telemetry::new()).await;
    assert_eq!(
        family(&spans),
        [
            "execute_tool price < invoke_agent Shop",
            "chat scripted < recovery",
            "execute_tool resolve_step < recovery",
            "recovery < invoke_agent Shop",
            "human desk < invoke_agent Shop",
            "approval charge < invoke_agent Shop",
            "execute_tool charge < invoke_agent Shop",
            "invoke_agent Shop < request",
        ]
    );
    let (price, chat, agent) = (&spans[0], &spans[1], &spans[7]);
    assert_eq!((&price.status, get(price, "error.type")), (&SpanStatus::error(""), json!("tool")));
    assert_eq!((&chat.span_kind, &chat.status), (&SpanKind::Client, &SpanStatus::Unset));
    assert_eq!(get(chat, "gen_ai.operation.name"), "chat");
    assert_eq!(get(chat, "gen_ai.usage.input_tokens"), 100);
    assert_eq!(get(chat, "gen_ai.usage.output_tokens"), 10);
    assert_eq!(get(chat, "gen_ai.response.finish_reasons"), r#"["tool_call"]"#);
    assert_eq!((get(agent, "gen_ai.agent.name"), agent.events.len()), (json!("Shop"), 7));
}

#[tokio::test]
async fn a_models_name_gives_the_provider() {
    use amphi_core::{Deltas, Provider, Request, Response};
    struct Named;
    impl Provider for Named {
        fn name(&self) -> &str {
            "gemini:gemma3:4b"
        }
        async fn respond(&self, _: &Request, _: &mut Deltas<'_>) -> Result<Response> {
            let mut response = Response::text("ok");
            (response.usage.input, response.usage.cache_read) = (9, 7);
            Ok(response)
        }
    }
    let chat = &spans(Agent::new(Model::new(Named)).run("go"), &Telemetry::new()).await[0];
    assert_eq!(
        (&*chat.name, get(chat, "gen_ai.provider.name")),
        ("chat gemma3:4b", json!("gcp.gemini"))
    );
    assert_eq!(get(chat, "gen_ai.usage.cache_read.input_tokens"), 7);
    assert_eq!(get(chat, "gen_ai.response.model"), "gemma3:4b");
}

fn secretive() -> Run {
    let calls =
        say("SECRET").and_call("SECRET", json!({})).and_call("charge", json!({"cents": "SECRET"}));
    let failure = Reply::text("SECRET").then_fail(Error::new(ErrorKind::BadRequest, "SECRET"));
    let model = ScriptedModel::new([calls.and("SECRET"), failure]);
    Agent::new(model).system("SECRET").tools(tools![echo, charge]).run("SECRET")
}

#[tokio::test]
async fn nothing_that_was_said_leaves_unless_asked() {
    let quiet = spans(secretive(), &Telemetry::new()).await;
    assert_eq!(quiet.len(), 7);
    assert!(!format!("{quiet:?}").contains("SECRET"), "{quiet:#?}");

    let spans = spans(secretive(), &Telemetry::new().with_content()).await;
    let echo = spans.iter().find(|span| span.name == "execute_tool echo").unwrap();
    assert_eq!(get(echo, "gen_ai.tool.call.arguments"), r#"{"text":"SECRET"}"#);
    assert_eq!(get(echo, "gen_ai.tool.call.result"), "SECRET");
    let parsed = |key| get(&spans[0], key).as_str().unwrap().parse::<Value>().unwrap();
    let call = json!({"type": "tool_call", "id": "call_1_0", "name": "echo", "arguments": {"text": "SECRET"}});
    assert_eq!(parsed("gen_ai.output.messages")[0]["parts"][0], call);
    let said = json!([{"type": "text", "content": "SECRET"}]);
    assert_eq!(parsed("gen_ai.input.messages"), json!([{"role": "user", "parts": said}]));
    assert_eq!(parsed("gen_ai.system_instructions"), said);
    assert_eq!(spans[5].status, SpanStatus::error("SECRET"));
}

#[tokio::test]
async fn a_tools_own_spans_are_inside_its_call() {
    /// Query.
    #[tool(read_only)]
    async fn query(table: String) {
        tokio::task::yield_now().await;
        drop(tracing::info_span!("select", otel.name = table));
    }
    /// Count, on a thread of its own.
    #[tool]
    fn count() {
        drop(tracing::info_span!("sum"));
    }
    let calls = Reply::call("query", json!({"table": "a"})).and_call("count", json!({}));
    let agent = Agent::new(ScriptedModel::new([calls, "ok".into()])).tools(tools![query, count]);
    let family = family(&spans(agent.run("go"), &Telemetry::new()).await).join("\n");
    assert_has(&family, "a < execute_tool query");
    assert_has(&family, "sum < execute_tool count");
}

#[tokio::test]
async fn a_tool_can_put_the_spans_of_a_task_inside_its_call() {
    /// Query.
    #[tool]
    async fn query(cx: &ToolContext) {
        let call = cx.data::<Telemetry>().unwrap().span_of(cx);
        tokio::spawn(async { drop(tracing::info_span!("select")) }.instrument(call)).await.unwrap()
    }
    let (model, telemetry) =
        (ScriptedModel::new([Reply::call("query", json!({})), "ok".into()]), Telemetry::new());
    let run = Agent::new(model).tools(tools![query]).run("go").data(telemetry.clone());
    assert_eq!(family(&spans(run, &telemetry).await)[1], "select < execute_tool query");
}

#[tokio::test]
async fn a_cancelled_run_leaves_no_span_open() {
    let agent = Agent::new(ScriptedModel::new([Reply::text("a b").then_stall()]));
    let run = agent.run("go");
    let handle = run.handle();
    let run = run.on_event(move |event| {
        if let Event::TextDelta { .. } = event {
            handle.cancel("enough");
        }
    });
    let spans = spans(run, &Telemetry::new()).await;
    let statuses: Vec<_> = spans[..2].iter().map(|span| get(span, "amphi.status")).collect();
    assert_eq!(statuses, ["cancelled", "cancelled"]);
}
