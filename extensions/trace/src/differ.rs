//! From whole requests to their items and differences.

use std::collections::HashMap;
use std::sync::Arc;

use amphi_core::run::Asked;
use amphi_core::{Message, Request, Role};

use crate::content;
use crate::record::Change;
use crate::request::{Diff, Item, ItemKind, Piece};

/// Follows the requests of one attempt.
#[derive(Default)]
pub(crate) struct Differ {
    numbers: HashMap<Item, usize>,
    count: usize,
    /// Each conversation's latest request, by the step that holds its calls.
    latest: HashMap<Vec<u32>, Latest>,
    changes: Vec<Change>,
}

struct Latest {
    number: usize,
    asked: Arc<Asked>,
    /// The numbers of its items, which end with its tools and then its messages.
    items: Vec<usize>,
}

impl Latest {
    fn tools_and_messages(&self) -> (&[usize], &[usize]) {
        let request = &self.asked.request;
        let (head, messages) = self.items.split_at(self.items.len() - request.messages.len());
        (&head[head.len() - request.tools().len()..], messages)
    }
}

impl Differ {
    /// The items that no earlier request had, and then the request.
    pub fn hear(&mut self, conversation: &[u32], model: &str, asked: &Arc<Asked>) -> Vec<Change> {
        let (request, base) = (&asked.request, self.latest.remove(conversation));
        let mut items = self.head(model, request, unhooked(asked));
        let (old_tools, old_messages) =
            base.as_ref().map(Latest::tools_and_messages).unwrap_or_default();
        let old = base.as_ref().map(|base| &base.asked.request);
        // Clones of a set share its cache, which spares comparing the schemas on every turn.
        if old.is_some_and(|old| std::ptr::eq(old.tools().wire(), request.tools().wire())) {
            items.extend(old_tools);
        } else {
            for spec in request.tools().iter() {
                let by_hook = unhooked(asked).tools().get(&spec.name) != Some(spec);
                items.push(self.number(
                    ItemKind::Tool,
                    &spec.name,
                    by_hook,
                    content::of_tool(spec),
                ));
            }
        }
        for (index, message) in request.messages.iter().enumerate() {
            let is_same = old.is_some_and(|old| old.messages.get(index) == Some(message));
            items.push(if is_same { old_messages[index] } else { self.message(asked, message) });
        }

        let unanswered = request.messages.iter().rev().position(|it| it.role() == Role::Assistant);
        self.changes.push(Change::Request(Diff {
            base: base.as_ref().map(|base| base.number),
            pieces: pieces(base.as_ref().map_or(&[], |base| &base.items), &items),
            known: unanswered.filter(|_| base.is_none()).map_or(0, |count| items.len() - count),
            tools: request.tools().len(),
            messages: request.messages.len(),
        }));
        let latest = Latest { number: self.count, asked: asked.clone(), items };
        self.latest.insert(conversation.to_vec(), latest);
        self.count += 1;
        std::mem::take(&mut self.changes)
    }

    /// Lets go of a conversation that has ended.
    pub fn forget(&mut self, conversation: &[u32]) {
        self.latest.remove(conversation);
    }

    /// The items before the tools.
    fn head(&mut self, model: &str, request: &Request, unhooked: &Request) -> Vec<usize> {
        let settings = content::of_settings(model, request);
        let by_hook = settings != content::of_settings(model, unhooked);
        let mut items = vec![self.number(ItemKind::Settings, "", by_hook, settings)];
        if let Some(format) = &request.output {
            let by_hook = unhooked.output.as_ref().is_none_or(|it| it.schema() != format.schema());
            let schema = vec![(String::new(), format.schema().to_string())];
            items.push(self.number(ItemKind::Format, format.name(), by_hook, schema));
        }
        if let Some(system) = request.system() {
            let by_hook = unhooked.system() != Some(system);
            items.push(self.number(ItemKind::System, "", by_hook, content::of_message(system)));
        }
        items
    }

    fn message(&mut self, asked: &Asked, message: &Message) -> usize {
        let own = &unhooked(asked).messages;
        let (context, rest) = own.split_at(asked.context.min(own.len()));
        let kind = match rest.first() {
            _ if context.contains(message) => ItemKind::Context,
            Some(first) if asked.has_summary && first == message => ItemKind::Summary,
            _ => ItemKind::Message,
        };
        let by_hook = asked.before_hooks.is_some() && !own.iter().rev().any(|own| own == message);
        self.number(kind, &content::word(message.role()), by_hook, content::of_message(message))
    }

    fn number(
        &mut self,
        kind: ItemKind,
        name: &str,
        by_hook: bool,
        content: Vec<(String, String)>,
    ) -> usize {
        let (item, next) = (Item { kind, name: name.into(), by_hook, content }, self.numbers.len());
        *self.numbers.entry(item).or_insert_with_key(|item| {
            self.changes.push(Change::Item(item.clone()));
            next
        })
    }
}

fn unhooked(asked: &Asked) -> &Request {
    asked.before_hooks.as_ref().unwrap_or(&asked.request)
}

/// `items` as stretches of `base`, and what is not in it.
fn pieces(base: &[usize], items: &[usize]) -> Vec<Piece> {
    let shared = base.iter().zip(items).take_while(|(old, new)| old == new).count();
    let mut pieces = Vec::from_iter((shared > 0).then_some(Piece::Kept(0, shared)));
    // Each position is used once, so that a message which is said again counts as new.
    let mut positions: HashMap<usize, Vec<usize>> = HashMap::new();
    for (position, &item) in base.iter().enumerate().skip(shared).rev() {
        positions.entry(item).or_default().push(position);
    }
    for &item in &items[shared..] {
        match (positions.get_mut(&item).and_then(Vec::pop), pieces.last_mut()) {
            (Some(_), Some(Piece::Kept(_, to))) if base.get(*to) == Some(&item) => *to += 1,
            (Some(position), _) => pieces.push(Piece::Kept(position, position + 1)),
            (None, _) => pieces.push(Piece::Added(item)),
        }
    }
    pieces
}
