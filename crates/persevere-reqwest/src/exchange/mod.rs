//! One call: its attempts under the policy, and what they leave for the caller.

mod attempt;
mod history;
mod settings;

use std::{
    borrow::Cow,
    future::{pending, poll_fn},
    ops::ControlFlow,
    pin::{Pin, pin},
};

use attempt::Exchange;
use persevere::{Attempt, ErrorKind, Verdict, deadline, defer};
use reqwest::{Client, Request, Response, Url};
pub(crate) use settings::{Reading, Settings};

use crate::{
    assessment::Assessment,
    error::Error,
    failure::{BoxError, Failure},
    incoming::map_body,
    policy::BoxFuture,
    privacy::{self, Promises},
    redact::Target,
    time_limit::{TimeLimit, from_now},
    transport::Transport,
};

type Outcome = Result<Response, persevere::Error<Failure>>;

const NO_BASES: &str = "give the endpoints to `HttpPolicy::failover`, and not to its `Policy`";
const HIDDEN_CLIENT: &str = "a middleware cannot see whether its client adds credentials: if it \
    does not, add `assume_no_client_credentials()`";

pub(crate) async fn run(
    transport: &impl Transport,
    request: Request,
    settings: Settings<'_>,
    cancel: Option<BoxFuture<'_, ()>>,
) -> Result<Response, Error> {
    let policy = settings.policy;
    let (total, has_endpoints) = {
        let settings = policy.base.settings();
        (settings.total, settings.has_endpoints)
    };
    let own_deadline = total.and_then(from_now);
    let total = own_deadline.into_iter().chain(deadline::current()).min().map(TimeLimit::Total);
    let exchange = Exchange::new(request, settings);
    let cancel = cancel.unwrap_or_else(|| Box::pin(pending()));
    let attempts = defer(|| exchange.attempt(transport));
    let (verdict, class) = (|e: &_| exchange.verdict(e), |_: &_| exchange.history().latest().class);

    let host = || host_of(exchange.outgoing.request().url());
    let chain = || {
        let mut chain = policy.base.apply(attempts, verdict).classify_by_error(class).key(host());
        if let Some(key) = exchange.settings.limit_key {
            chain = chain.limit_key(key);
        }
        if let Some(cost) = exchange.settings.cost {
            chain = chain.cost(cost);
        }
        // A hook may replace what is private, so then each attempt is judged as the hook leaves it.
        if policy.hook.is_none()
            && let Some((others, reason)) =
                exchange.endpoints_to_avoid(exchange.outgoing.request(), transport.client())
        {
            for index in others {
                chain = chain.without_endpoint(index, &reason);
            }
            exchange.history().stays_at_its_endpoint = true;
        }
        chain
    };
    let outcome = if policy.hook.is_some() || has_endpoints {
        let prepare = |attempt| exchange.prepare(attempt, transport.client());
        // Boxed, so that a call without a hook is no larger for it.
        exchange.drive(Box::pin(chain().before_attempt(prepare).cancel_on(cancel))).await
    } else {
        let chain = pin!(chain().cancel_on(cancel));
        exchange.drive(chain).await
    };
    match outcome {
        Ok(response) => Ok(exchange.succeed(response, total)),
        Err(chain) => Err(exchange.fail(chain, total)),
    }
}

/// The key of a host's breaker and budget. It has the port only if that is not the default.
fn host_of(url: &Url) -> Cow<'_, str> {
    let host = url.host_str().unwrap_or_default();
    url.port().map_or(host.into(), |port| format!("{host}:{port}").into())
}

impl Exchange<'_> {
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

    /// The endpoints that must not see the request as it is `sent`, and the reason.
    fn endpoints_to_avoid(
        &self,
        sent: &Request,
        client: Option<&Client>,
    ) -> Option<(Vec<usize>, String)> {
        let (policy, written) = (self.settings.policy, self.outgoing.request());
        let bases = policy.bases.as_ref().filter(|_| !policy.assume_shared_credentials)?;
        let promises = Promises {
            public_names: policy.public_names.as_deref().unwrap_or_default(),
            no_client_credentials: policy.assume_no_client_credentials,
        };
        let private = privacy::first_private(written, sent, client, promises)?;
        let others = Some(bases.others(written.url())).filter(|others| !others.is_empty())?;
        bases.warnings.add(&private, policy.hook.is_some());
        Some((others, privacy::reason(&private)))
    }

    /// Makes the next request for its endpoint and through the hook. Gives the key of its host, or
    /// else the reason that it must not go to that endpoint.
    async fn prepare(
        &self,
        attempt: Attempt,
        client: Option<&Client>,
    ) -> Result<ControlFlow<String, String>, Failure> {
        self.history().begin(Assessment::NOT_STARTED);
        let (policy, mut request) = (self.settings.policy, self.outgoing.copy());
        let failed = |origin, error: BoxError| Failure::Foreign { origin, error: Box::new(error) };
        if let Some(index) = attempt.endpoint() {
            let bases = policy.bases.as_ref().ok_or_else(|| failed("failover", NO_BASES.into()))?;
            // Said at the first call, and not in the first outage.
            if client.is_none()
                && !(policy.assume_no_client_credentials || policy.assume_shared_credentials)
            {
                return Err(failed("failover", HIDDEN_CLIENT.into()));
            }
            bases.rebase(&mut request, index).map_err(|it| failed("failover", it))?;
        }
        if let Some(hook) = &policy.hook {
            request = hook(request, attempt).await.map_err(|it| failed("the hook", it))?;
            if let Some((others, reason)) = self.endpoints_to_avoid(&request, client)
                && attempt.endpoint().is_some_and(|index| others.contains(&index))
            {
                return Ok(ControlFlow::Break(reason));
            }
        }
        let host = host_of(request.url()).into_owned();
        let mut history = self.history();
        history.target = Some(Box::new(Target::of(&request)));
        history.prepared = Some(Box::new(request));
        history.fails_over = attempt.endpoint().is_some() && !history.stays_at_its_endpoint;
        Ok(ControlFlow::Continue(host))
    }

    fn verdict(&self, error: &persevere::Error<Failure>) -> Verdict {
        let wait = match error.kind() {
            ErrorKind::Failed => error.failure().and_then(Failure::requested_wait),
            ErrorKind::AttemptTimeout => None,
            _ => return Verdict::Stop,
        };
        let history = self.history();
        if history.if_cut_now().allows_retry(!history.must_not_repeat)
            && self.outgoing.reclaim_body()
        {
            wait.map_or(Verdict::Retry, Verdict::RetryAfter)
        } else {
            wait.map_or(Verdict::Stop, Verdict::NotBefore)
        }
    }

    fn succeed(&self, mut response: Response, total: Option<TimeLimit>) -> Response {
        let history = self.history();
        if let Some(mark) = history.deliveries().possible_repeat().filter(|_| history.may_write) {
            response.extensions_mut().insert(mark);
        }
        let limit = match self.settings.reading {
            Reading::WithinTotal => total,
            Reading::IntoMemory(_) => None,
            Reading::Stream(silence) => Some(TimeLimit::Silence(silence)),
        };
        match limit {
            Some(limit) if response.content_length() != Some(0) => {
                map_body(response, |body| limit.apply(body))
            }
            _ => response,
        }
    }

    fn fail(&self, chain: persevere::Error<Failure>, total: Option<TimeLimit>) -> Error {
        let mut history = self.history();
        let target = history.target.take().map(|target| *target);
        Error::new(
            target.or_else(|| Some(Target::of(self.outgoing.request()))),
            chain,
            history.last_response.take().map(|last| last.into_response(total)),
            history.may_write && history.deliveries().may_have_run(),
        )
    }
}
