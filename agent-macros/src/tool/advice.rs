//! Advice for an argument whose type lacks a trait. The compiler knows that it does, and only the
//! spelling tells why, so a type that looks familiar is checked through a trait with its own message.

use proc_macro2::TokenStream;
use quote::quote_spanned;
use syn::Type;

use super::param::{Param, Passing};
use crate::spans::{Runtime, near};
use crate::types;

/// Types of other crates, and the feature that gives each a schema.
const FEATURES: [(&str, &str); 6] = [
    ("Uuid", "uuid1"),
    ("Url", "url2"),
    ("Decimal", "rust_decimal1"),
    ("BigDecimal", "bigdecimal04"),
    ("DateTime NaiveDate NaiveDateTime NaiveTime", "chrono04"),
    ("Timestamp Zoned Date Time SignedDuration", "jiff02"),
];

const STATE: &str = "a model supplies every argument: keep this one in a `#[toolset]` value, or get it from `&ToolContext`";
const DERIVE: &str = "a type of your own that a model should supply needs `#[derive(serde::Deserialize, schemars::JsonSchema)]`";

impl Param {
    /// The function that declares this parameter, and demands that its type be an argument.
    pub(super) fn declarer(&self, span: proc_macro2::Span, amphi: &Runtime) -> TokenStream {
        let owned = &self.owned;
        let Some(label) = self.advice() else {
            let amphi = amphi.at(span);
            return quote_spanned!(span=> #amphi::glue::param::<#owned>);
        };
        let amphi = amphi.at(span);
        let function = quote_spanned!(near(owned)=> <#owned as __Argument>::param);
        quote_spanned!(span=> ({
            #[diagnostic::on_unimplemented(message = "`{Self}` cannot be a tool's argument", label = #label, note = #DERIVE)]
            trait __Argument: ::core::marker::Sized {
                fn param(name: &'static str, description: &'static str) -> #amphi::glue::Param<Self>;
            }
            #[diagnostic::do_not_recommend]
            impl<__T: #amphi::glue::ToolArg> __Argument for __T {
                fn param(name: &'static str, description: &'static str) -> #amphi::glue::Param<Self> {
                    #amphi::glue::param(name, description)
                }
            }
            #function
        }))
    }

    fn advice(&self) -> Option<String> {
        if self.rules.flatten.is_some() {
            return None;
        }
        let mentions = |names: &str| {
            types::find(&self.owned, |ty| names.split(' ').any(|name| types::is_named(ty, name)))
                .is_some()
        };
        if let Some((_, feature)) = FEATURES.iter().find(|(names, _)| mentions(names)) {
            return Some(format!(
                "if it is another crate's, turn on schemars' feature `{feature}`, and that crate's `serde`"
            ));
        }
        let is_plain =
            |ty: &Type| ["String", "PathBuf", "Vec"].iter().any(|name| types::is_named(ty, name));
        let is_borrowed = matches!(self.passing, Passing::Borrow) && !is_plain(&self.owned);
        (is_borrowed || mentions("Arc Mutex RwLock State Extension Data Pool PgPool Client"))
            .then(|| STATE.into())
    }
}
