//! What is known about a tool without its code: what a model is told, and how calls are treated.

use std::fmt::{self, Write};
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use serde_json::Value;

use super::provider_tool::ProviderTool;
use super::wire::WireCache;

/// What a model is told about a tool.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ToolSpec {
    /// The name that calls use.
    pub name: String,
    /// What the tool does.
    pub description: String,
    /// The JSON Schema of its arguments.
    pub input_schema: Value,
    /// The JSON Schema of its result, where the type has one.
    pub output_schema: Option<Value>,
    /// A one-line reminder, for the system prompt.
    pub snippet: Option<String>,
    /// Advice on using it, for the system prompt.
    pub guidelines: Vec<String>,
    /// Is set if the model's provider runs it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub provider_tool: Option<ProviderTool>,
    /// Is set in a request whose messages have the search that [found](crate::ToolResult::found_tools)
    /// it. A provider may load it there, so that the cache before that holds.
    #[serde(skip)]
    pub loads_late: bool,
}

impl ToolSpec {
    /// The name of the tool that finds [deferred](crate::ToolSet::deferred) ones.
    pub const SEARCH: &str = "search_tools";

    /// A spec with no output schema and no guidance.
    pub fn new(name: String, description: String, input_schema: Value) -> Self {
        let (output_schema, snippet, guidelines) = Default::default();
        Self {
            name,
            description,
            input_schema,
            output_schema,
            snippet,
            guidelines,
            provider_tool: None,
            loads_late: false,
        }
    }
}

/// How the pipeline treats a tool's calls.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Policy {
    /// It changes nothing, so it may be repeated and needs no approval in a fallback.
    pub read_only: bool,
    /// Running a call twice has the effect of running it once.
    pub idempotent: bool,
    /// No other call of the same turn runs beside it.
    pub alone: bool,
    /// Every call needs approval.
    pub approval: bool,
    /// When a model calls it, its result is the answer.
    pub ends_run: bool,
    /// The longest that one call may take.
    pub timeout: Option<Duration>,
    /// How often a failed call is tried again.
    pub retries: u32,
    /// The wait before the first of those tries. It doubles with each.
    pub backoff: Duration,
    /// It is a general tool, such as a shell, that a [`Delegate`](crate::Delegate) has of its own.
    pub built_in: bool,
    /// It steers the run itself and has no effect for guards to judge.
    pub(crate) internal: bool,
    /// Its work is an agent whose own steps are journaled, so a resume may enter it again.
    pub resumable: bool,
    /// Some of its calls need approval.
    pub(crate) conditional: bool,
}

impl Policy {
    /// Whether a call may start before the model has finished its reply.
    pub(crate) fn starts_early(self) -> bool {
        self.read_only && !(self.alone || self.approval || self.conditional || self.internal)
    }
}

/// The tools that a [`Request`](crate::Request) offers. A clone shares them, and their encodings.
#[derive(Clone, Default)]
pub struct ToolSpecs(Arc<(Vec<Arc<ToolSpec>>, WireCache)>);

impl ToolSpecs {
    /// The specs, in order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &ToolSpec> + Clone {
        self.0.0.iter().map(Arc::as_ref)
    }

    /// The spec of this name.
    pub fn get(&self, name: &str) -> Option<&ToolSpec> {
        self.iter().find(|spec| spec.name == name)
    }

    /// The tools' names, in order.
    pub fn names(&self) -> Vec<&str> {
        self.iter().map(|spec| &*spec.name).collect()
    }

    /// How many tools there are.
    pub fn len(&self) -> usize {
        self.0.0.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.0.0.is_empty()
    }

    /// The text that ends the system prompt: all snippets, then all guidelines.
    pub fn guidance(&self) -> String {
        let (mut snippets, mut guidelines) = (String::new(), String::new());
        for ToolSpec { name, snippet, guidelines: own, .. } in self.iter() {
            if let Some(snippet) = snippet {
                let _ = write!(snippets, "\n- {name}: {snippet}");
            }
            if !own.is_empty() {
                let _ = write!(guidelines, "\n### {name}\n- {}", own.join("\n- "));
            }
        }
        let under =
            |heading, body: String| if body.is_empty() { body } else { format!("{heading}{body}") };
        let sections = under("\n## Snippets", snippets) + &under("\n## Guidelines", guidelines);
        under("# Tool guidance", sections)
    }

    /// Where a provider keeps this set's encoding.
    pub fn wire(&self) -> &WireCache {
        &self.0.1
    }

    pub(crate) fn filtered(&self, mut keep: impl FnMut(&str) -> bool) -> Self {
        let kept: Self = self.0.0.iter().filter(|spec| keep(&spec.name)).cloned().collect();
        if kept.len() == self.len() { self.clone() } else { kept }
    }

    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl<S: Into<Arc<ToolSpec>>> FromIterator<S> for ToolSpecs {
    fn from_iter<I: IntoIterator<Item = S>>(specs: I) -> Self {
        Self(Arc::new((specs.into_iter().map(Into::into).collect(), WireCache::default())))
    }
}

impl fmt::Debug for ToolSpecs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.names().fmt(f)
    }
}
