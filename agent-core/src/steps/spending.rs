//! Setting money aside for a request, before it is sent.

use crate::engine::{CostBudget, Estimate, Reservation, Scope};
use crate::values::{
    Error, ErrorKind, Model, ProviderToolKind, Request, Result, Usage, nanodollars,
};

/// The length of reply that is reserved for, where a request sets none.
const USUAL_OUTPUT: u32 = 4096;

/// In billionths of a dollar. A limit cannot be kept at a price that is not known.
pub(crate) fn cost_of(model: &Model, usage: &Usage) -> Result<u64> {
    model.cost(usage).map(nanodollars).ok_or_else(|| {
        let name = model.name();
        let why = format!(
            "a limit on cost needs the prices of `{name}` and of its own tools: use `Model::priced`"
        );
        Error::new(ErrorKind::Config, why)
    })
}

/// Each limit on money that is over `at`, and whether it is a run's own.
fn budgets_over(at: &Scope) -> Vec<(CostBudget, bool)> {
    let mut budgets: Vec<(CostBudget, bool)> = Vec::new();
    for (budget, is_runs_own) in at.run.lineage().flat_map(|frame| frame.budget.money()) {
        if !budgets.iter().any(|(known, _)| known.is(budget)) {
            budgets.push((budget.clone(), is_runs_own));
        }
    }
    budgets
}

/// Counts an embedder's work in the run's usage, and against its limits.
pub(super) fn pay_for_embeddings(at: &Scope, usage: Usage) {
    if usage.total() > 0 {
        at.spend_unrecorded(Usage { model_calls: usage.model_calls.max(1), ..usage });
        let shared = budgets_over(at).into_iter().filter(|(_, is_runs_own)| !is_runs_own);
        shared.for_each(|(budget, _)| budget.charge(usage.nanodollars));
    }
}

/// Waits until the request fits every limit on money that is over `at`.
pub(super) async fn reserve(
    at: &Scope,
    model: &Model,
    request: &Request,
) -> Result<Box<Reservation>> {
    let budgets = budgets_over(at);
    let input = Usage::tokens(request.estimated_tokens(), 0);
    let mut whole = Usage { output: request.max_tokens.unwrap_or(USUAL_OUTPUT).into(), ..input };
    for tool in request.tools().iter().filter_map(|spec| spec.provider_tool.as_ref()) {
        whole.web_searches += u64::from(tool.kind == ProviderToolKind::WebSearch);
        whole.code_executions += u64::from(tool.kind == ProviderToolKind::CodeExecution);
    }
    let estimate = Estimate { input: cost_of(model, &input)?, whole: cost_of(model, &whole)? };
    let _turn = at.run.frame.budget.reserving.lock().await;
    Reservation::of(&budgets, estimate).await.map(Box::new)
}
