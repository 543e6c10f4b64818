//! Scorers of the calls made. A call counts once it is asked for, whether or not it runs.

use std::collections::VecDeque;

use crate::call::{Call, ExpectedCall};
use crate::scorer::{Score, Scorer};

/// How a run's calls must match a case's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Match {
    /// These calls, in this order, and no others.
    Exact,
    /// These calls, in any order, and no others.
    AnyOrder,
    /// These calls, in this order, with any others around them.
    InOrder,
    /// These calls, in any order, with any others.
    AtLeast,
}

/// The run made the case's `calls`, and none of its `never`.
pub fn calls<I: 'static, O: 'static>(how: Match) -> Scorer<I, O> {
    let scorer = Scorer::sync("calls", move |sample| {
        let (case, made) = (&sample.case, &sample.calls);
        let never = case.never.as_deref().unwrap_or_default();
        let fault = forbidden(never, made).or_else(|| mismatch(how, case.calls.as_ref()?, made));
        (case.calls.is_some() || !never.is_empty()).then(|| score(fault))
    });
    Scorer { settings: format!("{how:?}"), ..scorer }
}

/// Every run makes this call.
pub fn called<I: 'static, O: 'static>(call: impl Into<ExpectedCall>) -> Scorer<I, O> {
    let expected = [call.into()];
    Scorer::sync(format!("called({})", expected[0]), move |sample| {
        score(mismatch(Match::AtLeast, &expected, &sample.calls))
    })
}

/// No run asks for this call, even if it is then denied.
pub fn never_called<I: 'static, O: 'static>(call: impl Into<ExpectedCall>) -> Scorer<I, O> {
    let never = [call.into()];
    Scorer::sync(format!("never_called({})", never[0]), move |sample| {
        score(forbidden(&never, &sample.calls))
    })
}

fn score(fault: Option<String>) -> Score {
    fault.map_or_else(Score::pass, Score::fail)
}

fn forbidden(never: &[ExpectedCall], made: &[Call]) -> Option<String> {
    let call = made.iter().find(|call| never.iter().any(|never| never.matches(call)))?;
    Some(format!("it called {call}, which it never should"))
}

fn mismatch(how: Match, expected: &[ExpectedCall], made: &[Call]) -> Option<String> {
    let listed = || match made {
        [] => "it made no call".to_owned(),
        _ => {
            format!("it called {}", made.iter().map(Call::to_string).collect::<Vec<_>>().join(", "))
        }
    };
    let mut rest = made.iter();
    let fault = if let Some(missing) = unpaired(expected, made) {
        format!("a call of {missing} is missing")
    } else if matches!(how, Match::Exact | Match::AnyOrder) && made.len() > expected.len() {
        format!("the calls number {}, not {}", made.len(), expected.len())
    } else if matches!(how, Match::Exact | Match::InOrder) {
        let late = expected.iter().find(|expected| !rest.any(|call| expected.matches(call)))?;
        format!("{late} is out of order")
    } else {
        return None;
    };
    Some(format!("{fault}; {}", listed()))
}

/// An expectation that is left with no call of its own. This is a bipartite matching: taking each
/// one's first match could let a loose expectation use up the only call that fits a strict one.
fn unpaired<'a>(expected: &'a [ExpectedCall], made: &[Call]) -> Option<&'a ExpectedCall> {
    let mut owners: Vec<Option<usize>> = vec![None; made.len()];
    'next: for (index, wanted) in expected.iter().enumerate() {
        // Search for a free call, through the expectations that could give theirs up. For each call
        // reached, note who would take it, and which call that one would leave.
        let mut moves = vec![None; made.len()];
        let mut queue = VecDeque::from([(index, None)]);
        while let Some((taker, leaves)) = queue.pop_front() {
            for call in 0..made.len() {
                if moves[call].is_some() || !expected[taker].matches(&made[call]) {
                    continue;
                }
                moves[call] = Some((taker, leaves));
                if let Some(owner) = owners[call] {
                    queue.push_back((owner, Some(call)));
                    continue;
                }
                let mut free = Some(call);
                while let Some((call, (taker, leaves))) = free.and_then(|c| Some((c, moves[c]?))) {
                    (owners[call], free) = (Some(taker), leaves);
                }
                continue 'next;
            }
        }
        return Some(wanted);
    }
    None
}
