//! An ordered set of tools.

use std::collections::HashMap;
use std::fmt;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use super::tool::Tool;
use crate::values::platform::unless_bare;
use crate::values::{
    BoxFuture, Error, ErrorKind, MaybeSend, MaybeSync, Result, ToolSpec, ToolSpecs, maybe_sync,
};

/// Tools in the order they were registered. A clone shares them, and their encodings.
///
/// ```
/// # extern crate amphi_core as amphi; use amphi::prelude::*;
/// /// Say hello.
/// #[tool]
/// fn greet(name: &str) -> String { format!("Hello, {name}.") }
///
/// assert_eq!(tools![greet].map(Tool::read_only).names(), ["greet"]);
/// ```
#[derive(Clone, Default)]
pub struct ToolSet(Arc<Members>);

type Source = maybe_sync!(Fn() -> BoxFuture<'static, Option<ToolSet>>);
type Change = maybe_sync!(Fn(Tool) -> Tool);

#[derive(Default)]
struct Members {
    tools: Vec<Tool>,
    /// The stretches of `tools` that may change between runs, in order.
    sources: Vec<(Range<usize>, Arc<Source>)>,
    positions: OnceLock<HashMap<String, usize>>,
    verified: OnceLock<Result<()>>,
    has_early_starter: OnceLock<bool>,
    has_deferred: OnceLock<bool>,
    specs: OnceLock<ToolSpecs>,
}

impl ToolSet {
    /// An empty set.
    pub fn new() -> Self {
        Self::default()
    }

    /// These tools, and then `more`.
    pub fn with(self, more: impl IntoTools) -> Self {
        let more = more.into_tools();
        if self.is_empty() && self.0.sources.is_empty() {
            return more;
        }
        let shift = |(at, source): &(Range<usize>, Arc<Source>)| {
            (at.start + self.len()..at.end + self.len(), source.clone())
        };
        let sources =
            self.0.sources.iter().cloned().chain(more.0.sources.iter().map(shift)).collect();
        let tools = self.iter().chain(more.iter()).cloned().collect();
        Self(Arc::new(Members { tools, sources, ..Members::default() }))
    }

    /// These tools, or those that `newer` gives as a run begins. [`map`](Self::map) and
    /// [`filtered`](Self::filtered) give a fixed set, since they could not judge a later tool.
    pub fn changing<F>(&self, newer: impl Fn() -> F + MaybeSend + MaybeSync + 'static) -> Self
    where
        F: Future<Output = Option<Self>> + MaybeSend + 'static,
    {
        let source: Arc<Source> = Arc::new(move || Box::pin(newer()));
        let (tools, sources) = (self.0.tools.clone(), vec![(0..self.len(), source)]);
        Self(Arc::new(Members { tools, sources, ..Members::default() }))
    }

    /// The tools of a run that begins now. A new one cannot take the name of another.
    pub(crate) async fn current(&self) -> Self {
        let mut now = self.clone();
        for (at, source) in self.0.sources.iter().rev() {
            let Some(newer) = source().await else { continue };
            let (before, after) = (&now.0.tools[..at.start], &now.0.tools[at.end..]);
            let is_free =
                |new: &&Tool| before.iter().chain(after).all(|it| it.name() != new.name());
            now = before.iter().chain(newer.iter().filter(is_free)).chain(after).cloned().collect();
        }
        now
    }

    /// The same tools, adding nothing to the system prompt.
    pub fn without_guidance(self) -> Self {
        self.map(|tool| tool.with_spec(|spec| (spec.snippet, spec.guidelines) = (None, Vec::new())))
    }

    /// Each tool as `change` returns it, to set a policy on all of them, say.
    pub fn map(self, change: impl FnMut(Tool) -> Tool) -> Self {
        self.iter().cloned().map(change).collect()
    }

    /// Like [`map`](Self::map), and also for the tools that a [changing](Self::changing) set gets later.
    pub(super) fn map_always(&self, change: Arc<Change>) -> Self {
        let follow = |(at, source): &(Range<usize>, Arc<Source>)| {
            let (source, change) = (source.clone(), change.clone());
            let source: Arc<Source> = Arc::new(move || {
                let (newer, change) = (source(), change.clone());
                Box::pin(async move { Some(newer.await?.map(&*change)) })
            });
            (at.clone(), source)
        };
        let sources = self.0.sources.iter().map(follow).collect();
        let tools = self.iter().cloned().map(&*change).collect();
        Self(Arc::new(Members { tools, sources, ..Members::default() }))
    }

    /// With `new` in the place of the tool of its name, if there is one.
    pub(crate) fn replacing(self, new: Tool) -> Self {
        self.map(|tool| if tool.name() == new.name() { new.clone() } else { tool })
    }

    /// The tools that `keep` picks.
    pub fn filtered(&self, mut keep: impl FnMut(&Tool) -> bool) -> Self {
        let kept: Vec<_> = self.iter().filter(|tool| keep(tool)).cloned().collect();
        if kept.len() == self.len() && self.0.sources.is_empty() {
            self.clone()
        } else {
            kept.into_iter().collect()
        }
    }

    /// The tool of this name.
    pub fn get(&self, name: &str) -> Option<&Tool> {
        self.0.tools.get(*self.positions().get(name)?)
    }

    /// The tools, in order.
    pub fn iter(&self) -> std::slice::Iter<'_, Tool> {
        self.0.tools.iter()
    }

    /// The tools' names, in order.
    pub fn names(&self) -> Vec<&str> {
        self.iter().map(Tool::name).collect()
    }

    /// How many tools there are.
    pub fn len(&self) -> usize {
        self.0.tools.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.0.tools.is_empty()
    }

    /// Each tool's name, description, schemas and guidance, ready to serialise.
    pub fn specs(&self) -> Vec<ToolSpec> {
        self.iter().map(|tool| tool.spec().clone()).collect()
    }

    /// The text that ends the system prompt: all snippets, then all guidelines.
    pub fn guidance(&self) -> String {
        ToolSpecs::from(self).guidance()
    }

    pub(crate) fn has_early_starter(&self) -> bool {
        *self
            .0
            .has_early_starter
            .get_or_init(|| self.iter().any(|tool| tool.policy().starts_early()))
    }

    pub(crate) fn has_deferred(&self) -> bool {
        let any = || self.iter().any(Tool::is_deferred);
        unless_bare(Some(&self.0.has_deferred)).is_some_and(|known| *known.get_or_init(any))
    }

    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// Checks every tool, and that no two share a name.
    pub(crate) fn verify(&self) -> Result<()> {
        let verify = |(position, tool): (usize, &Tool)| {
            if self.positions()[tool.name()] == position {
                return tool.verify();
            }
            Err(Error::new(ErrorKind::Config, format!("two tools are named `{}`", tool.name())))
        };
        self.0.verified.get_or_init(|| self.iter().enumerate().try_for_each(verify)).clone()
    }

    fn positions(&self) -> &HashMap<String, usize> {
        self.0
            .positions
            .get_or_init(|| self.iter().map(|tool| tool.name().into()).zip(0..).collect())
    }
}

impl FromIterator<Tool> for ToolSet {
    fn from_iter<I: IntoIterator<Item = Tool>>(tools: I) -> Self {
        Self(Arc::new(Members { tools: tools.into_iter().collect(), ..Members::default() }))
    }
}

impl From<&ToolSet> for ToolSpecs {
    fn from(tools: &ToolSet) -> Self {
        tools
            .0
            .specs
            .get_or_init(|| tools.iter().map(|tool| tool.shared_spec().clone()).collect())
            .clone()
    }
}

impl From<ToolSet> for ToolSpecs {
    fn from(tools: ToolSet) -> Self {
        Self::from(&tools)
    }
}

impl fmt::Debug for ToolSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.names().fmt(f)
    }
}

/// Something that gives an agent tools.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a set of tools",
    label = "list `#[tool]` functions as `tools![first, second]`",
    note = "a value whose methods are tools needs `#[toolset]` on its impl"
)]
pub trait IntoTools {
    /// The tools, in order.
    fn into_tools(self) -> ToolSet;
}

impl IntoTools for ToolSet {
    fn into_tools(self) -> ToolSet {
        self
    }
}

impl IntoTools for Tool {
    fn into_tools(self) -> ToolSet {
        ToolSet::from_iter([self])
    }
}

impl IntoTools for Vec<Tool> {
    fn into_tools(self) -> ToolSet {
        ToolSet::from_iter(self)
    }
}
