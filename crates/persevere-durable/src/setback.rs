use std::fmt::{self, Display};
use std::time::{Duration, SystemTime};

use persevere::breaker::Rejection;

use crate::text;
use crate::time::Time;

/// A handler's answer when the job is not done.
///
/// | Answer | Counts as an attempt | The job is due again |
/// |---|---|---|
/// | [`Setback::retry`] | yes | after the schedule's wait |
/// | [`Setback::fail`] | yes | never |
/// | [`Setback::defer`] | no | after a fixed interval, until a deadline |
/// | `?` on a breaker's [`Rejection`] | no, while the job is young | when the breaker admits calls |
/// | `?` on a chain's [`persevere::Error`] | as a rejection if it is one and no call was made, or else as a retry | not before its `retry_after()` |
///
/// Up to 2,000 bytes of the text are stored, with U+FFFD in place of NUL.
///
/// ```
/// use persevere::breaker::CircuitBreaker;
/// use persevere_durable::Setback;
///
/// # async fn post() -> u16 { 200 }
/// async fn send(breaker: &CircuitBreaker) -> Result<(), Setback> {
///     let permit = breaker.try_acquire()?;
///     match post().await {
///         200 => Ok(permit.success()),
///         410 => Err(Setback::fail("the endpoint is gone")),
///         status => {
///             permit.failure(status);
///             Err(Setback::retry(format_args!("HTTP {status}")))
///         }
///     }
/// }
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
#[must_use = "a setback does nothing until the handler returns it"]
pub struct Setback {
    pub(crate) kind: Kind,
    pub(crate) message: String,
    wait: Duration,
    not_before: Option<Time>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Retry,
    Fail,
    Defer,
    CircuitOpen,
    Panic,
}

impl Setback {
    pub(crate) fn new(kind: Kind, message: impl Display) -> Self {
        Self { kind, message: text::message(message), wait: Duration::ZERO, not_before: None }
    }

    /// This attempt failed, and another may work. With no attempt left, the job fails for good.
    pub fn retry(error: impl Display) -> Self {
        Self::new(Kind::Retry, error)
    }

    /// Like [`retry`](Self::retry), but waits at least `wait`, as after `Retry-After: 120`.
    ///
    /// A wait that never ends, such as `Duration::MAX`, fails the job now.
    pub fn retry_after(wait: Duration, error: impl Display) -> Self {
        Self { wait, ..Self::retry(error) }
    }

    /// Like [`retry`](Self::retry), but not before `time` on the database's clock.
    pub fn retry_at(time: SystemTime, error: impl Display) -> Self {
        Self { not_before: Some(Time::ceil(time)), ..Self::retry(error) }
    }

    /// This attempt failed, and no other can work.
    pub fn fail(error: impl Display) -> Self {
        Self::new(Kind::Fail, error)
    }

    /// Something the job needs is away, through no fault of the job.
    ///
    /// The job comes back [at a fixed interval](crate::Scheduler::defer_every) with its attempt
    /// count and [progress](crate::Job::save_progress) as they were. If it is still deferred at
    /// [its deadline](crate::Scheduler::defer_within), it is rejected.
    pub fn defer(reason: impl Display) -> Self {
        Self::new(Kind::Defer, reason)
    }

    /// The wait that the handler demands.
    pub(crate) fn wait_from(&self, now: Time) -> Duration {
        self.not_before.map_or(self.wait, |time| time - now)
    }
}

impl Display for Setback {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl From<Rejection> for Setback {
    fn from(rejection: Rejection) -> Self {
        Self { wait: rejection.retry_after(), ..Self::new(Kind::CircuitOpen, rejection) }
    }
}

impl<E: Display> From<persevere::Error<E>> for Setback {
    fn from(error: persevere::Error<E>) -> Self {
        // A chain that made calls before its breaker opened has really tried.
        let untried = error.is_rejected() && error.attempts() == 0;
        let kind = if untried { Kind::CircuitOpen } else { Kind::Retry };
        // "failed after 1 attempt" would only confuse beside the job's own count.
        let setback = match error.last_failure() {
            Some(only) if error.attempts() == 1 && error.failed_with(|_| true) => {
                Self::new(kind, only)
            }
            _ => Self::new(kind, &error),
        };
        Self { wait: error.retry_after().unwrap_or_default(), ..setback }
    }
}

/// A handler's own call on a queue failed, so the attempt is retried.
impl From<crate::Error> for Setback {
    fn from(error: crate::Error) -> Self {
        Self::retry(error)
    }
}
