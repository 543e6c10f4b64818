use amphi::prelude::*;

struct Desk;

#[agent]
impl Desk {
    async fn on_workflow(&self, flow: &mut Flow<Self>) -> amphi::Result<(u8, u8)> {
        flow.join((async |_: &mut Flow<Self>| Ok(1), async { Ok::<_, amphi::Error>(2) })).await
    }
}

fn main() {}
