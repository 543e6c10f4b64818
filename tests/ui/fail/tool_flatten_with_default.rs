use amphi::prelude::*;

#[derive(Default, serde::Deserialize, schemars::JsonSchema)]
struct Query {}

/// Search.
#[tool]
fn search(#[arg(flatten, default)] query: Query) {
    drop(query);
}

fn main() {}
