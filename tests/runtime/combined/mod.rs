//! Guardrails, validators, handoffs and waits, in combination with each other and with stores.

mod handing_off;
mod screening;
mod validating;
mod waiting;

use std::time::Duration;

use amphi::run::PartialAnswer;
use amphi::store::{RunFilter, Store};
use amphi::{
    Compaction, Definition, Delta, Deltas, Extension, MemoryJournal, MemoryStore, Pieces, Provider,
    Request, Response, Role, RunContext, Screening, SessionStore, Usage,
};
use tokio::time::sleep;

use crate::common::*;

fn judge(text: &str) -> Result<Screening> {
    Ok(match text {
        _ if text.contains("POISON") => Screening::Block("not that".into()),
        _ if text.contains("SECRET") => Screening::Rewrite(text.replace("SECRET", "***")),
        _ => Screening::Pass,
    })
}

fn on_input<A: Definition>(agent: Agent<A>) -> Agent<A> {
    agent.input_guardrail(async |_, message| judge(&message.text()))
}

fn on_output<A: Definition>(agent: Agent<A>) -> Agent<A> {
    agent.output_guardrail(async |_, text| judge(text))
}

fn by_sentence<A: Definition>(agent: Agent<A>) -> Agent<A> {
    agent.streaming_guardrail(Pieces::Sentences, async |_, text| judge(text))
}

#[track_caller]
fn assert_clean(place: &str, it: impl std::fmt::Debug) {
    let all = format!("{it:?}");
    for word in ["POISON", "SECRET"] {
        if let Some(at) = all.find(word) {
            let from = all.floor_char_boundary(at.saturating_sub(200));
            panic!("{place} has {word}: ..{}", &all[from..at + 6]);
        }
    }
}

fn streamed(events: &[Event]) -> String {
    let text = |it: &Event| {
        if let Event::TextDelta { text, .. } = it { text.to_string() } else { String::new() }
    };
    events.iter().map(text).collect()
}

fn transfer(to: &str) -> Reply {
    Reply::call(format!("transfer_to_{to}"), json!({}))
}

fn member(model: &ScriptedModel, name: &str) -> Agent {
    Agent::new(model.clone()).name(name).system(name.to_owned())
}

fn asked(model: &ScriptedModel) -> Vec<String> {
    model.requests().iter().map(|it| it.instructions().to_owned()).collect()
}

#[derive(Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
struct Offer {
    cents: u32,
}

#[derive(Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
struct Note {
    text: String,
}

fn offer(cents: u32) -> Reply {
    json!({ "cents": cents }).to_string().into()
}

fn strict<A: Definition>(agent: Agent<A>) -> Agent<A> {
    agent.validator(async |_, offer: &Offer| {
        Ok(if offer.cents <= 50 { Decision::approve() } else { Decision::deny("the most is 50") })
    })
}

/// Answer.
#[tool(ends_run)]
fn finish(text: String) -> String {
    text.to_uppercase()
}

fn slowly(agent: Agent) -> Agent {
    agent.input_guardrail(async |_, _| {
        sleep(Duration::from_millis(100)).await;
        Ok(Screening::Pass)
    })
}

/// Pay money back.
#[tool(approval)]
async fn refund(cx: &ToolContext) {
    Trail::of(cx).push("refunded");
}
