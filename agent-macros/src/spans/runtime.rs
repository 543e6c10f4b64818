//! The runtime's crate, under the name that the user's manifest gives it.

use std::path::PathBuf;

use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens, quote_spanned};
use toml_span::Value;

pub struct Runtime(String);

impl Runtime {
    pub fn find() -> Self {
        Self(name_in_manifest().unwrap_or("amphi".into()).replace('-', "_"))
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

// `proc-macro-crate` does this too, but puts eight more crates into every user's build.
fn name_in_manifest() -> Option<String> {
    let folder = PathBuf::from(std::env::var_os("CARGO_MANIFEST_DIR")?);
    let read = |folder: &std::path::Path| std::fs::read_to_string(folder.join("Cargo.toml")).ok();
    let texts: Vec<_> = folder.ancestors().filter_map(read).collect();
    let mut manifests =
        texts.iter().filter_map(|text| toml_span::parse(text.trim_start_matches('\u{feff}')).ok());
    let own = manifests.next()?;
    if own.pointer("/package/name").and_then(Value::as_str) == Some("amphi") {
        return None;
    }
    let outer = manifests.find(|manifest| manifest.has_key("workspace"));
    let workspace =
        own.pointer("/workspace").or(outer.as_ref().and_then(|outer| outer.pointer("/workspace")));

    let sections =
        || [&own].into_iter().chain(entries(own.pointer("/target")).map(|target| target.1));
    let dependencies = ["/dependencies", "/dev-dependencies"]
        .into_iter()
        .flat_map(|kind| sections().flat_map(move |section| entries(section.pointer(kind))));
    // An extension crate depends on the core, and may have the facade for its tests alone.
    dependencies.into_iter().find_map(|(name, dependency)| {
        let inherited = workspace.filter(|_| dependency.has_key("workspace"));
        let renamed = inherited.map_or(dependency.pointer("/package"), |workspace| {
            workspace.pointer(&format!("/dependencies/{name}/package"))
        });
        matches!(renamed.and_then(Value::as_str).unwrap_or(name), "amphi" | "amphi-core")
            .then(|| name.to_owned())
    })
}

fn entries<'a, 'de>(
    table: Option<&'a Value<'de>>,
) -> impl Iterator<Item = (&'a str, &'a Value<'de>)> {
    table.and_then(Value::as_table).into_iter().flatten().map(|(key, value)| (&*key.name, value))
}
