//! The arithmetic of the generic cell rate algorithm (GCRA). Times are nanoseconds.
//!
//! Its whole state is one time, the theoretical arrival time or `tat`: when the next call would
//! start if there were no burst. A call takes one slot for each unit of its cost.

use crate::base::Span;

/// Every `tat` is below this, which is 292 years.
pub(super) const END_OF_TIME: u64 = 1 << 63;

/// How far timers and a busy runtime can usually put a queue behind its slots.
pub(super) const SLACK: u64 = 25 * Span::TIMER_TICK.nanos();

#[derive(Clone, Copy)]
pub(super) struct Spacing {
    pub(super) interval: u64,
    /// How far ahead of the even spacing a burst may run.
    pub(super) tolerance: u64,
}

impl Spacing {
    pub(super) fn new(interval: u64, burst: u32) -> Self {
        // A whole burst has to fit before the end of time.
        let interval = interval.min(END_OF_TIME / 2 / u64::from(burst));
        Self { interval, tolerance: interval * u64::from(burst - 1) }
    }

    #[inline]
    pub(super) fn time_for(self, slots: u64) -> u64 {
        self.interval.saturating_mul(slots)
    }

    /// When a call may start, if the costs `ahead` of it go first. One that costs more than the
    /// burst starts when the whole burst is there, and those behind it wait for the rest.
    #[inline]
    pub(super) fn slot(self, tat: u64, ahead: u64, cost: u32) -> u64 {
        tat.saturating_add(self.time_for(ahead)).saturating_sub(self.lead(cost))
    }

    /// How long before the `tat` a call may start.
    #[inline]
    pub(super) fn lead(self, cost: u32) -> u64 {
        self.tolerance.saturating_sub(self.time_for(cost.saturating_sub(1).into()))
    }

    /// The `tat` after a call that counts as starting at `time`.
    #[inline]
    pub(super) fn after_call(self, tat: u64, time: u64, cost: u32) -> u64 {
        later(tat.max(time), self.time_for(cost.into()))
    }

    /// When a call from a queue counts as starting.
    ///
    /// A queue makes up for `SLACK`, or it could never keep a rate above that of its timers. If it
    /// is further behind, it begins again with as many slots as fit in that time.
    pub(super) fn start_in_queue(self, tat: u64, now: u64) -> u64 {
        if now.saturating_sub(tat) <= SLACK {
            tat
        } else {
            now - SLACK.saturating_sub(self.interval)
        }
    }
}

/// A sum that can be a `tat`.
#[inline]
pub(super) fn later(time: u64, by: u64) -> u64 {
    time.saturating_add(by).min(END_OF_TIME - 1)
}
