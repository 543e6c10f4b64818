//! One schema, in each provider's dialect.

use amphi_core::{Agent, OutputFormat};
use serde_json::{Value, json};

use crate::fixtures::{TEXT, calling, saying};
use crate::server::Server;
use crate::{PROTOCOLS, find, question, sent, tool, weather};

fn object(properties: Value, required: &[&str]) -> Value {
    json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false})
}

pub async fn lowered(spec: &str, schema: &Value) -> (Value, bool) {
    let mut request = question();
    request.set_tools(tool("f", schema.clone()));
    let body = sent(spec, &request).await;
    let keys = ["parameters", "input_schema", "parametersJsonSchema"];
    let schema = keys.iter().find_map(|key| find(&body, key).first().copied()).unwrap();
    (schema.clone(), find(&body, "strict") == [true])
}

fn tree() -> Value {
    let node = object(
        json!({"children": {"type": "array", "items": {"$ref": "#/$defs/Node"}}}),
        &["children"],
    );
    let mut schema =
        object(json!({"root": {"$ref": "#/$defs/Node", "description": "Top."}}), &["root"]);
    schema["$defs"] = json!({"Node": node});
    schema
}

#[tokio::test]
async fn strict_mode_makes_optional_properties_nullable() {
    let unit = json!({"description": "Unit.", "oneOf": [{"type": "string", "const": "c"}]});
    let name = json!({"type": "string", "minLength": 2, "format": "uri"});
    let schema = object(
        json!({"name": name, "days": {"type": "integer", "minimum": 1}, "unit": unit}),
        &["name"],
    );
    let expected = json!({
        "name": {"type": "string", "description": "(format: \"uri\", minLength: 2)"},
        "days": {"type": ["integer", "null"], "minimum": 1},
        "unit": {"description": "Unit.", "anyOf": [{"anyOf": [{"type": "string", "enum": ["c"]}]}, {"type": "null"}]},
    });
    for spec in ["openai:gpt-5", "openai-chat:gpt-4o"] {
        assert_eq!(
            lowered(spec, &schema).await,
            (object(expected.clone(), &["name", "days", "unit"]), true)
        );
    }
    assert_eq!(lowered("openai-chat:local", &schema).await.0["required"], json!(["name"]));
}

#[tokio::test]
async fn the_nulls_of_strict_mode_never_reach_the_tool() {
    let call = calling("chat", "weather", r#"{"city":"Oslo","days":null}"#);
    let server = Server::new([call, saying("chat", TEXT)]).await;
    let agent = Agent::new(server.model("openai-chat:gpt-4o").build().unwrap()).tools(weather());
    agent.run("Hi").await.unwrap();
    assert_eq!(server.bodies()[1]["messages"][2]["content"], r#"17 °C for {"city":"Oslo"}"#);
}

#[tokio::test]
async fn what_strict_mode_cannot_express_is_sent_without_it() {
    let deep =
        (0..12).fold(json!({"type": "string"}), |inner, _| object(json!({"x": inner}), &["x"]));
    let map = json!({"type": "object", "additionalProperties": {"type": "string"}});
    for property in
        [json!(true), map, json!({"type": "array"}), json!({"allOf": [{"type": "string"}]}), deep]
    {
        let (schema, is_strict) =
            lowered("openai:gpt-5", &object(json!({"x": property}), &[])).await;
        assert!(!is_strict && schema["required"] == json!([]), "{schema}");
    }
    let mut request = question();
    request.output = Some(OutputFormat::new("Tree", tree()).unwrap());
    let body = sent("anthropic:claude-opus-5", &request).await;
    assert_eq!(
        (body.get("output_config"), &body["tool_choice"]["name"]),
        (None, &json!("final_answer"))
    );
}

#[tokio::test]
async fn cycles_are_kept_or_cut() {
    let (strict, is_strict) = lowered("openai:gpt-5", &tree()).await;
    assert!(is_strict);
    assert_eq!(
        strict["properties"]["root"],
        json!({"description": "Top.", "anyOf": [{"$ref": "#/$defs/Node"}]})
    );
    assert_eq!(lowered("gemini:m", &tree()).await.0["$defs"]["Node"]["required"], json!([]));
    let (flat, _) = lowered("ollama:m", &tree()).await;
    assert_eq!(
        flat["properties"]["root"]["properties"]["children"]["items"],
        json!({"type": "object"})
    );
    assert!(!flat.to_string().contains('$'));
}

#[tokio::test]
async fn references_that_multiply_stay_small() {
    let mut schema = object(json!({"x": {"$ref": "#/$defs/0"}}), &[]);
    for level in 0..40 {
        let next = json!({"$ref": format!("#/$defs/{}", level + 1)});
        schema["$defs"][level.to_string()] = object(json!({"a": next, "b": next}), &[]);
    }
    schema["$defs"]["40"] = json!({"type": "string"});
    assert!(lowered("anthropic:claude-opus-5", &schema).await.0.to_string().len() < 10_000);
    assert!(lowered("ollama:m", &schema).await.0.to_string().len() < 500_000);
}

#[tokio::test]
async fn a_union_at_the_root_becomes_one_object() {
    let branch = |name: &str| json!({"properties": {"kind": {"const": name}, name: {"type": "string"}}, "required": [name]});
    let schema = json!({"type": "object", "oneOf": [branch("file"), branch("url")]});
    for (spec, _) in PROTOCOLS {
        let (schema, is_strict) = lowered(spec, &schema).await;
        assert!(!is_strict && schema.get("oneOf").or(schema.get("anyOf")).is_none());
        assert_eq!(
            schema["properties"]["kind"],
            json!({"anyOf": [{"enum": ["file"]}, {"enum": ["url"]}]})
        );
        assert_eq!(schema["properties"]["url"], json!({"type": "string"}));
    }
}

#[tokio::test]
async fn properties_are_written_in_their_declared_order() {
    let text = json!({"type": "string"});
    let schema = object(json!({"answer": text, "reasons": text}), &["reasons", "answer"]);
    let mut request = question();
    request.output = Some(OutputFormat::new("Verdict", schema.clone()).unwrap());
    request.set_tools(tool("f", schema));
    for (spec, _) in PROTOCOLS {
        let server = Server::rejecting().await;
        server.model(spec).build().unwrap().complete(&request).await.unwrap_err();
        let body = server.received()[0].body.replace('\\', "");
        assert_eq!(body.matches(r#""properties":{"reasons""#).count(), 2, "{spec}: {body}");
    }
}

#[tokio::test]
async fn claude_gets_an_enum_that_may_be_null_as_a_union() {
    let unit = json!({"type": ["string", "null"], "enum": ["c", "f", null]});
    let mut request = question();
    let schema = object(json!({"unit": unit}), &["unit"]);
    request.output = Some(OutputFormat::new("Choice", schema).unwrap());
    let body = sent("anthropic:claude-opus-5", &request).await;
    assert_eq!(
        body["output_config"]["format"]["schema"]["properties"]["unit"],
        json!({"anyOf": [{"type": "string", "enum": ["c", "f"]}, {"type": "null"}]})
    );
}
