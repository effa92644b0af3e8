//! One attempt: the headers that it sends, and the status that it gives to the chain.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use persevere::Attempt;
use tokio::time::{Instant, sleep};
use tonic::{Code, Request, Status};

use crate::failure::{Cause, may_have_run, normalize};
use crate::headers;
use crate::method::{Method, Reply};

/// An expiry this near to the chain's deadline is that deadline. Peers round a timeout down.
const ROUNDING: Duration = Duration::from_millis(10);

/// How long such an expiry waits for the chain's timer. A chain that has left the scope of a
/// propagated deadline has none.
const GRACE: Duration = Duration::from_secs(1);

/// In a response's extensions if another attempt of the same call may have been carried out too.
///
/// ```
/// use persevere_tonic::{PossibleRepeat, call_with};
/// # use prices::{PricesClient, Query, Shop};
///
/// # #[tokio::main] async fn main() -> Result<(), tonic::Status> {
/// # let (policy, client) = (persevere::Policy::default(), Shop::default().serve());
/// let response = call_with(&policy, &client, PricesClient::get, Query::of("tea")).await?;
/// let ran_once = response.extensions().get::<PossibleRepeat>().is_none();
/// assert!(ran_once);
/// # Ok(()) }
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[doc(alias = "duplicate")]
pub struct PossibleRepeat;

/// What the attempts of one call share.
#[derive(Clone, Default)]
pub(crate) struct History(Arc<Mutex<Attempts>>);

#[derive(Default)]
struct Attempts {
    started: u32,
    /// Those that are running, were cut, or failed in a way that does not rule it out.
    may_have_run: u32,
    first_at: Option<Instant>,
}

impl History {
    fn attempts(&self) -> MutexGuard<'_, Attempts> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Makes the next attempt the first of a new call.
    pub(crate) fn clear(&self) {
        *self.attempts() = Attempts::default();
    }

    pub(crate) fn may_have_run(&self) -> bool {
        self.attempts().may_have_run > 0
    }

    /// Sets the attempt's headers.
    fn start<Req>(
        &self,
        request: &mut Request<Req>,
        attempt: Attempt,
    ) -> Result<Deadlines, Status> {
        // Each round of a `repeat` is a call of its own.
        if attempt.number() == 1 {
            self.clear();
        }
        let not_sent = |status: Status| Cause::NotSent.explain(status.code(), status);
        let (mut attempts, now) = (self.attempts(), Instant::now());
        let headers = request.metadata_mut().as_mut();

        let spent = now - *attempts.first_at.get_or_insert(now);
        let own = headers::timeout(headers).map_err(not_sent)?.map(|own| own.saturating_sub(spent));
        if own == Some(Duration::ZERO) {
            return Err(not_sent(Status::deadline_exceeded("the request's timeout has passed")));
        }
        if let Some(left) = own.into_iter().chain(attempt.remaining()).min() {
            headers::set_timeout(headers, left);
        }
        headers::set_previous_attempts(headers, attempts.started);
        attempts.started = attempts.started.saturating_add(1);
        attempts.may_have_run = attempts.may_have_run.saturating_add(1);
        Ok(Deadlines { chain: attempt.deadline(), own: own.and_then(|own| now.checked_add(own)) })
    }

    /// Makes an attempt whose response is one message.
    pub(crate) async fn unary<C, Req, Res>(
        self,
        mut client: C,
        method: impl Method<C, Req, Res>,
        mut request: Request<Req>,
        attempt: Attempt,
    ) -> Reply<Res> {
        let deadlines = self.start(&mut request, attempt)?;
        let status = match method.start(&mut client, request).await {
            Ok(mut response) => {
                if self.attempts().may_have_run > 1 {
                    response.extensions_mut().insert(PossibleRepeat);
                }
                return Ok(response);
            }
            Err(status) => normalize(status, true),
        };
        if !may_have_run(&status) {
            let mut attempts = self.attempts();
            attempts.may_have_run = attempts.may_have_run.saturating_sub(1);
        }
        Err(deadlines.settle(status).await)
    }

    /// Opens a server stream. Its errors must go through [`Deadlines::settle_stream`].
    pub(crate) async fn open<C, Req, S>(
        self,
        mut client: C,
        method: impl Method<C, Req, S>,
        mut request: Request<Req>,
        attempt: Attempt,
    ) -> Result<(S, Deadlines), Status> {
        let deadlines = self.start(&mut request, attempt)?;
        let status = match method.start(&mut client, request).await {
            Ok(response) => return Ok((response.into_inner(), deadlines)),
            Err(status) => status,
        };
        Err(deadlines.settle_stream(status).await)
    }
}

/// The deadlines whose nearer one the server was told.
#[derive(Clone, Copy)]
pub(crate) struct Deadlines {
    chain: Option<Instant>,
    /// From the request's own `grpc-timeout`.
    own: Option<Instant>,
}

impl Deadlines {
    pub(crate) async fn settle_stream(self, status: Status) -> Status {
        self.settle(normalize(status, false)).await
    }

    /// The server's timer and tonic's race the chain's. If one of them wins, the attempt waits to be
    /// cut all the same, so that filters, breakers and observers see one result.
    async fn settle(self, status: Status) -> Status {
        // Some servers reset the stream at the deadline, which tonic reports as `Cancelled`.
        if !matches!(status.code(), Code::DeadlineExceeded | Code::Cancelled) {
            return status;
        }
        let is_near = |at: Option<Instant>| at.is_some_and(|at| at <= Instant::now() + ROUNDING);
        if is_near(self.chain) {
            Box::pin(sleep(GRACE)).await;
        } else if !is_near(self.own) {
            return status;
        }
        Cause::CallersDeadline.explain(Code::DeadlineExceeded, status)
    }
}
