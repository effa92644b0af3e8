//! A first-come, first-served semaphore whose limit can change and whose queue can be bounded.

use std::collections::BTreeMap;
use std::mem;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use std::task::Waker;

use crate::base::{AtomicU64, Mutex, lock, saturate};

/// While it is set, permits are given out only under the lock.
const HAS_WAITERS: u64 = 1;
const ONE_PERMIT: u64 = 2;

pub(crate) struct Semaphore {
    /// The permits that are out, and `HAS_WAITERS`.
    state: AtomicU64,
    limit: AtomicU64,
    queue: Mutex<Queue>,
}

#[derive(Default)]
struct Queue {
    next_ticket: u64,
    /// By ticket. One that has left this map has been given a permit.
    waiters: BTreeMap<u64, Waker>,
}

pub(crate) enum Joined {
    Admitted,
    Waiting { ticket: u64 },
    Full,
}

impl Semaphore {
    pub(crate) fn new(limit: u32) -> Self {
        let (state, limit) = (AtomicU64::new(0), AtomicU64::new(limit.into()));
        Self { state, limit, queue: Mutex::default() }
    }

    pub(crate) fn limit(&self) -> u32 {
        saturate(self.limit.load(Acquire))
    }

    pub(crate) fn in_use(&self) -> u32 {
        saturate(self.state.load(Acquire) / ONE_PERMIT)
    }

    pub(crate) fn waiting(&self) -> u32 {
        saturate(lock(&self.queue).waiters.len())
    }

    /// Permits that are out stay out, even if there are now too many. Call `serve_waiters` after.
    pub(crate) fn set_limit(&self, limit: u32) {
        self.limit.store(limit.into(), Release);
    }

    #[inline]
    pub(crate) fn try_take(&self) -> bool {
        let take = |state| {
            (state & HAS_WAITERS == 0 && state / ONE_PERMIT < self.limit.load(Acquire))
                .then_some(state + ONE_PERMIT)
        };
        self.state.fetch_update(AcqRel, Acquire, take).is_ok()
    }

    #[inline]
    pub(crate) fn release(&self) {
        if self.state.fetch_sub(ONE_PERMIT, AcqRel) & HAS_WAITERS != 0 {
            self.serve_waiters();
        }
    }

    pub(crate) fn join(&self, waker: &Waker, max_queue: u32) -> Joined {
        let waker = waker.clone();
        let mut queue = lock(&self.queue);
        // Set first, so that whoever releases a permit from here on looks at the queue.
        self.state.fetch_or(HAS_WAITERS, AcqRel);
        let joined = if queue.waiters.is_empty() && self.take_locked() {
            Joined::Admitted
        } else if queue.waiters.len() >= max_queue as usize {
            Joined::Full
        } else {
            queue.next_ticket += 1;
            let ticket = queue.next_ticket;
            queue.waiters.insert(ticket, waker);
            Joined::Waiting { ticket }
        };
        self.note_if_empty(&queue);
        joined
    }

    /// Whether the waiter has been given a permit. If not, `waker` is woken when it is.
    pub(crate) fn is_served(&self, ticket: u64, waker: &Waker) -> bool {
        // Dropping a waker can drop a task, and so a waiter. That must be outside the lock.
        let mut waker = waker.clone();
        let mut queue = lock(&self.queue);
        queue.waiters.get_mut(&ticket).map(|known| mem::swap(known, &mut waker)).is_none()
    }

    /// Leaves the queue. A permit that the waiter has been given goes to the next.
    pub(crate) fn leave(&self, ticket: u64) {
        let mut queue = lock(&self.queue);
        let waker = queue.waiters.remove(&ticket);
        self.note_if_empty(&queue);
        drop(queue);
        if waker.is_none() {
            self.release();
        }
    }

    #[cold]
    pub(crate) fn serve_waiters(&self) {
        loop {
            let mut queue = lock(&self.queue);
            if queue.waiters.is_empty() || !self.take_locked() {
                return;
            }
            let first = queue.waiters.pop_first();
            self.note_if_empty(&queue);
            drop(queue);
            first.into_iter().for_each(|(_, waker)| waker.wake());
        }
    }

    /// With `HAS_WAITERS` set nobody else adds to the count, so looking and adding need not be one step.
    fn take_locked(&self) -> bool {
        let has_room = self.in_use() < self.limit();
        if has_room {
            self.state.fetch_add(ONE_PERMIT, AcqRel);
        }
        has_room
    }

    fn note_if_empty(&self, queue: &Queue) {
        if queue.waiters.is_empty() {
            self.state.fetch_and(!HAS_WAITERS, AcqRel);
        }
    }
}
