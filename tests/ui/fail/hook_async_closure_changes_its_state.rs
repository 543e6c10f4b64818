use amphi::prelude::*;

#[allow(unused_mut)]
fn counted(agent: Agent) -> Agent {
    let mut calls = 0;
    agent.before_tool_async(async move |_, _| {
        calls += 1;
        if calls > 3 { Err("too many".into()) } else { Ok(None) }
    })
}

fn main() {}
