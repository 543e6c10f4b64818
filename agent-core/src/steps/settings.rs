//! One agent's settings for its steps. A nested agent has its own.

use std::sync::Arc;
use std::time::Duration;

use super::extension::DynExtension;

#[derive(Clone)]
pub(crate) struct StepSettings {
    pub extensions: Vec<Arc<dyn DynExtension>>,
    pub max_parallel_tools: usize,
    pub tool_timeout: Option<Duration>,
}
