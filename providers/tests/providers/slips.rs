//! What is not an answer, and calls that a model or a server gets wrong.

use amphi_core::{Agent, Delta, ErrorKind, Event, Finish, OutputFormat, Request, Result};
use serde_json::{Value, json};

use crate::fixtures::{ARGUMENTS, TEXT, calling, chat, framed, saying, saying_events};
use crate::server::{Answer, JSON, SSE, Server};
use crate::{PROTOCOLS, question, streamed, weather};

fn with_tools() -> Request {
    let mut request = question();
    request.set_tools(weather());
    request
}

/// The text in pieces of random size.
fn pieces<'a>(mut text: &'a str, random: &mut fastrand::Rng) -> Vec<&'a str> {
    let mut pieces = Vec::new();
    while !text.is_empty() {
        let piece;
        (piece, text) = text.split_at(text.ceil_char_boundary(random.usize(1..9)));
        pieces.push(piece);
    }
    pieces
}

async fn read(
    spec: &str,
    answer: Answer,
    request: &Request,
) -> (Result<amphi_core::Response>, [String; 3]) {
    let server = Server::new([answer]).await;
    streamed(&server.model(spec).max_retries(0).build().unwrap(), request).await
}

#[tokio::test]
async fn only_a_known_stop_is_a_success() {
    let failure = Err(ErrorKind::Server);
    for (reason, expected) in [
        ("stop", Ok(Finish::Stop)),
        ("eos_token", Ok(Finish::Stop)),
        ("model_context_window_exceeded", Ok(Finish::Length)),
        ("MAX_TOKENS", Ok(Finish::Length)),
        ("sensitive", Ok(Finish::Refusal)),
        ("ESCALATION", Ok(Finish::Refusal)),
        ("PUP_LIMITED_DISABLED", Ok(Finish::Refusal)),
        ("MALFORMED_FUNCTION_CALL", Err(ErrorKind::MalformedCall)),
        ("tool_calls", Err(ErrorKind::MalformedCall)),
        ("network_error", failure),
        ("OTHER", failure),
        ("a_reason_of_next_year", failure),
    ] {
        for (spec, protocol) in
            PROTOCOLS.into_iter().filter(|(_, protocol)| *protocol != "responses")
        {
            let mut events = saying_events(protocol, &["Half a"]);
            *events.last_mut().unwrap() = match protocol {
                "chat" => chat(json!({}), Some(reason)),
                "anthropic" => json!({"type": "message_delta", "delta": {"stop_reason": reason}}),
                "gemini" => json!({"candidates": [{"finishReason": reason}]}),
                _ => json!({"done": true, "done_reason": reason}),
            };
            let (reply, _) = read(spec, framed(protocol, &events), &with_tools()).await;
            assert_eq!(
                reply.map(|it| it.finish).map_err(|it| it.kind()),
                expected,
                "{spec}: {reason}"
            );
        }
    }
}

#[tokio::test]
async fn a_stop_does_not_hide_what_came_with_it() {
    let (half, stop) = (chat(json!({"content": "Half a"}), None), chat(json!({}), Some("stop")));
    let (mut groq, mut routed) = (stop.clone(), stop.clone());
    groq["x_groq"] = json!({"error": "over capacity"});
    routed["choices"][0]["native_finish_reason"] = "MAX_TOKENS".into();
    for (events, expected) in [
        (vec![groq], Err(ErrorKind::Server)),
        (vec![routed], Ok(Finish::Length)),
        (vec![chat(json!({}), Some("length")), stop], Ok(Finish::Length)),
        (vec![json!("[DONE]")], Ok(Finish::Stop)),
    ] {
        let events = [half.clone()].into_iter().chain(events);
        let events = events.map(|event| event.as_str().map_or(event.to_string(), Into::into));
        let (reply, _) = read("groq:m", Answer::events(events), &question()).await;
        assert_eq!(reply.map(|it| it.finish).map_err(|it| it.kind()), expected);
    }
}

#[tokio::test]
async fn a_body_is_read_as_what_it_is_whatever_its_label() {
    let stream = format!("\u{feff}\n{}", saying("chat", TEXT).body());
    let whole = json!({"choices": [{"message": {"content": TEXT}, "finish_reason": "stop"}]});
    for (label, body) in
        [(JSON, stream.clone()), ("text/plain", stream), (SSE, format!("\n{whole:#}"))]
    {
        for most in [1, 4, 1000] {
            let answer = Answer::new(200, label, body.clone()).split(0, most);
            assert_eq!(
                read("openai-chat:m", answer, &question()).await.0.unwrap().message.text(),
                TEXT
            );
        }
    }
}

#[tokio::test]
async fn a_leading_think_block_is_reasoning_however_it_is_split() {
    let cases = [
        ("<think>\nIs 1 < 2? </b> Yes.</think>\n\nIt is.", "Is 1 < 2? </b> Yes.", "It is."),
        ("\n<think>\n\n</think>\n\né", "", "é"),
        ("[THINK]Hm.[/THINK]No.", "Hm.", "No."),
        ("<think>Never closed</thi", "Never closed</thi", ""),
        (" <thin> ice", "", " <thin> ice"),
        ("<", "", "<"),
        ("Write <think>x</think> for it.", "", "Write <think>x</think> for it."),
    ];
    for seed in 0..20 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (spec, protocol) = PROTOCOLS[seed as usize % PROTOCOLS.len()];
        for (written, thought, text) in cases {
            let events = saying_events(protocol, &pieces(written, &mut random));
            let (reply, shown) = read(spec, framed(protocol, &events), &with_tools()).await;
            let message = reply.unwrap().message;
            assert_eq!((&*message.reasoning(), &*message.text()), (thought, text), "{spec}");
            assert_eq!(shown, [text, thought, ""], "{spec}");
        }
    }
}

#[tokio::test]
async fn a_call_left_in_the_text_runs_or_goes_back_and_prose_stays() {
    let json = format!(r#"{{"name": "weather", "arguments": {ARGUMENTS}}}"#);
    let running = [
        format!("<tool_call>\n{json}\n</tool_call>"),
        format!("<think>Hm.</think>\n<tool_call>[{json}]"),
        format!("[TOOL_CALLS][{json}]"),
        format!("<|python_tag|>{}", json.replace("arguments", "parameters")),
    ];
    let returned = [
        json.clone(),
        format!("```json\n{json}\n```"),
        r#"<tool_call>{"name": "weather", "arguments": {"city": Oslo}}</tool_call>"#.into(),
        "<function=weather><parameter=city>Oslo</parameter></function>".into(),
        r#"[weather(city="Oslo")]"#.into(),
    ];
    let answers = [
        format!("You would write <tool_call>{json}</tool_call> for that."),
        "<tool_call> is a tag that some models use.".into(),
        r#"{"name": "Ann", "arguments": ["a", "b"]}"#.into(),
        "weather(s) vary (a lot)".into(),
    ];
    let mut random = fastrand::Rng::with_seed(0);
    for (spec, protocol) in PROTOCOLS {
        let mut ask = async |text: &str, request: Request| {
            let events = saying_events(protocol, &pieces(text, &mut random));
            read(spec, framed(protocol, &events), &request).await
        };
        for text in &running {
            let (reply, [shown, ..]) = ask(text, with_tools()).await;
            let message = reply.unwrap().message;
            let calls: Vec<_> =
                message.tool_calls().map(|it| (&*it.name, &*it.arguments)).collect();
            assert_eq!((calls, &*message.text(), &*shown), (vec![("weather", ARGUMENTS)], "", ""));
        }
        for text in &returned {
            let error = ask(text, with_tools()).await.0.unwrap_err();
            assert!(error.kind() == ErrorKind::MalformedCall && error.message().contains(text));
        }
        for text in &answers {
            let (reply, [shown, ..]) = ask(text, with_tools()).await;
            assert_eq!((&*reply.unwrap().message.text(), &shown), (&**text, text));
        }
        assert_eq!(ask(&running[0], question()).await.0.unwrap().message.text(), running[0]);
        let mut typed = with_tools();
        typed.output = OutputFormat::new("Any", json!({"type": "object"})).ok();
        assert_eq!(ask(&json, typed).await.0.unwrap().message.text(), json);
    }
}

#[tokio::test]
async fn a_slip_that_the_provider_catches_goes_back_to_the_model() {
    let groq = json!({"error": {"code": "tool_use_failed", "message": "bad", "failed_generation": "SLIP"}});
    let gemini = json!({"candidates": [{"finishReason": "MALFORMED_FUNCTION_CALL", "finishMessage": "SLIP"}]});
    let after_text = |protocol, last: Value| {
        let mut events = saying_events(protocol, &["Let me look."]);
        *events.last_mut().unwrap() = last;
        framed(protocol, &events)
    };
    for (spec, protocol, slip) in [
        ("groq:m", "chat", Answer::new(400, JSON, groq.to_string())),
        ("groq:m", "chat", after_text("chat", groq)),
        ("gemini:m", "gemini", after_text("gemini", gemini)),
        (
            "ollama:m",
            "ollama",
            after_text("ollama", json!({"error": "error parsing tool call: SLIP"})),
        ),
    ] {
        for is_heard in [false, true] {
            let script =
                [slip.clone(), calling(protocol, "weather", ARGUMENTS), saying(protocol, TEXT)];
            let server = Server::new(script).await;
            let run = Agent::new(server.model(spec).build().unwrap()).tools(weather()).run("Hi");
            let outcome = if is_heard { run.on_event(|_: &Event| ()) } else { run }.await.unwrap();
            assert_eq!((&*outcome.output, outcome.usage.tool_calls), (TEXT, 1), "{spec}");
            assert!(server.received()[1].body.contains("SLIP"), "{spec}");
        }
    }
}

#[tokio::test]
async fn a_call_that_a_server_sends_again_is_one_call() {
    let piece = |index: u8, id: &str, name: &str, arguments: &str| {
        let call =
            json!({"index": index, "id": id, "function": {"name": name, "arguments": arguments}});
        chat(json!({"tool_calls": [call]}), None)
    };
    let (open, more) = (|text| piece(0, "a", "f", text), |text| piece(0, "", "", text));
    let (whole, start, end) = (r#"{"x":{"x":1}}"#, r#"{"x":"#, r#"{"x":1}}"#);
    let call = json!({"id": "a", "function": {"name": "f", "arguments": whole}});
    let message = json!({"choices": [{"message": {"tool_calls": [call]}}]});
    let twice = whole.repeat(2);
    for (case, events) in [
        vec![open(start), more(end)],
        vec![open("{}"), more(start), more(end)],
        vec![open("{}"), open(whole)],
        vec![open(whole), more("{}")],
        vec![open(""), more(start), more(end), open(whole)],
        vec![open(start), more(end), more(whole)],
        vec![open(whole), open(""), more(start), more(end)],
        vec![open(whole), piece(0, "", "f", start), more(end)],
        vec![open(whole), open(r#"{"x": {"x": 1}}"#)],
        vec![open(whole), piece(1, "a", "f", whole)],
        vec![open(&twice)],
        vec![open("{"), more(start), more(whole)],
        vec![open(start), more(end), message],
    ]
    .into_iter()
    .enumerate()
    {
        let answer =
            Answer::events(events.into_iter().chain([chat(json!({}), Some("tool_calls"))]));
        let (reply, [.., shown]) = read("openai-chat:m", answer, &question()).await;
        let message = reply.unwrap().message;
        let calls: Vec<_> = message.tool_calls().map(|call| &*call.arguments).collect();
        assert_eq!(calls, [whole], "case {case}");
        assert!(case > 6 || shown == whole, "case {case} showed {shown}");
    }
    let differing = [open(whole), more(r#"{"x":2}"#), chat(json!({}), Some("tool_calls"))];
    let message =
        read("openai-chat:m", Answer::events(differing), &question()).await.0.unwrap().message;
    assert!(message.tool_calls().all(|call| call.parse_arguments().is_err()));

    let block = json!({"type": "tool_use", "id": "a", "name": "f", "input": {"x": 1}});
    let twice = json!({"content": [block, block], "stop_reason": "tool_use"});
    let reply = read("anthropic:m", Answer::new(200, JSON, twice.to_string()), &question()).await.0;
    assert_eq!(reply.unwrap().message.tool_calls().count(), 1);
}

#[tokio::test]
async fn an_awaited_responses_run_starts_a_read_only_call_once() {
    let look = |arguments: Value, _| async move { Ok(arguments.to_string()) };
    let tool = amphi_core::Tool::new("look", "Look.", json!({"type": "object"}), look).unwrap();
    let tools = amphi_core::ToolSet::from_iter([tool.read_only()]);
    for most in [30, 300, 10_000] {
        let call = calling("responses", "look", ARGUMENTS).split(0, most);
        let server = Server::new([call, saying("responses", TEXT)]).await;
        let agent = Agent::new(server.model("openai:m").build().unwrap()).tools(tools.clone());
        assert_eq!(agent.run("Hi").await.unwrap().usage.tool_calls, 1);
    }
    let server = Server::new([calling("responses", "look", ARGUMENTS)]).await;
    let mut calls = 0;
    let count = |delta: Delta<'_>| calls += usize::from(matches!(delta, Delta::Call { .. }));
    server.model("openai:m").build().unwrap().stream(&question(), count).await.unwrap();
    assert_eq!(calls, 1);
}
