//! Telling a model that it gets nowhere, and stopping it if that does not help.

use std::collections::BTreeMap;

use super::state::Conversation;
use crate::values::{Error, ErrorKind, Message, Result, ToolOutput, clip};

/// How many turns in a row may be asked for again, after an empty reply or an unreadable call.
const MOST_LOST_TURNS: u32 = 2;
/// From which failure of one call the model is told that it repeats itself, and at which it is stopped.
const TOLD_AT: u32 = 3;
const STOPPED_AT: u32 = 5;

#[derive(Default)]
pub(super) struct Slips {
    lost_turns: u32,
    /// The calls since one first failed, by their digest, and in how many turns each has failed.
    failures: BTreeMap<u64, u32>,
}

impl Slips {
    /// Readies another try after a turn that gave nothing, or gives `error` back if none is left.
    pub fn lose_turn(
        &mut self,
        error: Error,
        has_next_turn: bool,
        conversation: &mut Conversation,
    ) -> Result<()> {
        self.lost_turns += 1;
        if self.lost_turns > MOST_LOST_TURNS || !has_next_turn {
            return Err(error);
        }
        // Most empty replies are chance, and the same request leaves no trace in the history.
        if error.kind() == ErrorKind::MalformedCall || self.lost_turns > 1 {
            conversation.instruct(format!("Error: {error}. Nothing was run. Try again."));
        }
        Ok(())
    }

    /// Looks at the results of `reply`'s calls, and adds a warning to each that keeps failing.
    /// Gives the error to stop with, if one has failed too often.
    pub fn review(
        &mut self,
        reply: &Message,
        results: &mut [Option<Result<ToolOutput>>],
    ) -> Option<Error> {
        if !reply.is_blank() {
            self.lost_turns = 0;
        }
        if self.failures.is_empty() && results.iter().flatten().all(Result::is_ok) {
            return None;
        }
        let (before, mut has_progressed, mut stop) = (self.failures.clone(), false, None);
        for (call, result) in reply.tool_calls().zip(results.iter_mut().flatten()) {
            let digest = call.digest();
            let count =
                result.as_ref().map_or_else(|_| before.get(&digest).unwrap_or(&0) + 1, |_| 0);
            self.failures.insert(digest, count);
            has_progressed |= count == 0 && before.get(&digest) != Some(&0);
            if let (Err(error), TOLD_AT..) = (result, count) {
                let what = format!(
                    "the same call of `{}` has failed {count} times",
                    clip(&call.name, 100)
                );
                if count >= STOPPED_AT {
                    stop = Some(Error::new(ErrorKind::RepeatedCall, format!("{what}: {error}")));
                }
                *error = error.clone().with_context(format_args!(
                    "{what}. Do not repeat it: change it, take another way, or say what went wrong. The error"
                ));
            }
        }
        // Something new has worked, such as an edit before a test, so a failure may not last.
        if has_progressed {
            self.failures.retain(|_, count| *count == 0);
            return None;
        }
        stop
    }
}
