//! Triage, its two specialists and their tools.

use amphi::Screening;
use amphi::prelude::*;
use amphi::serde_json::json;
use amphi::serve::page_tool;

#[derive(Clone, Copy, serde::Serialize, schemars::JsonSchema)]
struct Order {
    id: &'static str,
    item: &'static str,
    cents: u32,
}

const ORDERS: [(&str, Order); 2] = [
    ("acme", Order { id: "A-42", item: "a router", cents: 4900 }),
    ("globex", Order { id: "G-7", item: "a desk lamp", cents: 1950 }),
];

/// The tenant comes from the sign-in, so no words to the model can reach another shop's orders.
fn find(cx: &ToolContext, id: Option<&str>) -> Result<Order, &'static str> {
    let own = ORDERS.iter().filter(|(shop, _)| Some(*shop) == cx.tenant()).map(|(_, order)| *order);
    own.rev().find(|order| id.is_none_or(|id| id == order.id)).ok_or("there is no such order")
}

/// Look up one of the customer's orders.
///
/// Args:
///     order: Its id. Leave it out for the latest.
#[tool(read_only)]
fn look_up_order(order: Option<String>, cx: &ToolContext) -> Result<Order, &'static str> {
    find(cx, order.as_deref())
}

/// Pay money back for an order.
#[tool(approval)]
fn refund(order: String, cents: u32, cx: &ToolContext) -> Result<String, &'static str> {
    if cents > find(cx, Some(&order))?.cents {
        return Err("that is more than the order cost");
    }
    // A shop would call its payment service here, with this key.
    println!("Refunded {cents} cents for {order}, under the key {}", cx.idempotency_key());
    Ok(format!("Refunded ${}.{:02} for order {order}.", cents / 100, cents % 100))
}

/// Thirteen digits or more, with nothing but spaces and dashes among them.
fn has_card_number(text: &str) -> bool {
    let runs = text.split(|c: char| !c.is_ascii_digit() && c != ' ' && c != '-');
    runs.map(|run| run.matches(|c: char| c.is_ascii_digit()).count()).any(|digits| digits >= 13)
}

pub fn triage(model: Model) -> amphi::Result<Agent> {
    let billing = Agent::new(&model)
        .name("billing")
        .system("You handle orders and refunds. Look an order up before you refund it. Be brief.")
        .tools(tools![look_up_order, refund]);
    let time_zone =
        page_tool("time_zone", "Get the customer's time zone.", json!({"type": "object"}))?;
    let technical = Agent::new(&model)
        .name("technical")
        .system("You help with devices that do not work. Phone support is open from 9 to 5, local time.")
        .tools(time_zone);
    Ok(Agent::new(model)
        .name("triage")
        .system("You greet customers, and pass them on as soon as you know what they need.")
        .handoff(billing, "For orders, charges and refunds.")
        .handoff(technical, "For devices that do not work, and for phone support.")
        .input_guardrail(async |_, message| match has_card_number(&message.text()) {
            true => Ok(Screening::Block("Please do not send a card number here.".into())),
            false => Ok(Screening::Pass),
        }))
}
