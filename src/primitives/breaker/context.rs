use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use super::atomic_state::AtomicState;
use crate::base::{Span, Stopwatch};

/// The part of a breaker that is read without the lock.
pub(super) struct Context {
    pub(super) atomic: AtomicState,
    pub(super) clock: Stopwatch,
    pub(super) slow_after: SlowAfter,
    pub(super) name: Arc<str>,
}

impl Context {
    pub(super) fn time_since(&self, earlier: u64) -> Duration {
        Duration::from_nanos(self.clock.read().saturating_sub(earlier))
    }
}

/// The setting of that name, in nanoseconds. Zero is not a valid one, so it stands for none.
#[derive(Default)]
pub(super) struct SlowAfter(AtomicU64);

impl SlowAfter {
    #[inline]
    pub(super) fn get(&self) -> Option<Span> {
        let nanos = self.0.load(Relaxed);
        (nanos != 0).then(|| Span::from_nanos(nanos))
    }

    pub(super) fn set(&self, limit: Option<Duration>) {
        self.0.store(limit.map_or(0, |limit| Span::of(limit).nanos()), Relaxed);
    }
}
