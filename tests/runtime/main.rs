//! The runtime and the macros, through the public API, against a scripted model.

mod approvals;
mod common;
mod compaction;
mod composition;
mod design;
mod early_start;
mod endings;
mod events;
mod evidence;
#[cfg(feature = "ollama")]
mod evidence_live;
mod evidence_texts;
mod growth;
mod hooks;
mod journal;
mod messages;
mod recovery;
mod resuming;
mod schemas;
mod session_safety;
mod sessions;
mod slips;
mod steering;
mod stopping;
mod suspension;
mod takeover_gate;
mod think_units;
mod timeouts;
mod tool_docs;
mod tool_forms;
mod turns;
mod typed_output;
#[cfg(feature = "default")]
mod wire;
mod workflows;
