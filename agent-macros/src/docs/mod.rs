//! Doc comments: reading them for a model, and writing them again for rustdoc.

mod computed;
mod line;
mod parse;
mod render;

use proc_macro2::{Span, TokenStream};
use quote::ToTokens;
use syn::{Attribute, Expr, ExprLit, Lit, LitStr, Meta};

pub use computed::Computed;
pub use line::Line;
use line::dedent;
pub use parse::{Docs, Item};

use crate::spans::{Runtime, glue};

/// The value of a `#[doc = ...]` attribute.
pub fn value(attribute: &Attribute) -> Option<&Expr> {
    match &attribute.meta {
        Meta::NameValue(pair) if pair.path.is_ident("doc") => Some(&pair.value),
        _ => None,
    }
}

pub fn literal(value: &Expr) -> Option<&LitStr> {
    match value {
        Expr::Lit(ExprLit { lit: Lit::Str(text), .. }) => Some(text),
        Expr::Group(group) => literal(&group.expr),
        _ => None,
    }
}

/// The lines of the doc attributes, without decoration or common indentation.
pub fn lines(attributes: &[Attribute], computed: &mut Computed) -> Vec<Line> {
    let lines = attributes.iter().filter_map(value).flat_map(|value| match literal(value) {
        Some(text) => split(&text.value(), text.span()),
        None => vec![computed.line(value)],
    });
    dedent(lines.collect())
}

/// A doc comment on one line, without its code blocks.
pub fn prose(attributes: &[Attribute], computed: &mut Computed) -> String {
    parse::join(&parse::prose_and_code(&lines(attributes, computed)).0)
}

fn split(text: &str, span: Span) -> Vec<Line> {
    let mut lines: Vec<_> =
        text.trim_start_matches('\u{feff}').split('\n').map(str::trim_end).collect();
    // A block comment may have a star at the start of each line after its first.
    let starred = |line: &&str| line.is_empty() || line.trim_start().starts_with('*');
    if lines.len() > 1 && lines[1..].iter().all(starred) {
        for line in &mut lines[1..] {
            *line = line.trim_start().strip_prefix('*').unwrap_or_default();
        }
    } else if let [first, rest @ ..] = &lines[..]
        && !rest.is_empty()
        && first.starts_with(' ')
    {
        // The line that shares `/**` says nothing about how far the others are indented.
        let line = |text: &str| Line { text: text.to_owned(), span };
        let rest = dedent(rest.iter().map(|text| line(text)).collect());
        return [line(first.trim_start())].into_iter().chain(rest).collect();
    }
    lines.into_iter().map(|text| Line { text: text.to_owned(), span }).collect()
}

/// Code that gives the whole doc comment as a `String`, included files and all.
pub fn whole_text(attributes: &[Attribute], amphi: &Runtime) -> Option<TokenStream> {
    let attributes: Vec<_> =
        attributes.iter().filter(|attribute| value(attribute).is_some()).cloned().collect();
    let is_literal = |attribute: &Attribute| value(attribute).and_then(literal).is_some();
    let groups = attributes.chunk_by(|a, b| is_literal(a) && is_literal(b));
    let pieces = groups.filter_map(|group| {
        if !is_literal(&group[0]) {
            return Some(value(&group[0]).to_token_stream());
        }
        let text: Vec<_> =
            lines(group, &mut Computed::default()).into_iter().map(|line| line.text).collect();
        Some(text.join("\n"))
            .filter(|text| !text.trim().is_empty())
            .map(|text| text.to_token_stream())
    });
    let pieces: Vec<_> = pieces.collect();
    (!pieces.is_empty()).then(|| glue!(#amphi::glue::doc_text(&[#(#pieces),*])))
}

#[cfg(test)]
mod tests;
