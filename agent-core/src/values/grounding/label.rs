//! What the words beside a value say that it is.
//!
//! The step's own name and description are the vocabulary. The lists here are English grammar, and
//! the terms in which any failure is reported. Without either, a text supports no value.

use std::collections::HashSet;
use std::ops::Range;

use super::numbers::{MAJOR_UNITS, MINOR_UNITS};
use super::tokens::{Kind, Token, tokens};

const GRAMMAR: &str = "a an the this that it its their your our s of for to in on at by from with as and or \
    but if after before since until within than per about up out how many much what which whether not no";
const COPULAS: &str = "is are was were be been now still only currently";
const REPORTING: &str = "say said show showed read hold held got give gave list listed contain contained \
    state stated report reported return returned found equal become became has have had";
/// The verbs that any tool's name or description may begin with.
const ASKING: &str = "look find fetch load query check tell describe";
pub(super) const NEGATIONS: &str = "not no never t without yet longer";
/// What a failure says of itself.
const DIAGNOSTIC: &str = "error errno exception code status http fail failed failure refused denied unavailable \
    unknown timeout timed retry retrie attempt trie time limit quota port line column byte version id request \
    connection ms sec second minute";

/// The words that describe a wanted part.
pub(super) struct Vocabulary {
    /// Of the field's own name.
    field: HashSet<String>,
    step: HashSet<String>,
}

impl Vocabulary {
    /// The names of `arguments` say whom the value is about, and so not what it is.
    pub fn new(field: &str, step: &str, arguments: &str) -> Self {
        let stems = |text| -> HashSet<String> {
            let words = tokens(text)
                .into_iter()
                .filter(|word| word.kind == Kind::Word && !is_filler(word) && !word.is(ASKING));
            words.map(|word| word.stem().to_owned()).collect()
        };
        Self { field: stems(field), step: &stems(step) - &stems(arguments) }
    }

    pub fn weight(&self, word: &Token) -> u32 {
        if self.field.contains(word.stem()) { 3 } else { self.step.contains(word.stem()).into() }
    }

    pub fn has_any(&self, list: &str) -> bool {
        // A field that names a unit of money overrules the step's description.
        let has =
            |words: &HashSet<String>, list: &str| list.split(' ').any(|word| words.contains(word));
        has(&self.field, list)
            || (has(&self.step, list)
                && !has(&self.field, MINOR_UNITS)
                && !has(&self.field, MAJOR_UNITS))
    }

    pub fn is_diagnostic(&self, word: &Token) -> bool {
        word.is(DIAGNOSTIC) && self.weight(word) == 0
    }
}

fn is_filler(word: &Token) -> bool {
    word.is(GRAMMAR) || word.is(COPULAS) || word.is(REPORTING)
}

fn is_money(token: &Token) -> bool {
    token.is(MINOR_UNITS) || token.is(MAJOR_UNITS)
}

/// How a value is brought into its sentence.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Lead {
    Nothing,
    /// A colon or an equals sign.
    Key,
    Copula,
    /// Quotes or markup.
    Quote,
    /// A verb such as "says".
    Report,
}

/// The surroundings of one value in a text.
pub(super) struct Label<'a> {
    /// The words that name it, nearest first: `Total` in "Total: 5" and in "the total is now 5".
    pub names: Vec<&'a Token>,
    pub lead: Lead,
    /// The word or sign of money right beside it, or else the word that follows it.
    pub unit: Option<&'a Token>,
    /// The next word of substance, as in "7 in stock".
    following: Option<&'a Token>,
}

impl<'a> Label<'a> {
    /// `is_passed` picks what may stand between a name and the value: its subject, or other items.
    pub fn of(text: &'a [Token], at: Range<usize>, is_passed: impl Fn(usize) -> bool) -> Self {
        const REACH: usize = 40;
        let sign = text[..at.start].last().filter(|token| token.is(MAJOR_UNITS));
        let (mut names, mut lead, mut has_passed) = (Vec::new(), Lead::Nothing, false);
        for index in (0..at.start - usize::from(sign.is_some())).rev().take(REACH) {
            let token = &text[index];
            let found = match token.kind {
                _ if is_passed(index) => (has_passed = true, Lead::Nothing).1,
                Kind::Word if !is_filler(token) => {
                    names.push(token);
                    continue;
                }
                Kind::Mark if token.text == "-" => continue,
                _ if !names.is_empty() => break,
                Kind::Word if token.is(REPORTING) => Lead::Report,
                Kind::Word if token.is(COPULAS) => Lead::Copula,
                Kind::Word if has_passed => Lead::Nothing,
                Kind::Mark if token.is(": =") => Lead::Key,
                Kind::Mark if token.is("\" ' ` “ ‘ >") && index + 1 == at.start => Lead::Quote,
                Kind::Mark if !token.is(". , ; ! ? { }") => Lead::Nothing,
                _ => break,
            };
            lead = if found > lead { found } else { lead };
        }
        names.truncate(3);
        let after = || {
            text[at.end..]
                .iter()
                .take(3)
                .take_while(|token| token.kind == Kind::Word || is_money(token))
        };
        let unit = sign.or(after().next().filter(|word| !is_filler(word)));
        Self { names, lead, unit, following: after().find(|word| !is_filler(word)) }
    }

    /// Whether the text speaks of money in a unit from `list`, beside the value or in its name.
    pub fn has_unit(&self, list: &str) -> bool {
        let unit = self.unit.filter(|unit| is_money(unit));
        unit.or(self.names.iter().copied().find(|name| is_money(name)))
            .is_some_and(|unit| unit.is(list))
    }

    /// How strongly the words beside the value describe what is wanted.
    pub fn support(&self, wanted: &Vocabulary) -> u32 {
        let after = if self.names.is_empty() { self.following } else { self.unit };
        let words = self.names.iter().copied().chain(after).filter(|word| !is_money(word));
        let is_amount = self.has_unit(MINOR_UNITS) || self.has_unit(MAJOR_UNITS);
        2 * words.map(|word| wanted.weight(word)).sum::<u32>() + u32::from(is_amount)
    }

    /// Why a number with this label is something else than what is wanted, if it is.
    pub fn objection(&self, wanted: &Vocabulary) -> Option<String> {
        let wants_money = wanted.has_any(MINOR_UNITS) || wanted.has_any(MAJOR_UNITS);
        let is_named = self.names.first().is_some_and(|name| wanted.weight(name) > 0);
        match self.unit {
            Some(unit) if is_money(unit) || wanted.weight(unit) > 0 => None,
            Some(unit) if wants_money || !is_named || wanted.is_diagnostic(unit) => {
                Some(format!("there it belongs to `{}`", unit.text))
            }
            _ => self
                .names
                .first()
                .filter(|name| wanted.is_diagnostic(name))
                .map(|name| format!("there it is the `{}`", name.text)),
        }
    }
}
