//! A workflow: ordinary code that calls tools, with an agent that steps in when a call fails.

use amphi::prelude::*;
use amphi::serde_json::json;
use amphi::testing::{Reply, ScriptedModel};
use amphi::trace::Recorder;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize, JsonSchema)]
struct Status {
    days_late: u32,
}

/// Look up how many days late an order is.
///
/// Args:
///     order: The order's id, such as A-1.
#[tool(read_only)]
fn track(order: &str) -> Result<Status, String> {
    // Put your own request here. For A-2, the carrier has changed its format.
    let page = match order {
        "A-1" => "1",
        "A-2" => "3 days late",
        _ => return Err(format!("the carrier does not know {order}")),
    };
    let days_late = page.parse().map_err(|_| format!("cannot parse {page:?}"))?;
    Ok(Status { days_late })
}

struct Orders;

// The model reads the doc comments: this one is the system prompt, and a think unit's is its
// instructions.
/// You tell customers where their orders are.
#[agent(tools(track))]
impl Orders {
    // The usual path. It makes no model call while its steps work.
    async fn on_workflow(&self, flow: &mut Flow<Self>) -> amphi::Result<String> {
        let order = flow.input().clone();
        let status = flow.act(track { order: order.clone() }).await?;
        Ok(format!("Order {order} is {} day(s) late.", status.days_late))
    }

    // When a step fails, this runs to find its value, and the workflow goes on with that.
    async fn on_agent(&self, cx: &mut Think<Self>) -> amphi::Result<String> {
        self.sort_out(cx).await
    }

    /// Do what is asked above.
    #[think(max_attempts = 4)]
    async fn sort_out(&self, cx: &mut Think<Self>) -> amphi::Result<String>;
}

/// Stands in for a real model: it reads the value for A-2 out of the error.
fn scripted_model() -> ScriptedModel {
    ScriptedModel::new([Reply::call("resolve_step", json!({ "value": { "days_late": 3 } }))])
}

#[tokio::main]
async fn main() -> amphi::Result<()> {
    // For example AMPHI_MODEL=anthropic:claude-sonnet-5-5, with ANTHROPIC_API_KEY set.
    let model = match std::env::var_os("AMPHI_MODEL") {
        Some(_) => amphi::model_from_env()?,
        None => {
            eprintln!("The model is scripted. Set AMPHI_MODEL to ask a real one.");
            scripted_model().into()
        }
    };
    let agent = Orders.into_agent(model);
    // Keeps each run under runs/, where `amphi trace` finds it.
    Recorder::in_dir(".")?.watch(&agent);

    for order in ["A-1", "A-2"] {
        let Outcome { output, usage, recovered, .. } = agent.run(order).await?;
        let (calls, recovered) = (usage.model_calls, recovered.len());
        println!("{output} Model calls: {calls}. Recovered steps: {recovered}.");
    }
    Ok(())
}

#[tokio::test]
async fn the_model_is_asked_only_when_a_step_fails() -> amphi::Result<()> {
    let model = scripted_model();
    let agent = Orders.into_agent(&model);

    assert_eq!(agent.run("A-1").await?.output, "Order A-1 is 1 day(s) late.");
    assert!(model.requests().is_empty());

    let outcome = agent.run("A-2").await?;
    assert_eq!(outcome.output, "Order A-2 is 3 day(s) late.");
    assert_eq!(outcome.recovered[0].name, "track");
    Ok(())
}
