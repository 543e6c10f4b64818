//! Which step each move of a state machine led to.

use amphi_core::State;

use crate::{Kind, Step};

/// Turns each transition's `step` from the number of the next step to begin into the index of the
/// step that it led to. Times cannot tell that, since many steps share a millisecond.
pub(crate) fn link(steps: &mut [Step]) {
    for agent in 0..steps.len() {
        let mut transitions = std::mem::take(&mut steps[agent].transitions);
        let is_inside = |&index: &usize| steps[index].depth > steps[agent].depth;
        let inside = (agent + 1..steps.len()).take_while(|_| !transitions.is_empty());
        let mut inside: Vec<_> = inside.take_while(is_inside).collect();
        inside.sort_by_key(|&index| steps[index].number);

        let mut before = agent;
        for moved in &mut transitions {
            let next = inside.partition_point(|&index| steps[index].number < moved.step);
            moved.step = match (moved.to, &inside[next..]) {
                (State::Done | State::Failed | State::Cancelled | State::Interrupted, _) => agent,
                (State::Waiting, &[call, approval, ..]) if asker(steps, approval) == Some(call) => {
                    approval
                }
                _ if let Some(call) = asker(steps, before) => call,
                (_, next) => next.first().copied().unwrap_or(agent),
            };
            before = moved.step;
        }
        steps[agent].transitions = transitions;
    }
}

/// If the step at `index` is an approval, the call that it is for.
fn asker(steps: &[Step], index: usize) -> Option<usize> {
    let approval = Some(&steps[index]).filter(|step| step.kind == Kind::Approval)?;
    let outer = steps[..index].iter().rposition(|step| step.depth < approval.depth)?;
    (steps[outer].kind == Kind::Tool).then_some(outer)
}
