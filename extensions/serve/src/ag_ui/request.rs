//! Reading a `RunAgentInput`.

use amphi_core::Part;
use serde::Deserialize;
use serde_json::Value;

use crate::http::{Answer, Post, Posted, Refusal, SERVER_ID, attachment};
use crate::record::PageTool;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Input {
    thread_id: String,
    run_id: Option<String>,
    #[serde(default)]
    messages: Vec<Message>,
    tools: Option<Vec<PageTool>>,
    resume: Option<Vec<Resume>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Message {
    id: String,
    role: String,
    #[serde(default)]
    content: Value,
    tool_call_id: Option<String>,
    error: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Resume {
    interrupt_id: String,
    status: Status,
    #[serde(default)]
    payload: Value,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Status {
    Resolved,
    Cancelled,
}

/// Also gives the client's id for this stream.
pub fn read(body: &[u8]) -> Result<(Post, Option<String>), Refusal> {
    let input: Input = serde_json::from_slice(body)
        .map_err(|why| Refusal::bad(format!("the body is not AG-UI's `RunAgentInput`: {why}")))?;
    let is_clients = |message: &Message| !message.id.starts_with(SERVER_ID);
    let last = input.messages.last().filter(|last| last.role == "user" && is_clients(last));
    let posted = |last: &Message| {
        parts(&last.content).map(|parts| Posted { id: last.id.clone(), parts, is_rewrite: false })
    };
    let message = last.map(posted).transpose()?;

    let results = input.messages.into_iter().filter(is_clients).filter_map(|message| {
        let value = message.error.map_or(Ok(message.content), Err);
        Some(Answer { id: message.tool_call_id?, value, may_be_old: true })
    });
    let resumed = input.resume.into_iter().flatten().map(|entry| {
        let value = match entry.status {
            Status::Resolved => Ok(entry.payload),
            Status::Cancelled => Err("the user declined".into()),
        };
        Answer { id: entry.interrupt_id, value, may_be_old: false }
    });
    let (answers, tools) = (results.chain(resumed).collect(), input.tools.unwrap_or_default());
    Ok((Post { thread: input.thread_id, message, answers, tools }, input.run_id))
}

fn parts(content: &Value) -> Result<Vec<Part>, Refusal> {
    let part = |part: &Value| match (part["type"].as_str(), part["text"].as_str(), &part["source"])
    {
        (Some("text"), Some(text), _) => Ok(text.into()),
        (Some("image" | "audio" | "video" | "document"), _, source) => attachment(
            source["mimeType"].as_str().unwrap_or("application/octet-stream"),
            source["value"].as_str().filter(|_| source["type"] == "data"),
            part["metadata"]["filename"].as_str(),
        ),
        _ => Err(Refusal::bad(
            "a part of a message must be text, an image, audio, video or a document",
        )),
    };
    match content {
        Value::String(text) => Ok(vec![text.as_str().into()]),
        Value::Array(parts) => parts.iter().map(part).collect(),
        _ => Err(Refusal::bad("a user's message needs `content`: text, or a list of parts")),
    }
}
