//! What a classifier sees of a response, and what is decided without one.

use std::{
    fmt,
    time::{Duration, SystemTime},
};

use http::{HeaderMap, StatusCode};

use crate::{decision::Decision, retry_after::requested_wait};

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
    pub(crate) circumstances: Circumstances,
}

/// What the default decision needs to know of the call.
#[derive(Clone, Copy)]
pub(crate) struct Circumstances {
    /// The request has an `Idempotency-Key`, and an earlier attempt may still be running under it.
    pub(crate) key_may_be_in_use: bool,
    /// The request is a write, and it is proved that no redirect came before the response.
    pub(crate) is_from_first_server: bool,
}

impl<'a> Answer<'a> {
    pub(crate) fn of_head(response: &'a reqwest::Response, circumstances: Circumstances) -> Self {
        let (status, headers) = (response.status(), response.headers());
        Self { status, headers, body: &[], body_is_whole: false, circumstances }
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
    ///
    /// | Header | Demanded wait |
    /// |---|---|
    /// | `Retry-After` in seconds, such as `120` or `0.5` | That long |
    /// | `Retry-After` as a date, in any of HTTP's three forms | Until then. To avoid clock skew, it is measured from the response's `Date` if there is one. |
    /// | `retry-after-ms`, `x-ms-retry-after-ms` | That many milliseconds |
    /// | Several of these, or a list such as `120, 120` | The longest |
    /// | None of these, on a 403 or 429 with `x-ratelimit-remaining: 0` | Until `x-ratelimit-reset`, in seconds since the epoch. A 403 is retried only if your classifier says so. |
    /// | A past date, `-5` or `120junk` | None |
    pub fn retry_after(&self) -> Option<Duration> {
        requested_wait(self.status, self.headers, SystemTime::now())
    }

    /// The decision without a classifier: fail on 501 and 505, retry 408, 429 and any other 5xx,
    /// and accept the rest.
    ///
    /// A 429 means that the request was not carried out, provided that it cannot have come from a
    /// redirect's target. A 409 is retried if an earlier attempt with the same `Idempotency-Key` may
    /// have got through, because that is how a server says that it is still working on that attempt.
    pub fn default_decision(&self) -> Decision {
        let Circumstances { key_may_be_in_use, is_from_first_server } = self.circumstances;
        match self.status {
            StatusCode::CONFLICT if key_may_be_in_use => Decision::Retry.counted(false),
            StatusCode::TOO_MANY_REQUESTS if is_from_first_server => Decision::Refused,
            status => by_status(status),
        }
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
