use std::time::{Duration, SystemTime};

use crate::base::{
    Cause, Deadline, Elapsed, Error, ErrorKind, Opening, Refusal, Span, TimeoutKind,
};

/// Makes an [`Error`] of any kind, so that a filter can be tested without running a chain.
///
/// ```
/// use persevere::{Error, ErrorKind, testing::ErrorBuilder};
///
/// fn is_busy(error: &Error<u16>) -> bool {
///     error.failure() == Some(&503)
/// }
///
/// assert!(is_busy(&ErrorBuilder::new(ErrorKind::Failed).last_failure(503).build()));
/// assert!(!is_busy(&ErrorBuilder::new(ErrorKind::AttemptTimeout).last_failure(503).build()));
/// ```
#[derive(Debug, Clone)]
#[must_use = "a builder does nothing until `build` is called"]
pub struct ErrorBuilder<E> {
    kind: ErrorKind,
    timeout: TimeoutKind,
    attempts: u32,
    elapsed: Duration,
    retry_after: Option<Duration>,
    last_failure: Option<E>,
}

impl<E> ErrorBuilder<E> {
    /// Begins the error of a first attempt, with no time elapsed. A rejection has had no attempt.
    pub fn new(kind: ErrorKind) -> Self {
        let attempts = u32::from(!matches!(kind, ErrorKind::CircuitOpen | ErrorKind::Refused));
        Self {
            kind,
            timeout: TimeoutKind::Each,
            attempts,
            elapsed: Duration::ZERO,
            retry_after: None,
            last_failure: None,
        }
    }

    /// Begins the error of a first attempt that passed this limit.
    pub fn timed_out(timeout: TimeoutKind) -> Self {
        let is_total = timeout == TimeoutKind::Total;
        let kind = if is_total { ErrorKind::TotalTimeout } else { ErrorKind::AttemptTimeout };
        Self { timeout, ..Self::new(kind) }
    }

    /// Sets the operation's own error. For any kind but `Failed`, it is that of an earlier attempt.
    pub fn last_failure(self, failure: E) -> Self {
        Self { last_failure: Some(failure), ..self }
    }

    /// Sets [`Error::attempts`].
    pub fn attempts(self, attempts: u32) -> Self {
        Self { attempts, ..self }
    }

    /// Sets [`Error::elapsed`], which is also the limit that a timeout's message names.
    pub fn elapsed(self, elapsed: Duration) -> Self {
        Self { elapsed, ..self }
    }

    /// Sets [`Error::retry_after`].
    pub fn retry_after(self, wait: Duration) -> Self {
        Self { retry_after: Some(wait), ..self }
    }

    /// Makes the error.
    ///
    /// # Panics
    ///
    /// If the kind is `Failed` and there is no [`last_failure`](Self::last_failure).
    #[track_caller]
    pub fn build(self) -> Error<E> {
        let (elapsed, wait) = (Span::of(self.elapsed), self.retry_after.unwrap_or_default());
        let cause = match self.kind {
            ErrorKind::Failed => Cause::Failed,
            ErrorKind::AttemptTimeout => Cause::Timeout(match self.timeout {
                TimeoutKind::Connect => Deadline::Connect(elapsed),
                TimeoutKind::FirstItem => Deadline::FirstItem(elapsed),
                _ => Deadline::Attempt(elapsed),
            }),
            ErrorKind::TotalTimeout => Cause::Timeout(Deadline::Total(elapsed)),
            ErrorKind::Cancelled => Cause::Cancelled,
            ErrorKind::NotAccepted => Cause::NotAccepted,
            ErrorKind::Refused => {
                Cause::Refused(Refusal::new("a guard", "it is a test").with_retry_after(wait))
            }
            ErrorKind::CircuitOpen => {
                let last_failure = "it is a test".into();
                let opening = Opening { since: SystemTime::UNIX_EPOCH, failures: 1, last_failure };
                Cause::Rejected(Refusal::of_circuit("", opening).with_retry_after(wait))
            }
        };
        let error = Error::new(cause, self.attempts, Elapsed::Fixed(elapsed), self.last_failure);
        assert!(!error.lacks_failure(), "an error of the kind `Failed` needs a `last_failure`");
        Error { retry_after: self.retry_after.or(error.retry_after), ..error }
    }
}
