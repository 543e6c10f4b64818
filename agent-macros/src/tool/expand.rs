//! The code that a tool adds.

use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens, format_ident, quote, quote_spanned};

use super::model::Tool;
use super::param::{Input, Param, Passing};
use crate::spans::{Runtime, glue, near, replace, unmarked};
use crate::types;

impl Tool {
    /// Everything that goes beside a function.
    pub fn function_items(&self, amphi: &Runtime) -> TokenStream {
        let (args, tool) = (&self.args, self.constructor(None, amphi));
        let function = glue! {
            impl #amphi::glue::Function for #args {
                fn tool() -> #amphi::Tool { #tool }
            }
        };
        unmarked(self.items(function, amphi), self.ident.span())
    }

    /// The struct of the arguments and its impls, with `more` among them.
    pub fn items(&self, more: TokenStream, amphi: &Runtime) -> TokenStream {
        let Self { vis, args, name, conditions, .. } = self;
        let about = format!("A call of the `{name}` tool.");
        let fields = self.params().map(|Param { ident, name, owned, description, .. }| {
            let about = description.clone().unwrap_or_else(|| format!("The `{name}` argument."));
            let about = self.computed.expression(&about);
            quote!(#[doc = #about] pub #ident: #owned)
        });
        let broken = self.inputs.iter().filter_map(|input| match input {
            Input::Broken(ident) => ident.as_ref(),
            _ => None,
        });
        let params: Vec<_> = self.params().collect();
        let object = params.iter().rfold(
            glue!(#amphi::glue::NoFields {}),
            |rest, Param { ident, name, rules, .. }| {
                let first = if rules.flatten.is_some() {
                    glue!(&self.#ident)
                } else {
                    let has_default = rules.default.is_some();
 glue!(#amphi::glue::Field { name: #name, value: &self.#ident, has_default: #has_default })
                };
                glue!(#amphi::glue::Fields { first: #first, rest: #rest })
            },
        );
        let types = params.iter().map(|param| &param.owned);
        let output = self.output_type(amphi);
        let serde = glue!(#amphi::serde);
        // The `for<'_>` keeps each bound from being checked until a workflow needs it.
        let impls = glue! {
            impl #amphi::glue::Named for #args {
                const NAME: &'static str = #name;
            }
            impl #serde::Serialize for #args where #(for<'__deferred> #amphi::glue::Deferred<'__deferred, #types>: #serde::Serialize + #amphi::glue::ToolArg,)* {
                fn serialize<__S: #serde::Serializer>(&self, __serializer: __S) -> ::core::result::Result<__S::Ok, __S::Error> {
                    #serde::Serialize::serialize(&#object, __serializer)
                }
            }
            impl #amphi::Call<#output> for #args where for<'__deferred> #amphi::glue::Deferred<'__deferred, Self>: #serde::Serialize {}
            #more
        };
        let impls = types::scope(impls, amphi);
        quote! {
            #(#conditions)*
            #[doc = #about]
            #[allow(non_camel_case_types, non_snake_case, dead_code, missing_debug_implementations, clippy::all, clippy::pedantic)]
            #[allow(clippy::arbitrary_source_item_ordering, clippy::empty_structs_with_brackets)]
            #vis struct #args { #(#fields,)* #(pub #broken: (),)* }
            #(#conditions)*
            #impls
        }
    }

    fn output_type(&self, amphi: &Runtime) -> TokenStream {
        if self.is_broken { quote!(()) } else { types::success(&self.output, amphi) }
    }

    /// An expression that makes the `Tool`. For a method, `owner` refers to a shared `Self`.
    pub fn constructor(&self, owner: Option<&Ident>, amphi: &Runtime) -> TokenStream {
        if self.is_broken {
            return glue!(#amphi::glue::broken_tool());
        }
        let locals: Vec<_> = (0..self.params().count())
            .map(|index| format_ident!("__param{index}", span = Span::mixed_site()))
            .collect();
        let params = self.params().map(|param| self.declare(param, amphi));
        let (idents, args): (Vec<_>, _) =
            (self.params().map(|param| &param.ident).collect(), &self.args);
        let this = owner
            .filter(|_| self.is_method)
            .map(|owner| glue!(let this = ::core::clone::Clone::clone(#owner);));
        let this_again =
            this.as_ref().map(|_| glue!(let this = ::core::clone::Clone::clone(&this);));
        let approval = match &self.settings.approval_if {
            None => glue!(let __needs_approval = false;),
            Some(condition) => {
                let mut condition = condition.to_token_stream();
                if self.is_method {
                    condition = replace(condition, "self", &glue!(this));
                }
                glue! {
                    let (__needs_approval, __args) = {
                        let #args { #(#idents),* } = __args;
                        let __needs_approval: bool = #condition;
                        (__needs_approval, #args { #(#idents),* })
                    };
                }
            }
        };
        let (declaration, work, policy) = (
            self.declaration(&locals, amphi),
            self.work(owner.is_some(), amphi),
            &self.settings.policy,
        );
        glue!({
            #(let #locals = #params;)*
            #this
            #declaration.tool(move |mut __arguments, __context| {
                let __args = #args { #(#idents: __arguments.take(&#locals)?),* };
                #this_again
                #approval
                ::core::result::Result::Ok(#amphi::glue::Prepared { needs_approval: __needs_approval, work: #work })
            }) #policy
        })
    }

    fn declaration(&self, locals: &[Ident], amphi: &Runtime) -> TokenStream {
        let Self { name, settings, docs, computed, .. } = self;
        let description = settings
            .description
            .as_ref()
            .map_or(computed.expression(&docs.description), ToTokens::to_token_stream);
        let written = Some(&docs.snippet)
            .filter(|snippet| !snippet.is_empty())
            .map(|snippet| computed.expression(snippet));
        let snippet = match settings.snippet.as_ref().map(ToTokens::to_token_stream).or(written) {
            Some(snippet) => glue!(::core::option::Option::Some(#snippet)),
            None => glue!(::core::option::Option::None),
        };
        let guidelines: Vec<_> = match &settings.guidelines {
            Some(given) => given.iter().map(ToTokens::to_token_stream).collect(),
            None => docs.guidelines.iter().map(|item| computed.expression(&item.text)).collect(),
        };
        let output = self.output_type(amphi);
        glue! {
            #amphi::glue::Declaration {
                name: #name,
                description: #description,
                snippet: #snippet,
                guidelines: &[#(#guidelines),*],
                params: ::std::vec::Vec::from([#(#locals.described()),*]),
                output: #amphi::glue::Probe::<#output>::SCHEMA,
            }
        }
    }

    /// The future that calls the function, and turns what it returns into a result.
    fn work(&self, in_impl: bool, amphi: &Runtime) -> TokenStream {
        let passed = self.inputs.iter().map(|input| match input {
            Input::Context { is_borrowed: true, .. } => glue!(&__context),
            Input::Context { .. } | Input::Broken(_) => {
                glue!(::core::clone::Clone::clone(&__context))
            }
            Input::Param(param) => {
                let field = &param.ident;
                match param.passing {
                    Passing::Move => glue!(__args.#field),
                    Passing::Borrow => glue!(&__args.#field),
                    Passing::AsDeref => glue!(__args.#field.as_deref()),
                    Passing::AsRef => glue!(__args.#field.as_ref()),
                }
            }
        });
        let (ident, owner) = (&self.ident, in_impl.then(|| glue!(Self::)));
        let (this, wait) =
            (self.is_method.then(|| glue!(&this,)), self.is_async.then(|| glue!(.await)));
        let result =
            types::into_result(glue!(#owner #ident(#this #(#passed),*) #wait), &self.output, amphi);

        let span = near(&self.output);
        let at_output = amphi.at(span);
        let body = quote_spanned!(span=> (#result).and_then(|__value| #at_output::glue::Probe::of(&__value).encoder().encode(__value)));
        let span = near(ident);
        let amphi = amphi.at(span);
        if self.is_async {
            quote_spanned!(span=> #amphi::glue::boxed(async move { #body }))
        } else {
            let context = glue!(::core::clone::Clone::clone(&__context));
            quote_spanned!(span=> #amphi::glue::on_worker_thread(#context, move || #body))
        }
    }

    fn declare(&self, param: &Param, amphi: &Runtime) -> TokenStream {
        let Param { name, owned, description, rules, .. } = param;
        let description = self.computed.expression(description.as_deref().unwrap_or_default());
        let constraints = rules.constraints.iter().map(|(key, value)| quote!(.#key(#value)));
        let default = rules.default.iter().map(|value| {
            glue!(.default(|| {
                let __value: #owned = #value;
                let __json = #amphi::glue::Probe::of(&__value).json(&__value);
                (__value, __json)
            }))
        });
        // An unfit constraint is reported where this call appears.
        let span = rules.constraints.first().map_or(Span::mixed_site(), |(key, _)| key.span());
        let (declarer, flatten) = (param.declarer(span, amphi), rules.flatten.iter());
        quote_spanned!(span=> #declarer(#name, #description) #(#constraints)* #(#default)* #(.#flatten())*)
    }
}
