//! A call under a policy.

use std::borrow::Borrow;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::{fmt, time::Duration};

use persevere::{Attempt, Policy, breaker::Class, defer_with};
use pin_project::pin_project;
use tonic::{Code, IntoRequest, IntoStreamingRequest, Request, Status};

use crate::method::{ClientMethod, Reply};
use crate::rules::{Codes, classify};
use crate::{
    BoxFuture, attempt::unary, chains::copies, headers, history::History, status::with_outcome,
};

/// Calls a unary method of a generated client under `policy`.
///
/// It retries `Unavailable`, and each attempt sends a copy of `request` with the time that is left.
/// A timeout that was set on the request bounds all the attempts together. The [`Call`] has the
/// settings. For a method that answers with a stream, use [`resume_call`](crate::resume_call).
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
#[doc(alias = "unary", alias = "retryPolicy")]
pub fn call_with<C, Req, Res>(
    policy: &Policy,
    client: &C,
    method: impl ClientMethod<C, Req, Res>,
    request: impl IntoRequest<Req>,
) -> Call<Res>
where
    C: Clone + Send + 'static,
    Req: Clone + Send + 'static,
    Res: Send + 'static,
{
    let request = request.into_request();
    let timeout = headers::timeout(request.metadata().as_ref());
    Call::new(policy.clone(), client.clone(), method, timeout, copies(request))
}

/// Calls a method that takes a stream of requests, under the deadlines and guards of `policy`.
///
/// A stream cannot be sent again, so there is one attempt, whatever the [`Call`] is told to retry. For a
/// method that answers with a stream too, use [`resume_call`](crate::resume_call).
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
#[doc(alias = "client_streaming")]
pub fn send_stream_with<C, R, Res>(
    policy: &Policy,
    client: &C,
    method: impl ClientMethod<C, R::Stream, Res>,
    requests: R,
) -> Call<Res>
where
    C: Clone + Send + 'static,
    R: IntoStreamingRequest,
    Res: Send + 'static,
{
    let request = requests.into_streaming_request();
    let (timeout, mut request) = (headers::timeout(request.metadata().as_ref()), Some(request));
    let take = move || request.take().expect("the policy makes one attempt");
    Call::new(policy.clone(), client.clone(), method, timeout, take).no_retry()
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
    codes: Codes,
    is_idempotent: bool,
    classifier: Box<dyn FnMut(&Status) -> Class + Send>,
}

/// Boxed, so that the chain is compiled once for each type of response.
type MakeAttempt<Res> = dyn FnMut(History, Attempt) -> BoxFuture<'static, Reply<Res>> + Send;

impl<Res: Send + 'static> Call<Res> {
    fn new<C: Clone + Send + 'static, Req: Send + 'static>(
        policy: Policy,
        client: C,
        method: impl ClientMethod<C, Req, Res>,
        timeout: Result<Option<Duration>, Status>,
        mut request: impl FnMut() -> Request<Req> + Send + 'static,
    ) -> Self {
        let settings = Settings {
            policy,
            timeout,
            attempt: Box::new(move |history, attempt| {
                Box::pin(unary(history, client.clone(), method.clone(), request(), attempt))
            }),
            codes: Codes::of([Code::Unavailable]),
            is_idempotent: false,
            classifier: Box::new(classify),
        };
        Self { settings: Some(settings), running: None }
    }

    fn configure(mut self, change: impl FnOnce(&mut Settings<Res>)) -> Self {
        if let Some(settings) = &mut self.settings {
            change(settings);
        }
        self
    }

    /// Retries `codes` in place of `Unavailable` alone, as [`retry_on`](crate::retry_on) does.
    pub fn retry_on(self, codes: impl IntoIterator<Item: Borrow<Code>>) -> Self {
        self.configure(|settings| settings.codes = Codes::of(codes))
    }

    /// Makes one attempt only. The deadlines, the guards and the observers stay.
    pub fn no_retry(self) -> Self {
        self.configure(|settings| settings.policy = settings.policy.clone().no_retry())
    }

    /// Says whether the call is safe to carry out twice. By default it is not.
    ///
    /// A safe call is also retried after an attempt timeout, after a server's `DeadlineExceeded`, and
    /// when its connection is lost in the middle of the response.
    pub fn idempotent(self, idempotent: bool) -> Self {
        self.configure(|settings| settings.is_idempotent = idempotent)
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
        let Self { policy, timeout, mut attempt, codes, is_idempotent, classifier } = self;
        let codes = if is_idempotent { codes.with(Code::DeadlineExceeded) } else { codes };
        let (history, timeout) = (History::default(), timeout?);
        let attempts = defer_with(|next| attempt(history.clone(), next));
        let chain = policy.apply_classified(attempts, |error| codes.verdict(error), classifier);
        let result = chain.timeout_total(timeout).await;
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
