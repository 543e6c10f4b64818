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

/// Makes a documented function into a tool.
///
/// The function stays as it is written. Beside it comes a struct of the same name that holds its
/// arguments: `tools![add]` registers the tool, and `add { left: 2, right: 3 }` is a call for a
/// workflow. The first paragraph of the doc comment is the description; `Snippet:`, `Guidelines:`
/// and `Args:` sections, or their rustdoc spellings, are optional.
///
/// | Key | Meaning |
/// |---|---|
/// | `name = "..."` | The name that the model uses. |
/// | `description = "..."`, `snippet = "..."`, `guidelines = ["..."]` | In place of the doc comment's. |
/// | `args = AddArgs` | Another name for the struct. |
/// | `read_only`, `idempotent` | It changes nothing; it is safe to repeat. |
/// | `alone` | No other call runs beside it. |
/// | `ends_run` | When a model calls it, its result is the answer. |
/// | `approval`, `approval = amount > 100` | Every call needs approval, or those that the condition picks. |
/// | `timeout = "30s"` | The longest that a call may take. |
/// | `retry = 3`, `backoff = "1s"` | Tries a failed call again, after a wait that doubles. |
///
/// A parameter takes `#[arg(default = 10, range = 1..=50, length = 1..=80, pattern = "^A-")]`.
/// On a struct, `#[arg(flatten)]` makes its fields the arguments.
#[proc_macro_attribute]
pub fn tool(attribute: TokenStream, item: TokenStream) -> TokenStream {
    function::expand(attribute.into(), item.into()).into()
}

/// Makes the `#[tool]` methods of an impl into a set of tools that share `self`.
///
/// Give the value, or an `Arc` of it, to `Agent::tools`, or name the field that holds it in
/// `#[agent(toolsets(...))]`.
#[proc_macro_attribute]
pub fn toolset(attribute: TokenStream, item: TokenStream) -> TokenStream {
    methods::expand_toolset(attribute.into(), item.into()).into()
}

/// Lists `#[tool]` functions as a `ToolSet`. Two with one name do not compile.
#[proc_macro]
pub fn tools(input: TokenStream) -> TokenStream {
    list::expand(input.into()).into()
}

/// Makes an impl with `on_agent`, `on_workflow` or both into an agent, and adds `into_agent`.
/// An impl that needs no model also has `into_workflow`.
///
/// The impl's doc comment is the system prompt. Its methods may be marked `#[tool]`, `#[think]`,
/// `#[human_channel]` and `#[knowledge]`, and it may have `observation`, `before_action` and
/// `after_action` hooks.
///
/// | Key | Meaning |
/// |---|---|
/// | `tools(a, b)` | `#[tool]` functions that the agent has, beside its method tools. |
/// | `toolsets(orders: Orders)` | Fields that hold a `#[toolset]` value, whose tools it has too. |
/// | `input = T`, `state = S` | A run's input (`String` by default), and its own fields. |
/// | `max_consecutive_fallbacks = 2` | Recoveries in a row before the agent takes over. |
/// | `free_in_fallback(a)` | Tools that a recovery or takeover may use without approval. |
/// | `request_human` | Lets the model ask a person. |
///
/// `#[think]` takes `max_attempts = 6`, `tools(a, b)`, `until = Self::done`, `model = self.small`,
/// `delegate = self.codex` and `on_error = raise`, `ignore` or `retry(2)`.
#[proc_macro_attribute]
pub fn agent(attribute: TokenStream, item: TokenStream) -> TokenStream {
    agent::expand(attribute.into(), item.into()).into()
}
