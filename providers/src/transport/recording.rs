//! Recordings: a header line, then one line of JSON for each exchange. They hold bodies alone,
//! so no URL and no header.
//!
//! An exchange is known by what was asked, in a form of its own. How that was spelled for the
//! provider is kept for people to read, and may change without spoiling the recording.

use std::collections::BTreeSet;
use std::fs;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use amphi_core::message::FileSource;
use amphi_core::text::stable_hash;
use amphi_core::{File, Image, Message, Part, Request, Result, ToolChoice, ToolSpec};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::secrets::Secrets;
use crate::encode::Options;
use crate::encode::history::is_made_up;
use crate::error::misconfigured;
use crate::sync::lock;

pub(super) const MARK: &str = "amphi_recording";
pub(super) const VERSION: u64 = 2;

/// An exchange while it happens.
#[derive(Default)]
pub(crate) struct Tape {
    pub sent: Vec<u8>,
    pub answer_tool: Option<String>,
    pub has_renames: bool,
    pub status: u16,
    pub content_type: String,
    pub reply: Vec<u8>,
    pub input_tokens: Option<u64>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Exchange {
    pub model: String,
    /// What was [`asked`]. In format 1 it is the body.
    pub request: Value,
    #[serde(skip_deserializing)]
    sent: Value,
    /// The tool that the model was given to answer with.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub answer_tool: Option<String>,
    /// Whether it was shown mended property names.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_renames: bool,
    pub status: u16,
    pub content_type: String,
    pub reply: String,
    /// Whether the reply is binary, and so is written in base64.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_base64: bool,
    /// The count that came in a header, as it does with Bedrock's embeddings.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub input_tokens: Option<u64>,
}

/// What a program asks, with nothing that Amphi or a provider chose. This is part of the format.
pub(super) fn asked(request: &Request, options: &Options) -> Result<Value> {
    let tool = |spec: &ToolSpec| {
        let ToolSpec { name, description, input_schema, snippet, guidelines, .. } = spec;
        only_set(json!({
            "name": name, "description": description, "schema": input_schema,
            "snippet": snippet, "guidelines": guidelines, "provider_tool": spec.provider_tool,
        }))
    };
    let message =
        |message: &Message| json!({"role": message.role(), "content": content(message.parts())});
    let sampling = options.sampling.under(request)?;
    Ok(settled(only_set(json!({
        "instructions": request.instructions(),
        "messages": request.messages.iter().map(message).collect::<Value>(),
        "tools": request.tools().iter().map(tool).collect::<Value>(),
        "tool_choice": Some(&request.tool_choice).filter(|choice| **choice != ToolChoice::Auto),
        "output": request.output.as_ref().map(|it| json!({"name": it.name(), "schema": it.schema()})),
        "effort": request.effort,
        "temperature": sampling.temperature,
        "max_tokens": sampling.max_tokens,
        "extra_body": options.extra_body,
    }))))
}

/// Reasoning, signatures and ids are left out: they come from the recorded replies themselves.
fn content(parts: &[Part]) -> Vec<Value> {
    let mut content = Vec::new();
    for part in parts {
        let item = match (part, content.last_mut()) {
            (Part::Text(more), Some(Value::String(text))) => {
                text.push_str(more);
                continue;
            }
            (Part::Text(text), _) => json!(text),
            (Part::Image(Image::Bytes { data, .. }), _) => {
                json!({"image": hashed(data)})
            }
            (Part::File(File { source: FileSource::Bytes(data), name, is_cited, .. }), _) => {
                json!({"file": hashed(data), "name": name, "is_cited": is_cited})
            }
            (Part::File(file), _) => json!({"file": file}),
            (Part::Image(image), _) => json!({"image": image}),
            (Part::ToolCall(call), _) => {
                let arguments = call.parse_arguments().unwrap_or_else(|_| json!(call.arguments));
                json!({"call": call.name, "arguments": arguments})
            }
            (Part::ToolResult(result), _) => {
                let kind = if result.is_error { "error_of" } else { "result_of" };
                json!({kind: result.name, "content": self::content(&result.content)})
            }
            _ => continue,
        };
        content.push(item);
    }
    content
}

fn hashed(data: &[u8]) -> String {
    format!("{} bytes, hash {:016x}", data.len(), stable_hash(data))
}

fn only_set(mut object: Value) -> Value {
    let unset = [Value::Null, json!(""), json!([]), json!({})];
    if let Some(fields) = object.as_object_mut() {
        fields.retain(|_, value| !unset.contains(value));
    }
    object
}

/// A request without what differs from one run to the next.
pub(super) fn settled(mut request: Value) -> Value {
    fn settle(value: &mut Value) {
        match value {
            Value::String(id) if is_made_up(id) => *id = "call_without_id".into(),
            // A checkout may have changed the line ends of a prompt or a fixture.
            Value::String(text) if text.contains('\r') => *text = text.replace("\r\n", "\n"),
            Value::Array(items) => items.iter_mut().for_each(settle),
            Value::Object(fields) => fields.values_mut().for_each(settle),
            _ => {}
        }
    }
    settle(&mut request);
    request
}

pub(crate) struct Recorder(PathBuf);

impl Recorder {
    pub fn new(path: &Path) -> Result<Self> {
        let mut start = Vec::new();
        // A file that cannot be read is reported when it is written.
        let _ = fs::File::open(path).and_then(|file| file.take(64).read_to_end(&mut start));
        if !start.is_empty() && !String::from_utf8_lossy(&start).contains(MARK) {
            let why = format!("{} is not a recording, and will not be overwritten", path.display());
            return Err(misconfigured(why));
        }
        Ok(Self(std::path::absolute(path)?))
    }

    pub(super) fn add(
        &self,
        model: &str,
        asked: &Value,
        tape: Tape,
        secrets: &Secrets,
    ) -> Result<()> {
        let redacted = |bytes: &[u8]| secrets.redact(&String::from_utf8_lossy(bytes));
        let Tape { sent, answer_tool, has_renames, status, content_type, reply, input_tokens } =
            tape;
        let is_base64 = content_type.contains("amazon.eventstream");
        let exchange = Exchange {
            model: model.to_owned(),
            request: serde_json::from_str(&secrets.redact(&asked.to_string()))?,
            sent: settled(serde_json::from_str(&redacted(&sent))?),
            answer_tool,
            has_renames,
            status,
            content_type,
            reply: if is_base64 { BASE64_STANDARD.encode(&reply) } else { redacted(&reply) },
            is_base64,
            input_tokens,
        };
        let written = self.append(&(serde_json::to_string(&exchange)? + "\n"));
        written
            .map_err(|why| misconfigured(format!("cannot record to {}: {why}", self.0.display())))
    }

    /// The process's first exchange replaces the file; later ones, of any model, are added.
    fn append(&self, line: &str) -> std::io::Result<()> {
        static BEGUN: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());
        let mut begun = lock(&BEGUN);
        if !begun.contains(&self.0) || !self.0.exists() {
            self.0.parent().map(fs::create_dir_all).transpose()?;
            fs::write(&self.0, format!("{}\n", json!({MARK: VERSION})))?;
            begun.insert(self.0.clone());
        }
        fs::File::options().append(true).open(&self.0)?.write_all(line.as_bytes())
    }
}
