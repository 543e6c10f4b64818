//! Our requests, checked against the request types of the vendors' own SDKs.

use std::io::Write;
use std::process::{Command, Stdio};

use amphi_core::{Agent, Effort, Image, Request, ToolChoice};
use serde_json::json;

use crate::fixtures::{ARGUMENTS, TEXT, calling, saying};
use crate::history::exchange;
use crate::server::Server;
use crate::spread::{MODELS, requests};
use crate::weather;

const MORE_MODELS: [(&str, &str); 8] = [
    ("openai:gpt-4o", "responses"),
    ("openai-chat:gpt-6-luna", "chat"),
    ("anthropic:claude-opus-5", "anthropic"),
    ("anthropic:claude-opus-5-6", "anthropic"),
    ("gemini:gemini-3.5-flash", "gemini"),
    ("gemini:gemma-4-31b-it", "gemini"),
    ("ollama:gpt-oss:20b", "ollama"),
    ("groq:openai/gpt-oss-120b", "chat"),
];

#[tokio::test]
#[ignore = "needs the vendors' Python SDKs: see .ci/steps"]
async fn requests_fit_the_vendors_types() {
    use Effort::*;
    let mut lines = String::new();
    for (spec, protocol) in MODELS.into_iter().chain(MORE_MODELS) {
        // The fixture's reasoning is in a field that only compatible servers have.
        let reply = calling(protocol, "weather", ARGUMENTS);
        let reply = reply.with_body(reply.body().replace("reasoning_content", "unread"));
        let server = Server::new([reply, saying(protocol, TEXT)]).await;
        let agent = Agent::new(server.model(spec).build().unwrap()).tools(weather());
        let mut seeing = Request::new(agent.run("Hi").await.unwrap().messages);
        seeing.messages.extend(exchange(
            &[("b", "weather", "{}")],
            &[Image::bytes("image/png", "png").into()],
        ));
        seeing.set_tools(weather());
        let [plain, mut asking, typed] = requests();
        asking.messages[0] = "Here?".into();

        for is_streamed in [true, false] {
            let model = server.model(spec).streaming(is_streamed);
            let model = if is_streamed { model } else { model.temperature(1.0).max_tokens(4000) };
            let model = model.build().unwrap();
            for mut request in [&plain, &asking, &typed, &seeing].map(Request::clone) {
                let efforts = [Off, Minimal, Low, Medium, High, XHigh].map(Some).into_iter();
                let choices = [request.tool_choice.clone(), ToolChoice::None, ToolChoice::Required];
                for (effort, choice) in efforts.chain([None]).zip(choices.into_iter().cycle()) {
                    (request.effort, request.tool_choice) = (effort, choice);
                    model.complete(&request).await.unwrap();
                }
            }
        }
        for body in server.bodies() {
            lines += &format!("{}\n", json!({"model": spec, "body": body}));
        }
    }
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/sdk_types/check.py");
    let mut check = Command::new("python3").arg(script).stdin(Stdio::piped()).spawn().unwrap();
    check.stdin.take().unwrap().write_all(lines.as_bytes()).unwrap();
    assert!(check.wait().unwrap().success());
}
