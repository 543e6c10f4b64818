//! Keeping a recovering model at its task.
//!
//! A small model that has found the value tends to say so in words, which is giving up, to give up
//! beside the very call that finds it, or to copy its own earlier calls until its attempts run out.

use std::sync::Arc;

use serde_json::Value;

use super::definition::{Definition, Round, Steps};
use super::recovery::{RESOLVE, Recovery};
use crate::conversation::{After, Conversation};
use crate::steps::{Lookup, run_calls};
use crate::values::{Message, OutputFormat, Role, ToolCall, ToolChoice, ToolResult, clip, lock};

#[derive(Default)]
pub(super) struct Steering {
    /// Whether the last request asked for the value as a typed answer.
    has_asked: bool,
}

impl Steering {
    /// Ends `on_agent` if the latest round has settled the matter, and else shapes the next request.
    pub async fn after_turn<A: Definition>(
        &mut self,
        recovery: &Arc<Recovery>,
        steps: &mut Steps<A>,
        conversation: &mut Conversation,
    ) -> After {
        let Some(Round { thought, results, .. }) = steps.rounds.last().cloned() else {
            return After::AsUsual;
        };
        let has_asked = std::mem::take(&mut self.has_asked);
        if has_asked {
            (conversation.request.output, conversation.request.tool_choice) = Default::default();
        }
        if has_asked && results.is_none() {
            let call = ToolCall {
                arguments: thought.text().into(),
                ..ToolCall::new(RESOLVE, Value::Null)
            };
            let (at, batch) = (
                recovery.listening(&steps.scope),
                steps.setup.batch(recovery.tools.clone(), 0, None),
            );
            let mut result = [None];
            run_calls(&at, &batch, (vec![call], Vec::new()), &mut result, None).await;
            if let [Some(Err(error))] = result {
                conversation.instruct(format!("Error: {error}"));
            }
        }
        let is_reader =
            |name: &str| steps.tools().get(name).is_some_and(|it| it.policy().read_only);
        let is_finding = |it: &ToolResult| !it.is_error && is_reader(&it.name);
        let has_found = results.iter().flat_map(Message::tool_results).any(is_finding);
        let gave_up_unread = has_found && recovery.revoke_giving_up();
        recovery.end_if_decided(&mut steps.scope).await;

        let request = &mut conversation.request;
        if results.is_none() && !has_asked {
            return After::AsUsual;
        }
        if request.output.is_some() || request.tool_choice != ToolChoice::Auto {
            return After::AskAgain;
        }
        request.tool_choice = ToolChoice::Required;
        let mut lookups = lock(&recovery.examiner.lookups).clone();
        lookups.sort_by(|a, b| a.step.cmp(&b.step));
        let findings = findings(&lookups, steps.setup.config.max_result_bytes);
        if !findings.is_empty()
            && (gave_up_unread || only_repeats(&thought, &lookups))
            && let Ok(format) = OutputFormat::new("result", recovery.examiner.holder.clone())
        {
            (request.output, request.tool_choice) = (Some(format), ToolChoice::None);
            let asked = conversation.messages().iter().filter(|it| it.role() == Role::User);
            let asked: String = asked.map(|message| format!("{}\n\n", message.text())).collect();
            conversation.replace_with_summary(conversation.unsummarised().len(), asked + &findings);
            self.has_asked = true;
        }
        After::AskAgain
    }
}

/// Whether `reply` has calls, and each gave just what it had given before.
fn only_repeats(reply: &Message, lookups: &[Lookup]) -> bool {
    let is_repeat = |call: &ToolCall| {
        let is_same =
            |it: &&Lookup| it.call.name == call.name && it.call.arguments == call.arguments;
        let mut same = lookups.iter().rev().filter(is_same);
        same.next().zip(same.next()).is_some_and(|(now, before)| now.text == before.text)
    };
    reply.tool_calls().next().is_some() && reply.tool_calls().all(is_repeat)
}

fn findings(lookups: &[Lookup], most_bytes: usize) -> String {
    let finding = |Lookup { call, text, .. }: &Lookup| {
        format!("`{}` with {} gave:\n{}\n", call.name, call.arguments, clip(text, most_bytes))
    };
    lookups.iter().filter(|it| !it.is_error).map(finding).collect()
}
