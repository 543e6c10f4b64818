//! LLM tools and agents, checked by the compiler.
//!
//! - [`#[tool]`](macro@tool) makes a documented function into a tool with a JSON Schema.
//! - [`Agent`] runs a model with tools; await a run for its [`Outcome`], or stream its [`Event`]s.
//! - [`#[agent]`](macro@agent) makes an impl into a workflow, an agent, or a workflow that falls
//!   back to an agent.
//!
//! ```
//! use amphi::prelude::*;
//! use amphi::serde_json::json;
//! use amphi::testing::{Reply, ScriptedModel};
//!
//! /// Add two integers.
//! #[tool]
//! fn add(left: i64, right: i64) -> i64 {
//!     left + right
//! }
//!
//! # #[tokio::main] async fn main() -> amphi::Result<()> {
//! let model = ScriptedModel::new([Reply::call("add", json!({"left": 2, "right": 3})), Reply::text("5")]);
//! let outcome = Agent::new(model).tools(tools![add]).run("What is 2 + 3?").await?;
//! assert_eq!(outcome.output, "5");
//! # Ok(()) }
//! ```
//!
//! The manual is in the `docs` folder of this package.
//!
#![doc = include_str!("../docs/features.md")]
#![cfg_attr(docsrs, feature(doc_cfg))]

pub use amphi_core::*;
#[cfg(feature = "providers")]
pub use amphi_providers::*;
// The glob has it too. It is named so that the documentation shows the feature that it needs.
#[cfg(feature = "prices")]
#[doc(inline)]
pub use amphi_providers::PriceTable;

#[cfg(feature = "bounds")]
#[doc(inline)]
pub use amphi_bounds as bounds;
#[cfg(feature = "eval")]
#[doc(inline)]
pub use amphi_eval as eval;
#[cfg(feature = "mcp")]
#[doc(inline)]
pub use amphi_mcp as mcp;
#[cfg(feature = "postgres")]
#[doc(inline)]
pub use amphi_postgres as postgres;
#[cfg(feature = "recipes")]
#[doc(inline)]
pub use amphi_recipes as recipes;
#[cfg(feature = "restate")]
#[doc(inline)]
pub use amphi_restate as restate;
#[cfg(feature = "search")]
#[doc(inline)]
pub use amphi_search as search;
#[cfg(feature = "serve")]
#[doc(inline)]
pub use amphi_serve as serve;
#[cfg(feature = "sqlite")]
#[doc(inline)]
pub use amphi_sqlite as sqlite;
#[cfg(feature = "journal")]
#[doc(inline)]
pub use amphi_store as store;
#[cfg(feature = "journal")]
#[doc(no_inline)]
pub use amphi_store::MemoryJournal;
#[cfg(feature = "toolbox")]
#[doc(inline)]
pub use amphi_toolbox as toolbox;
#[cfg(feature = "trace")]
#[doc(inline)]
pub use amphi_trace as trace;
#[cfg(feature = "worker")]
#[doc(inline)]
pub use amphi_worker as worker;

/// Compiles the Rust in the README and the manual.
#[cfg(doctest)]
mod manual {
    macro_rules! pages {
        ($($(#[$when:meta])* $name:ident: $path:literal,)*) => {$(
            $(#[$when])*
            #[doc = include_str!($path)]
            mod $name {}
        )*};
    }

    pages! {
        readme: "../README.md",
        tools: "../docs/tools.md",
        tool_search: "../docs/tool-search.md",
        results: "../docs/results.md",
        runs: "../docs/runs.md",
        events: "../docs/events.md",
        from_rig: "../docs/from-rig.md",
        agents: "../docs/agents.md",
        recovery: "../docs/recovery.md",
        workflows: "../docs/workflows.md",
        hooks: "../docs/hooks.md",
        guardrails: "../docs/guardrails.md",
        handoffs: "../docs/handoffs.md",
        approvals: "../docs/approvals.md",
        sessions: "../docs/sessions.md",
        testing: "../docs/testing.md",
        providers: "../docs/providers.md",
        models: "../docs/models.md",
        clouds: "../docs/clouds.md",
        own_provider: "../docs/own-provider.md",
        fallback: "../docs/fallback.md",
        cost: "../docs/cost.md",
        embeddings: "../docs/embeddings.md",
        files: "../docs/files.md",
        provider_tools: "../docs/provider-tools.md",
        replay: "../docs/replay.md",
        #[cfg(feature = "bounds")]
        bounds: "../docs/bounds.md",
        #[cfg(feature = "eval")]
        evaluation: "../docs/evaluation.md",
        #[cfg(feature = "recipes")]
        recipes: "../docs/recipes.md",
        #[cfg(all(feature = "postgres", feature = "providers", feature = "search", feature = "sqlite"))]
        search: "../docs/search.md",
        #[cfg(all(feature = "providers", feature = "search", feature = "sqlite"))]
        memory: "../docs/memory.md",
        #[cfg(feature = "toolbox")]
        toolbox: "../docs/toolbox.md",
        #[cfg(feature = "mcp")]
        mcp: "../docs/mcp.md",
        #[cfg(feature = "mcp")]
        delegation: "../docs/delegation.md",
        #[cfg(feature = "sqlite")]
        durability: "../docs/durability.md",
        #[cfg(feature = "sqlite")]
        workers: "../docs/workers.md",
        #[cfg(feature = "postgres")]
        postgres: "../docs/postgres.md",
        #[cfg(feature = "restate")]
        restate: "../docs/restate.md",
        #[cfg(feature = "trace")]
        tracing: "../docs/tracing.md",
        #[cfg(all(feature = "serve", feature = "sqlite"))]
        serving: "../docs/serving.md",
        #[cfg(all(feature = "serve", feature = "sqlite"))]
        tenants: "../docs/tenants.md",
        #[cfg(feature = "journal")]
        own_store: "../docs/own-store.md",
        cli: "../docs/cli.md",
    }
}
