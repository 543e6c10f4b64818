//! Finding the servers in a file of JSON, which may have comments and trailing commas.

use std::collections::HashSet;

use amphi_core::Result;
use jsonc_parser::ast::{Object, Value as Node};
use jsonc_parser::{CollectOptions, ParseOptions, parse_to_ast};
use serde_json::Value;

use crate::misconfigured;

pub const BACKSLASHES: &str = r"in a Windows path, write `\\` or `/`";

/// A key, whether it was written `mcpServers`, `mcp_servers` or `MCP-Servers`.
pub fn plain(key: &str) -> String {
    key.trim().replace(['_', '-', ' '], "").to_lowercase()
}

/// Each server's name and fields, in the file's order.
pub fn servers(text: &str) -> Result<Vec<(String, Value)>> {
    // These would turn `C:\Program Files` into `C:Program Files`.
    let options = ParseOptions { allow_extended_string_escapes: false, ..ParseOptions::default() };
    let parsed = parse_to_ast(text, &CollectOptions::default(), &options);
    let parsed = parsed.map_err(|why| {
        let hint = match why.to_string().contains("escape") {
            true => format!("; {BACKSLASHES}"),
            false => String::new(),
        };
        misconfigured(format!("it is not JSON: {why}{hint}"))
    })?;
    let root = match parsed.value {
        Some(Node::Object(root)) => root,
        None => return Err(misconfigured("it is empty")),
        Some(_) => return Err(misconfigured("it is not an object with `mcpServers`")),
    };
    let mut groups = Vec::new();
    find(&root, &mut groups)?;
    if groups.is_empty() {
        // The servers alone, as in a plug-in's file.
        let is_server = |node: &Node<'_>| {
            let mut keys = node.as_object().into_iter().flat_map(|fields| &fields.properties);
            keys.any(|field| ["command", "url"].contains(&&*plain(field.name.as_str())))
        };
        if !root.properties.iter().all(|field| is_server(&field.value)) {
            return Err(misconfigured("it has no `mcpServers`"));
        }
        groups.push(&root);
    }
    let mut names = HashSet::new();
    let fields = groups.iter().flat_map(|group| &group.properties);
    let mut servers = Vec::new();
    for field in fields.filter(|field| !is_comment(field.name.as_str(), &field.value)) {
        let name = field.name.as_str().trim();
        if !names.insert(name) {
            return Err(misconfigured(format!("it has two servers named `{name}`")));
        }
        servers.push((name.to_owned(), field.value.clone().into()));
    }
    Ok(servers)
}

fn find<'a>(object: &'a Object<'a>, groups: &mut Vec<&'a Object<'a>>) -> Result<()> {
    for field in &object.properties {
        match (&*plain(field.name.as_str()), &field.value) {
            ("mcpservers" | "servers" | "mcp.servers", Node::Object(group)) => groups.push(group),
            ("mcpservers", _) => {
                return Err(misconfigured("`mcpServers` is not an object of servers by name"));
            }
            // An editor's settings.
            ("mcp", Node::Object(inner)) => find(inner, groups)?,
            _ => {}
        }
    }
    Ok(())
}

/// Such as `"_comment": "..."`, in a file whose readers take no real comments.
fn is_comment(name: &str, value: &Node<'_>) -> bool {
    name.starts_with(['_', '/', '$', '#']) && value.as_object().is_none()
}
