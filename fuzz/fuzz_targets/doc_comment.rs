//! Any doc comment gives the model single, trimmed lines, and can be written out again.

#![no_main]

extern crate proc_macro;

// A macro crate exports only macros, so its source is included.
#[allow(dead_code, unused_imports)]
#[path = "../../agent-macros/src/docs/mod.rs"]
mod docs;
#[allow(dead_code)]
#[path = "../../agent-macros/src/spans/mod.rs"]
mod spans;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let text = text.replace('\u{fdd0}', ""); // the parser's own placeholder
    let pieces = text.split('\0').map(|piece| syn::parse_quote!(#[doc = #piece]));
    let attributes: Vec<syn::Attribute> = pieces.collect();
    let computed = &mut docs::Computed::default();
    let parsed =
        docs::Docs::parse(docs::lines(&attributes, computed), &["a".into(), "note".into()]);
    let items = parsed.args.iter().chain(&parsed.guidelines).map(|item| &item.text);
    for text in
        items.chain([&parsed.description, &parsed.snippet, &docs::prose(&attributes, computed)])
    {
        assert!(!text.contains('\n') && text.trim() == text, "{text:?}");
    }
    parsed.render(&[("a".into(), parsed.description.clone())]);
});
