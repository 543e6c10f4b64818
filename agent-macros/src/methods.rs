//! The `#[tool]` methods of an impl, for `#[toolset]` and `#[agent]` alike.

use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens, quote};
use syn::{ImplItem, ItemImpl, Type};

use crate::report::Report;
use crate::spans::{Runtime, find_ident, glue};
use crate::tool::{Owner, Tool};
use crate::{options, types};

/// An inherent impl of a named type.
pub struct Impl {
    pub item: ItemImpl,
    pub name: Ident,
}

impl Impl {
    /// On a mistake, gives what to emit in the item's place.
    pub fn parse(attribute: &str, item: TokenStream) -> Result<Self, TokenStream> {
        let mut report = Report::default();
        let wanted =
            format!("`#[{attribute}]` goes on a type's own impl: move it to `impl Name {{ ... }}`");
        match syn::parse2::<ItemImpl>(item.clone()) {
            Ok(parsed) => match (&parsed.trait_, types::bare(&parsed.self_ty)) {
                (Some((path, _)), _) => report.error(path, wanted),
                (None, Type::Path(path)) if let Some(last) = path.path.segments.last() => {
                    return Ok(Self { name: last.ident.clone(), item: parsed });
                }
                (None, other) => report.error(other, wanted),
            },
            Err(error) => match find_ident(item.clone(), &|ident| {
                ["impl", "fn", "struct", "enum", "trait", "mod"].iter().any(|word| ident == word)
            }) {
                Some(keyword) if keyword != "impl" => report.error(keyword, wanted),
                _ => _ = report.accept::<()>(Err(error)),
            },
        }
        Err(quote!(#item #report))
    }

    /// Reads the `#[tool]` methods, and takes that attribute off them.
    pub fn take_tools(&mut self, report: &mut Report) -> Vec<Tool> {
        let ItemImpl { self_ty, generics, items, .. } = &mut self.item;
        let owner = Owner { ty: self_ty, name: &self.name, generics };
        let mut tools = Vec::<Tool>::new();
        for item in items {
            let ImplItem::Fn(method) = item else { continue };
            let attributes = options::extract(&mut method.attrs, "tool");
            if attributes.is_empty() {
                continue;
            }
            let arguments = options::arguments(&attributes, report);
            let tool = Tool::parse(
                arguments,
                &mut method.attrs,
                &method.vis,
                &mut method.sig,
                Some(&owner),
                report,
            );
            let is_certain = |tool: &Tool| tool.conditions.is_empty();
            if is_certain(&tool)
                && tools.iter().any(|earlier| is_certain(earlier) && earlier.name == tool.name)
            {
                let message = format!(
                    "an earlier tool is named `{}` too: give one another name with `#[tool(name = \"...\")]`",
                    tool.name
                );
                report.error(&tool.ident, message);
            } else {
                tools.push(tool);
            }
        }
        tools
    }

    /// `impl<...> Trait for Type where ...`, up to the brace.
    pub fn header(&self, name: TokenStream) -> TokenStream {
        let (ty, (generics, _, bounds)) = (&self.item.self_ty, self.item.generics.split_for_impl());
        quote!(impl #generics #name for #ty #bounds)
    }
}

/// The `tools` function of `Toolset` and `Definition`: `first`, the method tools, and then `sets`.
/// `shared` is the type that holds `Self`.
pub fn tools_function(
    shared: TokenStream,
    first: &[TokenStream],
    methods: &[Tool],
    sets: &[TokenStream],
    amphi: &Runtime,
) -> TokenStream {
    let owner = Ident::new("owner", Span::mixed_site());
    let methods = methods.iter().map(|tool| {
        let (conditions, constructor) = (&tool.conditions, tool.constructor(Some(&owner), amphi));
        glue!(#(#conditions)* tools.push(#constructor);)
    });
    glue! {
        fn tools(#owner: &#shared<Self>) -> #amphi::ToolSet {
            let mut tools = ::std::vec::Vec::<#amphi::Tool>::from([#(#first),*]);
            #(#methods)*
            #amphi::IntoTools::into_tools(tools) #(.with(#sets))*
        }
    }
}

/// What a generic tool set of this name is known by.
pub fn generic_key(name: &Ident, amphi: &Runtime) -> TokenStream {
    let hash =
        name.to_string().bytes().fold(0_u64, |hash, byte| hash.wrapping_mul(131) ^ u64::from(byte));
    glue!(#amphi::glue::Generic<#hash>)
}

pub fn expand_toolset(attribute: TokenStream, item: TokenStream) -> TokenStream {
    let mut block = match Impl::parse("toolset", item) {
        Ok(block) => block,
        Err(fallback) => return fallback,
    };
    let (amphi, mut report) = (Runtime::find(), Report::default());
    if !attribute.is_empty() {
        report.error(attribute, "`#[toolset]` takes no keys: put them on each method's `#[tool]`");
    }
    let tools = block.take_tools(&mut report);
    // A `#[tool]` that a macro writes reports itself.
    if tools.is_empty() && !block.item.items.iter().any(|item| matches!(item, ImplItem::Macro(_))) {
        report.error(&block.name, "this tool set has no tools: put `#[tool]` on a method");
    }
    let header = block.header(glue!(#amphi::glue::Toolset));
    let function = tools_function(glue!(#amphi::glue::Shared), &[], &tools, &[], &amphi);
    let names = tools.iter().map(|Tool { conditions, name, .. }| quote!(#(#conditions)* #name));
    let key = match block.item.generics.params.is_empty() {
        true => block.item.self_ty.to_token_stream(),
        false => generic_key(&block.name, &amphi),
    };
    let members = tools.iter().map(|Tool { conditions, args, .. }| {
        glue! {
            #(#conditions)*
            #[diagnostic::do_not_recommend]
            impl<__A: #amphi::glue::Holds<#key>> #amphi::glue::ToolOf<__A> for #args {}
        }
    });
    let toolset = glue! {
        #header {
            const NAMES: &'static [&'static str] = &[#(#names),*];
            #function
        }
        #(#members)*
    };
    let toolset = types::scope(toolset, &amphi);
    let (item, structs) =
        (&block.item, tools.iter().map(|tool| tool.items(TokenStream::new(), &amphi)));
    quote!(#item #(#structs)* #toolset #report)
}
