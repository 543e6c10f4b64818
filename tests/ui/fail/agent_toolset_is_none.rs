use amphi::prelude::*;

struct Orders;

struct Shop {
    orders: Orders,
}

#[agent(toolsets(orders: Orders))]
impl Shop {
    async fn on_workflow(&self, _: &mut Flow<Self>) -> amphi::Result<()> {
        Ok(())
    }
}

fn main() {}
