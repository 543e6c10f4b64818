//! Messages, histories from elsewhere, and errors.

use amphi::provider::WireKey;
use amphi::{Part, Role};

use crate::common::*;

#[test]
fn a_message_from_a_newer_release_is_refused() {
    let error =
        serde_json::from_value::<Message>(json!({"format": 3, "role": "user", "parts": []}))
            .unwrap_err();
    assert_has(error, "format version 3, and this release of Amphi reads version 2");
}

#[test]
fn metadata_is_typed() {
    let message = Message::user("hi").with_metadata(("web", 7)).unwrap().with(Image::asset("a"));
    assert_eq!(message.metadata().unwrap(), Some(("web".to_owned(), 7)));
    assert!(message.metadata::<String>().is_err());
    assert_eq!(Message::user("hi").metadata::<String>().unwrap(), None);
}

#[test]
fn a_message_is_encoded_once_for_each_format() {
    let message = Message::user("hi");
    let mut encodings = 0;
    for format in ["a", "b", "a", "b"] {
        let copy = message.clone();
        let bytes = copy.wire().get_or_encode(WireKey::new(format), |out| {
            encodings += 1;
            out.extend(format.bytes());
            Ok(())
        });
        assert_eq!(&*bytes.unwrap(), format.as_bytes());
    }
    assert_eq!(encodings, 2);
}

#[tokio::test]
async fn a_history_from_elsewhere_is_mended_or_refused() {
    let call = |id: &str| Part::from(ToolCall { id: id.into(), ..ToolCall::new("add", json!({})) });
    let result = |id: &str| {
        let result = amphi::ToolResult {
            call_id: id.into(),
            name: "add".into(),
            content: vec![id.into()],
            is_error: false,
        };
        Message::new(Role::Tool, [Part::ToolResult(result)])
    };
    let agent = Agent::new(ScriptedModel::new(["ok"]));
    let asking = Message::new(Role::Assistant, [call("a"), call("b"), call("c")]);
    let outcome = agent
        .run("go")
        .history([Message::user("hi"), asking, result("c"), result("a")])
        .await
        .unwrap();
    assert_eq!(
        results(&outcome.messages),
        ["a", "Error: the call was interrupted, and may or may not have taken effect", "c"]
    );
    assert_has(
        agent.run("go").history([Message::user("hi"), result("z")]).await.unwrap_err(),
        "a result for call `z`, but not that call",
    );
}

#[test]
fn errors_convert_and_keep_their_causes() {
    fn fails(error: impl Into<Error>) -> Error {
        error.into()
    }
    let io = fails(std::io::Error::new(std::io::ErrorKind::NotFound, "gone"));
    assert_eq!(io.downcast_ref::<std::io::Error>().unwrap().kind(), std::io::ErrorKind::NotFound);
    assert_has(fails(serde_json::from_str::<u8>("x").unwrap_err()), "expected value");
    assert_eq!(fails(Box::<dyn std::error::Error>::from("boxed")).message(), "boxed");
    assert_eq!(
        fails(Box::<dyn std::error::Error + Send + Sync>::from(outage())).kind(),
        ErrorKind::Server
    );
    assert_eq!(
        format!("{:?}", Error::other(anyhow::anyhow!("inner").context("outer"))),
        "Other: outer: inner"
    );
}

#[test]
fn a_message_with_a_file_or_a_citation_has_format_2() {
    let stored: Value = serde_json::from_str(include_str!("../fixtures/message-v2.json")).unwrap();
    let message: Message = serde_json::from_value(stored.clone()).unwrap();
    let pdf = amphi::File::bytes("application/pdf", "%PDF").named("a.pdf").cited();
    assert_eq!((&message.parts()[0], message.citations().count()), (&pdf.into(), 1));
    assert_eq!((json!(message), &json!(Message::user("Hi"))["format"]), (stored, &json!(1)));
}

#[tokio::test]
async fn a_tool_can_return_a_file() {
    /// Fetch the terms.
    #[tool]
    fn terms() -> Result<amphi::File> {
        Ok(amphi::File::text("14 days").named("terms"))
    }
    let model = ScriptedModel::new([Reply::call("terms", json!({})), "ok".into()]);
    let outcome = Agent::new(model).tools(tools![terms]).run("go").await.unwrap();
    let result = outcome.messages[2].tool_results().next().unwrap();
    assert_eq!(result.content, [terms().unwrap().into()]);
}
