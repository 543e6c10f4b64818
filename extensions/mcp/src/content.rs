//! Results, resources and prompts, to and from MCP's content blocks.

use amphi_core::{Error, ErrorKind, Image, Part, Replay, Result, ToolOutput};
use base64::prelude::{BASE64_STANDARD, Engine};
use rmcp::model::{CallToolResult, ContentBlock, ResourceContents};
use serde_json::{Value, json};

/// Marks a [`Part::Replay`] that holds a content block.
const ISSUER: &str = "mcp";
/// One of another type would make a provider reject the whole conversation.
const PORTABLE_IMAGES: [&str; 4] = ["image/png", "image/jpeg", "image/gif", "image/webp"];

/// What a resource holds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Contents {
    /// Text.
    Text(String),
    /// Anything else.
    Bytes(Vec<u8>),
}

impl From<String> for Contents {
    fn from(text: String) -> Self {
        Self::Text(text)
    }
}

impl From<&str> for Contents {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

impl From<Vec<u8>> for Contents {
    fn from(bytes: Vec<u8>) -> Self {
        Self::Bytes(bytes)
    }
}

/// Sound, as a part of a served tool's [`ToolOutput::Parts`]. Only MCP clients get it.
pub fn audio(media_type: &str, data: &[u8]) -> Part {
    block(json!({"type": "audio", "mimeType": media_type, "data": BASE64_STANDARD.encode(data)}))
}

/// A document, as a part of a served tool's [`ToolOutput::Parts`]. Only MCP clients get it.
pub fn resource(uri: &str, media_type: &str, text: &str) -> Part {
    let resource = json!({"uri": uri, "mimeType": media_type, "text": text});
    block(json!({"type": "resource", "resource": resource}))
}

fn block(data: Value) -> Part {
    Part::Replay(Replay { issuer: ISSUER.into(), data })
}

/// What a client is told. `is_typed` says that the tool was listed with an output schema.
pub(crate) fn encode(result: Result<ToolOutput>, is_typed: bool) -> CallToolResult {
    let output = match result {
        Ok(output) => output,
        Err(error) => return CallToolResult::error(vec![ContentBlock::text(error.message())]),
    };
    let structured = is_typed.then(|| output.parse().ok()).flatten();
    let mut result =
        CallToolResult::success(output.into_parts().into_iter().filter_map(to_block).collect());
    result.structured_content = structured;
    result
}

pub(crate) fn to_block(part: Part) -> Option<ContentBlock> {
    match part {
        Part::Text(text) => Some(ContentBlock::text(text)),
        Part::Image(Image::Bytes { media_type, data }) => {
            Some(ContentBlock::image(BASE64_STANDARD.encode(data), media_type))
        }
        Part::Image(Image::Url(name) | Image::Asset(name)) => {
            Some(ContentBlock::text(format!("[image: {name}]")))
        }
        Part::Replay(Replay { issuer, data }) if issuer == ISSUER => {
            serde_json::from_value(data).ok()
        }
        _ => None,
    }
}

/// What a server's result means to a run.
pub(crate) fn decode(result: CallToolResult) -> Result<ToolOutput> {
    let mut parts: Vec<_> = result.content.into_iter().map(part).collect();
    if let Some(structured) = &result.structured_content {
        parts.retain(|part| !part.as_text().is_some_and(|text| repeats(text, structured)));
    }
    let output = match (result.structured_content.map(ToolOutput::from), &mut parts[..]) {
        (Some(structured), []) => structured,
        (Some(structured), _) => [parts, structured.into_parts()].concat().into(),
        (None, []) => ToolOutput::Empty,
        (None, [Part::Text(text)]) => std::mem::take(text).into(),
        (None, _) => parts.into(),
    };
    match (result.is_error, output) {
        (Some(true), ToolOutput::Empty) => Err(Error::new(ErrorKind::Tool, "the tool failed")),
        (Some(true), output) => Err(Error::new(ErrorKind::Tool, output.to_string())),
        (_, output) => Ok(output),
    }
}

/// Whether `text` is the copy of a structured result that servers add for older clients. Many
/// wrap a plain value in an object of one field.
fn repeats(text: &str, structured: &Value) -> bool {
    let wrapped = structured.as_object().filter(|fields| fields.len() == 1);
    let parsed = serde_json::from_str::<Value>(text).ok();
    let mut values =
        [structured].into_iter().chain(wrapped.into_iter().flat_map(|one| one.values()));
    values.any(|value| value == text || parsed.as_ref() == Some(value))
}

pub(crate) fn part(block: ContentBlock) -> Part {
    match block {
        ContentBlock::Text(block) => block.text.into(),
        ContentBlock::Image(block) => binary(&block.mime_type, &block.data),
        ContentBlock::Audio(block) => binary(&block.mime_type, &block.data),
        ContentBlock::ResourceLink(link) => {
            format!("[resource {}: {}]", link.name, link.uri).into()
        }
        ContentBlock::Resource(block) => match block.resource {
            ResourceContents::TextResourceContents { uri, text, .. } => {
                format!("[resource {uri}]\n{text}").into()
            }
            ResourceContents::BlobResourceContents { mime_type, blob, .. } => {
                binary(mime_type.as_deref().unwrap_or("binary"), &blob)
            }
            _ => "[a resource of an unknown kind is left out]".into(),
        },
        _ => "[content of an unknown kind is left out]".into(),
    }
}

fn binary(media_type: &str, base64: &str) -> Part {
    match BASE64_STANDARD.decode(base64) {
        Ok(data) => bytes(media_type, data),
        Err(why) => {
            format!("[{media_type} content is left out, because it is not base64: {why}]").into()
        }
    }
}

pub(crate) fn bytes(media_type: &str, data: Vec<u8>) -> Part {
    // Servers call every screenshot a PNG, and providers refuse one that is not.
    let media_type = match data[..] {
        [0x89, b'P', b'N', b'G', ..] => "image/png".into(),
        [0xff, 0xd8, 0xff, ..] => "image/jpeg".into(),
        [b'G', b'I', b'F', b'8', ..] => "image/gif".into(),
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => "image/webp".into(),
        _ => media_type.to_ascii_lowercase(),
    };
    if PORTABLE_IMAGES.contains(&&*media_type) {
        Image::bytes(media_type, data).into()
    } else {
        format!("[{media_type} content is left out]").into()
    }
}
