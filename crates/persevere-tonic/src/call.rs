//! A call under a policy.

use std::borrow::Borrow;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::{fmt, time::Duration};

use persevere::{Attempt, Cost, Policy, breaker::Class, defer_with};
use pin_project::pin_project;
use tonic::{Code, IntoRequest, IntoStreamingRequest, Request, Status};

use crate::attempt::{self, copies};
use crate::failure::Shape;
use crate::headers;
use crate::history::History;
use crate::method::{BoxFuture, ClientMethod, NotAStream, Reply};
use crate::rules::{Codes, classify};
use crate::status::with_outcome;

/// Calls a unary method of a generated client under `policy`.
///
/// The call is sent again only with proof that no handler has seen it, such as a refused connection.
/// [`Call::idempotent`] and [`Call::retry_on`] allow more. Each attempt sends a copy of `request` with
/// the time that is left. A timeout that was set on the request bounds all the attempts together.
///
/// # Errors
///
/// The last attempt's status, or one that [stands for](crate::into_status) what ended the call.
///
/// ```
/// use persevere_tonic::call_with;
/// # use prices::{PricesClient, Query, Shop};
///
/// # #[tokio::main] async fn main() -> Result<(), tonic::Status> {
/// # let (policy, client) = (persevere::Policy::default(), Shop::default().serve());
/// let quote = call_with(&policy, &client, PricesClient::get, Query::of("tea")).await?;
/// assert_eq!(quote.get_ref().cents, 120);
/// # Ok(()) }
/// ```
///
/// A streaming method does not compile here. Give it to [`resume_call`](crate::resume_call) if it
/// answers with a stream, and to [`send_stream_with`] if it only takes one.
///
/// ```compile_fail,E0283
/// # use {persevere_tonic::call_with, prices::{PricesClient, Query, Shop}};
/// # let (policy, client) = (persevere::Policy::default(), Shop::default().serve());
/// let quotes = call_with(&policy, &client, PricesClient::watch, Query::of("tea"));
/// ```
///
/// ```compile_fail,E0283
/// # use {persevere_tonic::call_with, prices::{PricesClient, Query, Shop}};
/// # let (policy, client) = (persevere::Policy::default(), Shop::default().serve());
/// let sum = call_with(&policy, &client, PricesClient::sum, futures::stream::iter([Query::of("tea")]));
/// ```
///
/// # What is retried
///
/// | The attempt | By default | With `retry_on` | With `idempotent(true)` |
/// |---|---|---|---|
/// | Found no connection, or its stream was refused | Retried | Retried | Retried |
/// | Was turned away by a GOAWAY, or its connection closed before the message was written | Retried | Retried | Retried |
/// | Got a status from the server or a proxy | | If its code is named | If it is `Unavailable` or `DeadlineExceeded` |
/// | Lost its connection before the response began | | If `Unavailable` is named | Retried |
/// | Was reset by the server, as when a handler panics | | If tonic's code for the reset is named, usually `Internal` or `Cancelled` | |
/// | Got a response that ended early, or lost its connection during one | | If `Unavailable` and `DeadlineExceeded` are named | Retried |
/// | Passed the attempt timeout | | If `DeadlineExceeded` is named | Retried |
///
/// An empty cell means that the call ends. With both settings, the named codes take the place of
/// `Unavailable`.
///
/// Only the first two rows prove that the call did not run. For a stream of requests only the first
/// does, since its handler starts at the headers. Without such proof, a response has
/// [`PossibleRepeat`](crate::PossibleRepeat) in its extensions, and
/// [`outcome_unknown`](crate::outcome_unknown) is true of a status.
///
/// After a retry, `grpc-previous-rpc-attempts` has the number of earlier attempts, in the metadata
/// of the request and of the response or status.
///
/// # Codes
///
/// Where tonic's code is not one that a filter could act on, it is replaced.
///
/// | What happened | Code |
/// |---|---|
/// | The connection broke, or the response ended in half a message or with no trailers | `Unavailable` |
/// | The server reset a stream of `resume_call` | `Unavailable` |
/// | A proxy answered 429, 502, 503 or 504 with a page of its own | `Unavailable` |
/// | A proxy answered 401, 403 or 404 with a page of its own | `Unauthenticated`, `PermissionDenied` or `Unimplemented` |
/// | One of tonic's timers expired | `DeadlineExceeded` |
///
/// A status keeps the server's metadata, but prints the application's values as `Sensitive`, since
/// they may be cookies or tokens.
///
/// The server's timer races the client's, and some servers stop a little early. So a server's
/// expiry within 100 ms of the client's deadline waits for that deadline, and filters and breakers
/// see the same result either way.
///
/// # Pushback
///
/// The header `grpc-retry-pushback-ms` sets the wait exactly, with no jitter, and a
/// `google.rpc.RetryInfo` in the status's details sets the least wait. Neither makes a call safe to
/// repeat. Retried or not, it pauses every call that shares the rate limiter.
///
/// The retry still counts towards the policy's limit. A demand of more than an hour forbids the
/// retry, and so does a header that is negative or unreadable. So that a server cannot cause a
/// retry storm, from the fifth attempt on a pushback of under 100 ms no longer shortens the
/// schedule's wait.
///
/// # Differences from gRPC's proposal A6
///
/// - A6 allows at most 5 attempts, and a policy has no such cap.
/// - The backoff does not start again after a pushback. The next ordinary wait is the one that the
///   schedule had reached.
/// - A call whose next wait would reach its deadline fails at once with the last status, where gRPC
///   waits and gives `DeadlineExceeded`.
/// - A6 never retries once the response's headers have come. tonic does not show whether a unary
///   call's status followed headers, so a named code is retried even then. A server can forbid that
///   with a negative pushback.
/// - A request that never reached the server uses up a retry. A6 sends it again without counting
///   it.
#[doc(alias = "unary", alias = "retryPolicy")]
pub fn call_with<C, Req, Res, UseSendStreamWithToSendAStream, UseResumeCallToReadAStream>(
    policy: &Policy,
    client: &C,
    method: impl ClientMethod<C, Req, Res>,
    request: impl IntoRequest<Req>,
) -> Call<Res>
where
    C: Clone + Send + 'static,
    Req: NotAStream<UseSendStreamWithToSendAStream> + Clone + Send + 'static,
    Res: NotAStream<UseResumeCallToReadAStream> + Send + 'static,
{
    let request = request.into_request();
    let timeout = headers::timeout(request.metadata().as_ref());
    Call::new(policy.clone(), client.clone(), method, Shape::Unary, timeout, copies(request))
}

/// Calls a method that takes a stream of requests, under the deadlines and guards of `policy`.
///
/// A stream cannot be sent again, so there is one attempt, whatever the [`Call`] is told to retry.
///
/// # Errors
///
/// The attempt's status, or one that [stands for](crate::into_status) what ended the call.
///
/// ```
/// use persevere_tonic::send_stream_with;
/// # use prices::{PricesClient, Query, Shop};
///
/// # #[tokio::main] async fn main() -> Result<(), tonic::Status> {
/// # let (policy, client) = (persevere::Policy::default(), Shop::default().serve());
/// let queries = futures::stream::iter([1, 2, 3].map(|from| Query { from, ..Query::of("tea") }));
/// let sum = send_stream_with(&policy, &client, PricesClient::sum, queries).await?;
/// assert_eq!(sum.get_ref().cents, 6);
/// # Ok(()) }
/// ```
///
/// A method that answers with a stream too does not compile here. Give it to [`resume_call`](crate::resume_call).
///
/// ```compile_fail,E0283
/// # use {persevere_tonic::send_stream_with, prices::{PricesClient, Query, Shop}};
/// # let (policy, client) = (persevere::Policy::default(), Shop::default().serve());
/// let quotes = send_stream_with(&policy, &client, PricesClient::echo, futures::stream::empty::<Query>());
/// ```
#[doc(alias = "client_streaming")]
pub fn send_stream_with<C, R, Res, UseResumeCallToReadAStream>(
    policy: &Policy,
    client: &C,
    method: impl ClientMethod<C, R::Stream, Res>,
    requests: R,
) -> Call<Res>
where
    C: Clone + Send + 'static,
    R: IntoStreamingRequest,
    Res: NotAStream<UseResumeCallToReadAStream> + Send + 'static,
{
    let request = requests.into_streaming_request();
    let (timeout, mut request) = (headers::timeout(request.metadata().as_ref()), Some(request));
    let take = move || request.take().expect("the policy makes one attempt");
    Call::new(policy.clone(), client.clone(), method, Shape::ClientStream, timeout, take).no_retry()
}

/// A call under a policy: a `Send` future of its response, with settings for this call alone.
///
/// It borrows nothing, so it can be spawned.
///
/// # Cancel safety
///
/// Dropping it cancels the running attempt and starts no other. The server may still act on
/// what it has received.
///
/// ```
/// use persevere_tonic::call_with;
/// # use prices::{PricesClient, Query, Shop};
/// use tonic::Code;
///
/// # #[tokio::main] async fn main() -> Result<(), tonic::Status> {
/// # let (policy, client) = (persevere::Policy::default(), Shop::default().serve());
/// let quote = call_with(&policy, &client, PricesClient::get, Query::of("tea"))
///     .retry_on([Code::Unavailable, Code::ResourceExhausted])
///     .idempotent(true)
///     .await?;
/// assert_eq!(quote.get_ref().cents, 120);
/// # Ok(()) }
/// ```
// Not `Unpin`, so that the settings, which take `self`, cannot follow a poll.
#[pin_project(!Unpin)]
#[must_use = "a call is not sent until it is awaited"]
pub struct Call<Res> {
    /// Until the first poll.
    settings: Option<Settings<Res>>,
    running: Option<BoxFuture<'static, Reply<Res>>>,
}

struct Settings<Res> {
    policy: Policy,
    timeout: Result<Option<Duration>, Status>,
    attempt: Box<MakeAttempt<Res>>,
    /// Those that `retry_on` has named.
    codes: Option<Codes>,
    is_idempotent: bool,
    classifier: Box<dyn FnMut(&Status) -> Class + Send>,
    key: String,
    limit_key: Option<String>,
    cost: Option<Cost>,
}

/// Boxed, so that the chain is compiled once for each type of response.
type MakeAttempt<Res> = dyn FnMut(History, Attempt) -> BoxFuture<'static, Reply<Res>> + Send;

impl<Res: Send + 'static> Call<Res> {
    fn new<C: Clone + Send + 'static, Req: Send + 'static>(
        policy: Policy,
        client: C,
        method: impl ClientMethod<C, Req, Res>,
        shape: Shape,
        timeout: Result<Option<Duration>, Status>,
        mut request: impl FnMut() -> Request<Req> + Send + 'static,
    ) -> Self {
        let settings = Settings {
            policy,
            timeout,
            attempt: Box::new(move |history, attempt| {
                let (client, method) = (client.clone(), method.clone());
                Box::pin(attempt::call(history, client, method, request(), attempt, shape))
            }),
            codes: None,
            is_idempotent: false,
            classifier: Box::new(classify),
            key: String::new(),
            limit_key: None,
            cost: None,
        };
        Self { settings: Some(settings), running: None }
    }

    fn configure(mut self, change: impl FnOnce(&mut Settings<Res>)) -> Self {
        if let Some(settings) = &mut self.settings {
            change(settings);
        }
        self
    }

    /// Retries `codes` even if the server may have acted, as a retry policy in a service config does.
    ///
    /// The rules are those of the filter [`retry_on`](crate::retry_on). An attempt that no handler has
    /// seen is retried whatever is named.
    pub fn retry_on(self, codes: impl IntoIterator<Item: Borrow<Code>>) -> Self {
        self.configure(|settings| settings.codes = Some(Codes::of(codes)))
    }

    /// Makes one attempt only. The deadlines, the guards and the observers stay.
    pub fn no_retry(self) -> Self {
        self.configure(|settings| settings.policy = settings.policy.clone().no_retry())
    }

    /// Says whether the call is safe to carry out twice. By default it is not.
    ///
    /// A safe call is retried after `Unavailable`, or else the codes of [`retry_on`](Self::retry_on).
    /// It is also retried after an attempt timeout and a server's `DeadlineExceeded`.
    pub fn idempotent(self, idempotent: bool) -> Self {
        self.configure(|settings| settings.is_idempotent = idempotent)
    }

    /// Gives the call the budget, the breaker and the limits of `key`, as [`persevere::Chain::key`] does.
    pub fn key(self, key: impl AsRef<str>) -> Self {
        self.configure(|settings| settings.key = key.as_ref().to_owned())
    }

    /// Gives the call the limits of another key, as [`persevere::Chain::limit_key`] does.
    pub fn limit_key(self, key: impl AsRef<str>) -> Self {
        self.configure(|settings| settings.limit_key = Some(key.as_ref().to_owned()))
    }

    /// Sets how much of the policy's quotas each attempt takes: a `u32`, or a [`Cost`] to settle
    /// afterwards.
    pub fn cost(self, cost: impl Into<Cost>) -> Self {
        self.configure(|settings| settings.cost = Some(cost.into()))
    }

    /// Says which statuses count against the policy's breaker, in place of [`classify`].
    ///
    /// ```
    /// use persevere::breaker::Class;
    /// use persevere_tonic::{call_with, classify};
    /// # use prices::{PricesClient, Query, Shop};
    /// use tonic::Code;
    ///
    /// # #[tokio::main] async fn main() {
    /// # let (policy, client) = (persevere::Policy::default(), Shop::default().serve());
    /// // One account's spent quota must not shut out the others.
    /// let call = call_with(&policy, &client, PricesClient::get, Query::of("tea")).classify(|status| {
    ///     if status.code() == Code::ResourceExhausted { Class::Ignored } else { classify(status) }
    /// });
    /// assert!(call.await.is_ok());
    /// # }
    /// ```
    pub fn classify(self, classifier: impl FnMut(&Status) -> Class + Send + 'static) -> Self {
        self.configure(|settings| settings.classifier = Box::new(classifier))
    }
}

impl<Res> Settings<Res> {
    async fn run(self) -> Reply<Res> {
        let Self { policy, timeout, mut attempt, codes, is_idempotent, classifier, key, .. } = self;
        let codes = match is_idempotent {
            true => codes.unwrap_or(Codes::of([Code::Unavailable])).with(Code::DeadlineExceeded),
            false => codes.unwrap_or_default(),
        };
        let history = History::default();
        let timeout = timeout.map_err(|status| history.not_sent(status))?;
        let attempts = defer_with(|next| attempt(history.clone(), next));
        let mut chain = policy.apply(attempts, |error| codes.verdict_or_unseen(error));
        if let Some(key) = self.limit_key {
            chain = chain.limit_key(key);
        }
        if let Some(cost) = self.cost {
            chain = chain.cost(cost);
        }
        let result = chain.classify(classifier).key(key).timeout_total(timeout).await;
        result.map_err(|error| with_outcome(error, history.may_have_run()))
    }
}

impl<Res: Send + 'static> Future for Call<Res> {
    type Output = Reply<Res>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Reply<Res>> {
        let this = self.project();
        let start = || Box::pin(this.settings.take().expect("it starts once").run()) as _;
        this.running.get_or_insert_with(start).as_mut().poll(cx)
    }
}

/// Leaves out the request, whose metadata may hold secrets.
impl<Res> fmt::Debug for Call<Res> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Call").finish_non_exhaustive()
    }
}
