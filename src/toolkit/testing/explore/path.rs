//! The behaviours that the attempts of a run have.

use crate::testing::script::{Call, Role};

/// A branch of the tree of behaviours. A call joins it once a run has started that call, and has
/// its script's first behaviour until then.
#[derive(Clone)]
pub(super) struct Path {
    choices: Vec<(Call, usize)>,
    /// How many attempts of each script get a behaviour.
    depth: usize,
}

impl Path {
    pub(super) fn new(depth: usize) -> Self {
        Self { choices: Vec::new(), depth }
    }

    pub(super) fn depth(&self) -> usize {
        self.depth
    }

    /// The behaviour of each call of `script`.
    pub(super) fn behaviours(&self, script: usize) -> Vec<usize> {
        let mut behaviours = vec![0; self.depth];
        for &(call, behaviour) in self.choices.iter().filter(|(call, _)| call.script == script) {
            behaviours[call.number] = behaviour;
        }
        behaviours
    }

    pub(super) fn extend(&mut self, started: impl Iterator<Item = Call>) {
        for (at, call) in started.enumerate() {
            let is_it = |(known, _): &(Call, usize)| *known == call;
            let is_known =
                self.choices.get(at).is_some_and(is_it) || self.choices.iter().any(is_it);
            if call.number < self.depth && !is_known {
                self.choices.push((call, 0));
            }
        }
    }

    pub(super) fn limit_depth(&mut self, depth: usize) {
        self.depth = self.depth.min(depth);
        self.choices.retain(|(call, _)| call.number < depth);
    }

    /// Moves to the next branch, and gives the call at which it forks off. `None` after the last.
    pub(super) fn advance(&mut self, roles: &[Role]) -> Option<Call> {
        loop {
            let (call, behaviour) = self.choices.pop()?;
            if behaviour + 1 < roles[call.script].behaviours.len() {
                self.choices.push((call, behaviour + 1));
                return Some(call);
            }
        }
    }
}
