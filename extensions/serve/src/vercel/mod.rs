//! Vercel's UI message stream, for `ai` 6 and 7. A turn is one assistant message.

mod encode;
mod messages;
mod request;

pub use encode::Vercel;
