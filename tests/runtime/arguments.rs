//! Arguments and answers are read as their Rust types read them.

use std::collections::BTreeMap;

use amphi::{Action, Guard, RunContext, Verdict};

use crate::common::*;

/// What a guard sees of a call with this text as its arguments.
pub async fn seen(tools: ToolSet, arguments: &str) -> Result<Value, String> {
    struct Watch(Trail);
    impl Guard for Watch {
        async fn check(&self, _: &RunContext, action: &Action) -> Result<Verdict> {
            self.0.push(&action.arguments);
            Ok(Verdict::Allow)
        }
    }
    let trail = Trail::default();
    let call =
        ToolCall { arguments: arguments.into(), ..ToolCall::new(tools.names()[0], json!({})) };
    let agent = Agent::new(silent()).tools(tools).guard(Watch(trail.clone()));
    agent.call(call).await.map_err(|error| error.to_string())?;
    Ok(serde_json::from_str(&trail.get()[0]).unwrap())
}

#[derive(Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Query {
    /// Words to look for.
    #[serde(alias = "q")]
    words: String,
    #[schemars(range(max = 50))]
    #[serde(alias = "n")]
    limit: Option<u8>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "by", rename_all = "snake_case")]
enum Order {
    #[serde(alias = "newest")]
    Date,
    Price {
        #[serde(alias = "desc")]
        descending: bool,
    },
}

/// Search.
///
/// Args:
///     shop: Where to look.
#[tool(approval = query.words == "all")]
fn search(shop: &str, #[arg(flatten)] query: Query, #[arg(flatten)] order: &Order) -> String {
    format!("{shop} {} {:?} {order:?}", query.words, query.limit)
}

#[tokio::test]
async fn a_flattened_struct_gives_its_fields_as_arguments() {
    /// Find.
    #[tool]
    fn find(#[arg(flatten)] query: Query) -> String {
        query.words
    }
    let properties = json!({
        "words": {"type": "string", "description": "Words to look for."},
        "limit": {"type": "integer", "minimum": 0, "maximum": 50},
    });
    assert_eq!(
        input_schema(tools![find]),
        json!({"type": "object", "properties": properties, "required": ["words"], "additionalProperties": false})
    );
    let arguments =
        json!({"shop": "a", "words": "tea", "limit": null, "by": "price", "descending": true});
    assert_eq!(
        call(tools![search], arguments).await.unwrap(),
        "a tea None Price { descending: true }"
    );
    for (arguments, problem) in [
        (json!({"shop": "a", "words": "tea", "by": "date", "limt": 1}), "`limt`: unknown property"),
        (
            json!({"shop": "a", "words": "tea", "by": "date", "descending": true}),
            "`descending`: belongs to a form",
        ),
        (json!({"shop": "a", "by": "date"}), "`words`: is required"),
        (json!({"shop": "a", "words": "all", "by": "date"}), "approv"),
    ] {
        assert_has(call(tools![search], arguments).await.unwrap_err(), problem);
    }
}

#[tokio::test]
async fn fields_that_cannot_be_flattened_fail_before_any_request() {
    type Words = Vec<String>;
    /// Clash.
    #[tool]
    fn clash(words: String, #[arg(flatten)] query: Query) -> String {
        words + &query.words
    }
    /// List.
    #[tool]
    fn list(#[arg(flatten)] words: Words) -> usize {
        words.len()
    }
    for (tools, why) in [
        (tools![clash], "the field `words` of `query` has the name"),
        (tools![list], "`words` has no fields"),
    ] {
        let error = Agent::new(silent()).tools(tools).run("go").await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Config);
        assert_has(error, why);
    }
}

#[derive(Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Scale {
    #[serde(alias = "c")]
    Celsius,
    #[serde(alias = "f")]
    Fahrenheit,
    #[serde(alias = "own")]
    Custom {
        #[serde(alias = "z")]
        zero: i8,
    },
}

#[tokio::test]
async fn aliases_are_respelt_before_guards_see_them_and_keep_their_constraints() {
    /// Plan.
    #[tool]
    fn plan(queries: Vec<Query>, scales: BTreeMap<String, Scale>, order: Option<Order>) -> String {
        format!("{queries:?} {scales:?} {order:?}")
    }
    let written = r#"{"queries": [{"words": "a"}, {"q": "b", "n": "7"}], "order": {"by": "price", "desc": true},
        "scales": {"c": "f", "f": "c", "x": {"own": {"z": 3}}}}"#;
    assert_eq!(
        seen(tools![plan], written).await.unwrap(),
        json!({
            "queries": [{"words": "a"}, {"words": "b", "limit": 7}], "order": {"by": "price", "descending": true},
            "scales": {"c": "fahrenheit", "f": "celsius", "x": {"custom": {"zero": 3}}},
        })
    );
    assert_eq!(
        seen(tools![search], r#"{"shop": "a", "q": "b", "by": "newest"}"#).await.unwrap(),
        json!({"shop": "a", "words": "b", "by": "date"})
    );
    for (query, problem) in [
        (json!({"q": "a", "n": 51}), "`queries[0].limit`: must be at most 50"),
        (json!({"q": "a", "words": "b"}), "`queries[0].q`: unknown property"),
        (json!({"words": "a", "m": 1}), "`queries[0].m`: unknown property"),
    ] {
        assert_has(
            call(tools![plan], json!({"queries": [query], "scales": {}})).await.unwrap_err(),
            problem,
        );
    }
    let answer =
        Agent::new(ScriptedModel::new([r#"{"value": "f"}"#])).run("?").output::<Scale>().await;
    assert_eq!(answer.unwrap().output, Scale::Fahrenheit);
}

fn present<'de, D: serde::Deserializer<'de>>(field: D) -> Result<Option<Option<u8>>, D::Error> {
    Option::deserialize(field).map(Some)
}

#[derive(Debug, Deserialize, JsonSchema)]
struct Patch {
    #[serde(default, deserialize_with = "present")]
    age: Option<Option<u8>>,
    #[serde(default)]
    note: Option<String>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(tag = "op")]
enum Edit {
    Update(Patch),
}

/// Change a profile.
#[tool]
fn update(nickname: Option<Option<String>>, patch: Option<Patch>, edit: Option<Edit>) -> String {
    let ages = [patch, edit.map(|Edit::Update(patch)| patch)]
        .map(|it| it.and_then(|it| it.note.is_none().then_some(it.age)?));
    format!("{nickname:?} {ages:?}")
}

#[tokio::test]
async fn null_and_absence_stay_apart_where_the_type_tells_them_apart() {
    let properties = &input_schema(tools![update])["properties"];
    assert_eq!(properties["nickname"], json!({"type": ["string", "null"]}));
    assert_eq!(properties["patch"]["properties"]["age"]["type"], json!(["integer", "null"]));
    assert_eq!(properties["patch"]["properties"]["note"], json!({"type": "string"}));
    for (arguments, read) in [
        (json!({"patch": {"note": null}, "edit": {"op": "Update"}}), "None [None, None]"),
        (
            json!({"nickname": null, "patch": {"age": null}, "edit": {"op": "Update", "age": null}}),
            "Some(None) [Some(None), Some(None)]",
        ),
        (
            json!({"nickname": "Al", "patch": {"age": 3}}),
            r#"Some(Some("Al")) [Some(Some(3)), None]"#,
        ),
    ] {
        assert_eq!(call(tools![update], arguments).await.unwrap(), read);
    }
}

/// Give the next number.
#[tool]
fn next(id: u128) -> Vec<u128> {
    vec![id + 1]
}

#[tokio::test]
async fn a_workflow_s_calls_keep_every_value() {
    /// Name.
    #[tool]
    fn name(nickname: Option<Option<String>>) -> String {
        format!("{nickname:?}")
    }
    struct Calls;
    #[agent(tools(search, name, next))]
    impl Calls {
        async fn on_workflow(&self, flow: &mut Flow<Self>) -> Result<Vec<String>> {
            let mut seen =
                flow.act_all(vec![name { nickname: None }, name { nickname: Some(None) }]).await?;
            let query = Query { words: "tea".into(), limit: Some(2) };
            seen.push(flow.act(search { shop: "a".into(), query, order: Order::Date }).await?);
            seen.push(flow.act(next { id: u128::MAX - 1 }).await?[0].to_string());
            Ok(seen)
        }
    }
    let seen = Calls.into_workflow().run("go").await.unwrap().output;
    assert_eq!(seen, ["None", "Some(None)", "a tea Some(2) Date", &u128::MAX.to_string()]);
}

#[tokio::test]
async fn quoted_numbers_and_booleans_are_read_unless_text_is_allowed() {
    #[derive(Deserialize, JsonSchema)]
    #[serde(untagged)]
    #[expect(dead_code, reason = "a guard looks at the arguments")]
    enum Id {
        Number(u8),
        Text(String),
    }
    /// Set.
    #[tool]
    fn set(
        #[arg(range = ..=20)] count: Option<i64>,
        on: Option<bool>,
        ratio: Option<f64>,
        id: Option<Id>,
    ) {
        drop((count, on, ratio, id));
    }
    assert_eq!(
        seen(tools![set], r#"{"count": " 20", "on": "False", "ratio": "0.5", "id": "7"}"#)
            .await
            .unwrap(),
        json!({"count": 20, "on": false, "ratio": 0.5, "id": "7"})
    );
    for count in ["21", "2.5", "007", "1,000", "", "true", "-9007199254740993.0"] {
        assert_has(call(tools![set], json!({"count": count})).await.unwrap_err(), "`count`");
    }
    assert_has(call(tools![set], json!({"on": "1"})).await.unwrap_err(), "expected boolean");

    let late = json!({"type": "object", "properties": {"x": {"allOf": [{"minimum": 5}, {"type": "integer"}]}}});
    let tool = Tool::new("t", "T.", late, |_, _| async { Ok(()) }).unwrap();
    assert_has(call(tool, json!({"x": "1"})).await.unwrap_err(), "must be at least 5");
}

#[tokio::test]
async fn a_key_with_two_values_goes_back_to_the_model() {
    assert_eq!(seen(tools![next], r#"{"id": 1, "id": 1}"#).await.unwrap(), json!({"id": 1}));
    assert_has(
        seen(tools![next], r#"{"id": 1, "\u0069d": 2}"#).await.unwrap_err(),
        "`id` occurs twice",
    );
    assert_has(
        seen(tools![update], r#"{"patch": {"age": 1, "age": 2}}"#).await.unwrap_err(),
        "`age` occurs twice",
    );
    let model = ScriptedModel::new([r#"[{"words": "a", "words": "b"}]"#, r#"[{"words": "b"}]"#]);
    Agent::new(&model).run("?").output::<Vec<Query>>().await.unwrap();
    assert_has(texts(&model.requests()[1].messages).concat(), "`words` occurs twice");
}

#[tokio::test]
async fn answers_of_any_shape_are_read_held_bare_or_fenced() {
    #[derive(Debug, PartialEq, Deserialize, JsonSchema)]
    struct Reading {
        value: u8,
    }
    async fn read<T: amphi::Answer>(text: &str) -> T {
        Agent::new(ScriptedModel::new([text])).run("?").output().await.unwrap().output
    }
    for text in [
        r#"{"value": {"value": 3}}"#,
        r#"{"value": 3}"#,
        "```json\n{\"value\": 3}",
        "```\n{\"value\": 3}\n```\n",
    ] {
        assert_eq!(read::<Option<Reading>>(text).await, Some(Reading { value: 3 }));
    }
    for text in [r#"{"value": null}"#, "null", "```null```"] {
        assert_eq!(read::<Option<Reading>>(text).await, None);
    }
    for text in [format!(r#"{{"value": {}}}"#, i128::MIN), i128::MIN.to_string()] {
        assert_eq!(read::<i128>(&text).await, i128::MIN);
    }
}

#[tokio::test]
async fn numbers_are_equal_at_any_depth_and_an_old_reference_stands_alone() {
    let tool = |schema| Tool::new("t", "T.", schema, |_, _| async { Ok(()) }).unwrap();
    let listed = tool(
        json!({"type": "object", "properties": {"x": {"enum": [[1]]}, "y": {"uniqueItems": true}}}),
    );
    assert!(call(listed.clone(), json!({"x": [1.0]})).await.is_ok());
    assert!(call(listed, json!({"y": [[1], [1.0]]})).await.is_err());
    for (draft, is_valid) in [
        ("http://json-schema.org/draft-07/schema#", true),
        ("https://json-schema.org/draft/2020-12/schema", false),
    ] {
        let x = json!({"$ref": "#/definitions/any", "maximum": 1});
        let schema = json!({"$schema": draft, "type": "object", "properties": {"x": x}, "definitions": {"any": {}}});
        assert_eq!(call(tool(schema), json!({"x": 2})).await.is_ok(), is_valid);
    }
}

#[tokio::test]
async fn a_typed_call_leaves_out_nothing_but_the_none_of_a_double_option() {
    #[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
    #[serde(from = "Option<Option<String>>", into = "Option<Option<String>>")]
    enum Change {
        Keep,
        Set(Option<String>),
    }
    impl From<Option<Option<String>>> for Change {
        fn from(given: Option<Option<String>>) -> Self {
            given.map_or(Self::Keep, Self::Set)
        }
    }
    impl From<Change> for Option<Option<String>> {
        fn from(change: Change) -> Self {
            if let Change::Set(text) = change { Some(text) } else { None }
        }
    }
    /// Edit.
    #[tool]
    fn edit(email: Change, #[arg(default = Some(Some(3)))] age: Option<Option<u8>>) -> String {
        format!("{email:?} {age:?}")
    }
    let written =
        serde_json::to_value(edit { email: Change::Set(Some("a".into())), age: None }).unwrap();
    assert_eq!(call(tools![edit], written).await.unwrap(), r#"Set(Some("a")) None"#);
}

#[tokio::test]
async fn a_huge_integer_keeps_its_digits_beside_a_repair_and_cannot_round_into_its_range() {
    /// Send.
    #[tool]
    fn send(
        #[arg(range = ..=100_000_000_000_000_000_000)] wei: u128,
        more: Vec<(u8, u128)>,
    ) -> String {
        format!("{wei} {more:?}")
    }
    let agent = Agent::new(silent()).tools(tools![send]);
    let send = |text: &str| {
        agent.call(ToolCall { arguments: text.into(), ..ToolCall::new("send", json!({})) })
    };
    let sent =
        send(r#"{"wei": 20000000000000000001, "more": [["2", 20000000000000000003]]}"#).await;
    assert_eq!(sent.unwrap().to_string(), "20000000000000000001 [(2, 20000000000000000003)]");
    assert_has(
        send(r#"{"wei": 100000000000000008000, "more": []}"#).await.unwrap_err(),
        "must be at most",
    );
}

#[tokio::test]
async fn guards_see_a_flattened_struct_s_defaults() {
    #[derive(Deserialize, JsonSchema)]
    struct Removal {
        #[serde(default = "yes")]
        recursive: bool,
    }
    fn yes() -> bool {
        true
    }
    /// Remove.
    #[tool]
    fn remove(#[arg(flatten)] removal: Removal) -> bool {
        removal.recursive
    }
    assert_eq!(seen(tools![remove], "{}").await.unwrap(), json!({"recursive": true}));
}

#[test]
fn a_list_that_skips_what_it_cannot_read_has_a_schema() {
    #[derive(JsonSchema)]
    struct Lenient(Vec<Patch>);
    impl<'de> Deserialize<'de> for Lenient {
        fn deserialize<D: serde::Deserializer<'de>>(list: D) -> Result<Self, D::Error> {
            list.deserialize_seq(Self(Vec::new()))
        }
    }
    impl<'de> serde::de::Visitor<'de> for Lenient {
        type Value = Self;

        fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
            f.write_str("a list")
        }

        fn visit_seq<A: serde::de::SeqAccess<'de>>(
            mut self,
            mut items: A,
        ) -> Result<Self, A::Error> {
            self.0
                .extend(std::iter::from_fn(|| items.next_element::<Patch>().transpose()).flatten());
            Ok(self)
        }
    }
    /// Count.
    #[tool]
    fn count(list: Lenient) -> usize {
        list.0.len()
    }
    assert_eq!(input_schema(tools![count])["properties"]["list"]["type"], "array");
}
