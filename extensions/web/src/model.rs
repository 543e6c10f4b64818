//! A model that the page implements.

use amphi_core::provider::WireKey;
use amphi_core::{
    Delta, Deltas, Effort, Error, Message, Provider, Purpose, Request, Response, Result,
    ToolChoice, ToolSpec,
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::host::{Host, abortable, answer, encode};

pub struct PageModel {
    pub host: Host,
    pub index: usize,
}

/// A request as the page sees it, but for its messages.
#[derive(Serialize)]
struct RequestView<'a> {
    system: &'a str,
    tools: Vec<&'a ToolSpec>,
    tool_choice: &'a ToolChoice,
    response_format: Option<FormatView<'a>>,
    effort: Option<Effort>,
    temperature: Option<f64>,
    max_tokens: Option<u32>,
    purpose: Purpose,
}

#[derive(Serialize)]
struct FormatView<'a> {
    name: &'a str,
    schema: &'a Value,
}

/// A request as a model gets it, with the tools' guidance in its system prompt.
pub fn encode_whole(request: &Request) -> Result<String> {
    encode_request(request, &request.system().map(Message::text).unwrap_or_default())
}

/// A request as JSON text. Each message is encoded only the first time that it is sent.
pub fn encode_request(request: &Request, system: &str) -> Result<String> {
    let format = request.output.as_ref();
    let rest = encode(&RequestView {
        system,
        tools: request.tools().iter().collect(),
        tool_choice: &request.tool_choice,
        response_format: format.map(|it| FormatView { name: it.name(), schema: it.schema() }),
        effort: request.effort,
        temperature: request.temperature,
        max_tokens: request.max_tokens,
        purpose: request.purpose,
    });
    let key = WireKey::new("page");
    let mut messages = Vec::with_capacity(request.messages.len());
    for message in &request.messages {
        let write = |buffer: &mut Vec<u8>| Ok(serde_json::to_writer(buffer, message)?);
        messages.push(message.wire().get_or_encode(key, write)?);
    }
    let messages: Vec<&[u8]> = messages.iter().map(|message| &**message).collect();
    let messages = String::from_utf8(messages.join(&b',')).map_err(Error::other)?;
    Ok(format!(r#"{{"messages":[{messages}],{}"#, &rest[1..]))
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Piece {
    Text(String),
    Reasoning(String),
    Call(usize, String, String),
    Arguments(usize, String),
    Done(Response),
}

impl Provider for PageModel {
    fn name(&self) -> &str {
        "adapter"
    }

    async fn respond(&self, request: &Request, deltas: &mut Deltas<'_>) -> Result<Response> {
        let request = encode_whole(request)?;
        abortable(async move |signal| {
            let reply = self.host.model(self.index, &request, signal);
            loop {
                match answer("the model's reply", reply.read().await)? {
                    Piece::Text(text) => deltas.send(Delta::Text(&text)),
                    Piece::Reasoning(text) => deltas.send(Delta::Reasoning(&text)),
                    Piece::Call(index, name, id) => {
                        deltas.send(Delta::Call { index, name: &name });
                        deltas.send(Delta::CallId { index, id: &id });
                    }
                    Piece::Arguments(index, text) => {
                        deltas.send(Delta::Arguments { index, text: &text });
                    }
                    Piece::Done(response) => return Ok(response),
                }
                deltas.keep_pace().await;
            }
        })
        .await
    }
}
