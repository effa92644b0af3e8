//! One guarded HTTP call, and what each way of failing means for the breaker and for the job.

use std::fmt;
use std::time::Duration;

use persevere::breaker::{CircuitBreaker, Class};
use persevere::prelude::*;
use persevere_durable::Setback;
use reqwest::{Client, RequestBuilder, StatusCode};
use serde::de::DeserializeOwned;

const MAX_REPLY: usize = 64 * 1024;

/// One attempt must be one request, so the client neither retries nor follows redirects.
pub fn client() -> reqwest::Result<Client> {
    let once = Client::builder().retry(reqwest::retry::never());
    once.redirect(reqwest::redirect::Policy::none()).no_proxy().build()
}

#[derive(Debug)]
pub enum CallError {
    Transport(reqwest::Error),
    Status(StatusCode),
    Unreadable(String),
    /// A directory's 404: the directory is healthy, and the receiver does not exist.
    NotRegistered,
}

impl fmt::Display for CallError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Transport(error) if error.is_connect() => f.write_str("cannot connect"),
            Self::Transport(error) => write!(f, "{error}"),
            Self::Status(status) => write!(f, "HTTP {status}"),
            Self::Unreadable(why) => write!(f, "unreadable reply: {why}"),
            Self::NotRegistered => f.write_str("the receiver is not in the directory"),
        }
    }
}

impl std::error::Error for CallError {}

impl CallError {
    fn class(&self) -> Class {
        if matches!(self, Self::NotRegistered) { Class::Success } else { Class::Failure }
    }

    fn is_permanent(&self) -> bool {
        match self {
            Self::NotRegistered => true,
            Self::Status(StatusCode::REQUEST_TIMEOUT | StatusCode::TOO_MANY_REQUESTS) => false,
            Self::Status(status) => status.is_client_error(),
            Self::Transport(_) | Self::Unreadable(_) => false,
        }
    }
}

pub async fn exchange<R: DeserializeOwned>(request: RequestBuilder) -> Result<R, CallError> {
    let transport = |error: reqwest::Error| CallError::Transport(error.without_url());
    let mut response = request.send().await.map_err(transport)?;
    if !response.status().is_success() {
        return Err(CallError::Status(response.status()));
    }
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(transport)? {
        body.extend(chunk);
        if body.len() > MAX_REPLY {
            return Err(CallError::Unreadable(format!("over {MAX_REPLY} bytes")));
        }
    }
    serde_json::from_slice(&body).map_err(|error| CallError::Unreadable(error.to_string()))
}

/// Whether an error counts against the breaker and whether it is retried are separate questions.
pub async fn guarded<R>(
    breaker: &CircuitBreaker,
    timeout_ms: u64,
    call: impl Future<Output = Result<R, CallError>>,
) -> Result<R, Setback> {
    let limited = call.timeout_each(Duration::from_millis(timeout_ms));
    limited.circuit_breaker(breaker).classify(CallError::class).await.map_err(|error| {
        match error.failure() {
            Some(failure) if failure.is_permanent() => Setback::fail(failure),
            // This tells a breaker's rejection, which is no attempt, from a failure to retry.
            _ => Setback::from(error),
        }
    })
}
