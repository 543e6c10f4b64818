//! The `mcpServers` file that editors and other agents use.

mod document;
mod entry;
mod variables;

use std::path::Path;
use std::sync::Arc;
use std::{fmt, fs};

use amphi_core::{Error, IntoTools, Result, Tool, ToolSet};
use entry::Entry;
use futures_util::future::join_all;
use variables::Variables;

use crate::client::Change;
use crate::{Client, Connection, misconfigured};

/// The servers of an `mcpServers` file. Connecting runs the commands in it, so load only a file
/// that you trust.
#[derive(Clone)]
#[must_use = "the servers do nothing until they are connected"]
pub struct Servers {
    /// One entry's fault must not keep the others from being used.
    entries: Vec<(String, Result<Entry>)>,
    changes: Vec<Change>,
    #[cfg(feature = "mcp-oauth")]
    oauth: Option<crate::OAuth>,
}

impl Servers {
    /// Reads a file.
    ///
    /// # Errors
    /// If it cannot be read, or is no JSON object of servers.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let read = || {
            let bytes = fs::read(path).map_err(|why| misconfigured(why.to_string()))?;
            let (text, _, has_errors) = encoding_rs::UTF_8.decode(&bytes);
            if has_errors {
                return Err(misconfigured("it is not UTF-8 text; save it as that"));
            }
            let file = std::path::absolute(path)?;
            let is_for_editor =
                |folder: &&Path| folder.ends_with(".vscode") || folder.ends_with(".cursor");
            let project = file.ancestors().skip(1).find(|folder| !is_for_editor(folder));
            Self::read(&text, project.unwrap_or(&file))
        };
        read().map_err(|why| why.with_context(format_args!("`{}`", path.display())))
    }

    /// Reads the text of such a file.
    ///
    /// # Errors
    /// If it is no JSON object of servers.
    pub fn parse(text: &str) -> Result<Self> {
        Self::read(text.trim_start_matches('\u{feff}'), &std::env::current_dir()?)
    }

    fn read(text: &str, project: &Path) -> Result<Self> {
        let entries = document::servers(text)?.into_iter().filter_map(|(name, fields)| {
            let entry = Entry::read(&name, &fields, Variables::new(project)).transpose()?;
            let entry =
                entry.map_err(|why| misconfigured(format!("the MCP server `{name}`: {why}")));
            Some((name, entry))
        });
        Ok(Self {
            entries: entries.collect(),
            changes: Vec::new(),
            #[cfg(feature = "mcp-oauth")]
            oauth: None,
        })
    }

    /// The names of the servers that are not disabled, in the file's order.
    pub fn names(&self) -> Vec<&str> {
        self.entries.iter().map(|(name, _)| &**name).collect()
    }

    /// Takes only the servers of these names. One that the file lacks fails to connect.
    pub fn only(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let pick = |name: String| {
            let missing = || {
                Err(misconfigured(format!(
                    "there is no MCP server `{name}`, only {:?}",
                    self.names()
                )))
            };
            let found = self.entries.iter().find(|entry| entry.0 == name).cloned();
            found.unwrap_or_else(|| (name.clone(), missing()))
        };
        Self { entries: names.into_iter().map(|name| pick(name.into())).collect(), ..self }
    }

    /// Changes each tool of every server, as [`Client::map`] does.
    pub fn map(mut self, change: impl Fn(Tool) -> Tool + Send + Sync + 'static) -> Self {
        self.changes.push(Change(Arc::new(change)));
        self
    }

    /// Signs in to the remote servers that ask for it, and have no `Authorization` header.
    #[cfg(feature = "mcp-oauth")]
    pub fn oauth(self, settings: crate::OAuth) -> Self {
        Self { oauth: Some(settings), ..self }
    }

    /// Connects to all of them at once. Each tool's name begins with its server's and `_`.
    ///
    /// # Errors
    /// If any fails, with the cause for each.
    pub async fn connect(self) -> Result<Connections> {
        let (connections, failures) = self.connect_available().await;
        let Some(first) = failures.first() else { return Ok(connections) };
        connections.close().await;
        let causes: Vec<_> = failures.iter().map(Error::message).collect();
        Err(Error::new(first.kind(), causes.join("\n")))
    }

    /// Connects to those that work, and gives an error for each of the others.
    pub async fn connect_available(self) -> (Connections, Vec<Error>) {
        let results =
            join_all(self.entries.iter().map(|(_, entry)| self.open(entry.clone()))).await;
        let (mut connections, mut failures) = (Vec::new(), Vec::new());
        for ((name, _), result) in self.entries.iter().zip(results) {
            match result {
                Ok(connection) => connections.push((name.clone(), connection)),
                Err(error) => failures.push(error),
            }
        }
        (Connections(connections), failures)
    }

    async fn open(&self, entry: Result<Entry>) -> Result<Connection> {
        match entry? {
            Entry::Stdio(client) => self.changed(client).connect().await,
            #[cfg(feature = "mcp-oauth")]
            Entry::Http(client)
                if client.can_sign_in()
                    && let Some(oauth) = &self.oauth =>
            {
                self.changed(client).oauth(oauth.clone()).connect().await
            }
            Entry::Http(client) => self.changed(client).connect().await,
        }
    }

    fn changed<T>(&self, client: Client<T>) -> Client<T> {
        self.changes
            .iter()
            .cloned()
            .fold(client, |client, change| client.map(move |it| change.0(it)))
    }
}

impl fmt::Debug for Servers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Servers").field(&self.names()).finish()
    }
}

/// The connected servers of a file. Give it to `Agent::tools`.
#[derive(Clone, Debug)]
pub struct Connections(Vec<(String, Connection)>);

impl Connections {
    /// The server of this name.
    pub fn get(&self, name: &str) -> Option<&Connection> {
        self.iter().find(|(own, _)| *own == name).map(|(_, connection)| connection)
    }

    /// Each server, with its name.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Connection)> {
        self.0.iter().map(|(name, connection)| (&**name, connection))
    }

    /// The tools of all of them.
    pub fn tools(&self) -> ToolSet {
        self.iter().fold(ToolSet::new(), |tools, (_, connection)| tools.with(connection))
    }

    /// Closes all of them.
    pub async fn close(self) {
        join_all(self.0.into_iter().map(|(_, connection)| connection.close())).await;
    }
}

impl IntoTools for Connections {
    fn into_tools(self) -> ToolSet {
        self.tools()
    }
}

impl IntoTools for &Connections {
    fn into_tools(self) -> ToolSet {
        self.tools()
    }
}
