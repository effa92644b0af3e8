//! The schedule that a policy runs: the user's, or one derived from the total.

use std::{any::Any, fmt, sync::Arc, time::Duration};

#[cfg(feature = "serde")]
use crate::schedule::configured::ScheduleConfig;
use crate::{
    base::Span,
    schedule::{Backoff, Internal, Schedule, Spread, Step, exponential},
};

/// A schedule that can be shared, and recognised again if it is a built-in one.
pub(crate) trait AnySchedule: Schedule + Any + Send + Sync {}

impl<S: Schedule + Any + Send + Sync> AnySchedule for S {}

impl dyn AnySchedule {
    pub(crate) fn downcast<S: Any>(&self) -> Option<&S> {
        (self as &dyn Any).downcast_ref()
    }

    /// The schedule's own `retries`, where that can be seen.
    pub(super) fn retries(&self) -> Option<u32> {
        #[cfg(feature = "serde")]
        if let Some(configured) = self.downcast::<ScheduleConfig>() {
            return Some(configured.retries());
        }
        self.downcast::<Backoff>().map(|backoff| backoff.retries)
    }
}

impl fmt::Debug for dyn AnySchedule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        #[cfg(feature = "serde")]
        if let Some(configured) = self.downcast::<ScheduleConfig>() {
            return configured.fmt(f);
        }
        match self.downcast::<Backoff>() {
            Some(backoff) => backoff.fmt(f),
            None => f.debug_struct("Schedule").finish_non_exhaustive(),
        }
    }
}

pub struct Waits {
    retries: u32,
    total: Span,
    given: Option<Arc<dyn AnySchedule>>,
}

impl Waits {
    #[inline]
    pub(super) fn new(retries: u32, total: Span, given: Option<Arc<dyn AnySchedule>>) -> Self {
        Self { retries, total, given }
    }
}

impl Schedule for Waits {
    fn delay(&self, step: &Step) -> Option<Duration> {
        match &self.given {
            _ if step.retry() > self.retries => None,
            Some(schedule) => schedule.delay(step),
            // Worked out here, so that a call that succeeds pays nothing for it.
            None => derived(self.total.duration()).delay(step),
        }
    }

    fn runs_user_code(&self, internal: Internal) -> bool {
        self.given.as_ref().is_some_and(|schedule| schedule.runs_user_code(internal))
    }

    fn is_instant(&self, retry: u64, internal: Internal) -> bool {
        retry <= self.retries.into()
            && self.given.as_ref().is_some_and(|schedule| schedule.is_instant(retry, internal))
    }

    fn spread_of_demand(&self, demand: Duration, step: &Step, internal: Internal) -> Spread {
        match &self.given {
            Some(schedule) => schedule.spread_of_demand(demand, step, internal),
            None => derived(self.total.duration()).spread_of_demand(demand, step, internal),
        }
    }
}

/// The first wait is short, because most faults are. The cap puts an attempt in the last fifth of
/// the total, and notices a recovery within a minute however long the total is.
fn derived(total: Duration) -> Backoff {
    let share = |parts: u32, most_millis: u128| {
        Duration::from_millis((total / parts).as_millis().clamp(1, most_millis) as u64)
    };
    exponential(share(20, 250)).max_delay(share(5, 60_000)).jitter(0.5)
}
