//! Putting a reply's calls together. Servers reuse indices and ids, leave them out, and send
//! things twice.

use std::borrow::Cow;

use amphi_core::{Deltas, Result};
use serde::Deserialize;
use serde_json::Value;

use crate::decode::{Reply, Slot};
use crate::json::{Raw, Str, is_object, parse, unquote};

const EMPTY: &str = "{}";

/// A call, or a piece of one.
#[derive(Deserialize)]
pub(super) struct Fragment<'a> {
    index: Option<i64>,
    #[serde(borrow)]
    id: Option<Str<'a>>,
    function: Option<Function<'a>>,
    // Where Gemini, and gateways before it, put the signature that must come back.
    extra_content: Raw<'a>,
    provider_specific_fields: Raw<'a>,
    thought_signature: Raw<'a>,
}

#[derive(Deserialize)]
struct Function<'a> {
    #[serde(borrow)]
    name: Option<Str<'a>>,
    arguments: Raw<'a>,
}

impl Fragment<'_> {
    fn id(&self) -> &str {
        self.id.as_deref().unwrap_or_default()
    }

    fn name(&self) -> &str {
        self.function.as_ref().and_then(|function| function.name.as_deref()).unwrap_or_default()
    }

    fn arguments(&self) -> Result<Cow<'_, str>> {
        match self.function.as_ref().and_then(|function| function.arguments).map(|raw| raw.get()) {
            Some(quoted) if quoted.starts_with('"') => unquote(quoted),
            object => Ok(object.unwrap_or_default().into()),
        }
    }

    fn keep_provider_data(&self, kept: Slot, reply: &mut Reply) -> Result<()> {
        for (field, raw) in [
            ("extra_content", self.extra_content),
            ("provider_specific_fields", self.provider_specific_fields),
            ("thought_signature", self.thought_signature),
        ] {
            let Some(raw) = raw else { continue };
            reply.count(raw.get().len());
            if let Some(kept) = reply.kept(kept) {
                crate::json::merge(&mut kept["call"][field], &parse(raw.get())?);
            }
        }
        Ok(())
    }
}

#[derive(Clone, Copy)]
struct Open {
    /// The index that it opened under.
    index: Option<i64>,
    slot: Slot,
    /// For its provider's data.
    kept: Slot,
}

#[derive(Default)]
pub(super) struct Calls {
    open: Vec<Open>,
    has_streamed: bool,
    /// A call that opened with `{}`, which is held back because it may be only a placeholder.
    placeholder: Option<Slot>,
}

impl Calls {
    /// Adds the calls of a whole message, unless they have come in fragments already.
    pub fn add_whole(
        &mut self,
        calls: &[Fragment<'_>],
        reply: &mut Reply,
        deltas: &mut Deltas<'_>,
    ) -> Result<()> {
        for call in if self.has_streamed { &[] } else { calls } {
            let open = self.begin(call, call.id(), &call.arguments()?, reply, deltas)?;
            call.keep_provider_data(open.kept, reply)?;
        }
        Ok(())
    }

    pub fn add_fragment(
        &mut self,
        fragment: &Fragment<'_>,
        reply: &mut Reply,
        deltas: &mut Deltas<'_>,
    ) -> Result<()> {
        self.has_streamed = true;
        let arguments = fragment.arguments()?;
        let open = match self.continued(fragment, &arguments, reply) {
            Some(open) => open,
            None => {
                self.release(reply, deltas);
                let id = self.id_of(fragment, reply);
                self.begin(fragment, &id, "", reply, deltas)?
            }
        };
        reply.name_call(open.slot, fragment.name(), deltas);
        let is_first = || reply.call(open.slot).is_some_and(|call| call.arguments.is_empty());
        if arguments == EMPTY
            && is_first()
            && (fragment.index.is_some() || !fragment.id().is_empty())
        {
            if self.placeholder != Some(open.slot) {
                self.release(reply, deltas);
            }
            self.placeholder = Some(open.slot);
        } else if !arguments.is_empty() {
            self.placeholder.take_if(|slot| *slot == open.slot && !arguments.trim().is_empty());
            reply.append(open.slot, &arguments, deltas);
        }
        fragment.keep_provider_data(open.kept, reply)
    }

    /// Takes a placeholder that nothing has replaced for the real arguments.
    pub fn release(&mut self, reply: &mut Reply, deltas: &mut Deltas<'_>) {
        if let Some(slot) = self.placeholder.take() {
            reply.append(slot, EMPTY, deltas);
        }
    }

    fn begin(
        &mut self,
        call: &Fragment<'_>,
        id: &str,
        arguments: &str,
        reply: &mut Reply,
        deltas: &mut Deltas<'_>,
    ) -> Result<Open> {
        let kept = reply.keep(Value::Null);
        let slot = reply.add_call(id, call.name(), arguments, deltas);
        if call.index.is_some() && self.open.iter().all(|open| open.index != call.index) {
            reply.mark_numbered(slot);
        }
        let open = Open { index: call.index, slot, kept };
        self.open.push(open);
        reply.check_size().map(|()| open)
    }

    /// A call without an id, in the place of one of its name, gets that one's id. If it turns out
    /// to have the same arguments too, it is then known for a repeat.
    fn id_of(&self, fragment: &Fragment<'_>, reply: &Reply) -> String {
        let is_replaced = |open: &&Open| fragment.id().is_empty() && open.index == fragment.index;
        let earlier = self.open.iter().rfind(is_replaced).and_then(|open| reply.call(open.slot));
        let earlier = earlier.filter(|call| call.name == fragment.name());
        earlier.map_or(fragment.id(), |call| &call.id).to_owned()
    }

    /// The call that a fragment belongs to.
    fn continued(&self, fragment: &Fragment<'_>, arguments: &str, reply: &Reply) -> Option<Open> {
        let (index, id, name) = (fragment.index, fragment.id(), fragment.name());
        let same_id =
            |open: &&Open| id.is_empty() || reply.call(open.slot).is_some_and(|call| call.id == id);
        let mut candidates = self.open.iter().rev().filter(same_id);
        let same_index = candidates.clone().find(|open| open.index == index);
        if name.is_empty() {
            // Some give each fragment an id of its own.
            let by_index = || self.open.iter().rfind(|open| index.is_some() && open.index == index);
            return same_index.or(candidates.next()).or_else(by_index).copied();
        }
        let call = reply.call(same_index?.slot)?;
        let is_placed = index.is_some() || !call.id.is_empty();
        let is_resent = is_placed && call.arguments == arguments;
        let is_filled_in = !id.is_empty() && call.arguments == EMPTY;
        let starts_anew = (arguments.is_empty() && id.is_empty()) || arguments.starts_with('{');
        let is_whole = || call.arguments.ends_with('}') && is_object(&call.arguments);
        let is_another =
            call.name != name || (starts_anew && !is_resent && !is_filled_in && is_whole());
        same_index.copied().filter(|_| call.name.is_empty() || !is_another)
    }
}
