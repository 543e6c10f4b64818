//! The builders, what the bodies of an `#[agent]` impl work with, and fallback.

mod builder;
mod calls;
mod closure_hooks;
mod definition;
mod driver;
mod examiner;
mod failure;
mod fallback;
mod flow;
mod hook_methods;
mod human;
mod nested;
mod no_model;
mod outline;
mod plain;
mod record;
mod recovering;
mod recovery;
mod run;
mod stand_in;
mod steering;
mod steps;
mod think;
mod unit;
mod work_log;

pub use builder::Agent;
pub use calls::{Call, Calls, Named, ToolOf};
pub use definition::{Definition, Flow, HasAgent, Record, Round, Steps, Think, Unit};
pub use human::{Channel, HasDefaultChannel, request_human};
pub use no_model::{NeedsNoModel, NoModel};
pub use outline::Outline;
pub use plain::{Direct, Plain};
pub use recovering::Recovering;
pub use run::Run;
pub use steps::Prompt;
