//! Deferred tools, and `search_tools`, which finds them.

use std::fmt::Write;
use std::sync::Arc;

use serde_json::{Value, json};
use tokio::sync::Mutex;

use super::tool::Tool;
use super::tool_context::ToolContext;
use super::tool_index::ToolIndex;
use super::tool_set::ToolSet;
use crate::values::platform::run_blocking;
use crate::values::{Embedder, Error, ErrorKind, Result, ToolOutput, ToolSpec, clip};

const USUAL_LIMIT: usize = 5;
const MOST_MATCHES: usize = 50;
/// Runs can see different tools, and each choice of them has its own index.
const MOST_INDEXES: usize = 8;

const ABOUT: &str = "Find more tools. You have others than those listed, and can call one once a \
    search has named it. Search before you say that you cannot do something.";

impl ToolSet {
    /// The same tools, kept out of requests until the model finds them with `search_tools`, which
    /// ranks them by keywords. A workflow calls them as any other. A [changing](Self::changing) set
    /// stays one.
    ///
    /// ```
    /// # extern crate amphi_core as amphi; use amphi::prelude::*;
    /// /// Say hello.
    /// #[tool]
    /// fn greet(name: &str) -> String { format!("Hello, {name}.") }
    ///
    /// # let model = amphi::testing::ScriptedModel::default();
    /// let agent = Agent::new(model).tools(tools![greet].deferred());
    /// ```
    pub fn deferred(self) -> Self {
        self.defer(Deferral::default())
    }

    /// Like [`deferred`](Self::deferred), and ranked by meaning too, with all the agent's other
    /// deferred tools. The embedder and its clones embed each tool once, at the first search.
    pub fn deferred_with(self, embedder: impl Into<Embedder>) -> Self {
        self.defer(Deferral { embedder: Some(embedder.into()), ..Deferral::default() })
    }

    fn defer(self, deferral: Deferral) -> Self {
        let deferral = Arc::new(deferral);
        self.map_always(Arc::new(move |tool: Tool| {
            // The provider's own tools have no definition to save.
            let stays = tool.spec().provider_tool.is_some()
                || tool.policy().internal
                || (tool.is_deferred() && deferral.embedder.is_none());
            if stays { tool } else { tool.with_deferral(Some(deferral.clone())) }
        }))
    }
}

/// What the tools of one deferred set share.
#[derive(Default)]
struct Deferral {
    embedder: Option<Embedder>,
    /// The latest first.
    indexes: Mutex<Vec<Arc<ToolIndex>>>,
}

impl Deferral {
    async fn index(&self, tools: &ToolSet) -> Result<Arc<ToolIndex>> {
        let specs: Vec<_> = tools.iter().map(|tool| tool.shared_spec().clone()).collect();
        let fits = |index: &Arc<ToolIndex>| {
            index.specs.len() == specs.len()
                && index.specs.iter().zip(&specs).all(|(a, b)| Arc::ptr_eq(a, b) || a == b)
        };
        let indexes = &mut *self.indexes.lock().await;
        let index = match indexes.iter().position(fits) {
            Some(position) => indexes.remove(position),
            // Thousands of tools would hold up other runs.
            None => Arc::new(run_blocking(|| Ok(ToolIndex::new(specs))).await?),
        };
        indexes.truncate(MOST_INDEXES - 1);
        indexes.insert(0, index.clone());
        Ok(index)
    }
}

/// The tool that searches among the deferred ones of `tools`.
pub(crate) fn search_tool(tools: &ToolSet) -> Tool {
    let describe = || {
        let properties = json!({
            "query": {"type": "string", "description": "A few words for what the tool does, or its name."},
            "limit": {"type": "integer", "description": "The most tools to find. The default is 5."},
        });
        let schema = json!({"type": "object", "properties": properties, "required": ["query"]});
        ToolSpec::new(ToolSpec::SEARCH.into(), ABOUT.into(), schema)
    };
    let tools = tools.clone();
    let work = move |arguments, cx| Box::pin(search(tools.clone(), arguments, cx)) as _;
    Tool::internal(ToolSpec::SEARCH.into(), describe, work).built_in()
}

async fn search(tools: ToolSet, arguments: Value, cx: ToolContext) -> Result<ToolOutput> {
    let query = arguments["query"].as_str().unwrap_or_default();
    if query.trim().is_empty() {
        let why = "`query` is empty: say in a few words what the tool should do";
        return Err(Error::new(ErrorKind::InvalidArguments, why));
    }
    let limit = arguments["limit"].as_f64().filter(|limit| *limit >= 1.0);
    let limit = limit.map_or(USUAL_LIMIT, |limit| MOST_MATCHES.min(limit as usize));
    let tools = tools.filtered(Tool::is_deferred);
    let deferrals = || tools.iter().filter_map(Tool::deferral::<Deferral>);
    let Some(first) = deferrals().next() else { return Ok(listing(&[]).into()) };
    let index = first.index(&tools).await?;
    let similar = match deferrals().find_map(|deferral| deferral.embedder.as_ref()) {
        Some(embedder) => index.similar(cx.scope(), embedder, query).await,
        None => Ok(Vec::new()),
    };
    let mut text = listing(&index.rank(query, similar.as_deref().unwrap_or_default(), limit));
    // An embedder's outage must not take the tools away.
    if let Err(error) = similar {
        let why = clip(error.message(), 300).replace('`', "'");
        let _ = write!(text, "\nOnly keywords were matched, since the embedder failed: {why}");
    }
    Ok(text.into())
}

/// Sessions store it, and `ToolResult::found_tools` reads it back.
fn listing(names: &[&str]) -> String {
    match names {
        [] => "No tool matches. Try other words.".into(),
        _ => format!("You can now call `{}`.", names.join("`, `")),
    }
}
