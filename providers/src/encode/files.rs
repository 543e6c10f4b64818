//! What a file really is, and whether a model takes it.

use std::borrow::Cow;

use amphi_core::message::FileSource;
use amphi_core::{Error, File, Image, Part, Result};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::media;
use super::options::Options;
use crate::error::misconfigured;

pub(crate) const PDF: &str = "application/pdf";

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    Pdf,
    Text,
    Audio,
    Other,
}

/// How a protocol takes a file.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Takes {
    No,
    /// Only as part of the message's text.
    AsText,
    Bytes,
    BytesOrUrl,
}

/// A file, in the terms that protocols need.
#[derive(Clone, Copy)]
pub(crate) struct Attachment<'a> {
    pub file: &'a File,
    pub kind: Kind,
    /// What its bytes show, or else its label.
    pub media_type: &'a str,
}

impl<'a> Attachment<'a> {
    pub fn of(file: &'a File) -> Self {
        let label = file.media_type.split(';').next().unwrap_or_default().trim();
        let is_text = label.starts_with("text/")
            || ["json", "xml", "yaml", "toml", "javascript"].iter().any(|it| label.ends_with(it));
        let seen = match &file.source {
            // A text may well begin like a signature.
            FileSource::Bytes(data) if !(is_text && str::from_utf8(data).is_ok()) => {
                media::signature(data)
            }
            _ => None,
        };
        let media_type = seen.unwrap_or(label);
        let kind = match media_type {
            PDF => Kind::Pdf,
            _ if media_type.starts_with("audio/") => Kind::Audio,
            _ if is_text && seen.is_none() => Kind::Text,
            _ => Kind::Other,
        };
        Self { file, kind, media_type }
    }

    pub fn url(self) -> Option<&'a str> {
        match &self.file.source {
            FileSource::Url(url) => Some(url),
            _ => None,
        }
    }

    fn bytes(self) -> &'a [u8] {
        match &self.file.source {
            FileSource::Bytes(data) => data,
            _ => &[],
        }
    }

    /// [`fitted`] has checked that it is UTF-8.
    pub fn text(self) -> Cow<'a, str> {
        String::from_utf8_lossy(self.bytes().strip_prefix(b"\xef\xbb\xbf").unwrap_or(self.bytes()))
    }

    pub fn base64(self) -> String {
        BASE64_STANDARD.encode(self.bytes())
    }

    /// The type to send. Every provider that takes text takes it as plain text.
    pub fn sent_type(self) -> &'a str {
        if self.kind == Kind::Text { "text/plain" } else { self.media_type }
    }

    /// Its own URL, or else a data URL.
    pub fn any_url(self) -> String {
        let inline = || format!("data:{};base64,{}", self.sent_type(), self.base64());
        self.url().map_or_else(inline, Into::into)
    }

    /// The usual ending of its name.
    pub fn extension(self) -> &'a str {
        match self.media_type {
            _ if self.kind == Kind::Text => "txt",
            "audio/mpeg" => "mp3",
            "audio/x-wav" | "audio/wave" => "wav",
            other => other.rsplit('/').next().unwrap_or(other),
        }
    }

    /// A name that ends as its type demands, since some providers go by that.
    pub fn name(self) -> String {
        let (name, ending) =
            (self.file.name.as_deref().unwrap_or("file"), format!(".{}", self.extension()));
        if name.ends_with(&ending) { name.into() } else { format!("{name}{ending}") }
    }
}

/// The part to send in place of `file`, if it cannot go as it is.
pub(super) fn fitted(
    file: &File,
    options: &Options,
    takes: impl Fn(Attachment<'_>) -> Takes,
) -> Result<Option<Part>> {
    let it @ Attachment { kind, media_type, .. } = Attachment::of(file);
    let refuse = |why: &str| -> Error {
        misconfigured(format!("{file} cannot be sent to `{}`: {why}", options.model))
    };
    let rule = match kind {
        Kind::Pdf if !options.profile.pdf => Some("pdf"),
        Kind::Audio if !options.profile.audio => Some("audio"),
        _ => None,
    };
    match (&file.source, takes(it)) {
        (FileSource::Bytes(data), _) if media_type.starts_with("image/") => {
            Ok(Some(Image::bytes(media_type, data.clone()).into()))
        }
        (FileSource::Url(url), _) if media_type.starts_with("image/") => {
            Ok(Some(Image::url(url).into()))
        }
        (FileSource::Asset(id), _) => Err(refuse(&format!(
            "the asset {id:?} is not resolved. Give the model an `.assets(...)` function"
        ))),
        (_, Takes::No) => Err(refuse(&format!("its protocol takes no {media_type}"))),
        _ if let Some(rule) = rule => Err(refuse(&format!(
            "it takes no {media_type}. If yours does, set `.profile(\"{rule}=yes\")`"
        ))),
        (FileSource::Url(_), Takes::BytesOrUrl) => Ok(None),
        (FileSource::Url(_), _) => {
            Err(refuse("its provider does not fetch such a file. Use `File::bytes`"))
        }
        _ if it.bytes().is_empty() => Err(refuse("it is empty")),
        _ if kind == Kind::Text && str::from_utf8(it.bytes()).is_err() => {
            Err(refuse("it is not UTF-8"))
        }
        (_, Takes::AsText) => {
            let name = file.name.as_ref().map(|name| format!(" name={name:?}")).unwrap_or_default();
            Ok(Some(format!("\n<file{name}>\n{}\n</file>\n", it.text()).into()))
        }
        _ => Ok(None),
    }
}
