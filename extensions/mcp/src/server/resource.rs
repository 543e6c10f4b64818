//! Resources that a server offers.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Index;
use std::sync::Arc;

use amphi_core::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use percent_encoding::percent_decode_str;
use regex_lite::Regex;
use rmcp::model::{self, ResourceContents};
use tokio::sync::broadcast;

use crate::{Contents, misconfigured};

/// How many changes may wait for a client. Past that, it is told that all it follows has changed.
const MOST_CHANGES: usize = 1024;

type Read = dyn Fn(Arguments) -> BoxFuture<'static, Result<Contents>> + Send + Sync;

/// The variables of a resource's URI, or a prompt's arguments. `arguments["id"]` is empty if there
/// is no such value. They come from the client.
#[derive(Clone, Debug, Default)]
pub struct Arguments(pub(super) BTreeMap<String, String>);

impl Arguments {
    /// The value of this name.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }
}

impl Index<&str> for Arguments {
    type Output = str;

    fn index(&self, name: &str) -> &str {
        self.get(name).unwrap_or_default()
    }
}

/// Something that clients can read, for [`Server::resource`](crate::Server::resource).
#[derive(Clone)]
#[must_use]
pub struct Resource {
    pub(super) uri: String,
    name: String,
    description: Option<String>,
    media_type: Option<String>,
    read: Arc<Read>,
}

impl Resource {
    /// A resource that `read` gives each time. In `uri`, `{id}` stands for one segment and
    /// `{+path}` for several. No value is absolute or has a `..` segment.
    pub fn new<F, C>(
        uri: impl Into<String>,
        name: impl Into<String>,
        read: impl Fn(Arguments) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<C>> + Send + 'static,
        C: Into<Contents>,
    {
        let read = Arc::new(move |values| read(values).map(|read| read.map(Into::into)).boxed());
        Self { uri: uri.into(), name: name.into(), description: None, media_type: None, read }
    }

    /// A resource that never changes: text or bytes.
    pub fn fixed(
        uri: impl Into<String>,
        name: impl Into<String>,
        contents: impl Into<Contents>,
    ) -> Self {
        let contents = contents.into();
        Self::new(uri, name, move |_| std::future::ready(Ok(contents.clone())))
    }

    /// What it is for.
    pub fn description(self, text: impl Into<String>) -> Self {
        Self { description: Some(text.into()), ..self }
    }

    /// The default is `text/plain` for text, and `application/octet-stream` for bytes.
    pub fn media_type(self, media_type: impl Into<String>) -> Self {
        Self { media_type: Some(media_type.into()), ..self }
    }

    pub(super) fn listed(&self) -> model::Resource {
        let mut listed = model::Resource::new(&self.uri, &self.name);
        (listed.description, listed.mime_type) =
            (self.description.clone(), self.media_type.clone());
        listed
    }

    pub(super) fn listed_as_template(&self) -> model::ResourceTemplate {
        let mut listed = model::ResourceTemplate::new(&self.uri, &self.name);
        (listed.description, listed.mime_type) =
            (self.description.clone(), self.media_type.clone());
        listed
    }

    pub(super) async fn read(&self, uri: &str, values: Arguments) -> Result<ResourceContents> {
        let (contents, usual) = match (self.read)(values).await? {
            Contents::Text(text) => (ResourceContents::text(text, uri), "text/plain"),
            Contents::Bytes(data) => (
                ResourceContents::blob(BASE64_STANDARD.encode(data), uri),
                "application/octet-stream",
            ),
        };
        Ok(contents.with_mime_type(self.media_type.as_deref().unwrap_or(usual)))
    }
}

impl fmt::Debug for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Resource").field(&self.uri).finish_non_exhaustive()
    }
}

/// The URIs that a resource answers to.
pub struct Template {
    pattern: Regex,
    /// Each variable, and whether it may have several segments.
    variables: Vec<(String, bool)>,
}

impl Template {
    pub fn new(uri: &str) -> Result<Self> {
        let unusable = || {
            misconfigured(format!("the resource `{uri}` may have only `{{name}}` and `{{+name}}`"))
        };
        let mut pieces = uri.split('{');
        let (mut pattern, mut variables) =
            (regex_lite::escape(pieces.next().unwrap_or_default()), Vec::new());
        for piece in pieces {
            let (variable, text) = piece.split_once('}').ok_or_else(unusable)?;
            let name = variable.strip_prefix('+').unwrap_or(variable);
            if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
                return Err(unusable());
            }
            pattern += if name == variable { "([^/?#]+)" } else { "(.+)" };
            pattern += &regex_lite::escape(text);
            variables.push((name.to_owned(), name != variable));
        }
        Ok(Self {
            pattern: Regex::new(&format!("^{pattern}$")).map_err(|_| unusable())?,
            variables,
        })
    }

    pub fn is_fixed(&self) -> bool {
        self.variables.is_empty()
    }

    /// Values often become paths, so none may climb out of a folder, however it is encoded.
    pub fn values(&self, uri: &str) -> Option<Arguments> {
        let found = self.pattern.captures(uri)?;
        let value = |((name, is_path), index): (&(String, bool), usize)| {
            let value = percent_decode_str(found.get(index)?.as_str()).decode_utf8().ok()?;
            let segments: Vec<_> = value.split(['/', '\\']).collect();
            let is_tame = (*is_path || segments.len() == 1) && !segments[0].is_empty();
            (is_tame && !segments.contains(&"..")).then(|| (name.clone(), value.to_string()))
        };
        self.variables.iter().zip(1..).map(value).collect::<Option<_>>().map(Arguments)
    }
}

/// Tells a [`Server`](crate::Server)'s clients that a resource has changed.
#[derive(Clone, Debug)]
pub struct Changes(pub(super) broadcast::Sender<String>);

impl Changes {
    pub(super) fn new() -> Self {
        Self(broadcast::Sender::new(MOST_CHANGES))
    }

    /// Tells those that have subscribed to this URI.
    pub fn notify(&self, uri: impl Into<String>) {
        _ = self.0.send(uri.into());
    }
}

/// Waits until one of the resources that `followed` gives may have changed, and gives those.
pub async fn next_changes(
    changes: &mut broadcast::Receiver<String>,
    followed: impl Fn() -> Vec<String>,
) -> Option<Vec<String>> {
    match changes.recv().await {
        Ok(uri) => Some(followed().into_iter().filter(|it| *it == uri).collect()),
        Err(broadcast::error::RecvError::Lagged(_)) => Some(followed()),
        Err(_) => None,
    }
}
