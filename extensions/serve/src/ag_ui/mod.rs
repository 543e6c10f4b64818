//! AG-UI. One stream is one of its runs, so a run of the agent's that waits spans several.

mod encode;
mod messages;
mod request;

pub use encode::AgUi;
