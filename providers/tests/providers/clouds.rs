//! Azure, Bedrock and Vertex, with fixed credentials and a server on this machine.

use std::collections::HashSet;
use std::io::Write;
use std::process::{Command, Stdio};

use amphi_core::{
    Agent, Citation, ErrorKind, File, Finish, Message, ProviderTool, Request, ToolSet,
};
use amphi_providers::cloud::Aws;
use amphi_providers::model;
use serde_json::{Value, json};

use crate::fixtures::{ARGUMENTS, TEXT};
use crate::history::exchange;
use crate::server::{Answer, JSON, KEY, Server};
use crate::setup::in_environment;
use crate::{find, question, sent, streamed, weather};

const CLAUDE: &str = "bedrock:us.anthropic.claude-sonnet-4-5-20250929-v1:0";
const STREAM: &str = "application/vnd.amazon.eventstream";

fn frame(header: &str, kind: &str, payload: Value) -> Vec<u8> {
    let headers =
        [&[header.len() as u8], header.as_bytes(), &[7, 0, kind.len() as u8], kind.as_bytes()]
            .concat();
    let payload = payload.to_string().into_bytes();
    let mut bytes = [16 + headers.len() + payload.len(), headers.len()]
        .map(|it| (it as u32).to_be_bytes())
        .concat();
    bytes.extend(crc32fast::hash(&bytes).to_be_bytes());
    bytes.extend([headers, payload].concat());
    bytes.extend(crc32fast::hash(&bytes).to_be_bytes());
    bytes
}

fn reply(is_call: bool) -> Vec<u8> {
    let start = json!({"contentBlockIndex": 0, "start": {"toolUse": {"toolUseId": "a", "name": "weather"}}});
    let delta =
        if is_call { json!({"toolUse": {"input": ARGUMENTS}}) } else { json!({"text": TEXT}) };
    let events = is_call.then_some(("contentBlockStart", start)).into_iter().chain([
        ("contentBlockDelta", json!({"contentBlockIndex": 0, "delta": delta})),
        ("messageStop", json!({"stopReason": if is_call { "tool_use" } else { "end_turn" }})),
        (
            "metadata",
            json!({"usage": {"inputTokens": 3, "outputTokens": 2, "cacheReadInputTokens": 4}}),
        ),
    ]);
    events.flat_map(|(kind, payload)| frame(":event-type", kind, payload)).collect()
}

#[tokio::test]
async fn each_cloud_is_asked_at_its_own_path() {
    type Variables<'a> = &'a [(&'a str, &'a str)];
    let google: Variables = &[
        ("GOOGLE_VERTEX_BASE_URL", "URL"),
        ("GOOGLE_CLOUD_PROJECT", "p"),
        ("GOOGLE_CLOUD_LOCATION", "us-east5"),
    ];
    let cases: [(&str, Variables, [&str; 2]); 6] = [
        (
            "azure:gpt-5",
            &[("AZURE_OPENAI_ENDPOINT", "URL"), ("AZURE_OPENAI_API_KEY", "k1")],
            ["POST /openai/v1/responses ", "\napi-key: k1"],
        ),
        (
            "azure:gpt-4o",
            &[
                ("AZURE_OPENAI_ENDPOINT", "URL/openai/deployments/d"),
                ("OPENAI_API_VERSION", "2024-10-21"),
                ("AZURE_OPENAI_AD_TOKEN", "t1"),
            ],
            [
                "POST /openai/deployments/d/chat/completions?api-version=2024-10-21 ",
                "authorization: Bearer t1",
            ],
        ),
        (
            "bedrock:us.amazon.nova-micro-v1:0",
            &[("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", "URL"), ("AWS_BEARER_TOKEN_BEDROCK", "k2")],
            [
                "POST /model/us.amazon.nova-micro-v1%3A0/converse-stream ",
                "authorization: Bearer k2",
            ],
        ),
        (
            "bedrock:m",
            &[
                ("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", "URL"),
                ("AWS_REGION", "eu-west-1"),
                ("AWS_ACCESS_KEY_ID", "ID"),
                ("AWS_SECRET_ACCESS_KEY", "s3cret"),
            ],
            ["AWS4-HMAC-SHA256 Credential=ID/", "/eu-west-1/bedrock/aws4_request"],
        ),
        (
            "vertex:gemini-3-flash",
            google,
            [
                "POST /v1beta1/projects/p/locations/us-east5/",
                "/publishers/google/models/gemini-3-flash:streamGenerateContent?alt=sse ",
            ],
        ),
        (
            "vertex:claude-sonnet-4-5@20250929",
            google,
            ["POST /v1/projects/p/locations/us-east5/", "20250929:streamRawPredict "],
        ),
    ];
    for (spec, variables, parts) in cases {
        let head = in_environment(spec, variables).await.unwrap();
        assert!(parts.iter().all(|part| head.contains(part)), "{head}");
    }
    for (spec, variables, cause) in [
        ("azure:m", &[] as Variables, "AZURE_OPENAI_ENDPOINT"),
        ("bedrock:m", &[], "AWS_REGION"),
        ("bedrock:m", &[("AWS_REGION", "a.b/")], "AWS_REGION is not a plain name"),
        ("vertex:gemini-3-flash", &[], "GOOGLE_CLOUD_PROJECT"),
    ] {
        let said = in_environment(spec, variables).await.unwrap_err();
        assert!(said.contains(cause), "{said}");
    }
    let body = sent("vertex:claude-sonnet-4-5@20250929", &question()).await;
    assert_eq!(
        (&body["anthropic_version"], body.get("model")),
        (&json!("vertex-2023-10-16"), None)
    );
}

#[tokio::test]
async fn a_run_on_converse_is_recorded_and_replayed() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("converse.jsonl");
    let server =
        Server::new([true, false].map(|it| Answer::new(200, STREAM, reply(it)).split(1, 5))).await;
    for builder in [server.model(CLAUDE).record(&path), model(CLAUDE).replay(&path)] {
        let outcome =
            Agent::new(builder.build().unwrap()).tools(weather()).run("Hi").await.unwrap();
        assert_eq!(
            (&*outcome.output, outcome.usage.input, outcome.usage.tool_calls),
            (TEXT, 14, 1)
        );
    }
    let [_, second] = server.bodies().try_into().unwrap();
    let call =
        json!({"toolUse": {"toolUseId": "a", "name": "weather", "input": {"city": "Århus"}}});
    assert_eq!(second["messages"][1], json!({"role": "assistant", "content": [call]}));
    assert_eq!(second["messages"][2]["content"][0]["toolResult"]["toolUseId"], "a");
    assert_eq!(second["toolConfig"]["tools"][0]["toolSpec"]["name"], "weather");
}

#[tokio::test]
async fn a_damaged_event_stream_is_never_another_answer() {
    let whole = reply(false);
    let flipped = (0..whole.len()).map(|at| {
        let mut bytes = whole.clone();
        bytes[at] ^= 0x10;
        bytes
    });
    let bodies = flipped.chain((0..whole.len()).map(|end| whole[..end].to_vec()));
    let server = Server::new(bodies.map(|body| Answer::new(200, STREAM, body))).await;
    let model = server.model(CLAUDE).max_retries(0).build().unwrap();
    for at in 0..2 * whole.len() {
        // Only the usage comes after the finish.
        if let Ok(response) = streamed(&model, &question()).await.0 {
            assert!(response.message.text() == TEXT && at % whole.len() > whole.len() / 2, "{at}");
        }
    }
    let limited = frame(":exception-type", "throttlingException", json!({"message": "Slow down."}));
    let server = Server::new([Answer::new(200, STREAM, limited)]).await;
    let error = server
        .model(CLAUDE)
        .max_retries(0)
        .build()
        .unwrap()
        .complete(&question())
        .await
        .unwrap_err();
    assert!(
        error.kind() == ErrorKind::RateLimit && error.message().contains("Slow down."),
        "{error:?}"
    );
}

#[tokio::test]
#[ignore = "needs the vendors' Python SDKs: see .ci/steps"]
async fn signatures_and_bodies_agree_with_botocore() {
    let down = Answer::new(503, JSON, "{}").header("retry-after", "0");
    let server = Server::new([down, Answer::new(200, STREAM, reply(false))]).await;
    let mut calling = question();
    calling.messages.extend(exchange(&[("b", "weather", ARGUMENTS)], &["Mild.".into()]));
    calling.set_tools(weather());
    let mut thinking = Request::new(question().messages);
    thinking.effort = Some(amphi_core::Effort::High);
    let files = [File::text("Terms").cited(), File::bytes("application/pdf", "%PDF")];
    let reading =
        Request::new([files.into_iter().fold(Message::user("See"), |all, it| all.with(it))]);
    let arn = "bedrock:arn:aws:bedrock:eu-west-1:123456789012:application-inference-profile/a1";
    for spec in [CLAUDE, "bedrock:amazon.nova-lite-v1:0", arn] {
        for token in [None, Some("to/ken+=")] {
            let auth = Aws::fixed("bedrock", "eu-west-1", "ID", KEY, token);
            let model = model(spec).base_url(&server.url).auth(auth).build().unwrap();
            for request in [&question(), &calling, &thinking, &reading] {
                model.complete(request).await.unwrap();
            }
        }
    }
    let requests: Value =
        server.received().iter().map(|it| json!({"head": it.head, "body": it.body})).collect();
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/sdk_types/aws.py");
    let mut check =
        Command::new("python3").args([script, KEY]).stdin(Stdio::piped()).spawn().unwrap();
    check.stdin.take().unwrap().write_all(requests.to_string().as_bytes()).unwrap();
    assert!(check.wait().unwrap().success());
}

#[tokio::test]
async fn converse_gives_citations_and_keeps_its_own_calls_to_itself() {
    let source = json!({"title": "Terms", "sourceContent": [{"text": "14 days."}]});
    let own = json!({"toolUseId": "s", "name": "nova_grounding", "type": "server_tool_use"});
    let cited = json!({"content": [{"text": "two weeks"}], "citations": [source]});
    let content =
        json!([{"toolUse": own}, {"text": "In "}, {"citationsContent": cited}, {"text": "."}]);
    let whole = json!({"output": {"message": {"content": content}}, "stopReason": "end_turn"});
    let deltas = [
        (0, json!({"toolUse": own})),
        (0, json!({"toolUse": {"input": "{}"}})),
        (1, json!({"text": "In "})),
        (2, json!({"citation": source})),
        (2, json!({"text": "two "})),
        (2, json!({"text": "weeks"})),
        (3, json!({"text": "."})),
    ]
    .map(|(index, delta)| {
        ("contentBlockDelta", json!({"contentBlockIndex": index, "delta": delta}))
    });
    let events = deltas.into_iter().chain([("messageStop", json!({"stopReason": "end_turn"}))]);
    let stream: Vec<_> = events.flat_map(|(kind, it)| frame(":event-type", kind, it)).collect();
    for answer in [Answer::new(200, JSON, whole.to_string()), Answer::new(200, STREAM, stream)] {
        let server = Server::new([answer]).await;
        let request = Request::new([Message::user("When?").with(File::text("14 days.").cited())]);
        let reply = server.model(CLAUDE).build().unwrap().complete(&request).await.unwrap();
        assert_eq!((&*reply.message.text(), reply.finish), ("In two weeks.", Finish::Stop));
        let [title, cited_text] = ["Terms", "14 days."].map(|it| Some(it.into()));
        let citation = Citation { supports: "two weeks".into(), url: None, title, cited_text };
        assert!(reply.message.citations().eq([&citation]));
        assert_eq!(reply.usage.web_searches, 1);
        let document = &server.bodies()[0]["messages"][0]["content"][1]["document"];
        assert_eq!(document["source"], json!({"text": "14 days."}));
        assert_eq!(document["citations"]["enabled"], true);
    }
}

#[tokio::test]
async fn a_question_that_is_asked_again_on_converse_names_its_document_anew() {
    let asking = Message::user("See").with(File::text("Terms").named("terms.txt"));
    let request =
        Request::new([asking.clone(), Message::assistant("Yes."), asking.clone(), asking]);
    let body = sent(CLAUDE, &request).await;
    let names: HashSet<_> = find(&body, "name").into_iter().collect();
    assert_eq!(names.len(), 3, "{body}");
}

#[tokio::test]
async fn what_a_clouds_model_lacks_is_not_sent() {
    let body = sent("bedrock:anthropic.claude-3-haiku-20240307-v1:0", &question()).await;
    assert!(find(&body, "cachePoint").is_empty());
    let (server, mut request) = (Server::rejecting().await, question());
    request.set_tools(ToolSet::new().with(ProviderTool::code_execution()));
    let model = server.model("vertex:claude-opus-5").build().unwrap();
    assert_eq!(model.complete(&request).await.unwrap_err().kind(), ErrorKind::Config);
}
