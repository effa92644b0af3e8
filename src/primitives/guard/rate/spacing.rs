//! The arithmetic of the generic cell rate algorithm (GCRA). Times are nanoseconds.
//!
//! Its whole state is one time, the theoretical arrival time or `tat`: when the next call would
//! start if there were no burst.

use crate::base::Span;

/// Every `tat` is below this, which is 292 years.
pub(super) const END_OF_TIME: u64 = 1 << 63;

/// How far timers and a busy runtime can usually put a queue behind its slots.
const SLACK: u64 = 25 * Span::TIMER_TICK.nanos();

#[derive(Clone, Copy)]
pub(super) struct Spacing {
    pub(super) interval: u64,
    /// How far ahead of the even spacing a burst may run.
    tolerance: u64,
}

impl Spacing {
    pub(super) fn new(interval: u64, burst: u32) -> Self {
        // A whole burst has to fit before the end of time.
        let interval = interval.min(END_OF_TIME / 2 / u64::from(burst));
        Self { interval, tolerance: interval * u64::from(burst - 1) }
    }

    /// When the caller who has `ahead` others before it may start.
    #[inline]
    pub(super) fn slot(self, tat: u64, ahead: u64) -> u64 {
        tat.saturating_add(self.interval.saturating_mul(ahead)).saturating_sub(self.tolerance)
    }

    /// The `tat` after a call that counts as starting at `time`.
    #[inline]
    pub(super) fn after_call(self, tat: u64, time: u64) -> u64 {
        tat.max(time).saturating_add(self.interval).min(END_OF_TIME - 1)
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
