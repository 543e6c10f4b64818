//! From a [`Request`] to a body. An adapter says how each piece is written; this decides what is
//! asked for, puts the pieces together, and writes none of them twice.

mod body;
pub(crate) mod history;
mod plan;
pub(crate) mod schema;

use std::collections::HashSet;
use std::sync::{Arc, Mutex, PoisonError};

use amphi_core::provider::WireKey;
use amphi_core::{Effort, Error, Message, OutputFormat, Request, Result, Role, ToolChoice};
use bytes::Bytes;
use serde_json::Value;

pub(crate) use body::Body;
pub(crate) use history::Turn;
pub use plan::StructuredOutput;
pub(crate) use plan::{Abilities, NativeFormat, Plan};
use schema::InOrder;

use crate::decode::Decoder;
use crate::json::{Write, merge};
use crate::misconfigured;

/// How many encodings of its settings a model keeps.
const MOST_TAILS: usize = 16;

/// What a user has set, as far as an adapter needs it.
#[derive(Clone, Default)]
pub(crate) struct Options {
    pub model: String,
    /// Whether the model is the vendor's own, and not another behind the same protocol.
    pub is_own: bool,
    pub stream: bool,
    pub cache: bool,
    pub temperature: Option<f64>,
    pub max_tokens: Option<u32>,
    pub context_window: Option<u32>,
    pub structured_output: Option<StructuredOutput>,
}

/// The fixed text of a format's requests.
pub(crate) struct Layout {
    /// What opens the list of tools, and what closes it.
    pub tools: [&'static str; 2],
    /// The field of the system prompt, if that is not the first message.
    pub system: Option<&'static str>,
    pub messages: &'static str,
}

impl Layout {
    pub const USUAL: Self =
        Self { tools: [r#""tools":["#, "],"], system: None, messages: r#""messages":["# };
}

/// A wire format.
pub(crate) trait Adapter: Send + Sync {
    /// The endpoint's path, given the base URL's without its last slash.
    fn path(&self, base: &str) -> String;

    /// Headers that every request needs.
    fn headers(&self) -> Vec<(&'static str, &'static str)> {
        Vec::new()
    }

    fn layout(&self) -> Layout {
        Layout::USUAL
    }

    fn abilities(&self, request: &Request, issuer: &str) -> Result<Abilities>;

    fn tool(&self, name: &str, description: &str, schema: &Value) -> Value;

    /// Writes a message as any number of list items, each with a comma before it. Where the system
    /// prompt has a field of its own, it is written as that field's value.
    fn message(&self, turn: Turn<'_>, out: &mut Vec<u8>) -> Result<()>;

    /// List items to put between results and a user's message.
    fn after_results(&self, _results: &Message) -> &'static str {
        ""
    }

    /// Every other field. Those that are `null` are left out.
    fn settings(&self, plan: &Plan<'_>) -> Value;

    fn decoder(&self) -> Box<dyn Decoder>;

    /// Whether this rejection showed a limit of the model, which requests respect from now on.
    fn learns_from(&self, _: &Error) -> bool {
        false
    }
}

/// All that the settings of one model's requests vary with.
type TailKey = (Option<Effort>, ToolChoice, Option<Bytes>, bool);

pub(crate) struct Encoder {
    pub adapter: Box<dyn Adapter>,
    pub issuer: Arc<str>,
    /// All that the encoding of a message or a tool depends on.
    scope: String,
    key: WireKey,
    layout: Layout,
    structured_output: Option<StructuredOutput>,
    extra_fields: Value,
    extra_tools: Bytes,
    tails: Mutex<Vec<(TailKey, Bytes)>>,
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
            Some(Value::Array(tools)) => tools.iter().try_for_each(|t| extra_tools.put(",", t))?,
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
            extra_fields,
            extra_tools: extra_tools.into(),
            tails: Mutex::default(),
        })
    }

    /// The body, and the name of the response tool if it has one.
    pub fn encode(&self, request: &Request) -> Result<(Body, Option<String>)> {
        let abilities = self.adapter.abilities(request, &self.issuer)?;
        let plan = Plan::new(request, abilities, self.structured_output)?;
        let mut body = Body::with_capacity(request.messages.len().min(64) + 8);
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

    fn tools(&self, request: &Request, plan: &Plan<'_>, body: &mut Body) -> Result<()> {
        let write = |out: &mut Vec<u8>, name: &str, description: &str, schema: &Value| {
            out.put(",", &InOrder(&self.adapter.tool(name, description, schema)))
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
                        write(out, &spec.name, &spec.description, &spec.input_schema)
                    })
                })?);
            }
            if let Some((name, format)) = &plan.answer_tool {
                let key = WireKey::new((&self.scope, name));
                let encode = |out: &mut _| write(out, name, plan::ANSWER_TOOL, format.schema());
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
                body.items(Bytes::from_static(self.adapter.after_results(results).as_bytes()));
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
        let key = (plan.effort, plan.choice.clone(), format, plan.has_tools);
        let mut tails = self.tails.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, tail)) = tails.iter().find(|(known, _)| *known == key) {
            return Ok(tail.clone());
        }
        let mut settings = self.adapter.settings(plan);
        drop_unset(&mut settings);
        merge(&mut settings, &self.extra_fields);
        let mut tail = b"]".to_vec();
        for (name, value) in settings.as_object().into_iter().flatten() {
            tail.put(",", name)?;
            tail.put(":", &InOrder(value))?;
        }
        tail.raw("}");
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

/// A format's name and schema, as text for a model to read.
fn described(format: &OutputFormat) -> Result<Bytes> {
    format.wire().get_or_encode(WireKey::new("described"), |out| {
        out.put(&format!("{}: ", format.name()), &InOrder(format.schema()))
    })
}
