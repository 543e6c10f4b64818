//! The arguments of `#[tool(...)]`.

use proc_macro2::TokenStream;
use quote::ToTokens;
use syn::{Expr, Ident, Lit, LitStr};

use crate::report::Report;
use crate::spans::glue;
use crate::{docs, options};

const KEYS: [&str; 13] = [
    "name",
    "description",
    "snippet",
    "guidelines",
    "args",
    "read_only",
    "idempotent",
    "alone",
    "ends_run",
    "approval",
    "timeout",
    "retry",
    "backoff",
];

#[derive(Default)]
pub struct Settings {
    pub name: Option<LitStr>,
    pub description: Option<Expr>,
    pub snippet: Option<Expr>,
    pub guidelines: Option<Vec<Expr>>,
    pub args: Option<Ident>,
    /// The condition of `approval = ...`.
    pub approval_if: Option<Expr>,
    /// Calls of `Tool`'s builder methods.
    pub policy: TokenStream,
}

impl Settings {
    pub fn parse(tokens: TokenStream, report: &mut Report) -> Self {
        let mut settings = Self::default();
        let (mut retry, mut backoff, mut is_repeatable) = (None, None, false);
        options::parse("tool", tokens, &KEYS, report, |entry| {
            match entry.key {
                "name" => settings.name = Some(entry.value()?),
                "description" => {
                    filled(settings.description.insert(entry.value()?), "description")?
                }
                "snippet" => filled(settings.snippet.insert(entry.value()?), "snippet")?,
                "guidelines" => {
                    settings
                        .guidelines
                        .insert(entry.list()?)
                        .iter()
                        .try_for_each(|text| filled(text, "guideline"))?;
                }
                "args" => settings.args = Some(entry.value()?),
                "approval" if entry.has_value() => {
                    settings.approval_if = Some(entry.value()?);
                    settings.policy.extend(glue!(.with_approval_condition()));
                }
                "approval" => {
                    settings.policy.extend(entry.flag().map(|flag| glue!(.approval(#flag)))?)
                }
                "timeout" => {
                    let limit = duration(entry.value()?)?;
                    settings.policy.extend(glue!(.timeout(#limit)));
                }
                "retry" => retry = Some((entry.ident.clone(), entry.value::<Expr>()?)),
                "backoff" => backoff = Some((entry.ident.clone(), duration(entry.value()?)?)),
                flag => {
                    is_repeatable |= matches!(flag, "read_only" | "idempotent");
                    entry.flag()?;
                    let method = Ident::new(flag, entry.ident.span());
                    settings.policy.extend(glue!(.#method()));
                }
            }
            Ok(())
        });
        match (retry, backoff) {
            (Some((key, _)), _) if !is_repeatable => report.error(
                key,
                "a call that fails may still have taken effect: add `read_only`, or `idempotent` if a repeat does no harm",
            ),
            (Some((_, times)), backoff) => {
                let backoff = backoff.map_or(glue!(::core::time::Duration::from_secs(1)), |(_, delay)| delay);
                settings.policy.extend(glue!(.retry(#times, #backoff)));
            }
            (None, Some((key, _))) => report.error(key, "`backoff` is the wait before a retry: add `retry = 3`"),
            (None, None) => {}
        }
        settings
    }
}

fn filled(text: &Expr, what: &str) -> syn::Result<()> {
    match docs::literal(text) {
        Some(text) if text.value().trim().is_empty() => Err(syn::Error::new_spanned(
            text,
            format!("this {what} is empty: write it, or leave it out"),
        )),
        _ => Ok(()),
    }
}

/// Reads `"30s"`. Anything that is no literal is taken for a `Duration`.
fn duration(value: Expr) -> syn::Result<TokenStream> {
    let Expr::Lit(literal) = &value else { return Ok(value.into_token_stream()) };
    let text = if let Lit::Str(text) = &literal.lit { text.value() } else { String::new() };
    let units = [("ms", 1), ("s", 1000), ("m", 60_000), ("h", 3_600_000)];
    let in_unit = |(unit, size): (&str, u64)| {
        text.strip_suffix(unit)?.trim().parse::<u64>().ok()?.checked_mul(size)
    };
    match units.into_iter().find_map(in_unit) {
        Some(millis @ 1..) => Ok(glue!(::core::time::Duration::from_millis(#millis))),
        _ => Err(syn::Error::new_spanned(
            value,
            r#"write a time above zero, such as "500ms", "30s", "5m" or "1h""#,
        )),
    }
}
