//! The tools of an agent's impl, and finding them by the paths that its attributes use.

use proc_macro2::TokenStream;
use quote::ToTokens;
use syn::{Ident, Path};

use crate::list;
use crate::report::{Report, nearest};
use crate::spans::Runtime;
use crate::tool::Tool;

const REQUEST_HUMAN: &str = "request_human";

/// Every tool that the impl declares.
pub struct Tools {
    pub listed: Vec<Path>,
    pub methods: Vec<Tool>,
    pub request_human: Option<Ident>,
}

impl Tools {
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

    /// The names of the tools that `paths` refer to. The last part of a listed path is enough.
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
            if found.is_none() {
                let known: Vec<_> = all.iter().map(|(written, _)| &**written).collect();
                let advice = match nearest(wanted, known) {
                    Some(nearest) => format!("did you mean `{nearest}`?"),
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
