//! The generic cell rate algorithm (GCRA), with no lock while nobody waits.

use std::mem;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use std::task::Waker;

use super::queue::Queue;
use crate::base::{AtomicU64, Mutex, lock};

/// Set while the theoretical arrival time is the queue's.
const QUEUED: u64 = 1 << 63;

/// In nanoseconds.
#[derive(Clone, Copy)]
pub(crate) struct Spacing {
    pub(super) interval: u64,
    /// How far ahead of the even spacing a burst may run.
    tolerance: u64,
}

impl Spacing {
    pub(crate) fn new(interval: u64, burst: u32) -> Self {
        // A whole burst has to fit in the 292 years that a time can hold.
        let interval = interval.min(QUEUED / 2 / u64::from(burst));
        Self { interval, tolerance: interval * u64::from(burst - 1) }
    }

    /// When the caller who has `ahead` others before it may start.
    #[inline]
    pub(super) fn slot(self, tat: u64, ahead: usize) -> u64 {
        tat.saturating_add(self.interval.saturating_mul(ahead as u64))
            .saturating_sub(self.tolerance)
    }

    /// The theoretical arrival time after a call that starts at `time`.
    #[inline]
    pub(super) fn after_call(self, tat: u64, time: u64) -> u64 {
        tat.max(time).saturating_add(self.interval).min(QUEUED - 1)
    }
}

pub(crate) struct Slots {
    spacing: Spacing,
    /// The theoretical arrival time, or `QUEUED`.
    state: AtomicU64,
    queue: Mutex<Queue>,
}

impl Slots {
    pub(crate) fn new(spacing: Spacing) -> Self {
        Self { spacing, state: AtomicU64::new(0), queue: Mutex::new(Queue::new(spacing)) }
    }

    /// Takes a slot if one has come and nobody is waiting, or else gives the caller's slot.
    #[inline]
    pub(crate) fn take(&self, now: u64) -> Result<(), u64> {
        let take = |tat| {
            (tat & QUEUED == 0 && self.spacing.slot(tat, 0) <= now)
                .then(|| self.spacing.after_call(tat, now))
        };
        match self.state.fetch_update(AcqRel, Acquire, take) {
            Ok(_) => Ok(()),
            Err(tat) if tat & QUEUED == 0 => Err(self.spacing.slot(tat, 0)),
            Err(_) => self.with_queue(|queue| queue.take(now)),
        }
    }

    #[cold]
    pub(crate) fn with_queue<T>(&self, action: impl FnOnce(&mut Queue) -> T) -> T {
        let mut queue = lock(&self.queue);
        let state = self.state.swap(QUEUED, AcqRel);
        if state != QUEUED {
            queue.resume(state);
        }
        let result = action(&mut queue);
        if let Some(tat) = queue.idle_tat() {
            self.state.store(tat, Release);
        }
        let (to_wake, _to_drop) = (mem::take(&mut queue.to_wake), queue.to_drop.take());
        drop(queue);
        to_wake.into_iter().for_each(Waker::wake);
        result
    }
}
