//! Whether an impl's code plainly asks a model.

use proc_macro2::{Ident, TokenStream, TokenTree};
use quote::ToTokens;
use syn::{FnArg, ImplItem, ItemImpl, Pat};

use crate::types;

/// Whether a method calls `llm` or `select_tools` on its `Flow` or `Steps`.
pub fn asks_model(item: &ItemImpl) -> bool {
    let is_steps = |ty: &syn::Type| types::is_named(ty, "Flow") || types::is_named(ty, "Steps");
    item.items.iter().any(|item| {
        let ImplItem::Fn(method) = item else { return false };
        method.sig.inputs.iter().any(|input| match input {
            FnArg::Typed(typed) if let Pat::Ident(name) = &*typed.pat => {
                types::find(&typed.ty, is_steps).is_some()
                    && asks_through(&name.ident, method.block.to_token_stream())
            }
            _ => false,
        })
    })
}

/// It reads tokens and not expressions, so as to see into the arguments of macros too.
fn asks_through(flow: &Ident, tokens: TokenStream) -> bool {
    let (mut follows_dot, mut is_on_flow) = (false, false);
    tokens.into_iter().any(|token| {
        let asks = match &token {
            TokenTree::Group(group) => asks_through(flow, group.stream()),
            TokenTree::Ident(ident) if !follows_dot => {
                is_on_flow = ident == flow;
                false
            }
            TokenTree::Ident(ident) => {
                is_on_flow &= ident != "state" && ident != "input";
                is_on_flow && (ident == "llm" || ident == "select_tools")
            }
            _ => false,
        };
        follows_dot = matches!(&token, TokenTree::Punct(mark) if mark.as_char() == '.');
        asks
    })
}
