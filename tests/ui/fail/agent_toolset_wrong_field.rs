use amphi::prelude::*;

struct Orders;

#[toolset]
impl Orders {
    /// Count the orders.
    #[tool]
    fn count(&self) -> u32 {
        0
    }
}

struct Shop {
    orders: Orders,
}

#[agent(toolsets(order: Orders))]
impl Shop {
    async fn on_workflow(&self, flow: &mut Flow<Self>) -> amphi::Result<u32> {
        flow.act(OrdersCount {}).await
    }
}

fn main() {}
