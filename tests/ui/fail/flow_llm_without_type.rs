use amphi::prelude::*;

struct Poet;

#[agent]
impl Poet {
    async fn on_workflow(&self, flow: &mut Flow<Self>) -> amphi::Result<String> {
        let poem = flow.llm("Write a haiku.").await?;
        Ok(format!("{poem}"))
    }
}

fn main() {}
