//! One tool and one question: `AMPHI_MODEL=anthropic:claude-sonnet-5-5 cargo run --example add`.

use amphi::prelude::*;

/// Add two integer values.
///
/// Snippet:
///     add(left, right) -> sum
///
/// Guidelines:
///     - Use for exact integer addition.
///
/// Args:
///     left: First integer.
///     right: Second integer.
#[tool]
fn add(left: i64, right: i64) -> i64 {
    left + right
}

#[tokio::main]
async fn main() -> amphi::Result<()> {
    assert_eq!(add(2, 3), 5); // still a plain function
    let model = amphi::model_from_env()?;
    let agent = Agent::new(model).system("Answer accurately.").tools(tools![add]);
    let outcome = agent.run("What is 2 + 3?").await?;
    println!("{} ({} tokens in)", outcome.output, outcome.usage.input);
    Ok(())
}
