//! The code that an agent's impl adds.

use std::collections::BTreeMap;

use proc_macro2::{Ident, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::{ImplItem, Type, parse_quote};

use super::bodies::{Method, Sees};
use super::model::Agent;
use super::model_use::asks_model;
use super::tools::Held;
use crate::spans::{Runtime, find_ident, glue, near, replace};
use crate::tool::generic_in;
use crate::{docs, list, methods, types};

impl Agent {
    pub fn generate(&self, amphi: &Runtime) -> TokenStream {
        let Self { block, tools, bodies, .. } = self;
        let (ty, (generics, _, bounds)) =
            (&block.item.self_ty, block.item.generics.split_for_impl());
        let owns = |tool: &dyn ToTokens| glue!(impl #generics #amphi::glue::ToolOf<#ty> for #tool #bounds {});
        let structs = tools.methods.iter().map(|tool| tool.items(owns(&tool.args), amphi));
        let listed = tools.listed.iter().map(|path| owns(path));
        let mut markers = Vec::new();
        markers.extend(
            (bodies.on_agent.is_some() || self.has_mistake).then(|| glue!(#amphi::glue::HasAgent)),
        );
        markers.extend((bodies.channels.len() < 2).then(|| glue!(#amphi::glue::HasDefaultChannel)));
        let needs_model =
            bodies.on_agent.is_some() || !self.units.is_empty() || asks_model(&block.item);
        markers
            .extend((!needs_model || self.has_mistake).then(|| glue!(#amphi::glue::NeedsNoModel)));
        let markers = markers.into_iter().map(|marker| block.header(marker));

        // A conditional method may have a twin of the same name.
        let is_conditional = |written: &TokenStream| {
            tools
                .methods
                .iter()
                .any(|tool| !tool.conditions.is_empty() && tool.ident == written.to_string())
        };
        let names = list::check_names(
            tools.all(amphi).into_iter().filter(|(written, _)| !is_conditional(written)),
            amphi,
        );
        let (holds, held_names) =
            (self.holds(amphi), tools.check_held(&block.item.generics, amphi));
        let (definition, inherent) = (self.definition(amphi), self.inherent(amphi));
        let impls = types::scope(
            quote!(#definition #(#listed)* #(#markers {})* #holds #names #held_names),
            amphi,
        );
        quote!(#(#structs)* #impls #inherent)
    }

    /// What lets `act` take the tools of the held sets.
    fn holds(&self, amphi: &Runtime) -> TokenStream {
        if self.has_mistake {
            let (ty, mut generics) = (&self.block.item.self_ty, self.block.item.generics.clone());
            generics.params.push(parse_quote!(__Any));
            let (generics, _, bounds) = generics.split_for_impl();
            return glue!(impl #generics #amphi::glue::Holds<__Any> for #ty #bounds {});
        }
        let mut keys = BTreeMap::new();
        for Held { ty, .. } in &self.tools.held {
            let ty = types::inside(ty, "Arc").unwrap_or(ty);
            let last = if let Type::Path(path) = types::bare(ty) {
                path.path.segments.last()
            } else {
                None
            };
            let generic = last
                .filter(|last| !last.arguments.is_none())
                .map(|last| methods::generic_key(&last.ident, amphi));
            let concrete = generic_in(ty.to_token_stream(), &self.block.item.generics)
                .is_none()
                .then(|| ty.to_token_stream());
            keys.extend(generic.into_iter().chain(concrete).map(|key| (key.to_string(), key)));
        }
        let headers =
            keys.into_values().map(|key| self.block.header(glue!(#amphi::glue::Holds<#key>)));
        quote!(#(#headers {})*)
    }

    fn inherent(&self, amphi: &Runtime) -> TokenStream {
        let (ty, (generics, _, bounds)) =
            (&self.block.item.self_ty, self.block.item.generics.split_for_impl());
        let channels = self.bodies.channels.iter().map(|Method { ident, conditions, .. }| {
            let name = ident.unraw().to_string();
            let (constant, about) = (Ident::new(&name.to_uppercase(), ident.span()), format!("The `{name}` channel, for `human_on`."));
            glue!(#(#conditions)* #[doc = #about] pub const #constant: #amphi::body::Channel<Self> = #amphi::body::Channel::new(#name);)
        });
        let [into_agent, into_workflow] =
            ["into_agent", "into_workflow"].map(|name| Ident::new(name, self.block.name.span()));
        let is_free = !self
            .block
            .item
            .items
            .iter()
            .any(|item| matches!(item, ImplItem::Fn(own) if own.sig.ident == into_workflow));
        glue! {
            #[allow(dead_code)]
            impl #generics #ty #bounds {
                #(#channels)*

                /// Makes the agent. Its runs share this value.
                pub fn #into_agent(self, model: impl #amphi::IntoModel) -> #amphi::Agent<Self> {
                    #amphi::Agent::from_definition(self, model)
                }

                /// Makes the agent, if it needs no model. Its runs share this value.
                #[cfg(#is_free)]
                pub fn #into_workflow(self) -> #amphi::Agent<Self> where for<'__deferred> Self: #amphi::glue::NeedsNoModel {
                    #amphi::Agent::from_definition(self, #amphi::glue::NoModel)
                }
            }
        }
    }

    fn definition(&self, amphi: &Runtime) -> TokenStream {
        let Self { block, settings, tools, .. } = self;
        let header = block.header(glue!(#amphi::Definition));
        let input =
            settings.input.as_ref().map_or(glue!(::std::string::String), ToTokens::to_token_stream);
        let state = settings.state.as_ref().map_or(glue!(()), ToTokens::to_token_stream);
        let (output, outline, dispatch) =
            (self.output(amphi), self.outline(amphi), self.dispatch(amphi));
        let system = docs::whole_text(&block.item.attrs, amphi).into_iter();
        let mut listed: Vec<_> =
            tools.listed.iter().map(|path| list::tool_of(path, amphi)).collect();
        listed.extend(
            tools.request_human.as_ref().map(|_| glue!(#amphi::glue::request_human(owner))),
        );
        let in_field = |Held { field, ty }: &Held| glue!(#amphi::glue::tools_in::<Self, #ty>(owner, |this| &this.#field));
        let held: Vec<_> = tools.held.iter().map(in_field).collect();
        let tools =
            methods::tools_function(glue!(::std::sync::Arc), &listed, &tools.methods, &held, amphi);
        let has_action_hooks =
            self.bodies.before_action.is_some() || self.bodies.after_action.is_some();
        let span = near(&input);
        let at_input = amphi.at(span);
        let message =
            quote_spanned!(span=> #at_input::glue::Probe::of(input).message().input(input));
        glue! {
            #header {
                type Input = #input;
                type Output = #output;
                type State = #state;
                type Argument = #input;
                const HAS_ACTION_HOOKS: bool = #has_action_hooks;

                fn outline() -> #amphi::body::Outline { #outline }
                fn input_message(input: &Self::Input) -> #amphi::Message { #message }
                fn answer_text(output: &Self::Output) -> ::core::option::Option<::std::string::String> {
                    #amphi::glue::Probe::of(output).text(output)
                }
                fn reread_input(rewritten: &#amphi::Message) -> ::core::option::Option<Self::Input> {
                    #amphi::glue::Probe::<Self::Input>::REREAD(rewritten)
                }
                fn reread_answer(rewritten: &#amphi::Message) -> ::core::option::Option<Self::Output> {
                    #amphi::glue::Probe::<Self::Output>::REREAD(rewritten)
                }
                #(fn system_prompt() -> ::std::string::String { #system })*
                #tools
                #dispatch
            }
        }
    }

    fn output(&self, amphi: &Runtime) -> TokenStream {
        let Some(body) = self.bodies.on_agent.as_ref().or(self.bodies.on_workflow.as_ref()) else {
            return glue!(::std::string::String);
        };
        let output = replace(body.output.to_token_stream(), "Self", &self.block.item.self_ty);
        match syn::parse2(output.clone()) {
            // A constant expression cannot mention a generic parameter.
            Ok(concrete) if generic_in(output.clone(), &self.block.item.generics).is_none() => {
                types::success(&concrete, amphi)
            }
            _ => glue!(<#output as #amphi::glue::Fallible>::Ok),
        }
    }

    fn outline(&self, amphi: &Runtime) -> TokenStream {
        let Self { block, settings, bodies, free, .. } = self;
        let (name, has_agent, has_workflow) =
            (block.name.to_string(), bodies.on_agent.is_some(), bodies.on_workflow.is_some());
        let is_question = |ident: &Ident| ident == "human" || ident == "human_on";
        let asks_people = !bodies.channels.is_empty()
            || self.tools.request_human.is_some()
            || find_ident(block.item.to_token_stream(), &is_question).is_some();
        let most = settings.max_fallbacks.iter();
        let units = self.units.iter().map(|unit| unit.unraw().to_string());
        let channels = bodies.channels.iter().map(|Method { ident, conditions, .. }| {
            let name = ident.unraw().to_string();
            quote!(#(#conditions)* #name)
        });
        glue! {
            let mut outline = #amphi::body::Outline::PLAIN;
            outline.name = #name;
            outline.has_agent = #has_agent;
            outline.has_workflow = #has_workflow;
            #(outline.max_consecutive_fallbacks = #most;)*
            outline.free_in_fallback = &[#(#free),*];
            outline.think_units = &[#(#units),*];
            outline.asks_people = #asks_people;
            outline.human_channels = &[#(#channels),*];
            outline
        }
    }

    /// The functions through which the runtime enters the impl's methods.
    fn dispatch(&self, amphi: &Runtime) -> TokenStream {
        let bodies = &self.bodies;
        let (option, text) = (glue!(::core::option::Option), glue!(::std::string::String));
        let function = |name: TokenStream,
                        params: TokenStream,
                        output: &TokenStream,
                        body: TokenStream| {
            glue! {
                fn #name<'__a>(this: &'__a Self, #params) -> #option<#amphi::platform::BoxFuture<'__a, #amphi::Result<#output>>> {
                    #body
                }
            }
        };
        let mut functions = TokenStream::new();
        let mut add = |method: &Option<Method>, name, params, arguments, output: TokenStream| {
            if let Some(method) = method.as_ref().filter(|method| method.is_callable) {
                let future = future_of(method, arguments, &output, amphi);
                functions.extend(function(name, params, &output, glue!(#option::Some(#future))));
            }
        };
        let steps = glue!(steps: &'__a mut #amphi::Steps<Self>);
        let (call, result) = (glue!(#amphi::ToolCall), glue!(#amphi::Result<#amphi::ToolOutput>));
        add(
            &bodies.on_agent,
            glue!(agent_body),
            glue!(cx: &'__a mut #amphi::Think<Self>),
            glue!(cx),
            glue!(Self::Output),
        );
        add(
            &bodies.on_workflow,
            glue!(workflow_body),
            glue!(flow: &'__a mut #amphi::Flow<Self>),
            glue!(flow),
            glue!(Self::Output),
        );
        add(
            &bodies.observation,
            glue!(observation_hook),
            steps.clone(),
            glue!(steps),
            glue!(#option<#text>),
        );
        add(
            &bodies.before_action,
            glue!(before_action_hook),
            glue!(#steps, call: &'__a mut #call),
            glue!(steps, call),
            glue!(#option<#amphi::ToolOutput>),
        );
        add(
            &bodies.after_action,
            glue!(after_action_hook),
            glue!(#steps, call: &'__a #call, result: &'__a #result),
            glue!(steps, call, result),
            glue!(()),
        );
        if let Some((method, sees)) =
            bodies.knowledge.as_ref().filter(|(method, _)| method.is_callable)
        {
            let argument = match sees {
                Sees::Nothing => glue!(),
                Sees::Run => glue!(record.run()),
                Sees::Record => glue!(record),
            };
            let future = future_of(method, argument, &text, amphi);
            functions.extend(method.conditions.iter().map(ToTokens::to_token_stream));
            functions.extend(function(
                glue!(knowledge_text),
                glue!(record: &'__a #amphi::Record<Self>),
                &text,
                glue!(#option::Some(#future)),
            ));
        }

        let channels =
            bodies.channels.iter().filter(|channel| channel.is_callable).map(|channel| {
                let (name, conditions) = (channel.ident.unraw().to_string(), &channel.conditions);
                let future =
                    future_of(channel, glue!(::core::convert::From::from(prompt)), &text, amphi);
                glue!(#(#conditions)* #name => #option::Some(#future),)
            });
        let choose = glue!(match channel { #(#channels)* _ => #option::None });
        functions.extend(function(
            glue!(human_channel),
            glue!(channel: &str, prompt: &'__a str),
            &text,
            choose,
        ));
        functions
    }
}

/// A boxed future that calls `method`, and gives an `amphi::Result<output>`.
fn future_of(
    method: &Method,
    arguments: TokenStream,
    output: &TokenStream,
    amphi: &Runtime,
) -> TokenStream {
    let (ident, wait) = (&method.ident, method.is_async.then(|| glue!(.await)));
    let result =
        types::into_result(glue!(Self::#ident(this, #arguments) #wait), &method.output, amphi);
    let span = near(&method.output);
    let at_output = amphi.at(span);
    let body = quote_spanned!(span=> (#result).map(|value| #at_output::glue::Gives::<#output>::given(value)));
    let span = near(ident);
    let amphi = amphi.at(span);
    quote_spanned!(span=> #amphi::glue::boxed(async move { #body }))
}
