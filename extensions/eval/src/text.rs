//! Text of users and models, for messages and terminals.

use amphi_core::text::escaped;

/// At most `limit` characters, on one line, with nothing that could steer a terminal.
pub(crate) fn brief(text: &str, limit: usize) -> String {
    let mut rest = text.chars();
    let shown = escaped(rest.by_ref().take(limit));
    if rest.next().is_some() { shown + "…" } else { shown }
}

/// The first few names, or `None` if there are none.
pub(crate) fn some_of(names: impl IntoIterator<Item = impl AsRef<str>>) -> Option<String> {
    let mut names = names.into_iter();
    let first: Vec<_> = names.by_ref().take(5).map(|name| brief(name.as_ref(), 60)).collect();
    match names.count() {
        0 => (!first.is_empty()).then(|| first.join(", ")),
        more => Some(format!("{} and {more} more", first.join(", "))),
    }
}
