//! Putting a request's pieces together, and writing none of them twice.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use amphi_core::provider::{ProviderToolKind, WireKey};
use amphi_core::text::stable_hash;
use amphi_core::{Effort, Error, Message, Request, Result, Role, ToolChoice, ToolSpec};
use bytes::Bytes;
use serde_json::{Value, json};

use super::adapter::{Adapter, Layout, MakeAdapter};
use super::body::Body;
use super::conversation;
use super::history::{NOTHING, Turn};
use super::loading::{LateTools, Loading, late_key};
use super::options::{Options, Sampling};
use super::outside::Outside;
use super::pause::Resumption;
use super::plan::{self, Plan, described};
use super::schema::InOrder;
use crate::decode::{Asked, Reader, Reply};
use crate::error::misconfigured;
use crate::json::{write, write_item};
use crate::profile::{SystemPrompt, lessons};
use crate::property_names::Renames;
use crate::sync::lock;

/// How many encodings of its settings a model keeps.
const MOST_TAILS: usize = 16;

/// All that the settings of one model's requests vary with.
type TailKey = (Option<Effort>, bool, ToolChoice, Option<Bytes>, Sampling, ToolUse);
/// Whether there are functions, the provider's own tools, the container and the continuation.
type ToolUse = (bool, Vec<ProviderToolKind>, [Option<String>; 2]);

/// What a message's encoding depends on, besides the message and the model.
#[derive(Clone, Copy, Default)]
struct Place<'a> {
    repeats_at: Option<usize>,
    /// The tools that load late, for each of its results or calls.
    late: &'a [Vec<&'a ToolSpec>],
}

pub(crate) struct Encoder {
    pub adapter: Box<dyn Adapter>,
    pub options: Options,
    /// `None` if the options bring a format of their own.
    make_adapter: Option<MakeAdapter>,
    issuer: Arc<str>,
    /// A hash of all that the encoding of a message or a tool depends on.
    scope: u64,
    key: WireKey,
    layout: Layout,
    extra_fields: Value,
    extra_tools: Bytes,
    tails: Mutex<Vec<(TailKey, Bytes)>>,
}

impl Encoder {
    pub fn new(
        make_adapter: Option<MakeAdapter>,
        issuer: Arc<str>,
        options: Options,
    ) -> Result<Self> {
        let adapter: Box<dyn Adapter> = match (&options.format, make_adapter) {
            (Some(format), _) => Box::new(Outside(format.clone(), options.clone())),
            (None, Some(make)) => make(options.clone()),
            (None, None) => return Err(misconfigured("the model has no wire format")),
        };
        let (layout, mut extra_fields) = (adapter.layout(), options.extra_body.clone());
        let extra = extra_fields.as_object_mut();
        let extra = extra.ok_or_else(|| misconfigured("`extra_body` takes a JSON object"))?;
        let mut owned =
            layout.system.into_iter().chain([layout.messages]).filter_map(|f| f.split('"').nth(1));
        if let Some(name) = owned.find(|name| extra.contains_key(*name)) {
            return Err(misconfigured(format!("`extra_body` cannot replace `{name}`")));
        }
        extra.values_mut().for_each(|value| drop_nulls_in_lists(value, false));
        let mut extra_tools = Vec::new();
        match extra.remove("tools").unwrap_or_default() {
            Value::Array(tools) => {
                tools.iter().try_for_each(|t| write_item(&mut extra_tools, t))?
            }
            Value::Null => {}
            _ => return Err(misconfigured("`tools` in `extra_body` must be a list")),
        }
        options.sampling.checked()?;
        let Options { model, is_own, cache, profile, .. } = &options;
        let scope = stable_hash(format!("{issuer} {model} {is_own} {cache} {profile}").as_bytes());
        Ok(Self {
            key: WireKey::new(scope),
            scope,
            adapter,
            options,
            make_adapter,
            issuer,
            layout,
            extra_fields,
            extra_tools: extra_tools.into(),
            tails: Mutex::default(),
        })
    }

    /// An encoder for the same model, with more rules in its profile.
    pub fn with_rules(&self, rules: &str) -> Result<Self> {
        let mut options = self.options.clone();
        options.profile.apply(rules)?;
        Self::new(self.make_adapter, self.issuer.clone(), options)
    }

    /// Rules that may cure this refusal of `request`, and the encoder that has them. Rules that
    /// would leave the request as it was are passed over.
    pub fn learn(&self, request: &Request, error: &Error) -> Option<(String, Self)> {
        let (profile, mut refused) = (&self.options.profile, None);
        let body = |encoder: &Self| Some(encoder.encode(request).ok()?.0.to_vec());
        let effort = self.plan(request).ok()?.effort;
        lessons(error, profile, effort).into_iter().find_map(|rules| {
            let encoder = self.with_rules(&rules).ok()?;
            let is_changed =
                body(&encoder)? != *refused.get_or_insert_with(|| body(self)).as_ref()?;
            is_changed.then_some((rules, encoder))
        })
    }

    fn plan<'a>(&self, request: &'a Request) -> Result<Plan<'a>> {
        let format = request.output.as_ref();
        let is_expressible =
            format.map_or(Ok(true), |format| self.adapter.can_express(format, request))?;
        Plan::new(
            request,
            &self.options,
            self.adapter.effort(request, &self.issuer),
            is_expressible,
        )
    }

    /// Whether a server that stays silent on this request is down, and not at work.
    pub fn begins_promptly(&self, request: &Request) -> bool {
        let is_prompt = |plan| self.adapter.begins_promptly(&plan);
        self.options.stream
            && self.options.format.is_none()
            && self.plan(request).is_ok_and(is_prompt)
    }

    /// The body, and what is needed to read its reply.
    pub fn encode(&self, request: &Request) -> Result<(Body, Asked)> {
        if let Some(whole) = self.adapter.whole_body(request)? {
            let mut body = Body::new(1);
            body.push(serde_json::to_vec(&whole)?.into());
            return Ok((body, Asked::new(request, None, false)));
        }
        let mended = self.adapter.mended(request);
        let request = mended.as_ref().unwrap_or(request);
        let (mut plan, mut messages) = (self.plan(request)?, &request.messages[..]);
        match Resumption::of(request, &self.issuer) {
            Resumption::Plain => {}
            Resumption::ByToken(token) => {
                plan.continuation = Some(token);
                messages.split_off_last();
            }
            Resumption::InWords => drop(plan.reminder.get_or_insert(Message::user("Go on."))),
        }
        if plan.runs(ProviderToolKind::CodeExecution) {
            let turns = request.messages.iter().map(|message| Turn::new(message, &self.issuer));
            plan.container = turns
                .flat_map(|turn| turn.own_data())
                .filter_map(|kept| kept["container"].as_str())
                .last();
        }
        let answer_tool = plan.answer_tool.as_ref().map(|(name, _)| name.clone());
        let asked = Asked::new(request, answer_tool, self.has_renames(request, &plan)?);
        let mut body = Body::new(request.messages.len() + 8);
        body.text("{");
        let loading = self.loading(request, &plan);
        self.tools(request, &plan, loading.as_ref(), &mut body)?;

        let mut system = plan.system(request)?;
        let said_by_user = system.take_if(|_| self.options.profile.system == SystemPrompt::User);
        let system = system
            .map(|system| self.message(&system, self.key, Place::default(), &asked))
            .transpose()?;
        if let (Some(field), Some(system)) = (self.layout.system, &system) {
            body.text(field);
            body.push(system.clone());
            body.text(",");
        }
        body.text(self.layout.messages);
        if let (None, Some(system)) = (self.layout.system, system) {
            body.items(system);
        }
        let messages = said_by_user.iter().chain(messages).chain(&plan.reminder);
        self.history(messages, request.messages.len(), loading.as_ref(), &asked, &mut body)?;
        let last = plan.reminder.as_ref().or(request.messages.last());
        if let Some(block) = last.and_then(|last| self.adapter.last_block(last)) {
            body.add_to_last_list(block);
        }
        body.push(self.tail(&plan)?);
        Ok((body, asked))
    }

    /// A reader for the reply to a request that [`encode`](Self::encode) made.
    pub fn reader(&self, content_type: &str, asked: Asked) -> Reader {
        Reader::new(content_type, self.adapter.decoder(), Reply::new(self.issuer.clone(), asked))
    }

    fn has_renames(&self, request: &Request, plan: &Plan<'_>) -> Result<bool> {
        let schemas = request.tools().iter().map(|spec| &spec.input_schema);
        let in_answer = || match &plan.answer_tool {
            Some((_, format)) => Renames::are_needed(format.wire(), [format.schema()].into_iter()),
            None => Ok(false),
        };
        Ok(self.options.profile.plain_names
            && (Renames::are_needed(request.tools().wire(), schemas)? || in_answer()?))
    }

    fn loading<'a>(&self, request: &'a Request, plan: &Plan<'_>) -> Option<Loading<'a>> {
        let is_possible = self.options.profile.deferred_tools && plan.offers_tools;
        Loading::of(request, is_possible.then(|| self.adapter.late_tools())??)
    }

    fn tool(&self, name: &str, description: &str, schema: &Value) -> Value {
        let renames = self.options.profile.plain_names.then(|| Renames::of(schema)).flatten();
        let mended = renames.map(|renames| renames.schema());
        self.adapter.tool(name, description, mended.as_ref().unwrap_or(schema))
    }

    fn late_tool(&self, spec: &ToolSpec) -> Value {
        let mut entry = self.tool(&spec.name, &spec.description, &spec.input_schema);
        entry["defer_loading"] = true.into();
        entry
    }

    /// Writes the deferred entries of the list of tools. The first of them changes the prompt, and
    /// later ones do not, so a placeholder is there from the start.
    fn referred_tools(
        &self,
        request: &Request,
        late: &[&ToolSpec],
        out: &mut Vec<u8>,
    ) -> Result<()> {
        let placeholder =
            ToolSpec::new("_deferred".into(), "Unused.".into(), json!({"type": "object"}));
        let first = request.tools().get(&placeholder.name).is_none().then_some(&placeholder);
        let mut specs = first.into_iter().chain(late.iter().copied());
        specs.try_for_each(|spec| write_item(out, &InOrder(&self.late_tool(spec))))
    }

    fn tools(
        &self,
        request: &Request,
        plan: &Plan<'_>,
        loading: Option<&Loading<'_>>,
        body: &mut Body,
    ) -> Result<()> {
        let tool = |out: &mut Vec<u8>, name: &str, description: &str, schema: &Value| {
            write_item(out, &InOrder(&self.tool(name, description, schema)))
        };
        // Gemini nests functions in an entry of the list, and the extra tools stand beside that.
        let ([open, close_functions, close], tools) = (self.layout.tools, request.tools());
        if plan.has_tools {
            body.text(open);
            if plan.offers_tools {
                let key = loading.map_or(self.key, |it| {
                    WireKey::new((
                        self.scope,
                        Vec::from_iter(it.tools.iter().map(|spec| &spec.name)),
                    ))
                });
                body.items(tools.wire().get_or_encode(key, |out| {
                    for spec in tools.iter().filter(|spec| spec.provider_tool.is_none()) {
                        if !loading.is_some_and(|it| it.has(&spec.name)) {
                            tool(out, &spec.name, &spec.description, &spec.input_schema)?;
                        }
                    }
                    let referred = loading.filter(|it| it.way == LateTools::Referred);
                    referred.map_or(Ok(()), |it| self.referred_tools(request, &it.tools, out))
                })?);
            }
            if let Some((name, format)) = &plan.answer_tool {
                let key = WireKey::new((self.scope, name));
                let encode = |out: &mut _| tool(out, name, plan::ANSWER_TOOL, format.schema());
                body.items(format.wire().get_or_encode(key, encode)?);
            }
            body.text(close_functions);
        } else if self.adapter.needs_a_tool(request) {
            let mut unused = Vec::new();
            tool(
                &mut unused,
                "unavailable",
                "Never call this.",
                &json!({"type": "object", "properties": {}}),
            )?;
            body.text(open);
            body.items(unused.into());
        } else if self.extra_tools.is_empty() && plan.provider_tools.is_empty() {
            return Ok(());
        } else {
            body.text(if close_functions.is_empty() { open } else { Layout::USUAL.tools[0] });
        }
        if !plan.provider_tools.is_empty() {
            let mut entries = Vec::new();
            self.adapter
                .provider_tools(plan)?
                .iter()
                .try_for_each(|it| write_item(&mut entries, it))?;
            body.items(entries.into());
        }
        body.items(self.extra_tools.clone());
        body.text(close);
        self.adapter.after_tools(plan).into_iter().for_each(|rest| body.push(rest.into()));
        Ok(())
    }

    fn history<'a>(
        &self,
        messages: impl Iterator<Item = &'a Message>,
        count: usize,
        loading: Option<&Loading<'_>>,
        asked: &Asked,
        body: &mut Body,
    ) -> Result<()> {
        let (mut ids, mut repeats_at) = (HashSet::with_capacity(count / 2), None);
        for (position, group) in conversation::groups(messages).enumerate() {
            let Some((last, before)) = group.split_last() else { continue };
            let role = group[0].role();
            if role != Role::Tool {
                let repeats = last.tool_calls().filter(|call| !ids.insert(&call.id)).count();
                repeats_at = (repeats > 0).then_some(position);
            }
            if position == 0 && role == Role::Assistant && self.options.profile.alternate {
                body.items(self.message(
                    &Message::user(NOTHING),
                    self.key,
                    Place::default(),
                    asked,
                )?);
            }
            let is_renamed = asked.has_renames
                && last.tool_calls().any(|call| asked.renames(&call.name).is_some());
            let is_merged = !before.is_empty() || role == Role::System;
            let late = loading.map(|it| it.within(&group)).unwrap_or_default();
            let key = match (repeats_at, is_renamed, is_merged) {
                variant if !late.is_empty() => {
                    WireKey::new((self.scope, variant, late_key(role, &late)))
                }
                (None, false, false) => self.key,
                variant => WireKey::new((self.scope, variant)),
            };
            let place = Place { repeats_at, late: &late };
            body.items(match is_merged {
                true => self.merged(last, &group, key, place, asked)?,
                false => self.message(last, key, place, asked)?,
            });
        }
        Ok(())
    }

    fn message(
        &self,
        message: &Message,
        key: WireKey,
        place: Place<'_>,
        asked: &Asked,
    ) -> Result<Bytes> {
        message.wire().get_or_encode(key, |out| self.write(message, place, asked, out))
    }

    /// A group's encoding is kept with its `last` message, behind the digest of the others. Only
    /// the first is kept, or a message that follows ever new ones would grow without end.
    fn merged(
        &self,
        last: &Message,
        group: &[&Message],
        key: WireKey,
        place: Place<'_>,
        asked: &Asked,
    ) -> Result<Bytes> {
        let digest = conversation::digest(&group[..group.len() - 1])?;
        let encode = |out: &mut Vec<u8>| {
            out.extend(digest);
            self.write(&conversation::merged(group), place, asked, out)
        };
        let mut bytes = last.wire().get_or_encode(key, encode)?;
        if !bytes.starts_with(&digest) {
            let mut fresh = Vec::new();
            encode(&mut fresh)?;
            bytes = fresh.into();
        }
        Ok(bytes.slice(digest.len()..))
    }

    fn write(
        &self,
        message: &Message,
        place: Place<'_>,
        asked: &Asked,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        let message = &conversation::fitted(message, (&self.options, &*self.adapter), asked)?;
        let entries = |specs: &Vec<&ToolSpec>| specs.iter().map(|it| self.late_tool(it)).collect();
        let late = place.late.iter().filter(|_| !cfg!(amphi_bare));
        let (late, repeats_at) = (&Vec::from_iter(late.map(entries)), place.repeats_at);
        self.adapter.message(Turn { repeats_at, late, ..Turn::new(message, &self.issuer) }, out)
    }

    /// The end of the list of messages, and the settings. They come last so that a change of them
    /// leaves the start of the request as it was.
    fn tail(&self, plan: &Plan<'_>) -> Result<Bytes> {
        let format = plan.format.map(described).transpose()?;
        let kinds = plan.provider_tools.iter().map(|tool| tool.kind).collect();
        let tools = (
            plan.has_tools,
            kinds,
            [plan.container, plan.continuation].map(|it| it.map(Into::into)),
        );
        let key =
            (plan.effort, plan.wants_reasoning, plan.choice.clone(), format, plan.sampling, tools);
        let mut tails = lock(&self.tails);
        if let Some((_, tail)) = tails.iter().find(|(known, _)| *known == key) {
            return Ok(tail.clone());
        }
        let mut settings = self.adapter.settings(plan);
        for path in &self.options.profile.omit {
            settings.pointer_mut(&format!("/{}", path.replace('.', "/"))).map(Value::take);
        }
        drop_unset(&mut settings);
        crate::json::merge(&mut settings, &self.extra_fields);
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

/// A merge patch takes the `null` fields out of objects, but not out of those in a list.
pub(crate) fn drop_nulls_in_lists(value: &mut Value, is_in_list: bool) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| drop_nulls_in_lists(item, true)),
        Value::Object(fields) => fields.retain(|_, field| {
            drop_nulls_in_lists(field, is_in_list);
            !(is_in_list && field.is_null())
        }),
        _ => {}
    }
}
