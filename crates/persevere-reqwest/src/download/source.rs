//! Asks for the rest of a download, in a call of its own under the same policy.

use std::{sync::Arc, time::Duration};

use http::{Method, StatusCode};
use reqwest::{Client, Request, Response};
use tokio::time::timeout_at;

use super::place::Place;
use crate::{
    decision::Decision,
    error::Error,
    exchange::{self, Reading, Settings},
    failure::Failure,
    incoming::{Incoming, Rest},
    policy::{BoxFuture, HttpPolicy},
    time_limit::{TimeLimit, from_now},
    transport::Transport,
};

/// Sends a request, even after the call that it belongs to has returned.
pub(crate) type Resend =
    Arc<dyn Fn(Request) -> BoxFuture<'static, Result<Response, Failure>> + Send + Sync>;

pub(crate) struct Source {
    resend: Resend,
    /// The one that `resend` uses, unless middleware hides it.
    client: Option<Client>,
    request: Request,
    policy: HttpPolicy,
    limit_key: Option<String>,
    silence: Duration,
}

impl Source {
    /// `None` unless the call is a streamed GET that may be sent again.
    pub(crate) fn of(
        request: &Request,
        settings: &Settings<'_>,
        client: Option<&Client>,
        resend: impl FnOnce() -> Option<Resend>,
    ) -> Option<Self> {
        let Reading::Stream(silence) = settings.reading else { return None };
        if request.method() != Method::GET || settings.idempotent == Some(false) {
            return None;
        }
        let (resend, policy) = (resend()?, settings.policy.clone());
        let limit_key = settings.limit_key.map(str::to_owned);
        let (client, request) = (client.cloned(), request.try_clone()?);
        Some(Self { resend, client, request, policy, limit_key, silence })
    }

    /// `None` if the policy makes one attempt only.
    pub(super) fn rest(
        &self,
        place: &Place,
    ) -> Option<BoxFuture<'static, Result<Response, Error>>> {
        if self.policy.base.explain().most_attempts() == Some(1) {
            return None;
        }
        let mut request = self.request.try_clone()?;
        place.ask_for_the_rest(request.headers_mut());
        // The caller's classifier has no reason to expect a 206.
        let callers = self.policy.clone();
        let policy = self.policy.clone().classify(move |answer| match answer.status() {
            StatusCode::PARTIAL_CONTENT => Decision::Accept,
            _ => callers.decide(answer),
        });
        let (resend, client) = (Arc::clone(&self.resend), self.client.clone());
        let transport = UpToFirstByte { resend, client, silence: self.silence };
        let key = self.limit_key.clone();
        Some(Box::pin(async move {
            let (reading, limit_key) = (Reading::Stream(transport.silence), key.as_deref());
            let settings =
                Settings { policy: &policy, idempotent: None, reading, limit_key, cost: None };
            exchange::run(&transport, request, settings, None).await
        }))
    }
}

/// Fails an attempt that brings no new byte, so that the policy paces and ends a download that is stuck.
struct UpToFirstByte {
    resend: Resend,
    client: Option<Client>,
    silence: Duration,
}

impl UpToFirstByte {
    async fn unless_silent<T>(&self, step: impl Future<Output = T>) -> Result<T, Failure> {
        let Some(due) = from_now(self.silence) else { return Ok(step.await) };
        let silent = |_| Failure::Silent(TimeLimit::Silence(self.silence).error());
        timeout_at(due, step).await.map_err(silent)
    }
}

impl Transport for UpToFirstByte {
    async fn send(&self, request: Request) -> Result<Response, Failure> {
        let response = self.unless_silent((self.resend)(request)).await??;
        let status = response.status();
        if status != StatusCode::PARTIAL_CONTENT {
            return Ok(response);
        }
        let mut part = Incoming::new(response, false);
        self.unless_silent(part.read_ahead(0)).await?;
        match part.rest() {
            Rest::Broken(error) => Err(Failure::Body { status, error: error.clone() }),
            _ => Ok(part.into_response(None)),
        }
    }

    fn client(&self) -> Option<&Client> {
        self.client.as_ref()
    }
}
