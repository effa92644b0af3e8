//! A first-come, first-served semaphore whose limit can change and whose queue can be bounded.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use std::task::Waker;
use std::time::Duration;

use tokio::time::Instant;

use super::builder::BulkheadBuilder;
use super::queue::{Queue, Standing, Time};
use crate::base::{AtomicU64, Mutex, lock, saturate};
use crate::guard::durations::End;

/// While it is set, permits are given out only under the lock.
const HAS_WAITERS: u64 = 1;
const ONE_PERMIT: u64 = 2;

pub(super) struct Semaphore {
    /// The permits that are out, and `HAS_WAITERS`.
    state: AtomicU64,
    limit: AtomicU64,
    queue: Mutex<Queue>,
}

pub(super) enum Joined {
    Admitted,
    Waiting { ticket: u64 },
    Full,
    TooLate,
}

impl Semaphore {
    pub(super) fn new(limit: u32) -> Self {
        let (state, limit) = (AtomicU64::new(0), AtomicU64::new(limit.into()));
        Self { state, limit, queue: Mutex::new(Queue::new()) }
    }

    pub(super) fn limit(&self) -> u32 {
        saturate(self.limit.load(Acquire))
    }

    pub(super) fn in_use(&self) -> u32 {
        saturate(self.state.load(Acquire) / ONE_PERMIT)
    }

    pub(super) fn waiting(&self) -> u32 {
        saturate(lock(&self.queue).len())
    }

    /// Permits that are out stay out, even if there are now too many. The next release serves those
    /// for whom there is now room.
    pub(super) fn set_limit(&self, limit: u32) {
        self.limit.store(limit.into(), Release);
    }

    #[inline]
    pub(super) fn try_take(&self) -> bool {
        let take = |state| {
            (state & HAS_WAITERS == 0 && state / ONE_PERMIT < self.limit.load(Acquire))
                .then_some(state + ONE_PERMIT)
        };
        self.state.fetch_update(AcqRel, Acquire, take).is_ok()
    }

    #[inline]
    pub(super) fn release(&self) {
        if self.state.fetch_sub(ONE_PERMIT, AcqRel) & HAS_WAITERS != 0 {
            self.serve_waiters();
        }
    }

    pub(super) fn record(&self, took: Duration, end: End, now: Instant) {
        lock(&self.queue).durations.record(took, end, now);
    }

    pub(super) fn join(
        &self,
        waker: &Waker,
        time: Option<Time>,
        settings: &BulkheadBuilder,
    ) -> Joined {
        let waker = waker.clone();
        let mut queue = lock(&self.queue);
        // Set first, so that whoever releases a permit from here on looks at the queue.
        self.state.fetch_or(HAS_WAITERS, AcqRel);
        let joined = if queue.is_empty() && self.has_room() {
            self.state.fetch_add(ONE_PERMIT, AcqRel);
            Joined::Admitted
        } else if queue.len() >= settings.max_queue as usize {
            Joined::Full
        } else if time.is_some_and(|time| !queue.has_time_for(time, self.limit(), settings)) {
            Joined::TooLate
        } else {
            Joined::Waiting { ticket: queue.join(waker, time) }
        };
        self.note_if_empty(&queue);
        joined
    }

    pub(super) fn poll(&self, ticket: u64, waker: &Waker) -> Standing {
        lock(&self.queue).poll(ticket, waker)
    }

    /// Leaves the queue. A permit that the waiter has been given goes to the next.
    pub(super) fn leave(&self, ticket: u64) {
        let mut queue = lock(&self.queue);
        let standing = queue.leave(ticket);
        self.note_if_empty(&queue);
        drop(queue);
        if let Standing::Served = standing {
            self.release();
        }
    }

    #[cold]
    pub(super) fn serve_waiters(&self) {
        loop {
            let mut queue = lock(&self.queue);
            let Some((waker, is_served)) = self.has_room().then(|| queue.pop()).flatten() else {
                return;
            };
            if is_served {
                self.state.fetch_add(ONE_PERMIT, AcqRel);
            }
            self.note_if_empty(&queue);
            drop(queue);
            waker.wake();
        }
    }

    /// With `HAS_WAITERS` set nobody else adds to the count, so looking and adding need not be one step.
    fn has_room(&self) -> bool {
        self.in_use() < self.limit()
    }

    fn note_if_empty(&self, queue: &Queue) {
        if queue.is_empty() {
            self.state.fetch_and(!HAS_WAITERS, AcqRel);
        }
    }
}
