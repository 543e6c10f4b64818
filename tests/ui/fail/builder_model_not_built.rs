use amphi::prelude::*;

fn main() {
    let _ = Agent::new(amphi::model("openai-chat:local"));
}
