//! A tool's parameters.

use proc_macro2::TokenStream;
use quote::ToTokens;
use syn::ext::IdentExt;
use syn::{Expr, ExprLit, ExprRange, Ident, Lit, LitStr, Pat, PatType, RangeLimits, Type, UnOp};

use crate::report::Report;
use crate::spans::glue;
use crate::types::{self, bare};
use crate::{docs, options};

const KEYS: [&str; 5] = ["default", "range", "length", "pattern", "flatten"];

pub enum Input {
    Param(Box<Param>),
    /// A `ToolContext`, borrowed or owned.
    Context {
        name: Option<String>,
        is_borrowed: bool,
    },
    /// One with a mistake, and its name if it has one.
    Broken(Option<Ident>),
}

pub struct Param {
    pub ident: Ident,
    pub name: String,
    /// The type of its field.
    pub owned: Type,
    pub passing: Passing,
    pub description: Option<String>,
    pub rules: Rules,
}

/// How the owned field becomes what the function takes.
#[derive(Clone, Copy)]
pub enum Passing {
    Move,
    Borrow,
    AsDeref,
    AsRef,
}

/// The arguments of `#[arg(...)]`, each with the key that errors point at.
#[derive(Default)]
pub struct Rules {
    pub default: Option<TokenStream>,
    pub constraints: Vec<(Ident, TokenStream)>,
    pub flatten: Option<Ident>,
}

impl Input {
    pub fn parse(
        typed: &mut PatType,
        concrete: impl Fn(&Type, &mut Report) -> Option<Type>,
        computed: &mut docs::Computed,
        report: &mut Report,
    ) -> Self {
        let doc_attributes = options::extract(&mut typed.attrs, "doc");
        let rules = options::extract(&mut typed.attrs, "arg");
        let ident = match &*typed.pat {
            Pat::Ident(pattern) if pattern.subpat.is_none() => Some(pattern.ident.clone()),
            _ => None,
        };
        let (target, is_borrowed) = match bare(&typed.ty) {
            Type::Reference(reference) if reference.mutability.is_none() => {
                (&*reference.elem, true)
            }
            other => (other, false),
        };
        if types::is_named(target, "ToolContext") {
            return Self::Context {
                name: ident.map(|ident| ident.unraw().to_string()),
                is_borrowed,
            };
        }
        let Some(ident) = ident else {
            report.error(&typed.pat, "a tool's parameter needs a plain name for the model to use: take it apart in the body");
            return Self::Broken(None);
        };
        if let Some(condition) = options::conditions(&typed.attrs).first() {
            report.error(
                condition,
                "a tool's parameter cannot be conditional: put `#[cfg]` on the whole function",
            );
            return Self::Broken(Some(ident));
        }
        let Some((ty, passing)) = concrete(&typed.ty, report)
            .and_then(|ty| Some((ty.clone(), report.accept(passing(&ty))?)))
        else {
            return Self::Broken(Some(ident));
        };

        let description =
            Some(docs::prose(&doc_attributes, computed)).filter(|text| !text.is_empty());
        let rules = Rules::parse(
            options::arguments(&rules, report),
            types::inside(&ty, "Option").is_some(),
            report,
        );
        let (name, owned) = (ident.unraw().to_string(), types::owned(&ty));
        if let Some((key, why)) = rules.flatten.as_ref().zip(rules.why_not_flatten(&owned)) {
            report.error(key, why);
        }
        Self::Param(Box::new(Param { ident, name, owned, passing, description, rules }))
    }

    pub fn name(&self) -> Option<String> {
        match self {
            Self::Param(param) => Some(param.name.clone()),
            Self::Context { name, .. } => name.clone(),
            Self::Broken(ident) => ident.as_ref().map(|ident| ident.unraw().to_string()),
        }
    }

    /// For a generic function, whose types cannot be named outside it.
    pub fn forget_type(&mut self) {
        if let Self::Param(param) = self {
            *self = Self::Broken(Some(param.ident.clone()));
        }
    }
}

fn passing(ty: &Type) -> syn::Result<Passing> {
    let error = |at: &dyn ToTokens, message| Err(syn::Error::new_spanned(at, message));
    if let Some(mutable) = types::find(
        ty,
        |ty| matches!(ty, Type::Reference(reference) if reference.mutability.is_some()),
    ) {
        return error(
            &mutable,
            "a tool cannot take `&mut`, since nobody would see the change: take the value, and return what changed",
        );
    }
    let optional = types::inside(ty, "Option");
    let (passing, rest) = match bare(optional.unwrap_or(ty)) {
        Type::Reference(reference)
            if reference.lifetime.as_ref().is_some_and(|lifetime| lifetime.ident == "static") =>
        {
            return error(reference, "an argument lasts only for its call: remove `'static`");
        }
        Type::Reference(reference) if optional.is_none() => (Passing::Borrow, &*reference.elem),
        Type::Reference(reference) if types::owner_of(&reference.elem).is_some() => {
            (Passing::AsDeref, &*reference.elem)
        }
        Type::Reference(reference) => (Passing::AsRef, &*reference.elem),
        _ => (Passing::Move, ty),
    };
    match types::find(rest, |ty| matches!(ty, Type::Reference(_))) {
        Some(inner) => error(
            &inner,
            "a reference cannot stand inside this argument: use an owned type here, such as `String`",
        ),
        None => Ok(passing),
    }
}

impl Rules {
    fn why_not_flatten(&self, ty: &Type) -> Option<&'static str> {
        const PLAIN: &str =
            "String Vec bool char f32 f64 i8 i16 i32 i64 i128 isize u8 u16 u32 u64 u128 usize";
        if self.default.is_some() || !self.constraints.is_empty() {
            Some(
                "`flatten` stands alone: put `#[serde(default)]` and `#[schemars(...)]` on the struct's fields",
            )
        } else if types::is_named(ty, "Option") {
            Some(
                "an `Option` cannot be flattened: take the struct itself, and make its fields optional",
            )
        } else if !matches!(bare(ty), Type::Path(_))
            || PLAIN.split(' ').any(|name| types::is_named(ty, name))
        {
            Some("this type has no fields to flatten: use a struct, or remove `flatten`")
        } else {
            None
        }
    }

    fn parse(tokens: TokenStream, is_optional: bool, report: &mut Report) -> Self {
        let mut rules = Self::default();
        let (mut default, mut ranges, mut pattern) = (None, Vec::new(), None);
        options::parse("arg", tokens, &KEYS, report, |entry| {
            let key = Ident::new(entry.key, entry.ident.span());
            match entry.key {
                "default" if entry.has_value() => {
                    rules.default =
                        Some(default_value(default.insert(entry.value()?), is_optional));
                }
                "default" => {
                    rules.default =
                        Some(entry.flag().map(|_| glue!(::core::default::Default::default()))?)
                }
                "flatten" => rules.flatten = entry.flag().map(|_| Some(key))?,
                "pattern" => {
                    let text: LitStr = entry.value()?;
                    let unusable = |why| {
                        syn::Error::new(text.span(), format!("this pattern cannot be used: {why}"))
                    };
                    pattern = Some(regex_lite::Regex::new(&text.value()).map_err(unusable)?);
                    rules.constraints.push((key, text.to_token_stream()));
                }
                _ => {
                    let range = range(entry.value()?)?;
                    rules.constraints.push((key, range.to_token_stream()));
                    ranges.push((entry.key, range));
                }
            }
            Ok(())
        });
        if let Some(default) = &default {
            let text = docs::literal(default).map(LitStr::value);
            let measure = |key| {
                if key == "range" {
                    number(default)
                } else {
                    text.as_ref().map(|text| text.chars().count() as f64)
                }
            };
            let in_ranges = ranges
                .iter()
                .all(|(key, range)| measure(*key).is_none_or(|size| contains(range, size)));
            if !in_ranges
                || pattern.zip(text).is_some_and(|(pattern, text)| !pattern.is_match(&text))
            {
                report.error(
                    default,
                    "this default breaks the argument's own constraint: change one of them",
                );
            }
        }
        rules
    }
}

/// A string literal converts to the field's type, and a literal for an `Option` is wrapped.
fn default_value(value: &Expr, is_optional: bool) -> TokenStream {
    let converted = match docs::literal(value) {
        Some(text) => glue!(::core::convert::Into::into(#text)),
        None => value.to_token_stream(),
    };
    let is_literal = matches!(value, Expr::Lit(_)) || number(value).is_some();
    if is_optional && is_literal {
        glue!(::core::option::Option::Some(#converted))
    } else {
        converted
    }
}

fn range(value: Expr) -> syn::Result<ExprRange> {
    let range = match value {
        Expr::Range(range) if range.start.is_some() || range.end.is_some() => range,
        other => {
            return Err(syn::Error::new_spanned(
                other,
                "write a range, such as `1..=50`, `1..` or `..100`",
            ));
        }
    };
    match range.start.as_deref().and_then(number) {
        Some(start) if !contains(&range, start) => Err(syn::Error::new_spanned(
            range,
            "no value lies in this range: put the lower end first",
        )),
        _ => Ok(range),
    }
}

/// False only if literal ends rule `value` out.
fn contains(range: &ExprRange, value: f64) -> bool {
    let is_closed = matches!(range.limits, RangeLimits::Closed(_));
    range.start.as_deref().and_then(number).is_none_or(|start| start <= value)
        && range
            .end
            .as_deref()
            .and_then(number)
            .is_none_or(|end| value < end || (is_closed && value == end))
}

fn number(value: &Expr) -> Option<f64> {
    match value {
        Expr::Lit(ExprLit { lit: Lit::Int(number), .. }) => number.base10_parse().ok(),
        Expr::Lit(ExprLit { lit: Lit::Float(number), .. }) => number.base10_parse().ok(),
        Expr::Unary(unary) if matches!(unary.op, UnOp::Neg(_)) => {
            number(&unary.expr).map(|number| -number)
        }
        _ => None,
    }
}
