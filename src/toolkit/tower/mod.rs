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
use rules::{Filter, Key};
use tower_layer::Layer;
use tower_service::Service;

use crate::breaker::Class;
use crate::engine::One;
use crate::ops::{ByError, Classifier};
use crate::policy::{Layers, WithPolicy, under_policy};
use crate::{Chain, Error, Policy, Verdict};

/// Runs each request of a service under a [`Policy`]. The service's error `E` becomes [`Error<E>`].
///
/// `C` copies requests, `F` is the retry filter and `K` the breaker's classifier. Each call gets a
/// clone of all three, and of the inner service. `Y` gives a request's key. Every service that one
/// layer makes shares the policy's guards and budget.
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
///
/// # Around a hyper client
///
/// The layer retries only errors, so turn an unwanted response into an error inside it. Keep the
/// response in the error, so that the caller can read it if the retries run out. The timeouts end
/// when the service returns, which hyper does at the response headers.
///
/// ```
/// use axum::{body::{Body, Bytes}, http::{Request, Response}};
/// use http_body_util::Full;
/// use hyper_util::{client::legacy::{self, Client}, rt::TokioExecutor};
/// use persevere::{Error, Policy, tower::PolicyLayer};
/// use tower::{Service, ServiceBuilder};
///
/// #[derive(Debug, thiserror::Error)]
/// enum Failure {
///     #[error("HTTP {}", .0.status())]
///     Status(Box<Response<Body>>),
///     #[error(transparent)]
///     Transport(#[from] legacy::Error),
/// }
///
/// type Outgoing = Request<Full<Bytes>>;
///
/// fn client(policy: Policy) -> impl Service<Outgoing, Response = Response<Body>, Error = Error<Failure>> {
///     ServiceBuilder::new()
///         .layer(PolicyLayer::new(policy, |r: &Outgoing| r.method().is_idempotent().then(|| r.clone())))
///         .map_result(|result: Result<Response<_>, legacy::Error>| match result?.map(Body::new) {
///             response if response.status().is_server_error() => Err(Failure::Status(response.into())),
///             response => Ok(response),
///         })
///         .service(Client::builder(TokioExecutor::new()).build_http())
/// }
/// ```
#[doc(alias("RetryLayer", "TimeoutLayer"))]
#[derive(Clone)]
#[must_use = "a layer does nothing until it wraps a service"]
pub struct PolicyLayer<C, F = Standard, K = Standard, Y = Standard> {
    policy: Policy,
    copy: C,
    filter: F,
    classifier: K,
    key: Y,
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
    /// # Panics
    /// If `policy` has [endpoints](Policy::failover), since every attempt would go to the one service.
    #[doc(alias = "clone_request")]
    #[track_caller]
    pub fn new<Request>(policy: Policy, copy: C) -> Self
    where
        C: FnMut(&Request) -> Option<Request> + Clone,
    {
        assert!(
            !policy.settings().has_endpoints,
            "a `PolicyLayer` has one service, so it cannot fail over: \
             call `services[attempt]` under `Policy::run` instead"
        );
        Self { policy, copy, filter: Standard, classifier: Standard, key: Standard }
    }
}

impl<C, F, K, Y> PolicyLayer<C, F, K, Y> {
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
    pub fn retry_when<G, E, V>(self, filter: G) -> PolicyLayer<C, G, K, Y>
    where
        G: FnMut(&Error<E>) -> V + Clone,
        V: Into<Verdict>,
    {
        let Self { policy, copy, classifier, key, .. } = self;
        PolicyLayer { policy, copy, filter, classifier, key }
    }

    /// Says which of the service's errors count against the breaker, as [`Chain::classify`] does.
    pub fn classify<L, E>(self, classifier: L) -> PolicyLayer<C, F, L, Y>
    where
        L: FnMut(&E) -> Class + Clone,
    {
        let Self { policy, copy, filter, key, .. } = self;
        PolicyLayer { policy, copy, filter, classifier, key }
    }

    /// [`classify`](Self::classify) with the whole [`Error`], as in [`Chain::classify_by_error`].
    pub fn classify_by_error<L, E>(self, classifier: L) -> PolicyLayer<C, F, ByError<L>, Y>
    where
        L: FnMut(&Error<E>) -> Class + Clone,
    {
        let Self { policy, copy, filter, key, .. } = self;
        PolicyLayer { policy, copy, filter, classifier: ByError(classifier), key }
    }

    /// Gives each request a key, such as its host, as [`Chain::key`] does for a call.
    pub fn key<Z, Request>(self, key: Z) -> PolicyLayer<C, F, K, Z>
    where
        Z: FnMut(&Request) -> String + Clone,
    {
        let Self { policy, copy, filter, classifier, .. } = self;
        PolicyLayer { policy, copy, filter, classifier, key }
    }
}

impl<S, C: Clone, F: Clone, K: Clone, Y: Clone> Layer<S> for PolicyLayer<C, F, K, Y> {
    type Service = PolicyService<S, C, F, K, Y>;

    fn layer(&self, inner: S) -> Self::Service {
        PolicyService { inner, layer: self.clone() }
    }
}

impl<C, F, K, Y> fmt::Debug for PolicyLayer<C, F, K, Y> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PolicyLayer").field("policy", &self.policy).finish_non_exhaustive()
    }
}

/// The service that a [`PolicyLayer`] makes. Its future is a [`Chain`], which starts when it is
/// first polled.
///
/// If the inner service fails its readiness check, the attempt fails, and a retry uses a new clone.
#[derive(Clone)]
pub struct PolicyService<S, C, F = Standard, K = Standard, Y = Standard> {
    inner: S,
    layer: PolicyLayer<C, F, K, Y>,
}

impl<S, Request, C, F, K, Y> Service<Request> for PolicyService<S, C, F, K, Y>
where
    S: Service<Request, Error: fmt::Display> + Clone,
    C: FnMut(&Request) -> Option<Request> + Clone,
    F: Filter<S::Error>,
    K: Classifier<S::Error> + Clone,
    Y: Key<Request>,
{
    type Response = S::Response;
    type Error = Error<S::Error>;
    type Future = Chain<
        WithPolicy<Dispatch<S, Request, C, S::Future, S::Error>, F::PerCall, K, (), S::Error>,
        S::Response,
        S::Error,
    >;

    #[inline]
    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        Poll::Ready(Ok(()))
    }

    #[inline]
    fn call(&mut self, request: Request) -> Self::Future {
        let PolicyLayer { policy, copy, filter, classifier, key } = &mut self.layer;
        let mut terms = policy.terms();
        let spare = if terms.retries > 0 { copy(&request) } else { None };
        if spare.is_none() {
            terms.forgo_retries();
        }
        let key = key.of(&request);
        let source = Dispatch::new(self.inner.clone(), request, spare, copy.clone());
        let layers = Layers::new::<One>(terms, filter.per_call());
        let mut call: Self::Future = under_policy!(source, layers, classifier.clone());
        if let Some(key) = key {
            call.op.inner.inner.layer.set_key(&key);
        }
        call
    }
}

impl<S: fmt::Debug, C, F, K, Y> fmt::Debug for PolicyService<S, C, F, K, Y> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PolicyService")
            .field("inner", &self.inner)
            .field("policy", &self.layer.policy)
            .finish_non_exhaustive()
    }
}
