//! A model for running offline. It knows nothing but the messages that it is sent.

use amphi::{Deltas, Provider, Request, Response, Result, ToolCall};
use serde_json::json;

pub struct StandIn;

impl Provider for StandIn {
    fn name(&self) -> &str {
        "stand-in"
    }

    async fn respond(&self, request: &Request, _: &mut Deltas<'_>) -> Result<Response> {
        let brief: String = request.messages.iter().map(|message| message.text()).collect();
        let result = request.messages.last().and_then(|last| last.tool_results().next());
        let read = result.map_or(brief.as_str().into(), |result| result.text());
        let call = match (cents_in(&read), sku_in(&brief)) {
            (Some(cents), _) => ToolCall::new("resolve_step", json!({ "value": cents })),
            (None, Some(sku)) if result.is_none() => {
                ToolCall::new("product_page", json!({ "sku": sku }))
            }
            _ => ToolCall::new("give_up", json!({ "reason": "no price is given" })),
        };
        Ok(Response::new([call.into()]))
    }
}

fn sku_in(text: &str) -> Option<&str> {
    text.split_whitespace().find(|word| word.starts_with("SKU-"))
}

/// The digits after `price:` on its line. With two decimals, they are the cents.
fn cents_in(text: &str) -> Option<u32> {
    let text = text.to_lowercase();
    let line = text.split_once("price:")?.1.lines().next()?;
    line.replace(|c: char| !c.is_ascii_digit(), "").parse().ok()
}
