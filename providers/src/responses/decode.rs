//! The events of a Responses reply. The deltas are shown; the finished items are what counts.

use amphi_core::provider::ProviderToolKind;
use amphi_core::{Deltas, Finish, Part, Result, ToolSpec};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::decode::{Decoder, Reply, Slot, Tokens, annotation, stream_error};
use crate::error::gave_up;
use crate::json::{Raw, Str, or_null, parse, unquote};

#[derive(Deserialize)]
struct Event<'a> {
    #[serde(rename = "type", borrow)]
    kind: Option<Str<'a>>,
    output_index: Option<u64>,
    delta: Raw<'a>,
    item: Raw<'a>,
    response: Raw<'a>,
}

#[derive(Deserialize)]
struct Outcome<'a> {
    #[serde(borrow)]
    status: Option<Str<'a>>,
    output: Option<Vec<Value>>,
    incomplete_details: Option<Value>,
    error: Raw<'a>,
    usage: Option<Tokens>,
}

#[derive(Default)]
pub(super) struct Events {
    calls: Vec<(Option<u64>, Slot)>,
    finished: Vec<Value>,
}

impl Decoder for Events {
    fn event(&mut self, data: &str, reply: &mut Reply, deltas: &mut Deltas<'_>) -> Result<()> {
        let event: Event = parse(data)?;
        let Some(kind) = event.kind.as_deref() else {
            return self.conclude(data, "", reply, deltas);
        };
        let kind = kind.strip_prefix("response.").unwrap_or(kind);
        let slot = match kind {
            "output_text.delta" => Some(reply.text()),
            "reasoning_summary_text.delta" | "reasoning_text.delta" => Some(reply.reasoning()),
            "function_call_arguments.delta" => {
                let call = self.calls.iter().rfind(|(index, _)| *index == event.output_index);
                call.or(self.calls.last()).map(|(_, slot)| *slot)
            }
            "refusal.delta" => {
                reply.add_refusal(&unquote(or_null(event.delta))?);
                None
            }
            "output_item.added" => {
                let item: Value = parse(or_null(event.item))?;
                if item["type"] == "function_call" {
                    let slot =
                        reply.add_call(text(&item, "call_id"), text(&item, "name"), "", deltas);
                    self.calls.push((event.output_index, slot));
                }
                None
            }
            "output_item.done" => {
                reply.count(data.len());
                let item = parse(or_null(event.item))?;
                note_use(&item, reply, deltas);
                self.finished.push(item);
                None
            }
            "completed" | "incomplete" | "failed" => {
                self.conclude(or_null(event.response), kind, reply, deltas)?;
                None
            }
            "error" => return Err(stream_error(data)),
            _ => None,
        };
        let (Some(slot), Some(text)) = (slot, event.delta) else { return Ok(()) };
        reply.append(slot, &unquote(text.get())?, deltas);
        Ok(())
    }
}

impl Events {
    /// Reads the whole response, which ends a stream and is all of an unstreamed reply.
    fn conclude(
        &mut self,
        json: &str,
        status: &str,
        reply: &mut Reply,
        deltas: &mut Deltas<'_>,
    ) -> Result<()> {
        let outcome: Outcome = parse(json)?;
        if let Some(tokens) = outcome.usage {
            tokens.update(&mut reply.usage);
        }
        if outcome.error.is_some() {
            return Err(stream_error(json));
        }
        let reason = outcome.incomplete_details.as_ref().map(|details| text(details, "reason"));
        reply.finish = Some(match outcome.status.as_deref().unwrap_or(status) {
            "" if outcome.output.is_none() => return Ok(()),
            "" | "completed" => Finish::Stop,
            "incomplete" if reason == Some("content_filter") => Finish::Refusal,
            "incomplete" => Finish::Length,
            other => return Err(gave_up(other)),
        });
        reply.is_done = true;

        // Encrypted reasoning differs between the two, and the finished item's is the one to keep.
        let (mut finished, mut items) =
            (std::mem::take(&mut self.finished), outcome.output.unwrap_or_default());
        items.iter().skip(finished.len()).for_each(|item| note_use(item, reply, deltas));
        if finished.len() >= items.len() {
            items = finished;
        } else {
            for (item, done) in items.iter_mut().zip(&mut finished) {
                if item["id"] == done["id"] {
                    *item = done.take();
                }
            }
        }
        if !items.is_empty() {
            reply.start_over();
        }
        items.into_iter().for_each(|item| add_item(item, reply, deltas));
        Ok(())
    }
}

fn note_use(item: &Value, reply: &mut Reply, deltas: &mut Deltas<'_>) {
    let action = &item["action"];
    let (kind, input) = match (text(item, "type"), text(action, "type")) {
        ("web_search_call", "" | "search") => (ProviderToolKind::WebSearch, text(action, "query")),
        ("web_search_call", _) => (ProviderToolKind::WebFetch, text(action, "url")),
        ("code_interpreter_call", _) => (ProviderToolKind::CodeExecution, text(item, "code")),
        _ => return,
    };
    reply.note_use(kind, input, deltas);
}

fn add_item(mut item: Value, reply: &mut Reply, deltas: &mut Deltas<'_>) {
    let fields = |names: &[&str]| -> Map<String, Value> {
        let is_wanted =
            |(name, value): &(&String, &Value)| names.contains(&name.as_str()) && !value.is_null();
        let all = item.as_object().into_iter().flatten();
        all.filter(is_wanted).map(|(name, value)| (name.clone(), value.clone())).collect()
    };
    let is_output = matches!(text(&item, "type"), "message" | "function_call");
    if is_output && item["status"] == "incomplete" && reply.finish == Some(Finish::Stop) {
        reply.finish = Some(Finish::Length);
    }
    match text(&item, "type") {
        "message" => {
            reply.keep(json!({"message": fields(&["id", "phase", "status"])}));
            let slot = reply.open(Part::Text(String::new()));
            for piece in list(&item, "content") {
                reply.append(slot, text(piece, "text"), deltas);
                reply.add_refusal(text(piece, "refusal"));
                for source in list(piece, "annotations") {
                    reply.open(annotation(source, text(piece, "text")));
                }
            }
        }
        "function_call" => {
            // For the request's own tools it depends on how a later request gives them.
            let is_listed = reply.offers(text(&item, "name"));
            let kept = fields(if is_listed { &["id"] } else { &["id", "namespace"] });
            reply.keep(json!({"call": kept}));
            reply.add_call(
                text(&item, "call_id"),
                text(&item, "name"),
                text(&item, "arguments"),
                deltas,
            );
        }
        "tool_search_call" if item["execution"] == "client" => {
            let name =
                if reply.offers(ToolSpec::SEARCH) { ToolSpec::SEARCH } else { "tool_search" };
            let arguments = &item["arguments"];
            let arguments = arguments.as_str().map_or_else(|| arguments.to_string(), Into::into);
            reply.add_call(text(&item, "call_id"), name, &arguments, deltas);
        }
        "reasoning" => {
            for piece in list(&item, "summary").iter().chain(list(&item, "content")) {
                reply.add_reasoning(text(piece, "text"), deltas);
            }
            // Without either, the item only points at something that the provider did not store.
            let has_content = !list(&item, "content").is_empty();
            if has_content || !text(&item, "encrypted_content").is_empty() {
                let mut kept = fields(&["type", "id", "summary", "encrypted_content"]);
                kept.extend(has_content.then(|| ("content".into(), item["content"].take())));
                reply.keep(json!({"item": kept}));
            }
        }
        _ => drop(reply.keep(json!({"item": item}))),
    }
}

fn text<'a>(object: &'a Value, field: &str) -> &'a str {
    object[field].as_str().unwrap_or_default()
}

fn list<'a>(object: &'a Value, field: &str) -> &'a [Value] {
    object[field].as_array().map_or(&[], Vec::as_slice)
}
