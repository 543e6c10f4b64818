//! Reading what `DefaultChatTransport` posts.

use amphi_core::Part;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::http::{Answer, Post, Posted, Refusal, attachment};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Input {
    id: String,
    #[serde(default)]
    messages: Vec<Message>,
    /// The usual name for a client that posts only its last message.
    message: Option<Message>,
    trigger: Option<String>,
    message_id: Option<String>,
}

#[derive(Deserialize)]
struct Message {
    id: String,
    role: String,
    parts: Vec<Value>,
}

pub fn read(body: &[u8]) -> Result<Post, Refusal> {
    let mut input: Input = serde_json::from_slice(body).map_err(|why| {
        Refusal::bad(format!("the body is not a chat's `id` and `messages`: {why}"))
    })?;
    input.messages.extend(input.message);
    let posted = |last: &Message| {
        let is_rewrite = input.trigger.as_deref() == Some("regenerate-message")
            || input.message_id.as_ref() == Some(&last.id);
        let parts: Result<_, _> = last.parts.iter().filter_map(part).collect();
        parts.map(|parts| Posted { id: last.id.clone(), parts, is_rewrite })
    };
    let message =
        input.messages.last().filter(|last| last.role == "user").map(posted).transpose()?;
    let replies = input.messages.iter().filter(|message| message.role == "assistant");
    let answers = replies.flat_map(|reply| &reply.parts).filter_map(answer).collect();
    Ok(Post { thread: input.id, message, answers, tools: Vec::new() })
}

/// `None` for a data part, which is the page's own.
fn part(part: &Value) -> Option<Result<Part, Refusal>> {
    Some(match (part["type"].as_str().unwrap_or_default(), part["text"].as_str()) {
        ("text", Some(text)) => Ok(text.into()),
        ("file", _) => {
            let url = part["url"].as_str().and_then(|url| url.strip_prefix("data:"));
            let base64 = url.and_then(|url| url.split_once(";base64,")).map(|(_, data)| data);
            attachment(
                part["mediaType"].as_str().unwrap_or_default(),
                base64,
                part["filename"].as_str(),
            )
        }
        (kind, _) if kind.starts_with("data-") => return None,
        _ => Err(Refusal::bad("a part of a user's message must be text or a file")),
    })
}

fn answer(part: &Value) -> Option<Answer> {
    let (approval, is_from_page) = (&part["approval"], part["providerExecuted"] != true);
    let (id, value) = match part["state"].as_str()? {
        "approval-responded" => (
            &approval["id"],
            Ok(json!({"approved": approval["approved"], "reason": approval["reason"]})),
        ),
        "output-available" if is_from_page => (&part["toolCallId"], Ok(part["output"].clone())),
        "output-error" if is_from_page => {
            (&part["toolCallId"], Err(part["errorText"].as_str().unwrap_or("it failed").into()))
        }
        _ => return None,
    };
    Some(Answer { id: id.as_str()?.into(), value, may_be_old: false })
}
