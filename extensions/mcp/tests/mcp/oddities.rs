//! Lists and schemas that break the rules, as those of real servers do.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use amphi_core::{ErrorKind, Image, Part};
use amphi_mcp::{Client, Connection};
use serde_json::{Value, json};

use crate::{call, plain, says};

async fn listing(tools: Value) -> String {
    plain(move |method, params| match method {
        "tools/list" => json!({"tools": tools}),
        _ => json!({"content": [], "structuredContent": params["arguments"]}),
    })
    .await
}

async fn with_schema(schema: &Value) -> Connection {
    let url = listing(json!([{"name": "odd", "inputSchema": schema}])).await;
    Client::http(url).connect().await.unwrap()
}

#[tokio::test]
async fn an_odd_schema_is_mended_and_the_rest_of_it_still_holds() {
    let (text, any) = (json!({"type": "string"}), json!({}));
    for (given, mended) in [
        (json!({"type": "string", "required": false}), &text),
        (json!({"type": "String", "required": null, "description": null, "enum": []}), &text),
        (json!({"type": "str", "maxLength": "ten", "description": 7}), &text),
        (json!("string"), &text),
        (json!(null), &any),
        (json!({"type": "any"}), &any),
        (json!({"$ref": "#/$defs/missing"}), &any),
        (json!({"$ref": "https://example.com/other.json"}), &any),
        (json!({"anyOf": [], "properties": [], "$dynamicRef": "#it"}), &any),
        (json!({"not": {"$ref": "#/missing"}}), &any),
        (json!({"patternProperties": {"(?!a)": {}}, "additionalProperties": false}), &any),
        (json!({"oneOf": [{"$ref": "#/missing"}, text]}), &json!({"anyOf": [{}, text]})),
    ] {
        let count = json!({"type": "int", "required": true});
        let server =
            with_schema(&json!({"properties": {"it": given, "required": count}, "required": null}))
                .await;
        let properties = json!({"it": mended, "required": {"type": "integer"}});
        let expected =
            json!({"type": "object", "properties": properties, "required": ["required"]});
        assert_eq!(server.tools().specs()[0].input_schema, expected, "{given}");
        call(&server, "odd", json!({"it": "x", "required": 1})).await.unwrap();
        let invalid = call(&server, "odd", json!({"it": "x"})).await.unwrap_err();
        assert_eq!(invalid.kind(), ErrorKind::InvalidArguments);
    }
    for schema in [
        json!(null),
        json!(true),
        json!([]),
        json!({"type": "null"}),
        json!(r#"{"type": "object"}"#),
    ] {
        call(with_schema(&schema).await, "odd", json!({})).await.unwrap();
    }
}

#[tokio::test]
async fn a_tool_that_nothing_can_be_made_of_is_skipped_and_named() {
    let schema = json!({"properties": {"a": {"$ref": "#/elsewhere"}}, "elsewhere": {"type": 7}});
    let fine = json!({"name": "fine", "description": 7, "annotations": "none", "outputSchema": []});
    let url = listing(json!([{"name": "bad", "inputSchema": schema}, 7, fine, fine])).await;
    let server = Client::http(&url).connect().await.unwrap();
    assert_eq!(server.tools().names(), ["fine"]);
    assert_eq!(Vec::from_iter(server.skipped().into_iter().map(|(name, _)| name)), ["bad", ""]);
    says(&Client::http(url).only(["bad"]).connect().await.unwrap_err(), "`bad` cannot be used");
}

#[tokio::test]
async fn a_list_ends_whatever_its_cursors_do() {
    type Page = fn(usize) -> Option<(Vec<usize>, Value)>;
    let cases: [(Page, usize, usize); 7] = [
        (|_| Some((vec![0], json!(""))), 1, 2),
        (|page| (page == 0).then(|| (vec![0], json!(""))), 1, 2),
        (|page| Some((vec![page % 2], json!((page % 2).to_string()))), 2, 3),
        (|page| Some((vec![0], json!(page))), 1, 11),
        (|page| Some((vec![page.min(2)], json!("same"))), 3, 4),
        (
            |page| {
                Some(if page < 2 {
                    (vec![], json!(page.to_string()))
                } else {
                    (vec![0], json!(null))
                })
            },
            1,
            3,
        ),
        (|_| None, 0, 1),
    ];
    for (page, tools, requests) in cases {
        let count = Arc::new(AtomicUsize::new(0));
        let counted = count.clone();
        let url = plain(move |_, _| {
            let Some((numbers, cursor)) = page(counted.fetch_add(1, Relaxed)) else {
                return Value::Null;
            };
            let tool =
                |number| json!({"name": format!("t{number}"), "inputSchema": {"type": "object"}});
            json!({"tools": Vec::from_iter(numbers.iter().map(tool)), "nextCursor": cursor})
        });
        let server = Client::http(url.await).connect().await.unwrap();
        assert_eq!((server.tools().len(), count.load(Relaxed)), (tools, requests));
    }
}

#[tokio::test]
async fn an_image_has_the_type_that_its_bytes_have() {
    let url = plain(|method, _| match method {
        "tools/list" => json!({"tools": [{"name": "shot"}]}),
        "tools/call" => {
            json!({"content": [{"type": "image", "mimeType": "image/png", "data": "/9j/"}]})
        }
        _ => Value::Null,
    });
    let server = Client::http(url.await).connect().await.unwrap();
    let parts = call(&server, "shot", json!({})).await.unwrap().into_parts();
    assert_eq!(parts, [Part::from(Image::bytes("image/jpeg", vec![0xff, 0xd8, 0xff]))]);
    assert!(
        server.resources().await.unwrap().is_empty() && server.prompts().await.unwrap().is_empty()
    );
}
