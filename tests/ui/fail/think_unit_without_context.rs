use amphi::prelude::*;

struct Writer;

/// You write summaries.
#[agent]
impl Writer {
    /// Summarise the text.
    #[think]
    async fn summarise(&self, text: String) -> amphi::Result<String>;

    async fn on_agent(&self, cx: &mut Think<Self>) -> amphi::Result<String> {
        self.summarise(cx.input().clone()).await
    }
}

fn main() {
    let _ = Writer.into_agent(amphi::testing::ScriptedModel::default());
}
