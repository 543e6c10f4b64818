use amphi::prelude::*;

/// Track an order.
#[tool(read_only)]
async fn track(order_id: String) -> String {
    format!("{order_id} is on its way")
}

struct Support;

#[agent(tools(track))]
impl Support {
    async fn on_workflow(&self, flow: &mut Flow<Self>) -> amphi::Result<String> {
        let order_id = flow.input().clone();
        flow.act(track(order_id)).await
    }
}

fn main() {
    let _ = Support.into_agent(amphi::testing::ScriptedModel::default());
}
