use amphi::prelude::*;

struct Poet;

#[agent]
impl Poet {
    async fn on_workflow(&self, flow: &mut Flow<Self>) -> amphi::Result<String> {
        flow.llm("Write a haiku.").await
    }
}

fn main() {
    let _ = Poet.into_workflow();
}
