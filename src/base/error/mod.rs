//! Why a chain failed.

mod cause;
mod elapsed;
mod interrupted;
mod opening;
mod outcome;
mod refusal;
mod trail;

use std::fmt;
use std::time::Duration;

pub(crate) use cause::{Cause, Deadline};
pub use cause::{ErrorKind, StopReason, TimeoutKind};
pub(crate) use elapsed::Elapsed;
pub use interrupted::Interrupted;
pub(crate) use opening::Opening;
pub use outcome::{Failure, Outcome};
pub use refusal::Refusal;
pub(crate) use trail::{Setback, Trail};

/// The error of a [`Chain`](crate::Chain): what ended it, and the operation's own last error `E`.
///
/// However many operators a chain has, its error is this one flat type. If `?` does not compile on
/// it, as when `E` is `anyhow::Error` or `Box<dyn Error>`, write
/// [`.map_err(Error::into_inner)?`](Self::into_inner).
///
/// ```
/// use persevere::{ErrorKind, prelude::*, schedule::fixed};
/// use std::time::Duration;
///
/// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
/// let error = defer(|| async { Err::<(), _>("HTTP 503") })
///     .retry_when(|_| true, fixed(Duration::from_secs(1)))
///     .timeout_total(Duration::from_millis(1500))
///     .await
///     .unwrap_err();
///
/// assert_eq!(error.kind(), ErrorKind::TotalTimeout);
/// assert_eq!(error.last_failure(), Some(&"HTTP 503"));
/// assert_eq!(
///     error.to_string(),
///     "total deadline of 1.5s passed after 2 attempts; last failure: HTTP 503",
/// );
/// # }
/// ```
#[derive(Clone, PartialEq, Eq)]
pub struct Error<E> {
    pub(crate) cause: Cause,
    pub(crate) attempts: u32,
    pub(crate) elapsed: Elapsed,
    pub(crate) stop_reason: Option<StopReason>,
    pub(crate) retry_after: Option<Duration>,
    pub(crate) last_failure: Option<E>,
    pub(crate) is_from_fallback: bool,
    pub(crate) trail: Option<Box<Trail>>,
}

impl<E> Error<E> {
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn new(cause: Cause, attempts: u32, elapsed: Elapsed, last: Option<E>) -> Self {
        let (stop_reason, retry_after) = match &cause {
            Cause::Timeout(Deadline::Total(_)) => (Some(StopReason::NoTimeLeft), None),
            Cause::Rejected(rejection) => (None, rejection.retry_after().or(Some(Duration::ZERO))),
            Cause::Refused(refusal) => (None, refusal.retry_after()),
            _ => (None, None),
        };
        Self {
            cause,
            attempts,
            elapsed,
            stop_reason,
            retry_after,
            last_failure: last,
            is_from_fallback: false,
            trail: None,
        }
    }

    /// What ended the attempt or the chain.
    pub fn kind(&self) -> ErrorKind {
        self.cause.kind()
    }

    /// How often the operation really started, over all retry layers. A rejected call is not counted.
    pub fn attempts(&self) -> u32 {
        self.attempts
    }

    /// The time from the chain's first poll to its end, or, inside a filter or a hook, to now.
    pub fn elapsed(&self) -> Duration {
        self.elapsed.get()
    }

    /// Why there was no further retry; `None` if no retry or total deadline has decided that.
    #[doc(alias = "isRetryExhausted")]
    pub fn stop_reason(&self) -> Option<StopReason> {
        self.stop_reason
    }

    /// Whether one of the chain's own deadlines passed.
    ///
    /// A timeout that the operation itself reports is a failure like any other: test for it with
    /// [`failed_with`](Self::failed_with).
    #[doc(alias("TimeoutRejectedException", "TimeoutError"))]
    pub fn is_timeout(&self) -> bool {
        matches!(self.cause, Cause::Timeout(_))
    }

    /// Which limit passed, if this [is a timeout](Self::is_timeout).
    pub fn timeout(&self) -> Option<TimeoutKind> {
        let Cause::Timeout(deadline) = self.cause else { return None };
        Some(match deadline {
            Deadline::Connect(_) => TimeoutKind::Connect,
            Deadline::FirstItem(_) => TimeoutKind::FirstItem,
            Deadline::Attempt(_) => TimeoutKind::Each,
            Deadline::Total(_) => TimeoutKind::Total,
        })
    }

    /// Whether a breaker or another guard refused the call before it started.
    pub fn is_rejected(&self) -> bool {
        matches!(self.cause, Cause::Rejected(_) | Cause::Refused(_))
    }

    /// Whether it is a [`fallback`](crate::Chain::fallback) that failed. Its failure then says
    /// nothing of the attempts before it.
    pub fn is_from_fallback(&self) -> bool {
        self.is_from_fallback
    }

    /// Which guard refused the call and why, if it [was rejected](Self::is_rejected).
    pub fn refusal(&self) -> Option<&Refusal> {
        match &self.cause {
            Cause::Rejected(refusal) | Cause::Refused(refusal) => Some(refusal),
            _ => None,
        }
    }

    /// How long to wait before calling again, if an open circuit, a guard or a
    /// [`Verdict`](crate::Verdict) gave a time.
    pub fn retry_after(&self) -> Option<Duration> {
        self.retry_after
    }

    /// After a [`failover`](crate::Chain::failover), the name of each endpoint that failed or could
    /// not take the call, with the reason. The error's text has them too.
    pub fn endpoints(&self) -> impl Iterator<Item = (&str, &str)> {
        let reasons = self.trail.iter().flat_map(|trail| &trail.reasons);
        reasons.map(|(name, reason)| (&**name, &**reason))
    }

    /// Whether the operation itself failed, with an error that passes `test`.
    ///
    /// This is the usual way to write a filter. It is false for a timeout, whatever an earlier
    /// attempt failed with.
    ///
    /// ```
    /// # use {persevere::{prelude::*, schedule::*}, std::time::Duration};
    /// # fn secs(n: u64) -> Duration { Duration::from_secs(n) }
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// let mut statuses = [503, 404].into_iter();
    /// let call = defer(|| std::future::ready(Err::<(), _>(statuses.next().unwrap())))
    ///     .retry_when(|error| error.failed_with(|&status| status >= 500), fixed(secs(1)));
    ///
    /// assert_eq!(call.await.unwrap_err().to_string(), "failed after 2 attempts: 404");
    /// # }
    /// ```
    pub fn failed_with(&self, test: impl FnOnce(&E) -> bool) -> bool {
        self.failure().is_some_and(test)
    }

    /// The operation's error, if the kind is [`Failed`](ErrorKind::Failed).
    ///
    /// Match on this in a filter. Unlike [`last_failure`](Self::last_failure), it is `None` for a
    /// timeout or a rejection, whatever an earlier attempt failed with.
    ///
    /// ```
    /// # use {persevere::{prelude::*, schedule::*}, std::time::Duration};
    /// # fn secs(n: u64) -> Duration { Duration::from_secs(n) }
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// let call = defer(|| async { Err::<(), _>(503) }).retry_when(|_| true, fixed(secs(2)));
    /// let error = call.timeout_total(secs(1)).await.unwrap_err();
    ///
    /// assert_eq!((error.failure(), error.last_failure()), (None, Some(&503)));
    /// # }
    /// ```
    pub fn failure(&self) -> Option<&E> {
        self.last_failure.as_ref().filter(|_| matches!(self.cause, Cause::Failed))
    }

    /// The operation's latest own error, also when a deadline cut a later attempt.
    pub fn last_failure(&self) -> Option<&E> {
        self.last_failure.as_ref()
    }

    /// Takes the [`last_failure`](Self::last_failure) out, whatever the kind.
    pub fn into_last_failure(self) -> Option<E> {
        self.last_failure
    }

    /// Changes the type of the operation's error. The kind, the counts and the times stay.
    pub fn map_failure<F>(self, map: impl FnOnce(E) -> F) -> Error<F> {
        self.map_last(|failure| Some(map(failure)))
    }

    /// Takes the operation's error out, unchanged.
    ///
    /// # Errors
    ///
    /// Gives `self` back if the kind is not [`Failed`](ErrorKind::Failed).
    pub fn into_failure(self) -> Result<E, Self> {
        match self {
            Self { cause: Cause::Failed, last_failure: Some(failure), .. } => Ok(failure),
            other => Err(other),
        }
    }

    /// The operation's error as it was, or any other kind converted from [`Interrupted`].
    ///
    /// This suits `anyhow::Error`, `Box<dyn Error>`, `io::Error` and enums with a
    /// `#[from] Interrupted` variant. The original error can still be matched or downcast.
    ///
    /// ```
    /// use persevere::{Error, prelude::*};
    /// use std::{future::pending, time::Duration};
    ///
    /// async fn read() -> anyhow::Result<String> {
    ///     let silent = pending::<anyhow::Result<String>>();
    ///     silent.timeout_total(Duration::from_secs(1)).await.map_err(Error::into_inner)
    /// }
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// assert!(read().await.unwrap_err().is::<persevere::Interrupted>());
    /// # }
    /// ```
    pub fn into_inner(self) -> E
    where
        E: From<Interrupted> + fmt::Display,
    {
        self.into_inner_with(E::from)
    }

    /// [`into_inner`](Self::into_inner) with a closure in place of `From<Interrupted>`.
    ///
    /// ```
    /// # use {persevere::{ErrorKind, prelude::*, schedule::*}, std::time::Duration};
    /// # fn secs(n: u64) -> Duration { Duration::from_secs(n) }
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// let call = std::future::pending::<Result<(), u16>>().timeout_total(secs(1));
    /// let status = call.await.unwrap_err().into_inner_with(|it| if it.is_timeout() { 504 } else { 503 });
    /// assert_eq!(status, 504);
    /// # }
    /// ```
    pub fn into_inner_with(self, convert: impl FnOnce(Interrupted) -> E) -> E
    where
        E: fmt::Display,
    {
        self.into_failure().unwrap_or_else(|error| convert(Interrupted::new(error)))
    }

    pub(crate) fn map_last<F>(self, map: impl FnOnce(E) -> Option<F>) -> Error<F> {
        let Self {
            cause,
            attempts,
            elapsed,
            stop_reason,
            retry_after,
            last_failure,
            is_from_fallback,
            trail,
        } = self;
        let last_failure = last_failure.and_then(map);
        Error {
            cause,
            attempts,
            elapsed,
            stop_reason,
            retry_after,
            last_failure,
            is_from_fallback,
            trail,
        }
    }

    #[inline]
    pub(crate) fn setback(&mut self) -> Option<&mut (dyn Setback + 'static)> {
        Some(&mut *self.trail.as_mut()?.setback.as_mut()?.0)
    }

    /// Takes in that a filter wants another attempt, after any wait that the callee has demanded.
    #[inline]
    pub(crate) fn note_match(&mut self, demand: Option<Duration>) {
        self.retry_after = match self.setback() {
            Some(setback) => {
                let all_out_for = setback.pause(demand);
                setback.blame();
                all_out_for
            }
            None => self.retry_after.max(demand),
        };
    }

    /// Takes in that a filter wants no other attempt.
    #[inline]
    pub(crate) fn note_mismatch(&mut self) {
        self.setback().into_iter().for_each(Setback::excuse);
    }

    /// Whether its failure has been moved to another error, which has it as its last failure.
    pub(crate) fn lacks_failure(&self) -> bool {
        matches!(self, Self { cause: Cause::Failed, last_failure: None, .. })
    }

    pub(crate) fn as_ref(&self) -> Error<&E> {
        let Self { attempts, stop_reason, retry_after, is_from_fallback, .. } = *self;
        let (cause, elapsed) = (self.cause.clone(), self.elapsed.clone());
        let (last_failure, trail) = (self.last_failure.as_ref(), self.trail.clone());
        Error {
            cause,
            attempts,
            elapsed,
            stop_reason,
            retry_after,
            last_failure,
            is_from_fallback,
            trail,
        }
    }
}

impl<E> Error<Error<E>> {
    pub(crate) fn flatten(mut self) -> Error<E> {
        if let (Cause::Failed, Some(inner)) = (&self.cause, &self.last_failure) {
            self.cause = inner.cause.clone();
            self.is_from_fallback |= inner.is_from_fallback;
            self.stop_reason = self.stop_reason.or(inner.stop_reason);
            self.retry_after = self.retry_after.max(inner.retry_after);
            self.trail = self.trail.or_else(|| inner.trail.clone());
        }
        self.map_last(|inner| inner.last_failure)
    }
}

/// Names the last failure although `source()` has it too, because most logs print one line.
impl<E: fmt::Display> fmt::Display for Error<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let attempts = self.attempts;
        let plural = if attempts == 1 { "" } else { "s" };
        match &self.cause {
            Cause::Failed => write!(f, "failed after {attempts} attempt{plural}")?,
            Cause::Timeout(deadline) => write!(f, "{deadline} after {attempts} attempt{plural}")?,
            Cause::Cancelled => write!(f, "cancelled after {attempts} attempt{plural}")?,
            Cause::NotAccepted => write!(f, "no value was accepted in {attempts} attempt{plural}")?,
            Cause::Rejected(rejection) => write!(f, "{rejection}")?,
            Cause::Refused(refusal) => write!(f, "{refusal}")?,
        }
        match (&self.cause, &self.last_failure) {
            (_, None) => Ok(()),
            (Cause::Failed, Some(failure)) => write!(f, ": {failure}"),
            // The rejection has just named the circuit's last failure, which may be another call's.
            (Cause::Rejected(_), Some(failure)) => write!(f, "; this call last saw: {failure}"),
            (_, Some(failure)) => write!(f, "; last failure: {failure}"),
        }?;
        self.trail.iter().try_for_each(|trail| write!(f, "{trail}"))
    }
}

impl<E: fmt::Debug> fmt::Debug for Error<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Error");
        fields
            .field("kind", &self.kind())
            .field("attempts", &self.attempts)
            .field("elapsed", &self.elapsed())
            .field("stop_reason", &self.stop_reason)
            .field("retry_after", &self.retry_after)
            .field("last_failure", &self.last_failure);
        if let Some(trail) = &self.trail {
            fields.field("endpoints", &trail.reasons);
        }
        fields.finish()
    }
}

impl<E: std::error::Error + 'static> std::error::Error for Error<E> {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.last_failure.as_ref().map(|failure| failure as _)
    }
}
