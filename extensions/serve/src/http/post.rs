//! What a client posts, in either protocol. Of its history only the last message counts, and of
//! its approvals and results only those that the run waits for.

use amphi_core::text::clip;
use amphi_core::{Decision, File, Image, Message, Part, Resolution, Role};
use axum::http::StatusCode;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::Deserialize;
use serde_json::Value;

use super::refusal::Refusal;
use crate::page_tool;
use crate::record::{Ask, Need, PageTool};
use crate::run::is_storable;

const ID_BYTES: usize = 200;

pub struct Post {
    pub thread: String,
    pub message: Option<Posted>,
    pub answers: Vec<Answer>,
    pub tools: Vec<PageTool>,
}

/// A user's message, which the server may have already.
pub struct Posted {
    pub id: String,
    pub parts: Vec<Part>,
    /// Whether the client wants it answered anew.
    pub is_rewrite: bool,
}

impl Posted {
    pub fn message(&self, most_bytes: usize) -> Result<Message, Refusal> {
        check_id("message", &self.id)?;
        let has_content = |part: &&Part| part.as_text().is_none_or(|text| !text.trim().is_empty());
        let message = Message::new(Role::User, self.parts.iter().filter(has_content).cloned());
        if message.parts().is_empty() {
            return Err(Refusal::bad("the message is empty"));
        }
        check_text("the message", &message.text(), most_bytes).map(|()| message)
    }
}

/// A decision, an answer or a page's result.
pub struct Answer {
    /// The id of a wait, or of a call that runs in the page.
    pub id: String,
    /// The error is the client's reason for giving none.
    pub value: Result<Value, String>,
    /// Whether it is only a part of the posted history, which is no mistake if nothing waits for it.
    pub may_be_old: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Verdict {
    approved: bool,
    reason: Option<String>,
    value: Option<Value>,
}

impl Answer {
    pub fn is_for(&self, ask: &Ask) -> bool {
        match &ask.need {
            Need::PageResult(call) => call.id == self.id,
            _ => ask.id == self.id,
        }
    }

    /// `None` if the user has declined to answer a question, without which the run cannot go on.
    pub fn resolution(
        &self,
        need: &Need,
        caller: &str,
        most_bytes: usize,
    ) -> Result<Option<Resolution>, Refusal> {
        let unfit =
            |what: &str| Refusal::bad(format!("the answer to `{}` must be {what}", self.id));
        let checked =
            |text: &str| check_text("an answer", text, most_bytes).map(|()| text.to_owned());
        let signed = |decision: Decision| decision.by(caller).into();
        Ok(Some(match (need, &self.value) {
            (_, Ok(value)) if !is_storable(value) => {
                return Err(unfit("at most 100 levels deep"));
            }
            (Need::PageResult(_), result) => page_tool::resolution(result),
            (Need::Answer { .. }, Err(_)) => return Ok(None),
            (Need::Answer { .. }, Ok(value)) => {
                let text = value.get("answer").unwrap_or(value).as_str();
                Resolution::Answer(checked(text.ok_or_else(|| unfit("text"))?)?)
            }
            (Need::Approval { .. }, Err(reason)) => signed(Decision::deny(checked(reason)?)),
            (Need::Approval { .. }, Ok(value)) => {
                let verdict = match *value {
                    Value::Bool(approved) => Ok(Verdict { approved, reason: None, value: None }),
                    _ => Verdict::deserialize(value),
                };
                match verdict
                    .map_err(|why| unfit(&format!("`{{\"approved\": true}}` or `false`: {why}")))?
                {
                    Verdict { approved: true, value, .. } => signed(Decision::Approve { value }),
                    Verdict { reason, .. } => signed(Decision::deny(checked(
                        reason.as_deref().unwrap_or("the user declined"),
                    )?)),
                }
            }
        }))
    }
}

pub fn check_id(of: &str, id: &str) -> Result<(), Refusal> {
    if (1..=ID_BYTES).contains(&id.len()) && !id.contains(char::is_control) {
        return Ok(());
    }
    Err(Refusal::bad(format!("a {of}'s id has 1 to {ID_BYTES} bytes, and no control character")))
}

fn check_text(what: &str, text: &str, most_bytes: usize) -> Result<(), Refusal> {
    if text.len() <= most_bytes {
        return Ok(());
    }
    let why = format!("{what} has {} bytes of text, and the limit is {most_bytes}", text.len());
    Err(Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, why))
}

/// A file that came with a message. `None` stands for one by address, which is refused: whoever
/// fetched it would do so for the client.
pub fn attachment(
    media_type: &str,
    base64: Option<&str>,
    name: Option<&str>,
) -> Result<Part, Refusal> {
    let is_token = |text: &str| {
        (1..=127).contains(&text.len())
            && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+-._".contains(&byte))
    };
    let essence = media_type.split(';').next().unwrap_or_default().trim().to_ascii_lowercase();
    if !essence.split_once('/').is_some_and(|(kind, subtype)| is_token(kind) && is_token(subtype)) {
        return Err(Refusal::bad(format!("`{}` is not a media type", clip(media_type, 100))));
    }
    let base64 =
        base64.ok_or_else(|| Refusal::bad("a file must come as base64 data, not by address"))?;
    let data = BASE64_STANDARD.decode(base64);
    let data = data.map_err(|why| Refusal::bad(format!("a file is not base64: {why}")))?;
    name.map_or(Ok(()), |name| check_text("a file's name", name, 255))?;
    Ok(match name {
        _ if essence.starts_with("image/") => Image::bytes(essence, data).into(),
        Some(name) => File::bytes(essence, data).named(name).into(),
        None => File::bytes(essence, data).into(),
    })
}
