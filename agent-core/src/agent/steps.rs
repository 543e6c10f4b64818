//! The deterministic primitives.

use super::calls::{Call, ToolOf, encode};
use super::definition::{Definition, Steps};
use super::examiner::Demands;
use super::failure::FailedStep;
use super::human::{Channel, HasDefaultChannel, ask_person};
use crate::conversation::{Asking, Config, Conversation, OnError, converse};
use crate::steps::{ToolSet, run_calls};
use crate::values::{
    Answer, BoxFuture, Error, ErrorKind, Expected, InferredAnswer, Message, Result, ToolCall,
    ToolChoice, repair, typed,
};

/// What to ask a model: text, one message or a whole chat.
#[derive(Clone, Debug)]
pub struct Prompt(Vec<Message>);

impl<T: Into<Message>> From<T> for Prompt {
    fn from(message: T) -> Self {
        Self(vec![message.into()])
    }
}

impl From<Vec<Message>> for Prompt {
    fn from(chat: Vec<Message>) -> Self {
        Self(chat)
    }
}

// These box their futures because a broken bound on an `async fn` is reported three times.
impl<A: Definition> Steps<A> {
    /// Calls one of the agent's tools, as in `flow.act(add { left: 2, right: 3 })`.
    pub fn act<C: Call<T> + ToolOf<A>, T: Answer>(&mut self, call: C) -> BoxFuture<'_, Result<T>> {
        self.act_with(encode(&call), Demands::default())
    }

    pub(super) fn act_with<T: Answer>(
        &mut self,
        call: Result<ToolCall>,
        demands: Demands,
    ) -> BoxFuture<'_, Result<T>> {
        Box::pin(async move {
            let made = self.make_calls(vec![call?]).await.remove(0);
            self.settle(made, demands).await
        })
    }

    /// Asks the model once, with the agent's system prompt and no tools. A `String` is its text,
    /// and any other type is asked for as JSON and validated.
    pub fn llm<T: InferredAnswer>(
        &mut self,
        prompt: impl Into<Prompt>,
    ) -> BoxFuture<'_, Result<T>> {
        self.llm_with(prompt.into(), Demands::default())
    }

    pub(super) fn llm_with<T: Answer>(
        &mut self,
        Prompt(prompt): Prompt,
        demands: Demands,
    ) -> BoxFuture<'_, Result<T>> {
        // A model was to give this value in the first place.
        let demands = Demands { may_judge: true, ..demands };
        Box::pin(async move {
            let (step, expected) = (self.scope.next_path(), Expected::<T>::new()?);
            let mut conversation = Conversation::nested(&self.setup, repair(prompt.clone())?);
            conversation.use_prompt(None, ToolSet::new());
            (conversation.request.tool_choice, conversation.request.output) =
                (ToolChoice::Auto, expected.format.clone());
            let max_turns = self.setup.config.max_turns.unwrap_or(Config::DEFAULT_MAX_TURNS);
            let answer = match converse(
                self.asking(),
                &mut conversation,
                max_turns,
                None,
                &expected,
            )
            .await
            {
                Ok(answer) => answer,
                Err(error) => {
                    let asked = prompt.iter().map(Message::text).collect::<Vec<_>>().join("\n");
                    let failed = FailedStep { step, call: None, asked, error, demands };
                    return Box::pin(self.recover(failed)).await;
                }
            };
            if let [.., asked, answered] = conversation.messages() {
                self.log(|| {
                    format!(
                        "Asked the model {:?}, which answered {:?}",
                        asked.text(),
                        answered.text()
                    )
                });
            }
            self.succeed();
            Ok(typed(answer))
        })
    }

    fn asking(&self) -> Asking<'_> {
        Asking {
            scope: &self.scope,
            setup: &self.setup,
            model: &self.setup.model,
            on_error: OnError::Raise,
        }
    }

    /// Asks the model which of the agent's tools to call, and runs none of them. It may first search
    /// for deferred tools, and read in the prompt's long results.
    pub async fn select_tools(&mut self, prompt: impl Into<Prompt>) -> Result<Vec<ToolCall>> {
        let mut conversation = Conversation::nested(&self.setup, repair(prompt.into().0)?);
        let most = self.setup.config.max_turns.unwrap_or(Config::DEFAULT_MAX_TURNS);
        for number in 1..=most {
            let turn = Box::pin(self.asking().ask(&mut conversation, None)).await?;
            let turn = turn.expect("only a unit that ignores errors gets no reply");
            turn.response.fault().map_or(Ok(()), Err)?;
            let batch = self.setup.batch(conversation.tools_for(&turn), number, None);
            let mut calls: Vec<_> = turn.response.message.tool_calls().cloned().collect();
            if let Some(ToolCall { name, .. }) =
                calls.iter().find(|call| batch.tools.get(&call.name).is_none())
            {
                return Err(Error::new(
                    ErrorKind::InvalidOutput,
                    format!("the model chose `{name}`, which is not on offer"),
                ));
            }
            if calls.is_empty() || calls.iter().any(|call| !batch.policy(call).internal) {
                calls.retain(|call| !batch.policy(call).internal);
                return Ok(calls);
            }
            conversation.push_reply(turn.response);
            let results = &mut conversation.open_calls;
            Box::pin(run_calls(&self.scope, &batch, (calls, Vec::new()), results, None)).await;
            conversation.settle();
        }
        Err(Error::new(
            ErrorKind::TurnLimit,
            format!("the model had not chosen after {most} turns"),
        ))
    }

    /// Asks a person, through the agent's one `#[human_channel]`, or the terminal if it has none.
    pub fn human(&mut self, prompt: impl Into<String>) -> BoxFuture<'_, Result<String>>
    where
        A: HasDefaultChannel,
    {
        let prompt = prompt.into();
        Box::pin(async move { ask_person(&*self.this, &self.record.scope, None, &prompt).await })
    }

    /// Asks a person through one of several channels. Each `#[human_channel]` method has a constant
    /// of its name in capitals.
    pub async fn human_on(
        &mut self,
        channel: Channel<A>,
        prompt: impl Into<String>,
    ) -> Result<String> {
        ask_person(&*self.this, &self.record.scope, Some(channel.name()), &prompt.into()).await
    }
}
