//! Stands in for a model, so that the example needs no key. It goes by keywords, and by the tools
//! that it is offered.

use std::time::Duration;

use amphi::serde_json::{self, Value, json};
use amphi::{Delta, Deltas, Part, Provider, Request, Response, Role, ToolCall, ToolResult};

const GREETING: &str = "I can help with an order, a refund or a device that does not work. \
    Try \"Refund order A-42\", \"My router is broken\" or \"When can I phone you?\"";
const ADVICE: &str = "Let us try this. First, unplug the device and wait for thirty seconds. Second, \
    plug it in again and wait until its light is steady. Third, check that each cable sits firmly. \
    Fourth, if it still does not work, hold the reset button for ten seconds. Tell me how it went.";

pub struct StandIn;

impl Provider for StandIn {
    fn name(&self) -> &str {
        "stand-in"
    }

    async fn respond(&self, request: &Request, deltas: &mut Deltas<'_>) -> amphi::Result<Response> {
        let part = decide(request);
        for word in part.as_text().unwrap_or_default().split_inclusive(' ') {
            tokio::time::sleep(Duration::from_millis(40)).await;
            deltas.send(Delta::Text(word));
        }
        Ok(Response::new([part]))
    }
}

fn decide(request: &Request) -> Part {
    let said = request.messages.iter().rfind(|it| it.role() == Role::User).map(|it| it.text());
    let said = said.unwrap_or_default().to_uppercase();
    let has = |words: &[&str]| words.iter().any(|word| said.contains(word));
    let result = request.messages.last().and_then(|last| last.tool_results().next());
    if let Some(result) = result.filter(|result| !result.name.starts_with("transfer_to_")) {
        return after(result, has(&["REFUND"]));
    }
    let offered = request.tools().names();
    let call = |name: &str, arguments| {
        offered.contains(&name).then(|| ToolCall::new(name, arguments).into())
    };
    let chosen = if has(&["REFUND", "ORDER", "BILL", "CHARGE"]) {
        let mut words = said.split(|c: char| !c.is_ascii_alphanumeric() && c != '-');
        let order =
            words.find(|word| word.contains('-') && word.ends_with(|c: char| c.is_ascii_digit()));
        call("look_up_order", json!({"order": order})).or(call("transfer_to_billing", json!({})))
    } else if has(&["PHONE"]) {
        call("time_zone", json!({})).or(call("transfer_to_technical", json!({})))
    } else if has(&["BROKEN", "WORK", "ROUTER", "DEVICE", "TECHNICAL"]) {
        call("transfer_to_technical", json!({})).or(Some(ADVICE.into()))
    } else {
        None
    };
    chosen.unwrap_or(GREETING.into())
}

fn after(result: &ToolResult, wants_refund: bool) -> Part {
    let text = result.text();
    let order: Value = serde_json::from_str(&text).unwrap_or_default();
    match (&*result.name, result.is_error) {
        ("look_up_order", true) => "I cannot find that order.".into(),
        ("look_up_order", _) if wants_refund => {
            ToolCall::new("refund", json!({"order": order["id"], "cents": order["cents"]})).into()
        }
        ("look_up_order", _) => {
            format!("That order is for {}.", order["item"].as_str().unwrap_or_default()).into()
        }
        ("refund", true) => "I have not refunded anything.".into(),
        ("time_zone", false) => format!("You can phone us from 9 to 5, {text} time.").into(),
        (_, true) => "That did not work.".into(),
        _ => text.into_owned().into(),
    }
}
