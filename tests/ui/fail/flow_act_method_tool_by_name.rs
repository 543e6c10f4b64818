use amphi::prelude::*;

struct Support;

#[agent]
impl Support {
    /// Return the customer's service tier.
    #[tool(read_only)]
    fn customer_tier(&self) -> String {
        "priority".into()
    }

    async fn on_workflow(&self, flow: &mut Flow<Self>) -> amphi::Result<String> {
        flow.act(customer_tier {}).await
    }
}

fn main() {
    let _ = Support.into_agent(amphi::testing::ScriptedModel::default());
}
