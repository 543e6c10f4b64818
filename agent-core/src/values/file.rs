//! Documents and sound in a message, and what a reply quotes from its sources.

use std::fmt;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

/// A PDF, a text or a recording of sound, in a message or a tool's result.
///
/// ```
/// # use amphi_core::{File, Message};
/// let terms = File::text("Refunds take 14 days.").named("terms.txt").cited();
/// assert_eq!(Message::user("How long do refunds take?").with(terms).parts().len(), 2);
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct File {
    /// Such as `application/pdf`, `text/csv` or `audio/mpeg`.
    pub media_type: String,
    /// Where its content is.
    pub source: FileSource,
    /// What the model and its citations call it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// Whether the reply should cite it, where the provider can.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_cited: bool,
}

/// Where a [`File`]'s content is.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum FileSource {
    /// It is sent with the request.
    Bytes(#[serde(with = "as_base64")] Bytes),
    /// The provider fetches it.
    Url(String),
    /// An id that the application turns into a URL or bytes when the request is made.
    Asset(String),
}

impl File {
    fn new(media_type: impl Into<String>, source: FileSource) -> Self {
        Self { media_type: media_type.into(), source, name: None, is_cited: false }
    }

    /// A file from its content.
    pub fn bytes(media_type: impl Into<String>, data: impl Into<Bytes>) -> Self {
        Self::new(media_type, FileSource::Bytes(data.into()))
    }

    /// A file of plain text.
    pub fn text(text: impl Into<String>) -> Self {
        Self::bytes("text/plain", text.into())
    }

    /// A file that the provider fetches.
    pub fn url(media_type: impl Into<String>, url: impl Into<String>) -> Self {
        Self::new(media_type, FileSource::Url(url.into()))
    }

    /// A file that the application resolves.
    pub fn asset(media_type: impl Into<String>, id: impl Into<String>) -> Self {
        Self::new(media_type, FileSource::Asset(id.into()))
    }

    /// Gives it a name.
    pub fn named(self, name: impl Into<String>) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    /// Asks for [`Citation`]s of it.
    pub fn cited(self) -> Self {
        Self { is_cited: true, ..self }
    }
}

/// Names the file, without its content.
impl fmt::Display for File {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "[file: {}]", self.name.as_ref().unwrap_or(&self.media_type))
    }
}

impl fmt::Debug for FileSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bytes(data) => write!(f, "{} bytes", data.len()),
            Self::Url(url) => write!(f, "Url({url:?})"),
            Self::Asset(id) => write!(f, "Asset({id:?})"),
        }
    }
}

/// A source that a reply gives for some of its text. In a message it stands after that text.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Citation {
    /// The words of the reply that it supports.
    pub supports: String,
    /// The source's address, if it is a page.
    pub url: Option<String>,
    /// The source's title, or the file's name.
    pub title: Option<String>,
    /// The source's own words, where the provider gives them.
    pub cited_text: Option<String>,
}

pub(super) mod as_base64 {
    use base64::Engine;
    use base64::prelude::BASE64_STANDARD;
    use bytes::Bytes;
    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(data: &Bytes, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&BASE64_STANDARD.encode(data))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Bytes, D::Error> {
        let text = String::deserialize(deserializer)?;
        BASE64_STANDARD.decode(text).map(Bytes::from).map_err(serde::de::Error::custom)
    }
}
