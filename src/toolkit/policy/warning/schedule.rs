//! Warnings about a policy's schedule.
//!
//! Any schedule is judged by the waits that it gives. A built-in one also shows what was asked
//! for, so a mistake in it is found even where there are few retries.

use std::time::Duration;

use super::{End, Forecast, Plan, TICK, Warning};
#[cfg(feature = "serde")]
use crate::schedule::configured::{ScheduleConfig, Shape};
use crate::schedule::{Backoff, Delays, JitterBound, Schedule, Step, immediate};

/// A few retries with no wait are a common choice. Past this many, a chain itself slows them down.
const MOST_INSTANT_RETRIES: usize = 32;

const NANOSECOND: Duration = Duration::from_nanos(1);

/// Whether the schedule's own limits leave it fewer retries than it names, or none.
pub(super) fn about_retries(plan: &Plan, end: End, possible: u32) -> Option<Warning> {
    let written = Written::of(plan).unwrap_or(Written::UNKNOWN);
    let planned = written.retries.min(plan.retries);
    let is_spent = end == End::ScheduleSpent;
    if planned > 0 && (written.has_no_time || (is_spent && possible == 0)) {
        return Some(Warning::ScheduleNeverRetries {});
    }
    (is_spent && possible < planned && planned < u32::MAX)
        .then_some(Warning::ScheduleEndsEarly { planned, possible })
}

/// The likeliest cause of waits that are too short, if they are.
pub(super) fn about_waits(plan: &Plan, forecast: &Forecast) -> Option<Warning> {
    let waits = &forecast.waits;
    let first = waits.first()?;
    if let Some(max_delay) = Written::of(plan).and_then(|written| written.overriding_cap) {
        return Some(Warning::MaxDelayTooShort { max_delay });
    }
    let curve = curve_of(plan).map(|backoff| backoff.shape);
    // The second is far off, because a factor just below 1 is lost in rounding at first.
    let has_low_factor = curve.is_some_and(|it| it.delay(&step(1000)) < it.delay(&step(1)));
    // One step down is a long first wait and then polling, which is a common choice too.
    let steps = || waits.windows(2).map(|pair| pair[1].start().cmp(pair[0].start()));
    let only_falls = steps().all(|it| it.is_le()) && steps().filter(|it| it.is_lt()).count() > 1;
    if only_falls || (has_low_factor && waits.len() > 1) {
        return Some(Warning::WaitsShrink {});
    }
    let cannot_grow = first.end().is_zero()
        && curve.is_some_and(|it| {
            it != immediate().shape && it.delay(&step(1)) == Some(Duration::ZERO)
        });
    let instant = waits.iter().filter(|wait| *wait.end() < TICK).count();
    (cannot_grow || instant > MOST_INSTANT_RETRIES).then_some(Warning::ZeroWaits {})
}

/// A retry of a call that has taken no time, with the lowest draw.
fn step(retry: u32) -> Step {
    Step::new(retry, Duration::ZERO, Duration::ZERO, 0).with_bound(JitterBound::Lowest)
}

/// The policy's schedule, if it is a built-in shape other than a list.
fn curve_of(plan: &Plan) -> Option<Backoff> {
    let schedule = plan.schedule.as_ref()?;
    #[cfg(feature = "serde")]
    if let Some(ScheduleConfig(backoff)) = schedule.downcast()
        && let Shape::Curve(curve) = backoff.shape
    {
        return Some(backoff.with_shape(curve));
    }
    schedule.downcast().copied()
}

/// What the modifiers of a built-in schedule say.
struct Written {
    retries: u32,
    /// Its `within` is zero, which only an attempt that takes no time at all can meet.
    has_no_time: bool,
    /// Its `max_delay`, if that is below the first wait or the `min_delay`.
    overriding_cap: Option<Duration>,
}

impl Written {
    const UNKNOWN: Self = Self { retries: u32::MAX, has_no_time: false, overriding_cap: None };

    fn of(plan: &Plan) -> Option<Self> {
        let schedule = plan.schedule.as_ref()?;
        #[cfg(feature = "serde")]
        if let Some(ScheduleConfig(backoff)) = schedule.downcast() {
            return Some(Self::in_backoff(backoff));
        }
        let list = || schedule.downcast::<Backoff<Delays<Vec<Duration>>>>().map(Self::in_backoff);
        schedule.downcast::<Backoff>().map(Self::in_backoff).or_else(list)
    }

    /// Limits only tighten, so one that changes nothing shows that a limit as tight is set.
    fn in_backoff<S: Schedule + Clone + PartialEq>(backoff: &Backoff<S>) -> Self {
        let exact = || backoff.clone().jitter(0.0);
        let cap_at = |retry| {
            let wait = exact().delay(&step(retry))?;
            let is_below_min_delay = exact().min_delay(wait.checked_add(NANOSECOND)?) == exact();
            (is_below_min_delay || backoff.shape.delay(&step(retry)) > Some(wait)).then_some(wait)
        };
        // A list may begin with a retry at once, and then its second wait is the first real one.
        let starts_at_once = backoff.shape.delay(&step(1)) == Some(Duration::ZERO);
        let overriding_cap = cap_at(1).or_else(|| cap_at(2).filter(|_| starts_at_once));
        let has_no_time = exact().within(Duration::ZERO) == exact();
        Self { retries: backoff.retries, has_no_time, overriding_cap }
    }
}
