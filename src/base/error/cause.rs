//! The ways in which a chain can end without a value.

use std::fmt;

use super::Refusal;
use crate::base::time::Span;

/// What ended an attempt or a chain.
///
/// ```
/// # use {persevere::prelude::*, std::time::Duration};
/// # fn secs(n: u64) -> Duration { Duration::from_secs(n) }
/// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
/// use persevere::ErrorKind;
///
/// let error = tokio::time::sleep(secs(60)).timeout_total(secs(1)).await.unwrap_err();
/// let status = match error.kind() {
///     ErrorKind::AttemptTimeout | ErrorKind::TotalTimeout => 504,
///     ErrorKind::CircuitOpen | ErrorKind::Refused => 503,
///     _ => 502,
/// };
/// assert_eq!(status, 504);
/// # }
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The operation returned an error of its own.
    Failed,
    /// An attempt, or the wait for a stream's item, passed its
    /// [`timeout_each`](crate::Chain::timeout_each), [`timeout_first`](crate::Chain::timeout_first)
    /// or [`timeout_connect`](crate::Chain::timeout_connect). [`Error::timeout`](crate::Error::timeout)
    /// tells which.
    AttemptTimeout,
    /// The chain passed its [`timeout_total`](crate::Chain::timeout_total).
    TotalTimeout,
    /// A [`circuit_breaker`](crate::Chain::circuit_breaker) refused the call.
    CircuitOpen,
    /// The signal of a [`cancel_on`](crate::Chain::cancel_on) or a [`stop_on`](crate::Chain::stop_on) came.
    Cancelled,
    /// A [`bulkhead`](crate::Chain::bulkhead), a [`rate_limit`](crate::Chain::rate_limit) or another
    /// [`guard`](crate::Chain::guard) refused the call.
    Refused,
    /// A [`retry_until`](crate::Chain::retry_until) gave up before it had accepted a value.
    NotAccepted,
}

impl ErrorKind {
    /// The variant's name in snake case, for logs and metrics: `attempt_timeout`. It never changes.
    pub const fn label(self) -> &'static str {
        match self {
            Self::Failed => "failed",
            Self::AttemptTimeout => "attempt_timeout",
            Self::TotalTimeout => "total_timeout",
            Self::CircuitOpen => "circuit_open",
            Self::Cancelled => "cancelled",
            Self::Refused => "refused",
            Self::NotAccepted => "not_accepted",
        }
    }
}

/// The [`label`](Self::label) as words: `attempt timeout`.
impl fmt::Display for ErrorKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.label().replace('_', " "))
    }
}

/// Which of a chain's limits has passed, as [`Error::timeout`](crate::Error::timeout) tells.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum TimeoutKind {
    /// A stream did not connect within its [`timeout_connect`](crate::Chain::timeout_connect).
    Connect,
    /// A stream gave no item within its [`timeout_first`](crate::Chain::timeout_first).
    FirstItem,
    /// A stream was idle, or a future's attempt ran, for its [`timeout_each`](crate::Chain::timeout_each).
    Each,
    /// The [`timeout_total`](crate::Chain::timeout_total) or an inherited deadline passed.
    Total,
}

/// Why a failure was not retried.
///
/// ```
/// # use {persevere::{prelude::*, schedule::*}, std::time::Duration};
/// # fn secs(n: u64) -> Duration { Duration::from_secs(n) }
/// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
/// use persevere::StopReason;
///
/// let call = |status: u16| {
///     defer(move || async move { Err::<(), _>(status) })
///         .retry_when(|error| error.failure() == Some(&503), fixed(secs(1)).retries(2))
/// };
///
/// assert_eq!(call(503).await.unwrap_err().stop_reason(), Some(StopReason::ScheduleSpent));
/// assert_eq!(call(404).await.unwrap_err().stop_reason(), Some(StopReason::NotRetryable));
/// # }
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum StopReason {
    /// No filter matched it.
    NotRetryable,
    /// The schedule had no further wait.
    ScheduleSpent,
    /// The [`RetryBudget`](crate::RetryBudget) had no retry for it in time.
    BudgetSpent,
    /// The total deadline passed, or the next wait did not fit.
    NoTimeLeft,
}

impl StopReason {
    /// The variant's name in snake case, for logs and metrics: `no_time_left`. It never changes.
    pub const fn label(self) -> &'static str {
        match self {
            Self::NotRetryable => "not_retryable",
            Self::ScheduleSpent => "schedule_spent",
            Self::BudgetSpent => "budget_spent",
            Self::NoTimeLeft => "no_time_left",
        }
    }
}

/// The [`label`](Self::label) as words: `no time left`.
impl fmt::Display for StopReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.label().replace('_', " "))
    }
}

/// An [`ErrorKind`] with what its message needs.
#[derive(Clone, PartialEq, Eq)]
pub(crate) enum Cause {
    Failed,
    Timeout(Deadline),
    Rejected(Refusal),
    Refused(Refusal),
    Cancelled,
    NotAccepted,
}

impl Cause {
    pub(crate) fn kind(&self) -> ErrorKind {
        match self {
            Self::Failed => ErrorKind::Failed,
            Self::Timeout(deadline) => deadline.kind(),
            Self::Rejected(_) => ErrorKind::CircuitOpen,
            Self::Refused(_) => ErrorKind::Refused,
            Self::Cancelled => ErrorKind::Cancelled,
            Self::NotAccepted => ErrorKind::NotAccepted,
        }
    }
}

/// A deadline, by the limit that set it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Deadline {
    Attempt(Span),
    FirstItem(Span),
    Connect(Span),
    Total(Span),
}

impl Deadline {
    pub(crate) fn kind(self) -> ErrorKind {
        match self {
            Self::Attempt(_) | Self::FirstItem(_) | Self::Connect(_) => ErrorKind::AttemptTimeout,
            Self::Total(_) => ErrorKind::TotalTimeout,
        }
    }
}

impl fmt::Display for Deadline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Attempt(limit) => write!(f, "attempt deadline of {limit:?} passed"),
            Self::FirstItem(limit) => write!(f, "first-item deadline of {limit:?} passed"),
            Self::Connect(limit) => write!(f, "connect deadline of {limit:?} passed"),
            Self::Total(limit) => write!(f, "total deadline of {limit:?} passed"),
        }
    }
}
