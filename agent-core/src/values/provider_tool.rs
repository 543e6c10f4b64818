//! Tools that a provider runs by itself.

use serde::{Deserialize, Serialize};

/// A tool that the provider runs while its model replies. Add it with
/// [`Agent::tools`](crate::Agent::tools). Its calls pass no hook, guard or approval.
///
/// ```
/// # use amphi_core::{Agent, ProviderTool, testing::ScriptedModel};
/// let search = ProviderTool::web_search().allowed_domains(["docs.rs"]);
/// let agent = Agent::new(ScriptedModel::default()).tools(search).tools(ProviderTool::code_execution());
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct ProviderTool {
    /// What it does.
    pub kind: ProviderToolKind,
    /// The only domains that it may reach. An empty list allows all.
    pub allowed_domains: Vec<String>,
    /// How often one request may use it.
    pub max_uses: Option<u32>,
}

/// What a [`ProviderTool`] does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ProviderToolKind {
    /// Searches the web.
    WebSearch,
    /// Reads a page.
    WebFetch,
    /// Runs code in the provider's sandbox.
    CodeExecution,
}

impl ProviderToolKind {
    /// The tool's name, in a think unit's `tools` or in a contract.
    pub fn name(self) -> &'static str {
        match self {
            Self::WebSearch => "web_search",
            Self::WebFetch => "web_fetch",
            Self::CodeExecution => "code_execution",
        }
    }
}

impl ProviderTool {
    fn new(kind: ProviderToolKind) -> Self {
        Self { kind, allowed_domains: Vec::new(), max_uses: None }
    }

    /// Lets the model search the web.
    pub fn web_search() -> Self {
        Self::new(ProviderToolKind::WebSearch)
    }

    /// Lets the model read pages.
    pub fn web_fetch() -> Self {
        Self::new(ProviderToolKind::WebFetch)
    }

    /// Lets the model run code in the provider's sandbox.
    pub fn code_execution() -> Self {
        Self::new(ProviderToolKind::CodeExecution)
    }

    /// Keeps it to these domains. A provider that cannot do so is not asked at all.
    pub fn allowed_domains<S: Into<String>>(self, domains: impl IntoIterator<Item = S>) -> Self {
        Self { allowed_domains: domains.into_iter().map(Into::into).collect(), ..self }
    }

    /// Limits its uses in one request. A provider that cannot do so is not asked at all.
    pub fn max_uses(self, uses: u32) -> Self {
        Self { max_uses: Some(uses), ..self }
    }

    /// Whether it only reads.
    pub fn is_read_only(&self) -> bool {
        self.kind != ProviderToolKind::CodeExecution
    }
}
