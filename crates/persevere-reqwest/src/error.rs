//! Why a call failed.

use std::{fmt, time::Duration};

use persevere::{ErrorKind, StopReason};
use reqwest::{Response, StatusCode, Url};

use crate::{failure::Failure, redact::Target};

/// A call brought no response that the classifier accepts.
///
/// `Display`, `Debug` and `source()` show the method and the origin, but no path, query string,
/// credentials, header or body. [`url`](Self::url) gives the whole URL.
///
/// ```text
/// GET http://localhost:8080: failed after 4 attempts: HTTP 503 Service Unavailable
/// ```
///
/// ```
/// # use std::time::Duration;
/// # fn secs(n: u64) -> Duration { Duration::from_secs(n) }
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
/// # let url = format!("http://{}/orders", listener.local_addr()?);
/// # let client = reqwest::Client::builder().no_proxy().build()?;
/// # let answer = || async { (http::StatusCode::TOO_MANY_REQUESTS, [("retry-after", "3600")]) };
/// # tokio::spawn(async move { axum::serve(listener, axum::Router::new().fallback(answer)).await });
/// use persevere_reqwest::SendWith;
///
/// // The server answers 429 and asks for a wait of an hour, which does not fit the total.
/// let error = client.get(url).send_with(persevere::Policy::new(secs(10))).await.unwrap_err();
///
/// assert_eq!(error.status(), Some(reqwest::StatusCode::TOO_MANY_REQUESTS));
/// assert_eq!((error.attempts(), error.retry_after()), (1, Some(secs(3600))));
/// # Ok(()) }
/// ```
pub struct Error(Box<Inner>);

struct Inner {
    /// `None` if the request could not be built.
    target: Option<Target>,
    chain: persevere::Error<Failure>,
    response: Option<Response>,
    outcome_unknown: bool,
}

impl Error {
    pub(crate) fn new(
        target: Option<Target>,
        chain: persevere::Error<Failure>,
        response: Option<Response>,
        outcome_unknown: bool,
    ) -> Self {
        Self(Box::new(Inner { target, chain, response, outcome_unknown }))
    }

    /// The URL of the last attempt, which the error's text leaves out because it may hold secrets.
    /// `None` if the request could not be built.
    pub fn url(&self) -> Option<&Url> {
        self.0.target.as_ref().map(|target| &target.url)
    }

    /// What ended the call. `Failed` stands for a response or an error of reqwest.
    pub fn kind(&self) -> ErrorKind {
        self.0.chain.kind()
    }

    /// How many attempts started. One that a breaker refused is not counted.
    pub fn attempts(&self) -> u32 {
        self.0.chain.attempts()
    }

    /// The time from the call's first poll to its end.
    pub fn elapsed(&self) -> Duration {
        self.0.chain.elapsed()
    }

    /// Why there was no further retry. `None` after a cancellation, and for a request that could
    /// not be built.
    pub fn stop_reason(&self) -> Option<StopReason> {
        self.0.chain.stop_reason()
    }

    /// Whether a deadline of the policy, or a timeout of reqwest's own, ended the call.
    pub fn is_timeout(&self) -> bool {
        self.0.chain.is_timeout() || self.0.chain.failed_with(Failure::is_timeout)
    }

    /// Whether an open circuit, a bulkhead or a rate limiter ended the call. Earlier
    /// [attempts](Self::attempts) may have run.
    pub fn is_rejected(&self) -> bool {
        self.0.chain.is_rejected()
    }

    /// Which breaker or limit refused the call and why, if one did.
    pub fn refusal(&self) -> Option<&persevere::Refusal> {
        self.0.chain.refusal()
    }

    /// After a [failover](crate::HttpPolicy::failover), the name of each endpoint that failed or could
    /// not take the call, with the reason.
    pub fn endpoints(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.chain.endpoints()
    }

    /// How long to wait before another call, if the response or the open circuit that ended this
    /// one said so. A number too large to hold is [`Duration::MAX`].
    pub fn retry_after(&self) -> Option<Duration> {
        let failure = self.0.chain.failure();
        self.0.chain.retry_after().or_else(|| failure?.requested_wait())
    }

    /// Whether the server may have carried out the request, in any of the attempts.
    ///
    /// It is false only with proof for each attempt: it never left, HTTP/2 refused it unprocessed,
    /// or its response, such as a 429, means that it was [not carried out](crate::Decision::not_carried_out).
    /// It is also false for methods that only read, such as GET, unless the call was marked
    /// [`idempotent(false)`](crate::Call::idempotent).
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    /// # let url = format!("http://{}/orders", listener.local_addr()?);
    /// # let client = reqwest::Client::builder().no_proxy().build()?;
    /// # let answer = || async { http::StatusCode::BAD_GATEWAY };
    /// # tokio::spawn(async move { axum::serve(listener, axum::Router::new().fallback(answer)).await });
    /// # use persevere_reqwest::SendWith;
    /// // A proxy answers 502, so the order may or may not have been placed.
    /// let error = client.post(url).send_with(persevere::Policy::default()).await.unwrap_err();
    /// assert!(error.outcome_unknown());
    /// # Ok(()) }
    /// ```
    pub fn outcome_unknown(&self) -> bool {
        self.0.outcome_unknown
    }

    /// The status of the last [`response`](Self::response).
    pub fn status(&self) -> Option<StatusCode> {
        self.response().map(Response::status)
    }

    /// The last response that came, also if a later attempt brought none.
    pub fn response(&self) -> Option<&Response> {
        self.0.response.as_ref()
    }

    /// The last [`response`](Self::response), to read its body. The call's total ends that
    /// too, apart from what is already in memory.
    ///
    /// On HTTP/2, a long or slow body is cut short if the call went on to wait after it. Reading it
    /// then gives its start, and an error that says so.
    ///
    /// # Errors
    ///
    /// Gives `self` back if no response came.
    ///
    /// ```no_run
    /// # use persevere_reqwest::{Error, SendWith};
    /// # async fn run(request: reqwest::RequestBuilder, policy: persevere::Policy) -> Result<(), Error> {
    /// // As in plain reqwest: any response is `Ok`, even a last 503.
    /// let response = request.send_with(&policy).await.or_else(Error::into_response)?;
    /// # Ok(()) }
    /// ```
    pub fn into_response(mut self) -> Result<Response, Self> {
        self.0.response.take().ok_or(self)
    }

    /// reqwest's error, without its URL, if the last failure was one.
    pub fn reqwest_error(&self) -> Option<&reqwest::Error> {
        self.0.chain.last_failure()?.reqwest_error()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(target) = &self.0.target {
            write!(f, "{target}: ")?;
        }
        write!(f, "{}", self.0.chain)?;
        if self.outcome_unknown() {
            f.write_str("; the outcome is unknown: the server may have carried out the request")?;
        }
        Ok(())
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Error")
            .field("target", &self.0.target.as_ref().map(Target::to_string))
            .field("cause", &self.0.chain)
            .field("status", &self.status())
            .field("outcome_unknown", &self.outcome_unknown())
            .finish()
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.0.chain.source()
    }
}
