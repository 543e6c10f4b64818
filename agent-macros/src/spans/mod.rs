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
    // The compiler's own types, since a dev build does not optimise their wrappers away.
    use proc_macro::{Group, Span, TokenStream, TokenTree};
    fn unmark(tokens: TokenStream, home: Span, attribute: (usize, usize)) -> TokenStream {
        let mut all = Vec::new();
        for mut token in tokens {
            let span = token.span();
            match &token {
                TokenTree::Ident(ident) if ident.to_string() == "$crate" => {
                    all.push(token);
                    continue;
                }
                TokenTree::Group(group) => {
                    token = Group::new(group.delimiter(), unmark(group.stream(), home, attribute))
                        .into();
                }
                _ => {}
            }
            let is_at_attribute = (span.line(), span.column()) == attribute;
            token.set_span(if is_at_attribute { home } else { span.resolved_at(home) });
            all.push(token);
        }
        all.into_iter().collect()
    }
    let attribute = Span::call_site();
    unmark(tokens.into(), home.unwrap(), (attribute.line(), attribute.column())).into()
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
