//! What runs leave behind, as each provider's encoder writes it.

use amphi::Request;

use crate::common::*;

/// A model of each wire format, and the keys or types that mark a call and a result in it.
const FORMATS: [(&str, &str, &str); 7] = [
    ("openai-chat:gpt-4o", "arguments", "tool_call_id"),
    ("deepseek:deepseek-v4", "arguments", "tool_call_id"),
    ("mistral:mistral-large", "arguments", "tool_call_id"),
    ("openai:gpt-5", "function_call", "function_call_output"),
    ("anthropic:claude-sonnet-4-5", "tool_use", "tool_result"),
    ("gemini:gemini-3-flash", "functionCall", "functionResponse"),
    ("ollama:qwen3", "arguments", "tool_name"),
];

/// The body of each request, in each format.
async fn encode(requests: &[Request]) -> Vec<Vec<String>> {
    let (sender, mut received) = tokio::sync::mpsc::unbounded_channel();
    let keep = move |body: String| async move {
        sender.send(body).unwrap();
        axum::http::StatusCode::BAD_REQUEST
    };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, axum::Router::new().fallback(keep)).into_future());

    let mut formats = Vec::new();
    for (spec, ..) in FORMATS {
        let (model, mut bodies) =
            (amphi::model(spec).base_url(&url).api_key("key").build().unwrap(), Vec::new());
        for request in requests {
            assert_eq!(model.complete(request).await.unwrap_err().status(), Some(400), "{spec}");
            bodies.push(received.recv().await.unwrap());
        }
        formats.push(bodies);
    }
    formats
}

fn count(value: &Value, mark: &str) -> usize {
    match value {
        Value::Object(fields) if fields.contains_key(mark) || value["type"] == mark => 1,
        Value::Object(fields) => fields.values().map(|field| count(field, mark)).sum(),
        Value::Array(items) => items.iter().map(|item| count(item, mark)).sum(),
        _ => 0,
    }
}

/// Checks that a next question after each history keeps every call, with its result right after.
pub async fn check_on_the_wire(histories: &[Vec<Message>]) {
    let next = |history: &Vec<Message>| {
        Request::new(history.iter().cloned().chain([Message::user("Next.")]))
    };
    let requests: Vec<_> = histories.iter().map(next).collect();
    for ((spec, call, result), bodies) in FORMATS.into_iter().zip(encode(&requests).await) {
        for (body, history) in bodies.iter().zip(histories) {
            let json: Value = serde_json::from_str(body).unwrap();
            let items = ["messages", "input", "contents"]
                .iter()
                .find_map(|key| json[key].as_array())
                .unwrap();
            let (mut open, mut answered) = (0, 0);
            for item in items {
                let (calls, results) = (count(item, call), count(item, result));
                assert!(
                    open == 0 || calls + results > 0,
                    "{spec}: something parts a call from its result in {body}"
                );
                open = (open + calls).checked_sub(results).expect("a result follows its call");
                answered += results;
            }
            assert_eq!((open, answered), (0, results(history).len()), "{spec}: {body}");
            assert_eq!(
                (&items[0]["role"], &items[items.len() - 1]["role"]),
                (&json!("user"), &json!("user")),
                "{spec}"
            );
            assert!(!body.contains(r#""text":"""#), "{spec}: {body}");
        }
    }
}

#[tokio::test]
async fn each_request_of_a_run_is_the_one_before_with_more_messages() {
    let parallel = marking("é").and_call("add", json!({"left": 1})).and("Let me see.");
    let model =
        ScriptedModel::new([sum(1, 2), parallel, "Three.".into(), sum(3, 4), "Seven.".into()]);
    let agent =
        Agent::new(&model).system("Be brief.").tools(tools![add, mark]).effort(amphi::Effort::Off);
    let first = agent.run("Add.").await.unwrap();
    agent.run("More.").history(first.messages).await.unwrap();

    for ((spec, ..), bodies) in FORMATS.into_iter().zip(encode(&model.requests()).await) {
        assert_eq!(bodies.len(), 5);
        for pair in bodies.windows(2) {
            let shared = pair[0].bytes().zip(pair[1].bytes()).take_while(|(a, b)| a == b).count();
            let rest = &pair[0][shared..];
            assert!(
                rest.starts_with(']') && pair[1].ends_with(rest) && !rest.contains("left"),
                "{spec}: {rest}"
            );
        }
    }
}

#[tokio::test]
async fn a_long_history_is_sent_the_same_however_it_was_packed() {
    let said = |index: usize| {
        let text = format!("{index}{}", "é\n".repeat([1, 900, 3000, 20, 12_000][index % 5]));
        if index.is_multiple_of(2) { Message::user(text) } else { Message::assistant(text) }
    };
    let history: Vec<_> = (0..41).map(said).collect();
    // A history that grows, then loses its start, then its middle, and is then reordered.
    let mut selections: Vec<Vec<usize>> =
        (0..=40).step_by(4).map(|last| (0..=last).collect()).collect();
    selections.extend([
        (6..41).collect(),
        (0..11).chain(17..41).collect(),
        (0..41).rev().collect(),
    ]);
    let requests = |message: &dyn Fn(usize) -> Message| -> Vec<_> {
        selections.iter().map(|picked| Request::new(picked.iter().copied().map(message))).collect()
    };
    let shared = encode(&requests(&|index| history[index].clone())).await;
    assert!(shared == encode(&requests(&said)).await);
}

#[tokio::test]
async fn long_results_are_sent_whole() {
    let labels =
        ["\"é\\\n😀\u{1}".repeat(400), "short".into(), "x".repeat(40_000), "x".repeat(40_000)];
    let calls = labels[1..].iter().fold(marking(&labels[0]), |reply, label| {
        reply.and_call("mark", json!({ "label": label }))
    });
    let model = ScriptedModel::new([calls, sum(1, 2), "Done.".into()]);
    let agent = Agent::new(model).tools(tools![add, mark]);
    let messages = agent.run("Go.").await.unwrap().messages;

    assert_eq!(results(&messages[..3]), labels.map(|label| format!("marked {label}")));
    check_on_the_wire(&[messages]).await;
}
