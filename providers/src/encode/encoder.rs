//! Putting a request's pieces together, and writing none of them twice.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, PoisonError};

use amphi_core::provider::WireKey;
use amphi_core::{Effort, Message, Request, Result, Role, ToolChoice};
use bytes::Bytes;
use serde_json::Value;

use super::adapter::{Adapter, Layout};
use super::blocks::Blocks;
use super::body::Body;
use super::history::Turn;
use super::options::{Options, Sampling, StructuredOutput};
use super::plan::{self, Plan, described};
use super::schema::InOrder;
use crate::decode::{Reader, Reply};
use crate::error::misconfigured;
use crate::json::{write, write_item};

/// How many encodings of its settings a model keeps.
const MOST_TAILS: usize = 16;

/// All that the settings of one model's requests vary with.
type TailKey = (Option<Effort>, ToolChoice, Option<Bytes>, bool, Sampling);

pub(crate) struct Encoder {
    pub adapter: Box<dyn Adapter>,
    issuer: Arc<str>,
    /// All that the encoding of a message or a tool depends on.
    scope: String,
    key: WireKey,
    layout: Layout,
    structured_output: Option<StructuredOutput>,
    sampling: Sampling,
    extra_fields: Value,
    extra_tools: Bytes,
    tails: Mutex<Vec<(TailKey, Bytes)>>,
    blocks: Arc<Blocks>,
}

impl Encoder {
    pub fn new(
        adapter: Box<dyn Adapter>,
        issuer: String,
        options: &Options,
        mut extra_fields: Value,
    ) -> Result<Self> {
        let layout = adapter.layout();
        let extra = extra_fields.as_object_mut();
        let extra = extra.ok_or_else(|| misconfigured("`extra_body` takes a JSON object"))?;
        let mut owned =
            layout.system.into_iter().chain([layout.messages]).filter_map(|f| f.split('"').nth(1));
        if let Some(name) = owned.find(|name| extra.contains_key(*name)) {
            return Err(misconfigured(format!("`extra_body` cannot replace `{name}`")));
        }
        let mut extra_tools = Vec::new();
        match extra.remove("tools") {
            Some(Value::Array(tools)) => {
                tools.iter().try_for_each(|t| write_item(&mut extra_tools, t))?
            }
            Some(_) => return Err(misconfigured("`tools` in `extra_body` must be a list")),
            None => {}
        }
        let Options { model, is_own, cache, .. } = options;
        let scope = format!("{issuer} {model} {is_own} {cache}");
        Ok(Self {
            key: WireKey::new(&scope),
            scope,
            adapter,
            issuer: issuer.into(),
            layout,
            structured_output: options.structured_output,
            sampling: options.sampling.checked()?,
            extra_fields,
            extra_tools: extra_tools.into(),
            tails: Mutex::default(),
            blocks: Arc::default(),
        })
    }

    /// The body, and the name of the response tool if it has one.
    pub fn encode(&self, request: &Request) -> Result<(Body, Option<String>)> {
        let abilities = self.adapter.abilities(request, &self.issuer)?;
        let plan =
            Plan::new(request, abilities, self.structured_output, self.sampling.under(request)?)?;
        let mut body = Body::new(request.messages.len().min(64) + 8, self.blocks.clone());
        body.text("{");
        self.tools(request, &plan, &mut body)?;

        let system = plan.system(request)?;
        let system = system.map(|system| self.message(&system, None)).transpose()?;
        if let (Some(field), Some(system)) = (self.layout.system, &system) {
            body.text(field);
            body.push(system.clone());
            body.text(",");
        }
        body.text(self.layout.messages);
        if let (None, Some(system)) = (self.layout.system, system) {
            body.items(system);
        }
        self.history(request.messages.iter().chain(&plan.reminder), &mut body)?;
        body.push(self.tail(&plan)?);
        Ok((body, plan.answer_tool.map(|(name, _)| name)))
    }

    /// A reader for the reply to a request that [`encode`](Self::encode) made.
    pub fn reader(&self, content_type: &str, answer_tool: Option<String>) -> Reader {
        Reader::new(
            content_type,
            self.adapter.decoder(),
            Reply::new(self.issuer.clone(), answer_tool),
        )
    }

    fn tools(&self, request: &Request, plan: &Plan<'_>, body: &mut Body) -> Result<()> {
        let tool = |out: &mut Vec<u8>, name: &str, description: &str, schema: &Value| {
            write_item(out, &InOrder(&self.adapter.tool(name, description, schema)))
        };
        let ([open, close], tools) = (self.layout.tools, request.tools());
        // Gemini nests functions in an entry of the list, and the extra tools stand beside that.
        let (close_functions, close) = close.split_at(close.len() - "],".len());
        if plan.has_tools {
            body.text(open);
            if plan.offers_tools {
                body.items(tools.wire().get_or_encode(self.key, |out| {
                    let mut specs = tools.iter();
                    specs.try_for_each(|spec| {
                        tool(out, &spec.name, &spec.description, &spec.input_schema)
                    })
                })?);
            }
            if let Some((name, format)) = &plan.answer_tool {
                let key = WireKey::new((&self.scope, name));
                let encode = |out: &mut _| tool(out, name, plan::ANSWER_TOOL, format.schema());
                body.items(format.wire().get_or_encode(key, encode)?);
            }
            body.text(close_functions);
        } else if self.extra_tools.is_empty() {
            return Ok(());
        } else {
            body.text(Layout::USUAL.tools[0]);
        }
        body.items(self.extra_tools.clone());
        body.text(close);
        Ok(())
    }

    fn history<'a>(
        &self,
        messages: impl Iterator<Item = &'a Message>,
        body: &mut Body,
    ) -> Result<()> {
        let mut ids = HashSet::with_capacity(messages.size_hint().0 / 2);
        let (mut repeats_at, mut results) = (None, None);
        for (position, message) in messages.enumerate() {
            if message.role() != Role::Tool {
                let repeats = message.tool_calls().filter(|call| !ids.insert(&call.id)).count();
                repeats_at = (repeats > 0).then_some(position);
            }
            if let (Some(results), Role::User) = (results, message.role()) {
                let mut between = Vec::new();
                self.adapter.after_results(results, &mut between)?;
                body.items(between.into());
            }
            results = (message.role() == Role::Tool).then_some(message);
            if message.role() == Role::System {
                // One that was pushed into the list by hand: not every format has a place for it.
                body.items(self.message(&Message::user(message.text()), None)?);
            } else {
                body.items(self.message(message, repeats_at)?);
            }
        }
        Ok(())
    }

    fn key_at(&self, repeats_at: Option<usize>) -> WireKey {
        repeats_at.map_or(self.key, |position| WireKey::new((&self.scope, position)))
    }

    fn message(&self, message: &Message, repeats_at: Option<usize>) -> Result<Bytes> {
        let turn = Turn { message, issuer: &self.issuer, repeats_at };
        message.wire().get_or_encode(self.key_at(repeats_at), |out| self.adapter.message(turn, out))
    }

    /// The end of the list of messages, and the settings. They come last so that a change of them
    /// leaves the start of the request as it was.
    fn tail(&self, plan: &Plan<'_>) -> Result<Bytes> {
        let format = plan.format.map(described).transpose()?;
        let key = (plan.effort, plan.choice.clone(), format, plan.has_tools, plan.sampling);
        let mut tails = self.tails.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, tail)) = tails.iter().find(|(known, _)| *known == key) {
            return Ok(tail.clone());
        }
        let mut settings = self.adapter.settings(plan);
        drop_unset(&mut settings);
        json_patch::merge(&mut settings, &self.extra_fields);
        let mut tail = b"]".to_vec();
        write(&mut tail, &InOrder(&settings))?;
        // The body's object is open already, so the settings' opening brace must go.
        let has_fields = tail != b"]{}";
        tail.splice(1..2, has_fields.then_some(b','));
        let tail = Bytes::from(tail);
        tails.truncate(MOST_TAILS - 1);
        tails.insert(0, (key, tail.clone()));
        Ok(tail)
    }
}

/// Removes the `null` settings, and groups of settings with nothing else in them.
fn drop_unset(settings: &mut Value) {
    let Some(fields) = settings.as_object_mut() else { return };
    fields.retain(|_, value| {
        // Deeper values, and a schema, are not settings.
        if let Some(group) = value.as_object_mut().filter(|group| !group.contains_key("properties"))
        {
            group.retain(|_, value| !value.is_null());
            return !group.is_empty();
        }
        !value.is_null()
    });
}
