//! Reading JSON Lines, and replacing files.

use std::io::Write;
use std::path::Path;

use amphi_core::{Error, Result};
use serde::de::DeserializeOwned;

use crate::invalid;
use crate::text::brief;

pub(crate) fn at<E: Into<Error>>(path: &Path) -> impl Fn(E) -> Error {
    move |error| error.into().with_context(path.display())
}

/// Each record, with the line that it begins on. Records may have any white space between them.
pub(crate) fn records<T: DeserializeOwned>(
    bytes: &[u8],
) -> Result<impl Iterator<Item = Result<(usize, T)>>> {
    if matches!(bytes, [0xff, 0xfe, ..] | [0xfe, 0xff, ..] | [_, 0, ..] | [0, ..]) {
        return Err(invalid("line 1: the file is UTF-16 or UTF-32; save it as UTF-8"));
    }
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    let mut stream = serde_json::Deserializer::from_slice(bytes).into_iter();
    let (mut line, mut counted) = (1, 0);
    Ok(std::iter::from_fn(move || {
        let rest = bytes[stream.byte_offset()..].trim_ascii_start();
        let start = bytes.len() - rest.len();
        line += bytes[counted..start].iter().filter(|&&byte| byte == b'\n').count();
        counted = start;
        let record = stream.next()?;
        let why = match record {
            _ if !rest.starts_with(b"{") => "expected one JSON object on each line".to_owned(),
            Ok(record) => return Some(Ok((line, record))),
            Err(error) if error.to_string().starts_with("invalid unicode") => {
                format!("{error}; save the file as UTF-8")
            }
            Err(error) => error.to_string(),
        };
        Some(Err(invalid(format!("line {line}: {}", brief(&why, 400)))))
    }))
}

/// Replaces the file in one step, so that a crash leaves the old one or the new one. On Unix only
/// the owner can read a new file.
pub(crate) fn replace(path: &Path, content: &[u8]) -> Result<()> {
    let write = || {
        let path = std::fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
        if path.exists() && !path.is_file() {
            return Err(std::io::Error::other("this is not a regular file"));
        }
        let folder = path.parent().unwrap_or(&path);
        std::fs::create_dir_all(folder)?;
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        if let Ok(old) = path.metadata() {
            file.as_file().set_permissions(old.permissions())?;
        }
        file.write_all(content)?;
        file.as_file().sync_all()?;
        file.persist(&path).map(drop).map_err(|failed| failed.error)
    };
    write().map_err(at(path))
}

/// The file's content, or `None` if there is no such file.
pub(crate) fn read_if_there(path: &Path) -> Result<Option<Vec<u8>>> {
    match std::fs::read(path) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(None),
        read => read.map(Some).map_err(at(path)),
    }
}
