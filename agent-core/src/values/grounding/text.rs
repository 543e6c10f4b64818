//! A passage, cut into tokens and made ready for the search.

use std::ops::Range;

use serde_json::Value;

use super::headings;
use super::numbers::readings;
use super::subject::Subject;
use super::tokens::{Kind, Token, tokens};
use super::units::Unit;
use super::vocabulary::Vocabulary;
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
    pub(super) fn vouches(&self, words: &Vocabulary) -> bool {
        self.origin.as_ref().is_none_or(|origin| tokens(origin).iter().any(|word| words.has(word)))
    }
}

pub(super) struct Text<'a> {
    pub passage: &'a Passage,
    pub tokens: Vec<Token>,
    /// The headings over each token, in a table and in an object.
    pub cells: Vec<Option<[Range<usize>; 2]>>,
    pub keys: Vec<Range<usize>>,
    /// The currency that it declares apart from its numbers.
    pub currency: Option<Unit>,
    mentions: Vec<usize>,
    /// What the recovery's own call passed in. A tool that repeats it proves nothing.
    echoes: Vec<Token>,
    is_about_another: bool,
}

impl<'a> Text<'a> {
    pub fn new(passage: &'a Passage, subject: &Subject<'_>) -> Self {
        let own =
            passage.arguments.as_object().filter(|_| matches!(passage.source, Source::Call(_)));
        let echoes = own.into_iter().flatten().flat_map(|(_, value)| tokens(&value.to_string()));
        let echoes =
            echoes.filter(|token| token.kind != Kind::Mark && !subject.has_value(token)).collect();
        let tokens = tokens(&passage.text);
        let (cells, keys) = (headings::of_cells(&tokens), headings::of_objects(&tokens));
        let mentions = subject.mentions(&tokens, &passage.text);
        let is_about_another = mentions.is_empty() && subject.is_other_call(&passage.arguments);
        let declared = tokens.iter().skip_while(|token| !token.is("currency")).take(5);
        let currency = declared.filter_map(Unit::of).find(|unit| unit.is_currency());
        Self { passage, tokens, cells, keys, currency, mentions, echoes, is_about_another }
    }

    /// Whether the value at `at` is said of `subject`.
    pub fn check_subject(&self, subject: &Subject<'_>, at: &Range<usize>) -> Result<(), String> {
        let mut own = self.tokens[at.clone()].iter().filter(|token| token.kind != Kind::Mark);
        let is_echo = |token: &Token| {
            self.echoes.iter().any(|echo| {
                echo.text == token.text
                    || readings(echo).iter().any(|it| readings(token).contains(it))
            })
        };
        match subject.other(&self.tokens, &self.mentions, at.clone()) {
            Some(other) => {
                Err(format!("it is said of `{}`", &self.passage.text[other.span.clone()]))
            }
            None if self.is_about_another => Err("that call asked about something else".into()),
            None if self.tokens[at.start].kind == Kind::Number
                && self.mentions.binary_search(&at.start).is_ok() =>
            {
                Err("there it names what the step asked about, or another like it".into())
            }
            None if !self.echoes.is_empty() && own.all(is_echo) => {
                Err("it only repeats what you passed to the tool".into())
            }
            None => Ok(()),
        }
    }

    pub fn evidence(&self, part: String, at: &Range<usize>) -> Evidence {
        let source = self.passage.source.clone();
        Evidence { part, source, span: self.span(at), quote: self.quote(at) }
    }

    pub fn quote(&self, at: &Range<usize>) -> String {
        const AROUND: usize = 40;
        let (text, span) = (&self.passage.text, self.span(at));
        let start = text.ceil_char_boundary(span.start.saturating_sub(AROUND));
        clip(text[start..text.floor_char_boundary(span.end + AROUND)].trim(), 400).into_owned()
    }

    fn span(&self, at: &Range<usize>) -> Range<usize> {
        self.tokens[at.start].span.start..self.tokens[at.end - 1].span.end
    }
}
