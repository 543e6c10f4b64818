//! What all of a server's clients share.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use amphi_core::{Result, Tool, ToolSet};
use amphi_toolbox::FilesRead;
use rmcp::model::{ElicitResult, ServerConfig, Tool as Listed, ToolAnnotations};
use serde_json::{Value, json};
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use super::caller::Dispatch;
use super::prompt::Prompt;
use super::resource::{Arguments, Changes, Resource, Template};
use super::running::Running;
use super::shelf::Shelf;
use crate::{identity, misconfigured};

/// The argument in which a client without a session names its record of files read.
pub const FILES_HANDLE: &str = "files_read";

#[derive(Clone)]
pub struct Offer {
    pub name: String,
    pub instructions: Option<String>,
    pub tools: ToolSet,
    pub dispatch: Arc<Dispatch>,
    pub resources: Vec<Resource>,
    pub prompts: Vec<Prompt>,
    pub changes: Changes,
    pub may_ask: bool,
    /// Whether `dispatch` uses the caller's record.
    pub keeps_files_read: bool,
}

impl Offer {
    pub fn new(tools: ToolSet, dispatch: Arc<Dispatch>) -> Self {
        let (instructions, resources, prompts, may_ask, keeps_files_read) = Default::default();
        let (name, changes) = ("amphi".into(), Changes::new());
        Self {
            name,
            instructions,
            tools,
            dispatch,
            resources,
            prompts,
            changes,
            may_ask,
            keeps_files_read,
        }
    }
}

pub struct Catalogue {
    pub offer: Offer,
    pub info: ServerConfig,
    pub stop: CancellationToken,
    pub records: Shelf<FilesRead>,
    /// The calls that wait for their client to come back with an answer.
    pub waiting: Shelf<(Running, oneshot::Sender<ElicitResult>)>,
    tools: Vec<Listed>,
    positions: HashMap<String, usize>,
    templates: Vec<Template>,
}

impl Catalogue {
    pub fn new(offer: Offer) -> Result<Arc<Self>> {
        distinct("tools", offer.tools.names())?;
        distinct("resources", offer.resources.iter().map(|it| &*it.uri))?;
        distinct("prompts", offer.prompts.iter().map(|it| &*it.listed.name))?;
        let mut offers = json!({"tools": {}});
        if !offer.resources.is_empty() {
            offers["resources"] = json!({"subscribe": true});
        }
        if !offer.prompts.is_empty() {
            offers["prompts"] = json!({});
        }
        let mut info = ServerConfig::new(serde_json::from_value(offers)?)
            .with_server_info(identity(&offer.name));
        let instructions = offer.instructions.clone().unwrap_or_else(|| offer.tools.guidance());
        info.instructions = Some(instructions).filter(|text| !text.is_empty());
        let tools = offer.tools.iter().map(describe).collect();
        let positions = offer.tools.iter().map(|tool| tool.name().to_owned()).zip(0..).collect();
        let templates =
            offer.resources.iter().map(|it| Template::new(&it.uri)).collect::<Result<_>>()?;
        let (stop, records, waiting) = Default::default();
        Ok(Arc::new(Self { offer, info, stop, records, waiting, tools, positions, templates }))
    }

    pub fn tool(&self, name: &str) -> Option<&Listed> {
        self.tools.get(*self.positions.get(name)?)
    }

    /// With `has_handles`, the file tools take the handle of their client's record.
    pub fn tools(&self, has_handles: bool) -> Vec<Listed> {
        let mut tools = self.tools.clone();
        for tool in tools.iter_mut().filter(|tool| has_handles && self.is_file_tool(&tool.name)) {
            let about =
                "The handle that an earlier result gave you. Only with it do your reads count.";
            let schema = Arc::make_mut(&mut tool.input_schema);
            if let Some(Value::Object(properties)) = schema.get_mut("properties") {
                properties
                    .insert(FILES_HANDLE.into(), json!({"type": "string", "description": about}));
            }
        }
        tools
    }

    pub fn is_file_tool(&self, name: &str) -> bool {
        self.offer.keeps_files_read
            && ["read_file", "write_file", "edit_file"].contains(&name)
            && self.offer.tools.get(name).is_some_and(|tool| tool.policy().built_in)
    }

    pub fn resources(&self, are_fixed: bool) -> impl Iterator<Item = &Resource> {
        self.with_templates(are_fixed).map(|(resource, _)| resource)
    }

    /// A fixed URI goes before a template that it matches.
    pub fn resource(&self, uri: &str) -> Option<(&Resource, Arguments)> {
        let mut all = self.with_templates(true).chain(self.with_templates(false));
        all.find_map(|(resource, template)| Some((resource, template.values(uri)?)))
    }

    fn with_templates(&self, are_fixed: bool) -> impl Iterator<Item = (&Resource, &Template)> {
        let all = self.offer.resources.iter().zip(&self.templates);
        all.filter(move |(_, template)| template.is_fixed() == are_fixed)
    }
}

fn distinct<'a>(kind: &str, names: impl IntoIterator<Item = &'a str>) -> Result<()> {
    let mut seen = HashSet::new();
    let repeated = names.into_iter().find(|name| !seen.insert(*name));
    repeated.map_or(Ok(()), |name| Err(misconfigured(format!("two {kind} are named `{name}`"))))
}

fn describe(tool: &Tool) -> Listed {
    let (spec, policy) = (tool.spec(), tool.policy());
    let input = spec.input_schema.as_object().cloned().unwrap_or_default();
    let mut listed = Listed::new(spec.name.clone(), spec.description.clone(), input);
    // Text would only be sent twice, and a schema that allows anything says nothing.
    let is_structured = |schema: &&Value| schema["type"] != "string" && schema["type"] != "null";
    let output = spec.output_schema.as_ref().filter(is_structured).and_then(Value::as_object);
    listed.output_schema = output.filter(|schema| !schema.is_empty()).cloned().map(Arc::new);
    let hints = ToolAnnotations::new().read_only(policy.read_only);
    listed.annotations = Some(hints.idempotent(policy.read_only || policy.idempotent));
    listed
}
