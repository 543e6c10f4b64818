//! The calls that are both contracted and implemented.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;

use amphi_core::hook::Protected;
use amphi_core::{
    Action, Error, ErrorKind, Guard, ProviderTool, Result, RunContext, ToolCall, ToolSet, Verdict,
};
use serde_json::Value;

use crate::record::clip;
use crate::{Book, Contract, Gate, Tier};

/// Lets a call run only if a tool implements it and a contract that passes the gate allows it.
///
/// It holds the book and the gate, so no caller can hand it a grant. It is a [`Guard`] on its own,
/// whose refusals show in the run's events; [`Bounds`](crate::Bounds) adds the ledger.
#[derive(Clone, Debug)]
pub struct ActionSet {
    book: Book,
    gate: Gate,
    /// The contracts that list each name, which is in lower case so that slips can be explained.
    listings: HashMap<String, Vec<usize>>,
    targets: BTreeMap<String, String>,
    _protected: Protected,
}

/// Leave for one call.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Permit {
    /// The name of the contract that gives it.
    pub contract: String,
    /// Whether the call is only proposed, so that a person must approve it first.
    pub needs_approval: bool,
}

impl ActionSet {
    /// The calls that `gate` finds in `book`. Where several contracts allow a tool, the highest
    /// tier counts.
    pub fn new(book: Book, gate: Gate) -> Self {
        let mut listings = HashMap::<_, Vec<_>>::new();
        for (position, contract) in book.contracts().iter().enumerate() {
            for tool in &contract.allows {
                listings.entry(tool.to_ascii_lowercase()).or_default().push(position);
            }
        }
        let _protected = Protected::new(book.path().map(PathBuf::from));
        Self { book, gate, listings, targets: BTreeMap::new(), _protected }
    }

    /// Says that `argument` names what `tool` acts on. Only the contract of exactly that name can
    /// then allow the call, so leave to restart one service is no leave to restart another.
    #[must_use]
    pub fn target(mut self, tool: impl Into<String>, argument: impl Into<String>) -> Self {
        self.targets.insert(tool.into(), argument.into());
        self
    }

    /// Checks that `tools` has each name that is granted, and each [`target`](Self::target).
    ///
    /// # Errors
    /// [`ErrorKind::Config`], with a line for each that it lacks.
    pub fn verify(&self, tools: &ToolSet) -> Result<()> {
        let granted = self.gate.grants(&self.book).into_iter();
        let mut faults: Vec<_> = granted
            .flat_map(|contract| self.book.lacking(contract, tools))
            .map(|missing| missing.to_string())
            .collect();
        for (tool, argument) in &self.targets {
            let schema = tools.get(tool).map(|tool| &tool.spec().input_schema);
            if schema.and_then(|schema| schema["properties"].get(argument)).is_none() {
                faults.push(format!("the target `{argument}` is no argument of a tool `{tool}`"));
            }
        }
        if faults.is_empty() {
            Ok(())
        } else {
            Err(Error::new(ErrorKind::Config, faults.join("\n")))
        }
    }

    /// Judges a call outside any run.
    ///
    /// # Errors
    /// [`ErrorKind::Refused`], with the reason, if it is not implemented or not contracted.
    pub fn permit(&self, tools: &ToolSet, call: &ToolCall) -> Result<Permit> {
        let judge = || {
            let unknown = || format!("no tool is named {:?}", clip(&call.name, 100));
            let tool = tools.get(&call.name).ok_or_else(unknown)?;
            let arguments = call
                .parse_arguments()
                .map_err(|why| format!("the arguments are not JSON: {why}"))?;
            self.judge(&call.name, tool.policy().read_only, &arguments)
        };
        judge().map_err(|why| Error::new(ErrorKind::Refused, why))
    }

    /// Judges a call that the step pipeline has found a tool for.
    pub(crate) fn judge_action(&self, action: &Action) -> Result<Permit, String> {
        self.judge(&action.call.name, action.policy.read_only, &action.arguments)
    }

    fn judge(&self, tool: &str, read_only: bool, arguments: &Value) -> Result<Permit, String> {
        let target = self.targets.get(tool).map(|argument| {
            let unnamed = || format!("`{tool}` must name its contract in `{argument}`");
            arguments[argument].as_str().ok_or_else(unnamed)
        });
        let target = target.transpose()?;
        let listed = self.listings.get(&tool.to_ascii_lowercase()).into_iter().flatten();
        let candidates = listed
            .map(|&position| &self.book.contracts()[position])
            .filter(|contract| target.is_none_or(|target| contract.name == target));

        let (mut best, mut first_objection) = (None::<&Contract>, None);
        for contract in candidates {
            match self.objection(contract, tool, read_only) {
                Some(why) => _ = first_objection.get_or_insert((&contract.name, why)),
                None if best.is_some_and(|best| best.tier >= contract.tier) => {}
                None => best = Some(contract),
            }
        }
        match (best, first_objection, target) {
            (Some(Contract { name, tier, .. }), ..) => Ok(Permit {
                contract: name.clone(),
                needs_approval: !read_only && *tier < Tier::Act,
            }),
            (None, Some((name, why)), _) => {
                Err(format!("the contract `{name}` does not allow `{tool}`: {why}"))
            }
            (None, None, Some(target)) => {
                Err(format!("no contract named {:?} allows `{tool}`", clip(target, 100)))
            }
            (None, None, None) => Err(format!("no contract allows `{tool}`")),
        }
    }

    fn objection(&self, contract: &Contract, tool: &str, read_only: bool) -> Option<String> {
        if !contract.allows.iter().any(|name| name == tool) {
            return Some("it spells the name in another letter case".into());
        }
        let observes = contract.tier == Tier::Observe && !read_only;
        let too_low = || "its tier is observe, and the tool is not read-only".into();
        self.gate.objection(contract).or_else(|| observes.then(too_low))
    }
}

impl Permit {
    pub(crate) fn verdict(&self) -> Verdict {
        if !self.needs_approval {
            return Verdict::Allow;
        }
        Verdict::Ask(format!("the contract `{}` lets the agent only propose this", self.contract))
    }
}

impl Guard for ActionSet {
    async fn admit(&self, _: &RunContext, tool: &ProviderTool) -> Result<Verdict> {
        let permit = self.judge(tool.kind.name(), tool.is_read_only(), &Value::Null);
        Ok(permit.map_or_else(Verdict::Refuse, |permit| permit.verdict()))
    }

    async fn check(&self, _: &RunContext, action: &Action) -> Result<Verdict> {
        Ok(self.judge_action(action).map_or_else(Verdict::Refuse, |permit| permit.verdict()))
    }
}
