//! One attempt: the headers that it sends, and the status that it gives to the chain.

use std::time::Duration;

use futures_util::{Stream, stream::try_unfold};
use persevere::Attempt;
use tokio::time::{Instant, sleep, timeout_at};
use tonic::{Code, Request, Response, Status, Streaming};

use crate::cause::{Cause, Finding};
use crate::failure::{Shape, normalize};
use crate::headers;
use crate::history::{History, Running};
use crate::method::{ClientMethod, Reply};

/// A `DeadlineExceeded` this near to the chain's deadline is that deadline. Servers keep a margin.
const MARGIN: Duration = Duration::from_millis(100);

/// So is a `Cancelled` or a reset this near, since some servers reset the stream at the deadline.
const ROUNDING: Duration = Duration::from_millis(10);

/// How long such an expiry waits for the chain's timer. A chain that has left the scope of a
/// propagated deadline has none.
const GRACE: Duration = Duration::from_secs(1);

/// `Request` is not `Clone`, though its parts are.
pub(crate) fn copies<Req: Clone>(request: Request<Req>) -> impl Fn() -> Request<Req> {
    let (metadata, extensions, message) = request.into_parts();
    move || Request::from_parts(metadata.clone(), extensions.clone(), message.clone())
}

/// Makes an attempt whose response is one message.
pub(crate) async fn call<C, Req, Res>(
    history: History,
    client: C,
    method: impl ClientMethod<C, Req, Res>,
    request: Request<Req>,
    attempt: Attempt,
    shape: Shape,
) -> Reply<Res> {
    let sent = send(history, client, method, request, attempt, shape).await;
    sent.map(|(response, _)| response)
}

/// Makes an attempt. A response that is a stream is to be read through [`messages`].
pub(crate) async fn send<C, Req, Res>(
    history: History,
    mut client: C,
    method: impl ClientMethod<C, Req, Res>,
    mut request: Request<Req>,
    attempt: Attempt,
    shape: Shape,
) -> Result<(Response<Res>, Deadlines), Status> {
    let (running, deadlines) = start(&history, &mut request, attempt)?;
    match deadlines.bound(method.start(&mut client, request)).await {
        Ok(response) => Ok((running.succeed(response), deadlines)),
        Err(status) => Err(deadlines.settle(running.fail(normalize(status, shape))).await),
    }
}

pub(crate) fn messages<T>(
    stream: Streaming<T>,
    deadlines: Deadlines,
) -> impl Stream<Item = Result<T, Status>> {
    try_unfold(stream, move |mut stream| async move {
        match deadlines.bound(stream.message()).await {
            Ok(message) => Ok(message.map(|message| (message, stream))),
            Err(status) => Err(deadlines.settle(normalize(status, Shape::Resumed)).await),
        }
    })
}

/// Sets the attempt's headers.
fn start<Req>(
    history: &History,
    request: &mut Request<Req>,
    attempt: Attempt,
) -> Result<(Running, Deadlines), Status> {
    // Each round of a `repeat` is a call of its own.
    if attempt.number() == 1 {
        history.clear();
    }
    let (headers, now) = (request.metadata_mut().as_mut(), Instant::now());
    let not_sent = |status| history.not_sent(status);

    if attempt.endpoint().is_some() {
        // It would take the one server for several, and skip the waits that it is owed.
        return Err(not_sent(Status::invalid_argument(
            "this call has one client, so it cannot fail over: \
             make it with `clients[attempt]` inside `defer_with` instead",
        )));
    }
    let spent = now - history.first_attempt_at(now);
    let own = headers::timeout(headers).map_err(not_sent)?.map(|own| own.saturating_sub(spent));
    if own == Some(Duration::ZERO) {
        return Err(not_sent(expired()));
    }
    if let Some(left) = own.into_iter().chain(attempt.remaining()).min() {
        headers::set_timeout(headers, left);
    }
    let running = history.start().map_err(not_sent)?;
    headers::set_previous_attempts(headers, running.previous);
    let own = own.and_then(|own| now.checked_add(own));
    Ok((running, Deadlines { chain: attempt.deadline(), own }))
}

fn expired() -> Status {
    Status::deadline_exceeded("the request's timeout has passed")
}

/// The deadlines whose nearer one the server was told.
#[derive(Clone, Copy)]
pub(crate) struct Deadlines {
    chain: Option<Instant>,
    /// From the request's own `grpc-timeout`.
    own: Option<Instant>,
}

impl Deadlines {
    /// Enforces the request's own timeout, which tonic does only until the response's headers.
    async fn bound<T>(self, step: impl Future<Output = Result<T, Status>>) -> Result<T, Status> {
        match self.own.filter(|&own| self.chain.is_none_or(|chain| own < chain)) {
            // The timer is polled last, so a stream that is never pending would outrun it.
            Some(own) if own <= Instant::now() => Err(expired()),
            Some(own) => Box::pin(timeout_at(own, step)).await.unwrap_or_else(|_| Err(expired())),
            None => step.await,
        }
    }

    /// The server's timer and tonic's race the chain's. If one of them wins, the attempt waits to be
    /// cut all the same, so that filters, breakers and observers see one result.
    async fn settle(self, status: Status) -> Status {
        let window = match status.code() {
            Code::DeadlineExceeded => MARGIN,
            Code::Cancelled => ROUNDING,
            _ if Finding::of(&status).is_some_and(|it| it.cause == Cause::Reset) => ROUNDING,
            _ => return status,
        };
        let is_near = |at: Option<Instant>| at.is_some_and(|at| at <= Instant::now() + window);
        if is_near(self.chain) {
            Box::pin(sleep(GRACE)).await;
        } else if !is_near(self.own) {
            return status;
        }
        Cause::CallersDeadline.unproven().attach(Code::DeadlineExceeded, status)
    }
}
