//! Amphi's macros. Each parses its item into a small model, collects every mistake, and expands
//! into thin glue. The item is emitted even after a mistake, so that its users still compile.

mod agent;
mod docs;
mod function;
mod list;
mod methods;
mod options;
mod report;
mod spans;
mod tool;
mod types;

use proc_macro::TokenStream;

#[doc = include_str!("../doc/tool.md")]
#[proc_macro_attribute]
pub fn tool(attribute: TokenStream, item: TokenStream) -> TokenStream {
    function::expand(attribute.into(), item.into()).into()
}

/// Makes the `#[tool]` methods of an impl into a set of tools that share `self`.
///
/// Give the value, or an `Arc` of it, to `Agent::tools`, or name the field that holds it in
/// `#[agent(toolsets(...))]`. The attribute takes no options: put them on each method's
/// [`#[tool]`](macro@tool).
///
/// ```
/// use amphi::prelude::*;
///
/// struct Orders(Vec<u32>);
///
/// #[toolset]
/// impl Orders {
///     /// Count the orders.
///     #[tool(read_only)]
///     fn count(&self) -> usize {
///         self.0.len()
///     }
/// }
///
/// # let model = amphi::testing::ScriptedModel::default();
/// let agent = Agent::new(model).tools(Orders(vec![1, 2]));
/// assert!(agent.tool_set().get("count").is_some());
/// ```
#[proc_macro_attribute]
pub fn toolset(attribute: TokenStream, item: TokenStream) -> TokenStream {
    methods::expand_toolset(attribute.into(), item.into()).into()
}

/// Lists [`#[tool]`](macro@tool) functions as a `ToolSet`. Two with one name do not compile.
///
/// ```
/// use amphi::prelude::*;
///
/// /// Add two integers.
/// #[tool]
/// fn add(left: i64, right: i64) -> i64 {
///     left + right
/// }
///
/// assert_eq!(tools![add].specs()[0].name, "add");
/// ```
#[proc_macro]
pub fn tools(input: TokenStream) -> TokenStream {
    list::expand(input.into()).into()
}

#[doc = include_str!("../doc/agent.md")]
#[proc_macro_attribute]
pub fn agent(attribute: TokenStream, item: TokenStream) -> TokenStream {
    agent::expand(attribute.into(), item.into()).into()
}
