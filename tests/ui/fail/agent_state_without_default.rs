use amphi::prelude::*;

#[derive(Clone, serde::Serialize, serde::Deserialize)]
struct Notes {
    seen: u32,
}

struct Clerk;

#[agent(state = Notes)]
impl Clerk {
    async fn on_workflow(&self, flow: &mut Flow<Self>) -> amphi::Result<String> {
        flow.state.seen += 1;
        Ok("Noted".into())
    }
}

fn main() {
    let _ = Clerk.into_agent(amphi::testing::ScriptedModel::default());
}
