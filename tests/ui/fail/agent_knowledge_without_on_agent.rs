use amphi::prelude::*;

struct Desk;

#[agent]
impl Desk {
    #[knowledge]
    fn prices(&self) -> String {
        "Tea is 3.".into()
    }

    async fn on_workflow(&self, flow: &mut Flow<Self>) -> amphi::Result<String> {
        flow.llm("What does tea cost?").await
    }
}

fn main() {}
