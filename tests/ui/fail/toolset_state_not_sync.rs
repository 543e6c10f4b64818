use amphi::prelude::*;

struct Counter(std::cell::Cell<u32>);

#[toolset]
impl Counter {
    /// Count one more.
    #[tool]
    fn bump(&self) -> u32 {
        self.0.set(self.0.get() + 1);
        self.0.get()
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> amphi::Result<()> {
    let model = amphi::testing::ScriptedModel::default();
    Agent::new(model).tools(Counter(0.into())).run("Count.").await?;
    Ok(())
}
