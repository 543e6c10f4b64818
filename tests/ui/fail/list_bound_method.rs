use amphi::prelude::*;

struct Shop(u32);

#[toolset]
impl Shop {
    /// Count the items in stock.
    #[tool]
    fn count(&self) -> u32 {
        self.0
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> amphi::Result<()> {
    let model = amphi::testing::ScriptedModel::default();
    let shop = Shop(3);
    Agent::new(model).tools(tools![shop.count]).run("How many?").await?;
    Ok(())
}
