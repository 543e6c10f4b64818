//! Units of money and of measure, in their usual spellings.

use super::tokens::Token;

const MINOR_UNITS: &str = "cent ct pence penny ¢";
/// The unit of a plain count, which a text may leave out.
pub(super) const PIECES: &str = "unit piece";
const CURRENCIES: [&str; 6] = ["$ usd dollar", "€ eur euro", "£ gbp", "chf franc", "cad", "aud"];
const MEASURES: [&str; 14] = [
    "ms millisecond",
    "sec second",
    "min minute",
    "h hour",
    "day",
    "week",
    "month",
    "year",
    "g gram",
    "kg kilogram",
    "metre meter",
    "km kilometre kilometer",
    "% percent",
    PIECES,
];

/// A unit, known by the list of its spellings.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Unit {
    Cent,
    Currency(&'static str),
    Measure(&'static str),
}

impl Unit {
    pub fn of(token: &Token) -> Option<Self> {
        let among = |units: &[&'static str]| units.iter().copied().find(|unit| token.is(unit));
        (token.is(MINOR_UNITS).then_some(Self::Cent))
            .or_else(|| among(&CURRENCIES).map(Self::Currency))
            .or_else(|| among(&MEASURES).map(Self::Measure))
    }

    pub fn is_currency(self) -> bool {
        matches!(self, Self::Currency(_))
    }

    pub fn is_money(self) -> bool {
        !matches!(self, Self::Measure(_))
    }
}
