//! A rate limiter's slots, which need no lock while nobody waits.

use std::mem;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use std::task::Waker;

use super::queue::Queue;
use super::spacing::{END_OF_TIME, Spacing};
use crate::base::{AtomicU64, Mutex, lock};

/// The state while the queue has the `tat`.
const QUEUED: u64 = END_OF_TIME;

pub(super) struct Slots {
    spacing: Spacing,
    /// The `tat`, or `QUEUED`.
    state: AtomicU64,
    queue: Mutex<Queue>,
}

impl Slots {
    pub(super) fn new(spacing: Spacing) -> Self {
        Self { spacing, state: AtomicU64::new(0), queue: Mutex::new(Queue::new(spacing)) }
    }

    /// Whether nobody waits and a slot has come.
    #[inline]
    pub(super) fn is_free(&self, now: u64) -> bool {
        self.admits(self.state.load(Acquire), now)
    }

    /// Takes a slot for a newcomer, or else says when that comes.
    #[inline]
    pub(super) fn take(&self, now: u64) -> Result<(), u64> {
        let take = |tat| self.admits(tat, now).then(|| self.spacing.after_call(tat, now));
        match self.state.fetch_update(AcqRel, Acquire, take) {
            Ok(_) => Ok(()),
            Err(QUEUED) => self.with_queue(now, |queue| queue.take(now)),
            Err(tat) => Err(self.spacing.slot(tat, 0)),
        }
    }

    #[inline]
    fn admits(&self, state: u64, now: u64) -> bool {
        state != QUEUED && self.spacing.slot(state, 0) <= now
    }

    #[cold]
    pub(super) fn with_queue<T>(&self, now: u64, action: impl FnOnce(&mut Queue) -> T) -> T {
        let mut queue = lock(&self.queue);
        let state = self.state.swap(QUEUED, AcqRel);
        if state != QUEUED {
            queue.resume(state);
        }
        let result = action(&mut queue);
        if let Some(tat) = queue.idle_tat(now) {
            self.state.store(tat, Release);
        }
        let (to_wake, _to_drop) = (mem::take(&mut queue.to_wake), queue.to_drop.take());
        drop(queue);
        to_wake.into_iter().for_each(Waker::wake);
        result
    }
}
