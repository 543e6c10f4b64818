use amphi::prelude::*;

struct Echo;

#[agent]
impl Echo {
    async fn on_workflow(&self, flow: &mut Flow) -> amphi::Result<String> {
        Ok(flow.input().clone())
    }
}

fn main() {
    let _ = Echo.into_agent(amphi::testing::ScriptedModel::default());
}
