//! What the macros' output calls. None of it is public API.

mod agent_tool;
mod declaration;
mod names;
mod param;
mod probe;

pub use declaration::*;
pub use names::repeats;
pub use param::{Arguments, HasLength, IsText, Param, Ranged, ToolArg, param};
pub use probe::*;

pub use crate::agent::{HasAgent, HasDefaultChannel, Named, ToolOf, request_human};
pub use crate::steps::Prepared;
