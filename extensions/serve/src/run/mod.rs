//! Running a conversation's turns, one at a time and apart from any connection.

mod attempt;
mod calls;
mod content;
mod launch;
mod lent;
mod narrator;

mod privacy;
mod relay;
mod reply;
mod sweeper;
mod turns;
mod typed;

pub use content::{failure, is_storable, user_chunk};
pub use launch::{Begin, Launcher, Prepare, erase};
pub use relay::{RELAY_EVERY, Watching, relay};
pub use sweeper::sweep;
pub use turns::wake;
