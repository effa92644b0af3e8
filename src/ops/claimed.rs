use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use crate::guard::{Claim, Cost, Guard, Outcome};

/// A guard that is asked with a call's key or cost.
#[derive(Clone)]
pub struct Claimed<G> {
    pub(crate) guard: G,
    pub(crate) key: Option<Arc<str>>,
    pub(crate) cost: Option<Cost>,
}

impl<G: Guard<E>, E> Guard<E> for Claimed<G> {
    type Permit = G::Permit;
    type Admit = G::Admit;

    fn admit(&self, deadline: Option<Instant>) -> G::Admit {
        self.admit_claim(&Claim::new(deadline))
    }

    /// What was written later, and so is in `claim`, wins.
    fn admit_claim(&self, claim: &Claim) -> G::Admit {
        let mut claim = claim.clone();
        claim.key = claim.key.or_else(|| self.key.clone());
        claim.cost = claim.cost.or_else(|| self.cost.clone());
        self.guard.admit_claim(&claim)
    }

    fn finish(&self, permit: G::Permit, outcome: Outcome<'_, E>) {
        self.cost.iter().for_each(Cost::end_attempt);
        self.guard.finish(permit, outcome);
    }

    fn give_back(&self, permit: G::Permit, outcome: Outcome<'_, E>) {
        self.guard.give_back(permit, outcome);
    }

    fn renew(&self, permit: &mut G::Permit) -> bool {
        self.guard.renew(permit)
    }

    fn pause(&self, key: &str, wait: Duration) {
        self.guard.pause(self.key.as_deref().filter(|_| key.is_empty()).unwrap_or(key), wait);
    }

    fn is_remote(&self) -> bool {
        self.guard.is_remote()
    }
}
