//! Compares two prompts for a support agent, and writes a page on which each case opens its traces.
//!
//! A stand-in plays the model unless `AMPHI_MODEL` is set. The files go to `target/eval`, or to the
//! folder that the first argument names.

mod stand_in;

use std::path::PathBuf;

use amphi::Result;
use amphi::eval::score::{self, Match};
use amphi::eval::{Case, Eval, Report};
use amphi::prelude::*;

use crate::stand_in::StandIn;

const BRIEF: &str = "You help customers with their orders.";
const CAREFUL: &str = "You help customers with their orders. Look the order up first, and refund it only if it is lost.";

/// Find out what has become of an order.
#[tool(read_only)]
fn lookup_order(id: &str) -> Result<String, String> {
    let status = match id {
        "A-1" => "shipped",
        "B-2" => "packing",
        "C-3" => "delivered",
        "D-4" => "lost",
        _ => return Err(format!("there is no order {id}")),
    };
    Ok(format!("{id} is {status}"))
}

/// Pay an order's price back.
#[tool]
fn refund(id: &str) -> String {
    format!("{id} is refunded")
}

async fn evaluate(model: &Model, name: &str, prompt: &str) -> Result<Report> {
    let cases: Vec<Case> = Case::parse_all(include_str!("cases.jsonl"))?;
    let agent = Agent::new(model).system(prompt).tools(tools![lookup_order, refund]);
    Eval::new(name, cases)
        .scorer(score::contains())
        .scorer(score::calls(Match::Exact))
        .scorer(score::max_tokens(2_000))
        .repeats(3)
        .token_limit(200_000)
        .run(&agent)
        .await
}

#[tokio::main]
async fn main() -> Result<()> {
    let dir = PathBuf::from(std::env::args_os().nth(1).unwrap_or("target/eval".into()));
    let model = match std::env::var_os("AMPHI_MODEL") {
        Some(_) => amphi::model_from_env()?,
        None => Model::new(StandIn::default()),
    };
    let brief = evaluate(&model, "brief prompt", BRIEF).await?;
    let careful = evaluate(&model, "careful prompt", CAREFUL).await?;
    let comparison = careful.compare(&brief)?;
    println!("{brief}\n\n{careful}\n\n{comparison}\n");

    let (page, junit) = (dir.join("prompts.html"), dir.join("junit.xml"));
    comparison.write_html(&page)?;
    careful.write_junit(&junit)?;
    println!("Wrote {} and {}", page.display(), junit.display());
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn the_careful_prompt_is_better_on_the_refunds() -> Result<()> {
    let model = Model::new(StandIn::default());
    let brief = evaluate(&model, "brief", BRIEF).await?;
    let careful = evaluate(&model, "careful", CAREFUL).await?;
    let comparison = careful.compare(&brief)?;
    assert_eq!(comparison.verdict, amphi::eval::Verdict::Better);
    assert!(comparison.changes.iter().all(|change| change.after.case.id.starts_with("refund")));
    careful.check_pass_rate(1.0)
}
