//! What both protocols share: admitting a request, accepting what it posts, and following a turn.

mod accept;
mod follow;
mod gate;
mod history;
mod post;
mod protocol;
mod quotas;
mod refusal;
mod routes;
mod sse;
mod upkeep;

pub use gate::cors;
pub use history::{History, Shown};
pub use post::{Answer, Post, Posted, attachment};
pub use protocol::{Halt, Protocol, SERVER_ID};
pub use quotas::Quotas;
pub use refusal::Refusal;
pub use routes::routes;
pub use sse::Frames;
