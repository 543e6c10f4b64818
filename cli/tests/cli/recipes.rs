//! `amphi recipes`, on a store that real recoveries have taught.

use amphi::prelude::*;
use amphi::recipes::Recipes;
use amphi::sqlite::Store;
use amphi::testing::{Reply, ScriptedModel};
use amphi::{Result, Unit};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{amphi, assert_has, exits};

/// Look up an order's total, in cents.
#[tool(read_only)]
fn total(order: &str) -> Result<u32, String> {
    Err(format!("{order} has moved"))
}

/// Fetch an order's page.
#[tool(read_only)]
fn page(order: &str) -> String {
    format!("Total: {} cents", order.len())
}

struct Shop;

#[agent(tools(total, page))]
impl Shop {
    async fn on_agent(&self, cx: &mut Think<Self>) -> Result<u32> {
        cx.think(Unit::new("")).await
    }

    async fn on_workflow(&self, flow: &mut Flow<Self>) -> Result<u32> {
        let order = flow.input().clone();
        flow.act(total { order }).await
    }
}

/// A store with a recipe that was used twice, and a candidate.
async fn taught() -> TempDir {
    let dir = TempDir::new().unwrap();
    let store = Store::open(dir.path().join(Store::DEFAULT_PATH)).unwrap();
    for (name, orders) in
        [("tills", &["A-1"][..]), ("billing", &["A-1", "A-22", "A-333", "B-1", "B-22"])]
    {
        for order in orders {
            let model = ScriptedModel::new([
                Reply::call("page", json!({ "order": order })),
                Reply::call("resolve_step", json!({ "value": order.len() })),
            ]);
            let agent = Shop.into_agent(model).name(name).recipes(Recipes::new(store.clone()));
            agent.run(*order).await.unwrap();
        }
    }
    dir
}

fn listed(dir: &TempDir) -> Vec<Value> {
    serde_json::from_str(&exits(0, &mut amphi(dir, &["recipes", "--json"]))).unwrap()
}

#[tokio::test]
async fn recipes_are_listed_with_their_uses_and_the_tool_to_mend() {
    let dir = taught().await;
    let ids: Vec<_> = listed(&dir).iter().map(|it| it["id"].as_str().unwrap().to_owned()).collect();
    let path = dir.path().join(Store::DEFAULT_PATH);
    let text = exits(0, &mut amphi(".", &["recipes", "list", "--store", path.to_str().unwrap()]));
    let rows: Vec<Vec<_>> =
        text.lines().skip(1).map(|row| row.split_whitespace().collect()).collect();
    assert_eq!(
        rows,
        [
            [&ids[0], "trusted", "2", "billing", "total", "page"],
            [&ids[1], "candidate", "0", "tills", "total", "page"]
        ]
    );
}

#[tokio::test]
async fn one_recipe_or_all_are_forgotten() {
    let dir = taught().await;
    let before = listed(&dir);
    let forget = ["recipes", "forget", before[0]["id"].as_str().unwrap()];
    assert_has(exits(2, &mut amphi(&dir, &forget[..2])), "required");
    assert_has(exits(2, amphi(&dir, &forget).arg("--all")), "cannot be used with");
    assert_has(exits(0, &mut amphi(&dir, &forget)), "forgotten: 1");
    assert_has(exits(1, &mut amphi(&dir, &forget)), "no recipe has the id");
    assert_eq!(listed(&dir), before[1..]);
    assert_has(exits(0, &mut amphi(&dir, &["recipes", "forget", "--all"])), "forgotten: 1");
    assert!(listed(&dir).is_empty());
}

#[test]
fn a_missing_store_is_an_error_and_one_without_recipes_is_not() {
    let dir = TempDir::new().unwrap();
    assert_has(exits(1, &mut amphi(&dir, &["recipes"])), "there is no store");
    drop(Store::open(dir.path().join(Store::DEFAULT_PATH)).unwrap());
    assert_eq!(exits(0, &mut amphi(&dir, &["recipes"])), "No recipes.\n");
}
