//! Where generated code comes from, and where it appears to be.

mod runtime;

use proc_macro2::{Group, Ident, Span, TokenStream, TokenTree};
use quote::ToTokens;
use syn::spanned::Spanned;

pub use self::runtime::Runtime;

/// A span whose errors point at `item`, and which lints and name lookup treat as generated.
pub fn near(item: &impl ToTokens) -> Span {
    Span::mixed_site().located_at(item.span())
}

/// `tokens` with each `from` identifier replaced, at any depth.
pub fn replace(tokens: TokenStream, from: &str, to: &dyn ToTokens) -> TokenStream {
    let replace_one = |token: TokenTree| match token {
        TokenTree::Ident(ident) if ident == from => to.to_token_stream(),
        TokenTree::Group(group) => {
            let mut inner = Group::new(group.delimiter(), replace(group.stream(), from, to));
            inner.set_span(group.span());
            inner.to_token_stream()
        }
        other => other.into(),
    };
    tokens.into_iter().map(replace_one).collect()
}

/// `tokens` as if the user had written them: those at the attribute move to `home`.
///
/// The compiler checks a macro's own tokens again after any edit above them in their file, and
/// remembers the user's. This halves the time of `cargo check` on a file of tools. In return, lints
/// see the code, and local names lose their hygiene, so those that are generated begin with `__`.
pub fn unmarked(tokens: TokenStream, home: Span) -> TokenStream {
    let place = |span: Span| (span.unwrap().line(), span.unwrap().column());
    let attribute = place(Span::call_site());
    let unmark = |token: TokenTree| {
        let is_at_attribute = place(token.span()) == attribute;
        let span = if is_at_attribute { home } else { token.span().resolved_at(home) };
        let mut token = match token {
            TokenTree::Ident(ref ident) if ident == "$crate" => return token,
            TokenTree::Group(group) => {
                Group::new(group.delimiter(), unmarked(group.stream(), home)).into()
            }
            other => other,
        };
        token.set_span(span);
        token
    };
    tokens.into_iter().map(unmark).collect()
}

/// The first identifier in `tokens`, at any depth, that `wanted` picks.
pub fn find_ident(tokens: TokenStream, wanted: &dyn Fn(&Ident) -> bool) -> Option<Ident> {
    tokens.into_iter().find_map(|token| match token {
        TokenTree::Ident(ident) if wanted(&ident) => Some(ident),
        TokenTree::Group(group) => find_ident(group.stream(), wanted),
        _ => None,
    })
}

/// `quote!` whose local names cannot meet the user's.
macro_rules! glue {
    ($($tokens:tt)*) => { quote::quote_spanned!(proc_macro2::Span::mixed_site()=> $($tokens)*) };
}
pub(crate) use glue;
