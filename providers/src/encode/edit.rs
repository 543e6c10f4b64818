//! Changing some parts of a request, without a copy where none changes.

use amphi_core::{Part, Request, ToolResult};

/// A copy of the request, if `edit` replaces any part. The other messages keep their encodings.
pub(crate) fn edited<'a>(
    request: &'a Request,
    mut edit: impl FnMut(&'a Part) -> Option<Part>,
) -> Option<Request> {
    let mut copy = None;
    for (at, message) in request.messages.iter().enumerate() {
        let parts = replaced(message.parts(), |part| match part {
            Part::ToolResult(result) => replaced(&result.content, &mut edit)
                .map(|content| Part::ToolResult(ToolResult { content, ..result.clone() })),
            other => edit(other),
        });
        if let Some(parts) = parts {
            copy.get_or_insert_with(|| request.clone()).messages[at] = message.with_parts(parts);
        }
    }
    copy
}

fn replaced<'a>(
    parts: &'a [Part],
    mut edit: impl FnMut(&'a Part) -> Option<Part>,
) -> Option<Vec<Part>> {
    let mut copy = None;
    for (at, part) in parts.iter().enumerate() {
        if let Some(other) = edit(part) {
            copy.get_or_insert_with(|| parts.to_vec())[at] = other;
        }
    }
    copy
}
