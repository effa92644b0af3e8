//! The bounds of a call, found by asking the same schedule that it runs.
//!
//! Two calls are simulated side by side. In the fast one, attempts fail at once and every draw is
//! the lowest, which gives the most attempts. In the slow one, attempts take their whole limit and
//! every draw is the highest, which gives the longest time.

use std::{ops::RangeInclusive, time::Duration};

use super::{Plan, Waits};
use crate::{
    base::{Span, millis_rounded_up, saturating_from_millis},
    schedule::{JitterBound, Schedule, Step},
};

const MAX_RETRIES_COUNTED: u32 = 100_000;

/// How far past the total a schedule is asked whether it ends. Not far, because a user's own may
/// overflow at a retry that no call reaches.
const LOOK_AHEAD: u32 = 16;

/// What ends the fast call.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum End {
    ScheduleSpent,
    /// The next wait does not fit. `planned` is the schedule's number of retries, if it has one.
    Total {
        next_wait: Duration,
        planned: Option<u32>,
    },
    TooManyToCount,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Forecast {
    pub(super) waits: Vec<RangeInclusive<Duration>>,
    pub(super) end: End,
    /// `Duration::MAX` if nothing bounds it.
    pub(super) worst_case: Duration,
}

/// One simulated call, at the end of an attempt.
#[derive(Clone, Copy)]
struct Call<'a> {
    schedule: &'a Waits,
    bound: JitterBound,
    retry: u32,
    elapsed: Duration,
    previous: Duration,
}

impl Call<'_> {
    fn wait_at(&self, elapsed: Duration) -> Option<Duration> {
        // No real call is older, so a user's arithmetic on it does not overflow.
        let elapsed = elapsed.min(Duration::from_nanos(u64::MAX));
        self.schedule
            .delay(&Step::new(self.retry, elapsed, self.previous, 0).with_bound(self.bound))
    }

    fn after(self, wait: Duration, elapsed: Duration) -> Self {
        Self { retry: self.retry + 1, elapsed, previous: wait, ..self }
    }

    /// The last moment up to `limit` at which the schedule still grants this retry.
    fn latest_retry_time(&self, limit: Duration) -> Duration {
        let (mut granted, mut refused) = (Span::of(self.elapsed).nanos(), Span::of(limit).nanos());
        while refused.saturating_sub(granted) > 1 {
            let middle = granted.midpoint(refused);
            match self.wait_at(Duration::from_nanos(middle)) {
                Some(_) => granted = middle,
                None => refused = middle,
            }
        }
        Duration::from_nanos(granted)
    }

    /// The number of retries after which the schedule ends, if that is soon.
    fn total_retries(mut self) -> Option<u32> {
        for _ in 0..=LOOK_AHEAD {
            // No time has elapsed, so that a `within` is not mistaken for a count of retries.
            let Some(wait) = self.wait_at(Duration::ZERO) else { return Some(self.retry - 1) };
            self = self.after(wait, self.elapsed);
        }
        None
    }
}

impl Forecast {
    pub(super) fn of(plan: &Plan) -> Self {
        let schedule =
            &Waits::new(plan.most_retries(), Span::of(plan.total), plan.schedule.clone());
        let total = Span::of(plan.deadline()).duration();
        let attempt = Span::limit(plan.attempt_timeout).duration();
        let attempt = attempt.saturating_add(round_to_tick(plan.longest_queue_wait()));
        let after_attempt =
            |start: Duration| start.saturating_add(round_to_tick(attempt)).min(total);

        let zero = Duration::ZERO;
        let mut fast =
            Call { schedule, bound: JitterBound::Lowest, retry: 1, elapsed: zero, previous: zero };
        let mut slow = Call { bound: JitterBound::Highest, elapsed: after_attempt(zero), ..fast };
        let mut waits = Vec::new();
        let end = loop {
            let Some(shortest) = fast.wait_at(fast.elapsed) else { break End::ScheduleSpent };
            let earliest_start = fast.elapsed.saturating_add(round_to_tick(shortest));
            if Span::of(earliest_start) >= Span::of(total) {
                break End::Total { next_wait: shortest, planned: planned(plan, fast) };
            }
            if fast.retry > MAX_RETRIES_COUNTED {
                slow.elapsed = total;
                break End::TooManyToCount;
            }
            let (longest, latest_start) = longest_wait(fast, slow, total);
            waits.push(shortest..=longest.max(shortest));
            fast = fast.after(shortest, earliest_start);
            slow = slow.after(longest, after_attempt(latest_start));
        };
        Self { waits, end, worst_case: slow.elapsed }
    }
}

/// The longest that the next wait can be, and the latest that it can end.
fn longest_wait(fast: Call<'_>, slow: Call<'_>, total: Duration) -> (Duration, Duration) {
    let early = slow.wait_at(fast.elapsed);
    let ends = |wait| slow.elapsed.saturating_add(round_to_tick(wait));
    if let Some(late) = slow.wait_at(slow.elapsed) {
        let longest = late.max(early.unwrap_or_default());
        return (longest, ends(longest));
    }
    // The schedule's time limit stops the slow call, but not a somewhat faster one.
    let latest_retry_time = fast.latest_retry_time(total);
    let last_wait =
        slow.wait_at(latest_retry_time).or(fast.wait_at(latest_retry_time)).unwrap_or_default();
    let latest = round_to_tick(latest_retry_time.saturating_add(last_wait));
    let longest = early.unwrap_or(latest.saturating_sub(fast.elapsed)).max(last_wait);
    (longest, ends(longest).min(latest))
}

/// The number of retries that the settings ask for, if they name one.
fn planned(plan: &Plan, fast: Call<'_>) -> Option<u32> {
    let of_schedule = match &plan.schedule {
        Some(schedule) => schedule.retries().or_else(|| fast.total_retries()),
        None => None,
    };
    Some(plan.retries.min(of_schedule.unwrap_or(u32::MAX))).filter(|&count| count < u32::MAX)
}

/// Rounds up to the timer's resolution.
fn round_to_tick(duration: Duration) -> Duration {
    saturating_from_millis(millis_rounded_up(duration))
}
