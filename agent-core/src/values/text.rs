//! Rules for text that is shown, stored or sent, for providers and extensions to share.

use std::borrow::Cow;
use std::net::IpAddr;

/// A shorter value is a placeholder, and would match ordinary words.
const SHORTEST_SECRET: usize = 8;

/// At most `limit` bytes of `text`, with a notice if any are missing.
pub fn clip(text: &str, limit: usize) -> Cow<'_, str> {
    if text.len() <= limit {
        return text.into();
    }
    let kept = &text[..text.floor_char_boundary(limit)];
    format!("{kept}\n[cut: only the first {} of {} bytes are shown]", kept.len(), text.len()).into()
}

/// Without the control characters that could steer a terminal.
pub fn printable(text: &str) -> String {
    text.replace(|c: char| c.is_control() && !matches!(c, '\n' | '\t'), "")
}

/// On one line, with whatever could hide or reorder text shown escaped.
pub fn escaped(text: impl Iterator<Item = char>) -> String {
    let mut shown = String::new();
    for c in text {
        match c {
            '"' | '\'' | '\\' => shown.push(c),
            _ => shown.extend(c.escape_debug()),
        }
    }
    shown
}

/// Replaces each secret with the text that it is paired with.
pub fn conceal(text: &str, mut secrets: Vec<(&str, &str)>) -> String {
    secrets.retain(|(secret, _)| secret.len() >= SHORTEST_SECRET);
    let mut text = text.to_owned();
    // The longest first, since one may hold another.
    while let Some(index) = (0..secrets.len()).max_by_key(|&index| secrets[index].0.len()) {
        let (secret, instead) = secrets.swap_remove(index);
        text = text.replace(secret, instead);
    }
    text
}

/// Whether a URL's host, as the `url` crate writes it, is this machine.
pub fn is_this_machine(host: Option<&str>) -> bool {
    let address = host.and_then(|host| host.trim_matches(['[', ']']).parse::<IpAddr>().ok());
    host == Some("localhost") || address.is_some_and(|ip| ip.is_loopback() || ip.is_unspecified())
}

/// Whether every provider accepts this as a tool's name.
pub fn is_tool_name(name: &str) -> bool {
    name.len() <= 64
        && name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && name.chars().all(is_name_char)
}

/// Whether a tool's name may hold this character.
pub fn is_name_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '_' | '-')
}

/// A type's name without its module path.
pub(crate) fn short_name<T: ?Sized>() -> &'static str {
    shortened(std::any::type_name::<T>())
}

fn shortened(name: &str) -> &str {
    let path = name.split('<').next().unwrap_or(name);
    path.rsplit("::").next().unwrap_or(path)
}

/// The name that a run's data of this type is known by, in an `Arc` or not.
pub(crate) fn data_name<T>() -> &'static str {
    let (name, arc) = (std::any::type_name::<T>(), std::any::type_name::<std::sync::Arc<()>>());
    let inner =
        name.strip_prefix(arc.trim_end_matches("()>")).and_then(|rest| rest.strip_suffix('>'));
    shortened(inner.unwrap_or(name))
}

/// FNV-1a, for what is stored. The standard hashers may change between Rust releases.
pub fn stable_hash(bytes: &[u8]) -> u64 {
    continue_hash(0xcbf2_9ce4_8422_2325, bytes)
}

pub(crate) fn continue_hash(hash: u64, bytes: &[u8]) -> u64 {
    bytes.iter().fold(hash, |hash, &byte| (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3))
}

/// Joins the pieces of a doc comment, some of which may be whole files.
#[doc(hidden)]
pub fn doc_text(pieces: &[&str]) -> String {
    let text = pieces.join("\n").replace('\u{feff}', "");
    text.lines().map(str::trim_end).collect::<Vec<_>>().join("\n").trim().to_owned()
}
