//! Lists of tools, and the check that their names differ.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote, quote_spanned};
use syn::parse::Parser;
use syn::punctuated::Punctuated;
use syn::{Path, Token};

use crate::report::Report;
use crate::spans::{Runtime, glue, near};

pub fn expand(input: TokenStream) -> TokenStream {
    let (amphi, mut report) = (Runtime::find(), Report::default());
    let parsed = Punctuated::<Path, Token![,]>::parse_terminated.parse2(input).map_err(|error| {
        syn::Error::new(
            error.span(),
            "list the names of `#[tool]` functions; a `#[toolset]` value or a `Tool` goes to `.tools(value)` by itself",
        )
    });
    let paths = distinct(report.accept(parsed).into_iter().flatten().collect(), &mut report);
    let check = check_names(
        paths.iter().map(|path| (path.to_token_stream(), name_of(path, &amphi))),
        &amphi,
    );
    let tools = paths.iter().map(|path| tool_of(path, &amphi));
    glue!({
        #report
        #check
        <#amphi::ToolSet as ::core::iter::FromIterator<#amphi::Tool>>::from_iter([#(#tools),*])
    })
}

/// The paths without those that are written twice.
pub fn distinct(mut paths: Vec<Path>, report: &mut Report) -> Vec<Path> {
    let mut seen = std::collections::HashSet::new();
    for repeated in paths.extract_if(.., |path| !seen.insert(path.to_token_stream().to_string())) {
        report.error(repeated, "this tool is already in the list: remove one");
    }
    paths
}

pub fn tool_of(path: &Path, amphi: &Runtime) -> TokenStream {
    glue!(<#path as #amphi::glue::Function>::tool())
}

pub fn name_of(path: &Path, amphi: &Runtime) -> TokenStream {
    glue!(<#path as #amphi::glue::Named>::NAME)
}

/// Items that fail at each `(place, name)` whose name came earlier. They are `const _` items
/// because `cargo check` evaluates those, and not inline `const` blocks.
pub fn check_names(
    tools: impl Iterator<Item = (TokenStream, TokenStream)>,
    amphi: &Runtime,
) -> TokenStream {
    let (places, names): (Vec<_>, Vec<_>) = tools.unzip();
    let count = names.len();
    if count < 2 {
        return TokenStream::new();
    }
    let checks = places.iter().enumerate().map(|(index, place)| {
        let shown = place.to_string().replace(' ', "");
        let message = format!("`{shown}` has the name of an earlier tool: give one another with `#[tool(name = \"...\")]`");
        quote_spanned!(near(place)=> const _: () = ::core::assert!(!__REPEATS[#index], #message);)
    });
    quote! {
        const _: () = {
            const __REPEATS: [bool; #count] = #amphi::glue::repeats([#(#names),*]);
            #(#checks)*
        };
    }
}
