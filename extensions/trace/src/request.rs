//! What a model was sent. Each item is kept once, and each request as its difference from the one
//! before, so that a trace grows in step with its run.

use serde::{Deserialize, Serialize};

/// No real request comes near it. A damaged file could double a request's length with each record.
const MOST_ITEMS: usize = 100_000;

/// One part of a request: its settings, its system prompt, a tool or a message.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Item {
    /// What it is.
    pub kind: ItemKind,
    /// A message's role, or the name of a tool or of the answer's format.
    pub name: String,
    /// Whether a `before_model` hook added or changed it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub by_hook: bool,
    /// Each piece of its content, after a label that is empty for plain text.
    pub content: Vec<(String, String)>,
}

/// What sort of thing an [`Item`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ItemKind {
    /// The model's name, and what the request sets.
    Settings,
    /// The schema of the answer.
    Format,
    /// The system prompt, with the tools' guidance.
    System,
    /// A tool on offer.
    Tool,
    /// A message that an extension puts before the history.
    Context,
    /// The message that stands for the history before a compaction.
    Summary,
    /// A message of the conversation.
    Message,
}

impl Item {
    /// Such as `user message` or `tool refund`.
    pub(crate) fn title(&self) -> String {
        let name = &self.name;
        match self.kind {
            ItemKind::Settings => "settings".into(),
            ItemKind::Format => format!("answer format {name}"),
            ItemKind::System => "system prompt".into(),
            ItemKind::Tool => format!("tool {name}"),
            ItemKind::Context => format!("context message from the {name}"),
            ItemKind::Summary => "summary".into(),
            ItemKind::Message => format!("{name} message"),
        }
    }
}

/// An item in its place in one request.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Sent<'a> {
    /// The item.
    pub item: &'a Item,
    /// Whether the conversation's previous request lacked it. If the attempt has no such request,
    /// what follows the model's last message is new.
    pub is_new: bool,
}

/// A request, as its difference from an earlier one.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Diff {
    /// The earlier request's number in the attempt.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub base: Option<usize>,
    pub pieces: Vec<Piece>,
    /// How many of the first items are not new, although there is no base.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub known: usize,
    pub tools: usize,
    pub messages: usize,
}

fn is_zero(count: &usize) -> bool {
    *count == 0
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(untagged)]
pub(crate) enum Piece {
    /// An item's number in the attempt.
    Added(usize),
    /// The base's items from one position up to another.
    Kept(usize, usize),
}

/// The requests of one attempt.
#[derive(Clone, Debug, Default, Serialize)]
pub(crate) struct Requests {
    pub items: Vec<Item>,
    #[serde(rename = "requests")]
    pub diffs: Vec<Diff>,
}

impl Requests {
    /// Adds a request, and gives its number.
    pub fn push(&mut self, mut diff: Diff) -> usize {
        let number = self.diffs.len();
        diff.base = diff.base.filter(|&base| base < number);
        self.diffs.push(diff);
        number
    }

    pub fn whole(&self, number: usize) -> Vec<Sent<'_>> {
        let chain =
            std::iter::successors(self.diffs.get(number), |diff| self.diffs.get(diff.base?));
        let mut sent = Vec::new();
        for diff in chain.collect::<Vec<_>>().into_iter().rev() {
            let base: Vec<Sent<'_>> = std::mem::take(&mut sent);
            for (position, &piece) in diff.pieces.iter().enumerate() {
                match piece {
                    _ if sent.len() > MOST_ITEMS => break,
                    Piece::Added(item) => sent.extend(self.sent(item, position >= diff.known)),
                    Piece::Kept(from, to) => {
                        let kept = base.get(from..to).unwrap_or_default();
                        sent.extend(kept.iter().map(|&sent| Sent { is_new: false, ..sent }));
                    }
                }
            }
        }
        sent
    }

    /// The items that a request does not share with its base.
    pub fn added(&self, number: usize) -> impl Iterator<Item = Sent<'_>> {
        self.diffs.get(number).into_iter().flat_map(move |diff| {
            diff.pieces.iter().enumerate().filter_map(move |(position, piece)| match *piece {
                Piece::Added(item) => self.sent(item, position >= diff.known),
                Piece::Kept(..) => None,
            })
        })
    }

    fn sent(&self, item: usize, is_new: bool) -> Option<Sent<'_>> {
        Some(Sent { item: self.items.get(item)?, is_new })
    }
}
