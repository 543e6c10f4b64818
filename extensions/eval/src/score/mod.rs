//! The usual scorers. One that needs something of a case, such as an expected answer, skips the
//! cases that lack it.

mod answer;
mod calls;
mod judge;
mod limits;

pub use answer::{contains, equals};
pub use calls::{Match, called, calls, never_called};
pub use judge::judge;
pub use limits::{max_cost, max_time, max_tokens};
