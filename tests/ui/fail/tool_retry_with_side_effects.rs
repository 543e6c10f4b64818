use amphi::prelude::*;

/// Charge the card.
#[tool(retry = 3)]
async fn charge() {}

fn main() {}
