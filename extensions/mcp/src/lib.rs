//! The Model Context Protocol in both directions, and delegation to external coding agents.
//!
//! - A [`Client`] gives an agent the tools of a server, and [`Servers`] those of a file of them.
//! - A [`Server`] offers tools or an agent, resources and prompts to any client.
//! - [`Codex`], [`ClaudeCode`] and any other [`Cli`] do a think unit's work, and call the agent's
//!   tools through a server of their own.

mod client;
mod config;
mod content;
mod delegation;
mod server;

#[cfg(feature = "mcp-oauth")]
pub use client::OAuth;
pub use client::{
    Client, Connection, Document, OverHttp, OverStdio, PromptArgument, PromptInfo, ResourceInfo,
    Updates,
};
pub use config::{Connections, Servers};
pub use content::{Contents, audio, resource};
pub use delegation::{
    ClaudeCode, ClaudeCodeDriver, Cli, CliError, CliFailure, Codex, CodexDriver, CodexTool, Driver,
    Launch, PermissionMode, Report, Sandbox,
};
pub use server::{Arguments, Changes, Http, Listening, Prompt, Resource, Server, form};

use std::sync::{Mutex, MutexGuard, PoisonError};

use amphi_core::text::printable;
use amphi_core::{Error, ErrorKind};
use amphi_toolbox::process::Environment;

/// How much of a child's output an error shows.
const LAST_OUTPUT_BYTES: usize = 4000;

fn misconfigured(why: impl Into<String>) -> Error {
    Error::new(ErrorKind::Config, why)
}

/// Another program's text, made safe for an error that may be stored or printed.
fn quoted(text: &str, secrets: &Environment) -> String {
    secrets.conceal(&printable(text.trim()))
}

fn lock<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}

fn identity(name: &str) -> rmcp::model::Implementation {
    rmcp::model::Implementation::new(name, env!("CARGO_PKG_VERSION"))
}
