//! One call: its attempts under the policy, and what they leave for the caller.

mod attempt;

use std::{
    future::{pending, poll_fn},
    pin::{Pin, pin},
    sync::{Mutex, MutexGuard, PoisonError},
};

use persevere::{
    Attempt, ErrorKind, Verdict,
    breaker::{CircuitBreaker, Class},
    defer,
};
use reqwest::{Request, Response};

use crate::{
    Error, HttpPolicy,
    assessment::{Assessment, Effect, Resend},
    call::BoxFuture,
    drain::Drain,
    failure::Failure,
    outgoing::Outgoing,
    policy::Hook,
    redact,
    transport::Transport,
};

pub(crate) struct Settings<'a> {
    pub(crate) policy: &'a HttpPolicy,
    pub(crate) idempotent: Option<bool>,
    pub(crate) body_limit: Option<u32>,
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

type Outcome = Result<Response, persevere::Error<Failure>>;

pub(crate) async fn run(
    transport: &impl Transport,
    request: Request,
    settings: Settings<'_>,
    cancel: Option<BoxFuture<'_, ()>>,
) -> Result<Response, Error> {
    let policy = settings.policy;
    let exchange =
        Exchange { outgoing: Outgoing::new(request), settings, history: Mutex::default() };
    let cancel = cancel.unwrap_or_else(|| Box::pin(pending()));
    let attempts = defer(|| exchange.attempt(transport));
    let (verdict, class) = (|e: &_| exchange.verdict(e), |_: &_| exchange.class());

    let outcome = if let Some(hook) = &policy.hook {
        let prepare = |attempt| exchange.prepare(&**hook, attempt);
        let chain = policy.base.apply_prepared(prepare, attempts, verdict, class);
        // Boxed, so that a call without a hook is no larger for it.
        exchange.drive(Box::pin(chain.cancel_on(cancel))).await
    } else {
        let breaker = policy.breaker_of_host(exchange.outgoing.request().url());
        let for_host = breaker.map(|breaker| policy.base.clone().circuit_breaker(&breaker));
        let policy = for_host.as_ref().unwrap_or(&policy.base);
        let chain =
            pin!(policy.apply_classified_by_error(attempts, verdict, class).cancel_on(cancel));
        exchange.drive(chain).await
    };
    exchange.finish(outcome)
}

struct Exchange<'a> {
    outgoing: Outgoing,
    settings: Settings<'a>,
    history: Mutex<History>,
}

/// What is known of the attempts so far, including those that timed out.
#[derive(Default)]
struct History {
    /// Of the latest attempt, kept up to date while it runs, because a deadline may cut it.
    latest: Assessment,
    /// Whether an attempt before the latest may have been carried out.
    applied_earlier: bool,
    may_write: bool,
    must_not_repeat: bool,
    /// What the hook has made for the next attempt, and its method, origin and path.
    prepared: Option<Box<Request>>,
    target: Option<String>,
    last_response: Option<Box<Drain>>,
}

impl History {
    fn may_have_applied(&self) -> bool {
        self.applied_earlier || self.latest.effect != Effect::NotApplied
    }

    fn begin(&mut self, assessment: Assessment) {
        (self.applied_earlier, self.latest) = (self.may_have_applied(), assessment);
    }
}

impl Exchange<'_> {
    fn history(&self) -> MutexGuard<'_, History> {
        self.history.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Reads the last failed response beside the chain, so that a stalled body delays no retry.
    fn drive(
        &self,
        mut chain: impl Future<Output = Outcome> + Unpin,
    ) -> impl Future<Output = Outcome> {
        poll_fn(move |cx| {
            let poll = Pin::new(&mut chain).poll(cx);
            if let Some(response) = &mut self.history().last_response {
                response.poll(cx, poll.is_pending());
            }
            poll
        })
    }

    async fn prepare(
        &self,
        hook: &Hook,
        attempt: Attempt,
    ) -> Result<Option<CircuitBreaker>, Failure> {
        self.history().begin(Assessment::NOT_STARTED);
        let request = hook(self.outgoing.copy(), attempt)
            .await
            .map_err(|error| Failure::Foreign { origin: "the hook", error: Box::new(error) })?;
        let breaker = self.settings.policy.breaker_of_host(request.url());
        let mut history = self.history();
        (history.target, history.prepared) = (Some(redact::target(&request)), Some(request.into()));
        Ok(breaker)
    }

    fn class(&self) -> Class {
        self.history().latest.class
    }

    fn verdict(&self, error: &persevere::Error<Failure>) -> Verdict {
        let wait = match error.kind() {
            ErrorKind::Failed => error.failure().and_then(Failure::requested_wait),
            ErrorKind::AttemptTimeout => None,
            _ => return Verdict::Stop,
        };
        let History { latest, must_not_repeat, .. } = *self.history();
        let is_safe = match latest.resend {
            Resend::Never => false,
            Resend::IfIdempotent => !must_not_repeat,
            Resend::Always => true,
        };
        let has_body = || {
            !self.outgoing.is_one_shot() || (latest.may_be_unsent && self.outgoing.reclaim_body())
        };
        if is_safe && has_body() {
            wait.map_or(Verdict::Retry, Verdict::RetryAfter)
        } else {
            Verdict::Stop
        }
    }

    fn finish(&self, outcome: Outcome) -> Result<Response, Error> {
        let mut history = self.history();
        match outcome {
            Ok(mut response) => {
                if history.may_write && history.applied_earlier {
                    response.extensions_mut().insert(PossibleRepeat);
                }
                Ok(response)
            }
            Err(chain) => Err(Error::new(
                history.target.take().or_else(|| Some(redact::target(self.outgoing.request()))),
                chain,
                history.last_response.take().map(|last| last.into_response()),
                history.may_write && history.may_have_applied(),
            )),
        }
    }
}
