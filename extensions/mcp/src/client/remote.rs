//! What an error says about a server, and what it must not say.

use std::sync::Arc;

use amphi_core::{Error, ErrorKind, Result};
use amphi_toolbox::process::{Environment, Excerpt, LAST_WORDS, drain};
use futures_util::future::BoxFuture;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use tokio::process::ChildStderr;
use tokio::sync::watch;

use super::exchange::{Greeting, Handshake};
use crate::{LAST_OUTPUT_BYTES, quoted};

/// A way to get tokens for a server.
pub trait Login: Send + Sync {
    /// Connects, sending whatever token there is.
    fn open(
        &self,
        http: reqwest::Client,
        config: StreamableHttpClientTransportConfig,
        greeting: Greeting,
    ) -> BoxFuture<'_, Result<Handshake>>;

    /// How often it has signed in.
    fn count(&self) -> u32;

    /// Answers a server's challenge, unless another request has since `count` was read.
    fn sign_in<'a>(&'a self, challenge: &'a str, count: u32) -> BoxFuture<'a, Result<()>>;

    fn secrets(&self) -> Environment;
}

pub struct Remote {
    pub name: String,
    pub login: Option<Arc<dyn Login>>,
    secrets: Environment,
    /// The end of a child's diagnostics, and how many children may still add to them.
    stderr: watch::Sender<(Excerpt, usize)>,
}

impl Remote {
    pub fn new(name: String, secrets: Environment, login: Option<Arc<dyn Login>>) -> Self {
        let stderr = watch::Sender::new((Excerpt::new(0, LAST_OUTPUT_BYTES), 0));
        Self { name, login, secrets, stderr }
    }

    pub fn rename(&mut self, name: String, more_secrets: &Environment) {
        self.name = name;
        self.secrets.extend(more_secrets);
    }

    /// How an error that begins with the server's name goes on to name its program.
    pub fn calls(&self, program: &std::path::Path) -> String {
        if *program == *self.name { "it".into() } else { format!("`{}`", program.display()) }
    }

    /// Keeps the end of a new child's diagnostics.
    pub fn listen_to(&self, pipe: ChildStderr) {
        let stderr = self.stderr.clone();
        stderr.send_modify(|(kept, open)| {
            (*kept, *open) = (Excerpt::new(0, LAST_OUTPUT_BYTES), *open + 1)
        });
        tokio::spawn(async move {
            drain(pipe, |bytes| stderr.send_modify(|(kept, _)| kept.push(bytes))).await;
            stderr.send_modify(|(_, open)| *open -= 1);
        });
    }

    /// Names the server, and adds its last output if it is a child that has gone.
    pub async fn explain(&self, error: Error) -> Error {
        let mut message = format!("the MCP server `{}`: {error}", self.name);
        if matches!(error.kind(), ErrorKind::Transport | ErrorKind::Auth) {
            let mut stderr = self.stderr.subscribe();
            let ended = async { _ = stderr.wait_for(|(_, open)| *open == 0).await };
            _ = tokio::time::timeout(LAST_WORDS, ended).await;
            let output = self.stderr.borrow().0.in_whole_words();
            if !output.trim().is_empty() {
                message = format!("{message}\nIts last output:\n{output}");
            }
        }
        self.conceal(Error::new(error.kind(), message))
    }

    /// Takes out the keys that the server may have quoted.
    pub fn conceal(&self, error: Error) -> Error {
        let mut secrets = self.secrets.clone();
        self.login.iter().for_each(|login| secrets.extend(&login.secrets()));
        Error::new(error.kind(), quoted(error.message(), &secrets))
    }
}
