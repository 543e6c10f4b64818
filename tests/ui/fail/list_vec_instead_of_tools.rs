use amphi::prelude::*;

/// Add two integers.
#[tool]
fn add(left: i64, right: i64) -> i64 {
    left + right
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> amphi::Result<()> {
    let model = amphi::testing::ScriptedModel::default();
    Agent::new(model).tools(vec![add]).run("2 + 3?").await?;
    Ok(())
}
