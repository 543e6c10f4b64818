//! `amphi recipes`: what agents have learnt from their recoveries.

use std::process::ExitCode;

use amphi::recipes::{RecipeInfo, Recipes as Book};
use amphi::{Error, Result};
use serde_json::json;

use crate::store::{Location, with_store};
use crate::terminal::{self, line};

/// List the recipes that answer for failing tools, and forget them
#[derive(clap::Args)]
#[command(after_help = "Examples:
  amphi recipes
  amphi recipes --json --store jobs.db
  amphi recipes forget 3f9c01d27ab4
  amphi recipes forget --all

A recipe that is in use stands for a tool that needs mending.")]
pub struct Recipes {
    #[command(flatten)]
    store: Location,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the recipes, the most used first. This is the default
    List,
    /// Delete a recipe, so that its failures go to the agent again
    #[command(group = clap::ArgGroup::new("which").required(true))]
    Forget {
        /// The recipe
        #[arg(group = "which")]
        id: Option<String>,
        /// Every recipe and candidate
        #[arg(long, group = "which")]
        all: bool,
    },
}

impl Recipes {
    pub async fn run(self) -> Result<ExitCode> {
        with_store!(self.store, |store| self.run_on(Book::new(store)).await)
    }

    async fn run_on(self, book: Book<impl amphi::store::DocumentStore>) -> Result<ExitCode> {
        let (json, text) = match self.action {
            None | Some(Action::List) => {
                let recipes = book.list().await?;
                (json!(recipes), list(&recipes))
            }
            Some(Action::Forget { id, .. }) => {
                let count = match id {
                    Some(id) if book.forget(&id).await? => 1,
                    Some(id) => return Err(Error::other(format!("no recipe has the id `{id}`"))),
                    None => book.forget_all().await?,
                };
                (json!({ "forgotten": count }), format!("Recipes forgotten: {count}\n"))
            }
        };
        if self.json { terminal::print_json(&json.to_string()) } else { terminal::print(&text) }?;
        Ok(ExitCode::SUCCESS)
    }
}

fn list(recipes: &[RecipeInfo]) -> String {
    if recipes.is_empty() {
        return "No recipes.\n".into();
    }
    let row = |[id, status, uses, agent, tool, calls]: [&str; 6]| {
        let [id, agent, tool, calls] = [id, agent, tool, calls].map(|text| line(text, 100));
        format!("{id:12}  {status:9}  {uses:>6}  {agent:16}  {tool:20}  {calls}\n")
    };
    let rows =
        recipes.iter().map(|RecipeInfo { id, agent, tool, calls, trusted, uses, .. }| {
            let status = if *trusted { "trusted" } else { "candidate" };
            let calls = if calls.is_empty() { "-".into() } else { calls.join(", ") };
            row([id, status, &uses.to_string(), agent, tool, &calls])
        });
    [row(["RECIPE", "STATUS", "USED", "AGENT", "TOOL TO MEND", "CALLS"])]
        .into_iter()
        .chain(rows)
        .collect()
}
