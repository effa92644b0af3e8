use std::time::Duration;

use super::{CircuitBreakerBuilder, atomic_state::AtomicState};
use crate::base::{Span, Stopwatch};

/// The part of a breaker that is read without the lock.
pub(super) struct Context {
    pub(super) atomic: AtomicState,
    pub(super) clock: Stopwatch,
    /// The setting of that name, or `FOREVER` if no call is too slow.
    pub(super) slow_limit: Span,
    pub(super) settings: CircuitBreakerBuilder,
}

impl Context {
    pub(super) fn time_since(&self, earlier: u64) -> Duration {
        Duration::from_nanos(self.clock.read().saturating_sub(earlier))
    }
}
