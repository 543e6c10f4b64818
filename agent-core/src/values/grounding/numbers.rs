//! The values that a number in a text can stand for.

use super::tokens::{Kind, Token};
use super::units::Unit;
use super::vocabulary::Vocabulary;

const SMALL: &str = "zero one two three four five six seven eight nine ten eleven twelve";

/// An exact number: these digits, times ten to this power.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Decimal(i128, i32);

impl Decimal {
    /// Reads plain decimal notation, with any exponent.
    pub fn parse(text: &str) -> Option<Self> {
        let (text, power) = text.split_once('e').unwrap_or((text, "0"));
        let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
        let power = power.parse::<i32>().ok()?.checked_sub(fraction.len().try_into().ok()?)?;
        Some(Self(format!("{whole}{fraction}").parse().ok()?, power).shifted(0))
    }

    pub fn shifted(mut self, places: i32) -> Self {
        self.1 = if self.0 == 0 { 0 } else { self.1.saturating_add(places) };
        while self.0 != 0 && self.0 % 10 == 0 {
            self = Self(self.0 / 10, self.1.saturating_add(1));
        }
        self
    }

    pub fn approximate(self) -> f64 {
        format!("{}e{}", self.0, self.1).parse().unwrap_or_default()
    }
}

/// What `token` says, in each way that people group digits and mark decimals.
pub(super) fn readings(token: &Token) -> Vec<Decimal> {
    if token.kind != Kind::Number {
        let small = SMALL.split(' ').position(|word| word == token.text);
        return small.map(|number| Decimal(number as i128, 0).shifted(0)).into_iter().collect();
    }
    let text = token.text.replace('−', "-");
    let ungrouped = |whole: &str, point: Option<char>| {
        let mut groups = whole.trim_start_matches('-').split(|c: char| !c.is_ascii_digit());
        let (first, rest): (_, Vec<_>) = (groups.next()?, groups.collect());
        let is_grouped = first.len() <= 3
            && !first.starts_with('0')
            && rest.iter().all(|group| group.len() == 3);
        let has_point = point.is_some_and(|point| whole.contains(point));
        ((rest.is_empty() || is_grouped) && !has_point)
            .then(|| whole.replace(|c: char| !c.is_ascii_digit() && c != '-', ""))
    };
    let as_whole = ungrouped(&text, None).filter(|_| !(text.contains('.') && text.contains(',')));
    let with_point = text.rfind(['.', ',']).and_then(|at| {
        let point = text[at..].chars().next();
        // `1,299` is nearly always a thousand, where `1.299` could be either.
        let is_thousands = point == Some(',') && as_whole.is_some();
        Some(format!(
            "{}.{}",
            ungrouped(&text[..at], point).filter(|_| !is_thousands)?,
            &text[at + 1..]
        ))
    });
    with_point.iter().chain(&as_whole).filter_map(|text| Decimal::parse(text)).collect()
}

/// What `token` is worth in the unit that is wanted, if it stands with these units and this sign.
pub(super) fn worth(
    token: &Token,
    units: &[Unit],
    is_negative: bool,
    wanted: &Vocabulary,
    is_integer: bool,
) -> Vec<Decimal> {
    let (wants_cents, wants_whole) =
        (wanted.wants(|unit| unit == Unit::Cent), wanted.wants(Unit::is_currency));
    let is_whole = units.iter().any(|unit| unit.is_currency());
    let has_cents = token.text.chars().rev().nth(2).is_some_and(|mark| matches!(mark, '.' | ','));
    let shift = match units.contains(&Unit::Cent) {
        true if wants_whole && !wants_cents => -2,
        false if wants_cents && (is_whole || has_cents) => 2,
        // Where the step names no unit, a whole number for `EUR 12.50` can only be cents.
        false if !wants_whole && is_whole && has_cents && is_integer => 2,
        _ => 0,
    };
    let signed = |it: Decimal| if is_negative { Decimal(-it.0.saturating_abs(), it.1) } else { it };
    readings(token).into_iter().map(|reading| signed(reading).shifted(shift)).collect()
}
