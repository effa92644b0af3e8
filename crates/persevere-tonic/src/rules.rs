//! Which statuses are retried, and which count against a breaker.

use persevere::{Error, ErrorKind, Verdict, breaker::Class};
use tonic::{Code, Status};

use crate::failure::Cause;
use crate::headers::{Pushback, pushback};

/// A filter for `retry_when` that retries `codes` and obeys `grpc-retry-pushback-ms`.
///
/// An attempt that passes its time limit counts as `DeadlineExceeded`, so name that code only for a
/// call that is safe to repeat. An open circuit and a guard's refusal are not retried.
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
pub fn retry_on<I: IntoIterator<Item = Code>>(
    codes: I,
) -> impl Fn(&Error<Status>) -> Verdict + Copy + Send + Sync + use<I> {
    let filter = Filter::of(codes);
    move |error| filter.verdict(error)
}

#[derive(Clone, Copy)]
pub(crate) struct Filter {
    /// A bit for each code.
    codes: u32,
    pub(crate) is_idempotent: bool,
}

impl Filter {
    pub(crate) fn of(codes: impl IntoIterator<Item = Code>) -> Self {
        let codes = codes.into_iter().fold(0, |bits, code| bits | 1 << code as u32);
        Self { codes, is_idempotent: false }
    }

    fn names(self, code: Code) -> bool {
        self.codes >> code as u32 & 1 == 1 || (self.is_idempotent && code == Code::DeadlineExceeded)
    }

    pub(crate) fn verdict(self, error: &Error<Status>) -> Verdict {
        let Some(status) = error.failure() else {
            let is_attempts = error.kind() == ErrorKind::AttemptTimeout;
            return (is_attempts && self.names(Code::DeadlineExceeded)).into();
        };
        let may_resend = match Cause::of(status) {
            Some(Cause::NotSent) => false,
            Some(Cause::LostAfterHeaders) => self.is_idempotent,
            _ => true,
        };
        match pushback(status.metadata().as_ref()) {
            _ if !may_resend || !self.names(status.code()) => Verdict::Stop,
            Pushback::Absent => Verdict::Retry,
            Pushback::Wait(wait) => Verdict::RetryExactly(wait),
            Pushback::DoNotRetry => Verdict::Stop,
        }
    }
}

/// A classifier for a circuit breaker or an adaptive bulkhead, which counts the server's ill health.
///
/// | Status | Class |
/// |---|---|
/// | `Unavailable`, `DeadlineExceeded`, `ResourceExhausted`, `Internal`, `Unknown`, `DataLoss` | `Failure` |
/// | `Cancelled`, a connection that closes in good order, and the request's own timeout | `Ignored` |
/// | Any other, such as `NotFound` or `InvalidArgument` | `Success` |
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
    if let Some(Cause::NotSent | Cause::CallersDeadline | Cause::Closing) = Cause::of(status) {
        return Class::Ignored;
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
