use amphi::prelude::*;

#[derive(Clone, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
struct Order {
    id: u32,
}

struct Shop;

#[agent]
impl Shop {
    async fn on_workflow(&self, _flow: &mut Flow<Self>) -> amphi::Result<String> {
        Ok("Shipped".into())
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> amphi::Result<()> {
    let model = amphi::testing::ScriptedModel::default();
    Shop.into_agent(model).run(Order { id: 7 }).await?;
    Ok(())
}
