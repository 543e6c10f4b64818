//! The tools of an agent's impl, and finding them by the paths that its attributes use.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote_spanned};
use syn::parse::{Parse, ParseStream};
use syn::{Generics, Ident, Member, Path, Token, Type};

use crate::list;
use crate::report::{Report, nearest};
use crate::spans::{Runtime, glue, near};
use crate::tool::{Tool, generic_in};

const REQUEST_HUMAN: &str = "request_human";

/// Every tool that the impl declares.
pub struct Tools {
    pub listed: Vec<Path>,
    pub held: Vec<Held>,
    pub methods: Vec<Tool>,
    pub request_human: Option<Ident>,
}

/// A field of the agent's that holds a `#[toolset]` value.
pub struct Held {
    pub field: Member,
    pub ty: Type,
}

impl Parse for Held {
    fn parse(input: ParseStream) -> syn::Result<Self> {
        let (field, _, ty): (_, Token![:], _) = (input.parse()?, input.parse()?, input.parse()?);
        Ok(Self { field, ty })
    }
}

impl Tools {
    /// Items that fail at each held set that repeats a name. Those of a generic set are checked in the first run.
    pub fn check_held(&self, generics: &Generics, amphi: &Runtime) -> TokenStream {
        let own = self.all(amphi).into_iter().map(|(_, name)| name);
        let mut earlier = vec![glue!(&[#(#own),*])];
        let concrete = self
            .held
            .iter()
            .filter(|held| generic_in(held.ty.to_token_stream(), generics).is_none());
        let checks = concrete.map(|Held { ty, .. }| {
            let names = glue!(#amphi::glue::Probe::<#ty>::NAMES);
            let repeats = glue!(#amphi::glue::overlaps(#names, &[#(#earlier),*]));
            earlier.push(names);
            let message = "a tool of this set has the name of an earlier tool: give one another with `#[tool(name = \"...\")]`";
            quote_spanned!(near(ty)=> const _: () = ::core::assert!(!#repeats, #message);)
        });
        checks.collect()
    }

    /// Each tool as the impl writes it, and an expression for the name that the model uses.
    pub fn all(&self, amphi: &Runtime) -> Vec<(TokenStream, TokenStream)> {
        let human = self
            .request_human
            .iter()
            .map(|key| (key.to_token_stream(), REQUEST_HUMAN.to_token_stream()));
        let listed =
            self.listed.iter().map(|path| (path.to_token_stream(), list::name_of(path, amphi)));
        let methods = self
            .methods
            .iter()
            .map(|tool| (tool.ident.to_token_stream(), tool.name.to_token_stream()));
        human.chain(listed).chain(methods).collect()
    }

    /// The names of the tools that `paths` refer to. The last part of a listed path is enough, and
    /// a tool of a held set goes by its struct.
    pub fn names(&self, paths: &[Path], amphi: &Runtime, report: &mut Report) -> Vec<TokenStream> {
        let spelling = |tokens: &TokenStream| tokens.to_string().replace(' ', "");
        let all: Vec<_> =
            self.all(amphi).into_iter().map(|(written, name)| (spelling(&written), name)).collect();
        let find = |path: &Path| {
            let wanted = spelling(&path.to_token_stream());
            let wanted = wanted.trim_start_matches("Self::");
            let exact = all.iter().find(|(written, _)| written == wanted);
            let found = exact.or_else(|| {
                all.iter().find(|(written, _)| written.ends_with(&format!("::{wanted}")))
            });
            let is_struct = path
                .segments
                .last()
                .is_some_and(|last| last.ident.to_string().starts_with(char::is_uppercase));
            if found.is_none() && is_struct && !self.held.is_empty() {
                return Some(glue!(const { #amphi::glue::name_in::<Self, #path>() }));
            }
            if found.is_none() {
                let known: Vec<_> = all.iter().map(|(written, _)| &**written).collect();
                let advice = match nearest(wanted, known) {
                    Some(nearest) => format!("did you mean `{nearest}`?"),
                    None if !self.held.is_empty() => "list it in `#[agent(tools(...))]`, or name a tool of a set by its struct, as in `OrdersCount`".to_owned(),
                    None => "list it in `#[agent(tools(...))]`".to_owned(),
                };
                let message = format!("this agent has no tool `{wanted}`; {advice}");
                report.error(path, message);
            }
            found.map(|(_, name)| name.clone())
        };
        paths.iter().filter_map(find).collect()
    }
}
