//! One call: what an attempt does, and which failures the policy may retry.

use std::{
    future::{pending, poll_fn, ready},
    pin::{Pin, pin},
    sync::{Mutex, MutexGuard, PoisonError},
    task::Context,
    time::SystemTime,
};

use persevere::{ErrorKind, Verdict, breaker::Class, defer};
use reqwest::{RequestBuilder, Response};

use crate::{
    Decision, Error, HttpPolicy,
    failure::Failure,
    incoming::{Incoming, Rest},
    outgoing::Outgoing,
    redact,
    retry_after::requested_wait,
};

/// How much of a failed response is read during the wait, to free its connection for the retry.
const DRAIN_LIMIT: u32 = 64 * 1024;

pub(crate) type BoxFuture<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;

pub(crate) struct CallSettings<'a> {
    pub(crate) request: RequestBuilder,
    pub(crate) policy: HttpPolicy,
    pub(crate) idempotent: Option<bool>,
    pub(crate) body_limit: Option<u32>,
    pub(crate) cancel: Option<BoxFuture<'a, ()>>,
}

/// In a response's extensions if an earlier attempt of the same call may have been carried out.
///
/// The response may then describe the call's own work: "not found" for what it has just deleted,
/// or "exists" for what it has just created. Requests that only read, such as a GET, never get it.
///
/// ```no_run
/// # use persevere_reqwest::{PossibleRepeat, SendWith};
/// # async fn run(delete: reqwest::RequestBuilder, policy: persevere::Policy) -> Result<(), persevere_reqwest::Error> {
/// let response = delete.send_with(&policy).await?;
/// let never_existed =
///     response.status() == 404 && response.extensions().get::<PossibleRepeat>().is_none();
/// # Ok(()) }
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[doc(alias = "duplicate")]
pub struct PossibleRepeat;

pub(crate) async fn run(settings: CallSettings<'_>) -> Result<Response, Error> {
    let CallSettings { request, policy, idempotent, body_limit, cancel } = settings;
    let outgoing = match request.build_split() {
        (client, Ok(request)) => Outgoing::new(client, request),
        (_, Err(error)) => return fail_to_build(error).await,
    };
    let may_write = !outgoing.request().method().is_safe() || idempotent == Some(false);
    let idempotent = idempotent.unwrap_or_else(|| outgoing.is_idempotent());
    let exchange =
        Exchange { outgoing, policy, idempotent, may_write, body_limit, history: Mutex::default() };

    let result = {
        let policy = exchange.policy.for_host(exchange.outgoing.request().url());
        let attempts = defer(|| exchange.attempt());
        let chain = policy.apply_classified(attempts, |e| exchange.verdict(e), Failure::class);
        let mut chain = pin!(chain.cancel_on(cancel.unwrap_or_else(|| Box::pin(pending()))));
        poll_fn(|cx| {
            let poll = chain.as_mut().poll(cx);
            exchange.drain(cx);
            poll
        })
        .await
    };
    exchange.finish(result)
}

/// Fails outside the policy, so that an open circuit cannot hide the mistake.
async fn fail_to_build(error: reqwest::Error) -> Result<Response, Error> {
    let mut failure = Some(Failure::send(error, true));
    let once = defer(|| ready(Err(failure.take().expect("nothing retries this chain"))));
    once.await.map_err(|chain| Error::new(None, chain, None, false))
}

struct Exchange {
    outgoing: Outgoing,
    policy: HttpPolicy,
    idempotent: bool,
    may_write: bool,
    body_limit: Option<u32>,
    history: Mutex<AttemptHistory>,
}

/// What is known of the attempts so far, including those that timed out.
#[derive(Default)]
struct AttemptHistory {
    /// The attempts that the server may have carried out. Each counts until it is ruled out.
    maybe_applied: u32,
    last_response: Option<Incoming>,
}

impl Exchange {
    fn history(&self) -> MutexGuard<'_, AttemptHistory> {
        self.history.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn attempt(&self) -> Result<Response, Failure> {
        let applied_before = self.history().maybe_applied;
        self.history().maybe_applied = applied_before.saturating_add(1);
        let result = match self.outgoing.send().await {
            Ok(response) => self.receive(response).await,
            Err(error) => {
                let never_sent = self.was_never_sent(&error);
                Err(Failure::send(error, never_sent))
            }
        };
        if result.as_ref().is_err_and(|failure| self.had_no_effect(failure)) {
            self.history().maybe_applied = applied_before;
        }
        result
    }

    async fn receive(&self, response: Response) -> Result<Response, Failure> {
        self.history().last_response = None;
        let mut guard = ResponseGuard { exchange: self, response: None };
        let incoming = guard.response.insert(Incoming::new(response));
        let status = incoming.status();

        let peek = self.policy.peek_limit(status);
        if let Some(limit) = peek {
            incoming.read_ahead(limit).await;
        }
        let decision = self.policy.decide(&incoming.answer(peek));
        if decision != Decision::Accept {
            let own_wait =
                if let Decision::RetryAfter(wait) = decision { Some(wait) } else { None };
            let wait = own_wait.max(requested_wait(incoming.headers(), SystemTime::now()));
            return Err(Failure::Status { status, wait, refused: decision == Decision::Refused });
        }

        if let Some(limit) = self.body_limit {
            read_whole(incoming, limit).await?;
        }
        Ok(guard.response.take().expect("it was put there above").into_response())
    }

    fn was_never_sent(&self, error: &reqwest::Error) -> bool {
        // A builder error that names another URL is about a redirect's target.
        let own_url_is_bad =
            error.is_builder() && error.url() == Some(self.outgoing.request().url());
        // `is_connect` also finds a connection that the source of a streaming body failed to make.
        let failed_to_connect = error.is_connect() && self.outgoing.can_resend(true);
        own_url_is_bad || (failed_to_connect && self.is_never_redirected())
    }

    fn had_no_effect(&self, failure: &Failure) -> bool {
        failure.permits_any_retry()
            || matches!(failure, Failure::Status { status, .. }
                if status.is_client_error() && self.is_never_redirected())
    }

    /// If redirects are possible, a failure may come after the first server has acted on the
    /// request.
    fn is_never_redirected(&self) -> bool {
        self.policy.assume_no_redirects || self.outgoing.client_ignores_redirects()
    }

    fn verdict(&self, error: &persevere::Error<Failure>) -> Verdict {
        match (error.kind(), error.last_failure()) {
            (ErrorKind::AttemptTimeout, _) => {
                (self.idempotent && self.outgoing.can_resend(false)).into()
            }
            (ErrorKind::Failed, Some(failure)) if self.may_retry(failure) => {
                failure.requested_wait().map_or(Verdict::Retry, Verdict::RetryAfter)
            }
            _ => Verdict::Stop,
        }
    }

    fn may_retry(&self, failure: &Failure) -> bool {
        let failed_to_connect = failure.reqwest_error().is_some_and(reqwest::Error::is_connect);
        failure.class() == Class::Failure
            && (self.idempotent || failure.permits_any_retry())
            && self.outgoing.can_resend(failed_to_connect)
    }

    /// Reads the last failed response concurrently with the chain, so that a stalled body delays no
    /// retry.
    fn drain(&self, cx: &mut Context<'_>) {
        if let Some(response) = &mut self.history().last_response {
            let _ = response.poll_read_ahead(cx, DRAIN_LIMIT);
        }
    }

    fn finish(
        self,
        result: Result<Response, persevere::Error<Failure>>,
    ) -> Result<Response, Error> {
        let AttemptHistory { maybe_applied, last_response } = std::mem::take(&mut *self.history());
        match result {
            Ok(mut response) => {
                if self.may_write && maybe_applied > 1 {
                    response.extensions_mut().insert(PossibleRepeat);
                }
                Ok(response)
            }
            Err(chain) => Err(Error::new(
                Some(redact::target(self.outgoing.request())),
                chain,
                last_response.map(Incoming::into_response),
                self.may_write && maybe_applied > 0,
            )),
        }
    }
}

async fn read_whole(incoming: &mut Incoming, limit: u32) -> Result<(), Failure> {
    // A declared length that is too long is refused without reading.
    if !incoming.is_longer_than(limit) {
        incoming.read_ahead(limit).await;
    }
    let status = incoming.status();
    match incoming.rest() {
        _ if incoming.is_longer_than(limit) => Err(Failure::TooLong { status, limit }),
        Rest::Broken(error) => Err(Failure::Body { status, error: error.clone() }),
        Rest::Unread(_) | Rest::End(_) => Ok(()),
    }
}

/// Saves the response as `last_response` when an attempt fails or is dropped.
struct ResponseGuard<'a> {
    exchange: &'a Exchange,
    response: Option<Incoming>,
}

impl Drop for ResponseGuard<'_> {
    fn drop(&mut self) {
        self.exchange.history().last_response = self.response.take();
    }
}
