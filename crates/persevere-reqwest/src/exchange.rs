//! One call: what an attempt does, and which failures the policy may retry.

use std::{
    future::{pending, poll_fn, ready},
    pin::pin,
    sync::{Mutex, MutexGuard, PoisonError},
    task::Context,
    time::SystemTime,
};

use persevere::{ErrorKind, Verdict, breaker::Class, defer};
use reqwest::Response;

use crate::{
    Decision, Error, HttpPolicy, PossibleRepeat,
    call::Plan,
    failure::Failure,
    incoming::{Incoming, Rest},
    outgoing::Outgoing,
    redact,
    retry_after::requested_wait,
};

/// How much of a failed response is read during the wait, to free its connection for the retry.
const DRAIN_LIMIT: u32 = 64 * 1024;

pub(crate) async fn run(plan: Plan<'_>) -> Result<Response, Error> {
    let Plan { request, policy, idempotent, body_limit, cancel } = plan;
    let outgoing = match request.build_split() {
        (client, Ok(request)) => Outgoing::new(client, request),
        (_, Err(error)) => return unbuildable(error).await,
    };
    let may_write = !outgoing.request().method().is_safe() || idempotent == Some(false);
    let idempotent = idempotent.unwrap_or_else(|| outgoing.is_idempotent());
    let exchange =
        Exchange { outgoing, policy, idempotent, may_write, body_limit, record: Mutex::default() };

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
async fn unbuildable(error: reqwest::Error) -> Result<Response, Error> {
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
    record: Mutex<Record>,
}

/// What the attempts leave behind, also those that a deadline cuts.
#[derive(Default)]
struct Record {
    /// The attempts that the server may have carried out. Each counts until it is ruled out.
    in_doubt: u32,
    last_response: Option<Incoming>,
}

impl Exchange {
    fn record(&self) -> MutexGuard<'_, Record> {
        self.record.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn attempt(&self) -> Result<Response, Failure> {
        let earlier_doubt = self.record().in_doubt;
        self.record().in_doubt = earlier_doubt.saturating_add(1);
        let result = match self.outgoing.send().await {
            Ok(response) => self.receive(response).await,
            Err(error) => {
                let never_sent = self.was_never_sent(&error);
                Err(Failure::send(error, never_sent))
            }
        };
        if result.as_ref().is_err_and(|failure| self.had_no_effect(failure)) {
            self.record().in_doubt = earlier_doubt;
        }
        result
    }

    async fn receive(&self, response: Response) -> Result<Response, Failure> {
        self.record().last_response = None;
        let mut keeper = Keeper { exchange: self, response: None };
        let incoming = keeper.response.insert(Incoming::new(response));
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
        Ok(keeper.response.take().expect("it was put there above").into_response())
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

    /// If not, whatever an attempt met may have followed a server's "done, see other".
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

    /// Reads the last failed response beside the chain, so that a stalled body delays no retry.
    fn drain(&self, cx: &mut Context<'_>) {
        if let Some(response) = &mut self.record().last_response {
            let _ = response.poll_read_ahead(cx, DRAIN_LIMIT);
        }
    }

    fn finish(
        self,
        result: Result<Response, persevere::Error<Failure>>,
    ) -> Result<Response, Error> {
        let Record { in_doubt, last_response } = std::mem::take(&mut *self.record());
        match result {
            Ok(mut response) => {
                if self.may_write && in_doubt > 1 {
                    response.extensions_mut().insert(PossibleRepeat);
                }
                Ok(response)
            }
            Err(chain) => Err(Error::new(
                Some(redact::target(self.outgoing.request())),
                chain,
                last_response.map(Incoming::into_response),
                self.may_write && in_doubt > 0,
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

/// Puts a response on record unless its attempt hands it over, however that attempt ends.
struct Keeper<'a> {
    exchange: &'a Exchange,
    response: Option<Incoming>,
}

impl Drop for Keeper<'_> {
    fn drop(&mut self) {
        self.exchange.record().last_response = self.response.take();
    }
}
