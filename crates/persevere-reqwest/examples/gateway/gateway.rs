//! The gateway: it charges a tenant's quota, and streams the answer of whichever provider can give it.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::{Path, State};
use axum::http::{StatusCode, header::RETRY_AFTER};
use axum::response::{IntoResponse, Response};
use axum::{BoxError, Router, routing::post};
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use persevere::{Cost, Endpoint, Endpoints, Error, Policy, RateLimiters, Refusal, Verdict};
use persevere::{guard::RateLimiterBuilder, prelude::*};
use reqwest::Client;

use crate::upstream::{self, Failure};

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    policy: Policy,
    /// The tokens that each tenant may use.
    quota: RateLimiterBuilder,
}

pub struct Gateway {
    client: Client,
    providers: Endpoints<String>,
    policy: Policy,
    quotas: RateLimiters<String>,
}

impl Gateway {
    /// `providers` has the name and the URL of each, in order of preference.
    pub fn new(
        client: Client,
        providers: &[(&str, &str)],
        settings: &str,
    ) -> Result<Arc<Self>, toml::de::Error> {
        let Settings { policy, quota } = toml::from_str(settings)?;
        let providers = Endpoints::new(
            providers.iter().map(|&(name, url)| Endpoint::new(name, url.to_owned())),
        );
        let (policy, quotas) = (policy.failover(&providers), RateLimiters::new(quota));
        Ok(Arc::new(Self { client, providers, policy, quotas }))
    }

    /// The whole text is read first, so a fault anywhere in it changes nothing.
    pub fn reload(&self, settings: &str) -> Result<(), BoxError> {
        let Settings { policy, quota } = toml::from_str(settings)?;
        self.policy.reload(policy)?;
        self.quotas.set_settings(quota);
        Ok(())
    }

    /// A real service would take the tenant from the request's credentials.
    pub fn routes(self: Arc<Self>) -> Router {
        Router::new().route("/{tenant}/complete/{max_tokens}", post(complete)).with_state(self)
    }

    /// When a provider breaks off, the next one continues from the first token that is missing.
    fn answer(
        self: Arc<Self>,
        prompt: String,
    ) -> impl Stream<Item = Result<String, Error<Failure>>> {
        let policy = self.policy.clone();
        let connect = move |from: u32| {
            let (gateway, prompt) = (self.clone(), prompt.clone());
            with_attempt(move |attempt| {
                upstream::generate(&gateway.client, &gateway.providers[attempt], prompt, from)
            })
        };
        policy.apply(resume_stream(0, connect, |from, _| *from += 1), verdict)
    }
}

/// Generating changes nothing at a provider, so it is safe to ask another.
fn verdict(error: &Error<Failure>) -> Verdict {
    match error.failure() {
        Some(Failure::Declined(_)) => Verdict::Stop,
        Some(Failure::Call(call)) => call.retry_after().map_or(Verdict::Retry, Verdict::RetryAfter),
        _ => Verdict::Retry,
    }
}

async fn complete(
    State(gateway): State<Arc<Gateway>>,
    Path((tenant, max_tokens)): Path<(String, u32)>,
    prompt: String,
) -> Response {
    // A policy's limits charge each attempt. A tenant pays once, however many providers it takes.
    let cost = Cost::estimate(max_tokens);
    if let Err(refusal) = gateway.quotas.get(&tenant).try_acquire_many(&cost) {
        return over_quota(&refusal);
    }
    let mut bill = Bill { cost, tokens: 0 };
    let tokens = gateway.answer(prompt).take(max_tokens as usize);
    let mut tokens = Box::pin(tokens.inspect_ok(move |_| bill.add_token()));

    // The status is sent with the first token, so it can still tell that there is none.
    match tokens.next().await {
        Some(Err(error)) => match error.failure() {
            Some(&Failure::Declined(status)) => status.into_response(),
            _ => (StatusCode::BAD_GATEWAY, error.to_string()).into_response(),
        },
        first => Body::from_stream(stream::iter(first).chain(tokens)).into_response(),
    }
}

fn over_quota(refusal: &Refusal) -> Response {
    // A cost that can never fit has an endless wait, which no header can say.
    let wait = refusal.retry_after().and_then(|wait| wait.as_secs().checked_add(1));
    let header = wait.map(|secs| [(RETRY_AFTER, secs)]);
    (StatusCode::TOO_MANY_REQUESTS, header, refusal.to_string()).into_response()
}

/// Settles the true cost however an answer ends, also when the caller hangs up.
struct Bill {
    cost: Cost,
    tokens: u32,
}

impl Bill {
    fn add_token(&mut self) {
        self.tokens += 1;
    }
}

impl Drop for Bill {
    fn drop(&mut self) {
        self.cost.settle(self.tokens);
    }
}
