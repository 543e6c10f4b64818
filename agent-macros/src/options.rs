//! The `key`, `key = value` and `key(list)` arguments of an attribute.

use proc_macro2::{TokenStream, TokenTree};
use quote::quote;
use syn::ext::IdentExt;
use syn::parse::{Parse, ParseStream, Parser};
use syn::{Attribute, Ident, Meta, Token};

use crate::report::{Report, advice, nearest};

/// One key, with the input positioned after it.
pub struct Entry<'a> {
    pub key: &'static str,
    pub ident: Ident,
    input: ParseStream<'a>,
}

impl Entry<'_> {
    pub fn has_value(&self) -> bool {
        self.input.peek(Token![=])
    }

    pub fn value<T: Parse>(&self) -> syn::Result<T> {
        if !self.has_value() {
            return Err(self.error(format!("`{0}` needs a value: write `{0} = ...`", self.key)));
        }
        self.input.parse::<Token![=]>()?;
        self.input.parse()
    }

    pub fn flag(&self) -> syn::Result<bool> {
        if self.input.is_empty() || self.input.peek(Token![,]) {
            return Ok(true);
        }
        Err(self.error(format!("`{0}` takes no value: write `{0}` alone", self.key)))
    }

    /// The items of `key(a, b)` or `key = [a, b]`.
    pub fn list<T: Parse>(&self) -> syn::Result<Vec<T>> {
        self.input.parse::<Option<Token![=]>>()?;
        let Ok(TokenTree::Group(group)) = self.input.parse() else {
            return Err(
                self.error(format!("`{0}` needs a list: write `{0}(first, second)`", self.key))
            );
        };
        let items = |input: ParseStream| input.parse_terminated(T::parse, Token![,]);
        Ok(items.parse2(group.stream())?.into_iter().collect())
    }

    /// Like [`list`](Self::list), with an error that says what is `wanted` in it.
    pub fn list_of<T: Parse>(&self, wanted: &str) -> syn::Result<Vec<T>> {
        self.list().map_err(|error| {
            syn::Error::new(error.span(), format!("`{}(...)` lists {wanted}", self.key))
        })
    }

    fn error(&self, message: String) -> syn::Error {
        syn::Error::new(self.ident.span(), message)
    }
}

/// Gives each entry to `take`. A bad entry is reported, and the rest are still read.
pub fn parse(
    attribute: &str,
    tokens: TokenStream,
    keys: &[&'static str],
    report: &mut Report,
    mut take: impl FnMut(&Entry) -> syn::Result<()>,
) {
    let mut seen = Vec::new();
    let mut entry = |input: ParseStream| {
        let ident = Ident::parse_any(input).map_err(|error| {
            syn::Error::new(
                error.span(),
                format!("expected a key of `#[{attribute}]`: one of `{}`", keys.join("`, `")),
            )
        })?;
        let name = ident.to_string();
        let Some(&key) = keys.iter().find(|key| **key == name) else {
            // Read as what was probably meant, so that its absence causes no second error.
            if let Some(key) = nearest(&name, keys.iter().copied()) {
                let _ = take(&Entry { key, ident: ident.clone(), input });
            }
            let message = format!("`#[{attribute}]` has no key `{name}`; {}", advice(&name, keys));
            return Err(syn::Error::new(ident.span(), message));
        };
        take(&Entry { key, ident: ident.clone(), input })?;
        if seen.contains(&key) {
            return Err(syn::Error::new(
                ident.span(),
                format!("`{key}` is given twice; remove one"),
            ));
        }
        seen.push(key);
        if input.is_empty() || input.peek(Token![,]) {
            Ok(())
        } else {
            Err(input.error("expected `,`"))
        }
    };
    let entries = |input: ParseStream| {
        while !input.is_empty() {
            report.accept(entry(input));
            while !input.is_empty() && input.parse::<Option<Token![,]>>()?.is_none() {
                input.parse::<TokenTree>()?;
            }
        }
        Ok(())
    };
    // Every mistake has been reported by now.
    let _ = entries.parse2(tokens);
}

/// Removes the attributes of this name, however their path is spelt.
pub fn extract(attributes: &mut Vec<Attribute>, name: &str) -> Vec<Attribute> {
    let is_named = |attribute: &mut Attribute| match attribute
        .path()
        .segments
        .iter()
        .collect::<Vec<_>>()[..]
    {
        [only] => only.ident == name,
        [.., last] => name == "tool" && last.ident == name,
        [] => false,
    };
    attributes.extract_if(.., is_named).collect()
}

/// What stands between the attributes' parentheses, as one list.
pub fn arguments(attributes: &[Attribute], report: &mut Report) -> TokenStream {
    let mut all = TokenStream::new();
    for attribute in attributes {
        match &attribute.meta {
            Meta::List(list) => all = joined(all, list.tokens.clone()),
            Meta::NameValue(_) => {
                report.error(attribute, "put the attribute's keys in parentheses")
            }
            Meta::Path(_) => {}
        }
    }
    all
}

/// Two lists of keys as one.
pub fn joined(first: TokenStream, second: TokenStream) -> TokenStream {
    let is_comma = |token| matches!(token, TokenTree::Punct(mark) if mark.as_char() == ',');
    let is_closed = second.is_empty() || first.clone().into_iter().last().is_none_or(is_comma);
    if is_closed { quote!(#first #second) } else { quote!(#first, #second) }
}

/// The `#[cfg]` attributes, which whatever is generated for an item needs too.
pub fn conditions(attributes: &[Attribute]) -> Vec<Attribute> {
    attributes.iter().filter(|attribute| attribute.path().is_ident("cfg")).cloned().collect()
}
