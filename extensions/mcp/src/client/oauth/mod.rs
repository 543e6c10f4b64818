//! Signing in to a server with OAuth. rmcp does the protocol.

mod redirect;
mod tokens;

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::Duration;

use amphi_core::text::is_this_machine;
use amphi_core::{Error, ErrorKind, Result};
use amphi_toolbox::process::Environment;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use redirect::Redirect;
use reqwest::Url;
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::auth::{
    AuthClient, AuthError, AuthorizationManager, AuthorizationMetadata, AuthorizationRequest,
    AuthorizationSession, ClientCredentialsConfig, OAuthClientConfig, WWWAuthenticateParams,
};
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use tokens::Tokens;
use tokio::sync::{Mutex, OnceCell};

use super::exchange::{Greeting, Handshake};
use super::remote::Login;
use crate::misconfigured;

const TIME_TO_SIGN_IN: Duration = Duration::from_secs(300);
const TIME_TO_DISCOVER: Duration = Duration::from_secs(30);
const MOST_METADATA_BYTES: usize = 1 << 20;

type Show = dyn Fn(String) -> BoxFuture<'static, Result<()>> + Send + Sync;

/// How a [`Client`](crate::Client) gets its tokens. It renews them by itself.
#[derive(Clone)]
#[must_use]
#[cfg(feature = "mcp-oauth")] // As on its module. Only here does it reach the documentation of `amphi`.
pub struct OAuth {
    /// Without it, the client signs in as itself.
    show: Option<Arc<Show>>,
    client_id: Option<String>,
    client_secret: Option<String>,
    metadata_url: Option<String>,
    scopes: Vec<String>,
    port: u16,
    folder: Option<PathBuf>,
    allows_private: bool,
}

impl OAuth {
    /// A person signs in. `show` gets the address that they must open in a browser on this
    /// machine, which then returns to a port on loopback. The client registers itself, unless it is
    /// given an id.
    pub fn new<F>(show: impl Fn(String) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        Self { show: Some(Arc::new(move |url| show(url).boxed())), ..Self::blank() }
    }

    /// A program signs in as itself, with no person.
    pub fn client_credentials(id: impl Into<String>, secret: impl Into<String>) -> Self {
        Self::blank().client_id(id).client_secret(secret)
    }

    fn blank() -> Self {
        let (show, client_id, client_secret, metadata_url, scopes, port, folder, allows_private) =
            Default::default();
        Self { show, client_id, client_secret, metadata_url, scopes, port, folder, allows_private }
    }

    /// The id of a client that is registered already.
    pub fn client_id(self, id: impl Into<String>) -> Self {
        Self { client_id: Some(id.into()), ..self }
    }

    /// That client's secret, if it has one.
    pub fn client_secret(self, secret: impl Into<String>) -> Self {
        Self { client_secret: Some(secret.into()), ..self }
    }

    /// The HTTPS address of the client's metadata document, for servers that take one as an id.
    pub fn metadata_url(self, url: impl Into<String>) -> Self {
        Self { metadata_url: Some(url.into()), ..self }
    }

    /// The scopes to ask for, in place of those that the server names.
    pub fn scopes(self, scopes: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { scopes: scopes.into_iter().map(Into::into).collect(), ..self }
    }

    /// The port of `http://127.0.0.1:PORT/callback`, where the browser returns. The default is a
    /// free one.
    pub fn port(self, port: u16) -> Self {
        Self { port, ..self }
    }

    /// Keeps each server's tokens in a file in this folder, for later programs. On Unix only the
    /// owner can read it. By default they are kept in memory.
    pub fn keep_in(self, folder: impl Into<PathBuf>) -> Self {
        Self { folder: Some(folder.into()), ..self }
    }

    /// Lets a server name an authorization server with a private address, as on a company's network.
    pub fn allow_private_addresses(self) -> Self {
        Self { allows_private: true, ..self }
    }
}

impl fmt::Debug for OAuth {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OAuth").field("client_id", &self.client_id).finish_non_exhaustive()
    }
}

/// The login to one server.
pub struct Account {
    url: String,
    settings: OAuth,
    tokens: Tokens,
    client: OnceCell<AuthClient<reqwest::Client>>,
    signing_in: Mutex<()>,
    count: AtomicU32,
}

impl Account {
    pub fn new(url: &str, settings: OAuth) -> Self {
        let tokens = Tokens::new(url, settings.folder.as_deref());
        let (client, signing_in, count) = Default::default();
        Self { url: url.into(), settings, tokens, client, signing_in, count }
    }

    async fn manager(&self) -> Result<AuthorizationManager> {
        if !is_private_channel(&self.url) {
            return Err(misconfigured("OAuth needs an https URL, so that nobody reads the token"));
        }
        let mut manager = match self.settings.allows_private {
            true => AuthorizationManager::new_allowing_private_addresses(&self.url).await,
            false => AuthorizationManager::new(&self.url).await,
        }
        .map_err(failed)?;
        manager.set_credential_store(self.tokens.clone());
        Ok(manager)
    }

    /// A manager with the tokens of an earlier program, if there are any.
    async fn resume(&self) -> Result<AuthorizationManager> {
        let mut manager = self.manager().await?;
        self.tokens.read_file()?;
        if !self.tokens.is_empty() {
            self.discover(&mut manager, None).await?;
        }
        if manager.initialize_from_store().await.map_err(failed)?
            && let (Some(id), Some(secret)) =
                (&self.settings.client_id, &self.settings.client_secret)
        {
            let client = OAuthClientConfig::new(id, &self.url).with_client_secret(secret);
            manager.configure_client(client).map_err(failed)?;
        }
        Ok(manager)
    }

    async fn discover(
        &self,
        manager: &mut AuthorizationManager,
        challenge: Option<&str>,
    ) -> Result<()> {
        let metadata = match manager.resolve_metadata_from_challenge(challenge).await {
            Ok(found) => found.metadata,
            Err(why @ AuthError::AuthorizationServerMismatch { .. }) => {
                own_metadata(&self.url).await.ok_or_else(|| failed(why))?
            }
            Err(why) => return Err(failed(why)),
        };
        manager.set_metadata(metadata);
        Ok(())
    }

    async fn authorize(&self, challenge: &str) -> Result<AuthorizationManager> {
        let (mut manager, settings) = (self.manager().await?, &self.settings);
        self.discover(&mut manager, Some(challenge)).await?;
        // A new token replaces the old one, so it needs the old scopes too.
        let mut scopes = [&settings.scopes[..], &self.tokens.scopes()].concat();
        let asked =
            WWWAuthenticateParams::parse(challenge, &Url::parse(&self.url).map_err(Error::other)?);
        if scopes.is_empty() {
            scopes = manager.select_initial_scopes(&[]).await;
        } else if asked.is_insufficient_scope() || settings.scopes.is_empty() {
            scopes.extend(
                asked.scope.iter().flat_map(|all| all.split_whitespace()).map(String::from),
            );
        }
        scopes.sort();
        scopes.dedup();

        let Some(show) = &settings.show else {
            let config = ClientCredentialsConfig::ClientSecret {
                client_id: settings.client_id.clone().unwrap_or_default(),
                client_secret: settings.client_secret.clone().unwrap_or_default(),
                scopes,
                resource: Some(self.url.clone()),
            };
            manager.validate_client_credentials_metadata(&config).map_err(failed)?;
            manager.configure_client_credentials(&config).map_err(failed)?;
            manager.exchange_client_credentials(&config).await.map_err(failed)?;
            return Ok(manager);
        };
        let redirect = Redirect::bind(settings.port).await?;
        let mut request = AuthorizationRequest::new(redirect.url()).with_initial_scope_selection();
        (request.scopes, request.client_name) = (scopes, Some("Amphi".into()));
        (request.client_id, request.client_secret) =
            (settings.client_id.clone(), settings.client_secret.clone());
        request.client_metadata_url = settings.metadata_url.clone();
        let session =
            AuthorizationSession::new(manager, request).await.map_err(|(_, why)| failed(why))?;

        // It comes from the server, and a program that opens addresses opens files too.
        let page = session.get_authorization_url();
        if !is_private_channel(page) {
            return Err(Error::new(ErrorKind::Auth, "its sign-in page is not an https address"));
        }
        let returned = redirect.wait(page, show(page.into()));
        let late =
            |_| Error::new(ErrorKind::Auth, format!("nobody signed in within {TIME_TO_SIGN_IN:?}"));
        let returned = tokio::time::timeout(TIME_TO_SIGN_IN, returned).await.map_err(late)??;
        session.handle_callback_url(&returned).await.map_err(failed)?;
        Ok(session.auth_manager)
    }
}

impl Login for Account {
    fn open(
        &self,
        http: reqwest::Client,
        config: StreamableHttpClientTransportConfig,
        greeting: Greeting,
    ) -> BoxFuture<'_, Result<Handshake>> {
        Box::pin(async move {
            let make = async || Result::<_>::Ok(AuthClient::new(http, self.resume().await?));
            let client = self.client.get_or_try_init(make).await?.clone();
            Ok(greeting.over(StreamableHttpClientTransport::with_client(client, config)).await)
        })
    }

    fn count(&self) -> u32 {
        self.count.load(SeqCst)
    }

    fn sign_in<'a>(&'a self, challenge: &'a str, count: u32) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            let _alone = self.signing_in.lock().await;
            if let Some(client) = self.client.get().filter(|_| count == self.count()) {
                let signed_in = self.authorize(challenge).await;
                let manager = signed_in
                    .map_err(|why| why.with_context("signing in").with_kind(ErrorKind::Auth))?;
                *client.auth_manager.lock().await = manager;
                self.count.fetch_add(1, SeqCst);
            }
            Ok(())
        })
    }

    fn secrets(&self) -> Environment {
        let mut secrets = self.tokens.secrets();
        self.settings.client_secret.iter().for_each(|secret| secrets.set("CLIENT_SECRET", secret));
        secrets
    }
}

/// A server of 2025-03-26 describes its authorization server at its root, whatever the issuer's
/// path. That is believed only if all of it is on the server's own origin, so nothing is mixed up.
async fn own_metadata(server: &str) -> Option<AuthorizationMetadata> {
    let url = Url::parse(server).ok()?.join("/.well-known/oauth-authorization-server").ok()?;
    let http = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none());
    let mut reply =
        http.timeout(TIME_TO_DISCOVER).build().ok()?.get(url.clone()).send().await.ok()?;
    let mut body = Vec::new();
    while let Some(chunk) = reply.chunk().await.ok()?.filter(|_| body.len() < MOST_METADATA_BYTES) {
        body.extend(chunk);
    }
    let found: AuthorizationMetadata = serde_json::from_slice(&body).ok()?;
    let named = [found.issuer.as_ref()?, &found.authorization_endpoint, &found.token_endpoint];
    let is_own = |named: &String| Url::parse(named).is_ok_and(|it| it.origin() == url.origin());
    let are_own = named.into_iter().chain(&found.registration_endpoint).all(is_own);
    are_own.then_some(found)
}

pub fn is_private_channel(url: &str) -> bool {
    Url::parse(url).is_ok_and(|url| {
        url.scheme() == "https" || (url.scheme() == "http" && is_this_machine(url.host_str()))
    })
}

fn failed(why: AuthError) -> Error {
    Error::other(why).with_kind(ErrorKind::Auth)
}
