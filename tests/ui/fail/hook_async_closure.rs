use amphi::prelude::*;

fn watched(agent: Agent) -> Agent {
    agent.before_tool(async |_cx, call| { println!("{}", call.name); Ok(None) })
}

fn main() {}
