//! From a function to a checked model of its tool.

use proc_macro2::TokenStream;
use quote::{ToTokens, format_ident};
use syn::ext::IdentExt;
use syn::{
    Attribute, FnArg, GenericParam, Generics, Ident, ReceiverKind, Safety, Signature, Type,
    Visibility,
};

use super::param::{Input, Param};
use super::settings::Settings;
use crate::docs::{self, Computed, Docs, Item};
use crate::report::{Report, advice, nearest};
use crate::spans::{find_ident, replace};
use crate::{options, types};

pub struct Tool {
    /// The function's name.
    pub ident: Ident,
    /// The name that the model uses.
    pub name: String,
    /// The struct that holds its arguments.
    pub args: Ident,
    pub conditions: Vec<Attribute>,
    pub(super) vis: Visibility,
    pub(super) settings: Settings,
    pub(super) docs: Docs,
    pub(super) computed: Computed,
    pub(super) inputs: Vec<Input>,
    pub(super) output: Type,
    pub(super) is_async: bool,
    pub(super) is_method: bool,
    /// Whether the signature has a mistake that leaves no way to call it.
    pub(super) is_broken: bool,
}

/// The impl that a method tool stands in.
pub struct Owner<'a> {
    pub ty: &'a Type,
    pub name: &'a Ident,
    pub generics: &'a Generics,
}

impl Tool {
    /// Reads a function. Takes its helper attributes out, and rewrites its doc comment for rustdoc.
    pub fn parse(
        attribute: TokenStream,
        attributes: &mut Vec<Attribute>,
        vis: &Visibility,
        signature: &mut Signature,
        owner: Option<&Owner>,
        report: &mut Report,
    ) -> Self {
        let settings = Settings::parse(attribute, report);
        let before = report.count();
        check_signature(signature, report);
        let is_generic = report.count() > before;
        let concrete = |ty: &Type, report: &mut Report| concrete_type(ty, owner, report);
        let typed = signature.inputs.iter_mut().filter_map(|input| match input {
            FnArg::Typed(typed) => Some(typed),
            FnArg::Receiver(_) => None,
        });
        let mut computed = Computed::default();
        let mut inputs: Vec<_> =
            typed.map(|typed| Input::parse(typed, concrete, &mut computed, report)).collect();
        let output = concrete(&types::returned(&signature.output), report);
        let is_broken = is_generic
            || output.is_none()
            || inputs.iter().any(|input| matches!(input, Input::Broken(_)));
        if is_generic {
            inputs.iter_mut().for_each(Input::forget_type);
        }

        let ident = signature.ident.clone();
        let args = settings.args.clone().unwrap_or_else(|| match owner {
            Some(owner) => method_struct(owner, signature, report),
            None => ident.clone(),
        });
        let names: Vec<_> = inputs.iter().filter_map(Input::name).collect();
        let mut tool = Self {
            name: checked_name(&settings, &ident, report),
            conditions: options::conditions(attributes),
            vis: vis.clone(),
            docs: Docs::parse(docs::lines(attributes, &mut computed), &names),
            computed,
            output: output.unwrap_or(syn::parse_quote!(())),
            is_async: signature.asyncness.is_some(),
            is_method: signature.receiver().is_some(),
            ident,
            args,
            settings,
            inputs,
            is_broken,
        };
        tool.check_docs(report);
        tool.rewrite_docs(attributes);
        tool
    }

    pub(super) fn params(&self) -> impl Iterator<Item = &Param> {
        self.inputs.iter().filter_map(|input| match input {
            Input::Param(param) => Some(&**param),
            _ => None,
        })
    }

    /// Matches the documented arguments with the parameters.
    fn check_docs(&mut self, report: &mut Report) {
        let at = |span| Ident::new("doc", span);
        if self.docs.description.is_empty() && self.settings.description.is_none() {
            let message = "this tool has no description: start its doc comment with a sentence that says what it does";
            report.error(&self.ident, message);
        }
        for Item { span, .. } in self.docs.guidelines.iter().filter(|item| item.text.is_empty()) {
            report.error(at(*span), "this guideline is empty: write it, or remove the bullet");
        }

        let before = report.count();
        let names: Vec<_> = self.inputs.iter().filter_map(Input::name).collect();
        let names: Vec<_> = names.iter().map(String::as_str).collect();
        let flattens = self.params().any(|param| param.rules.flatten.is_some());
        for Item { name, text, span } in &self.docs.args {
            match self.inputs.iter_mut().find(|input| input.name().as_ref() == Some(name)) {
                Some(Input::Param(param)) if param.description.is_some() => {
                    report.error(
                        at(*span),
                        format!("`{name}` is documented twice: keep one description"),
                    );
                }
                Some(Input::Param(param)) => param.description = Some(text.clone()),
                Some(_) => {}
                // A pattern parameter has no name to match.
                None if self.is_broken => {}
                None => {
                    let advice = match nearest(name, names.iter().copied()) {
                        None if flattens => {
                            "a flattened struct's fields are documented in the struct".to_owned()
                        }
                        None if names.is_empty() => "it takes none, so remove this line".to_owned(),
                        _ => advice(name, &names),
                    };
                    report.error(
                        at(*span),
                        format!("`{}` has no argument `{name}`; {advice}", self.ident),
                    );
                }
            }
        }
        if let Some(span) =
            self.docs.stray.filter(|_| self.docs.args.is_empty() && self.params().next().is_some())
        {
            report.error(at(span), "this line names no argument: write `name: what it is`");
        }
        let described = || self.params().filter(|param| param.rules.flatten.is_none());
        if report.count() == before && described().any(|param| param.description.is_some()) {
            for param in
                described().filter(|param| param.description.as_deref().is_none_or(str::is_empty))
            {
                let name = &param.name;
                let message = format!(
                    "`{name}` is not documented, as the other arguments are: add `{name}: ...` under `Args:`"
                );
                report.error(&param.ident, message);
            }
        }
    }

    fn rewrite_docs(&self, attributes: &mut Vec<Attribute>) {
        let described =
            |param: &Param| (param.name.clone(), param.description.clone().unwrap_or_default());
        let lines = self.docs.render(&self.params().map(described).collect::<Vec<_>>());
        let lead = self.settings.description.iter().filter(|_| self.docs.description.is_empty());
        let lead = lead.map(|description| syn::parse_quote!(#[doc = #description]));
        let lines = lines.into_iter().map(|docs::Line { text, span }| {
            let text = self.computed.expression(&text);
            syn::parse_quote_spanned!(span=> #[doc = #text])
        });
        attributes.retain(|attribute| docs::value(attribute).is_none());
        attributes.splice(..0, lead.chain(lines));
    }
}

/// The name of a method's struct. `Order::status` may well return an `OrderStatus` of the user's.
fn method_struct(owner: &Owner, signature: &Signature, report: &mut Report) -> Ident {
    let ident = &signature.ident;
    let name = format_ident!("{}{}", owner.name, pascal_case(ident), span = ident.span());
    let is_it = |ty: &Type| matches!(ty, Type::Path(ty) if ty.path.segments.first().is_some_and(|first| first.ident == name));
    let inputs = signature.inputs.iter().filter_map(|input| match input {
        FnArg::Typed(typed) => Some(&*typed.ty),
        FnArg::Receiver(_) => None,
    });
    let output = types::returned(&signature.output);
    if inputs.chain([&output]).all(|ty| types::find(ty, is_it).is_none()) {
        return name;
    }
    let message = format!(
        "this tool's struct would be named `{name}`, like your type: write `#[tool(args = {name}Args)]`"
    );
    report.error(ident, message);
    format_ident!("{name}Args")
}

fn check_signature(signature: &Signature, report: &mut Report) {
    if let Some(generic) =
        signature.generics.params.iter().find(|param| !matches!(param, GenericParam::Lifetime(_)))
    {
        report.error(
            generic,
            "a tool cannot be generic, since its schema is fixed: use a concrete type",
        );
    }
    if let Safety::Unsafe(keyword) = &signature.safety {
        report.error(keyword, "a tool cannot be `unsafe`, since a model chooses its arguments: check them in a safe function");
    }
    if let Some(receiver) = signature.receiver()
        && !matches!(receiver.kind, ReceiverKind::Reference(_, _, None))
    {
        report.error(receiver, "a method tool takes `&self`, since runs share it: put what changes in a `Mutex` or an atomic");
    }
}

/// The type as it can be named outside the impl, if it can.
fn concrete_type(ty: &Type, owner: Option<&Owner>, report: &mut Report) -> Option<Type> {
    if let Some(opaque) = types::find(ty, |ty| matches!(ty, Type::ImplTrait(_))) {
        report.error(
            opaque,
            "a tool cannot use `impl Trait`, since its schema is fixed: use a concrete type",
        );
        return None;
    }
    let Some(Owner { ty: own, generics, .. }) = owner else { return Some(ty.clone()) };
    let tokens = replace(ty.to_token_stream(), "Self", own);
    if let Some(generic) = generic_in(tokens.clone(), generics) {
        report.error(ty, format!("a tool's types cannot depend on `{generic}`, since its schema is fixed: use a concrete type"));
        return None;
    }
    report.accept(syn::parse2(tokens))
}

/// The first of an impl's generic parameters that `tokens` mention.
pub fn generic_in(tokens: TokenStream, generics: &Generics) -> Option<Ident> {
    find_ident(tokens, &|ident| {
        generics.type_params().any(|param| param.ident == *ident)
            || generics.const_params().any(|param| param.ident == *ident)
    })
}

fn checked_name(settings: &Settings, ident: &Ident, report: &mut Report) -> String {
    let name = settings.name.as_ref().map_or_else(|| ident.unraw().to_string(), syn::LitStr::value);
    let portable = name.len() <= 64
        && name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '_' | '-'));
    let rule = "1 to 64 ASCII letters, digits, `_` and `-`, starting with a letter or `_`";
    match &settings.name {
        _ if portable => {}
        Some(given) => report.error(given, format!("providers reject this name: use {rule}")),
        None => report.error(
            ident,
            format!(
                "providers reject this name: give another with `#[tool(name = \"...\")]`, of {rule}"
            ),
        ),
    }
    name
}

fn pascal_case(ident: &Ident) -> String {
    let capitalised = |word: &str| {
        let mut letters = word.chars();
        letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect::<String>()
    };
    ident.unraw().to_string().split('_').map(capitalised).collect()
}
