//! Requests that strict servers accept: roles, signatures, property names and images.

use amphi_core::{Agent, ErrorKind, Image, Message, Part, Request, Tool, ToolSet};
use serde_json::{Value, json};

use crate::fixtures::{ARGUMENTS, TEXT, calling, chat, saying};
use crate::history::exchange;
use crate::server::{Answer, Server};
use crate::{PROTOCOLS, find, sent, weather};

const JPEG: &[u8] = b"\xff\xd8\xff\xe0\0\x10JFIF\0\x01\x01";

fn roles(body: &Value) -> String {
    let roles: Vec<_> = find(body, "role").into_iter().filter_map(Value::as_str).collect();
    roles.join(" ").replace("model", "assistant")
}

#[tokio::test]
async fn neighbours_of_one_role_are_sent_as_one() {
    let (user, assistant) = (Message::user, Message::assistant);
    let mut request =
        Request::new([user("A"), assistant(" "), user("B"), assistant("C"), assistant("D")]);
    request.messages.extend([Message::system("E"), user("F")]);
    for (spec, _) in PROTOCOLS {
        let body = sent(spec, &request).await;
        assert_eq!(roles(&body), "user assistant user", "{spec}");
        let texts = [r"A\n\nB", r"C\n\nD", r"E\n\nF"];
        assert!(texts.iter().all(|text| body.to_string().contains(text)), "{body}");
    }
}

#[tokio::test]
async fn a_message_is_merged_with_whatever_stands_before_it_now() {
    let (server, last) = (Server::rejecting().await, Message::user("B"));
    let model = server.model("openai-chat:m").build().unwrap();
    for before in [Some("A"), Some("Z"), None, Some("A")] {
        let messages = before.map(Message::user).into_iter().chain([last.clone()]);
        model.complete(&Request::new(messages)).await.unwrap_err();
    }
    let bodies = Value::from(server.bodies());
    assert_eq!(find(&bodies, "content"), ["A\n\nB", "Z\n\nB", "B", "A\n\nB"]);
}

#[tokio::test]
async fn a_question_may_follow_results_or_a_greeting() {
    let mut request = Request::new([Message::assistant("Welcome."), Message::user("Hi")]);
    request
        .messages
        .extend(exchange(&[("a", "f", "{}")], &[Image::bytes("image/jpeg", JPEG).into()]));
    request.messages.extend([Message::user("Well?"), Message::user("Hello?")]);
    for (spec, expected) in [
        ("openai-chat:gpt-4o", "assistant user assistant tool user"),
        ("openai-chat:gemma-3", "user assistant user assistant tool assistant user"),
        ("mistral:m", "user assistant user assistant tool assistant user"),
        ("anthropic:claude-opus-5", "assistant user assistant user"),
        ("gemini:gemini-3-pro", "assistant user assistant user user"),
        ("openai:gpt-5", "assistant user user"),
        ("ollama:m", "assistant user assistant tool user"),
    ] {
        let body = sent(spec, &request).await;
        assert_eq!(roles(&body), expected, "{spec}");
        assert!(body.to_string().contains(r"Well?\n\nHello?"), "{body}");
    }
}

#[tokio::test]
async fn a_calls_own_data_and_signed_thinking_go_back_to_their_issuer() {
    let signed = json!({"google": {"thought_signature": "SIGNED"}});
    let call = |index, id| json!({"index": index, "id": id, "function": {"name": "weather", "arguments": ARGUMENTS}});
    let late = json!({"index": 1, "extra_content": signed});
    let calls =
        [call(0, "a"), call(1, "b"), late].map(|call| chat(json!({"tool_calls": [call]}), None));
    let thinking = |text, signature: Option<&str>| {
        let block = json!({"type": "thinking", "thinking": [{"type": "text", "text": text}], "signature": signature});
        chat(json!({"content": [block]}), None)
    };
    let mistral = [thinking("Look ", None), thinking("it up.", Some("SIGNED")), calls[0].clone()];
    for (spec, events, path, expected) in [
        ("openai-chat:m", calls.clone(), "/tool_calls/1/extra_content", signed.clone()),
        (
            "mistral:m",
            mistral,
            "/content/0",
            json!({"type": "thinking", "thinking": [{"type": "text", "text": "Look it up."}], "signature": "SIGNED"}),
        ),
    ] {
        let reply = Answer::events(events.into_iter().chain([chat(json!({}), Some("stop"))]));
        let server = Server::new([reply, saying("chat", TEXT)]).await;
        let agent = Agent::new(server.model(spec).build().unwrap()).tools(weather());
        let history = Request::new(agent.run("Hi").await.unwrap().messages);
        assert_eq!(server.bodies()[1]["messages"][1].pointer(path), Some(&expected));
        assert_eq!(server.received()[1].body.matches("SIGNED").count(), 1);
        let elsewhere = sent("openai-chat:gemini-3-pro", &history).await;
        assert_eq!(find(&elsewhere, "thought_signature"), ["skip_thought_signature_validator"]);
    }
}

#[tokio::test]
async fn property_names_are_mended_and_restored() {
    let long = "x".repeat(70);
    let range =
        json!({"type": "object", "properties": {"$gt": {"type": "integer"}}, "required": ["$gt"]});
    let schema = json!({
        "type": "object",
        "properties": {
            "$top": {"type": "integer"},
            "_top": {"type": "integer"},
            "ids[]": {"type": "array", "items": {"$ref": "#/$defs/Range"}},
            "labels": {"type": "object", "additionalProperties": {"type": "string"}},
            &long: {"$ref": "#/properties/$top"},
        },
        "required": ["$top"],
        "$defs": {"Range": range},
    });
    let short = &long[..56];
    let written =
        json!({"_top_2": 1, "_top": 2, "ids__": [{"_gt": 3}], "labels": {"_gt": "a"}, short: 4});
    let meant =
        json!({"$top": 1, "_top": 2, "ids[]": [{"$gt": 3}], "labels": {"_gt": "a"}, &long: 4});
    let echo = |arguments: Value, _| async move { Ok(arguments.to_string()) };
    let tools = ToolSet::from_iter([Tool::new("list", "List.", schema, echo).unwrap().read_only()]);
    for (spec, protocol) in
        [("anthropic:claude-opus-5", "anthropic"), ("openrouter:anthropic/m", "chat")]
    {
        let call = calling(protocol, "list", &written.to_string()).split(0, 50);
        let server = Server::new([call, saying(protocol, TEXT)]).await;
        let agent = Agent::new(server.model(spec).build().unwrap()).tools(tools.clone());
        let outcome = agent.run("Hi").await.unwrap();
        let result = outcome.messages[2].tool_results().next().unwrap().text();
        assert_eq!(
            (result.parse::<Value>().unwrap(), outcome.usage.tool_calls),
            (meant.clone(), 1)
        );
        let second = &server.bodies()[1];
        let declared = second["tools"].to_string();
        assert!(
            !declared.contains(['$']) && !declared.contains("ids[]") && !declared.contains(&long)
        );
        assert_eq!(find(second, "required")[0], &json!(["_top_2"]));
        assert!(second["messages"][1].to_string().contains("_top_2"), "{second}");
    }
    let mut request = Request::new(["Hi".into()]);
    request.set_tools(tools);
    assert!(sent("openai:gpt-5", &request).await.to_string().contains("ids[]"));
}

#[tokio::test]
async fn an_images_type_comes_from_its_bytes() {
    let as_url = Image::url("data:image/gif;base64,/9j/4AAQSkZJRgABAQ==");
    for image in [Image::bytes("image/png", JPEG), as_url] {
        for (spec, _) in &PROTOCOLS[..4] {
            let body = sent(spec, &Request::new([Message::user("See").with(image.clone())])).await;
            assert_eq!(body.to_string().matches("image/jpeg").count(), 1, "{body}");
        }
    }
}

#[tokio::test]
async fn a_tools_image_that_cannot_be_read_becomes_a_notice_and_a_users_is_an_error() {
    let shot = |image: Image| {
        let mut request = Request::new(["Hi".into()]);
        request
            .messages
            .extend(exchange(&[("a", "f", "{}")], &["Shot.".into(), Part::from(image)]));
        request
    };
    for (spec, image, why) in [
        ("deepseek:deepseek-v4-pro", Image::bytes("image/jpeg", JPEG), "only text"),
        ("ollama:gpt-oss:20b", Image::url("https://images.example/a.png"), "only text"),
        ("anthropic:claude-opus-5", Image::bytes("image/png", "<svg></svg>"), "image/svg+xml"),
    ] {
        let body = sent(spec, &shot(image)).await;
        assert!(body.to_string().contains("Shot.") && body.to_string().contains(why), "{body}");
        assert!(["image_url", "images", "source"].iter().all(|key| find(&body, key).is_empty()));
    }
    let server = Server::rejecting().await;
    let own = Request::new([Message::user("See").with(Image::bytes("image/jpeg", JPEG))]);
    let model = server.model("deepseek:deepseek-v4-pro").build().unwrap();
    let error = model.complete(&own).await.unwrap_err();
    assert!(error.kind() == ErrorKind::Config && error.message().contains("takes only text"));
    assert!(server.received().is_empty());
}

#[tokio::test]
async fn strict_mode_is_off_for_what_it_refuses() {
    let closed = |property: Value| json!({"type": "object", "properties": {"a": property}, "required": ["a"], "additionalProperties": false});
    let list = |items: Value| json!({"type": "array", "items": items});
    let bounded = list(json!({"type": "integer", "minimum": 1}));
    for (name, property, is_strict) in [
        ("gpt-5.5", json!({"type": "string", "enum": ["a b"]}), true),
        ("gpt-5.5", json!({"type": "string", "enum": ["a\nb"]}), false),
        ("gpt-5.5", list(json!({"$ref": "#"})), true),
        ("gpt-5.5", list(json!({"$ref": "#/properties/a"})), false),
        ("gpt-5.5", bounded.clone(), true),
        ("ft:gpt-4.1:acme::1", bounded, false),
        ("ft:gpt-4.1:acme::1", json!({"type": "integer"}), true),
    ] {
        for prefix in ["openai", "openai-chat"] {
            let mut request = Request::new(["Hi".into()]);
            request.set_tools(crate::tool("f", closed(property.clone())));
            let body = sent(&format!("{prefix}:{name}"), &request).await;
            assert_eq!(find(&body, "strict") == [true], is_strict, "{name}: {property}");
        }
    }
}
