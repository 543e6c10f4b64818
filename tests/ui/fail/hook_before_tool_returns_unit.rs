use amphi::prelude::*;

fn logged(agent: Agent) -> Agent {
    agent.before_tool(|_cx, call| {
        println!("calling {}", call.name);
        Ok(())
    })
}

fn main() {}
