//! Every form of signature that `#[tool]` takes.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use crate::common::*;

fn ok(text: &str) -> Result<String, String> {
    Ok(text.into())
}

#[tokio::test]
async fn a_sync_tool_stays_a_function_and_runs_on_a_worker_thread() {
    /// Name the thread.
    #[tool]
    fn thread() -> String {
        format!("{:?}", std::thread::current().id())
    }
    assert_eq!(thread(), format!("{:?}", std::thread::current().id()));
    assert_ne!(call(tools![thread], json!({})).await.unwrap(), thread());
}

#[tokio::test]
async fn borrowed_parameters_and_results() {
    #[derive(Deserialize, JsonSchema)]
    struct Point {
        x: i32,
    }
    /// Show them.
    #[tool]
    async fn show(
        a: &str,
        b: &[u8],
        c: &Path,
        d: Option<&str>,
        e: &Point,
        f: Option<&Point>,
        g: Option<&[u8]>,
    ) -> String {
        format!("{a} {b:?} {} {d:?} {} {:?} {g:?}", c.display(), e.x, f.map(|f| f.x))
    }
    /// Pick one.
    #[tool]
    fn longer<'a>(a: &'a str, b: Cow<'a, str>) -> Cow<'a, str> {
        if a.len() > b.len() { a.into() } else { b }
    }
    /// Split it.
    #[tool]
    fn words(text: &str) -> Result<Vec<&str>, &str> {
        if text.is_empty() { Err("empty") } else { Ok(text.split(' ').collect()) }
    }
    let arguments = json!({"a": "x", "b": [1], "c": "/p", "d": "y", "e": {"x": 1}, "f": {"x": 2}});
    assert_eq!(call(tools![show], arguments).await, ok(r#"x [1] /p Some("y") 1 Some(2) None"#));
    assert_eq!(call(tools![longer], json!({"a": "xx", "b": "y"})).await, ok("xx"));
    assert_eq!(call(tools![words], json!({"text": "a b"})).await, ok(r#"["a","b"]"#));
    assert_eq!(call(tools![words], json!({"text": ""})).await, Err("empty".into()));
    assert_eq!(serde_json::to_value(words { text: "a".to_owned() }).unwrap(), json!({"text": "a"}));
}

#[tokio::test]
async fn awkward_names() {
    /// Match it.
    ///
    /// Args:
    ///     type: A keyword.
    ///     r#ref: Another.
    ///     args: A name that generated code might use.
    ///     context: Another.
    #[tool]
    fn r#match(r#type: String, mut r#ref: u32, args: u32, context: u32) -> String {
        r#ref += args + context;
        format!("{type} {ref}")
    }
    /// Shadow the function.
    #[tool]
    fn query(query: String) -> String {
        query
    }
    mod search {}
    /// Clash with a module.
    #[tool(args = SearchArgs)]
    fn search() -> u8 {
        1
    }
    assert_eq!(tools![r#match, query, SearchArgs].names(), ["match", "query", "search"]);
    assert_eq!(
        call(tools![r#match], json!({"type": "t", "ref": 1, "args": 2, "context": 3})).await,
        ok("t 6")
    );
    assert_eq!(call(tools![query], json!({"query": "q"})).await, ok("q"));
}

#[tokio::test]
async fn defaults_and_options() {
    type Maybe = Option<u8>;
    #[derive(Debug, Default, Deserialize, JsonSchema)]
    enum Order {
        #[default]
        Up,
    }
    /// List.
    #[tool]
    fn list(
        #[arg(default = 10)] limit: u32,
        #[arg(default = "name")] by: &str,
        #[arg(default)] order: Order,
        #[arg(default = 5)] cap: Option<i8>,
        page: Maybe,
    ) -> String {
        format!("{limit} {by} {order:?} {cap:?} {page:?}")
    }
    assert_eq!(call(tools![list], json!({})).await, ok("10 name Up Some(5) None"));
    assert_eq!(
        call(tools![list], json!({"limit": null, "cap": null, "page": null})).await,
        ok("10 name Up None None")
    );
    assert_eq!(
        call(tools![list], json!({"limit": 1, "by": "age", "page": 2})).await,
        ok("1 age Up Some(5) Some(2)")
    );
    let schema = input_schema(tools![list]);
    assert_eq!(schema["required"], json!([]));
    assert_eq!(
        schema["properties"]["limit"],
        json!({"type": "integer", "minimum": 0, "default": 10})
    );
}

#[tokio::test]
async fn constraints_are_in_the_schema_and_enforced() {
    /// Book.
    #[tool]
    fn book(
        #[arg(range = 1..=9)] seats: u8,
        #[arg(range = -1.5..1.5)] tilt: Option<f64>,
        #[arg(length = 2..4, pattern = "^[A-ZÉ]+$")] code: &str,
        #[arg(length = 1..)] names: &[String],
    ) -> String {
        format!("{seats} {tilt:?} {code} {names:?}")
    }
    assert_eq!(
        input_schema(tools![book])["properties"],
        json!({
            "seats": {"type": "integer", "minimum": 1, "maximum": 9},
            "tilt": {"type": "number", "minimum": -1.5, "exclusiveMaximum": 1.5},
            "code": {"type": "string", "minLength": 2, "maxLength": 3, "pattern": "^[A-ZÉ]+$"},
            "names": {"type": "array", "items": {"type": "string"}, "minItems": 1},
        })
    );
    assert!(
        call(tools![book], json!({"seats": 9, "tilt": -1.5, "code": "ÉÉÉ", "names": ["a"]}))
            .await
            .is_ok()
    );
    let error = call(tools![book], json!({"seats": 0, "tilt": 1.5, "code": "abcd", "names": []}))
        .await
        .unwrap_err();
    for problem in [
        "`seats`: must be at least 1, got 0",
        "`tilt`: must be less than 1.5",
        "`code`: must have at most 3 characters",
        "`code`: must match the pattern",
        "`names`: must have at least 1 items",
    ] {
        assert_has(&error, problem);
    }
}

#[tokio::test]
async fn results_are_known_by_their_type_not_their_spelling() {
    type Fallible = anyhow::Result<u8>;
    mod other {
        #[derive(serde::Serialize)]
        pub struct Result {
            pub z: u8,
            pub a: u8,
        }
    }
    struct OnlyDisplay;
    impl std::fmt::Display for OnlyDisplay {
        fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            f.write_str("only display")
        }
    }
    /// Fail.
    #[tool]
    fn aliased() -> Fallible {
        Err(anyhow::anyhow!("cause").context("context"))
    }
    /// Fail.
    #[tool]
    async fn io() -> std::io::Result<()> {
        Err(std::io::Error::other("disk"))
    }
    /// Fail.
    #[tool]
    fn boxed() -> Result<u8, Box<dyn std::error::Error>> {
        Err("boxed".into())
    }
    /// Fail with an error that could be serialised.
    #[tool]
    async fn stringly() -> Result<u8, String> {
        Err("text".into())
    }
    /// Fail.
    #[tool]
    fn displayed() -> Result<u8, OnlyDisplay> {
        Err(OnlyDisplay)
    }
    /// Succeed.
    #[tool]
    fn lookalike() -> other::Result {
        other::Result { z: 1, a: 2 }
    }
    /// Succeed.
    #[tool]
    fn nothing() {}
    /// Give a map that JSON cannot hold.
    #[tool]
    fn odd() -> BTreeMap<(u8, u8), u8> {
        [((1, 2), 3)].into()
    }
    for (tools, expected) in [
        (tools![aliased], Err("context: cause")),
        (tools![io], Err("disk")),
        (tools![boxed], Err("boxed")),
        (tools![stringly], Err("text")),
        (tools![displayed], Err("only display")),
        (tools![lookalike], Ok(r#"{"z":1,"a":2}"#)),
        (tools![nothing], Ok("Done.")),
        (
            tools![odd],
            Err("the tool ran, but its result cannot be serialised: key must be a string"),
        ),
    ] {
        assert_eq!(call(tools, json!({})).await.as_deref().map_err(String::as_str), expected);
    }
    let schemas: Vec<_> =
        tools![aliased, lookalike].specs().into_iter().map(|spec| spec.output_schema).collect();
    assert_eq!(schemas, [Some(json!({"type": "integer", "minimum": 0, "maximum": 255})), None]);
}

#[tokio::test]
async fn images_reach_the_model_as_images() {
    /// Draw.
    #[tool]
    fn draw() -> std::io::Result<Image> {
        Ok(Image::bytes("image/png", vec![1, 2]))
    }
    /// Draw and explain.
    #[tool]
    fn explain() -> Vec<amphi::Part> {
        vec!["a cat".into(), Image::url("https://example.com/cat.png").into()]
    }
    let model = ScriptedModel::new([
        Reply::call("draw", json!({})).and_call("explain", json!({})),
        "ok".into(),
    ]);
    let outcome = Agent::new(model).tools(tools![draw, explain]).run("go").await.unwrap();
    let contents: Vec<_> =
        outcome.messages[2].tool_results().map(|result| result.content.clone()).collect();
    assert_eq!(contents, [vec![draw().unwrap().into()], explain()]);
}

#[tokio::test]
async fn the_context_stays_out_of_the_schema_and_knows_the_call() {
    struct Caller(&'static str);
    /// Say who asks.
    #[tool]
    fn whoami(cx: &ToolContext, greeting: &str) -> String {
        format!(
            "{greeting} {} {} {} {}",
            cx.data::<Caller>().unwrap().0,
            cx.turn(),
            cx.call_id(),
            cx.run_id()
        )
    }
    assert_eq!(input_schema(tools![whoami])["properties"], json!({"greeting": {"type": "string"}}));
    let model = ScriptedModel::new([Reply::call("whoami", json!({"greeting": "hi"})), "ok".into()]);
    let outcome =
        Agent::new(model).tools(tools![whoami]).run("go").data(Caller("user-7")).await.unwrap();
    assert_eq!(results(&outcome.messages), [format!("hi user-7 1 call_1_0 {}", outcome.run_id)]);
}

#[tokio::test]
async fn a_toolset_shares_its_value() {
    struct Counter<T>(AtomicU32, T);
    #[toolset]
    impl<T: ToString + Send + Sync + 'static> Counter<T> {
        /// Count up.
        #[tool(approval = by > self.0.load(SeqCst) + 10)]
        pub async fn bump(&self, by: u32) -> String {
            format!("{}{}", self.helper(by), self.1.to_string())
        }
        /// Need no value.
        #[amphi::tool(name = "the-answer")]
        fn answer() -> u8 {
            42
        }
        /// Be absent.
        #[cfg(any())]
        #[tool]
        fn absent(&self, missing: Missing) {}
        fn helper(&self, by: u32) -> u32 {
            self.0.fetch_add(by, SeqCst) + by
        }
    }
    let counter = Arc::new(Counter(AtomicU32::new(0), '!'));
    assert_eq!(call(counter.clone(), json!({"by": 2})).await, ok("2!"));
    assert_eq!(counter.bump(1).await, "3!");
    assert_has(call(counter.clone(), json!({"by": 14})).await.unwrap_err(), "nobody to ask");
    assert_eq!(
        tools![add].with(Counter(AtomicU32::new(0), 1)).names(),
        ["add", "bump", "the-answer"]
    );
    assert_eq!(serde_json::to_value(CounterBump { by: 1 }).unwrap(), json!({"by": 1}));
}

#[tokio::test]
async fn a_tool_can_come_from_a_macro_and_await_a_future_that_is_not_sync() {
    macro_rules! echo {
        ($name:ident, $about:expr, $ty:ty) => {
            #[doc = $about]
            #[tool]
            async fn $name(value: $ty) -> String {
                let work: std::pin::Pin<Box<dyn Future<Output = String> + Send>> =
                    Box::pin(async { format!("{value:?}") });
                work.await
            }
        };
    }
    echo!(echo, "Echo it.", Option<&str>);
    assert_eq!(call(tools![echo], json!({"value": "v"})).await, ok(r#"Some("v")"#));
    assert_eq!(tools![echo].specs()[0].description, "Echo it.");
}

#[tokio::test]
async fn a_tool_made_at_run_time_is_validated_against_its_schema() {
    let make = |name: &str, schema| {
        Tool::new(name, "Echo.", schema, |arguments, _| async { Ok(arguments) })
    };
    let schema = json!({"type": "object", "properties": {"n": {"type": "integer"}, "day": {"type": "string"}}, "required": ["n"]});
    let echo = make("echo", schema.clone()).unwrap();
    assert_eq!(call(echo.clone(), json!({"n": 1, "day": null})).await, ok(r#"{"n":1}"#));
    assert_has(call(echo.clone(), json!({"n": "one"})).await.unwrap_err(), "`n`: expected integer");

    assert_has(make("a b", schema).unwrap_err(), "providers reject the tool name `a b`");
    assert_has(make("a", json!({"type": "string"})).unwrap_err(), "must have \"type\": \"object\"");
    assert_has(
        make(
            "a",
            json!({"type": "object", "properties": {"x": {"$ref": "https://example.com/x"}}}),
        )
        .unwrap_err(),
        "x: $ref",
    );
    let twice = Agent::new(silent()).tools(echo.clone()).tools(echo).run("go").await.unwrap_err();
    assert_eq!((twice.kind(), twice.message()), (ErrorKind::Config, "two tools are named `echo`"));
}

#[tokio::test]
async fn the_ends_of_a_float_range_are_the_numbers_that_were_written() {
    /// Mix.
    #[tool]
    async fn mix(
        #[arg(default = 0.7, range = 0.1..=0.9)] share: f32,
        #[arg(default, range = 0.0..f64::INFINITY)] litres: f64,
    ) -> String {
        format!("{share} {litres}")
    }
    assert_eq!(input_schema(tools![mix])["properties"]["share"]["default"], 0.7);
    assert_eq!(call(tools![mix], json!({"share": 0.1})).await, ok("0.1 0"));
    assert_eq!(call(tools![mix], json!({"share": 0.9, "litres": 2})).await, ok("0.9 2"));
    assert_has(call(tools![mix], json!({"share": 0.95})).await.unwrap_err(), "at most 0.9,");
}

#[test]
fn the_keys_of_repeated_attributes_all_count() {
    /// Pay.
    #[tool(approval)]
    #[tool(alone)]
    fn pay() {}

    struct Bank;
    #[toolset]
    impl Bank {
        /// Pay.
        #[tool(approval)]
        #[tool(alone)]
        fn pay(&self) {}
    }
    for tools in [tools![pay], amphi::IntoTools::into_tools(Bank)] {
        let policy = tools.get("pay").unwrap().policy();
        assert!(policy.approval && policy.alone);
    }
}

const MOST_COPIES: u32 = 3;

#[tokio::test]
async fn a_cow_a_shared_text_a_non_zero_number_and_a_path_in_a_condition() {
    /// Print.
    #[tool(approval = copies.get() > self::MOST_COPIES)]
    fn print(
        text: Cow<str>,
        #[arg(length = 1..)] tray: Arc<str>,
        #[arg(range = 1..=5)] copies: std::num::NonZeroU32,
    ) -> String {
        format!("{text} {tray} {copies}")
    }
    let printed = |n: u32| call(tools![print], json!({"text": "a", "tray": "b", "copies": n}));
    assert_eq!(printed(3).await, ok("a b 3"));
    assert_has(printed(4).await.unwrap_err(), "needs approval");
    assert_has(printed(6).await.unwrap_err(), "at most 5");
}

mod by_macro {
    use super::*;

    pub type Count = i64;

    macro_rules! scaled {
        ($name:ident, $factor:ident) => {
            /// Scale a number.
            #[tool(approval = value > 100)]
            pub fn $name(
                value: $crate::tool_forms::by_macro::Count,
                #[arg(default = 2)] $factor: i64,
            ) -> i64 {
                value * $factor
            }
        };
    }
    scaled!(context, args);
    scaled!(arguments, needs_approval);
}

#[tokio::test]
async fn names_that_a_macro_brings_do_not_meet_the_generated_ones() {
    for name in ["context", "arguments"] {
        let model = ScriptedModel::new([Reply::call(name, json!({"value": 21})), "Done.".into()]);
        let agent = Agent::new(model).tools(tools![by_macro::context, by_macro::arguments]);
        let messages = agent.run("Scale it.").await.unwrap().messages;
        assert_eq!(messages[2].tool_results().next().unwrap().text(), "42");
    }
}
