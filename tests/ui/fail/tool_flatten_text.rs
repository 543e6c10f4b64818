use amphi::prelude::*;

/// Search.
#[tool]
fn search(#[arg(flatten)] query: String) {
    drop(query);
}

fn main() {}
