//! A job of 1,000 items, whose source changes its format twice. The agent recovers each new format
//! three times, and a recipe does the rest.
//!
//! A stand-in plays the model unless `AMPHI_MODEL` is set.

mod stand_in;
mod supplier;

use std::process::ExitCode;

use amphi::prelude::*;
use amphi::recipes::Recipes;
use amphi::{Result, Unit};

use crate::stand_in::StandIn;
use crate::supplier::{ITEMS, Item};

/// Read an item's price from the supplier's feed, in cents.
#[tool(read_only)]
fn price(sku: &str) -> Result<u32, String> {
    let line = Item::find(sku)?.feed_line();
    line.parse().map_err(|_| format!("expected digits, but the feed says '{line}'"))
}

/// Fetch the supplier's product page for an item.
#[tool(read_only)]
fn product_page(sku: &str) -> Result<String, String> {
    Ok(Item::find(sku)?.page())
}

struct Pricer;

/// You keep a shop's price list up to date.
#[agent(tools(price, product_page))]
impl Pricer {
    async fn on_workflow(&self, flow: &mut Flow<Self>) -> Result<Option<u32>> {
        let sku = flow.input().clone();
        Ok(Some(flow.act(price { sku }).await?))
    }

    async fn on_agent(&self, cx: &mut Think<Self>) -> Result<Option<u32>> {
        if cx.is_recovering() {
            cx.think::<()>(Unit::new("Find the item's price, in cents.").max_attempts(5)).await?;
        }
        // The recovery has given up, so the item has no price.
        Ok(None)
    }
}

#[derive(Default)]
struct Tally {
    priced: usize,
    /// Those of the priced items that cost a model call.
    costly: usize,
    by_recipe: usize,
    model_calls: u64,
    empty: Vec<String>,
    wrong: Vec<String>,
}

fn is_live() -> bool {
    std::env::var_os("AMPHI_MODEL").is_some()
}

async fn job(agent: &Agent<Pricer>, items: impl Iterator<Item = Item>) -> Result<Tally> {
    let mut tally = Tally::default();
    for item in items {
        let Outcome { output, usage, recovered, .. } = agent.run(item.sku()).await?;
        if usage.model_calls > 0 && is_live() {
            eprintln!("{}: {output:?}, after {} model calls", item.sku(), usage.model_calls);
        }
        tally.model_calls += usage.model_calls;
        tally.by_recipe += recovered.iter().filter(|step| step.recipe.is_some()).count();
        tally.priced += usize::from(item.cents().is_some());
        tally.costly += usize::from(item.cents().is_some() && usage.model_calls > 0);
        if output != item.cents() {
            tally.wrong.push(format!("{}: {output:?}, not {:?}", item.sku(), item.cents()));
        } else if output.is_none() {
            tally.empty.push(item.sku());
        }
    }
    Ok(tally)
}

#[tokio::main]
async fn main() -> Result<ExitCode> {
    let is_live = is_live();
    let model = if is_live {
        amphi::ModelBuilder::from_env()?.temperature(0.0).max_tokens(200).build()?
    } else {
        StandIn.into()
    };
    if !is_live {
        println!("AMPHI_MODEL is not set, so a stand-in plays the model.\n");
    }
    let recipes = Recipes::in_memory();
    let with = job(&Pricer.into_agent(&model).recipes(recipes.clone()), Item::all()).await?;
    let Tally { priced, costly, by_recipe, model_calls, empty, wrong } = &with;
    println!("With recipes: {model_calls} model calls for {ITEMS} items");
    println!("  {priced} have a price: {by_recipe} by recipe, and {costly} cost a model call");
    println!("  {} have none: {}", empty.len(), empty.join(" "));
    println!("  {} are wrong", wrong.len());
    for recipe in recipes.list().await? {
        let status = if recipe.trusted { "recipe" } else { "candidate" };
        println!(
            "  {status} for `{}`: used {} times, calls {:?}",
            recipe.tool, recipe.uses, recipe.calls
        );
    }

    // A real model would take hours over all of them.
    let sample = Item::all().step_by(if is_live { 100 } else { 1 });
    let (count, without) = (sample.clone().count(), job(&Pricer.into_agent(&model), sample).await?);
    let lead = if is_live { "a sample of only " } else { "" };
    println!("Without recipes: {} model calls for {lead}{count} items", without.model_calls);
    println!("  {} are wrong", without.wrong.len());

    wrong.iter().chain(&without.wrong).for_each(|item| eprintln!("wrong: {item}"));
    let is_cheap = costly * 100 <= *priced;
    if !is_cheap {
        eprintln!("more than 1% of the priced items cost a model call");
    }
    let holds = is_cheap && wrong.is_empty() && without.wrong.is_empty();
    Ok(if holds { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

#[tokio::test]
async fn each_new_format_costs_three_recoveries() {
    let agent = || Pricer.into_agent(StandIn);
    let with = job(&agent().recipes(Recipes::in_memory()), Item::all()).await.unwrap();
    let without = job(&agent(), Item::all()).await.unwrap();
    for tally in [&with, &without] {
        assert_eq!((tally.priced, tally.empty.len(), &tally.wrong), (990, 10, &Vec::new()));
    }
    assert_eq!((with.costly, with.by_recipe, with.model_calls), (6, 786, 29));
    assert_eq!((without.costly, without.model_calls), (792, 1208));
}
