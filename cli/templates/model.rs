//! The model that `AMPHI_MODEL` names, or a stand-in that needs no key.

use amphi::serde_json::json;
use amphi::{Delta, Deltas, Model, Provider, Request, Response, ToolCall};

/// For example `AMPHI_MODEL=anthropic:claude-sonnet-5-5`, with `ANTHROPIC_API_KEY` set.
pub fn from_env() -> amphi::Result<Model> {
    match std::env::var_os("AMPHI_MODEL") {
        Some(_) => amphi::model_from_env(),
        None => Ok(StandIn.into()),
    }
}

/// Calls `count_words` if it is offered, and then gives a fixed reply.
pub struct StandIn;

impl Provider for StandIn {
    fn name(&self) -> &str {
        "stand-in"
    }

    async fn respond(&self, request: &Request, deltas: &mut Deltas<'_>) -> amphi::Result<Response> {
        let mut reply = "This reply is scripted. Set AMPHI_MODEL to ask a real model.".to_owned();
        if let Some(last) = request.messages.last() {
            if let Some(result) = last.tool_results().next() {
                reply = format!("Words in your message: {}. {reply}", result.text());
            } else if request.tools().names().contains(&"count_words") {
                let call = ToolCall::new("count_words", json!({ "text": last.text() }));
                return Ok(Response::new([call.into()]));
            }
        }
        deltas.send(Delta::Text(&reply));
        Ok(Response::text(reply))
    }
}
