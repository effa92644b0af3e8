use std::fmt::{self, Display};
use std::time::{Duration, SystemTime};

use persevere::Refusal;

use crate::text;
use crate::time::Time;

/// The error that a handler returns when the job is not done.
///
/// | Answer | Counts as an attempt | The job is due again |
/// |---|---|---|
/// | [`Setback::retry`] | yes | after the schedule's wait |
/// | [`Setback::retry_after`], [`Setback::retry_at`] | yes | the same, but no sooner than you say |
/// | [`Setback::fail`] | yes | never |
/// | [`Setback::defer`] | no | after a fixed interval, until a deadline |
/// | [`Setback::circuit_open`], or `?` on the [`Refusal`] of a breaker or another guard | no, while the job is young | once the breaker admits calls |
/// | `?` on a chain's [`persevere::Error`] | as a rejection if it is one and no call was made, or else as a retry | not before its `retry_after()` |
/// | `?` on this crate's [`Error`](crate::Error) | yes | after the schedule's wait |
/// | `?` on [progress](crate::Job::progress) that cannot be read | no | as after a deferral |
///
/// No other error converts by itself, because only you know whether it is worth a retry. Write
/// `.map_err(Setback::retry)?` or `.map_err(Setback::fail)?`, or implement `From` for your own type:
///
/// ```
/// use persevere_durable::Setback;
///
/// struct HttpStatus(u16);
///
/// impl From<HttpStatus> for Setback {
///     fn from(HttpStatus(status): HttpStatus) -> Self {
///         if status >= 500 { Self::retry(status) } else { Self::fail(status) }
///     }
/// }
///
/// assert_eq!(Setback::from(HttpStatus(404)), Setback::fail(404));
/// ```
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
#[doc(alias("JobError", "HandlerError", "Failure"))]
pub struct Setback {
    pub(crate) kind: Kind,
    pub(crate) message: String,
    wait: Duration,
    not_before: Option<Time>,
    /// What the scheduler adds to a rejection's wait, for its place in a backlog.
    pub(crate) pacing: Duration,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Retry,
    Fail,
    Defer,
    /// A deferral because the payload cannot be read.
    Unreadable,
    CircuitOpen,
    Panic,
    Timeout,
}

impl Setback {
    pub(crate) fn new(kind: Kind, message: impl Display) -> Self {
        let message = text::message(message);
        Self { kind, message, wait: Duration::ZERO, not_before: None, pacing: Duration::ZERO }
    }

    /// This attempt failed, and another may work. With no attempt left, the job fails for good.
    pub fn retry(error: impl Display) -> Self {
        Self::new(Kind::Retry, error)
    }

    /// Like [`retry`](Self::retry), but waits at least `wait`, as after `Retry-After: 120`.
    ///
    /// `None` asks for no wait, so an error's own hint can be passed as it is:
    /// `Setback::retry_after(error.retry_after(), error)`. A wait that never ends, such as
    /// `Duration::MAX`, fails the job now. So does one that would end past the schedule's
    /// [`within`](persevere::schedule::Backoff::within), which is how to bound what a server can
    /// demand.
    ///
    /// The schedule's [`jitter`](persevere::schedule::Backoff::jitter) adds to `wait` at random, so
    /// that jobs which were told the same are not due together.
    pub fn retry_after(wait: impl Into<Option<Duration>>, error: impl Display) -> Self {
        Self { wait: wait.into().unwrap_or_default(), ..Self::retry(error) }
    }

    /// Like [`retry`](Self::retry), but not before `time` on the database's clock.
    pub fn retry_at(time: SystemTime, error: impl Display) -> Self {
        Self { not_before: Some(Time::ceil(time)), ..Self::retry(error) }
    }

    /// This attempt failed, and no other can work.
    pub fn fail(error: impl Display) -> Self {
        Self::new(Kind::Fail, error)
    }

    /// A dependency of the job is unavailable, which is not a failure of the job.
    ///
    /// The job comes back [at a fixed interval](crate::Scheduler::defer_every) with its attempt
    /// count and [progress](crate::Job::save_progress) as they were. If it is still deferred at
    /// [its deadline](crate::Scheduler::defer_within), it is rejected.
    pub fn defer(reason: impl Display) -> Self {
        Self::new(Kind::Defer, reason)
    }

    /// A breaker refused the call before anything was tried, and stays open for `wait`.
    ///
    /// This is what `?` makes of a [`Refusal`]. Use it where the rejection is inside another
    /// error, such as that of `persevere-reqwest`. It is no attempt
    /// [while the job is young](crate::Scheduler::free_rejections_for). The schedule's jitter adds
    /// to `wait`, as in [`retry_after`](Self::retry_after). When more than 100 jobs are rejected
    /// together, the rest wait up to 5 minutes longer, so that they do not come back all at once.
    ///
    /// The job waits for at least the scheduler's [`interval`](crate::Scheduler::interval).
    /// Resetting the breaker does not bring it forward, but a [replay](crate::Queue::replay) does.
    pub fn circuit_open(wait: impl Into<Option<Duration>>, reason: impl Display) -> Self {
        Self { kind: Kind::CircuitOpen, ..Self::retry_after(wait, reason) }
    }

    /// The minimum wait that the handler asked for.
    pub(crate) fn wait_from(&self, now: Time) -> Duration {
        self.not_before.map_or(self.wait, |time| time - now)
    }
}

impl Display for Setback {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

/// For a [`Refusal`], a chain's [`persevere::Error`] and this crate's [`Error`](crate::Error).
impl<E: sealed::IntoSetback> From<E> for Setback {
    fn from(error: E) -> Self {
        error.into_setback()
    }
}

mod sealed {
    /// `From` goes through this trait, so that the compiler error for any other type can name the
    /// fix.
    #[diagnostic::on_unimplemented(
        message = "`{Self}` does not say whether the job is worth a retry",
        label = "say what becomes of the job: add `.map_err(Setback::retry)` or `.map_err(Setback::fail)`"
    )]
    pub trait IntoSetback {
        fn into_setback(self) -> super::Setback;
    }
}

impl sealed::IntoSetback for Refusal {
    fn into_setback(self) -> Setback {
        Setback::circuit_open(self.retry_after(), self)
    }
}

impl<E: Display> sealed::IntoSetback for persevere::Error<E> {
    fn into_setback(self) -> Setback {
        // "failed after 1 attempt" would only confuse beside the job's own count.
        let text: &dyn Display = match self.last_failure() {
            Some(only) if self.attempts() == 1 && self.failed_with(|_| true) => only,
            _ => &self,
        };
        // A chain that made calls before its breaker opened has really tried.
        if self.is_rejected() && self.attempts() == 0 {
            Setback::circuit_open(self.retry_after(), text)
        } else {
            Setback::retry_after(self.retry_after(), text)
        }
    }
}

impl sealed::IntoSetback for crate::Error {
    fn into_setback(self) -> Setback {
        if self.is_unreadable_progress { Setback::defer(self) } else { Setback::retry(self) }
    }
}
