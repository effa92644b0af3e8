//! A call's key and cost, and the limits that its key has chosen.

use super::Shared;
use crate::guard::{Bulkhead, Claim, Cost, RateLimiter};

/// Kept only by a call that has a cost, or a key that some guard looks at.
pub(super) struct Choice {
    claim: Claim,
    /// Whether the key is a `limit_key`, which the call's own does not replace.
    is_fixed: bool,
    /// If the policy has limiters by key: the key's, and then any that all keys share.
    limiters: Vec<RateLimiter>,
    bulkhead: Option<Bulkhead>,
}

impl Choice {
    /// `asked` has what the call has set for its limits, and `key` is `None` if a hook chooses it.
    pub(super) fn new(shared: &Shared, asked: Option<Claim>, key: Option<&str>) -> Option<Self> {
        let has_use = shared.has_limits_by_key() || (!shared.guards.is_empty() && key != Some(""));
        let claim = asked.or_else(|| has_use.then(|| Claim::new(None)))?;
        let is_fixed = claim.key.is_some();
        let mut choice = Self { claim, is_fixed, limiters: Vec::new(), bulkhead: None };
        match key {
            _ if is_fixed => choice.look_up(shared),
            Some(key) => choice.choose(shared, key),
            None => {}
        }
        Some(choice)
    }

    pub(super) fn cost(&self) -> Option<Cost> {
        self.claim.cost.clone()
    }

    fn choose(&mut self, shared: &Shared, key: &str) {
        if !self.is_fixed {
            self.claim.key = Some(key.into());
            self.look_up(shared);
        }
    }

    fn look_up(&mut self, shared: &Shared) {
        let key = self.claim.key();
        if !shared.rate_limiters_by_key.is_empty() {
            let of_key = shared.rate_limiters_by_key.iter().map(|limiters| limiters.get(key));
            self.limiters.clear();
            self.limiters.extend(of_key.chain(shared.rate_limiters.iter().cloned()));
        }
        self.bulkhead = shared.bulkheads.as_ref().map(|bulkheads| bulkheads.get(key));
    }
}

/// The call's [`Choice`], if it has one, for the length of a poll.
pub(super) struct Share<'a>(pub(super) Option<&'a mut Choice>);

impl Share<'_> {
    /// What is `asked`, with the call's key and cost.
    pub(super) fn claim(&self, asked: &Claim) -> Claim {
        let &Claim { deadline, start_by, may_wait, is_returning, .. } = asked;
        match &self.0 {
            Some(choice) => {
                Claim { deadline, start_by, may_wait, is_returning, ..choice.claim.clone() }
            }
            None => Claim { start_by, may_wait, is_returning, ..Claim::new(deadline) },
        }
    }

    pub(super) fn key(&self) -> &str {
        self.0.as_ref().map_or("", |choice| choice.claim.key())
    }

    pub(super) fn limiters<'s>(&'s self, shared: &'s Shared) -> &'s [RateLimiter] {
        let chosen = self.0.as_ref().map(|choice| &choice.limiters[..]);
        chosen.filter(|chosen| !chosen.is_empty()).unwrap_or(&shared.rate_limiters)
    }

    pub(super) fn bulkhead(&self) -> Option<&Bulkhead> {
        self.0.as_ref()?.bulkhead.as_ref()
    }

    /// Takes the key that a hook has given for the next attempt.
    pub(super) fn choose(&mut self, shared: &Shared, key: &str) {
        if let Some(choice) = &mut self.0 {
            choice.choose(shared, key);
        }
    }

    #[inline]
    pub(super) fn end_attempt(&self) {
        if let Some(cost) = self.0.as_ref().and_then(|choice| choice.claim.cost.as_ref()) {
            cost.end_attempt();
        }
    }
}
