//! A reqwest client for `GET /value`, and the policy that governs it.

use std::{error::Error as _, fmt, iter, time::Duration};

use persevere::{Chain, op::FutureOp, prelude::*, schedule::fixed};
use reqwest::{StatusCode, Url};

/// Every time limit of the client.
#[derive(Debug, Clone, Copy)]
pub struct Limits {
    /// The transport's: opening a connection.
    pub connect: Duration,
    /// The transport's: the silence before the headers, and between two pieces of the body.
    pub read: Duration,
    /// One whole attempt, from connecting to the last byte of the body.
    pub attempt: Duration,
    /// The wait between two attempts.
    pub wait: Duration,
    /// All attempts and all waits.
    pub total: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            connect: Duration::from_secs(1),
            read: Duration::from_secs(5),
            attempt: Duration::from_secs(3),
            wait: Duration::from_millis(10),
            total: Duration::from_secs(8),
        }
    }
}

/// Why one exchange failed.
#[derive(Debug)]
pub enum Failure {
    /// The server answered, but not with a success.
    Status(StatusCode),
    /// No whole answer came.
    Transport(reqwest::Error),
}

impl Failure {
    fn is_unavailable(&self) -> bool {
        matches!(self, Self::Status(StatusCode::SERVICE_UNAVAILABLE))
    }
}

/// The policy. It takes any exchange, so that tests can run it in virtual time.
pub fn govern<T, F>(
    limits: Limits,
    exchange: impl FnMut() -> F,
) -> Chain<impl FutureOp<T, Failure>, T, Failure>
where
    F: Future<Output = Result<T, Failure>>,
{
    defer(exchange)
        .timeout_each(limits.attempt)
        .retry_when(
            |error| error.failed_with(Failure::is_unavailable),
            fixed(limits.wait).retries(2),
        )
        .timeout_total(limits.total)
}

#[derive(Debug)]
pub struct Client {
    http: reqwest::Client,
    limits: Limits,
}

impl Client {
    pub fn new(limits: Limits) -> reqwest::Result<Self> {
        let http = reqwest::Client::builder()
            .connect_timeout(limits.connect)
            .read_timeout(limits.read)
            // With no hidden retry, redirect or proxy, one attempt is one request to that server.
            .retry(reqwest::retry::never())
            .redirect(reqwest::redirect::Policy::none())
            .no_proxy()
            .build()?;
        Ok(Self { http, limits })
    }

    pub fn get(&self, url: &Url) -> Chain<impl FutureOp<String, Failure>, String, Failure> {
        govern(self.limits, || self.exchange(url))
    }

    /// Reading the body belongs to the attempt, or a body that drips would escape its limit.
    async fn exchange(&self, url: &Url) -> Result<String, Failure> {
        let response = self.http.get(url.clone()).send().await?;
        if !response.status().is_success() {
            return Err(Failure::Status(response.status()));
        }
        Ok(response.text().await?)
    }
}

impl From<reqwest::Error> for Failure {
    fn from(error: reqwest::Error) -> Self {
        // A query string may hold secrets, and errors end up in logs.
        Self::Transport(error.without_url())
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Status(status) => write!(f, "HTTP {}", status.as_u16()),
            // reqwest's own text is general; the innermost cause says what happened.
            Self::Transport(error) => {
                match iter::successors(error.source(), |e| (*e).source()).last() {
                    Some(cause) => write!(f, "{error}: {cause}"),
                    None => write!(f, "{error}"),
                }
            }
        }
    }
}

impl std::error::Error for Failure {}
