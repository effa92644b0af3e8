//! An endpoint's rate limiter and bulkhead, which admit an attempt together or not at all.

use std::pin::Pin;

use tokio::time::Instant;

use crate::base::Refusal;
use crate::guard::{AdmitToBoth, Bulkhead, BulkheadPermit, Claim, Guard, RateLimiter};

#[derive(Clone, Default)]
pub(crate) struct Limits {
    pub(crate) rate: Option<RateLimiter>,
    pub(crate) bulkhead: Option<Bulkhead>,
}

#[derive(Default)]
pub(crate) struct Permit {
    pub(crate) slot: Option<<RateLimiter as Guard<()>>::Permit>,
    pub(crate) place: Option<BulkheadPermit>,
}

/// A wait for the limits. Dropping it spends nothing.
pub(crate) type Queue = Pin<Box<dyn Future<Output = Result<Permit, Refusal>> + Send + Sync>>;

impl Limits {
    pub(crate) fn try_acquire(&self) -> Option<Permit> {
        // First, because it can be given back.
        let place = self.bulkhead.as_ref().map(Bulkhead::try_acquire).transpose().ok()?;
        self.rate.as_ref().map(RateLimiter::try_acquire).transpose().ok()?;
        Some(Permit { slot: None, place })
    }

    pub(crate) fn queue(&self, deadline: Option<Instant>) -> Queue {
        let limits = self.clone();
        Box::pin(async move {
            let (rate, bulkhead) = (limits.rate.as_slice(), limits.bulkhead.as_ref());
            let (slot, place) = AdmitToBoth::new(rate, bulkhead, &Claim::new(deadline)).await?;
            Ok(Permit { slot: Some(slot), place })
        })
    }
}
