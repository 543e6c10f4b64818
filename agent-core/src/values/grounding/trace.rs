//! Finding the evidence for a value, or the reason why there is none.

use std::collections::HashSet;
use std::ops::Range;

use serde_json::Value;

use super::numbers::{Decimal, readings, worth};
use super::spelling::{Spelling, list_at};
use super::statement::Statement;
use super::subject::Subject;
use super::text::{Passage, Text};
use super::verdict::{Form, Place, Support};
use super::vocabulary::Vocabulary;
use crate::values::evidence::Evidence;
use crate::values::text::clip;

/// What the failed step should have given.
pub(crate) struct Wanted {
    pub name: String,
    pub description: String,
    pub arguments: Value,
    pub schema: Value,
}

/// Gives the evidence for every part of `value`, or says, for a model to read, which has none.
pub(crate) fn trace(
    value: &Value,
    wanted: &Wanted,
    passages: &[Passage],
) -> Result<Vec<Evidence>, String> {
    let (subject, schema) = (Subject::new(&wanted.arguments), wanted.schema.to_string());
    let texts = passages.iter().map(|passage| Text::new(passage, &subject)).collect();
    let (tracer, mut found) = (Tracer { wanted, schema, subject, texts }, Found::default());
    tracer.walk(value, &Part { pointer: String::new(), field: "", is_item: false }, &mut found)?;
    if found.evidence.is_empty() {
        return Err("nothing that you saw says that there is no value".into());
    }
    Ok(found.evidence)
}

/// A place in the value.
struct Part<'a> {
    pointer: String,
    /// The name of the nearest field around it.
    field: &'a str,
    /// Whether it is inside a list, so that its label may come several times.
    is_item: bool,
}

impl Part<'_> {
    fn item(&self, index: usize) -> Self {
        Self { pointer: format!("{}/{index}", self.pointer), field: self.field, is_item: true }
    }
}

#[derive(Default)]
struct Found {
    evidence: Vec<Evidence>,
    /// The text and token of each, since one place is evidence for one part.
    used: HashSet<(usize, usize)>,
}

/// Where a value stands in a text, item by item if it is a list, and whether that is evidence.
type Candidate = (Vec<Range<usize>>, Result<(), String>);

struct Tracer<'a> {
    wanted: &'a Wanted,
    schema: String,
    subject: Subject<'a>,
    texts: Vec<Text<'a>>,
}

impl Tracer<'_> {
    fn walk(&self, value: &Value, part: &Part<'_>, found: &mut Found) -> Result<(), String> {
        match value {
            // The key of a map is traced as the label of its value.
            Value::Object(fields) => fields.iter().try_for_each(|(key, field)| {
                // An optional field that is left empty claims nothing.
                if field.is_null() && self.is_in_schema(key) {
                    return Ok(());
                }
                let pointer =
                    format!("{}/{}", part.pointer, key.replace('~', "~0").replace('/', "~1"));
                self.walk(field, &Part { pointer, field: key, ..*part }, found)
            }),
            Value::Array(items) if items.iter().any(|it| it.is_object() || it.is_array()) => {
                let mut items = items.iter().enumerate();
                items.try_for_each(|(index, item)| self.walk(item, &part.item(index), found))
            }
            leaf => self.find(leaf, part, found),
        }
    }

    fn is_in_schema(&self, name: &str) -> bool {
        self.schema.contains(&Value::from(name).to_string())
    }

    fn find(&self, leaf: &Value, part: &Part<'_>, found: &mut Found) -> Result<(), String> {
        let Wanted { name, description, .. } = self.wanted;
        let words = Vocabulary::new(part.field, name, description, &self.subject);
        let items = leaf.as_array().filter(|items| !items.is_empty());
        let has_rivals = leaf.is_number() && !part.is_item;
        let named = if has_rivals { self.named_numbers(&words) } else { Vec::new() };
        let mut reason = None;
        for (index, text) in self.texts.iter().enumerate() {
            let candidates = match (leaf, items) {
                (_, Some(items)) => self.as_list(text, items, part, &words),
                (Value::Number(_), _) => self.as_number(text, leaf, &words, &named),
                _ => self.as_words(text, leaf, part, &words),
            };
            for (places, verdict) in candidates {
                let why = match verdict {
                    Err(why) => why,
                    Ok(()) if !found.used.insert((index, places[0].start)) => {
                        "that is already another part of the value".into()
                    }
                    Ok(()) => {
                        let pointer = |index| match items {
                            Some(_) => part.item(index).pointer,
                            None => part.pointer.clone(),
                        };
                        let all = places.iter().enumerate();
                        found.evidence.extend(all.map(|(n, at)| text.evidence(pointer(n), at)));
                        return Ok(());
                    }
                };
                reason.get_or_insert_with(|| {
                    format!("{:?} is no evidence for it: {why}", text.quote(&places[0]))
                });
            }
        }
        let place =
            if part.pointer.is_empty() { String::new() } else { format!(" at `{}`", part.pointer) };
        let reason = reason.unwrap_or_else(|| match items {
            Some(_) => "nothing that you saw lists just these items, in this order".into(),
            None => "it is in nothing that you saw".into(),
        });
        Err(format!("{}{place} was not accepted, since {reason}", clip(&leaf.to_string(), 200)))
    }

    fn verdict(
        &self,
        text: &Text<'_>,
        at: Range<usize>,
        form: Form,
        wanted: &Vocabulary,
    ) -> Result<Support, String> {
        Place { text, at, form, wanted, subject: &self.subject }.verdict()
    }

    /// What the token at `at` is worth in the unit that is wanted, if it is a number.
    fn worth(&self, text: &Text<'_>, at: usize, words: &Vocabulary) -> Vec<Decimal> {
        let Some(token) = text.tokens.get(at).filter(|token| !readings(token).is_empty()) else {
            return Vec::new();
        };
        let said = Statement::around(text, &(at..at + 1), false);
        worth(token, &said.units(), said.is_negative, words, !self.is_in_schema("number"))
    }

    /// The numbers that the texts give under the wanted name.
    fn named_numbers(&self, words: &Vocabulary) -> Vec<Vec<Decimal>> {
        let places = self.texts.iter().flat_map(|it| (0..it.tokens.len()).map(move |at| (it, at)));
        let named = places.filter_map(|(text, at)| {
            let values = Some(self.worth(text, at, words)).filter(|values| !values.is_empty())?;
            let support = self.verdict(text, at..at + 1, Form::Number, words);
            (support == Ok(Support::Named)).then_some(values)
        });
        named.collect()
    }

    fn as_number(
        &self,
        text: &Text<'_>,
        number: &Value,
        words: &Vocabulary,
        named: &[Vec<Decimal>],
    ) -> Vec<Candidate> {
        let Some(value) = Decimal::parse(&number.to_string()) else { return Vec::new() };
        let has_rival = named.iter().any(|values| !values.contains(&value));
        let candidates = text.tokens.iter().enumerate().filter_map(|(at, token)| {
            let values = self.worth(text, at, words);
            // A model that drops the cents, or forgets to count in them, is told so.
            let is_near = |it: &Decimal| it.approximate().trunc() == value.approximate().trunc();
            let objection = match values.first()? {
                _ if values.contains(&value) => {
                    has_rival.then(|| "another number is given for the same thing".into())
                }
                meant if readings(token).iter().any(is_near) => {
                    Some(format!("that is {}", meant.approximate()))
                }
                _ => return None,
            };
            let at = at..at + 1;
            let verdict = self.verdict(text, at.clone(), Form::Number, words);
            Some((vec![at], verdict.and(objection.map_or(Ok(()), Err))))
        });
        candidates.collect()
    }

    fn spellings(&self, leaf: &Value, part: &Part<'_>) -> Vec<Spelling> {
        let name = if part.field.is_empty() { &self.wanted.name } else { part.field };
        Spelling::all(leaf, name, leaf.as_str().is_some_and(|name| self.is_in_schema(name)))
    }

    fn as_words(
        &self,
        text: &Text<'_>,
        leaf: &Value,
        part: &Part<'_>,
        words: &Vocabulary,
    ) -> Vec<Candidate> {
        let mut candidates = Vec::new();
        for spelling in self.spellings(leaf, part) {
            let starts = 0..text.tokens.len();
            for at in starts.filter_map(|start| Some(start..spelling.end(&text.tokens, start)?)) {
                let verdict = match &text.tokens[at.end..] {
                    [mark, next, ..]
                        if spelling.form == Form::Variant
                            && mark.is(", |")
                            && self.is_in_schema(&next.text) =>
                    {
                        Err("there it is one of several choices".into())
                    }
                    _ => self.verdict(text, at.clone(), spelling.form, words),
                };
                candidates.push((vec![at], verdict.map(drop)));
            }
        }
        candidates
    }

    fn as_list(
        &self,
        text: &Text<'_>,
        items: &[Value],
        part: &Part<'_>,
        words: &Vocabulary,
    ) -> Vec<Candidate> {
        let spellings: Vec<_> = items.iter().map(|item| self.spellings(item, part)).collect();
        let end_of = |index: usize, at: usize| match &items[index] {
            Value::Number(number) => {
                let value = Decimal::parse(&number.to_string())?;
                self.worth(text, at, words).contains(&value).then_some(at + 1)
            }
            _ => spellings[index].iter().find_map(|spelling| spelling.end(&text.tokens, at)),
        };
        let candidates = (0..text.tokens.len()).filter_map(|start| {
            let places = list_at(&text.tokens, start, items.len(), end_of)?;
            let verdict = self.verdict(text, start..places.last()?.end, Form::List, words);
            Some((places, verdict.map(drop)))
        });
        candidates.collect()
    }
}
