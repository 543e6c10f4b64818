use std::fmt::Debug;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use amphi_core::testing::{Reply, ScriptedModel};
use amphi_core::{Agent, Deltas, Provider, Request, Response, Result, Usage, tool};
use amphi_eval::{Case, Eval, Report, score};

/// Add two integers.
#[tool]
pub fn add(left: i64, right: i64) -> i64 {
    left + right
}

/// Pay an order's price back.
#[tool(approval)]
pub fn refund(order: String) -> String {
    order
}

/// Says its input again, for 10 tokens in and 5 out. It never answers `stall`.
#[derive(Clone, Default)]
pub struct Echo {
    pub delay: Duration,
    asked: Arc<AtomicUsize>,
}

impl Echo {
    pub fn slow(delay: Duration) -> Self {
        Self { delay, ..Self::default() }
    }

    pub fn asked(&self) -> usize {
        self.asked.load(SeqCst)
    }

    pub fn agent(&self) -> Agent {
        Agent::new(self.clone())
    }
}

impl Provider for Echo {
    fn name(&self) -> &str {
        "echo"
    }

    async fn respond(&self, request: &Request, _: &mut Deltas<'_>) -> Result<Response> {
        self.asked.fetch_add(1, SeqCst);
        let text = request.messages.last().unwrap().text();
        if text == "stall" {
            std::future::pending::<()>().await;
        }
        if !self.delay.is_zero() {
            tokio::time::sleep(self.delay).await;
        }
        let mut response = Response::text(text);
        response.usage = Usage::tokens(10, 5);
        Ok(response)
    }
}

/// Cases that expect their own input.
pub fn cases(count: usize) -> Vec<Case> {
    (0..count).map(|n| Case::new(format!("c{n}"), n.to_string()).expect(n.to_string())).collect()
}

/// One trial at a time, so that a script's replies go to the cases in order.
pub fn eval(cases: impl IntoIterator<Item = Case>) -> Eval {
    Eval::new("test", cases).scorer(score::equals()).concurrency(1).progress_bar(false)
}

pub fn scripted<R: Into<Reply>>(replies: impl IntoIterator<Item = R>) -> Agent {
    Agent::new(ScriptedModel::new(replies))
}

/// A report in which each case passes this many of its repeats.
pub async fn passing(passes: &[u32], repeats: u32) -> Report {
    let round = |repeat| {
        passes
            .iter()
            .enumerate()
            .map(move |(n, &passes)| if repeat < passes { n.to_string() } else { "no".into() })
    };
    let agent = scripted((0..repeats).flat_map(round));
    eval(cases(passes.len())).repeats(repeats).run(&agent).await.unwrap()
}

pub fn faults(report: &Report) -> Vec<String> {
    report.trials().map(|trial| trial.faults().collect::<Vec<_>>().join("; ")).collect()
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}

#[track_caller]
pub fn assert_fails<T: Debug>(result: Result<T>, part: &str) {
    assert_has(result.unwrap_err().message(), part);
}
