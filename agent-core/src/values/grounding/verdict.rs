//! Whether a statement says that its value is the wanted one.

use std::ops::Range;

use super::statement::{QUOTES, Statement};
use super::subject::Subject;
use super::text::Text;
use super::tokens::{INLINE, Kind, Token};
use super::units::Unit;
use super::vocabulary::Vocabulary;
use crate::values::evidence::Source;

const NEGATIONS: &str = "not never no 't";
/// What a text can come from, and so what can "say" a value.
const SOURCES: &str = "page feed reply response answer text field body source service server api site \
    file document message signal last";
/// How a failure speaks of a text that it could not read.
const FORMS: &str = "parse decode convert variant markup string number integer float digit boolean";
const COMPLAINTS: &str = "cannot can could couldn not 't failed unable to unknown value type found near \
    came back returned as";
const FAULTS: &str = "bad invalid unexpected malformed";
/// What a failure says of itself.
const DIAGNOSTIC: &str = "error exception failed failure refused denied unavailable timeout timed \
    connection found forbidden unauthorized";
const PLACEHOLDERS: &str = "none null nil unknown not no nobody n tbd";
const UNLABELLED: &str = "nothing beside it says that it is this value";

/// The form in which a value stands in a text.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Form {
    Number,
    Text,
    Variant,
    /// A word such as "yes" or "none".
    Literal,
    /// The words of a boolean's own name, which must be negated or must not.
    Claim {
        is_negated: bool,
    },
    List,
}

/// How well a statement supports its value.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Support {
    /// It is presented bare, or under a generic noun.
    Implied,
    Named,
}

/// One place where a value stands.
pub(super) struct Place<'a> {
    pub text: &'a Text<'a>,
    pub at: Range<usize>,
    pub form: Form,
    pub wanted: &'a Vocabulary,
    pub subject: &'a Subject<'a>,
}

impl Place<'_> {
    pub fn verdict(&self) -> Result<Support, String> {
        let said = Statement::around(self.text, &self.at, self.form == Form::List);
        let support = match self.is_all_of_a_result(&said) {
            true if self.text.passage.vouches(self.wanted) => Support::Implied,
            true => return Err("that call asked about something else".into()),
            false => self.support(&said)?,
        };
        self.text.check_subject(self.subject, &self.at).map(|()| support)
    }

    fn is_all_of_a_result(&self, said: &Statement<'_>) -> bool {
        let Text { tokens, passage, .. } = self.text;
        let is_wrapping = |token: &Token| {
            token.is(QUOTES)
                || token.is("\n")
                || (self.form == Form::List && token.is("[ ]"))
                || (self.form == Form::Number && self.is_wanted_unit(token))
        };
        let mut around = tokens[..self.at.start].iter().rev().chain(&tokens[self.at.end..]);
        !passage.is_failure
            && passage.source != Source::Input
            && said.label.is_empty()
            && tokens.len() - self.at.len() < 8
            && around.all(is_wrapping)
    }

    fn support(&self, said: &Statement<'_>) -> Result<Support, String> {
        let Text { passage, tokens, .. } = self.text;
        let (is_number, units) = (self.form == Form::Number, said.units());
        let is_fault = |word: &Token| passage.is_failure && word.is(FAULTS);
        let is_unread = passage.is_failure
            && said.is_quoted
            && said.label.iter().any(|word| word.is(FORMS) || is_fault(word));
        let is_generic = |word: &Token| match self.form {
            Form::Number => {
                // On a page, a price may be that of one item of many.
                let is_own_price = passage.source == Source::Error && word.is("price cost");
                self.wanted.is_generic(word, &units) || (self.wanted.is_sum && is_own_price)
            }
            Form::Variant | Form::Claim { .. } => word.is("status state"),
            _ => false,
        };
        let is_claim = matches!(self.form, Form::Claim { .. });
        let is_known = |word: &Token| match Unit::of(word) {
            Some(unit) if is_number || self.form == Form::List => self.wanted.takes(unit),
            _ => self.wanted.has(word) || self.subject.is_named_by(word) || is_generic(word),
        };
        let is_owner = |word: &Token| {
            let rest = &passage.text[word.span.end..];
            rest.starts_with("'s") || rest.starts_with("’s")
        };
        let fits_label = |word: &Token| {
            is_known(word)
                || is_fault(word)
                || (is_number && word.is("amount value count"))
                || (is_number && self.wanted.is_sum && word.is("price cost paid charged to pay"))
                || (self.form == Form::Text && word.is("name"))
                || (is_claim && (word.is(NEGATIONS) || word.is("yet longer hasn")))
                || (said.report.is_some() && (word.is(SOURCES) || is_owner(word)))
                || (is_unread && (word.is(FORMS) || word.is(COMPLAINTS) || word.is(SOURCES)))
        };
        let fits_tail = |word: &Token| match self.form {
            Form::Number if self.wanted.wants(Unit::is_money) && word.text.ends_with('s') => {
                self.is_wanted_unit(word)
            }
            Form::Number => {
                is_known(word) || word.is("left") || (said.report.is_some() && word.is("behind"))
            }
            Form::Claim { .. } => is_known(word) || word.is("full"),
            Form::Variant => is_known(word),
            Form::List => self.is_wanted_unit(word),
            Form::Text | Form::Literal => false,
        };
        if let Some(word) = said.label.iter().find(|word| !fits_label(word)) {
            return Err(format!("there it is the `{}`, or is qualified by that", word.text));
        }
        if let Some(word) = said.tail.iter().copied().find(|word| !fits_tail(word)).or(said.doubt) {
            return Err(format!("there it goes with `{}`", word.text));
        }

        let is_foreign = |unit| self.wanted.wants(Unit::is_currency) && !self.wanted.takes(unit);
        if is_number && self.text.currency.is_some_and(is_foreign) {
            return Err("that text is in another currency".into());
        }

        let words: Vec<_> = if is_number { said.words().collect() } else { said.label.clone() };
        let is_linked = said.has_key || said.has_copula;
        let is_named = self.wanted.is_named_by(&words);
        let is_of_subject = is_linked
            && (said.label.iter().any(|word| self.subject.is_named_by(word))
                || (said.label.iter().all(|word| !self.wanted.has(word)) && tokens[0].is("it")));
        let is_received = passage.source != Source::Input
            && (is_unread || said.report.is_some_and(|verb| self.reports(verb, said)));
        let has_generic = said.label.iter().any(|word| is_generic(word));
        let is_implied = match self.form {
            Form::Number => has_generic || is_received || (is_of_subject && !units.is_empty()),
            Form::Variant => is_received || is_of_subject || (has_generic && is_linked),
            Form::Claim { is_negated } => {
                if said.label.iter().any(|word| word.is(NEGATIONS)) != is_negated {
                    return Err("there it says the opposite".into());
                }
                is_of_subject || (has_generic && is_linked) || self.is_a_sentence(said)
            }
            Form::Text | Form::Literal | Form::List => is_received,
        };
        match () {
            _ if !is_named && !is_implied => Err(UNLABELLED.into()),
            _ if matches!(self.form, Form::Text | Form::List)
                && tokens[self.at.start].is(PLACEHOLDERS) =>
            {
                Err("there it says that there is none".into())
            }
            _ if self.form == Form::Text => self.check_text(said).map(|()| Support::Named),
            _ if self.is_about_the_failure(said, is_named) => {
                Err("there it is a part of the failure's own wording".into())
            }
            _ => Ok(if is_named { Support::Named } else { Support::Implied }),
        }
    }

    fn is_wanted_unit(&self, token: &Token) -> bool {
        Unit::of(token).is_some_and(|unit| self.wanted.takes(unit))
    }

    /// In "expected 2 rows, got 3", what was got is no value.
    fn reports(&self, verb: &Token, said: &Statement<'_>) -> bool {
        let mut before = self.text.tokens[..self.at.start].iter().rev().take(6);
        said.is_quoted
            || !said.units().is_empty()
            || (self.form != Form::Text
                && (verb.is("say said read show hold") || before.any(|word| word.is(FORMS))))
    }

    /// As "Paid in full." is, and a column's header is not.
    fn is_a_sentence(&self, said: &Statement<'_>) -> bool {
        let Text { tokens, passage, .. } = self.text;
        let start = self.at.start.saturating_sub(said.label.len());
        let mut marks = tokens[self.at.end..].iter().take(8).filter(|it| it.kind == Kind::Mark);
        !passage.is_failure
            && passage.source != Source::Input
            && tokens[..start].last().is_none_or(|last| last.is(". ! \n"))
            && marks.next().is_some_and(|end| end.is(". !"))
    }

    fn is_about_the_failure(&self, said: &Statement<'_>, is_named: bool) -> bool {
        let first = &self.text.tokens[self.at.start];
        let is_status = matches!(first.text.parse(), Ok(301..=308 | 400..=431 | 500..=511));
        match self.form {
            Form::Number => is_status && !is_named && !said.is_quoted && said.units().is_empty(),
            _ if !self.text.passage.is_failure => false,
            Form::Variant if !is_named && first.is(DIAGNOSTIC) => true,
            _ => !(said.has_key || said.has_copula || said.is_quoted || said.report.is_some()),
        }
    }

    /// Free text has no form of its own, so its ends must be plain to see.
    fn check_text(&self, said: &Statement<'_>) -> Result<(), String> {
        let Text { tokens, passage, .. } = self.text;
        let (own, after) = (&tokens[self.at.clone()], &tokens[self.at.end..]);
        let is_capital =
            |word: &Token| passage.text[word.span.clone()].starts_with(char::is_uppercase);
        let is_edge = |token: &Token| token.is(QUOTES) || token.is(INLINE);
        let before = tokens[..self.at.start].last();
        let is_enclosed = before.is_some_and(is_edge) && after.first().is_some_and(is_edge);
        let goes_on = match after {
            [next, ..] if next.kind != Kind::Mark => true,
            [_, _, colon, ..] if colon.is(": =") => false,
            [mark, next, ..] if mark.is(",") => is_capital(next),
            [mark, next, ..] if mark.is(".") => {
                next.span.start == mark.span.end && next.kind != Kind::Mark
                    || own.last().is_some_and(|last| last.text.len() < 3 && is_capital(next))
            }
            _ => false,
        };
        let starts_earlier = said.has_key && before.is_some_and(|it| it.kind != Kind::Mark);
        let has_more = own.iter().any(|token| token.is("\n ;"))
            || passage.text[own[0].span.start..own[own.len() - 1].span.end].contains(": ");
        let stands_out = is_capital(&own[0]) || own[0].kind != Kind::Word;
        match () {
            _ if passage.is_failure && own.iter().any(|word| word.is(DIAGNOSTIC)) => {
                Err("there it is a part of the failure's own wording".into())
            }
            _ if is_enclosed => Ok(()),
            _ if goes_on || starts_earlier || has_more => {
                Err("the text there begins or ends elsewhere".into())
            }
            _ if stands_out || (said.has_key && !passage.is_failure) => Ok(()),
            _ => Err(UNLABELLED.into()),
        }
    }
}
