mod breaker;
mod limits;
mod schedule;

use std::{fmt, time::Duration};

use super::{
    Plan, Pretty,
    forecast::{End, Forecast},
};
use crate::base::Span;

/// The resolution of the timer. A setting that is shorter is as good as zero.
const TICK: Duration = Span::TIMER_TICK.duration();

/// Settings of a [`Policy`](super::Policy) that conflict. It displays as one sentence.
///
/// ```
/// # use std::time::Duration;
/// # fn secs(n: u64) -> Duration { Duration::from_secs(n) }
/// use persevere::{Policy, policy::Warning};
///
/// let explanation = Policy::new(secs(10)).attempt_timeout(secs(30)).explain();
/// assert!(matches!(explanation.warnings(), [Warning::AttemptTimeoutNotBelowTotal { .. }]));
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Warning {
    /// The total ends a hung attempt before its own limit does, so it is never retried.
    #[non_exhaustive]
    AttemptTimeoutNotBelowTotal {
        /// The limit on one attempt.
        limit: Duration,
        /// The limit on the whole call.
        total: Duration,
    },
    /// Even the shortest first wait uses up the total.
    #[non_exhaustive]
    NoRetryFits {
        /// That wait.
        wait: Duration,
        /// The limit on the whole call.
        total: Duration,
    },
    /// The settings name more retries than the total has room for.
    #[non_exhaustive]
    SomeRetriesNeverFit {
        /// The number that is named.
        planned: u32,
        /// The most that can happen.
        possible: u32,
    },
    /// The schedule ends before the policy's own [`retries`](super::Policy::retries) are made.
    #[non_exhaustive]
    ScheduleEndsEarly {
        /// The number that is named.
        planned: u32,
        /// The most that can happen.
        possible: u32,
    },
    /// The total is zero, so every call times out before it starts.
    #[non_exhaustive]
    NothingRuns {},
    /// A schedule, a number of retries or a budget is set, but `total = 0` in the settings means one attempt.
    #[non_exhaustive]
    ZeroTotalNeverRetries {},
    /// The budget never has a retry to give.
    #[non_exhaustive]
    EmptyBudget {},
    /// The schedule refuses even the first retry, as when its `within` is shorter than its first
    /// wait. [`never`](crate::schedule::never()) and `retries(0)` say so on purpose, and get no warning.
    #[non_exhaustive]
    ScheduleNeverRetries {},
    /// More than 32 waits are shorter than a millisecond, or a shape that should grow starts from zero.
    #[non_exhaustive]
    ZeroWaits {},
    /// The waits keep getting shorter, as with a factor below 1.
    #[non_exhaustive]
    WaitsShrink {},
    /// The schedule's `max_delay` is below its first wait or its `min_delay`.
    #[non_exhaustive]
    MaxDelayTooShort {
        /// The cap on each wait.
        max_delay: Duration,
    },
    /// The breaker's period is under a millisecond, so failures are forgotten before they add up.
    #[non_exhaustive]
    BreakerNeverOpens {
        /// How long the breaker remembers a failure.
        period: Duration,
    },
    /// The breaker's `open_for` is under a millisecond, so it lets a probe through at once.
    #[non_exhaustive]
    BreakerNeverStaysOpen {},
    /// The attempts of a single call are enough to open the breaker for every caller.
    #[non_exhaustive]
    OneCallOpensBreaker {
        /// The failed attempts that open it.
        failures: u32,
    },
    /// A deadline ends every attempt before the breaker would count it as slow.
    #[non_exhaustive]
    SlowAfterNotBelowLimit {
        /// The breaker's setting.
        slow_after: Duration,
        /// The shorter of the attempt timeout and the total.
        limit: Duration,
    },
    /// There is no total and no `max_wait`, so a call can wait for a bulkhead or a rate limiter for ever.
    #[non_exhaustive]
    UnboundedQueueWait {},
    /// The total ends a wait for a bulkhead or a rate limiter before its `max_wait` does.
    #[non_exhaustive]
    MaxWaitNotBelowTotal {
        /// The limit's setting.
        max_wait: Duration,
        /// The limit on the whole call.
        total: Duration,
    },
    /// The rate limiter has no second slot within the total, so every retry is refused.
    #[non_exhaustive]
    RateLeavesNoRetry {
        /// The time between two slots.
        interval: Duration,
        /// The limit on the whole call.
        total: Duration,
    },
}

impl Warning {
    pub(super) fn all(plan: &Plan, forecast: &Forecast) -> Vec<Self> {
        let &Plan { total, retries, .. } = plan;
        if plan.deadline().is_zero() {
            return vec![Self::NothingRuns {}];
        }
        let mut warnings = Vec::new();
        if let Some(limit) = plan.attempt_timeout
            && limit >= plan.deadline()
        {
            warnings.push(Self::AttemptTimeoutNotBelowTotal { limit, total });
        }
        if retries > 0 {
            warnings.extend(Self::about_retries(plan, forecast));
            warnings.extend(schedule::about_waits(plan, forecast));
            warnings.extend(has_empty_budget(plan).then_some(Self::EmptyBudget {}));
        }
        warnings.extend(breaker::all(plan, forecast));
        warnings.extend(limits::all(plan, forecast));
        warnings
    }

    /// The warnings that show in the first thousand retries or so. A whole forecast can take too
    /// long for something that is done unasked.
    #[cfg(all(feature = "serde", feature = "tracing"))]
    pub(crate) fn of_first_retries(plan: &Plan) -> Vec<Self> {
        const RETRIES: u32 = 1024;
        let mut forecast =
            Forecast::of(&Plan { retries: plan.retries.min(RETRIES), ..plan.clone() });
        if plan.retries > RETRIES {
            if forecast.waits.len() < RETRIES as usize {
                // It is short, but took the added limit for the number of retries that is named.
                forecast = Forecast::of(plan);
            } else {
                forecast.end = End::TooManyToCount;
            }
        }
        Self::all(plan, &forecast)
    }

    fn about_retries(plan: &Plan, forecast: &Forecast) -> Option<Self> {
        let &Plan { total, retries, .. } = plan;
        let is_counted = retries < u32::MAX;
        match (forecast.end, forecast.waits.len() as u32) {
            _ if plan.is_one_attempt() => {
                (is_counted || plan.schedule.is_some() || plan.budget.given().is_some())
                    .then_some(Self::ZeroTotalNeverRetries {})
            }
            (End::Total { next_wait: wait, .. }, 0) => Some(Self::NoRetryFits { wait, total }),
            (End::Total { planned: Some(planned), .. }, possible) if planned > possible => {
                Some(Self::SomeRetriesNeverFit { planned, possible })
            }
            (End::ScheduleSpent, possible) if is_counted && retries > possible => {
                Some(Self::ScheduleEndsEarly { planned: retries, possible })
            }
            (end, possible) => schedule::about_retries(plan, end, possible),
        }
    }
}

fn has_empty_budget(plan: &Plan) -> bool {
    plan.budget.given().map(|budget| budget.settings()).is_some_and(|budget| {
        budget.window.is_zero() || (budget.percent, budget.floor_per_second) == (0, 0)
    })
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::AttemptTimeoutNotBelowTotal { limit, total } => write!(
                f,
                "the attempt timeout of {} is not below the total of {}, so a hung attempt is never retried",
                Pretty(limit),
                Pretty(total),
            ),
            Self::NoRetryFits { wait, total } => write!(
                f,
                "the first wait of {} does not fit in the total of {}, so no retry can happen",
                Pretty(wait),
                Pretty(total),
            ),
            Self::SomeRetriesNeverFit { planned, possible } => {
                write!(f, "the total has room for at most {possible} of the {planned} retries")
            }
            Self::ScheduleEndsEarly { planned, possible } => {
                write!(f, "the schedule ends after {possible} of the {planned} retries")
            }
            Self::NothingRuns {} => f.write_str("a total of zero leaves no time, so nothing runs"),
            Self::ZeroTotalNeverRetries {} => {
                f.write_str("a total of zero means one attempt, so the retry settings do nothing")
            }
            Self::EmptyBudget {} => {
                f.write_str("the budget is always empty, so no retry can happen")
            }
            Self::ScheduleNeverRetries {} => {
                f.write_str("the schedule ends before its first wait, so no retry can happen")
            }
            Self::ZeroWaits {} => f.write_str(
                "the waits come to zero or nearly so, and a failing call is retried with no pause",
            ),
            Self::WaitsShrink {} => {
                f.write_str("the waits shrink, so a failing call is retried faster and faster")
            }
            Self::MaxDelayTooShort { max_delay } => write!(
                f,
                "the max_delay of {} is below the schedule's first wait or its min_delay, and overrides it",
                Pretty(max_delay),
            ),
            Self::BreakerNeverOpens { period } => write!(
                f,
                "the breaker's period of {} is too short for failures to add up, so it never opens",
                Pretty(period),
            ),
            Self::UnboundedQueueWait {} => f.write_str(
                "there is no total and no max_wait, so a call can wait in a queue for ever",
            ),
            Self::MaxWaitNotBelowTotal { max_wait, total } => write!(
                f,
                "the max_wait of {} is not below the total of {}, so it refuses nobody",
                Pretty(max_wait),
                Pretty(total),
            ),
            Self::RateLeavesNoRetry { interval, total } => write!(
                f,
                "the rate limit allows one attempt in {}, so no retry can happen in the total of {}",
                Pretty(interval),
                Pretty(total),
            ),
            Self::BreakerNeverStaysOpen {} => {
                f.write_str("the breaker opens for less than 1ms, so it gives the service no rest")
            }
            Self::OneCallOpensBreaker { failures } => write!(
                f,
                "the breaker opens at failure {failures}, so one call that keeps failing can open it for every caller",
            ),
            Self::SlowAfterNotBelowLimit { slow_after, limit } => write!(
                f,
                "the breaker's slow_after of {} is not below the time limit of {}, so no success is ever slow",
                Pretty(slow_after),
                Pretty(limit),
            ),
        }
    }
}
