//! An endpoint's rate limiters and bulkhead, which admit an attempt together or not at all.

use crate::guard::{AdmitToBoth, Bulkhead, BulkheadPermit, Claim, RateLimiter, Slot};

#[derive(Clone, Default)]
pub(crate) struct Limits {
    pub(crate) rates: Vec<RateLimiter>,
    pub(crate) bulkhead: Option<Bulkhead>,
}

pub(crate) type Permit = (Slot, Option<BulkheadPermit>);

impl Limits {
    pub(crate) fn try_acquire(&self, claim: &Claim) -> Option<Permit> {
        let place = || self.bulkhead.as_ref().map(Bulkhead::try_acquire).transpose().ok();
        Slot::take_with(&self.rates, claim.cost(), place)
    }

    /// Dropping the wait spends nothing.
    pub(crate) fn queue(&self, claim: &Claim) -> AdmitToBoth {
        AdmitToBoth::new(&self.rates, self.bulkhead.as_ref(), claim)
    }
}
