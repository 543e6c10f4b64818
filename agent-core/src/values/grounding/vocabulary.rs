//! The words in which a step says what it wants.

use std::collections::HashSet;

use super::subject::Subject;
use super::tokens::{Kind, Token, tokens};
use super::units::{PIECES, Unit};

const GRAMMAR: &str = "a an the this that it its their your our 's of for to in on at by from with as and \
    or but per about up out how many much what which whether is are was were be been has have";
/// The verbs that any tool's name or description may begin with.
const ASKING: &str =
    "look find fetch load query check tell describe get give say read list return show";
/// Nouns that say what sort of value something is, and not which.
const SORTS: &str = "amount sum value count quantity qty number name status state";
/// What follows these in a description is not what is wanted.
const LIMITS: &str = ". ; not no never without excluding except before after unless if";

/// The words that describe a wanted part.
pub(super) struct Vocabulary {
    /// A label names the part if it has all the words of one of these.
    names: Vec<Vec<String>>,
    words: HashSet<String>,
    units: Vec<Unit>,
    /// Whether a noun such as "amount" is enough to name it.
    is_plain: bool,
    is_count: bool,
    /// Whether it is simply what something comes to, which is also what is charged and paid.
    pub is_sum: bool,
}

impl Vocabulary {
    pub fn new(field: &str, name: &str, description: &str, subject: &Subject<'_>) -> Self {
        let (field, name, mut description) = (tokens(field), tokens(name), tokens(description));
        let units = |words: &[Token]| words.iter().filter_map(Unit::of).collect::<Vec<_>>();
        // A field's unit overrules the step's.
        let units = Some(units(&field))
            .filter(|own| !own.is_empty())
            .unwrap_or_else(|| [units(&name), units(&description)].concat());
        let is_count = [&field, &name, &description]
            .into_iter()
            .flatten()
            .any(|word| word.is("count many quantity number"));
        description.truncate(description.iter().take_while(|word| !word.is(LIMITS)).count());

        let is_own = |word: &&Token| word.kind != Kind::Mark && !word.is(GRAMMAR);
        let is_topic = |word: &&Token| is_own(word) && !word.is(ASKING) && !subject.has_name(word);
        let of_field = name_in(field.iter().filter(is_own));
        let of_step = name_in(name.iter().filter(is_topic));
        // The first phrase that is no owner: "price" in "Read an item's price from the feed".
        let phrase = description
            .split_inclusive(|word| !is_topic(&word))
            .filter(|phrase| !phrase.last().is_some_and(|end| end.is("'s")))
            .map(|phrase| name_in(phrase.iter().filter(is_topic)))
            .find(|phrase| phrase.iter().any(|word| !is_sort(word)))
            .unwrap_or_default();
        let is_elsewhere = !phrase.iter().any(|word| of_step.contains(word))
            && description.iter().any(|word| of_step.iter().any(|own| own == word.root()));
        let is_plain = of_field.iter().all(|word| is_sort(word))
            && (if phrase.is_empty() { &of_step } else { &phrase }).len() < 2;
        let mut names = match () {
            _ if !of_field.is_empty() => vec![of_field],
            _ if is_elsewhere => vec![of_step],
            _ => vec![of_step, phrase],
        };
        names.retain(|name| !name.is_empty());
        let words =
            field.iter().filter(is_own).chain(name.iter().chain(&description).filter(is_topic));
        let words = words.map(|word| word.root().to_owned()).collect();
        let is_sum = units.iter().any(|unit| unit.is_money())
            && names
                .iter()
                .any(|name| matches!(&name[..], [word] if word == "total" || word == "amount"));
        Self { names, words, units, is_plain, is_count, is_sum }
    }

    pub fn has(&self, word: &Token) -> bool {
        self.words.contains(word.root())
    }

    pub fn is_named_by(&self, label: &[&Token]) -> bool {
        let is_there = |own: &String| label.iter().any(|word| word.root() == own);
        self.names.iter().any(|name| name.iter().all(is_there))
    }

    /// Whether `word` is a generic noun for a number like this one, which stands in `units`.
    pub fn is_generic(&self, word: &Token, units: &[Unit]) -> bool {
        let is_money = self.units.iter().chain(units).any(|unit| unit.is_money());
        let is_measured = self.wants(|unit| !unit.is_money() && unit != Unit::Measure(PIECES))
            && units.is_empty();
        self.is_plain
            && !is_measured
            && (word.is("value")
                || (is_money && word.is("amount sum due"))
                || (!is_money && self.is_count && word.is("count quantity qty")))
    }

    pub fn wants(&self, test: impl Fn(Unit) -> bool) -> bool {
        self.units.iter().copied().any(test)
    }

    /// Whether a number in `unit` can be the wanted one.
    pub fn takes(&self, unit: Unit) -> bool {
        match unit {
            _ if self.units.contains(&unit) => true,
            Unit::Measure(_) => false,
            Unit::Currency(_) if self.wants(Unit::is_currency) => false,
            _ => self.wants(Unit::is_money) || (self.units.is_empty() && !self.is_count),
        }
    }
}

fn is_sort(root: &str) -> bool {
    SORTS.split(' ').any(|sort| sort.trim_end_matches('e') == root || sort == root)
}

/// A name's words without its units, and without its generic nouns unless they are all it has.
fn name_in<'a>(words: impl Iterator<Item = &'a Token>) -> Vec<String> {
    let words = words.filter(|word| Unit::of(word).is_none()).map(|word| word.root().to_owned());
    let (sorts, own): (Vec<_>, Vec<_>) = words.partition(|word| is_sort(word));
    if own.is_empty() { sorts } else { own }
}
