//! The runtime's crate, under the name that the user's manifest gives it.

use proc_macro_crate::{FoundCrate, crate_name};
use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens, quote_spanned};

pub struct Runtime(String);

impl Runtime {
    pub fn find() -> Self {
        // The core comes first: an extension depends on it, and may have the facade for tests alone.
        let name =
            ["amphi-core", "amphi"].into_iter().find_map(|package| match crate_name(package) {
                Ok(FoundCrate::Name(name)) => Some(name),
                // The core's own examples import it as `amphi`.
                Ok(FoundCrate::Itself) | Err(_) => None,
            });
        Self(name.unwrap_or_else(|| "amphi".into()))
    }

    /// The crate's path, for code that appears at `span`.
    pub fn at(&self, span: Span) -> TokenStream {
        let name = Ident::new(&self.0, span);
        quote_spanned!(span=> ::#name)
    }
}

impl ToTokens for Runtime {
    fn to_tokens(&self, tokens: &mut TokenStream) {
        tokens.extend(self.at(Span::mixed_site()));
    }
}
