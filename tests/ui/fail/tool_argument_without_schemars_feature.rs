use amphi::prelude::*;

/// Cancel an order.
#[tool]
fn cancel(order: uuid::Uuid) -> String {
    order.to_string()
}

fn main() {}
