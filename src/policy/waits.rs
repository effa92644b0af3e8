//! The schedule that a policy runs: its own, the user's, or none.

use std::{any::Any, fmt, sync::Arc, time::Duration};

use crate::schedule::{Backoff, Schedule, Step, exponential};

/// A schedule that can be shared, and recognised again if it is a built-in one.
pub trait AnySchedule: Schedule + Any + Send + Sync {}

impl<S: Schedule + Any + Send + Sync> AnySchedule for S {}

pub enum Waits {
    None,
    /// Worked out when a call fails, so that one that succeeds pays nothing.
    Derived {
        total: Duration,
    },
    Given(Arc<dyn AnySchedule>),
}

/// The first wait is short, because most faults are. The cap puts an attempt in the last fifth of
/// the total, and notices a recovery within a minute however long the total is.
fn derived(total: Duration) -> Backoff {
    let share = |parts: u32, most_millis: u128| {
        Duration::from_millis((total / parts).as_millis().clamp(1, most_millis) as u64)
    };
    exponential(share(20, 250)).max_delay(share(5, 60_000)).jitter(0.5)
}

impl Schedule for Waits {
    fn delay(&self, step: &Step) -> Option<Duration> {
        match self {
            Self::None => None,
            Self::Derived { total } => derived(*total).delay(step),
            Self::Given(schedule) => schedule.delay(step),
        }
    }
}

impl fmt::Debug for Waits {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::None => f.write_str("NoRetry"),
            Self::Derived { .. } => f.write_str("Derived"),
            Self::Given(schedule) => match (&**schedule as &dyn Any).downcast_ref::<Backoff>() {
                Some(backoff) => backoff.fmt(f),
                None => f.write_str("Custom"),
            },
        }
    }
}
