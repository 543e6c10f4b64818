//! A question to a person, as a step.

use super::wait::suspend_unless;
use crate::engine::{Scope, Step};
use crate::values::platform::ask_terminal;
use crate::values::{BoxFuture, ErrorKind, Event, Fingerprint, Identity, Need, Result, StepKind};

pub(crate) struct QuestionStep<'a> {
    pub channel: &'a str,
    pub prompt: &'a str,
    /// The channel's work, not yet begun. Without one, the terminal is asked.
    pub answer: Option<BoxFuture<'a, Result<String>>>,
}

impl Step for QuestionStep<'_> {
    type Output = String;

    fn identity(&self) -> Identity {
        let about = format!("{:?}", self.prompt);
        Identity::new(StepKind::Human, self.channel, Fingerprint::of(&self.prompt), &about)
    }

    async fn execute(&mut self, at: &Scope) -> Result<String> {
        let (channel, prompt) = (self.channel, self.prompt);
        let announce = || {
            at.emit(|meta| Event::HumanAsked {
                meta,
                channel: channel.into(),
                prompt: prompt.into(),
            })
        };
        let need = || Need::Answer { channel: channel.into(), prompt: prompt.into() };
        suspend_unless(at, self.answer.is_some(), need, announce).await;
        let _waiting = at.wait_for_person();
        announce();
        at.proceed().await;
        let answer = self.answer.take().unwrap_or_else(|| Box::pin(ask_terminal(prompt.into())));
        answer.await.map_err(|error| error.with_kind(ErrorKind::Human))
    }

    fn report(&mut self, at: &Scope, result: &Result<String>) {
        at.rules.observers.iter().for_each(|observer| observer.asked(self.prompt, result));
        at.emit(|meta| Event::HumanAnswered { meta, result: result.clone() });
    }
}
