//! One attempt: the headers that it sends, and the status that it gives to the chain.

use std::time::Duration;

use persevere::Attempt;
use tokio::time::{Instant, sleep};
use tonic::{Code, Request, Response, Status};

use crate::failure::{Answer, Cause, normalize};
use crate::headers;
use crate::history::{History, Running};
use crate::method::{ClientMethod, Reply};

/// A `DeadlineExceeded` this near to the chain's deadline is that deadline. Servers keep a margin.
const MARGIN: Duration = Duration::from_millis(100);

/// So is a `Cancelled` this near, since some servers reset the stream at the deadline.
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

/// Makes an attempt whose response is one message.
pub(crate) async fn unary<C, Req, Res>(
    history: History,
    client: C,
    method: impl ClientMethod<C, Req, Res>,
    request: Request<Req>,
    attempt: Attempt,
) -> Reply<Res> {
    let sent = send(history, client, method, request, attempt, Answer::Unary).await;
    sent.map(|(response, _)| response)
}

/// Makes an attempt. The later errors of a stream must go through [`Deadlines::settle_stream`].
pub(crate) async fn send<C, Req, Res>(
    history: History,
    mut client: C,
    method: impl ClientMethod<C, Req, Res>,
    mut request: Request<Req>,
    attempt: Attempt,
    answer: Answer,
) -> Result<(Response<Res>, Deadlines), Status> {
    let (running, deadlines) = start(history, &mut request, attempt)?;
    match method.start(&mut client, request).await {
        Ok(mut response) => {
            if running.may_be_a_repeat() {
                response.extensions_mut().insert(PossibleRepeat);
            }
            Ok((response, deadlines))
        }
        Err(status) => Err(deadlines.settle(running.fail(normalize(status, answer))).await),
    }
}

/// Sets the attempt's headers.
fn start<Req>(
    history: History,
    request: &mut Request<Req>,
    attempt: Attempt,
) -> Result<(Running, Deadlines), Status> {
    // Each round of a `repeat` is a call of its own.
    if attempt.number() == 1 {
        history.clear();
    }
    let not_sent = |status: Status| Cause::NotSent.explain(status.code(), status);
    let (headers, now) = (request.metadata_mut().as_mut(), Instant::now());

    let spent = now - history.first_attempt_at(now);
    let own = headers::timeout(headers).map_err(not_sent)?.map(|own| own.saturating_sub(spent));
    if own == Some(Duration::ZERO) {
        return Err(not_sent(Status::deadline_exceeded("the request's timeout has passed")));
    }
    if let Some(left) = own.into_iter().chain(attempt.remaining()).min() {
        headers::set_timeout(headers, left);
    }
    let (running, previous) = history.start().map_err(not_sent)?;
    headers::set_previous_attempts(headers, previous);
    let own = own.and_then(|own| now.checked_add(own));
    Ok((running, Deadlines { chain: attempt.deadline(), own }))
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
        self.settle(normalize(status, Answer::Stream)).await
    }

    /// The server's timer and tonic's race the chain's. If one of them wins, the attempt waits to be
    /// cut all the same, so that filters, breakers and observers see one result.
    async fn settle(self, status: Status) -> Status {
        let window = match status.code() {
            Code::DeadlineExceeded => MARGIN,
            Code::Cancelled => ROUNDING,
            _ => return status,
        };
        let is_near = |at: Option<Instant>| at.is_some_and(|at| at <= Instant::now() + window);
        if is_near(self.chain) {
            Box::pin(sleep(GRACE)).await;
        } else if !is_near(self.own) {
            return status;
        }
        Cause::CallersDeadline.explain(Code::DeadlineExceeded, status)
    }
}
