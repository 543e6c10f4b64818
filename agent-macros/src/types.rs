//! From the types in a signature to the owned types that stand for them.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote_spanned};
use syn::visit_mut::{self, VisitMut};
use syn::{
    GenericArgument, Lifetime, PathArguments, ReturnType, Type, parse_quote, parse_quote_spanned,
};

use crate::spans::{Runtime, glue, near};

/// The type without parentheses, or the invisible ones that `macro_rules!` adds.
pub fn bare(ty: &Type) -> &Type {
    match ty {
        Type::Group(group) => bare(&group.elem),
        Type::Paren(paren) => bare(&paren.elem),
        other => other,
    }
}

pub fn is_named(ty: &Type, name: &str) -> bool {
    matches!(bare(ty), Type::Path(path) if path.path.segments.last().is_some_and(|last| last.ident == name))
}

/// The `T` of `Name<T>`.
pub fn inside<'a>(ty: &'a Type, name: &str) -> Option<&'a Type> {
    let Type::Path(path) = bare(ty) else { return None };
    let last = path.path.segments.last().filter(|last| last.ident == name)?;
    let PathArguments::AngleBracketed(generics) = &last.arguments else { return None };
    generics.args.iter().find_map(|argument| match argument {
        GenericArgument::Type(ty) => Some(ty),
        _ => None,
    })
}

/// The owner of a `str`, a `Path` or a slice.
pub fn owner_of(ty: &Type) -> Option<Type> {
    let span = near(ty);
    match bare(ty) {
        Type::Slice(syn::TypeSlice { elem, .. }) => {
            Some(parse_quote_spanned!(span=> ::std::vec::Vec<#elem>))
        }
        ty if is_named(ty, "str") => Some(parse_quote_spanned!(span=> ::std::string::String)),
        ty if is_named(ty, "Path") => Some(parse_quote_spanned!(span=> ::std::path::PathBuf)),
        _ => None,
    }
}

/// The type with each reference replaced by what owns it, and each lifetime by `'static`.
pub fn owned(ty: &Type) -> Type {
    struct Own;
    impl VisitMut for Own {
        fn visit_type_mut(&mut self, ty: &mut Type) {
            while let Type::Reference(reference) = bare(ty)
                && !matches!(bare(&reference.elem), Type::TraitObject(_))
            {
                *ty = owner_of(&reference.elem).unwrap_or_else(|| (*reference.elem).clone());
            }
            // A field cannot leave the lifetime of a `Cow<str>` out.
            if let Type::Path(path) = ty
                && let Some(last) = path.path.segments.last_mut().filter(|last| last.ident == "Cow")
                && let PathArguments::AngleBracketed(generics) = &mut last.arguments
                && matches!(generics.args.first(), Some(GenericArgument::Type(_)))
            {
                generics.args.insert(0, parse_quote!('static));
            }
            visit_mut::visit_type_mut(self, ty);
        }

        fn visit_lifetime_mut(&mut self, lifetime: &mut Lifetime) {
            *lifetime = Lifetime::new("'static", lifetime.span());
        }
    }
    let mut ty = ty.clone();
    Own.visit_type_mut(&mut ty);
    ty
}

/// The first type in `ty`, itself included, that `wanted` picks.
pub fn find(ty: &Type, wanted: impl Fn(&Type) -> bool) -> Option<Type> {
    struct Find<'a>(&'a dyn Fn(&Type) -> bool, Option<Type>);
    impl VisitMut for Find<'_> {
        fn visit_type_mut(&mut self, ty: &mut Type) {
            match self.1 {
                None if self.0(ty) => self.1 = Some(ty.clone()),
                _ => visit_mut::visit_type_mut(self, ty),
            }
        }
    }
    let mut finder = Find(&wanted, None);
    finder.visit_type_mut(&mut ty.clone());
    finder.1
}

pub fn returned(output: &ReturnType) -> Type {
    match output {
        ReturnType::Default => parse_quote!(()),
        ReturnType::Type(_, ty) => (**ty).clone(),
    }
}

/// The owned type that `ty` gives on success: the `T` of any `Result`, or else `ty` itself. It
/// needs the `Otherwise` trait in scope.
pub fn success(ty: &Type, amphi: &Runtime) -> TokenStream {
    let ty = owned(ty);
    let ty = glue!(<fn(&'static ()) -> #ty as #amphi::glue::Returns>::Output);
    glue!(<#ty as #amphi::glue::Unwrap<{ #amphi::glue::Probe::<#ty>::IS_RESULT }>>::Ok)
}

/// Turns what `call` gives, a `Result` of any kind or a plain value, into an `amphi::Result`.
/// Errors point at `blame`.
pub fn into_result(call: TokenStream, blame: &impl ToTokens, amphi: &Runtime) -> TokenStream {
    let span = near(blame);
    let amphi = amphi.at(span);
    quote_spanned!(span=> {
        let __returned = #call;
        #amphi::glue::Probe::of(&__returned).split(__returned).map_err(|__error| {
            let __probe = #amphi::glue::Probe::of(&__error);
            __probe.failure().convert(__probe.cause(&__error), __error)
        })
    })
}

/// An item that holds generated impls, and keeps their imports and lints to itself.
pub fn scope(items: TokenStream, amphi: &Runtime) -> TokenStream {
    glue! {
        #[allow(deprecated, unused_imports, unused_variables, unused_mut, unit_bindings, clippy::all, clippy::pedantic)]
        // One by one, since a crate may forbid others of their group.
        #[allow(clippy::arbitrary_source_item_ordering, clippy::missing_inline_in_public_items)]
        #[allow(clippy::question_mark_used, clippy::return_and_then, clippy::shadow_reuse)]
        const _: () = {
            use #amphi::glue::Otherwise as _;
            #items
        };
    }
}
