//! A conversation as a server takes it: neighbours of one role merged, and nothing in it that the
//! model cannot read. The history itself stays as it is.

use amphi_core::provider::WireKey;
use amphi_core::text::stable_hash;
use amphi_core::{Image, Message, Part, Response, Result, Role};
use smallvec::{SmallVec, smallvec};

use super::adapter::Adapter;
use super::files;
use super::history::{images, is_media};
use super::media;
use super::options::Options;
use crate::decode::Asked;
use crate::error::misconfigured;

/// Messages that are sent as one. Nearly always it is a single message.
pub(super) type Group<'a> = SmallVec<[&'a Message; 2]>;

/// A failed run leaves a question without an answer, and a summary stands before a question. Many
/// chat templates refuse both.
pub(super) fn groups<'a>(
    messages: impl Iterator<Item = &'a Message>,
) -> impl Iterator<Item = Group<'a>> {
    let mut messages = messages.filter(|message| !is_silent(message)).peekable();
    std::iter::from_fn(move || {
        let mut group: Group = smallvec![messages.next()?];
        while let Some(next) = messages.next_if(|next| continues(group[group.len() - 1], next)) {
            group.push(next);
        }
        Some(group)
    })
}

/// Whether it is a reply with nothing to send.
fn is_silent(message: &Message) -> bool {
    let has_content = |part: &Part| match part {
        Part::Text(text) => !text.trim_start().is_empty(),
        Part::Replay(replay) => replay.issuer == Response::PAUSED,
        other => matches!(other, Part::ToolCall(_)),
    };
    message.role() == Role::Assistant && !message.parts().iter().any(has_content)
}

fn continues(last: &Message, next: &Message) -> bool {
    match (last.role(), next.role()) {
        (Role::Assistant, Role::Assistant) => last.tool_calls().next().is_none(),
        (Role::Assistant, _) | (_, Role::Assistant) => false,
        (last, Role::Tool) => last == Role::Tool,
        _ => true,
    }
}

/// One message for a group, with a blank line between their texts. A system message in the list
/// becomes a user's, since not every format has a place for it there.
pub(super) fn merged(group: &[&Message]) -> Message {
    let mut parts: Vec<Part> = Vec::new();
    for message in group {
        let is_blank = |part: &&Part| part.as_text().is_some_and(|text| text.trim().is_empty());
        let mut more = message.parts().iter().filter(|part| !is_blank(part)).peekable();
        let last_text = parts.iter_mut().rfind(|part| part.as_text().is_some());
        if let Some(Part::Text(last)) =
            last_text.filter(|_| more.clone().any(|part| part.as_text().is_some()))
        {
            last.push_str("\n\n");
        }
        if let Some(Part::Text(last)) = parts.last_mut() {
            last.extend(more.next_if(|part| part.as_text().is_some()).and_then(Part::as_text));
        }
        parts.extend(more.cloned());
    }
    let role = group.first().map(|first| first.role()).filter(|role| *role != Role::System);
    Message::new(role.unwrap_or(Role::User), parts)
}

/// A hash of these messages' content, which is read only once.
pub(super) fn digest(messages: &[&Message]) -> Result<[u8; 8]> {
    let mut all = SmallVec::<[u8; 32]>::new();
    for message in messages {
        all.extend_from_slice(&message.wire().get_or_encode(WireKey::new("digest"), |out| {
            let content = serde_json::to_vec(&(message.role(), message.parts()))?;
            out.extend(stable_hash(&content).to_le_bytes());
            Ok(())
        })?);
    }
    Ok(stable_hash(&all).to_le_bytes())
}

/// The message with its calls in mended names, and its images and files as the model takes them.
pub(super) fn fitted(
    message: &Message,
    (options, adapter): (&Options, &dyn Adapter),
    asked: &Asked,
) -> Result<Message> {
    let results = message.tool_results().flat_map(|result| &result.content);
    if !asked.has_renames && !results.chain(message.parts()).any(is_media) {
        return Ok(message.clone());
    }
    let fit_file = |part: &mut Part| -> Result<()> {
        if let Part::File(file) = part
            && let Some(other) = files::fitted(file, options, |file| adapter.takes(file))?
        {
            *part = other;
        }
        Ok(())
    };
    // A screenshot that a tool adds must not end the run.
    let notice = |image: &Image| match media::type_of(image) {
        _ if !options.profile.images => Some("you can read only text".to_owned()),
        Some(other) if !adapter.image_types().contains(&other) => {
            Some(format!("you cannot read {other}"))
        }
        _ => None,
    };
    let mut parts = message.parts().to_vec();
    for part in &mut parts {
        match part {
            Part::ToolCall(call) => {
                if let Some(renames) = asked.renames(&call.name) {
                    call.arguments = renames.mend(&call.arguments);
                }
            }
            Part::ToolResult(result) => {
                for part in &mut result.content {
                    fit_file(part)?;
                    if let Part::Image(image) = part
                        && let Some(why) = notice(image)
                    {
                        *part = format!("\n[An image is left out here, because {why}.]\n").into();
                    }
                }
            }
            other => {
                media::unmask_file(other);
                fit_file(other)?
            }
        }
    }
    if !options.profile.images && images(&parts).next().is_some() {
        return Err(misconfigured(format!(
            "`{}` takes only text, and a message has an image: use another model, or \
             `.profile(\"images=yes\")` if yours does take them",
            options.model
        )));
    }
    Ok(message.with_parts(parts))
}
