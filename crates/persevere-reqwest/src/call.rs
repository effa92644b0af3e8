//! The `send_with` method, and the future that it returns.

use std::{
    fmt,
    future::ready,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use persevere::{Cost, defer};
use pin_project::pin_project;
use reqwest::{Client, RequestBuilder, Response};

use crate::{
    download::{self, Resend, Source},
    error::Error,
    exchange::{self, Reading, Settings},
    failure::Failure,
    policy::{BoxFuture, HttpPolicy},
};

/// Adds [`send_with`](Self::send_with) to reqwest's [`RequestBuilder`]. It is sealed.
///
/// ```
/// # use std::time::Duration;
/// # fn secs(n: u64) -> Duration { Duration::from_secs(n) }
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
/// # let url = format!("http://{}/orders", listener.local_addr()?);
/// # let client = reqwest::Client::builder().no_proxy().build()?;
/// # let answer = || async { "[]" };
/// # tokio::spawn(async move { axum::serve(listener, axum::Router::new().fallback(answer)).await });
/// use persevere::Policy;
/// use persevere_reqwest::SendWith;
///
/// let response = client.get(url).send_with(Policy::new(secs(10))).await?;
/// assert_eq!(response.text().await?, "[]");
/// # Ok(()) }
/// ```
///
/// # What is retried
///
/// A response that these tables do not list is returned as `Ok`. Everything that they list is an
/// `Err` unless a retry succeeds. "Carried out" says whether the server acted on the request, and
/// "Counts" whether the attempt counts against a circuit breaker.
///
/// | Response | Carried out | Retried | Counts |
/// |---|---|---|---|
/// | 429 | No | Yes | Yes |
/// | 408, and any 5xx but the next two | Perhaps | If idempotent | Yes |
/// | 501, 505 | Perhaps | No | No |
/// | 409, after an attempt with the same `Idempotency-Key` that may have arrived | Perhaps | Yes | No |
/// | Any failure from a redirect's target | Perhaps | If idempotent, and the status is retryable | If it is the same host |
/// | With `read_body`, a 2xx whose body breaks off | Yes | If idempotent | Yes |
///
/// | No response | Carried out | Retried | Counts |
/// |---|---|---|---|
/// | A failure to connect, or a new connection that closes before the request is written | No | Yes | Yes |
/// | A refused certificate or TLS handshake, `https:` without TLS support, or a proxy's 407 to a tunnel | No | No | No |
/// | A refused HTTP/2 stream | No | Yes | Yes |
/// | An HTTP/2 GOAWAY that provably leaves the request out | No | Yes | Unless it is graceful |
/// | Any other GOAWAY, such as one that comes while the request waits for a stream | Perhaps | If idempotent | Unless it is graceful |
/// | Another transport error, or a timeout of reqwest's | Perhaps | If idempotent | Yes |
/// | The attempt timeout | Perhaps; no if it was still connecting | If idempotent or not carried out | After [a fair chance](persevere::manual::guards#a-fair-chance) |
/// | A redirect that the client refuses, a request body that fails, or a client certificate that is rejected after the handshake | Perhaps | No | No |
/// | A request that cannot be built, or an error from [the hook](HttpPolicy::before_attempt) | No | No | No |
/// | An open circuit, or a refusal by a [load limit](persevere::manual::limits); the error has `is_rejected()` and `retry_after()` | No | No | No |
///
/// HTTP/2 and rustls refusals are recognised by their error types. Four lasting errors have no
/// type, and are recognised by their text: a wrong scheme, a proxy's 407, a rejected client
/// certificate, and native-tls's certificate errors.
///
/// # Redirects
///
/// Redirects that the client follows are part of one attempt. A server may carry out a POST and
/// answer 303, so nothing that happens after a redirect proves anything of the POST. It is not sent
/// again, even if the target cannot be reached or answers 429, and even if the redirect leads back
/// to the same URL. reqwest reports a failure to reach the target under the first URL, so the first
/// host's breaker counts it.
///
/// # How a write is sent
///
/// A *write* is a request whose method does more than read. reqwest's errors do not tell how far
/// one got, and after a GOAWAY reqwest may send it again by itself, although the server has
/// accepted it. So a write's body goes out as a stream of known length. reqwest cannot copy that,
/// and this crate sees whether a connection has touched it. The crate then follows the redirects
/// that keep the body, such as 307, within the client's limit and without passing credentials to
/// another origin.
///
/// The middleware cannot see its client's redirect policy, and a `redirect::Policy::custom` cannot
/// be asked about a stream. So there, a write that is not idempotent differs in these ways, unless
/// you use [`HttpPolicy::assume_no_redirects`] or [`HttpPolicy::assume_no_client_retries`]:
///
/// | Case | Through the middleware | With a custom policy |
/// |---|---|---|
/// | A redirect that keeps the method, such as 307, within the origin | It is followed up to ten times, whatever the client's policy. | The call fails, and the error has the response. |
/// | The same, to another origin | The call fails, and the error has the response. | The same. |
/// | A failure to connect | It may have followed a redirect, so the outcome is unknown. | It is retried if the request never left. |
/// | Inner middleware | It gets the body as a stream, so `as_bytes()` and `try_clone()` give `None`. [The hook](HttpPolicy::before_attempt) and outer middleware get the bytes. | |
///
/// # Credentials in a response's URL
///
/// reqwest's own errors show a response's `url()`, so that hides the
/// values of some of the request's query parameters. They are `key`, `token`, and those whose names
/// end in `authorization`, `cookie`, `api-key`, `access-key`, `secret-key`, `subscription-key`,
/// `api-token`, `access-token`, `auth-token`, `private-token`, `security-token`, `secret` or
/// `password`, in any case and with any separators.
///
/// # A failed response during the wait
///
/// An unread response holds its connection. So while a call waits to retry, it reads up to 64 KiB
/// of the failed response's body into memory. A longer or stalled body never delays the retry:
///
/// - On HTTP/1, it keeps its connection until the next response arrives or you drop the error.
/// - On HTTP/2, it is dropped after 64 KiB, after 250 ms, or when the next attempt starts, so that
///   it cannot block other calls on the connection.
///
/// A response that ends the call without a wait is never truncated. On HTTP/2, it holds its stream
/// until you read or drop it.
pub trait SendWith: sealed::Sealed {
    /// Sends the request under a [`Policy`](persevere::Policy) or an [`HttpPolicy`], by value or
    /// by reference.
    ///
    /// The policy's total also ends the reading of the response's body. For a download or a stream
    /// of events, add [`stream_body`](Call::stream_body). A finished `Request` goes through
    /// [`RequestBuilder::from_parts`].
    ///
    /// # Errors
    ///
    /// The call fails if no attempt brought a response that the classifier accepts. So by default
    /// a 404 is `Ok`, as in reqwest, and a 503 is an [`Error`] that holds the response, whether or
    /// not the request could be retried.
    ///
    /// ```no_run
    /// # use persevere_reqwest::SendWith;
    /// # async fn run(client: reqwest::Client, policy: persevere::Policy) -> Result<(), persevere_reqwest::Error> {
    /// let response = client.get("http://localhost:8080/prices").send_with(&policy).await?;
    /// # Ok(()) }
    /// ```
    fn send_with(self, policy: impl Into<HttpPolicy>) -> Call<'static>;
}

mod sealed {
    pub trait Sealed {}
    impl Sealed for reqwest::RequestBuilder {}
}

impl SendWith for RequestBuilder {
    fn send_with(self, policy: impl Into<HttpPolicy>) -> Call<'static> {
        let settings = CallSettings {
            request: self,
            policy: policy.into(),
            idempotent: None,
            reading: Reading::default(),
            limit_key: None,
            cost: None,
            cancel: None,
        };
        Call { state: State::NotStarted(Box::new(settings)) }
    }
}

/// A request under a policy: a `Send` future of its response, with settings for this call alone.
///
/// It borrows nothing but the signal of [`cancel_on`](Self::cancel_on), so it can be spawned.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
/// # let url = format!("http://{}/orders", listener.local_addr()?);
/// # let client = reqwest::Client::builder().no_proxy().build()?;
/// # let answer = || async { http::StatusCode::SERVICE_UNAVAILABLE };
/// # tokio::spawn(async move { axum::serve(listener, axum::Router::new().fallback(answer)).await });
/// use persevere::Policy;
/// use persevere_reqwest::SendWith;
///
/// // The server answers 503.
/// let call = client.get(url).send_with(Policy::default()).no_retry().read_body(1 << 20);
/// assert_eq!(tokio::spawn(call).await?.unwrap_err().attempts(), 1);
/// # Ok(()) }
/// ```
///
/// # Cancel safety
///
/// Dropping it drops the running attempt and starts no other. The server may still act on what it
/// has received; with `cancel_on`, the error says whether that is possible.
// Not `Unpin`, so that the settings, which take `self`, cannot follow a poll.
#[pin_project(!Unpin)]
#[must_use = "a request is not sent until it is awaited"]
pub struct Call<'a> {
    state: State<'a>,
}

struct CallSettings<'a> {
    request: RequestBuilder,
    policy: HttpPolicy,
    idempotent: Option<bool>,
    reading: Reading,
    limit_key: Option<String>,
    cost: Option<Cost>,
    cancel: Option<BoxFuture<'a, ()>>,
}

impl CallSettings<'_> {
    async fn run(self: Box<Self>) -> Result<Response, Error> {
        let Self { request, policy, idempotent, reading, limit_key, cost, cancel } = *self;
        let (limit_key, cost) = (limit_key.as_deref(), cost.as_ref());
        match request.build_split() {
            (client, Ok(request)) => {
                let settings = Settings { policy: &policy, idempotent, reading, limit_key, cost };
                let resend = || Some(resend_by(client.clone()));
                let source = Source::of(&request, &settings, Some(&client), resend).map(Box::new);
                let response = exchange::run(&client, request, settings, cancel).await?;
                Ok(download::resumable(response, source))
            }
            (_, Err(error)) => fail_to_build(error).await,
        }
    }
}

fn resend_by(client: Client) -> Resend {
    Arc::new(move |request| {
        let sending = client.execute(request);
        Box::pin(async { sending.await.map_err(Failure::Send) })
    })
}

/// Fails outside the policy, so that an open circuit cannot hide the mistake.
async fn fail_to_build(error: reqwest::Error) -> Result<Response, Error> {
    let mut failure = Some(Failure::Send(error.without_url()));
    let once = defer(|| ready(Err(failure.take().expect("nothing retries this chain"))));
    once.await.map_err(|chain| Error::new(None, chain, None, false))
}

enum State<'a> {
    NotStarted(Box<CallSettings<'a>>),
    Running(BoxFuture<'a, Result<Response, Error>>),
    Finished,
}

impl<'a> Call<'a> {
    /// Reads the body into memory within each attempt, so that the attempt timeout covers it and a
    /// body that breaks off is retried. The response's `text()`, `json()` and `bytes()` then never wait.
    ///
    /// A body of more than `limit` bytes fails the call without a retry. It can still be read, as
    /// a stream, from [`Error::into_response`].
    ///
    /// The declared length of a 204, a 304 or a response to HEAD is ignored, because they have no
    /// body.
    ///
    /// ```no_run
    /// # use persevere_reqwest::SendWith;
    /// # async fn run(request: reqwest::RequestBuilder, policy: persevere::Policy) -> Result<(), Box<dyn std::error::Error>> {
    /// let text = request.send_with(&policy).read_body(1 << 20).await?.text().await?;
    /// # Ok(()) }
    /// ```
    pub fn read_body(self, limit: u32) -> Self {
        self.configure(|settings| settings.reading = Reading::IntoMemory(limit))
    }

    /// Lets the body take any time, as long as the server is never silent for `silence`. It is for
    /// downloads and server-sent events, and replaces [`read_body`](Self::read_body).
    ///
    /// The policy then covers the call up to the response's headers. Only time in which the caller
    /// waits for the body counts as silence.
    ///
    /// If a GET's body breaks off or falls silent, the rest is fetched with `Range` and `If-Range`, in
    /// a new call under the same policy. That needs a strong `ETag` or `Last-Modified`. If the file
    /// has changed, reading fails, so two versions are never joined.
    ///
    /// ```no_run
    /// # use persevere_reqwest::SendWith;
    /// # use std::{io::Write, time::Duration};
    /// # async fn run(request: reqwest::RequestBuilder, policy: persevere::Policy, mut file: std::fs::File) -> Result<(), Box<dyn std::error::Error>> {
    /// let call = request.send_with(&policy).stream_body(Duration::from_secs(30));
    /// let mut response = call.await?.error_for_status()?;
    /// while let Some(chunk) = response.chunk().await? {
    ///     file.write_all(&chunk)?;
    /// }
    /// # Ok(()) }
    /// ```
    ///
    /// # Resuming
    ///
    /// - The response must have a strong `ETag`, or no `ETag` and a `Last-Modified` that is at
    ///   least a second before its `Date`.
    /// - The rest must have the same validator, length, encoding and path after redirects, and
    ///   start at the right byte. Nothing is buffered.
    /// - Each break starts a call with a new total. An attempt that brings no new byte has failed,
    ///   so a download ends when the policy gives up without progress.
    /// - A call with `no_retry()` or `idempotent(false)` does not resume, and nor does a body that
    ///   the client decompresses.
    /// - reqwest keeps a stalled HTTP/2 connection in its pool, and nothing outside the client can
    ///   take it out. On Linux, reqwest's default TCP settings close one whose peer is gone. If a
    ///   proxy still acknowledges the packets and forwards nothing, the download ends in a timeout,
    ///   unless the client has an `http2_keep_alive_interval`.
    #[doc(alias("download", "resume", "sse", "read_timeout"))]
    pub fn stream_body(self, silence: Duration) -> Self {
        self.configure(|settings| settings.reading = Reading::Stream(silence))
    }

    /// Says whether the request may be carried out twice, whatever its method and headers.
    ///
    /// Unless this is set, GET, HEAD, OPTIONS, TRACE, PUT and DELETE may, and so may any request
    /// that has an `Idempotency-Key`. Pass `false` for a DELETE whose "not found" must be true.
    ///
    /// ```
    /// # use persevere::schedule::*;
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    /// # let url = format!("http://{}/orders", listener.local_addr()?);
    /// # let client = reqwest::Client::builder().no_proxy().build()?;
    /// # let answer = || async { http::StatusCode::SERVICE_UNAVAILABLE };
    /// # tokio::spawn(async move { axum::serve(listener, axum::Router::new().fallback(answer)).await });
    /// # use persevere_reqwest::SendWith;
    /// // The server answers 503.
    /// let policy = persevere::Policy::default().schedule(immediate()).retries(2);
    /// let post = || client.post(&url).send_with(&policy);
    ///
    /// assert_eq!(post().await.unwrap_err().attempts(), 1);
    /// assert_eq!(post().idempotent(true).await.unwrap_err().attempts(), 3);
    /// # Ok(()) }
    /// ```
    pub fn idempotent(self, idempotent: bool) -> Self {
        self.configure(|settings| settings.idempotent = Some(idempotent))
    }

    /// Makes one attempt only. The deadlines, the guards and the observers stay.
    pub fn no_retry(self) -> Self {
        self.configure(|settings| settings.policy.base = settings.policy.base.clone().no_retry())
    }

    /// Ends the call with [`Cancelled`](persevere::ErrorKind::Cancelled) when `signal` completes,
    /// also in the middle of an attempt or a wait. Of several signals, the first to come ends it.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # fn ms(n: u64) -> Duration { Duration::from_millis(n) }
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    /// # let url = format!("http://{}/orders", listener.local_addr()?);
    /// # let client = reqwest::Client::builder().no_proxy().build()?;
    /// # let answer = std::future::pending::<()>;
    /// # tokio::spawn(async move { axum::serve(listener, axum::Router::new().fallback(answer)).await });
    /// # use persevere_reqwest::SendWith;
    /// use persevere::{ErrorKind, Policy};
    ///
    /// // The server never answers.
    /// let shutdown = tokio::time::sleep(ms(10));
    /// let result = client.get(url).send_with(Policy::default()).cancel_on(shutdown).await;
    /// assert_eq!(result.unwrap_err().kind(), ErrorKind::Cancelled);
    /// # Ok(()) }
    /// ```
    pub fn cancel_on(self, signal: impl IntoFuture<IntoFuture: Send + 'a>) -> Self {
        self.configure(|settings| {
            let (mut earlier, mut signal) =
                (settings.cancel.take(), Box::pin(signal.into_future()));
            settings.cancel = Some(Box::pin(std::future::poll_fn(move |cx| {
                match earlier.as_mut().map(|earlier| earlier.as_mut().poll(cx)) {
                    Some(Poll::Ready(())) => Poll::Ready(()),
                    _ => signal.as_mut().poll(cx).map(drop),
                }
            })));
        })
    }

    /// Says whose limits the call uses, among the policy's [`rate_limits`](persevere::Policy::rate_limits)
    /// and [`bulkheads`](persevere::Policy::bulkheads). By default they are those of the host.
    pub fn limit_key(self, key: impl AsRef<str>) -> Self {
        self.configure(|settings| settings.limit_key = Some(key.as_ref().to_owned()))
    }

    /// Sets how much of the policy's quotas each attempt takes: a `u32`, or a [`Cost`] to settle
    /// once the response has said what it used. A request for the rest of a download costs 1.
    ///
    /// ```no_run
    /// # async fn run(client: reqwest::Client, policy: persevere::Policy) -> Result<(), Box<dyn std::error::Error>> {
    /// use persevere_reqwest::SendWith;
    ///
    /// let cost = persevere::Cost::estimate(4000);
    /// let request = client.post("http://localhost:8080/complete").body("Once upon a time");
    /// let response = request.send_with(&policy).limit_key("north").cost(&cost).await?;
    /// cost.settle(response.headers()["x-tokens-used"].to_str()?.parse()?);
    /// # Ok(()) }
    /// ```
    pub fn cost(self, cost: impl Into<Cost>) -> Self {
        self.configure(|settings| settings.cost = Some(cost.into()))
    }

    fn configure(mut self, change: impl FnOnce(&mut CallSettings<'a>)) -> Self {
        if let State::NotStarted(settings) = &mut self.state {
            change(settings);
        }
        self
    }
}

impl Future for Call<'_> {
    type Output = Result<Response, Error>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let state = self.project().state;
        let mut running = match std::mem::replace(state, State::Finished) {
            State::NotStarted(settings) => Box::pin(settings.run()),
            State::Running(running) => running,
            State::Finished => panic!("a call was polled after it finished"),
        };
        let poll = running.as_mut().poll(cx);
        if poll.is_pending() {
            *state = State::Running(running);
        }
        poll
    }
}

/// Leaves out the request, whose URL and headers may hold secrets.
impl fmt::Debug for Call<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Call").finish_non_exhaustive()
    }
}
