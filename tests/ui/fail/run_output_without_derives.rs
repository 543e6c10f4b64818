use amphi::prelude::*;

struct Review {
    stars: u8,
}

async fn rate(agent: Agent) -> amphi::Result<u8> {
    Ok(agent.run("Rate it.").output::<Review>().await?.output.stars)
}

fn main() {}
