//! Counting calls over a sliding period in fixed memory, for the guards.

use std::sync::OnceLock;
use std::time::Duration;

use tokio::time::Instant;

use crate::base::time::Span;

/// Nanoseconds since its first reading, so that building a guard reads no clock.
#[derive(Clone, Debug, Default)]
pub(crate) struct Stopwatch {
    origin: OnceLock<Instant>,
}

impl Stopwatch {
    #[inline]
    pub(crate) fn read(&self) -> u64 {
        self.reading_at(Instant::now())
    }

    #[inline]
    pub(crate) fn reading_at(&self, now: Instant) -> u64 {
        Span::between(*self.origin.get_or_init(|| now), now).nanos()
    }

    /// `None` before the first reading, or beyond what an `Instant` can hold.
    pub(crate) fn instant_of(&self, reading: u64) -> Option<Instant> {
        self.origin.get()?.checked_add(Duration::from_nanos(reading))
    }
}

/// What a [`Window`] counts.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Counts {
    pub(crate) calls: u64,
    /// A budget counts the failures that it allowed to be retried.
    pub(crate) failures: u64,
}

const BUCKETS: usize = 20;

/// Totals over a period. A count is kept for more than 95% of the period, and never for longer than it.
#[derive(Debug)]
pub(crate) struct Window {
    period: u64,
    buckets: [Counts; BUCKETS],
    total: Counts,
    /// The newest bucket's number, counted from time zero.
    newest: u128,
    /// When the newest bucket ends, kept so that most calls divide nothing.
    newest_ends: u64,
    newest_slot: usize,
}

impl Window {
    /// A zero `period` holds only the present instant.
    pub(crate) fn new(period: Duration) -> Self {
        Self {
            period: Span::of(period).nanos().max(1),
            buckets: [Counts::default(); BUCKETS],
            total: Counts::default(),
            newest: 0,
            newest_ends: 0,
            newest_slot: 0,
        }
    }

    /// If `period` is another, what has been counted is kept as if it had happened `now`.
    pub(crate) fn set_period(&mut self, period: Duration, now: u64) {
        let mut next = Self::new(period);
        if next.period != self.period {
            next.slide_to(now);
            next.add(self.total);
            *self = next;
        }
    }

    /// Forgets what is too old at `now`.
    pub(crate) fn slide_to(&mut self, now: u64) {
        if now < self.newest_ends {
            return;
        }
        let (period, buckets) = (u128::from(self.period), BUCKETS as u128);
        let newest = u128::from(now) * buckets / period;
        for _ in 0..(newest - self.newest).min(buckets) {
            self.newest_slot = (self.newest_slot + 1) % BUCKETS;
            let expired = std::mem::take(&mut self.buckets[self.newest_slot]);
            self.total.calls -= expired.calls;
            self.total.failures -= expired.failures;
        }
        self.newest = newest;
        self.newest_ends =
            u64::try_from(((newest + 1) * period).div_ceil(buckets)).unwrap_or(u64::MAX);
    }

    /// Counts at the time the window last slid to.
    pub(crate) fn add(&mut self, counts: Counts) {
        for sum in [&mut self.buckets[self.newest_slot], &mut self.total] {
            sum.calls += counts.calls;
            sum.failures += counts.failures;
        }
    }

    /// Takes back the newest failure that is still counted.
    pub(crate) fn remove_failure(&mut self) {
        let mut slots = (0..BUCKETS).map(|age| (self.newest_slot + BUCKETS - age) % BUCKETS);
        if let Some(slot) = slots.find(|&slot| self.buckets[slot].failures > 0) {
            self.buckets[slot].failures -= 1;
            self.total.failures -= 1;
        }
    }

    /// The first time at which sliding would change anything.
    pub(crate) fn next_slide(&self) -> u64 {
        self.newest_ends
    }

    pub(crate) fn total(&self) -> Counts {
        self.total
    }
}

/// Narrows a count for the public API, where the largest value stands for "at least this many".
pub(crate) fn saturate(count: impl TryInto<u32>) -> u32 {
    count.try_into().unwrap_or(u32::MAX)
}
