//! The rules for documents that span a whole request, which no message can keep by itself.

use amphi_core::{File, Part, Replay, Request};
use serde_json::{Value, json};

use super::edit::edited;
use super::files::{Attachment, Kind};

fn document(part: &Part) -> Option<&File> {
    let Part::File(file) = part else { return None };
    matches!(Attachment::of(file).kind, Kind::Pdf | Kind::Text).then_some(file)
}

/// A part, or the content of a result.
fn within(part: &Part) -> &[Part] {
    match part {
        Part::ToolResult(result) => &result.content,
        other => std::slice::from_ref(other),
    }
}

pub(crate) fn has_cited(request: &Request) -> bool {
    let parts = request.messages.iter().flat_map(|message| message.parts()).flat_map(within);
    parts.filter_map(document).any(|file| file.is_cited)
}

/// The request as Claude and Converse take it, if that is another:
///
/// - Citations are on for all documents or for none.
/// - A document that comes again gets another name, if names must differ.
/// - No citation goes back without its document, which compaction may have taken away.
pub(crate) fn reconciled(request: &Request, names_must_differ: bool) -> Option<Request> {
    let (is_cited, mut seen) = (has_cited(request), Vec::<&File>::new());
    edited(request, |part| {
        if let Part::Replay(Replay { issuer, data }) = part {
            let is_lost = |citation: &Value| {
                citation["document_index"].as_u64().is_some_and(|index| {
                    let file = usize::try_from(index).ok().and_then(|index| seen.get(index));
                    file.is_none_or(|it| it.name.as_deref() != citation["document_title"].as_str())
                })
            };
            let is_stale = data.get("citations")?.as_array()?.iter().any(is_lost);
            return is_stale
                .then(|| Part::Replay(Replay { issuer: issuer.clone(), data: json!({}) }));
        }
        let file = document(part)?;
        let copies = seen.iter().filter(|it| names_must_differ && it.source == file.source).count();
        seen.push(file);
        (copies > 0 || file.is_cited != is_cited).then(|| {
            let mut file = file.clone();
            file.is_cited = is_cited;
            if copies > 0 {
                file.name = Some(format!("{} {}", file.name.unwrap_or_default(), copies + 1));
            }
            file.into()
        })
    })
}
