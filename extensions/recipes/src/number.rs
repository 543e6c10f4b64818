//! Reading a number as earlier ones were written.

use serde::{Deserialize, Serialize};
use serde_json::{Number, Value};

use crate::reading::Bounds;
use crate::unanimous;

/// A unit and its hundredth are the conversions that count as evidence.
const POWERS: [i8; 3] = [0, 2, -2];

/// A float holds no more digits than this exactly.
const FLOAT_DIGITS: usize = 15;

/// Every notation that explains the numbers so far.
#[derive(Clone, Serialize, Deserialize)]
pub struct Notations(Vec<Notation>);

#[derive(Clone, Serialize, Deserialize)]
struct Notation {
    decimal_mark: char,
    /// The value is the written number times ten to this power.
    power: i8,
    /// `1250` where there was `12.50` may be in another unit.
    decimals: Bounds,
    /// Until one has been seen, a dash may be no minus.
    is_signed: bool,
}

impl Notations {
    pub fn learn(text: &str, value: &Value) -> Option<Self> {
        let all = ['.', ','].into_iter().flat_map(|mark| POWERS.map(|power| (mark, power)));
        Self::any_of(all.filter_map(|(decimal_mark, power)| {
            let written = Written::parse(text, decimal_mark)?;
            let (decimals, is_signed) = (Bounds::at(written.decimals), written.is_negative);
            is_same(&written.value(power)?, value).then_some(Notation {
                decimal_mark,
                power,
                decimals,
                is_signed,
            })
        }))
    }

    fn any_of(notations: impl Iterator<Item = Notation>) -> Option<Self> {
        Some(Self(notations.collect())).filter(|notations| !notations.0.is_empty())
    }

    /// `None` if it matters which notation is the true one, as for `1,299` after `950`.
    pub fn read(&self, text: &str) -> Option<Value> {
        unanimous(self.0.iter().map(|Notation { decimal_mark, power, decimals, is_signed }| {
            let written = Written::parse(text, *decimal_mark)?;
            let is_familiar =
                decimals.contains(written.decimals) && (*is_signed || !written.is_negative);
            written.value(*power).filter(|_| is_familiar)
        }))
    }

    pub fn merge(&self, other: &Self) -> Option<Self> {
        Self::any_of(self.0.iter().filter_map(|ours| {
            let theirs = other
                .0
                .iter()
                .find(|it| (it.decimal_mark, it.power) == (ours.decimal_mark, ours.power))?;
            let (decimals, is_signed) =
                (ours.decimals.merge(theirs.decimals), ours.is_signed || theirs.is_signed);
            Some(Notation { decimals, is_signed, ..*ours })
        }))
    }
}

/// Equality by which `12` is `12.0`.
pub fn is_same(one: &Value, other: &Value) -> bool {
    match (one, other) {
        (Value::Number(_), Value::Number(_)) if one.is_f64() || other.is_f64() => {
            one.as_f64() == other.as_f64()
        }
        (Value::Object(one), Value::Object(other)) => {
            one.len() == other.len()
                && one
                    .iter()
                    .all(|(name, field)| other.get(name).is_some_and(|it| is_same(field, it)))
        }
        _ => one == other,
    }
}

struct Written {
    is_negative: bool,
    digits: String,
    decimals: usize,
}

impl Written {
    fn parse(text: &str, decimal_mark: char) -> Option<Self> {
        let unsigned = text.strip_prefix(['-', '−']);
        let text = unsigned.unwrap_or(text);
        let (whole, fraction) = text.split_once(decimal_mark).unwrap_or((text, ""));
        let digits = ungrouped(whole)? + fraction;
        let is_number = !whole.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit());
        is_number.then_some(Self {
            is_negative: unsigned.is_some(),
            digits,
            decimals: fraction.len(),
        })
    }

    fn value(&self, power: i8) -> Option<Value> {
        let mut digits: i128 = self.digits.parse().ok()?;
        digits *= if self.is_negative { -1 } else { 1 };
        let power = i32::from(power) - i32::try_from(self.decimals).ok()?;
        let scale = 10_i128.checked_pow(power.unsigned_abs())?;
        let number = match power {
            0.. => Number::from_i128(digits.checked_mul(scale)?),
            _ if digits % scale == 0 => Number::from_i128(digits / scale),
            _ if self.digits.len() > FLOAT_DIGITS => None,
            _ => Number::from_f64(format!("{digits}e{power}").parse().ok()?),
        };
        number.map(Value::Number)
    }
}

/// Takes out one kind of mark, if it parts groups of three.
fn ungrouped(whole: &str) -> Option<String> {
    let Some(mark) = whole.chars().find(|c| !c.is_ascii_digit()) else { return Some(whole.into()) };
    let mut groups = whole.split(mark);
    let is_grouped = groups
        .next()
        .is_some_and(|first| (1..=3).contains(&first.len()) && !first.starts_with('0'))
        && groups.all(|group| group.len() == 3);
    (is_grouped && !mark.is_alphabetic() && mark != '-').then(|| whole.replace(mark, ""))
}
