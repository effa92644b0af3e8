//! A call under a policy.

use std::{fmt, time::Duration};

use persevere::{Attempt, Policy, breaker::Class, defer_with};
use tonic::{Code, IntoRequest, IntoStreamingRequest, Request, Status};

use crate::attempt::History;
use crate::method::{Method, Reply};
use crate::rules::{Filter, classify};
use crate::{BoxFuture, chains::copies, headers, status::with_outcome};

/// Calls a unary method of a generated client under `policy`.
///
/// It retries `Unavailable`, and each attempt sends a copy of `request` with the time that is left.
/// A timeout that was set on the request bounds all the attempts together. The [`Call`] has the
/// settings.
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
    method: impl Method<C, Req, Res>,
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
/// A stream cannot be sent again, so there is one attempt. If the response is a stream too, the
/// server is told to end it at the same deadline.
///
/// # Errors
///
/// The attempt's status, or one that [stands for](crate::into_status) what ended the call.
///
/// ```
/// use persevere_tonic::call_once_with;
/// # use prices::{PricesClient, Query, Shop};
///
/// # #[tokio::main] async fn main() -> Result<(), tonic::Status> {
/// # let (policy, client) = (persevere::Policy::default(), Shop::default().serve());
/// let queries = futures::stream::iter([1, 2, 3].map(|from| Query { from, ..Query::of("tea") }));
/// let sum = call_once_with(&policy, &client, PricesClient::sum, queries).await?;
/// assert_eq!(sum.get_ref().cents, 6);
/// # Ok(()) }
/// ```
#[doc(alias = "client_streaming", alias = "bidirectional")]
pub fn call_once_with<C, M, R, Res>(
    policy: &Policy,
    client: &C,
    method: M,
    requests: R,
) -> impl Future<Output = Reply<Res>> + Send + use<C, M, R, Res>
where
    C: Clone + Send + 'static,
    M: Method<C, R::Stream, Res>,
    R: IntoStreamingRequest,
    Res: Send + 'static,
{
    let request = requests.into_streaming_request();
    let (timeout, mut request) = (headers::timeout(request.metadata().as_ref()), Some(request));
    let take = move || request.take().expect("the policy makes one attempt");
    Call::new(policy.clone().no_retry(), client.clone(), method, timeout, take).into_future()
}

/// A unary call that has not started. Change its settings, and await it.
///
/// It borrows nothing. To spawn it, call [`into_future`](IntoFuture::into_future).
///
/// # Cancel safety
///
/// Dropping its future cancels the running attempt and starts no other. The server may still act on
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
#[must_use = "a call is not sent until it is awaited"]
pub struct Call<Res> {
    policy: Policy,
    timeout: Result<Option<Duration>, Status>,
    attempt: Box<MakeAttempt<Res>>,
    filter: Filter,
    classifier: Box<dyn FnMut(&Status) -> Class + Send>,
}

/// Boxed, so that the chain is compiled once for each type of response.
type MakeAttempt<Res> = dyn FnMut(History, Attempt) -> BoxFuture<'static, Reply<Res>> + Send;

impl<Res: Send + 'static> Call<Res> {
    fn new<C: Clone + Send + 'static, Req: Send + 'static>(
        policy: Policy,
        client: C,
        method: impl Method<C, Req, Res>,
        timeout: Result<Option<Duration>, Status>,
        mut request: impl FnMut() -> Request<Req> + Send + 'static,
    ) -> Self {
        Self {
            policy,
            timeout,
            attempt: Box::new(move |history, attempt| {
                Box::pin(history.unary(client.clone(), method.clone(), request(), attempt))
            }),
            filter: Filter::of([Code::Unavailable]),
            classifier: Box::new(classify),
        }
    }

    /// Retries `codes` in place of `Unavailable` alone, as [`retry_on`](crate::retry_on) does.
    pub fn retry_on(mut self, codes: impl IntoIterator<Item = Code>) -> Self {
        let is_idempotent = self.filter.is_idempotent;
        self.filter = Filter::of(codes);
        self.idempotent(is_idempotent)
    }

    /// Says whether the call is safe to carry out twice. By default it is not.
    ///
    /// A safe call is also retried after an attempt timeout, after a server's `DeadlineExceeded`, and
    /// when its connection is lost in the middle of the response.
    pub fn idempotent(mut self, idempotent: bool) -> Self {
        self.filter.is_idempotent = idempotent;
        self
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
    pub fn classify(mut self, classifier: impl FnMut(&Status) -> Class + Send + 'static) -> Self {
        self.classifier = Box::new(classifier);
        self
    }
}

impl<Res: Send + 'static> IntoFuture for Call<Res> {
    type Output = Reply<Res>;
    type IntoFuture = BoxFuture<'static, Reply<Res>>;

    fn into_future(self) -> Self::IntoFuture {
        let Self { policy, timeout, mut attempt, filter, classifier } = self;
        Box::pin(async move {
            let (history, timeout) = (History::default(), timeout?);
            let attempts = defer_with(|next| attempt(history.clone(), next));
            let chain = policy.apply_classified(attempts, |it| filter.verdict(it), classifier);
            let result = chain.timeout_total(timeout).await;
            result.map_err(|error| with_outcome(error, history.may_have_run()))
        })
    }
}

/// Leaves out the request, whose metadata may hold secrets.
impl<Res> fmt::Debug for Call<Res> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Call").field("policy", &self.policy).finish_non_exhaustive()
    }
}
