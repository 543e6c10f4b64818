//! Think units: methods whose body the macro writes.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::parse::{ParseStream, Parser};
use syn::{
    Attribute, Block, Expr, FnArg, Ident, ImplItem, ImplItemFn, ItemImpl, Pat, Signature, Token,
    Visibility, parse_quote,
};

use super::bodies::UNIT;
use super::tools::Tools;
use crate::report::Report;
use crate::spans::{Runtime, glue, near};
use crate::{docs, options, types};

const KEYS: [&str; 6] = ["max_attempts", "tools", "until", "model", "delegate", "on_error"];

/// Gives each `#[think]` method its body, and returns their names.
pub(super) fn write_bodies(
    item: &mut ItemImpl,
    tools: &Tools,
    amphi: &Runtime,
    report: &mut Report,
) -> Vec<Ident> {
    let mut units = Vec::new();
    for item in &mut item.items {
        let (mut method, given_body) = match &*item {
            ImplItem::Fn(method) => (method.clone(), Some(&method.block)),
            ImplItem::Verbatim(tokens) if let Ok(method) = without_body.parse2(tokens.clone()) => {
                (method, None)
            }
            _ => continue,
        };
        let attributes = options::extract(&mut method.attrs, "think");
        match (attributes.first(), given_body) {
            (None, Some(_)) => continue,
            (None, None) => report.error(
                &method.sig.ident,
                "this method has no body: write one, or mark it `#[think]`",
            ),
            (Some(attribute), Some(_)) => {
                let message = "a think unit has no body: end it with `;`, or remove `#[think]` and call `cx.think(Unit::new(...))`";
                report.error(attribute, message);
            }
            (Some(_), None) => {
                units.push(method.sig.ident.clone());
                let settings = settings(&attributes, tools, amphi, report);
                if let Some(body) = body(&method, settings, amphi, report) {
                    method.block = body;
                }
            }
        }
        method.attrs.push(parse_quote!(#[allow(unused_variables)]));
        *item = ImplItem::Fn(method);
    }
    units
}

fn without_body(input: ParseStream) -> syn::Result<ImplItemFn> {
    let attributes = Attribute::parse_outer(input)?;
    let (vis, signature): (Visibility, Signature) = (input.parse()?, input.parse()?);
    input.parse::<Token![;]>()?;
    // This body stays only after a mistake.
    Ok(parse_quote!(#(#attributes)* #vis #signature { ::core::unreachable!() }))
}

/// Calls of `Unit`'s builder methods.
fn settings(
    attributes: &[Attribute],
    tools: &Tools,
    amphi: &Runtime,
    report: &mut Report,
) -> TokenStream {
    let (mut calls, mut subset) = (TokenStream::new(), None);
    options::parse("think", options::arguments(attributes, report), &KEYS, report, |entry| {
        let method = Ident::new(entry.key, entry.ident.span());
        if entry.key == "tools" {
            subset = Some(entry.list()?);
            return Ok(());
        }
        let value: Expr = entry.value()?;
        let fail = |message| Err(syn::Error::new_spanned(&value, message));
        let written = value.to_token_stream().to_string();
        let argument = match (entry.key, &value) {
            ("max_attempts", _) if written == "0" => {
                return fail("a unit needs at least one attempt");
            }
            ("model", _) => glue!(&#value),
            ("delegate", _) => glue!(::core::clone::Clone::clone(&#value)),
            ("on_error", _) if written == "raise" => glue!(#amphi::OnError::Raise),
            ("on_error", _) if written == "ignore" => glue!(#amphi::OnError::Ignore),
            ("on_error", Expr::Call(syn::ExprCall { func, args, .. }))
                if quote!(#func).to_string() == "retry" =>
            {
                glue!(#amphi::OnError::Retry(#args))
            }
            ("on_error", _) => return fail("write `raise`, `ignore` or `retry(2)`"),
            _ => value.to_token_stream(),
        };
        calls.extend(quote!(.#method(#argument)));
        Ok(())
    });
    if let Some(paths) = subset {
        let names = tools.names(&paths, amphi, report);
        calls.extend(glue!(.tools::<&str>([#(#names),*])));
    }
    calls
}

fn body(
    method: &ImplItemFn,
    settings: TokenStream,
    amphi: &Runtime,
    report: &mut Report,
) -> Option<Block> {
    let signature = &method.sig;
    let instructions = docs::whole_text(&method.attrs, amphi);
    if instructions.is_none() {
        report.error(&signature.ident, "this think unit has no instructions: give it a doc comment that tells the model what to do");
    }
    UNIT.check(signature, report).then_some(())?;
    let mut names = Vec::new();
    for input in &signature.inputs {
        let FnArg::Typed(typed) = input else { continue };
        let Pat::Ident(pattern) = &*typed.pat else {
            report.error(&typed.pat, "a think unit's parameter needs a plain name");
            return None;
        };
        names.push(&pattern.ident);
    }
    let ((cx, inputs), instructions) = (names.split_first()?, instructions?);
    let labels = inputs.iter().map(|input| input.unraw().to_string());
    let unit = glue!(#amphi::Unit::new(#instructions) #(.input(#labels, &#inputs))* #settings);
    let output = types::returned(&signature.output);
    let span = near(&output);
    let amphi = amphi.at(span);
    let body = quote_spanned!(span=> {
        let unit = #unit;
        #amphi::glue::answer(#cx.think(unit).await)
    });
    report.accept(syn::parse2(body))
}
