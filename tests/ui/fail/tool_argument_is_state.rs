use amphi::prelude::*;

struct Pool;

/// Count the orders.
#[tool]
async fn count(_pool: &Pool) -> u32 {
    0
}

fn main() {}
