//! An endpoint's rate limiter and bulkhead, which admit an attempt together or not at all.

use std::pin::Pin;

use tokio::time::Instant;

use crate::base::Refusal;
use crate::guard::{AdmitToBoth, Bulkhead, BulkheadPermit, Guard, RateLimiter};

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
            let (slot, place) = match (&limits.rate, &limits.bulkhead) {
                (Some(rate), Some(bulkhead)) => {
                    let (slot, place) = AdmitToBoth::new(rate, bulkhead, deadline).await?;
                    (Some(slot), Some(place))
                }
                (Some(rate), None) => (Some(Guard::<()>::admit(rate, deadline).await?), None),
                (None, Some(it)) => (None, Some(Guard::<()>::admit(it, deadline).await?)),
                (None, None) => (None, None),
            };
            Ok(Permit { slot, place })
        })
    }
}
