//! The runtime and the macros, through the public API, against a scripted model.

mod agent_forms;
mod aliases;
mod approvals;
mod arguments;
mod common;
mod compaction;
mod composition;
mod cost;
mod deadlines;
mod design;
mod early_start;
mod ending_tools;
mod endings;
mod events;
mod evidence;
#[cfg(feature = "ollama")]
mod evidence_live;
mod evidence_texts;
mod fan_out;
mod growth;
mod hook_forms;
mod hooks;
mod journal;
mod messages;
mod recovery;
mod resuming;
mod retries;
mod schema_suite;
mod schemas;
mod session_safety;
mod sessions;
mod signals;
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
