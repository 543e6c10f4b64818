//! What a type serialises, its schema accepts in every dialect, and it reads back equal.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Debug;
use std::net::IpAddr;
use std::num::NonZeroU16;
use std::ops::Range;
use std::time::Duration;

use amphi_core::testing::ScriptedModel;
use amphi_core::{Agent, Answer, OutputFormat, Tool, ToolCall, ToolSet, tool, tools};
use arbitrary::{Arbitrary, Unstructured};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::PROTOCOLS;
use crate::schemas::lowered;

macro_rules! types {
    ($($item:item)*) => {$(
        #[derive(Debug, PartialEq, Serialize, Deserialize, JsonSchema, Arbitrary)]
        $item
    )*};
}

fn present<'de, D: serde::Deserializer<'de>, T: Deserialize<'de>>(
    field: D,
) -> Result<Option<T>, D::Error> {
    T::deserialize(field).map(Some)
}

fn seven() -> Option<u8> {
    Some(7)
}

types! {
    #[serde(rename_all = "camelCase", deny_unknown_fields)]
    struct Plain { first_name: String, #[serde(rename = "type")] kind: char, age: Option<u8>, on: bool }
    struct Numbers { a: i8, b: u64, c: i64, d: NonZeroU16, e: Range<i16>, f: Duration, g: IpAddr }
    struct Defaults {
        #[serde(default)] list: Vec<u8>,
        #[serde(default = "seven")] count: Option<u8>,
        #[serde(default, skip_serializing_if = "Option::is_none")] note: Option<String>,
    }
    struct Patch {
        #[serde(default, deserialize_with = "present", skip_serializing_if = "Option::is_none")]
        unit: Option<Option<Unit>>,
        other: Option<Plain>,
    }
    struct Collections { set: BTreeSet<i8>, by_number: BTreeMap<u8, Option<Plain>>, pair: (u8, Plain), three: [bool; 3], gaps: Vec<Option<Unit>> }
    struct Wrappers { id: Id, marker: Marker, pair: Pair, boxed: Box<Option<Id>>, outcome: Result<u8, String> }
    #[serde(transparent)]
    struct Id(String);
    struct Marker;
    struct Pair(u8, Option<bool>);
    #[serde(rename_all = "snake_case")]
    enum Unit { /** Cold. */ Celsius, Fahrenheit }
    enum External { Nothing, One(Plain), Two(u8, u8), Named { patch: Patch, note: Option<String> } }
    #[serde(tag = "op")]
    enum Internal { Nothing, One(Patch), Named { note: Option<String> }, Nested(Adjacent), Tree(Tree) }
    #[serde(tag = "t", content = "c")]
    enum Adjacent { Nothing, One(Option<u8>), Named { unit: Option<Unit> } }
    #[serde(untagged)]
    enum Untagged { Number(u8), Text(String), Plain(Plain), List(Vec<Unit>), Nothing }
    enum Target { File(String), Page { number: u8 } }
    struct FlatStruct { id: u8, #[serde(flatten)] defaults: Defaults, #[serde(flatten)] patch: Patch }
    struct FlatTagged { limit: Option<u8>, #[serde(flatten)] op: Internal }
    struct FlatEnums { #[serde(flatten)] target: Target, #[serde(flatten)] how: Adjacent }
    struct FlatOptional { id: u8, #[serde(flatten)] target: Option<Target> }
    struct FlatMap { #[serde(rename = "the-id")] id: bool, #[serde(flatten)] rest: BTreeMap<String, u8> }
    struct Tree { label: Option<String>, children: Vec<Tree> }
    struct Chain { next: Option<Box<Chain>>, unit: Unit }
}

/// The value as a model in strict mode has to write it: with every property, `null` if it has none.
fn filled(value: &Value, schema: &Value, root: &Value) -> Option<Value> {
    let target = schema["$ref"].as_str().map_or(schema, |to| root.pointer(&to[1..]).unwrap());
    if let Some(branches) = target["anyOf"].as_array() {
        return branches.iter().find_map(|branch| filled(value, branch, root));
    }
    match value {
        Value::Array(items) => {
            items.iter().map(|item| filled(item, target.get("items")?, root)).collect()
        }
        Value::Object(fields) => {
            let properties = target["properties"]
                .as_object()
                .filter(|known| fields.keys().all(|key| known.contains_key(key)))?;
            let fill = |(key, schema): (&String, &Value)| match fields.get(key) {
                Some(field) => Some((key.clone(), filled(field, schema, root)?)),
                None => Some((key.clone(), Value::Null)),
            };
            properties.iter().map(fill).collect()
        }
        _ => target["enum"]
            .as_array()
            .is_none_or(|allowed| allowed.contains(value))
            .then(|| value.clone()),
    }
}

async fn call(tools: &ToolSet, arguments: &Value) -> Result<String, String> {
    let agent = Agent::new(ScriptedModel::default()).tools(tools.clone());
    let ended = agent.call(ToolCall::new(tools.names()[0], arguments.clone())).await;
    ended.map(|outcome| outcome.to_string()).map_err(|error| error.to_string())
}

/// Each dialect of `schema`, as a tool that gives back what it accepts, and whether it is strict.
async fn dialects(schema: &Value) -> Vec<(ToolSet, Value, bool)> {
    let mut all = Vec::new();
    for (spec, _) in PROTOCOLS {
        let (schema, is_strict) = lowered(spec, schema).await;
        let echo =
            Tool::new("f", spec, schema.clone(), |arguments, _| async { Ok(arguments) }).unwrap();
        all.push((ToolSet::from_iter([echo]), schema, is_strict));
    }
    all
}

/// `read` passes on what a dialect accepted, and gives the value that arrived as `Debug` shows it.
async fn check<T>(
    schema: &Value,
    write: impl Fn(&T) -> Value,
    read: impl AsyncFn(&Value) -> Result<String, String>,
) where
    T: Debug + for<'a> Arbitrary<'a>,
{
    let (dialects, mut random) = (dialects(schema).await, fastrand::Rng::with_seed(7));
    for _ in 0..40 {
        let bytes: Vec<_> = (0..random.usize(..60)).map(|_| random.u8(..128)).collect();
        let value = T::arbitrary(&mut Unstructured::new(&bytes));
        let Ok(value) = value else { continue };
        let written = write(&value);
        assert_eq!(read(&written).await, Ok(format!("{value:?}")), "{written} for {schema}");
        for (dialect, schema, is_strict) in &dialects {
            let written = if *is_strict {
                filled(&written, schema, schema).unwrap()
            } else {
                written.clone()
            };
            let accepted = call(dialect, &written)
                .await
                .unwrap_or_else(|why| panic!("{why}: {written} for {schema}"));
            assert_eq!(
                read(&serde_json::from_str(&accepted).unwrap()).await,
                Ok(format!("{value:?}")),
                "{schema}"
            );
        }
    }
}

async fn as_answer<T: Answer + Debug + Serialize + for<'a> Arbitrary<'a>>() {
    let schema = OutputFormat::of::<T>().unwrap().schema().clone();
    let is_held = schema["required"] == json!(["value"]);
    let read = async |written: &Value| {
        let ended = Agent::new(ScriptedModel::new([written.to_string()]))
            .output_retries(0)
            .run("?")
            .output::<T>()
            .await;
        ended.map(|outcome| format!("{:?}", outcome.output)).map_err(|error| error.to_string())
    };
    check::<T>(
        &schema,
        |value| if is_held { json!({ "value": value }) } else { json!(value) },
        read,
    )
    .await;
}

macro_rules! round_trips {
    ($($name:ident: $type:ty $(, $flatten:ident)?;)*) => {$(
        #[tokio::test]
        async fn $name() {
            /// Show.
            #[tool]
            async fn show(x: $type) -> String {
                format!("{x:?}")
            }
            let tools = tools![show];
            check::<$type>(&tools.specs()[0].input_schema, |x| json!({ "x": x }), async |it| call(&tools, it).await).await;
            as_answer::<$type>().await;
            as_answer::<Option<Vec<$type>>>().await;
            $(
                /// Show.
                #[tool]
                async fn flat(#[arg($flatten)] x: $type) -> String {
                    format!("{x:?}")
                }
                let tools = tools![flat];
                check::<$type>(&tools.specs()[0].input_schema, |x| json!(x), async |it| call(&tools, it).await).await;
            )?
        }
    )*};
}

round_trips! {
    plain: Plain, flatten; optional: Option<Plain>; numbers: Numbers, flatten; defaults: Defaults, flatten;
    patch: Patch, flatten; collections: Collections, flatten; wrappers: Wrappers, flatten; unit: Option<Unit>;
    external: External; internal: Internal, flatten; adjacent: Adjacent, flatten; untagged: Untagged;
    target: Target, flatten; flat_struct: FlatStruct, flatten; flat_tagged: FlatTagged, flatten;
    flat_enums: FlatEnums, flatten; flat_optional: FlatOptional, flatten; flat_map: FlatMap, flatten;
    tree: Tree, flatten; chain: Chain, flatten;
}

#[tokio::test]
async fn a_misspelt_key_is_refused_in_every_object_that_has_fixed_keys() {
    /// Take.
    #[tool]
    async fn take(
        a: Option<FlatTagged>,
        b: Option<FlatEnums>,
        c: Option<FlatOptional>,
        d: Option<Internal>,
        e: Option<FlatStruct>,
    ) {
        drop((a, b, c, d, e));
    }
    let tree = |child: Value| json!({"op": "Tree", "children": [{"children": [child]}]});
    for arguments in [
        json!({"a": {"op": "Nothing", "oops": 1}}),
        json!({"a": {"op": "Nested", "t": "Named", "c": {"oops": 1}}}),
        json!({"b": {"File": "f", "t": "Nothing", "oops": 1}}),
        json!({"b": {"Page": {"number": 1, "oops": 1}, "t": "Nothing"}}),
        json!({"c": {"id": 1, "oops": "f"}}),
        json!({"d": {"op": "Nested", "t": "Nothing", "oops": 1}}),
        json!({"d": {"op": "Tree", "children": [], "oops": 1}}),
        json!({"d": tree(json!({"children": [], "oops": 1}))}),
        json!({"e": {"id": 1, "oops": 1}}),
    ] {
        let error = call(&tools![take], &arguments).await.unwrap_err();
        assert!(error.contains("oops`: unknown property"), "{arguments}: {error}");
    }
}
