//! Whether an impl's code plainly asks a model.

use proc_macro2::{Ident, TokenStream, TokenTree};
use quote::ToTokens;
use syn::{FnArg, ImplItem, ImplItemFn, ItemImpl, Pat};

use crate::types;

/// The names of a method's `Flow` and `Steps` parameters.
pub fn flows(method: &ImplItemFn) -> Vec<Ident> {
    let is_flow = |ty: &syn::Type| types::is_named(ty, "Flow") || types::is_named(ty, "Steps");
    let flow = |input: &FnArg| match input {
        FnArg::Typed(typed) if let Pat::Ident(name) = &*typed.pat => {
            types::find(&typed.ty, is_flow).map(|_| name.ident.clone())
        }
        _ => None,
    };
    method.sig.inputs.iter().filter_map(flow).collect()
}

/// Whether a method calls `llm` or `select_tools` on its `Flow` or `Steps`.
pub fn asks_model(item: &ItemImpl) -> bool {
    item.items.iter().any(|item| matches!(item, ImplItem::Fn(method) if asks_through(&flows(method), method.block.to_token_stream())))
}

/// It reads tokens and not expressions, so as to see into the arguments of macros too.
fn asks_through(flows: &[Ident], tokens: TokenStream) -> bool {
    const ON_THE_WAY: [&str; 3] = ["recovering", "check", "may_judge"];
    let (mut follows_dot, mut is_on_flow) = (false, false);
    tokens.into_iter().any(|token| {
        let asks = match &token {
            TokenTree::Group(group) => asks_through(flows, group.stream()),
            TokenTree::Ident(name) => {
                let asks = follows_dot && is_on_flow && (name == "llm" || name == "select_tools");
                is_on_flow = if follows_dot {
                    is_on_flow && ON_THE_WAY.iter().any(|it| name == it)
                } else {
                    flows.contains(name)
                };
                asks
            }
            _ => false,
        };
        follows_dot = matches!(&token, TokenTree::Punct(mark) if mark.as_char() == '.');
        asks
    })
}
