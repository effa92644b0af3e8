use std::{fmt, time::Duration};

use super::{
    Policy, Pretty,
    forecast::{End, Forecast},
};

/// Settings of a [`Policy`] that conflict. It displays as one sentence.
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
    /// The schedule ends before the policy's own [`retries`](Policy::retries) are made.
    #[non_exhaustive]
    ScheduleEndsEarly {
        /// The number that is named.
        planned: u32,
        /// The most that can happen.
        possible: u32,
    },
    /// A schedule, a number of retries or a budget is set, but a total of zero means one attempt.
    #[non_exhaustive]
    ZeroTotalNeverRetries {},
    /// The budget never has a retry to give.
    #[non_exhaustive]
    EmptyBudget {},
}

impl Warning {
    pub(super) fn all(policy: &Policy, forecast: &Forecast) -> Vec<Self> {
        let &Policy { total, retries, .. } = policy;
        let mut warnings = Vec::new();
        if let Some(limit) = policy.attempt_timeout
            && policy.deadline().is_some_and(|total| limit >= total)
        {
            warnings.push(Self::AttemptTimeoutNotBelowTotal { limit, total });
        }
        if retries == 0 {
            return warnings;
        }
        let is_counted = retries < u32::MAX;
        warnings.extend(match (forecast.end, forecast.waits.len() as u32) {
            _ if total.is_zero() => {
                (is_counted || policy.schedule.is_some() || policy.budget.is_some())
                    .then_some(Self::ZeroTotalNeverRetries {})
            }
            (End::Total { next_wait: wait, .. }, 0) => Some(Self::NoRetryFits { wait, total }),
            (End::Total { planned: Some(planned), .. }, possible) if planned > possible => {
                Some(Self::SomeRetriesNeverFit { planned, possible })
            }
            (End::ScheduleSpent, possible) if is_counted && retries > possible => {
                Some(Self::ScheduleEndsEarly { planned: retries, possible })
            }
            _ => None,
        });
        if let Some(budget) = policy.budget.as_ref().map(|budget| budget.settings())
            && (budget.window.is_zero() || (budget.percent, budget.floor_per_second) == (0, 0))
        {
            warnings.push(Self::EmptyBudget {});
        }
        warnings
    }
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
            Self::ZeroTotalNeverRetries {} => {
                f.write_str("a total of zero means one attempt, so the retry settings do nothing")
            }
            Self::EmptyBudget {} => {
                f.write_str("the budget is always empty, so no retry can happen")
            }
        }
    }
}
