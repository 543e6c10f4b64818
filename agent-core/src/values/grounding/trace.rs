//! Finding the evidence for a value, or the reason why there is none.

use std::collections::HashMap;
use std::ops::Range;

use serde_json::Value;

use super::label::{Label, Lead, NEGATIONS, Vocabulary};
use super::numbers::{Decimal, MAJOR_UNITS, MINOR_UNITS, readings};
use super::subject::Subject;
use super::tokens::{Kind, Token, tokens};
use crate::values::evidence::{Evidence, Source};
use crate::values::text::clip;

/// One text that a recovery saw.
#[derive(Clone)]
pub(crate) struct Passage {
    pub source: Source,
    pub text: String,
    /// Whether it reports a failure, and so is mostly about that.
    pub is_failure: bool,
    /// The arguments of the call that gave it, or null.
    pub arguments: Value,
    /// The name and description of what gave it, if that says what a bare value is.
    pub origin: Option<String>,
}

impl Passage {
    pub fn new(source: Source, text: &str) -> Self {
        Self {
            is_failure: source == Source::Error,
            source,
            text: text.into(),
            arguments: Value::Null,
            origin: None,
        }
    }

    /// Whether a value that is all of the text, with no words beside it, is the wanted one.
    fn vouches(&self, words: &Vocabulary) -> bool {
        self.origin
            .as_ref()
            .is_none_or(|origin| tokens(origin).iter().any(|word| words.weight(word) > 0))
    }
}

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
    let mut tracer =
        Tracer { wanted, schema, subject, texts, best: HashMap::new(), found: Vec::new() };
    tracer.walk(value, &Part { pointer: String::new(), field: "", is_item: false })?;
    if tracer.found.is_empty() {
        return Err("nothing that you saw says that there is no value".into());
    }
    Ok(tracer.found)
}

struct Text<'a> {
    passage: &'a Passage,
    tokens: Vec<Token>,
    readings: Vec<Vec<Decimal>>,
    mentions: Vec<usize>,
    /// What the recovery's own call passed in. A tool that repeats it proves nothing.
    echoes: Vec<Token>,
    is_about_another: bool,
}

impl<'a> Text<'a> {
    fn new(passage: &'a Passage, subject: &Subject<'_>) -> Self {
        let own =
            passage.arguments.as_object().filter(|_| matches!(passage.source, Source::Call(_)));
        let echoes = own.into_iter().flatten().flat_map(|(_, value)| tokens(&value.to_string()));
        let echoes =
            echoes.filter(|token| token.kind != Kind::Mark && !subject.has_value(token)).collect();
        let tokens = tokens(&passage.text);
        let (readings, mentions) =
            (tokens.iter().map(readings).collect(), subject.mentions(&tokens, &passage.text));
        let is_about_another = mentions.is_empty() && subject.is_other_call(&passage.arguments);
        Self { passage, tokens, readings, mentions, echoes, is_about_another }
    }
}

/// A place in the value.
struct Part<'a> {
    pointer: String,
    /// The name of the nearest field around it.
    field: &'a str,
    is_item: bool,
}

struct Tracer<'a> {
    wanted: &'a Wanted,
    schema: String,
    subject: Subject<'a>,
    texts: Vec<Text<'a>>,
    /// For each field, the most support that any number has.
    best: HashMap<String, u32>,
    found: Vec<Evidence>,
}

/// A place in a text, and why it is no evidence, if it is none.
type Candidate = (Range<usize>, Result<(), String>);

impl Tracer<'_> {
    fn walk(&mut self, value: &Value, part: &Part<'_>) -> Result<(), String> {
        match value {
            Value::Object(fields) => fields.iter().try_for_each(|(key, field)| {
                let pointer =
                    format!("{}/{}", part.pointer, key.replace('~', "~0").replace('/', "~1"));
                // The key of a map is data too.
                if !self.is_in_schema(key) {
                    self.find(
                        &key.as_str().into(),
                        &Part { pointer: pointer.clone(), is_item: true, ..*part },
                    )?;
                }
                // An optional field that is left empty claims nothing.
                if field.is_null() {
                    Ok(())
                } else {
                    self.walk(field, &Part { pointer, field: key, is_item: false })
                }
            }),
            Value::Array(items) if !items.is_empty() => {
                items.iter().enumerate().try_for_each(|(index, item)| {
                    self.walk(
                        item,
                        &Part {
                            pointer: format!("{}/{index}", part.pointer),
                            is_item: true,
                            ..*part
                        },
                    )
                })
            }
            leaf => self.find(leaf, part),
        }
    }

    fn is_in_schema(&self, name: &str) -> bool {
        self.schema.contains(&Value::from(name).to_string())
    }

    fn find(&mut self, leaf: &Value, part: &Part<'_>) -> Result<(), String> {
        let Wanted { name, description, arguments, .. } = self.wanted;
        let subjects: Vec<_> = arguments
            .as_object()
            .into_iter()
            .flat_map(|fields| fields.keys().map(String::as_str))
            .collect();
        let words =
            Vocabulary::new(part.field, &format!("{name} {description}"), &subjects.join(" "));
        if leaf.is_number() && !self.best.contains_key(part.field) {
            let all = self
                .texts
                .iter()
                .flat_map(|text| self.numbers(text, part, &words).map(move |found| (text, found)));
            let fitting = all.filter(|(text, (at, label, _))| {
                label.objection(&words).is_none() && self.check_subject(text, *at..*at + 1).is_ok()
            });
            let best = fitting.map(|(_, (_, label, _))| label.support(&words)).max();
            self.best.insert(part.field.into(), best.unwrap_or(0));
        }
        let mut reason = None;
        for text in &self.texts {
            let candidates = match leaf {
                Value::Number(number) => self.as_number(text, number, part, &words),
                _ => self.as_words(text, leaf, part, &words),
            };
            for (at, verdict) in candidates {
                let span = text.tokens[at.start].span.start..text.tokens[at.end - 1].span.end;
                let quote = quote(&text.passage.text, &span);
                match verdict.and_then(|()| self.check_subject(text, at)) {
                    Ok(()) => {
                        self.found.push(Evidence {
                            part: part.pointer.clone(),
                            source: text.passage.source.clone(),
                            span,
                            quote,
                        });
                        return Ok(());
                    }
                    Err(why) => {
                        _ = reason.get_or_insert(format!("{quote:?} is no evidence for it: {why}"))
                    }
                }
            }
        }
        let place =
            if part.pointer.is_empty() { String::new() } else { format!(" at `{}`", part.pointer) };
        let reason = reason.unwrap_or("it is in nothing that you saw".into());
        Err(format!("{}{place} was not accepted, since {reason}", clip(&leaf.to_string(), 200)))
    }

    fn check_subject(&self, text: &Text<'_>, at: Range<usize>) -> Result<(), String> {
        let mut own = text.tokens[at.clone()].iter().filter(|token| token.kind != Kind::Mark);
        let is_echo = |token: &Token| {
            text.echoes.iter().any(|echo| {
                echo.text == token.text
                    || readings(echo).iter().any(|it| readings(token).contains(it))
            })
        };
        match self.subject.other(&text.tokens, &text.mentions, at) {
            Some(other) => {
                Err(format!("it is said of `{}`", &text.passage.text[other.span.clone()]))
            }
            None if text.is_about_another => Err("that call asked about something else".into()),
            None if !text.echoes.is_empty() && own.all(is_echo) => {
                Err("it only repeats what you passed to the tool".into())
            }
            None => Ok(()),
        }
    }

    fn label<'t>(&self, text: &'t Text<'_>, at: Range<usize>, part: &Part<'_>) -> Label<'t> {
        let (tokens, start) = (&text.tokens, at.start);
        // An item has the label of its list, so this starts from the first item.
        let mut first = start;
        while part.is_item && start - first < 400 {
            let gap =
                tokens[..first].iter().rev().take_while(|token| token.is(", and \" '")).count();
            let item = tokens[..first - gap]
                .iter()
                .rev()
                .take_while(|token| token.kind == tokens[start].kind && !token.is("and"))
                .count();
            if item == 0 || !tokens[first - gap..first].iter().any(|token| token.is(", and")) {
                break;
            }
            first -= gap + 1;
        }
        let is_subject =
            |index: usize| index + 1 < first && self.subject.is_named_by(&tokens[index]);
        Label::of(tokens, first..at.end, is_subject)
    }

    /// Each number of the text, with its label and what it is worth in the unit that is wanted.
    fn numbers<'t>(
        &'t self,
        text: &'t Text<'_>,
        part: &'t Part<'_>,
        words: &'t Vocabulary,
    ) -> impl Iterator<Item = (usize, Label<'t>, Vec<Decimal>)> {
        let (wants_minor, wants_major) = (words.has_any(MINOR_UNITS), words.has_any(MAJOR_UNITS));
        text.readings.iter().enumerate().filter(|(_, readings)| !readings.is_empty()).map(
            move |(at, readings)| {
                let label = self.label(text, at..at + 1, part);
                let has_cents = text.tokens[at]
                    .text
                    .chars()
                    .rev()
                    .nth(2)
                    .is_some_and(|mark| matches!(mark, '.' | ','));
                let shifts: &[i32] =
                    match (label.has_unit(MINOR_UNITS), label.has_unit(MAJOR_UNITS) || has_cents) {
                        (true, _) if wants_major && !wants_minor => &[-2],
                        (false, true) if wants_minor => &[2],
                        // Where the step names no unit, a whole number for `EUR 12.50` can only be cents.
                        (false, true)
                            if !wants_major
                                && label.has_unit(MAJOR_UNITS)
                                && has_cents
                                && !self.is_in_schema("number") =>
                        {
                            &[2]
                        }
                        _ => &[0],
                    };
                let values = readings
                    .iter()
                    .flat_map(|reading| shifts.iter().map(|shift| reading.shifted(*shift)));
                (at, label, values.collect())
            },
        )
    }

    fn as_number(
        &self,
        text: &Text<'_>,
        number: &serde_json::Number,
        part: &Part<'_>,
        words: &Vocabulary,
    ) -> Vec<Candidate> {
        let Some(value) = Decimal::parse(&number.to_string()) else { return Vec::new() };
        let count = text.tokens.iter().filter(|token| token.kind == Kind::Number).count();
        let is_alone = !text.passage.is_failure
            && text.tokens.iter().all(|token| matches!(token.kind, Kind::Number | Kind::Mark));
        let is_status =
            value.is_whole() && matches!(value.approximate() as i64, 400..=431 | 500..=511);
        let judge = |label: &Label<'_>, at: usize| {
            label.objection(words).map_or(Ok(()), Err)?;
            let is_given = matches!(label.lead, Lead::Report | Lead::Copula)
                || (label.lead > Lead::Nothing && count == 1);
            match label.support(words) {
                _ if is_alone
                    && (count == 1 || part.is_item)
                    && text.passage.source != Source::Input
                    && text.passage.vouches(words) =>
                {
                    Ok(())
                }
                support if support < self.best[part.field] && !part.is_item => {
                    Err("another number fits the step better".into())
                }
                0 if !is_given
                    || is_status
                    || text.tokens[at].kind == Kind::Word
                    || !matches!(
                        text.passage.source,
                        Source::Error | Source::Call(_) | Source::Person
                    ) =>
                {
                    Err("nothing beside it says that it is this value".into())
                }
                _ => Ok(()),
            }
        };
        let candidates = self.numbers(text, part, words).filter_map(|(at, label, values)| {
            // A model that drops the cents, or forgets to count in them, is told so.
            let is_near = text.readings[at]
                .iter()
                .any(|it| it.approximate().trunc() == value.approximate().trunc());
            let verdict = match values.first() {
                _ if values.contains(&value) => judge(&label, at),
                Some(meant) if is_near => {
                    judge(&label, at).and(Err(format!("that is {}", meant.approximate())))
                }
                _ => return None,
            };
            Some((at..at + 1, verdict))
        });
        candidates.collect()
    }

    fn as_words(
        &self,
        text: &Text<'_>,
        leaf: &Value,
        part: &Part<'_>,
        words: &Vocabulary,
    ) -> Vec<Candidate> {
        let is_variant = leaf.as_str().is_some_and(|name| self.is_in_schema(name));
        let own_name = if part.field.is_empty() { &self.wanted.name } else { part.field };
        // Each spelling, whether it needs the step's words beside it, and whether it must be negated.
        let spellings: &[(&str, bool, bool)] = match leaf {
            Value::String(text) => &[(text, false, false)],
            Value::Bool(true) => {
                &[("true", false, false), ("yes", false, false), (own_name, false, false)]
            }
            Value::Bool(false) => {
                &[("false", false, false), ("no", true, false), (own_name, false, true)]
            }
            _ => &[("null", true, false), ("none", true, false), ("[]", true, false)],
        };
        let mut candidates = Vec::new();
        for &(spelling, needs_name, is_negated) in spellings {
            let is_phrase = leaf.is_boolean() && spelling == own_name;
            let mut sought = tokens(spelling);
            sought.retain(|token| {
                !((is_variant && token.kind == Kind::Mark)
                    || (is_phrase && token.is("is has check get")))
            });
            let kept = || {
                text.tokens.iter().enumerate().filter(|(_, token)| !(is_variant && token.is("-")))
            };
            let kept: Vec<_> = kept().collect();
            let matches = kept.windows(sought.len().max(1)).filter(|window| {
                window.iter().map(|it| &it.1.text).eq(sought.iter().map(|it| &it.text))
            });
            for window in matches {
                let at = window[0].0..window[window.len() - 1].0 + 1;
                let negations = text.tokens[..at.start]
                    .iter()
                    .rev()
                    .take(3)
                    .take_while(|token| token.is(NEGATIONS) || token.is("been be"))
                    .count();
                let has_negation = text.tokens[at.start - negations..at.start]
                    .iter()
                    .any(|token| token.is(NEGATIONS));
                let label = self.label(text, at.start - negations..at.end, part);
                let is_named = label.names.iter().any(|name| words.weight(name) > 0);
                let is_key = text.tokens[at.end..]
                    .iter()
                    .find(|next| !next.is("\" '"))
                    .is_some_and(|next| next.is(": ="));
                let is_own_words = sought.iter().any(|word| words.is_diagnostic(word))
                    || sought.iter().all(|word| words.weight(word) > 0);
                let is_given = (is_named && label.lead > Lead::Nothing)
                    || (label.lead >= Lead::Quote
                        && !label
                            .names
                            .first()
                            .is_some_and(|name| words.is_diagnostic(name) && !is_variant));
                let is_whole = at.len() == text.tokens.len() && !text.passage.is_failure;
                candidates.push((
                    at,
                    match () {
                        _ if has_negation != is_negated => Err("there it says the opposite".into()),
                        _ if is_whole && text.passage.vouches(words) => Ok(()),
                        _ if is_whole => Err("that call asked about something else".into()),
                        _ if is_key && !part.is_item => {
                            Err("there it is a name, not a value".into())
                        }
                        _ if !leaf.is_string()
                            && !is_phrase
                            && !is_named
                            && (needs_name || label.lead != Lead::Report) =>
                        {
                            Err("nothing beside it says that it is this value".into())
                        }
                        _ if text.passage.is_failure
                            && (!is_given || (is_own_words && leaf.is_string() && !is_variant)) =>
                        {
                            Err("there it is a part of the failure's own wording".into())
                        }
                        _ if (is_variant || is_phrase)
                            && text.passage.source == Source::Input
                            && !is_named =>
                        {
                            Err("the request does not state it".into())
                        }
                        _ => Ok(()),
                    },
                ));
            }
        }
        candidates
    }
}

fn quote(text: &str, span: &Range<usize>) -> String {
    const AROUND: usize = 40;
    let (start, end) = (
        text.ceil_char_boundary(span.start.saturating_sub(AROUND)),
        text.floor_char_boundary(span.end + AROUND),
    );
    clip(text[start..end].trim(), 400).into_owned()
}
