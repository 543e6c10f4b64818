//! What the macros' output calls. None of it is public API.

mod agent_tool;
mod constraints;
mod declaration;
mod fields;
mod names;
mod param;
mod probe;
mod toolset;

pub use constraints::{HasLength, IsText, Ranged};
pub use declaration::*;
pub use fields::{Deferred, Field, Fields, NoFields};
pub use names::{name_in, overlaps, repeats};
pub use param::{Arguments, Param, ToolArg, param};
pub use probe::*;
pub use toolset::{Generic, Holds, Shared, Toolset, tools_in};

pub use crate::agent::{
    HasAgent, HasDefaultChannel, Named, NeedsNoModel, NoModel, ToolOf, request_human,
};
pub use crate::steps::Prepared;
pub use crate::values::text::doc_text;
