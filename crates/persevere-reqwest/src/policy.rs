//! A policy with the settings that only HTTP has.

use std::{error::Error, fmt, pin::Pin, sync::Arc};

use http::StatusCode;
use persevere::{Attempt, Endpoints, Policy, breaker::CircuitBreakers};
use reqwest::Request;

use crate::{answer::Answer, bases::Bases, decision::Decision, failure::BoxError};

pub(crate) type BoxFuture<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;
pub(crate) type Hook =
    dyn Fn(Request, Attempt) -> BoxFuture<'static, Result<Request, BoxError>> + Send + Sync;
type Classifier = dyn Fn(&Answer<'_>) -> Decision + Send + Sync;
type StatusFilter = dyn Fn(StatusCode) -> bool + Send + Sync;

/// A [`Policy`] with a classifier, breakers by host and other settings that only HTTP has.
///
/// Without any of those, pass the `Policy` itself to [`send_with`](crate::SendWith::send_with).
/// Cloning allocates nothing, and clones share the breakers and each host's retry budget. With the feature `middleware`, it is
/// also a `reqwest_middleware::Middleware`.
///
/// A request's retry budget is that of its host and port, before any hook or redirect. A budget
/// that you give with [`Policy::budget`] is one for all hosts.
///
/// ```
/// use persevere::Policy;
/// use persevere_reqwest::{Decision, HttpPolicy};
///
/// let policy = HttpPolicy::new(Policy::default())
///     .peek_when(|status| status == 409, 4096)
///     .classify(|answer| match answer.body() {
///         b"leader is changing" => Decision::Refused,
///         _ => answer.default_decision(),
///     });
/// ```
#[derive(Clone, Default)]
#[must_use = "a policy does nothing until a request is sent with it"]
pub struct HttpPolicy {
    pub(crate) base: Policy,
    classifier: Option<Arc<Classifier>>,
    peek: Option<(Arc<StatusFilter>, u32)>,
    pub(crate) hook: Option<Arc<Hook>>,
    pub(crate) bases: Option<Arc<Bases>>,
    pub(crate) public_names: Option<Arc<[String]>>,
    pub(crate) assume_no_redirects: bool,
    pub(crate) assume_no_client_retries: bool,
    pub(crate) assume_no_client_credentials: bool,
    pub(crate) assume_shared_credentials: bool,
}

impl HttpPolicy {
    /// Takes the deadlines, waits, guards and observers from `policy`.
    pub fn new(policy: Policy) -> Self {
        // Not from `default`, whose own policy would allocate for every `send_with(&policy)`.
        Self {
            base: policy,
            classifier: None,
            peek: None,
            hook: None,
            bases: None,
            public_names: None,
            assume_no_redirects: false,
            assume_no_client_retries: false,
            assume_no_client_credentials: false,
            assume_shared_credentials: false,
        }
    }

    /// Replaces the [default decision](Answer::default_decision) on each response.
    ///
    /// The classifier sees a body only if [`peek_when`](Self::peek_when) chose its status.
    pub fn classify(
        mut self,
        classifier: impl Fn(&Answer<'_>) -> Decision + Send + Sync + 'static,
    ) -> Self {
        self.classifier = Some(Arc::new(classifier));
        self
    }

    /// Shows the classifier up to `limit` bytes of each body whose status passes `filter`.
    ///
    /// The bytes are read within the attempt, under its deadlines, so leave out the statuses of
    /// slow streams. The caller still gets the body from its first byte to its last.
    pub fn peek_when(
        mut self,
        filter: impl Fn(StatusCode) -> bool + Send + Sync + 'static,
        limit: u32,
    ) -> Self {
        self.peek = Some((Arc::new(filter), limit));
        self
    }

    /// Guards each request with the breaker of its host, in place of the policy's own breaker.
    ///
    /// The key is the URL's host, with its port unless that is the scheme's default:
    /// `api.example.org`, `localhost:8080`. An open circuit ends a call at once.
    ///
    /// A refused HTTP/2 stream is a failure even if the client opened it before it learned the
    /// server's stream limit. If a server allows fewer than 100 streams, keep your calls below its
    /// limit with a [bulkhead](Policy::bulkhead).
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    /// # let url = format!("http://{}/orders", listener.local_addr()?);
    /// # let client = reqwest::Client::builder().no_proxy().build()?;
    /// # let answer = || async { http::StatusCode::SERVICE_UNAVAILABLE };
    /// # tokio::spawn(async move { axum::serve(listener, axum::Router::new().fallback(answer)).await });
    /// use persevere::breaker::{CircuitBreaker, CircuitBreakers, Trip};
    /// use persevere_reqwest::{HttpPolicy, SendWith};
    ///
    /// let hosts = CircuitBreakers::new(CircuitBreaker::builder(Trip::consecutive(1)));
    /// let policy = HttpPolicy::default().circuit_breakers(&hosts);
    ///
    /// // The server answers 503, which opens its circuit before the retry.
    /// let error = client.get(url).send_with(&policy).await.unwrap_err();
    /// assert_eq!((error.attempts(), error.is_rejected()), (1, true));
    /// # Ok(()) }
    /// ```
    pub fn circuit_breakers(mut self, breakers: &CircuitBreakers<String>) -> Self {
        self.base = self.base.circuit_breakers(breakers);
        self
    }

    /// Sends each attempt to one of `endpoints`, whose values are base URLs, by the rules of
    /// [`Policy::failover`].
    ///
    /// Write the request for any of them. Each attempt keeps the query and the part of the path below
    /// that base. A request that is under none of them fails.
    ///
    /// Any header or query parameter may be a credential, and a request without it may mean something
    /// else. So a request goes to another endpoint only if all of those, and its client's default
    /// headers, are [public](Self::assume_public) or [shared](Self::assume_shared_credentials).
    /// Otherwise it is retried at the endpoint that it was written for, and its error says why. So does
    /// a `tracing` warning at the first call, for up to 16 names. The path and the body count as public,
    /// and a request's `Host` header stays with its origin.
    ///
    /// Set each endpoint's own credentials in [`before_attempt`](Self::before_attempt), which can index
    /// the list with its [`Attempt`]. What that hook adds, removes or gives another value does not keep
    /// a request from an endpoint. That shows only once the hook has run for the endpoint, so until
    /// then the call is treated as one that can go there.
    ///
    /// A middleware cannot see what its client adds, so there each call fails unsent unless the policy
    /// has [`assume_no_client_credentials`](Self::assume_no_client_credentials) or shares them all.
    ///
    /// A write goes on only with proof that it was not carried out. An `Idempotency-Key` does not lift
    /// that rule here, since another server may not know the key. If all do, say so with
    /// [`idempotent`](crate::Call::idempotent).
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # async fn serve(status: http::StatusCode) -> std::io::Result<String> {
    /// #     let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    /// #     let url = format!("http://{}", listener.local_addr()?);
    /// #     let answer = move || async move { status };
    /// #     tokio::spawn(async move { axum::serve(listener, axum::Router::new().fallback(answer)).await });
    /// #     Ok(url)
    /// # }
    /// # let (west, east) = (serve(http::StatusCode::BAD_GATEWAY).await?, serve(http::StatusCode::OK).await?);
    /// # let client = reqwest::Client::builder().no_proxy().build()?;
    /// use persevere::{Endpoint, Endpoints};
    /// use persevere_reqwest::{HttpPolicy, SendWith};
    ///
    /// let regions = [Endpoint::new("west", west.clone()), Endpoint::new("east", east.clone())];
    /// let policy = HttpPolicy::default().failover(&Endpoints::new(regions));
    ///
    /// // The first server answers 502.
    /// let response = client.get(format!("{west}/prices")).send_with(&policy).await?;
    /// assert_eq!(response.url().as_str(), format!("{east}/prices"));
    /// # Ok(()) }
    /// ```
    ///
    /// # Panics
    /// If a value is not an `http` or `https` URL, or has credentials or a query.
    #[track_caller]
    pub fn failover<T: AsRef<str> + Send + Sync + 'static>(
        mut self,
        endpoints: &Endpoints<T>,
    ) -> Self {
        self.bases = Some(Bases::of(endpoints));
        self.base = self.base.failover(endpoints);
        self
    }

    /// Promises that the headers and query parameters with these names hold no secret, so that any
    /// [endpoint](Self::failover) may see them. Each call adds to the names.
    ///
    /// Case, `-` and `_` make no difference. A value that is marked
    /// [sensitive](http::HeaderValue::set_sensitive) is never public. These are public already:
    ///
    /// - The headers `accept`, `accept-charset`, `accept-encoding`, `accept-language`, `cache-control`,
    ///   `connection`, `content-digest`, `content-disposition`, `content-encoding`, `content-language`,
    ///   `content-length`, `content-md5`, `content-range`, `content-type`, `date`, `expect`,
    ///   `idempotency-key`, the five `if-` conditions, `last-event-id`, `origin`, `pragma`, `prefer`,
    ///   `priority`, `range`, `te`, `traceparent`, `tracestate`, `transfer-encoding`, `user-agent`,
    ///   `x-correlation-id` and `x-request-id`.
    /// - The parameters `api-version`, `count`, `end`, `fields`, `filter`, `format`, `from`, `id`, `ids`,
    ///   `lang`, `limit`, `locale`, `name`, `offset`, `order`, `order-by`, `page`, `page-size`,
    ///   `per-page`, `q`, `query`, `search`, `since`, `size`, `sort`, `sort-by`, `start`, `status`, `to`,
    ///   `type`, `until`, `v` and `version`.
    ///
    /// ```
    /// use persevere::{Endpoint, Endpoints};
    /// use persevere_reqwest::HttpPolicy;
    ///
    /// let mirrors = ["org", "net"].map(|it| Endpoint::new(it, format!("https://example.{it}")));
    /// let policy = HttpPolicy::default().failover(&Endpoints::new(mirrors)).assume_public(["currency", "x-tenant"]);
    /// ```
    pub fn assume_public(mut self, names: impl IntoIterator<Item: AsRef<str>>) -> Self {
        let earlier = self.public_names.as_deref().unwrap_or_default().iter().cloned();
        let names = names.into_iter().map(|name| name.as_ref().to_owned());
        self.public_names = Some(earlier.chain(names).collect());
        self
    }

    /// Promises that the [endpoints](Self::failover) may all see whatever a request and its client
    /// carry, as the regions of one service may. What the [hook](Self::before_attempt) adds for one
    /// endpoint still goes to no other.
    ///
    /// ```
    /// use persevere::{Endpoint, Endpoints};
    /// use persevere_reqwest::HttpPolicy;
    ///
    /// let regions = ["west", "east"].map(|it| Endpoint::new(it, format!("https://{it}.example.org")));
    /// let policy = HttpPolicy::default().failover(&Endpoints::new(regions)).assume_shared_credentials();
    /// ```
    pub fn assume_shared_credentials(mut self) -> Self {
        self.assume_shared_credentials = true;
        self
    }

    /// Runs `hook` before each attempt, and sends the request that it gives back. It can sign the
    /// request, put in a fresh token or tell the server the time left.
    ///
    /// The hook gets a fresh copy of the caller's request each time. It runs before the breaker
    /// and any queue, so the [breaker](Self::circuit_breakers) is that of the host it leaves in
    /// the request. With [`failover`](Self::failover) it runs last, once the endpoint is chosen. Its
    /// own time counts towards the total only. The [`Attempt`] has the time that the attempt would
    /// get if it started as the hook does. A second hook replaces the first.
    ///
    /// An error from the hook ends the call, and no breaker counts it.
    ///
    /// That error is not counted as an attempt. With a hook, a retry always waits first, even if
    /// the circuit then turns out to be open. An `Idempotency-Key` that the hook sets or changes
    /// does not make the request idempotent, because it may differ between attempts.
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    /// # let url = format!("http://{}/orders", listener.local_addr()?);
    /// # let client = reqwest::Client::builder().no_proxy().build()?;
    /// # let answer = |headers: http::HeaderMap| async move { headers["x-attempt"].as_bytes().to_vec() };
    /// # tokio::spawn(async move { axum::serve(listener, axum::Router::new().fallback(answer)).await });
    /// use persevere_reqwest::{HttpPolicy, SendWith};
    ///
    /// let policy = HttpPolicy::default().before_attempt(|mut request, attempt| async move {
    ///     request.headers_mut().insert("x-attempt", attempt.number().into());
    ///     Ok(request)
    /// });
    ///
    /// // The server answers with that header's value.
    /// assert_eq!(client.get(url).send_with(&policy).await?.text().await?, "1");
    /// # Ok(()) }
    /// ```
    #[doc(alias("interceptor", "sign"))]
    pub fn before_attempt<F>(
        mut self,
        hook: impl Fn(Request, Attempt) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<Request, Box<dyn Error + Send + Sync>>> + Send + 'static,
    {
        self.hook = Some(Arc::new(move |request, attempt| Box::pin(hook(request, attempt))));
        self
    }

    /// Promises that the client follows no redirects. A failure to connect then proves that nothing
    /// was sent, so even a POST is retried after one.
    ///
    /// It matters only for the middleware and for a client with a custom redirect policy. There, a
    /// failure to reach a redirect's target looks just like a failure to reach the first server.
    pub fn assume_no_redirects(mut self) -> Self {
        self.assume_no_redirects = true;
        self
    }

    /// Promises that the client is built with `retry(reqwest::retry::never())`, so that reqwest
    /// sends nothing again by itself.
    ///
    /// It matters only for the middleware and for a client with a custom redirect policy. There, the
    /// body of a write that is not idempotent then stays in plain bytes, which inner middleware can
    /// sign or copy and the client can take along a redirect. In return, such a write has an unknown
    /// outcome after any HTTP/2 GOAWAY.
    ///
    /// A classifier's [`Refused`](Decision::Refused) is then trusted even after a redirect back to
    /// the same URL.
    ///
    /// ```
    /// use persevere_reqwest::HttpPolicy;
    ///
    /// let client = reqwest::Client::builder().retry(reqwest::retry::never()).build()?;
    /// let policy = HttpPolicy::default().assume_no_client_retries();
    /// # Ok::<(), reqwest::Error>(())
    /// ```
    pub fn assume_no_client_retries(mut self) -> Self {
        self.assume_no_client_retries = true;
        self
    }

    /// Promises that neither the client's default headers nor inner middleware add a secret that
    /// only one [endpoint](Self::failover) may see. A request's own headers and parameters are still
    /// checked.
    ///
    /// It matters only for the middleware, which cannot see those.
    ///
    /// ```
    /// use persevere::{Endpoint, Endpoints};
    /// use persevere_reqwest::HttpPolicy;
    ///
    /// let mirrors = ["org", "net"].map(|it| Endpoint::new(it, format!("https://example.{it}")));
    /// let policy = HttpPolicy::default().failover(&Endpoints::new(mirrors)).assume_no_client_credentials();
    /// ```
    pub fn assume_no_client_credentials(mut self) -> Self {
        self.assume_no_client_credentials = true;
        self
    }

    pub(crate) fn decide(&self, answer: &Answer<'_>) -> Decision {
        match &self.classifier {
            Some(classifier) => classifier(answer),
            None => answer.default_decision(),
        }
    }

    pub(crate) fn peek_limit(&self, status: StatusCode) -> Option<u32> {
        self.peek.as_ref().and_then(|(filter, limit)| filter(status).then_some(*limit))
    }

    /// Replaces the timeouts, waits and guards. The endpoints stay, and so do the breakers by host,
    /// unless `base` has its own.
    #[cfg(feature = "middleware")]
    pub(crate) fn set_base(&mut self, base: &Policy) {
        self.base = match (base.settings().breakers, self.base.settings().breakers) {
            (None, Some(breakers)) => base.clone().circuit_breakers(&breakers),
            _ => base.clone(),
        };
        if let Some(bases) = &self.bases {
            self.base = (bases.attach)(self.base.clone());
        }
    }
}

impl From<Policy> for HttpPolicy {
    fn from(policy: Policy) -> Self {
        Self::new(policy)
    }
}

impl From<&Policy> for HttpPolicy {
    fn from(policy: &Policy) -> Self {
        Self::new(policy.clone())
    }
}

impl From<&HttpPolicy> for HttpPolicy {
    fn from(policy: &HttpPolicy) -> Self {
        policy.clone()
    }
}

impl fmt::Debug for HttpPolicy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HttpPolicy")
            .field("policy", &self.base)
            .field("peek_limit", &self.peek.as_ref().map(|(_, limit)| limit))
            .field("has_hook", &self.hook.is_some())
            .field("assume_no_redirects", &self.assume_no_redirects)
            .field("assume_no_client_retries", &self.assume_no_client_retries)
            .field("assume_no_client_credentials", &self.assume_no_client_credentials)
            .field("assume_public", &self.public_names.as_deref().unwrap_or_default())
            .field("assume_shared_credentials", &self.assume_shared_credentials)
            .finish_non_exhaustive()
    }
}
