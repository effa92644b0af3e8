//! What the clones of a rate limiter share. It needs no lock while nobody waits and there is no log.

use std::mem;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::task::Waker;
use std::time::Duration;

use tokio::time::Instant;

use super::ledger::{Ledger, Receipt};
use super::queue::Queue;
use super::rules::Rules;
use super::spacing::{END_OF_TIME, Spacing};
use crate::base::{AtomicU64, Mutex, Refusal, Stopwatch, lock};
use crate::guard::durations::End;
use crate::guard::live::Live;

/// The state while the queue has the `tat`.
const QUEUED: u64 = END_OF_TIME;

/// In this order, what an admission reads lies next to the `Arc`'s count.
#[repr(C)]
pub(super) struct Shared {
    /// The `tat`, or `QUEUED`.
    state: AtomicU64,
    /// The rules' spacing. It changes only while the state is `QUEUED`.
    interval: AtomicU64,
    tolerance: AtomicU64,
    pub(super) clock: Stopwatch,
    /// Whether a registry has been asked for it more than once.
    pub(super) is_regular: AtomicBool,
    /// Made on first use, so that a registry's many limiters stay small.
    queue: Mutex<Option<Box<Queue>>>,
    born: u64,
    pub(super) rules: Live<Rules>,
}

impl Shared {
    pub(super) fn new(rules: Arc<Rules>, clock: Stopwatch, born: u64) -> Self {
        Self {
            state: AtomicU64::new(if rules.needs_log(false) { QUEUED } else { 0 }),
            interval: AtomicU64::new(rules.spacing.interval),
            tolerance: AtomicU64::new(rules.spacing.tolerance),
            clock,
            is_regular: AtomicBool::new(false),
            born,
            rules: Live::new(rules),
            queue: Mutex::new(None),
        }
    }

    /// What is charged for `cost`, if that can ever fit.
    #[inline]
    pub(super) fn charge_for(&self, cost: u32) -> Result<u32, Refusal> {
        if cost == 1 { Ok(1) } else { self.rules.read(|rules| rules.charge_for(cost)) }
    }

    /// When the slots of a newcomer come.
    #[inline]
    pub(super) fn next_slot(&self, cost: u32, now: u64) -> u64 {
        let tat = self.state.load(Acquire);
        match self.spacing_for(tat, cost) {
            Some(spacing) => spacing.slot(tat, 0, cost),
            None => self.with_queue(now, |queue| queue.next_slot(cost, now)),
        }
    }

    /// Takes the slots of a newcomer, or else says when they come.
    #[inline]
    pub(super) fn take(&self, cost: u32, now: u64) -> Result<Receipt, u64> {
        let mut tat = self.state.load(Acquire);
        while let Some(spacing) = self.spacing_for(tat, cost) {
            let slot = spacing.slot(tat, 0, cost);
            if slot > now {
                return Err(slot);
            }
            let paid_until = spacing.after_call(tat, now, cost);
            match self.state.compare_exchange(tat, paid_until, AcqRel, Acquire) {
                Ok(_) => return Ok(Receipt { at: now, paid_until, cost, has_waited: false }),
                Err(changed) => tat = changed,
            }
        }
        self.take_under_lock(cost, now)
    }

    /// This is every call's way if there is a log, so it leaves the queue alone while nobody waits.
    #[inline(never)]
    fn take_under_lock(&self, cost: u32, now: u64) -> Result<Receipt, u64> {
        if let Some(queue) = &mut *lock(&self.queue)
            && queue.ledger.has_log()
            && queue.is_idle(now)
        {
            // The usual cost has a copy of its own, with no multiplications.
            return if cost == 1 {
                queue.ledger.take(1, now)
            } else {
                queue.ledger.take(cost, now)
            };
        }
        self.with_queue(now, |queue| queue.take(cost, now))
    }

    /// `None` if it takes the lock to decide. A first cost above 1 may have to start the log.
    #[inline]
    fn spacing_for(&self, state: u64, cost: u32) -> Option<Spacing> {
        let (interval, tolerance) = (self.interval.load(Relaxed), self.tolerance.load(Relaxed));
        (state != QUEUED && (cost <= 1 || tolerance > 0)).then_some(Spacing { interval, tolerance })
    }

    pub(super) fn settle(&self, receipt: Receipt, actual: u32) {
        let now = self.clock.read();
        self.with_queue(now, |queue| queue.settle(receipt, actual, now));
    }

    pub(super) fn renew(&self, receipt: &mut Receipt) -> bool {
        let now = self.clock.read();
        self.with_queue(now, |queue| queue.ledger.renew(receipt, now))
    }

    pub(super) fn set_rules(&self, rules: Arc<Rules>) {
        if self.rules.read(|old| old.settings == rules.settings) {
            return;
        }
        let now = self.clock.read();
        self.with_queue(now, |queue| {
            self.interval.store(rules.spacing.interval, Relaxed);
            self.tolerance.store(rules.spacing.tolerance, Relaxed);
            self.rules.set(rules.clone());
            queue.load.durations.usual_gap = rules.settings.interval();
            queue.ledger.set_rules(rules, now);
            queue.wake_all();
        });
    }

    /// The `tat`: the later it is, the more of the quota is spent.
    pub(super) fn spent_until(&self) -> u64 {
        match self.state.load(Acquire) {
            QUEUED => lock(&self.queue).as_ref().map_or(0, |queue| queue.ledger.tat),
            tat => tat,
        }
    }

    pub(super) fn record(&self, started: u64, end: End) {
        let now = Instant::now();
        let took = wait(started, self.clock.reading_at(now));
        if let Some(queue) = &mut *lock(&self.queue) {
            queue.load.durations.record(took, end, now);
        }
    }

    #[inline(never)]
    pub(super) fn with_queue<T>(&self, now: u64, action: impl FnOnce(&mut Queue) -> T) -> T {
        let mut locked = lock(&self.queue);
        let queue = locked.get_or_insert_with(|| self.new_queue());
        // Only the holder of the lock ends that state.
        if self.state.load(Relaxed) != QUEUED {
            queue.resume(self.state.swap(QUEUED, AcqRel));
        }
        let result = action(queue);
        if let Some(tat) = queue.idle_tat(now) {
            self.state.store(tat, Release);
        }
        let (to_wake, _to_drop) = (mem::take(&mut queue.to_wake), queue.to_drop.take());
        drop(locked);
        to_wake.into_iter().for_each(Waker::wake);
        result
    }

    #[cold]
    fn new_queue(&self) -> Box<Queue> {
        Box::new(Queue::new(Ledger::new(self.rules.get(), self.born)))
    }
}

pub(super) fn wait(now: u64, slot: u64) -> Duration {
    Duration::from_nanos(slot.saturating_sub(now))
}
