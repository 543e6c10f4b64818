//! The validator against the JSON Schema Test Suite (json-schema-org, MIT), which is not part of
//! this repository.

use std::fs;
use std::path::Path;

use crate::common::*;

/// A tool's schema is an object, so each of the suite's becomes its one property.
fn held(mut schema: Value, draft: &str) -> Value {
    fn rebase(schema: &mut Value) {
        match schema {
            Value::Object(keywords) => {
                for (key, value) in keywords {
                    match (key.as_str(), value.as_str().and_then(|to| to.strip_prefix('#'))) {
                        ("$ref", Some(to)) => *value = format!("#/properties/x{to}").into(),
                        ("enum" | "const", _) => {}
                        _ => rebase(value),
                    }
                }
            }
            Value::Array(schemas) => schemas.iter_mut().for_each(rebase),
            _ => {}
        }
    }
    rebase(&mut schema);
    json!({"$schema": draft, "type": "object", "properties": {"x": schema}, "required": ["x"]})
}

/// Whether `seen` differs from `sent` by more than how its numbers are spelt.
fn was_repaired(sent: &Value, seen: &Value) -> bool {
    match (sent, seen) {
        (Value::Array(a), Value::Array(b)) => a.iter().zip(b).any(|(a, b)| was_repaired(a, b)),
        (Value::Object(a), Value::Object(b)) => {
            a.iter().any(|(key, a)| b.get(key).is_none_or(|b| was_repaired(a, b)))
        }
        _ => sent.is_string() != seen.is_string(),
    }
}

#[tokio::test]
#[ignore = "needs ../shared/datasets/json-schema"]
async fn every_schema_that_is_taken_is_applied_rightly() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/datasets/json-schema");
    let (mut wrong, mut checked, mut refused) = (Vec::new(), 0, 0);
    for (folder, draft) in [
        ("draft7", "http://json-schema.org/draft-07/schema#"),
        ("draft2020-12", "https://json-schema.org/draft/2020-12/schema"),
    ] {
        for file in fs::read_dir(root.join(folder)).unwrap().map(|entry| entry.unwrap().path()) {
            for group in serde_json::from_slice::<Vec<Value>>(&fs::read(&file).unwrap()).unwrap() {
                let cases = group["tests"].as_array().unwrap();
                let echo = |arguments, _| async { Ok(arguments) };
                let Ok(tool) = Tool::new("t", "T.", held(group["schema"].clone(), draft), echo)
                else {
                    refused += cases.len();
                    continue;
                };
                for case in cases {
                    let sent = json!({"x": case["data"]});
                    let seen = call(tool.clone(), sent.clone()).await.ok();
                    let is_valid = seen.is_some_and(|seen| {
                        !was_repaired(&sent, &serde_json::from_str(&seen).unwrap())
                    });
                    checked += 1;
                    if case["valid"] != is_valid {
                        wrong.push(format!(
                            "{folder}: {}: {}",
                            group["description"], case["description"]
                        ));
                    }
                }
            }
        }
    }
    println!("{checked} cases were checked, and the schemas of {refused} were refused");
    assert!(wrong.is_empty(), "{wrong:#?}");
    assert!(checked > 4 * refused, "{checked} checked, {refused} refused");
}
