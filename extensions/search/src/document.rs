//! What goes into an index, and what comes out.

use std::collections::BTreeMap;

use amphi_core::Result;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::chunking::{Chunk, Chunking};
use crate::rules::{check_name, digest, hex, misuse, start_of};

pub(crate) const MOST_BYTES: usize = 16 << 20;
pub(crate) const MOST_NAME_BYTES: usize = 8192;
const MOST_FIELD_BYTES: usize = 64 << 10;
const MOST_CHUNKS: usize = 100_000;

/// What a [`Filter`](crate::Filter) looks at. A value is a text, a number, a boolean or a list of those.
pub type Fields = BTreeMap<String, Value>;

/// A text to search in. Adding one replaces the tenant's document of the same id.
///
/// ```
/// # use amphi_search::Document;
/// let page = Document::markdown("refunds", "# Refunds\nThey take 14 days.")
///     .titled("Terms of sale")
///     .url("https://example.com/terms")
///     .with("language", "en");
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Document {
    pub(crate) info: DocumentInfo,
    pub(crate) text: String,
    pub(crate) format: Format,
}

#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Format {
    Text,
    Markdown,
    Whole,
}

/// A document without its text.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct DocumentInfo {
    /// The application's name for it. A file's is its folder's name, and its path in there.
    pub id: String,
    /// What the model and citations call it, in place of its id. A file's is its path in its folder.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    /// Where a person can read it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    /// The name of the [`Folder`](crate::Folder) that it came from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub folder: Option<String>,
    /// For filters. A model is not shown them.
    #[serde(default, skip_serializing_if = "Fields::is_empty")]
    pub fields: Fields,
    /// Changes whenever the document does, or the way that it is cut.
    pub fingerprint: String,
}

/// A part of a document that a search found.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Passage {
    /// What it is a part of.
    pub document: DocumentInfo,
    /// The headings above it, as in `Refunds > Abroad`.
    pub heading: String,
    /// The line of the document that it starts on, from 1.
    pub line: u32,
    /// The document's own words.
    pub text: String,
    /// From 0 to 1. It orders the passages of one search, and says nothing beyond that.
    pub score: f32,
}

impl Document {
    pub(crate) fn new(id: impl Into<String>, text: impl Into<String>, format: Format) -> Self {
        Self {
            info: DocumentInfo { id: id.into(), ..Default::default() },
            text: text.into(),
            format,
        }
    }

    /// Plain text, which is cut between paragraphs or sentences.
    pub fn text(id: impl Into<String>, text: impl Into<String>) -> Self {
        Self::new(id, text, Format::Text)
    }

    /// Markdown, which is cut at its headings too.
    pub fn markdown(id: impl Into<String>, text: impl Into<String>) -> Self {
        Self::new(id, text, Format::Markdown)
    }

    /// A text that is one passage, however long: a record, or a piece that you cut yourself.
    pub fn whole(id: impl Into<String>, text: impl Into<String>) -> Self {
        Self::new(id, text, Format::Whole)
    }

    /// What the model and citations call it. Searches look in it too.
    pub fn titled(mut self, title: impl Into<String>) -> Self {
        self.info.title = Some(title.into()).filter(|title| !title.trim().is_empty());
        self
    }

    /// Where a person can read it.
    pub fn url(mut self, url: impl Into<String>) -> Self {
        self.info.url = Some(url.into()).filter(|url| !url.trim().is_empty());
        self
    }

    /// Sets one of its [fields](Fields).
    pub fn with(mut self, field: impl Into<String>, value: impl Into<Value>) -> Self {
        self.info.fields.insert(field.into(), value.into());
        self
    }

    pub(crate) fn check(&self) -> Result<()> {
        let DocumentInfo { id, title, url, fields, .. } = &self.info;
        let check = || {
            check_name("its id", id, MOST_NAME_BYTES)?;
            title.iter().try_for_each(|title| check_name("its title", title, MOST_NAME_BYTES))?;
            url.iter().try_for_each(|url| check_name("its URL", url, MOST_NAME_BYTES))?;
            for (name, value) in fields {
                let values = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
                check_field(name, values)?;
            }
            if serde_json::to_string(fields)?.len() > MOST_FIELD_BYTES {
                return Err(misuse("its fields take more than 64 KiB"));
            }
            if self.text.len() > MOST_BYTES {
                return Err(misuse("it is longer than 16 MiB"));
            }
            Ok(())
        };
        check().map_err(|why| why.with_context(format_args!("document {:?}", start_of(id, 200))))
    }

    /// With the text as a clean file would have it, and with its fingerprint.
    pub(crate) fn sealed(mut self, chunking: Chunking) -> Result<Self> {
        if self.text.starts_with('\u{feff}') || self.text.contains(['\r', '\0']) {
            let text = self.text.trim_start_matches('\u{feff}');
            self.text = text.replace("\r\n", "\n").replace('\r', "\n").replace('\0', " ");
        }
        let manner = serde_json::to_string(&(&self.info, self.format, chunking))?;
        self.info.fingerprint = hex(&digest(&[&manner, &self.text]));
        Ok(self)
    }

    pub(crate) fn chunks(&self, chunking: Chunking) -> Result<Vec<Chunk>> {
        let chunks = match self.format {
            Format::Text => chunking.text(&self.text),
            Format::Markdown => chunking.markdown_until(&self.text, MOST_CHUNKS),
            Format::Whole => Chunking::WHOLE.text(&self.text),
        };
        if chunks.len() > MOST_CHUNKS {
            let id = &self.info.id;
            return Err(misuse(format!("document {id:?} has more than {MOST_CHUNKS} passages")));
        }
        Ok(chunks)
    }
}

pub(crate) fn check_field(name: &str, values: &[Value]) -> Result<()> {
    check_name("a field's name", name, 256)?;
    let is_plain = |value: &Value| match value {
        Value::String(text) => !text.contains('\0'),
        other => other.is_number() || other.is_boolean(),
    };
    if !values.iter().all(is_plain) {
        let why =
            format!("a value of the field `{name}` is no number, boolean or text without NUL");
        return Err(misuse(why));
    }
    Ok(())
}

impl Passage {
    /// What a store returns.
    pub fn new(document: DocumentInfo, chunk: Chunk, score: f32) -> Self {
        Self { document, heading: chunk.heading, line: chunk.line, text: chunk.text, score }
    }

    /// Its document's title or id, and its headings: `terms.md: Refunds > Abroad`.
    pub fn source(&self) -> String {
        let name = self.document.title.as_ref().unwrap_or(&self.document.id);
        if self.heading.is_empty() { name.clone() } else { format!("{name}: {}", self.heading) }
    }
}
