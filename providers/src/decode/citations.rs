//! Citations, from the fields that the providers give them.

use amphi_core::{Citation, Part};
use serde_json::Value;

/// The longest piece of a reply that one citation repeats.
const MOST_SUPPORTED_BYTES: usize = 4000;

/// A citation of `source` for these words of the reply.
pub(crate) fn citation(source: &Value, supports: &str) -> Part {
    let field =
        |names: &[&str]| names.iter().find_map(|name| source[name].as_str()).map(Into::into);
    Part::Citation(Citation {
        supports: supports[..supports.floor_char_boundary(MOST_SUPPORTED_BYTES)].to_owned(),
        url: field(&["url", "uri"]),
        title: field(&["title", "document_title", "filename"]),
        cited_text: field(&["cited_text"]),
    })
}

/// An annotation of OpenAI's, which counts in characters of `text`.
pub(crate) fn annotation(source: &Value, text: &str) -> Part {
    let place = |field| source[field].as_u64().and_then(|place| usize::try_from(place).ok());
    let supports: String = match place("start_index").zip(place("end_index")) {
        Some((start, end)) => {
            text.chars().take(end).skip(start).take(MOST_SUPPORTED_BYTES).collect()
        }
        None => return citation(source, text),
    };
    citation(source, &supports)
}
