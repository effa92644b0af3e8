//! Which statuses are retried, and which count against a breaker.

use std::{borrow::Borrow, time::Duration};

use persevere::{Error, ErrorKind, Verdict, breaker::Class};
use tonic::{Code, Status};

use crate::cause::{Cause, Finding};
use crate::pushback::{Pushback, named_wait};
use crate::status::{cause_of, outcome_unknown};

/// A6 makes no more attempts than this. A policy may, so from here on a pushback that is shorter than
/// `SHORT` no longer shortens the schedule's wait.
const MOST_ATTEMPTS_OF_A6: u32 = 5;
const SHORT: Duration = Duration::from_millis(100);

/// A filter for `retry_when` that retries `codes`, and waits as long as the server demands.
///
/// Name only codes after which the call is safe to repeat: a lost connection is `Unavailable` too.
/// Naming `DeadlineExceeded` says that the call is idempotent. It is then also retried after an attempt
/// timeout, and when a unary response breaks off. An open circuit and a guard's refusal are not retried.
///
/// ```
/// use persevere::{prelude::*, schedule::immediate};
/// use tonic::{Code, Status};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() {
/// let mut answers = [Status::aborted("conflict"), Status::not_found("no tea")].into_iter();
/// let call = defer(|| std::future::ready(Err::<(), _>(answers.next().unwrap())))
///     .retry_when(persevere_tonic::retry_on([Code::Aborted]), immediate().retries(5));
///
/// assert_eq!(call.await.unwrap_err().attempts(), 2);
/// # }
/// ```
#[doc(alias = "retryableStatusCodes")]
pub fn retry_on<I: IntoIterator<Item: Borrow<Code>>>(
    codes: I,
) -> impl Fn(&Error<Status>) -> Verdict + Copy + Send + Sync + use<I> {
    let codes = Codes::of(codes);
    move |error| codes.verdict(error)
}

/// A bit for each code that is retried.
#[derive(Clone, Copy, Default)]
pub(crate) struct Codes(u32);

impl Codes {
    pub(crate) fn of(codes: impl IntoIterator<Item: Borrow<Code>>) -> Self {
        codes.into_iter().fold(Self::default(), |codes, code| codes.with(*code.borrow()))
    }

    pub(crate) fn with(self, code: Code) -> Self {
        Self(self.0 | 1 << code as u32)
    }

    fn has(self, code: Code) -> bool {
        self.0 >> code as u32 & 1 == 1
    }

    pub(crate) fn verdict(self, error: &Error<Status>) -> Verdict {
        let is_idempotent = self.has(Code::DeadlineExceeded);
        let Some(status) = error.failure() else {
            return (is_idempotent && error.kind() == ErrorKind::AttemptTimeout).into();
        };
        let may_resend = match cause_of(status) {
            Some(Cause::NotSent) => false,
            Some(Cause::LostAfterHeaders) => is_idempotent,
            _ => true,
        };
        if !may_resend || !self.has(status.code()) {
            return named_wait(status).map_or(Verdict::Pass, Verdict::NotBefore);
        }
        match Pushback::of(status) {
            Pushback::Absent => Verdict::Retry,
            Pushback::Exactly(wait) if wait >= SHORT || error.attempts() < MOST_ATTEMPTS_OF_A6 => {
                Verdict::RetryExactly(wait)
            }
            Pushback::Exactly(wait) | Pushback::AtLeast(wait) => Verdict::RetryAfter(wait),
            Pushback::DoNotRetry => named_wait(status).map_or(Verdict::Stop, Verdict::NotBefore),
        }
    }

    /// Also retries what no handler has seen, which is safe for any call. That is always `Unavailable`.
    pub(crate) fn verdict_or_unseen(self, error: &Error<Status>) -> Verdict {
        let is_unseen = error.failed_with(|status| match Finding::of(status) {
            Some(attempt) => !attempt.may_have_run,
            None => !outcome_unknown(status),
        });
        if is_unseen { self.with(Code::Unavailable) } else { self }.verdict(error)
    }
}

/// A classifier for a circuit breaker or an adaptive bulkhead, which counts the server's ill health.
///
/// | Status | Class |
/// |---|---|
/// | `Unavailable`, `DeadlineExceeded`, `ResourceExhausted`, `Internal`, `Unknown`, `DataLoss`, and a stream that the server resets | `Failure` |
/// | `Cancelled`, a connection that closes in good order, and a request that the client could not send | `Ignored` |
/// | Any other, such as `NotFound` or `InvalidArgument` | `Success` |
///
/// An error from a client's interceptor cannot be told from the server's, and counts by its code.
///
/// ```
/// use persevere::breaker::Class;
/// use persevere_tonic::classify;
/// use tonic::Status;
///
/// assert_eq!(classify(&Status::internal("disk failed")), Class::Failure);
/// assert_eq!(classify(&Status::not_found("no tea")), Class::Success);
/// ```
pub fn classify(status: &Status) -> Class {
    match cause_of(status) {
        Some(Cause::Unreachable | Cause::Reset | Cause::Lost | Cause::LostAfterHeaders) => {
            return Class::Failure;
        }
        Some(_) => return Class::Ignored,
        None => {}
    }
    match status.code() {
        Code::Unavailable
        | Code::DeadlineExceeded
        | Code::ResourceExhausted
        | Code::Internal
        | Code::Unknown
        | Code::DataLoss => Class::Failure,
        Code::Cancelled => Class::Ignored,
        _ => Class::Success,
    }
}
