//! What clients are shown, as it is kept in memory and in the store's documents.
//!
//! A conversation is a [`Thread`] of turns. A turn is one message and its run, and its [`Log`] is
//! the chunks that tell it. All that frames a model's reply is stored before anybody sees it, and
//! the reply's text is not. So a crash loses only the text of a reply that the next attempt
//! withdraws anyway, and a [`Cursor`] means the same in every process.

mod chunk;
mod cursor;
mod feed;
mod format;
mod log;
mod thread;
mod writer;

pub use chunk::{Ask, Call, Chunk, End, File, Need, Outcome, Pause, Source, Voice};
pub use cursor::{Cursor, Position};
pub use feed::{Feed, Feeds};
pub use format::{load, update};
pub use log::{Log, Place};
pub use thread::{PageTool, Thread, ThreadKey, Turn};
pub use writer::Writer;
