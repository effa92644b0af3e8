//! The rules that open a circuit.

use std::{fmt, time::Duration};

use crate::base::{InvalidSetting, assert_valid, invalid};

/// When a closed circuit opens.
///
/// | Trip | Suits |
/// |---|---|
/// | [`consecutive`](Self::consecutive) | a service that is either up or down |
/// | [`in_last`](Self::in_last) | partial failure, whatever the rate of calls |
/// | [`in_period`](Self::in_period) | failures that are costly however many calls succeed |
/// | [`rate`](Self::rate) | partial failure under heavy or uneven traffic |
/// | [`rate_in_last`](Self::rate_in_last) | partial failure, judged as a share even of the first few calls |
///
/// A period of [`Duration::MAX`] never forgets, and one of zero holds only the present instant.
///
/// A success takes no lock and reads no clock under `consecutive` and `in_period`. Under `in_last`
/// it takes a lock if one of the last calls failed. The two rates seldom take one, and `rate` reads
/// the clock.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[doc(alias = "threshold")]
#[must_use = "a trip does nothing until it is given to `CircuitBreaker::builder`"]
pub struct Trip(pub(crate) Rule);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Rule {
    Consecutive { failures: u32 },
    InLast { failures: u32, calls: u32 },
    InPeriod { failures: u32, period: Duration },
    Rate { percent: u32, min_calls: u32, period: Duration },
    RateInLast { percent: u32, min_calls: u32, calls: u32 },
}

impl Trip {
    /// Opens after `failures` failures in a row. A success takes no lock and reads no clock.
    ///
    /// # Panics
    /// If `failures` is 0.
    #[track_caller]
    pub const fn consecutive(failures: u32) -> Self {
        Self::checked(Rule::Consecutive { failures })
    }

    /// Opens as soon as `failures` of the last `calls` calls have failed, even if there have been
    /// fewer calls than that.
    ///
    /// It remembers eight bytes for each failure in the window, so `calls` can be any size.
    ///
    /// ```
    /// use persevere::breaker::{CircuitBreaker, State, Trip};
    ///
    /// let breaker = CircuitBreaker::builder(Trip::in_last(2, 10)).build();
    /// breaker.try_acquire()?.failure("connection reset");
    /// breaker.try_acquire()?.success();
    /// breaker.try_acquire()?.failure("connection reset");
    /// assert_eq!(breaker.state(), State::Open);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Panics
    /// If `failures` is 0 or more than `calls`.
    #[track_caller]
    pub const fn in_last(failures: u32, calls: u32) -> Self {
        Self::checked(Rule::InLast { failures, calls })
    }

    /// Opens after `failures` failures less than `period` apart, whatever else succeeds.
    ///
    /// It remembers eight bytes for each failure in the window, so the period is exact.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # fn secs(n: u64) -> Duration { Duration::from_secs(n) }
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// use persevere::breaker::{CircuitBreaker, State, Trip};
    ///
    /// let breaker = CircuitBreaker::builder(Trip::in_period(2, secs(10))).build();
    /// for (pause, state) in [(0, State::Closed), (60, State::Closed), (5, State::Open)] {
    ///     tokio::time::sleep(secs(pause)).await;
    ///     breaker.try_acquire().unwrap().failure("connection reset");
    ///     assert_eq!(breaker.state(), state);
    /// }
    /// # }
    /// ```
    ///
    /// # Panics
    /// If `failures` is 0.
    #[track_caller]
    pub const fn in_period(failures: u32, period: Duration) -> Self {
        Self::checked(Rule::InPeriod { failures, period })
    }

    /// Opens when at least `percent` of the calls in the last `period` have failed, provided that
    /// there were `min_calls` or more. A success can open it, by completing `min_calls`.
    ///
    /// The period slides in steps of a twentieth, so a call may be forgotten up to 5% early.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # fn secs(n: u64) -> Duration { Duration::from_secs(n) }
    /// use persevere::breaker::{CircuitBreaker, State, Trip};
    ///
    /// // Half of the calls in 30 s, once there have been four.
    /// let breaker = CircuitBreaker::builder(Trip::rate(50, 4, secs(30))).build();
    /// for _ in 0..3 {
    ///     breaker.try_acquire()?.failure("connection reset");
    /// }
    /// assert_eq!(breaker.state(), State::Closed);
    /// breaker.try_acquire()?.success();
    /// assert_eq!(breaker.state(), State::Open);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Panics
    /// If `percent` is 0 or over 100.
    #[doc(alias(
        "FailureRatio",
        "MinimumThroughput",
        "SamplingDuration",
        "AdvancedCircuitBreaker"
    ))]
    #[track_caller]
    pub const fn rate(percent: u32, min_calls: u32, period: Duration) -> Self {
        Self::checked(Rule::Rate { percent, min_calls, period })
    }

    /// Opens when at least `percent` of the last `calls` calls have failed, provided that there
    /// were `min_calls` or more. A success can open it, by completing `min_calls`.
    ///
    /// It is exact, and time plays no part. It remembers eight bytes for each failure in the window.
    ///
    /// # Panics
    /// If `percent` is 0 or over 100, if `calls` is 0, or if `min_calls` is more than `calls`.
    #[doc(alias = "count_based")]
    #[track_caller]
    pub const fn rate_in_last(percent: u32, min_calls: u32, calls: u32) -> Self {
        Self::checked(Rule::RateInLast { percent, min_calls, calls })
    }

    #[track_caller]
    const fn checked(rule: Rule) -> Self {
        assert_valid(rule.validate());
        Self(rule)
    }
}

impl fmt::Debug for Trip {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Rule {
    pub(super) const fn validate(self) -> Result<(), InvalidSetting> {
        match self {
            Self::Consecutive { failures }
            | Self::InLast { failures, .. }
            | Self::InPeriod { failures, .. }
                if failures == 0 =>
            {
                invalid!(failures, "must be at least 1")
            }
            Self::InLast { failures, calls } if failures > calls => {
                invalid!(failures, "must not be more than `calls`")
            }
            Self::Rate { percent: percent @ (0 | 101..), .. }
            | Self::RateInLast { percent: percent @ (0 | 101..), .. } => {
                invalid!(percent, "must be from 1 to 100")
            }
            Self::RateInLast { calls: calls @ 0, .. } => invalid!(calls, "must be at least 1"),
            Self::RateInLast { min_calls, calls, .. } if min_calls > calls => {
                invalid!(min_calls, "must not be more than `calls`")
            }
            _ => Ok(()),
        }
    }
}
