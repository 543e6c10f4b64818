//! Whom a text is about: the failed call's own order, say, or another.

use std::collections::HashSet;
use std::ops::Range;

use serde_json::Value;

use super::tokens::{Kind, Token, tokens};

/// Words that follow an argument's name without changing what it names, as in `order_id`.
const SUFFIXES: &str = "id no nr number name key ref";

/// What the failed call asked about.
pub(super) struct Subject<'a> {
    arguments: &'a Value,
    /// The words of the arguments' names.
    names: HashSet<String>,
    /// The tokens of their values, and the shapes of those that are identifiers.
    values: HashSet<String>,
    shapes: HashSet<String>,
}

fn shape(id: &str) -> String {
    let mut classes: Vec<_> = id
        .chars()
        .map(|c| {
            if c.is_numeric() {
                '0'
            } else if c.is_alphabetic() {
                'a'
            } else {
                c
            }
        })
        .collect();
    classes.dedup();
    classes.into_iter().collect()
}

fn fields(arguments: &Value) -> impl Iterator<Item = (&String, &Value)> {
    arguments.as_object().into_iter().flatten()
}

impl<'a> Subject<'a> {
    pub fn new(arguments: &'a Value) -> Self {
        let names =
            fields(arguments).flat_map(|(name, _)| tokens(name)).filter(|word| !word.is(SUFFIXES));
        let values: Vec<_> = fields(arguments)
            .flat_map(|(_, value)| tokens(&value.to_string()))
            .filter(|it| it.kind != Kind::Mark)
            .collect();
        let shapes = values
            .iter()
            .filter(|value| value.kind == Kind::Id)
            .map(|id| shape(&id.text))
            .collect();
        let (names, values) = (
            names.map(|name| name.stem().to_owned()).collect(),
            values.into_iter().map(|value| value.text).collect(),
        );
        Self { arguments, names, values, shapes }
    }

    pub fn has_value(&self, token: &Token) -> bool {
        self.values.contains(&token.text)
    }

    pub fn has_name(&self, token: &Token) -> bool {
        self.names.contains(token.stem())
    }

    /// Whether `token` is a part of a phrase such as "order A-42".
    pub fn is_named_by(&self, token: &Token) -> bool {
        self.has_name(token) || self.has_value(token)
    }

    /// Whether a call with these arguments asked about something else.
    pub fn is_other_call(&self, arguments: &Value) -> bool {
        let own = tokens(&arguments.to_string());
        let differs = fields(arguments)
            .any(|(name, value)| self.arguments.get(name).is_some_and(|ours| ours != value));
        let is_like_ours =
            |id: &&Token| id.kind == Kind::Id && self.shapes.contains(&shape(&id.text));
        match own.iter().filter(is_like_ours).map(|id| self.has_value(id)).max() {
            Some(has_ours) => !has_ours,
            None => differs,
        }
    }

    /// The places in `text` that name a thing of the subject's kind.
    pub fn mentions(&self, text: &[Token], source: &str) -> Vec<usize> {
        let is_mention = |(index, token): &(usize, &Token)| {
            let mut before = text[..*index]
                .iter()
                .rev()
                .take(6)
                .skip_while(|it| it.is(SUFFIXES) || it.is("\" ' ` : = #"));
            let is_introduced = before.next().is_some_and(|name| self.names.contains(name.stem()));
            let is_name = source[token.span.clone()].starts_with(char::is_uppercase)
                && self.shapes.is_empty();
            match token.kind {
                Kind::Id => is_introduced || self.shapes.contains(&shape(&token.text)),
                Kind::Number => is_introduced,
                _ => is_introduced && is_name && !token.is(SUFFIXES),
            }
        };
        text.iter().enumerate().filter(is_mention).map(|(index, _)| index).collect()
    }

    /// The other thing that the value at `at` is said of, if any: the one that its own clause goes
    /// on to name, or else the last that was named, or else the next.
    pub fn other<'t>(
        &self,
        text: &'t [Token],
        mentions: &[usize],
        at: Range<usize>,
    ) -> Option<&'t Token> {
        let last = mentions[..mentions.partition_point(|&index| index < at.start)].last();
        let next = mentions.get(mentions.partition_point(|&index| index < at.end));
        let is_in_clause = |&&next: &&usize| {
            text[at.end..next]
                .iter()
                .take(40)
                .all(|token| token.kind == Kind::Word || token.is("#"))
        };
        next.filter(is_in_clause)
            .or(last)
            .or(next)
            .map(|&index| &text[index])
            .filter(|token| !self.has_value(token))
    }
}
