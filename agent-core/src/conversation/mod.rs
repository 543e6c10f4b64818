//! The loop, and what surrounds it: compaction, sessions, and opening and closing a run.

mod ask;
mod close;
mod compaction;
mod config;
mod mail;
mod open;
mod open_session;
mod options;
mod outcome;
mod resume;
mod session_store;
mod slips;
mod state;
mod stream;
mod supervise;
mod turns;

pub(crate) use ask::Asking;
pub use ask::OnError;
pub use compaction::Compaction;
pub(crate) use config::{Config, Setup};
pub(crate) use mail::{has_mail, receive_mail};
pub(crate) use open::{Lifecycle, Origin};
pub(crate) use open_session::Sessions;
pub(crate) use options::Options;
pub use outcome::{Outcome, Recovered};
pub(crate) use resume::{input_fingerprint, queue, same_input};
pub(crate) use session_store::HistoryLoader;
pub use session_store::{MemoryStore, SessionLock, SessionLocks, SessionStore};
pub(crate) use state::Conversation;
pub use stream::{RunFuture, RunStream};
pub(crate) use supervise::supervise;
pub(crate) use turns::{After, Exchange, TurnHooks, converse};
