//! A [`Policy`] as a tower layer. Needs the feature `tower`.
//!
//! ```
//! use persevere::{Policy, tower::PolicyLayer};
//! use tower::{ServiceBuilder, ServiceExt};
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() {
//! let service = ServiceBuilder::new()
//!     .layer(PolicyLayer::new(Policy::default(), |key: &String| Some(key.clone())))
//!     .service_fn(|key: String| async move { Ok::<_, std::io::Error>(key.len()) });
//!
//! assert_eq!(service.oneshot("answer".to_owned()).await.unwrap(), 6);
//! # }
//! ```
//!
//! # Readiness
//!
//! The layer's service is always ready. Each attempt waits for a clone of the inner service to be
//! ready, under the policy's deadlines, so one that never is fails the call and not the stack. To
//! push back on callers, put a concurrency limit outside this layer, and to shed load, put
//! `LoadShed` outside that. Directly around this layer, `LoadShed` sheds nothing.
//!
//! Waiting for readiness is not yet an attempt, and does not count against the breaker. A call
//! holds no permit and no place in a queue while it waits to retry, or after it has ended.

#[expect(missing_debug_implementations, reason = "users can neither name nor hold these types")]
mod dispatch;
mod rules;

use std::fmt;
use std::task::{Context, Poll};

use dispatch::Dispatch;
pub use rules::Standard;
use rules::{Classifier, Filter};
use tower_layer::Layer;
use tower_service::Service;

use crate::breaker::Class;
use crate::ops::ByError;
use crate::policy::{PolicyLayers, WithPolicy};
use crate::{Chain, Error, Policy, Verdict};

/// Runs each request of a service under a [`Policy`]. The service's error `E` becomes [`Error<E>`].
///
/// `C` copies requests, `F` is the retry filter and `K` the breaker's classifier. Each call gets a
/// clone of all three, and of the inner service. Every service that one layer makes shares the
/// policy's breaker and budget.
///
/// ```
/// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
/// use persevere::{Policy, tower::PolicyLayer};
/// use tower::{ServiceBuilder, ServiceExt};
///
/// // Only a GET is copied, so only a GET is retried.
/// let copy = |request: &&'static str| request.starts_with("GET").then_some(*request);
/// let service = ServiceBuilder::new()
///     .layer(PolicyLayer::new(Policy::default().retries(2), copy))
///     .service_fn(|_| async { Err::<(), _>(503) });
///
/// assert_eq!(service.clone().oneshot("GET /orders").await.unwrap_err().attempts(), 3);
/// assert_eq!(service.oneshot("POST /orders").await.unwrap_err().attempts(), 1);
/// # }
/// ```
#[doc(alias("RetryLayer", "TimeoutLayer"))]
#[derive(Clone)]
#[must_use = "a layer does nothing until it wraps a service"]
pub struct PolicyLayer<C, F = Standard, K = Standard> {
    policy: Policy,
    copy: C,
    filter: F,
    classifier: K,
}

impl<C> PolicyLayer<C> {
    /// Retries every failure and every attempt that passes its limit, for each request that
    /// `copy` makes a copy of. An open circuit ends a call at once.
    ///
    /// Answer `None` for a request that is not safe to send twice, or whose body can be read only
    /// once. It is sent once, under the same deadlines and breaker. `copy` is asked before each
    /// attempt and should keep to its answer: if it refuses a copy that it made itself, that copy
    /// is the last attempt, and a further retry ends the call as
    /// [`Cancelled`](crate::ErrorKind::Cancelled).
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// use persevere::{Policy, tower::PolicyLayer};
    /// use tower::{Layer, ServiceExt, service_fn};
    ///
    /// // Every request is safe to send twice, so each is cloned.
    /// let service = PolicyLayer::new(Policy::default().retries(2), |key: &String| Some(key.clone()))
    ///     .layer(service_fn(|key: String| async move { Err::<(), _>(format!("no {key}")) }));
    ///
    /// let error = service.oneshot("price".to_owned()).await.unwrap_err();
    /// assert_eq!(error.to_string(), "failed after 3 attempts: no price");
    /// # }
    /// ```
    #[doc(alias = "clone_request")]
    pub fn new<Request>(policy: Policy, copy: C) -> Self
    where
        C: FnMut(&Request) -> Option<Request> + Clone,
    {
        Self { policy, copy, filter: Standard, classifier: Standard }
    }
}

impl<C, F, K> PolicyLayer<C, F, K> {
    /// Retries only the errors that `filter` matches, as [`Chain::retry_when`] does.
    ///
    /// To retry on a response, turn it into an error inside this layer, with tower's `map_result`.
    ///
    /// ```
    /// # use persevere::prelude::*;
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// use persevere::{Error, Policy, tower::PolicyLayer};
    /// use tower::{Layer, ServiceExt, service_fn};
    ///
    /// let service = PolicyLayer::new(Policy::default().retries(2), |status: &u16| Some(*status))
    ///     .retry_when(|error: &Error<u16>| error.failure() == Some(&503))
    ///     .layer(service_fn(|status: u16| async move { Err::<(), _>(status) }));
    ///
    /// assert_eq!(service.clone().oneshot(503).await.unwrap_err().attempts(), 3);
    /// assert_eq!(service.oneshot(404).await.unwrap_err().attempts(), 1);
    /// # }
    /// ```
    pub fn retry_when<G, E, V>(self, filter: G) -> PolicyLayer<C, G, K>
    where
        G: FnMut(&Error<E>) -> V + Clone,
        V: Into<Verdict>,
    {
        PolicyLayer { policy: self.policy, copy: self.copy, filter, classifier: self.classifier }
    }

    /// Says which of the service's errors count against the breaker, as [`Chain::classify`] does.
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// use persevere::breaker::{CircuitBreaker, Class, State, Trip};
    /// use persevere::{Policy, tower::PolicyLayer};
    /// use tower::{Layer, ServiceExt, service_fn};
    ///
    /// let breaker = CircuitBreaker::builder(Trip::consecutive(1)).build();
    /// let service = PolicyLayer::new(Policy::default().circuit_breaker(&breaker), |_: &()| None)
    ///     .classify(|status: &u16| if *status < 500 { Class::Success } else { Class::Failure })
    ///     .layer(service_fn(|()| async { Err::<(), u16>(404) }));
    ///
    /// service.oneshot(()).await.unwrap_err();
    /// assert_eq!(breaker.state(), State::Closed);
    /// # }
    /// ```
    pub fn classify<L, E>(self, classifier: L) -> PolicyLayer<C, F, L>
    where
        L: FnMut(&E) -> Class + Clone,
    {
        PolicyLayer { policy: self.policy, copy: self.copy, filter: self.filter, classifier }
    }

    /// [`classify`](Self::classify) with the whole [`Error`], as in [`Chain::classify_by_error`].
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// use persevere::breaker::{CircuitBreaker, Class, State, Trip};
    /// use persevere::{Error, Policy, tower::PolicyLayer};
    /// use tower::{Layer, ServiceExt, service_fn};
    ///
    /// let breaker = CircuitBreaker::builder(Trip::consecutive(1)).build();
    /// let long_poll = PolicyLayer::new(Policy::default().circuit_breaker(&breaker), |_: &()| None)
    ///     .classify_by_error(|error: &Error<u16>| {
    ///         if error.is_timeout() { Class::Ignored } else { Class::Failure }
    ///     })
    ///     .layer(service_fn(|()| std::future::pending::<Result<(), u16>>()));
    ///
    /// assert!(long_poll.oneshot(()).await.unwrap_err().is_timeout());
    /// assert_eq!(breaker.state(), State::Closed);
    /// # }
    /// ```
    pub fn classify_by_error<L, E>(self, classifier: L) -> PolicyLayer<C, F, ByError<L>>
    where
        L: FnMut(&Error<E>) -> Class + Clone,
    {
        let Self { policy, copy, filter, .. } = self;
        PolicyLayer { policy, copy, filter, classifier: ByError(classifier) }
    }

    /// Makes each request's deadline bound every chain and policy that the service runs for it, as
    /// [`Chain::propagate_deadline`] does.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # fn secs(n: u64) -> Duration { Duration::from_secs(n) }
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// use persevere::{Policy, deadline, tower::PolicyLayer};
    /// use tower::{Layer, ServiceExt, service_fn};
    ///
    /// let service = PolicyLayer::new(Policy::new(secs(2)), |_: &()| None)
    ///     .propagate_deadline()
    ///     .layer(service_fn(|()| async { Ok::<_, u16>(deadline::current()) }));
    ///
    /// let due = tokio::time::Instant::now() + secs(2);
    /// assert_eq!(service.oneshot(()).await, Ok(Some(due)));
    /// # }
    /// ```
    pub fn propagate_deadline(self) -> Self {
        Self { policy: self.policy.propagate_deadline(), ..self }
    }
}

impl<S, C: Clone, F: Clone, K: Clone> Layer<S> for PolicyLayer<C, F, K> {
    type Service = PolicyService<S, C, F, K>;

    fn layer(&self, inner: S) -> Self::Service {
        PolicyService { inner, layer: self.clone() }
    }
}

impl<C, F, K> fmt::Debug for PolicyLayer<C, F, K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PolicyLayer").field("policy", &self.policy).finish_non_exhaustive()
    }
}

/// The service that a [`PolicyLayer`] makes. Its future is a [`Chain`], which starts when it is
/// first polled.
///
/// ```
/// # use std::time::Duration;
/// # fn secs(n: u64) -> Duration { Duration::from_secs(n) }
/// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
/// use persevere::{Policy, tower::{PolicyLayer, PolicyService}};
/// use tower::{Layer, ServiceExt, service_fn};
///
/// let layer = PolicyLayer::new(Policy::new(secs(2)), |_: &()| None);
/// let hangs = service_fn(|()| std::future::pending::<Result<(), u16>>());
/// let service: PolicyService<_, _> = layer.layer(hangs);
///
/// assert_eq!(service.oneshot(()).await.unwrap_err().elapsed(), secs(2));
/// # }
/// ```
#[derive(Clone)]
pub struct PolicyService<S, C, F = Standard, K = Standard> {
    inner: S,
    layer: PolicyLayer<C, F, K>,
}

impl<S, Request, C, F, K> Service<Request> for PolicyService<S, C, F, K>
where
    S: Service<Request, Error: fmt::Display> + Clone,
    C: FnMut(&Request) -> Option<Request> + Clone,
    F: Filter<S::Error>,
    K: Classifier<S::Error>,
{
    type Response = S::Response;
    type Error = Error<S::Error>;
    type Future = Chain<
        WithPolicy<Dispatch<S, Request, C, S::Future, S::Error>, F::PerCall, K::PerCall, S::Error>,
        S::Response,
        S::Error,
    >;

    #[inline]
    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        Poll::Ready(Ok(()))
    }

    #[inline]
    fn call(&mut self, request: Request) -> Self::Future {
        let PolicyLayer { policy, copy, filter, classifier } = &mut self.layer;
        let spare = if policy.most_retries() > 0 { copy(&request) } else { None };
        let retries = if spare.is_some() { policy.most_retries() } else { 0 };
        let layers = PolicyLayers::new(policy, retries, filter.per_call(), classifier.per_call());
        layers.wrap(Dispatch::new(self.inner.clone(), request, spare, copy.clone()))
    }
}

impl<S: fmt::Debug, C, F, K> fmt::Debug for PolicyService<S, C, F, K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PolicyService")
            .field("inner", &self.inner)
            .field("policy", &self.layer.policy)
            .finish_non_exhaustive()
    }
}
