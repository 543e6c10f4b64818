//! Doc attributes whose text only the compiler knows, such as `#[doc = include_str!(..)]`. Each is
//! parsed as a line with a placeholder, which becomes its expression again in the output.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::Expr;
use syn::spanned::Spanned;

use super::line::{Line, PLACEHOLDER};

#[derive(Default)]
pub struct Computed(Vec<Expr>);

impl Computed {
    pub fn line(&mut self, value: &Expr) -> Line {
        self.0.push(value.clone());
        Line {
            text: format!(" {PLACEHOLDER}{}{PLACEHOLDER}", self.0.len() - 1),
            span: value.span(),
        }
    }

    /// A string literal, or a `concat!` if `text` has placeholders.
    pub fn expression(&self, text: &str) -> TokenStream {
        if !text.contains(PLACEHOLDER) {
            return text.to_token_stream();
        }
        let pieces = text.split(PLACEHOLDER).enumerate().map(|(index, piece)| {
            let value =
                piece.parse().ok().and_then(|at: usize| self.0.get(at)).filter(|_| index % 2 == 1);
            value.map_or(piece.to_token_stream(), ToTokens::to_token_stream)
        });
        quote!(::core::concat!(#(#pieces),*))
    }
}
