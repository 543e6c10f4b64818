//! Prompts that a server offers.

use std::fmt;
use std::sync::Arc;

use amphi_core::{Message, Result, Role, ToolOutput};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use rmcp::ErrorData;
use rmcp::model::{self, GetPromptResult, JsonObject, PromptArgument, PromptMessage};

use super::resource::Arguments;
use crate::content;

type Write = dyn Fn(Arguments) -> BoxFuture<'static, Result<Vec<Message>>> + Send + Sync;

/// Messages that a client's user can pick by name, for [`Server::prompt`](crate::Server::prompt).
#[derive(Clone)]
#[must_use]
pub struct Prompt {
    pub(super) listed: model::Prompt,
    write: Arc<Write>,
}

impl Prompt {
    /// A prompt whose messages `write` gives. MCP has no system messages, so one goes as the user's.
    pub fn new<F>(
        name: impl Into<String>,
        description: impl Into<String>,
        write: impl Fn(Arguments) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<Vec<Message>>> + Send + 'static,
    {
        let listed = model::Prompt::new(name, Some(description), None);
        Self { listed, write: Arc::new(move |arguments| write(arguments).boxed()) }
    }

    /// Adds an argument that must be given.
    pub fn argument(self, name: impl Into<String>, description: impl Into<String>) -> Self {
        self.with(PromptArgument::new(name).with_description(description).with_required(true))
    }

    /// Adds an argument that may be left out.
    pub fn optional(self, name: impl Into<String>, description: impl Into<String>) -> Self {
        self.with(PromptArgument::new(name).with_description(description).with_required(false))
    }

    fn with(mut self, argument: PromptArgument) -> Self {
        self.listed.arguments.get_or_insert_default().push(argument);
        self
    }

    pub(super) async fn get(&self, mut given: JsonObject) -> Result<GetPromptResult, ErrorData> {
        let (mut arguments, prompt) = (Arguments::default(), &self.listed.name);
        let invalid =
            |why| Err(ErrorData::invalid_params(format!("the prompt `{prompt}` {why}"), None));
        for PromptArgument { name, required, .. } in self.listed.arguments.iter().flatten() {
            match given.remove(name).filter(|value| !value.is_null()) {
                Some(value) => {
                    _ = arguments.0.insert(name.clone(), ToolOutput::from(value).to_string())
                }
                None if *required == Some(true) => return invalid(format!("needs `{name}`")),
                None => {}
            }
        }
        if let Some(name) = given.keys().next() {
            return invalid(format!("has no argument `{name}`"));
        }
        let written = (self.write)(arguments).await;
        let written = written.map_err(|why| ErrorData::internal_error(why.to_string(), None))?;
        let messages = written.iter().flat_map(|message| {
            let is_model = message.role() == Role::Assistant;
            let role = move || if is_model { model::Role::Assistant } else { model::Role::User };
            let blocks = message.parts().iter().cloned().filter_map(content::to_block);
            blocks.map(move |block| PromptMessage::new(role(), block))
        });
        let mut result = GetPromptResult::new(messages.collect());
        result.description = self.listed.description.clone();
        Ok(result)
    }
}

impl fmt::Debug for Prompt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Prompt").field(&self.listed.name).finish_non_exhaustive()
    }
}
