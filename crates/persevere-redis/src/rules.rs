//! A limiter's settings in the form that its arithmetic takes, and its refusals.

use std::time::Duration;

use persevere::Refusal;
use persevere::guard::Quota;

use crate::time::{FOREVER, Nanos, duration, nanos};

pub(crate) struct Rules {
    pub(crate) quota: Quota,
    /// The time between two slots.
    pub(crate) interval: Nanos,
    /// Made once, so that refusing is cheap just when there is most of it.
    no_slot: Refusal,
    past_deadline: Refusal,
}

/// The latest start that a caller accepts, for each of its two reasons.
#[derive(Clone, Copy)]
pub(crate) struct Patience {
    pub(crate) by_max_wait: Nanos,
    pub(crate) by_deadline: Nanos,
}

impl Patience {
    /// A caller that need not wait is never too late.
    pub(crate) fn left(self, now: Nanos) -> Nanos {
        (self.by_max_wait.min(self.by_deadline) - now).max(0)
    }
}

impl Rules {
    pub(crate) fn new(name: &str, quota: Quota) -> Self {
        let Quota { calls, period, burst, .. } = quota;
        let refusal = |why| {
            Refusal::new(
                format!("rate limiter '{name}'"),
                format!("{why}, at {calls} in {period:?}"),
            )
        };
        Self {
            interval: nanos(period / calls).clamp(1, FOREVER / Nanos::from(burst)),
            no_slot: match quota.max_wait.filter(|wait| !wait.is_zero()) {
                Some(wait) => refusal(format!("no slot is free within {wait:?}")),
                None => refusal("no slot is free".into()),
            },
            past_deadline: refusal("no slot is free in time for the deadline".into())
                .because_of_deadline(),
            quota,
        }
    }

    /// What is charged for `cost`, if that can ever fit.
    pub(crate) fn charge_for(&self, cost: u32) -> Result<u32, Refusal> {
        let Quota { calls, burst, is_per_call, .. } = self.quota;
        match if burst > 1 { ("burst", burst) } else { ("quota", calls) } {
            _ if is_per_call => Ok(1),
            (what, most) if cost > most => Err(self
                .refusal(&format!("a cost of {cost} can never fit its {what} of {most}"))
                .with_retry_after(Duration::MAX)),
            _ => Ok(cost),
        }
    }

    pub(crate) fn check(&self, slot: Nanos, patience: Patience, now: Nanos) -> Result<(), Refusal> {
        if slot - now > patience.left(now) {
            Err(self.too_late(slot, patience, now))
        } else {
            Ok(())
        }
    }

    pub(crate) fn too_late(&self, slot: Nanos, patience: Patience, now: Nanos) -> Refusal {
        let why = if slot > patience.by_max_wait { &self.no_slot } else { &self.past_deadline };
        why.clone().with_retry_after(duration(slot - now))
    }

    pub(crate) fn refusal(&self, reason: &str) -> Refusal {
        Refusal::new(self.no_slot.guard(), reason)
    }
}
