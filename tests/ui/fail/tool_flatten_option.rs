use amphi::prelude::*;

#[derive(Default, serde::Deserialize, schemars::JsonSchema)]
struct Query {}

/// Search.
#[tool]
fn search(#[arg(flatten)] query: Option<Query>) {
    drop(query);
}

fn main() {}
