//! Calls and arguments that a server sent more than once.

use std::collections::HashSet;

use amphi_core::Part;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::json::is_object;

/// Drops each call that has the id, name and arguments of an earlier one. `is_numbered` says, by a
/// call's position, whether the server gave it a number of its own: without arguments to go by,
/// that makes it another call, from a server that reuses ids.
pub(super) fn drop_resent_calls(parts: &mut [Part], is_numbered: impl Fn(usize) -> bool) {
    let (mut seen, mut position) = (HashSet::new(), 0);
    for at in 0..parts.len() {
        let Part::ToolCall(call) = &parts[at] else { continue };
        position += 1;
        let (Ok(mut arguments), false) = (call.parse_arguments(), call.id.is_empty()) else {
            continue;
        };
        arguments.sort_all_objects();
        let is_other = is_numbered(position - 1) && arguments == serde_json::json!({});
        if seen.insert((call.id.clone(), call.name.clone(), arguments.to_string())) || is_other {
            continue;
        }
        // Empty parts are left out of the reply.
        parts[at] = Part::Text(String::new());
        if let Some(Part::Replay(kept)) = parts[..at].last_mut()
            && kept.data.get("call").is_some()
        {
            kept.data = Value::Null;
        }
    }
}

/// The one object that `arguments` stands for, if they hold it several times. `restarts` are the
/// places where a later fragment began with a brace. Objects that differ are left for the runtime
/// to report: which of them was meant is not ours to guess.
pub(super) fn sent_once<'a>(arguments: &'a str, restarts: &[usize]) -> Option<&'a str> {
    if is_object(arguments) {
        return None;
    }
    repeated(arguments).or_else(|| begun_again(arguments, restarts))
}

/// Whole objects in a row that are the same, but for empty placeholders.
fn repeated(arguments: &str) -> Option<&str> {
    let mut meant: Option<(&str, Value)> = None;
    for raw in serde_json::Deserializer::from_str(arguments).into_iter::<&RawValue>() {
        let text = raw.ok()?.get();
        let value: Value = serde_json::from_str(text).ok()?;
        let is_empty = value.as_object()?.is_empty();
        match &meant {
            Some((_, known)) if is_empty || *known == value => {}
            Some((_, known)) if !known.as_object()?.is_empty() => return None,
            _ => meant = Some((text, value)),
        }
    }
    meant.map(|(text, _)| text)
}

/// A whole object after its own beginning, or after ever longer beginnings.
fn begun_again<'a>(arguments: &'a str, restarts: &[usize]) -> Option<&'a str> {
    let (before, whole) = arguments.split_at_checked(*restarts.last()?)?;
    let starts = std::iter::once(&0).chain(restarts);
    let mut pieces = starts.zip(restarts).map(|(&start, &end)| arguments.get(start..end));
    let is_beginning = |piece: &str| whole.starts_with(piece);
    let is_resent = is_beginning(before) || pieces.all(|piece| piece.is_some_and(is_beginning));
    (is_resent && is_object(whole)).then_some(whole)
}
