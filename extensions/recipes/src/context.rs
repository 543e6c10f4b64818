//! The symbols that stand on one side of a position.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::text::{Symbol, Token};

/// Symbols, nearest first.
#[derive(Clone, Serialize, Deserialize)]
pub struct Context {
    symbols: Vec<Symbol>,
    /// How many of them it may shrink to.
    least: usize,
}

impl Context {
    /// Takes up to `most` tokens. It stops at the bytes of any of `values`, which vary.
    pub fn new<'a>(
        tokens: impl Iterator<Item = &'a Token>,
        most: usize,
        values: &[Range<usize>],
    ) -> Self {
        let is_fixed = |token: &&Token| {
            token.symbol == Symbol::Number || !values.iter().any(|value| token.overlaps(value))
        };
        let symbols = tokens.take(most).take_while(is_fixed).map(|token| token.symbol.clone());
        Self { symbols: symbols.collect(), least: 0 }
    }

    pub fn len(&self) -> usize {
        self.symbols.len()
    }

    /// For each name in it, the length up to and including that name.
    pub fn name_ends(&self) -> impl Iterator<Item = usize> {
        (1..).zip(&self.symbols).filter(|(_, symbol)| symbol.is_name()).map(|(len, _)| len)
    }

    /// Makes the first `least` symbols essential, if there are that many.
    pub fn keeping(self, least: usize) -> Option<Self> {
        (least <= self.len()).then_some(Self { least, ..self })
    }

    /// How many of its symbols `tokens` start with.
    pub fn shared<'a>(&self, tokens: impl Iterator<Item = &'a Token>) -> usize {
        self.symbols.iter().zip(tokens).take_while(|(ours, token)| **ours == token.symbol).count()
    }

    pub fn matches<'a>(&self, tokens: impl Iterator<Item = &'a Token>) -> bool {
        self.shared(tokens) == self.len()
    }

    pub fn essentials_match<'a>(&self, tokens: impl Iterator<Item = &'a Token>) -> bool {
        self.shared(tokens) >= self.least
    }

    /// What both share, if that is all that is essential to either.
    pub fn merge(&self, other: &Self) -> Option<Self> {
        let shared =
            self.symbols.iter().zip(&other.symbols).take_while(|(ours, theirs)| ours == theirs);
        let symbols = shared.map(|(symbol, _)| symbol.clone()).collect();
        Self { symbols, least: 0 }.keeping(self.least.max(other.least))
    }
}
