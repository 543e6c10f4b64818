//! From a server's list to an agent's tools.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use amphi_core::text::printable;
use amphi_core::{Result, Tool, ToolContext, ToolSet};
use serde_json::Value;

use super::link::Link;
use super::{call, names, schema};
use crate::misconfigured;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Clone, Debug, Default)]
pub struct Selection {
    pub only: Option<BTreeSet<String>>,
    pub except: BTreeSet<String>,
    pub forgives_exceptions: bool,
    pub prefix: String,
    pub is_trusted: bool,
    pub timeout: Option<Duration>,
    pub changes: Vec<Change>,
}

#[derive(Clone)]
pub struct Change(pub Arc<dyn Fn(Tool) -> Tool + Send + Sync>);

impl fmt::Debug for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Change")
    }
}

#[derive(Default)]
pub struct Listing {
    pub tools: ToolSet,
    /// The server's name for each tool that cannot be used, and why.
    pub skipped: Vec<(String, String)>,
}

impl Selection {
    /// Fails unless the tools that were picked by name are there. A misspelt exception would leave
    /// in the very tool that was meant to go.
    pub fn verify(&self, listed: &[Value], listing: &Listing) -> Result<()> {
        let known: BTreeSet<_> = listed.iter().map(name_of).collect();
        let exceptions = self.except.iter().filter(|_| !self.forgives_exceptions);
        let mut named = self.only.iter().flatten().chain(exceptions);
        if let Some(name) = named.find(|name| !known.contains(name.as_str())) {
            return Err(misconfigured(format!("it has no tool `{name}`; its tools are {known:?}")));
        }
        match listing.skipped.first().filter(|_| self.only.is_some()) {
            Some((name, why)) => Err(misconfigured(format!("`{name}` cannot be used ({why})"))),
            None => Ok(()),
        }
    }

    pub fn apply(&self, listed: &[Value], link: &Arc<Link>) -> Listing {
        let is_picked = |tool: &&Value| {
            let name = name_of(tool);
            self.only.as_ref().is_none_or(|only| only.contains(name)) && !self.except.contains(name)
        };
        let picked: Vec<_> = listed.iter().filter(is_picked).collect();
        let wanted: Vec<_> =
            picked.iter().map(|tool| self.prefix.clone() + name_of(tool)).collect();
        let (mut tools, mut taken, mut skipped) = (Vec::new(), BTreeSet::new(), Vec::new());
        for (listed, name) in picked.into_iter().zip(names::portable(&wanted)) {
            let adopted = match name_of(listed) {
                "" => Err(misconfigured("it has no name")),
                _ if !taken.insert(name.clone()) => Err(misconfigured("another tool has its name")),
                _ => self.adopt(listed, &name, link),
            };
            match adopted {
                Ok(tool) => tools.push(tool),
                Err(why) => skipped.push((printable(name_of(listed)), printable(why.message()))),
            }
        }
        Listing { tools: tools.into_iter().collect(), skipped }
    }

    fn adopt(&self, listed: &Value, name: &str, link: &Arc<Link>) -> Result<Tool> {
        let hint = |name| self.is_trusted && listed["annotations"][name] == true;
        let (own_name, read_only) = (Arc::<str>::from(name_of(listed)), hint("readOnlyHint"));
        let texts = ["description", "title", "name"].map(|key| listed[key].as_str());
        let description = texts.into_iter().flatten().find(|text| !text.trim().is_empty());

        let link = link.clone();
        let call = move |arguments, cx: ToolContext| {
            let (link, own_name) = (link.clone(), own_name.clone());
            async move { call::call(&link, &own_name, arguments, read_only, &cx).await }
        };
        let input = schema::mend(&listed["inputSchema"]);
        let mut tool = Tool::new(name, description.unwrap_or(name), input, call)?;
        if let schema @ Value::Object(_) = &listed["outputSchema"] {
            tool = tool.with_spec(|spec| spec.output_schema = Some(schema.clone()));
        }
        if read_only {
            tool = tool.read_only();
        }
        if hint("idempotentHint") {
            tool = tool.idempotent();
        }
        Ok(self.finish(tool))
    }

    pub fn time_limit(&self) -> Duration {
        self.timeout.unwrap_or(DEFAULT_TIMEOUT)
    }

    /// Applies the settings that hold for every tool of the server.
    pub fn finish(&self, tool: Tool) -> Tool {
        self.changes.iter().fold(tool.timeout(self.time_limit()), |tool, change| change.0(tool))
    }
}

fn name_of(tool: &Value) -> &str {
    tool["name"].as_str().unwrap_or_default()
}
