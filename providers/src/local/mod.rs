//! Sentence models of the BERT family, run in this process on candle.

mod blocking;
mod folder;
mod hub;
mod model;
mod network;
mod provider;
mod settings;

pub(crate) use folder::fingerprint;
pub(crate) use hub::Hub;
pub(crate) use provider::{Local, Source};
