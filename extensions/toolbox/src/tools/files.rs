//! Reading a file, and replacing one.

use std::io::{self, ErrorKind::NotFound, Read, Write};
use std::path::Path;

use amphi_core::{Result, ToolContext};
use cap_std::fs::{Dir, Metadata};

use super::rows::Rows;
use super::{Toolbox, about, attributes, mistake};
use crate::files_read::{FilesRead, Place};

pub const MOST_FILE_BYTES: usize = 5 << 20;
const DEFAULT_LINES: usize = 2000;

pub fn read(
    toolbox: &Toolbox,
    cx: &ToolContext,
    given: &str,
    offset: usize,
    limit: usize,
    column: Option<usize>,
) -> Result<String> {
    let file = toolbox.root.locate(given)?;
    toolbox.refuse_secret(given, &file)?;
    let (bytes, _) = load(toolbox.root.dir(), &file.relative).map_err(about(given))?;

    let decoded = String::from_utf8_lossy(&bytes);
    let text = without_bom(&decoded);
    let (first, mut rows) = (offset.max(1), Rows::new(limit, DEFAULT_LINES));
    if column.is_some() {
        rows.keep_long_lines();
    }
    let start = (first - 1, column.unwrap_or(0).saturating_sub(1));
    for (mut line, number) in text.lines().zip(1..).skip(start.0) {
        if number == first {
            line = line.char_indices().nth(start.1).map_or("", |(at, _)| &line[at..]);
        }
        if !rows.push(format_args!("{number:>6}\t"), line) {
            break;
        }
    }
    let end = match rows.unbroken() {
        (0, characters) => (start.0, start.1.saturating_add(characters)),
        (lines, characters) => (start.0 + lines, characters),
    };
    FilesRead::note(cx, &file.absolute, &bytes, start..end);
    if column.is_some() && rows.unbroken().1 > 0 {
        rows.notice(format_args!("go on with {}", reading_from(end)));
    } else if rows.is_cut() {
        let (next, total) = (first + rows.count(), text.lines().count());
        rows.notice(format_args!(
            "lines {first} to {} of {total}; go on with offset {next}",
            next - 1
        ));
    }
    match rows.count() {
        0 if text.is_empty() => rows.notice("the file is empty"),
        0 => rows.notice(format_args!("the file ends at line {}", text.lines().count())),
        _ => {}
    }
    if matches!(decoded, std::borrow::Cow::Owned(_)) {
        rows.notice(
            "the file is not UTF-8: \u{fffd} stands for other bytes, and it cannot be edited",
        );
    }
    Ok(rows.into_text())
}

/// The arguments of `read_file` that show all that follows `place`.
pub fn reading_from((line, column): Place) -> String {
    format!("offset {} and column {}", line + 1, column + 1)
}

fn without_bom(text: &str) -> &str {
    text.strip_prefix('\u{feff}').unwrap_or(text)
}

/// A file that is about to be changed.
pub struct Existing<'a> {
    pub text: &'a str,
    /// Where the text that the model has not seen begins, if there is any.
    pub unseen: Option<Place>,
}

/// Gives `rewrite` the file, if there is one, and stores the first string that it returns. The
/// second is the tool's result.
pub fn change(
    toolbox: &Toolbox,
    cx: &ToolContext,
    given: &str,
    rewrite: impl FnOnce(Option<Existing<'_>>) -> Result<(String, String)>,
) -> Result<String> {
    let dir = toolbox.root.dir();
    let _writing = toolbox.root.lock();
    let file = toolbox.locate_to_write(given)?;
    let refuse = |why: &str| mistake(format!("`{given}` {why}"));
    if given.ends_with(std::path::is_separator) {
        return Err(refuse("names a folder, not a file"));
    }
    let old = match load(dir, &file.relative) {
        Err(error) if error.kind() == NotFound => None,
        loaded => Some(loaded.map_err(about(given))?),
    };
    let existing = old.as_ref().map(|(bytes, metadata)| {
        let text = str::from_utf8(bytes).map_err(|_| refuse("is not UTF-8 text"))?;
        if metadata.permissions().readonly() {
            return Err(refuse("is read-only"));
        }
        let seen = FilesRead::seen_up_to(cx, &file.absolute, bytes).map_err(refuse)?;
        Ok(Existing { text, unseen: without_bom(text).lines().nth(seen.0).map(|_| seen) })
    });
    let existing = existing.transpose()?;
    let is_known = existing.as_ref().is_none_or(|old| old.unseen.is_none());

    let (content, mut report) = rewrite(existing)?;
    if content.len() > MOST_FILE_BYTES {
        return Err(about(given)(too_large()));
    }
    if content.contains('\0') {
        return Err(refuse("would hold a NUL character, which is not text"));
    }
    if cx.is_cancelled() {
        return Err(refuse("was not changed, because the call was cancelled"));
    }
    store(dir, &file.relative, content.as_bytes(), old.is_some()).map_err(about(given))?;
    if old.is_some_and(|(_, metadata)| attributes::has_hard_links(&metadata)) {
        report.push_str(" It is now a file of its own: its other hard links keep the old content.");
    }
    FilesRead::note(
        cx,
        &file.absolute,
        content.as_bytes(),
        (0, 0)..(if is_known { usize::MAX } else { 0 }, 0),
    );
    Ok(report)
}

pub fn too_large() -> io::Error {
    io::Error::other(format!("files larger than {} MiB are not handled", MOST_FILE_BYTES >> 20))
}

fn load(dir: &Dir, path: &Path) -> io::Result<(Vec<u8>, Metadata)> {
    // Before it is opened, which for a pipe would wait for a writer.
    let metadata = dir.metadata(path)?;
    if !metadata.is_file() {
        let kind = if metadata.is_dir() { "a folder" } else { "a device, pipe or socket" };
        return Err(io::Error::other(format!("it is {kind}, not a file")));
    }
    let most = MOST_FILE_BYTES as u64;
    if metadata.len() > most {
        return Err(too_large());
    }
    let mut bytes = Vec::with_capacity(metadata.len() as usize + 1);
    if dir.open(path)?.take(most + 1).read_to_end(&mut bytes)? > MOST_FILE_BYTES {
        return Err(too_large());
    }
    if bytes.contains(&0) {
        return Err(io::Error::other("it is not UTF-8 text, but binary or UTF-16"));
    }
    Ok((bytes, metadata))
}

/// Replaces the file in one step, so that nobody sees half of it, even after a crash. A write
/// in place would also reach through a hard link, to a file that is protected or outside the root.
fn store(root: &Dir, path: &Path, content: &[u8], exists: bool) -> io::Result<()> {
    let (folder, name) = path.parent().zip(path.file_name()).ok_or(io::ErrorKind::IsADirectory)?;
    root.create_dir_all(folder)?;
    let folder = root.open_dir(folder)?;
    let mut new = cap_tempfile::TempFile::new(&folder)?;
    if exists {
        attributes::copy(&folder.open(name)?.into_std(), &new.as_file().try_clone()?.into_std())?;
    }
    new.write_all(content)?;
    new.as_file().sync_data()?;
    new.replace(name)
}
