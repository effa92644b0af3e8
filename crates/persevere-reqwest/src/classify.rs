//! What a classifier sees of a response, and what it says.

use std::{
    fmt,
    time::{Duration, SystemTime},
};

use http::{HeaderMap, StatusCode};

use crate::retry_after::requested_wait;

/// A response as a [classifier](crate::HttpPolicy::classify) sees it.
///
/// ```
/// # use persevere::schedule::*;
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
/// # let url = format!("http://{}/orders", listener.local_addr()?);
/// # let client = reqwest::Client::builder().no_proxy().build()?;
/// # let answer = || async { (http::StatusCode::CONFLICT, "leader is changing") };
/// # tokio::spawn(async move { axum::serve(listener, axum::Router::new().fallback(answer)).await });
/// use persevere_reqwest::{Answer, Decision, HttpPolicy, SendWith};
///
/// fn decide(answer: &Answer<'_>) -> Decision {
///     if answer.body() == b"leader is changing" {
///         Decision::Retry
///     } else {
///         answer.default_decision()
///     }
/// }
///
/// // The server answers 409 with that text.
/// let policy = HttpPolicy::new(persevere::Policy::default().schedule(immediate()).retries(2))
///     .peek_when(|status| status == 409, 4096)
///     .classify(decide);
/// assert_eq!(client.get(url).send_with(&policy).await.unwrap_err().attempts(), 3);
/// # Ok(()) }
/// ```
#[derive(Clone, Copy)]
#[doc(alias("Response", "ResponseView"))]
pub struct Answer<'a> {
    pub(crate) status: StatusCode,
    pub(crate) headers: &'a HeaderMap,
    pub(crate) body: &'a [u8],
    pub(crate) body_is_whole: bool,
    /// The request has an `Idempotency-Key`, and an earlier attempt may still be running under it.
    pub(crate) key_may_be_in_use: bool,
}

impl<'a> Answer<'a> {
    pub(crate) fn of_head(response: &'a reqwest::Response, key_may_be_in_use: bool) -> Self {
        let (status, headers) = (response.status(), response.headers());
        Self { status, headers, body: &[], body_is_whole: false, key_may_be_in_use }
    }

    /// The response's status.
    pub fn status(&self) -> StatusCode {
        self.status
    }

    /// The response's headers.
    pub fn headers(&self) -> &'a HeaderMap {
        self.headers
    }

    /// The start of the body, up to the limit of [`peek_when`](crate::HttpPolicy::peek_when). It
    /// is empty if that did not choose this status.
    pub fn body(&self) -> &'a [u8] {
        self.body
    }

    /// Whether [`body`](Self::body) is all of it: it was peeked at, fitted, and did not break off.
    pub fn body_is_whole(&self) -> bool {
        self.body_is_whole
    }

    /// The wait that the headers ask for, in `Retry-After` or another of the usual hints. The call
    /// honours it whichever way the response is retried.
    pub fn retry_after(&self) -> Option<Duration> {
        requested_wait(self.status, self.headers, SystemTime::now())
    }

    /// The decision without a classifier: fail on 501 and 505, retry 408, 429 and any other 5xx,
    /// and accept the rest.
    ///
    /// It also retries a 409 if an earlier attempt with the same `Idempotency-Key` may have got
    /// through, because that is how a server says that it is still working on that attempt.
    pub fn default_decision(&self) -> Decision {
        if self.status == StatusCode::CONFLICT && self.key_may_be_in_use {
            return Decision::RetryUncounted { wait: None, refused: false };
        }
        by_status(self.status)
    }
}

pub(crate) fn by_status(status: StatusCode) -> Decision {
    match status.as_u16() {
        501 | 505 => Decision::Fail,
        408 | 429 | 500..=599 => Decision::Retry,
        _ => Decision::Accept,
    }
}

/// Leaves out the headers and the body, which may hold secrets.
impl fmt::Debug for Answer<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Answer")
            .field("status", &self.status)
            .field("body_is_whole", &self.body_is_whole)
            .finish_non_exhaustive()
    }
}

/// What a [classifier](crate::HttpPolicy::classify) makes of a response.
///
/// All but `Accept` make the attempt a failure: its `Retry-After` is honoured, and if no retry
/// follows, the response comes back inside the [`Error`](crate::Error). `Retry`, `RetryAfter` and
/// `Refused` count against the breaker.
///
/// ```
/// # use persevere::schedule::*;
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
/// # let url = format!("http://{}/orders", listener.local_addr()?);
/// # let client = reqwest::Client::builder().no_proxy().build()?;
/// # let answer = || async { http::StatusCode::SERVICE_UNAVAILABLE };
/// # tokio::spawn(async move { axum::serve(listener, axum::Router::new().fallback(answer)).await });
/// use persevere_reqwest::{Decision, HttpPolicy, SendWith};
///
/// // This server answers 503 only before it has done anything, so even a POST can be sent again.
/// let policy = HttpPolicy::new(persevere::Policy::default().schedule(immediate()).retries(2))
///     .classify(|answer| match answer.status().as_u16() {
///         503 => Decision::Refused,
///         _ => answer.default_decision(),
///     });
///
/// let error = client.post(url).send_with(&policy).await.unwrap_err();
/// assert_eq!((error.attempts(), error.outcome_unknown()), (3, false));
/// # Ok(()) }
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Decision {
    /// Hand it to the caller, whatever its status.
    Accept,
    /// Send the request again, if it is idempotent.
    Retry,
    /// `Retry`, after at least this long. For servers that state a wait in a way of their own.
    RetryAfter(Duration),
    /// The server certainly did nothing, so send the request again even if it is not idempotent.
    Refused,
    /// Send the request again without counting against the breaker, because the trouble is this
    /// caller's and not the host's. One account's quota is an example.
    #[doc(alias = "throttled")]
    RetryUncounted {
        /// The least wait, as in `RetryAfter`.
        wait: Option<Duration>,
        /// Whether the server certainly did nothing, as in `Refused`.
        refused: bool,
    },
    /// No retry can help, so end the call. It does not count against the breaker.
    Fail,
}

impl Decision {
    pub(crate) fn wait(self) -> Option<Duration> {
        match self {
            Self::RetryAfter(wait) => Some(wait),
            Self::RetryUncounted { wait, .. } => wait,
            _ => None,
        }
    }
}
