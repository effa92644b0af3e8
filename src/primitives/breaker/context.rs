use std::time::Duration;

use super::{CircuitBreakerBuilder, atomic_state::AtomicState};
use crate::base::Stopwatch;

/// The part of a breaker that is read without the lock.
pub(super) struct Context {
    pub(super) atomic: AtomicState,
    pub(super) clock: Stopwatch,
    pub(super) settings: CircuitBreakerBuilder,
}

impl Context {
    pub(super) fn time_since(&self, earlier: u64) -> Duration {
        Duration::from_nanos(self.clock.read().saturating_sub(earlier))
    }
}
