use amphi::prelude::*;

struct Desk;

#[agent]
impl Desk {
    #[knowledge]
    async fn about_user(&self, cx: &mut Think<Self>) -> String {
        cx.goal()
    }

    async fn on_agent(&self, cx: &mut Think<Self>) -> amphi::Result<String> {
        cx.think(amphi::Unit::new("")).await
    }
}

fn main() {}
