use amphi::prelude::*;

#[tokio::main]
async fn main() -> amphi::Result<()> {
    let model = amphi::testing::ScriptedModel::default();
    let agent = Agent::new(model).before_tool(|_cx, call| {
        println!("calling {}", call.name);
        Ok(())
    });
    agent.run("Hi.").await?;
    Ok(())
}
