//! Plays a model, by a few rules, so that the example needs no key.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use amphi::{Deltas, Provider, Request, Response, Result, ToolCall, Usage};
use serde_json::json;

/// It checks an order before a refund if its prompt says so, and otherwise one time in five.
#[derive(Default)]
pub struct StandIn {
    refund_requests: AtomicUsize,
}

impl StandIn {
    fn reply(&self, request: &Request) -> Response {
        let question = request.messages.iter().find(|said| said.role() == amphi::Role::User);
        let question = question.map(|said| said.text().to_uppercase()).unwrap_or_default();
        let mut words = question.split(|c: char| !c.is_alphanumeric() && c != '-');
        let Some(id) = words.find(|word| word.contains('-')) else {
            return Response::text("What is your order number?");
        };
        let call = |tool| Response::new([ToolCall::new(tool, json!({"id": id})).into()]);
        let wants_refund = question.contains("REFUND");
        let is_careful = || {
            request.instructions().contains("Look the order up first")
                || self.refund_requests.fetch_add(1, Relaxed).is_multiple_of(5)
        };
        match request.messages.last().and_then(|last| last.tool_results().next()) {
            None if wants_refund && !is_careful() => call("refund"),
            None => call("lookup_order"),
            Some(result) if wants_refund && result.text().ends_with("lost") => call("refund"),
            Some(result) => Response::text(format!("I have checked: {}.", result.text())),
        }
    }
}

impl Provider for StandIn {
    fn name(&self) -> &str {
        "stand-in"
    }

    async fn respond(&self, request: &Request, _: &mut Deltas<'_>) -> Result<Response> {
        let mut response = self.reply(request);
        let sent = serde_json::to_string(&request.messages)?.len() as u64;
        response.usage = Usage::tokens(sent / 4, 12);
        tokio::time::sleep(Duration::from_millis(sent / 20)).await;
        Ok(response)
    }
}
