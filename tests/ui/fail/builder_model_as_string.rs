use amphi::prelude::*;

fn main() {
    let _agent = Agent::new("anthropic:claude-sonnet-4-5").system("Be brief.");
}
