//! Reading the clause around a value: its label, how it is brought in, and what follows it.

use std::ops::Range;

use super::text::Text;
use super::tokens::{BLOCK, INLINE, Kind, Token};
use super::units::Unit;

/// How many tokens a clause may have on either side of its value.
const REACH: usize = 32;
pub(super) const QUOTES: &str = "\" ' ` “ ” ‘ ’";
/// Words that leave a statement's meaning as it is. Those of time are all of the present.
const NEUTRAL: &str = "a an the this it its their your our 's has have now still only currently today \
    current new final grand";
const COPULAS: &str = "is are been isn aren";
const REPORTING: &str = "say said read show got found received hold";
const CHANGING: &str = "changed moved went updated rose fell";
/// These take back a statement from outside its clause.
const CONDITIONS: &str = "if unless when once until suppose assuming yesterday tomorrow formerly";
const HEDGES: &str = "or not if unless until estimated approx expected example e.g like previous \
    previously formerly before was plus excluding";

/// The clause around one value, less its neutral words.
#[derive(Default)]
pub(super) struct Statement<'a> {
    /// What stands before the value, nearest first.
    pub label: Vec<&'a Token>,
    /// What stands after it, and a currency's sign before it.
    pub tail: Vec<&'a Token>,
    /// A verb such as "says" right before the value. The label is then who says it.
    pub report: Option<&'a Token>,
    /// What makes the clause a condition, a question, a name or a fragment.
    pub doubt: Option<&'a Token>,
    /// Whether a colon or a table's cell ties the label to the value.
    pub has_key: bool,
    pub has_copula: bool,
    pub is_quoted: bool,
    pub is_negative: bool,
}

impl<'a> Statement<'a> {
    pub fn around(text: &'a Text<'_>, at: &Range<usize>, is_list: bool) -> Self {
        let (tokens, mut start, mut this) = (&text.tokens[..], at.start, Self::default());
        if let [before @ .., sign] = &tokens[..start]
            && Unit::of(sign).is_some_and(Unit::is_currency)
        {
            this.tail.push(sign);
            this.is_negative =
                before.last().is_some_and(|it| it.is("- −") && it.span.end == sign.span.start);
            start -= 1 + usize::from(this.is_negative);
        }
        match &text.cells[start] {
            Some(headers) => {
                let words = headers.iter().flat_map(|cell| tokens[cell.clone()].iter().take(REACH));
                this.label.extend(words.filter(|word| !word.is(NEUTRAL) && !word.is("( ) in")));
                this.has_key = true;
            }
            None => this.read_back(&tokens[..start], text.passage.is_failure, is_list),
        }
        let key = tokens[text.keys[start].clone()].iter().take(REACH);
        this.label.extend(key.filter(|word| !word.is("data result body reply response")));
        let sentence = tokens[..start].iter().rev().take(REACH).take_while(|it| !it.is(". ; ! \n"));
        this.doubt = this.doubt.or(sentence.into_iter().find(|word| word.is(CONDITIONS)));
        this.read_on(&tokens[at.end..]);
        this
    }

    fn read_back(&mut self, mut before: &'a [Token], is_failure: bool, is_list: bool) {
        let (mut blocks, mut is_in_brackets, mut is_linking) = (0, false, true);
        for _ in 0..REACH {
            let [rest @ .., token] = before else { return };
            before = rest;
            let follows = |list| rest.last().is_some_and(|last| last.is(list));
            let is_first = self.label.is_empty() && self.report.is_none();
            match () {
                _ if token.is(INLINE) => self.is_quoted |= is_first && !self.has_key,
                _ if token.is(QUOTES) && self.label.is_empty() => self.is_quoted |= !self.has_key,
                _ if token.is(": = ? |") && is_first && !self.has_key => self.has_key = true,
                _ if token.is("[") && is_linking && is_list => {}
                _ if token.is(BLOCK) && is_linking && !is_list && blocks < 2 => blocks += 1,
                _ if token.is("\n") && is_linking && follows("[") => {}
                _ if token.is("\n")
                    && is_linking
                    && !is_list
                    && (follows(":") || follows(BLOCK)) => {}
                // A failure is told as a chain of clauses with colons between them.
                _ if token.is(":") && !is_failure => {}
                _ if token.is(")")
                    && let Some(open) = inclusion(rest) =>
                {
                    before = &rest[..open]
                }
                _ if token.is(")") => is_in_brackets = true,
                _ if token.is("(") && is_in_brackets => is_in_brackets = false,
                _ if token.is(QUOTES)
                    || token.is(BLOCK)
                    || token.is(". , ; : ! ? \n | { } ( [") =>
                {
                    self.doubt = rest.last().filter(|word| token.is(QUOTES) && word.is(HEDGES));
                    return;
                }
                _ if token.is(NEUTRAL) || token.is("and but") => {}
                // In "a page that says", the page alone is who says it.
                _ if token.is("that which") && self.report.is_some() && self.label.is_empty() => {
                    return self.label.extend(rest.last());
                }
                _ if token.is(COPULAS) => self.has_copula = true,
                _ if token.is("of") && follows("number") => before = &rest[..rest.len() - 1],
                _ if token.is("of") || (token.is("for in - # * •") && !is_first) => {}
                _ if token.is("*") && (self.has_key || follows(": *")) => {}
                _ if token.is(REPORTING) && is_first => self.report = Some(token),
                _ if token.is("to") && follows("come came amount") => {
                    (before, self.has_copula) = (&rest[..rest.len() - 1], true);
                }
                _ if token.is("to") && is_first => match change(rest) {
                    Some(verb) => (before, self.has_copula) = (&rest[..verb], true),
                    None if rest.last().is_some_and(|verb| verb.text.ends_with("ed")) => {}
                    None => self.label.push(token),
                },
                _ => self.label.push(token),
            }
            self.has_key |= blocks > 0 && !self.label.is_empty();
            is_linking &= token.kind == Kind::Mark && !self.has_key;
        }
        self.doubt = before.last();
    }

    fn read_on(&mut self, after: &'a [Token]) {
        for (at, token) in after.iter().enumerate() {
            let next = after.get(at + 1);
            let precedes = |list| next.is_some_and(|next| next.is(list));
            let doubt = match () {
                _ if at == REACH || token.is(": = ?") => Some(token),
                _ if token.is(QUOTES) => next.filter(|_| precedes(": =")),
                _ if token.is(", (") => {
                    next.filter(|it| it.is(HEDGES) || (token.is(",") && it.kind == Kind::Number))
                }
                _ if token.is(BLOCK) || token.is(". ; ! \n | ) ] } and but including incl") => None,
                _ if token.is("as") && precedes("of") => None,
                _ if token.is(INLINE) || token.is(NEUTRAL) || token.is("in for *") => continue,
                _ => {
                    self.tail.push(token);
                    continue;
                }
            };
            self.doubt = self.doubt.or(doubt);
            return;
        }
    }

    pub fn words(&self) -> impl Iterator<Item = &'a Token> {
        self.label.iter().chain(&self.tail).copied()
    }

    pub fn units(&self) -> Vec<Unit> {
        self.words().filter_map(Unit::of).collect()
    }
}

/// Where "changed" or "changed from X" begins, if `before` ends with it.
fn change(before: &[Token]) -> Option<usize> {
    let (at, _) = before.iter().enumerate().rev().take(5).find(|(_, word)| word.is(CHANGING))?;
    before.get(at + 1).is_none_or(|next| next.is("from")).then_some(at)
}

/// Where "(including tax" begins, if `before` ends with such a remark.
fn inclusion(before: &[Token]) -> Option<usize> {
    let (at, _) = before.iter().enumerate().rev().take(6).find(|(_, mark)| mark.is("("))?;
    before.get(at + 1).is_some_and(|next| next.is("incl including")).then_some(at)
}
