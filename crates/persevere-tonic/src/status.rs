//! A chain's error as a `Status`, and back.

use std::{error::Error as _, fmt, sync::Arc};

use persevere::{Error, ErrorKind, Refusal};
use tonic::{Code, Status};

use crate::cause::{Cause, Finding};
use crate::{headers, pushback};

/// The source of a status that was made from a chain's error.
struct Ended {
    error: Error<Status>,
    outcome_unknown: bool,
}

impl fmt::Display for Ended {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let brief = |status: Status| format!("{:?} {:?}", status.code(), status.message());
        self.error.clone().map_failure(brief).fmt(f)
    }
}

/// The `Display` of a `Status` prints this, so it leaves out the metadata, which may hold secrets.
impl fmt::Debug for Ended {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Ended {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.error.last_failure()?.source()
    }
}

/// Turns a chain's error into a `Status`, from which [`chain_error`] gives it back.
///
/// | The chain ended with | Status |
/// |---|---|
/// | A failure | The last attempt's, with its message, details and metadata |
/// | Any timeout, or a rate limiter's wait that would reach the deadline | `DeadlineExceeded` |
/// | An open circuit | `Unavailable` |
/// | Any other refusal by a bulkhead, a rate limiter or another guard | `ResourceExhausted` |
/// | `cancel_on` or `stop_on` | `Cancelled` |
///
/// A handler may pass the status on to its own caller, so in the last four rows the message names
/// only the kind. The rest is in the `source()`, which the status prints and does not send. If the
/// circuit or the guard knows when it will admit a call again, that time is the status's pushback.
///
/// ```
/// use persevere::prelude::*;
/// use std::{future::pending, time::Duration};
/// use tonic::{Code, Status};
///
/// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
/// let call = pending::<Result<(), Status>>().timeout_total(Duration::from_secs(2));
/// let status = call.await.map_err(persevere_tonic::into_status).unwrap_err();
/// assert_eq!((status.code(), status.message()), (Code::DeadlineExceeded, "total timeout"));
/// # }
/// ```
pub fn into_status(error: Error<Status>) -> Status {
    // A failure knows nothing of what started after it. A timeout or a cancellation may have cut a
    // fallback, which is not even counted.
    let is_cut = error.failure().is_none() && !error.is_rejected();
    let unseen = error.last_failure().map(|last| if is_cut { 0 } else { unseen_attempts(last) });
    // A fallback's status vouches for none of the attempts.
    let vouched = unseen.filter(|_| !error.is_from_fallback());
    let outcome_unknown = unseen == Some(0) || error.attempts() > vouched.unwrap_or(0);
    with_outcome(error, outcome_unknown)
}

pub(crate) fn with_outcome(error: Error<Status>, outcome_unknown: bool) -> Status {
    let code = match error.kind() {
        ErrorKind::AttemptTimeout | ErrorKind::TotalTimeout => Code::DeadlineExceeded,
        ErrorKind::CircuitOpen => Code::Unavailable,
        _ if error.refusal().is_some_and(Refusal::is_for_deadline) => Code::DeadlineExceeded,
        ErrorKind::Refused => Code::ResourceExhausted,
        ErrorKind::Cancelled => Code::Cancelled,
        _ => Code::Unknown,
    };
    let mut status =
        error.failure().cloned().unwrap_or_else(|| Status::new(code, error.kind().to_string()));
    if error.failure().is_none() {
        let previous = error.attempts().saturating_sub(1);
        headers::set_previous_attempts(status.metadata_mut().as_mut(), previous);
    }
    // A half-open circuit gives zero, which would call everyone back at once.
    if let Some(wait) = error.retry_after().filter(|wait| error.is_rejected() && !wait.is_zero()) {
        pushback::demand(&mut status, wait);
    }
    status.set_source(Arc::new(Ended { error, outcome_unknown }));
    status
}

/// The cause of an attempt's failure, or of a whole call's, which can be an attempt of an outer chain.
pub(crate) fn cause_of(status: &Status) -> Option<Cause> {
    match chain_error(status) {
        Some(error) if error.is_rejected() => Some(Cause::NotSent),
        Some(error) => cause_of(error.failure()?),
        None => Finding::of(status).map(|finding| finding.cause),
    }
}

fn ended(status: &Status) -> Option<&Ended> {
    status.source()?.downcast_ref()
}

/// The chain's error behind a status from [`call_with`](crate::call_with) or [`into_status`]. It has
/// the number of attempts, and why there were no more.
///
/// ```
/// use persevere::StopReason;
/// use persevere_tonic::{call_with, chain_error};
/// # use prices::{PricesClient, Query, Shop};
///
/// # #[tokio::main] async fn main() {
/// # let policy = persevere::Policy::default();
/// let client = Shop::default().on_get(|_| async { Err(tonic::Status::not_found("no tea")) }).serve();
/// let status = call_with(&policy, &client, PricesClient::get, Query::of("tea")).await.unwrap_err();
///
/// assert_eq!(chain_error(&status).unwrap().stop_reason(), Some(StopReason::NotRetryable));
/// # }
/// ```
pub fn chain_error(status: &Status) -> Option<&Error<Status>> {
    ended(status).map(|ended| &ended.error)
}

/// Whether the server may have carried out a call that failed with `status`.
///
/// It is false only with proof that no attempt reached a handler, such as a refused connection or an
/// open circuit. No status from the server is such proof, because a handler can fail after it has
/// acted, or pass on another service's status.
///
/// A chain does not count its `fallback` as an attempt. So once a fallback has failed, its status may
/// say nothing of the attempt before it. Ask about that one in the fallback's filter.
///
/// ```
/// use persevere_tonic::{call_with, outcome_unknown};
/// # use prices::{PricesClient, Query, Shop};
///
/// # #[tokio::main] async fn main() {
/// # let policy = persevere::Policy::default().no_retry();
/// # let stopped = prices::listen().1;
/// # let failing = Shop::default().on_get(|_| async { Err(tonic::Status::unavailable("")) }).serve();
/// let get = |client| call_with(&policy, client, PricesClient::get, Query::of("tea"));
///
/// assert!(!outcome_unknown(&get(&stopped).await.unwrap_err()));
/// assert!(outcome_unknown(&get(&failing).await.unwrap_err()));
/// # }
/// ```
pub fn outcome_unknown(status: &Status) -> bool {
    unseen_attempts(status) == 0
}

/// How many attempts `status` proves not to have run. A whole call is one attempt of an outer chain.
fn unseen_attempts(status: &Status) -> u32 {
    match ended(status) {
        Some(ended) => u32::from(!ended.outcome_unknown),
        None => Finding::of(status).map_or(0, |finding| finding.unseen_attempts),
    }
}
