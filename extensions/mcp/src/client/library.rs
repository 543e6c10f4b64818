//! A server's resources and prompts.

use std::sync::Arc;

use amphi_core::{Error, ErrorKind, Message, Part, Result, Role, Tool, ToolOutput, ToolSet};
use base64::prelude::{BASE64_STANDARD, Engine};
use rmcp::model::{self, ClientRequest, ServerResult, SubscriptionFilter};
use serde_json::{Map, Value, json};
use tokio::sync::broadcast::{self, error::RecvError};
use tokio_util::task::AbortOnDropHandle;

use super::connection::Connection;
use super::session::Session;
use super::{failure, names, pages};
use crate::{Contents, content, lock};

/// A resource that a server lists.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ResourceInfo {
    /// Its URI, or a template such as `notes://{id}`.
    pub uri: String,
    /// Whether `uri` has variables to fill in.
    pub is_template: bool,
    /// Its name.
    pub name: String,
    /// What it is for.
    pub description: Option<String>,
    /// Such as `text/markdown`.
    pub media_type: Option<String>,
}

/// What reading a resource gave. `Part::from` makes it a part of a message.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Document {
    /// Its URI.
    pub uri: String,
    /// Such as `text/markdown`.
    pub media_type: Option<String>,
    /// Its text or bytes.
    pub contents: Contents,
}

/// A prompt that a server lists.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PromptInfo {
    /// Its name.
    pub name: String,
    /// What it is for.
    pub description: Option<String>,
    /// What it takes.
    pub arguments: Vec<PromptArgument>,
}

/// An argument of a prompt.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PromptArgument {
    /// Its name.
    pub name: String,
    /// What it is for.
    pub description: Option<String>,
    /// Whether it must be given.
    pub required: bool,
}

impl From<Document> for Part {
    fn from(Document { uri, media_type, contents }: Document) -> Self {
        match contents {
            Contents::Text(text) => format!("[resource {uri}]\n{text}").into(),
            Contents::Bytes(data) => {
                content::bytes(media_type.as_deref().unwrap_or("binary"), data)
            }
        }
    }
}

fn text(item: &Value, key: &str) -> Option<String> {
    item[key].as_str().map(String::from)
}

impl Connection {
    /// The server's resources, and then its templates.
    pub async fn resources(&self) -> Result<Vec<ResourceInfo>> {
        let describe = |item: &Value| {
            let uri = text(item, "uri").or(text(item, "uriTemplate"))?;
            let (description, media_type) = (text(item, "description"), text(item, "mimeType"));
            let (name, is_template) =
                (text(item, "name").unwrap_or(uri.clone()), item["uri"].is_null());
            Some(ResourceInfo { uri, is_template, name, description, media_type })
        };
        let fixed = self.list("resources/list", "resources").await?;
        let templates = self.list("resources/templates/list", "resourceTemplates").await?;
        Ok(fixed.iter().chain(&templates).filter_map(describe).collect())
    }

    /// Reads a resource, which may have several parts.
    pub async fn read_resource(&self, uri: &str) -> Result<Vec<Document>> {
        let read = |item: &Value| {
            let contents = match (text(item, "text"), text(item, "blob")) {
                (Some(text), _) => Contents::Text(text),
                (_, blob) => Contents::Bytes(BASE64_STANDARD.decode(blob?).ok()?),
            };
            Some(Document {
                uri: text(item, "uri").unwrap_or(uri.into()),
                media_type: text(item, "mimeType"),
                contents,
            })
        };
        let work = async {
            let result =
                serde_json::to_value(self.ask("resources/read", json!({"uri": uri})).await?)?;
            let documents =
                result["contents"].as_array().and_then(|all| all.iter().map(read).collect());
            documents.ok_or_else(|| failure::unexpected("a resource's text or bytes"))
        };
        self.explained(work).await
    }

    /// Has the server say when a resource changes.
    pub async fn subscribe(&self, uri: &str) -> Result<Updates> {
        let link = &self.0.link;
        let work = async {
            let session = link.session().await?;
            *lock(&session.subscribers).entry(uri.into()).or_default() += 1;
            let heard = session.exchange.updates.subscribe();
            let mut updates = Updates { uri: uri.into(), heard, session, listening: None };
            if updates.session.is_sessionless() {
                let mut filter = SubscriptionFilter::default();
                filter.resource_subscriptions = Some(vec![uri.into()]);
                let listen =
                    link.within(self.0.selection.time_limit(), updates.session.listen(filter));
                updates.listening = Some(listen.await?);
            } else {
                self.ask("resources/subscribe", json!({"uri": uri})).await?;
            }
            Ok(updates)
        };
        self.explained(work).await
    }

    /// `list_resources` and `read_resource`, with the client's prefix, for a model to use.
    pub fn resource_tools(&self) -> ToolSet {
        let selection = &self.0.selection;
        let names = names::portable(
            &["list_resources", "read_resource"].map(|it| selection.prefix.clone() + it),
        );
        let (lister, reader) = (self.clone(), self.clone());
        let list = move |_, _| {
            let server = lister.clone();
            async move {
                let line = |it: ResourceInfo| {
                    format!("{} ({}) {}\n", it.uri, it.name, it.description.unwrap_or_default())
                };
                let lines: String =
                    server.resources().await.map_err(for_model)?.into_iter().map(line).collect();
                Ok(if lines.is_empty() { "[there are none]".into() } else { lines })
            }
        };
        let read = move |arguments: Value, _| {
            let server = reader.clone();
            async move {
                let documents =
                    server.read_resource(arguments["uri"].as_str().unwrap_or_default()).await;
                let parts: Vec<_> =
                    documents.map_err(for_model)?.into_iter().map(Part::from).collect();
                Ok(ToolOutput::from(parts))
            }
        };
        let takes_uri = json!({"type": "object", "properties": {"uri": {"type": "string"}}, "required": ["uri"]});
        let about =
            "List the server's resources. Fill in the {variables} of a URI before you read it.";
        let tools = [
            Tool::new(&names[0], about, json!({"type": "object"}), list),
            Tool::new(&names[1], "Read one of the server's resources.", takes_uri, read),
        ];
        tools.into_iter().flatten().map(|tool| selection.finish(tool.read_only())).collect()
    }

    /// The server's prompts.
    pub async fn prompts(&self) -> Result<Vec<PromptInfo>> {
        let argument = |item: &Value| {
            let (name, description) = (text(item, "name")?, text(item, "description"));
            Some(PromptArgument { name, description, required: item["required"] == true })
        };
        let describe = |item: &Value| {
            let arguments =
                item["arguments"].as_array().into_iter().flatten().filter_map(argument).collect();
            Some(PromptInfo {
                name: text(item, "name")?,
                description: text(item, "description"),
                arguments,
            })
        };
        Ok(self.list("prompts/list", "prompts").await?.iter().filter_map(describe).collect())
    }

    /// A prompt's messages, for a run's history and input. Neighbours of one role are joined.
    pub async fn prompt(&self, name: &str, arguments: &[(&str, &str)]) -> Result<Vec<Message>> {
        let arguments: Map<_, _> =
            arguments.iter().map(|(name, value)| ((*name).into(), json!(value))).collect();
        let work = async {
            match self.ask("prompts/get", json!({"name": name, "arguments": arguments})).await? {
                ServerResult::GetPromptResult(prompt) => Ok(prompt.messages),
                _ => Err(failure::unexpected("a prompt")),
            }
        };
        let said = self.explained(work).await?;
        let join = |turn: &[model::PromptMessage]| {
            let role = if turn[0].role == model::Role::User { Role::User } else { Role::Assistant };
            Message::new(role, turn.iter().map(|it| content::part(it.content.clone())))
        };
        Ok(said.chunk_by(|left, right| left.role == right.role).map(join).collect())
    }

    /// A server that does not know the method has nothing to list.
    async fn list(&self, method: &str, key: &str) -> Result<Vec<Value>> {
        match pages::all(&self.0.link, method, key).await {
            Err(error) if error.message().ends_with(failure::NO_SUCH_METHOD) => Ok(Vec::new()),
            listed => self.explained(async { listed }).await,
        }
    }

    async fn ask(&self, method: &str, params: Value) -> Result<ServerResult> {
        self.0.link.read(request(method, params)?, self.0.selection.time_limit()).await
    }

    async fn explained<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        match work.await {
            Ok(value) => Ok(value),
            Err(error) => Err(self.0.link.remote.explain(error).await),
        }
    }
}

fn request(method: &str, params: Value) -> Result<ClientRequest> {
    Ok(serde_json::from_value(json!({"method": method, "params": params}))?)
}

fn for_model(error: Error) -> Error {
    error.with_kind(ErrorKind::Tool)
}

/// A subscription to one resource. Dropping it ends it.
pub struct Updates {
    uri: String,
    heard: broadcast::Receiver<String>,
    session: Arc<Session>,
    listening: Option<AbortOnDropHandle<()>>,
}

impl Updates {
    /// Waits for a change. False means that the server has ended, so subscribe and read again.
    pub async fn changed(&mut self) -> bool {
        let is_ours = |uri: &str| {
            uri.strip_prefix(self.uri.trim_end_matches('/'))
                .is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
        };
        let change = async {
            loop {
                match self.heard.recv().await {
                    Ok(uri) if !is_ours(&uri) => {}
                    heard => return heard != Err(RecvError::Closed),
                }
            }
        };
        let silence = async {
            match self.listening.as_mut() {
                Some(listening) if !listening.is_finished() => _ = listening.await,
                Some(_) => {}
                None => self.session.exchange.ended.cancelled().await,
            }
        };
        tokio::select! {
            biased;
            has_changed = change => has_changed,
            () = silence => false,
        }
    }
}

impl Drop for Updates {
    fn drop(&mut self) {
        let mut subscribers = lock(&self.session.subscribers);
        subscribers.entry(self.uri.clone()).and_modify(|count| *count -= 1);
        subscribers.retain(|_, count| *count > 0);
        if !subscribers.contains_key(&self.uri)
            && !self.session.is_sessionless()
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
            && let Ok(request) = request("resources/unsubscribe", json!({"uri": self.uri}))
        {
            let peer = self.session.peer.clone();
            runtime.spawn(async move { peer.send_request(request).await });
        }
    }
}

impl std::fmt::Debug for Updates {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Updates").field(&self.uri).finish_non_exhaustive()
    }
}
