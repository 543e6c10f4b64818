use amphi::prelude::*;

struct Clock;

#[agent]
impl Clock {
    async fn on_workflow(&self, flow: &mut Flow<Self>) -> amphi::Result<String> {
        let pid: u32 = flow.record("pid", || std::process::id()).await?;
        Ok(format!("process {pid}"))
    }
}

fn main() {
    let _ = Clock.into_agent(amphi::testing::ScriptedModel::default());
}
