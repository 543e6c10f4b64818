//! `#[tool]` on a free function.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::ItemFn;

use crate::report::Report;
use crate::spans::{Runtime, find_ident};
use crate::tool::Tool;
use crate::{methods, options};

pub fn expand(attribute: TokenStream, item: TokenStream) -> TokenStream {
    let mut report = Report::default();
    let Ok(mut function) = syn::parse2::<ItemFn>(item.clone()) else {
        let keyword = find_ident(item.clone(), &|ident| {
            ["fn", "impl", "struct", "enum", "mod"].iter().any(|word| ident == word)
        });
        match keyword {
            // The compiler's own message about the syntax is the better one.
            Some(keyword)
                if keyword == "fn" && syn::parse2::<syn::TraitItemFn>(item.clone()).is_err() => {}
            Some(keyword) if keyword == "impl" => {
                report
                    .error(keyword, "`#[tool]` goes on a function; for an impl, use `#[toolset]`");
                return methods::expand_toolset(TokenStream::new(), item)
                    .into_iter()
                    .chain(report.to_token_stream())
                    .collect();
            }
            _ => report.error(keyword, "`#[tool]` goes on a function with a body"),
        }
        return quote!(#item #report);
    };
    let ItemFn { attrs, vis, sig, .. } = &mut function;
    let more = options::arguments(&options::extract(attrs, "tool"), &mut report);
    let tool = Tool::parse(options::joined(attribute, more), attrs, vis, sig, None, &mut report);
    if let Some(receiver) = function.sig.receiver() {
        let mut report = Report::default();
        let message = "a method tool needs `#[toolset]` or `#[agent]` on its impl. They cannot see a method that a macro \
            inside the impl writes, so such a macro has to write the whole impl";
        report.error(receiver, message);
        return quote!(#function #report);
    }
    let items = tool.function_items(&Runtime::find());
    quote!(#function #items #report)
}
