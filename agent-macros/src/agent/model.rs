//! An agent's impl once it is checked, and the keys of its attribute.

use proc_macro2::TokenStream;
use syn::{Expr, Ident, Path, Type};

use super::bodies::Bodies;
use super::tools::{Held, Tools};
use crate::methods::Impl;
use crate::options;
use crate::report::Report;

const KEYS: [&str; 7] = [
    "tools",
    "toolsets",
    "input",
    "state",
    "max_consecutive_fallbacks",
    "free_in_fallback",
    "request_human",
];

pub struct Agent {
    pub block: Impl,
    pub settings: Settings,
    pub tools: Tools,
    pub bodies: Bodies,
    pub units: Vec<Ident>,
    /// The names of the tools that are free in a fallback.
    pub free: Vec<TokenStream>,
    /// After a mistake, traits whose absence would only cause more errors are implemented anyway.
    pub has_mistake: bool,
}

#[derive(Default)]
pub struct Settings {
    pub listed: Vec<Path>,
    pub held: Vec<Held>,
    pub input: Option<Type>,
    pub state: Option<Type>,
    pub max_fallbacks: Option<Expr>,
    pub free: Vec<Path>,
    pub request_human: Option<Ident>,
    /// The keys that mean something only to a fallback.
    pub fallback_keys: Vec<Ident>,
}

impl Settings {
    pub fn parse(tokens: TokenStream, report: &mut Report) -> Self {
        let mut settings = Self::default();
        options::parse("agent", tokens, &KEYS, report, |entry| {
            if entry.key.contains("fallback") {
                settings.fallback_keys.push(entry.ident.clone());
            }
            match entry.key {
                "tools" => settings.listed.extend(entry.list_of("the names of `#[tool]` functions; a `#[toolset]` in a field goes in `toolsets(field: Type)`")?),
                "toolsets" => settings.held.extend(entry.list_of("each field with its type, as in `toolsets(orders: Orders)`")?),
                "input" => settings.input = Some(entry.value()?),
                "state" => settings.state = Some(entry.value()?),
                "max_consecutive_fallbacks" => settings.max_fallbacks = Some(entry.value()?),
                "free_in_fallback" => settings.free = entry.list()?,
                _ => settings.request_human = entry.flag()?.then(|| entry.ident.clone()),
            }
            Ok(())
        });
        settings
    }
}
