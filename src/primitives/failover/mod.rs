//! A shared list of endpoints that can each serve the same calls, in order of preference.

mod limits;
mod member;
mod pulse;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

pub(crate) use limits::{Limits, Permit};
pub(crate) use member::{Member, Members, Symptom};

use crate::base::one_line;
use crate::breaker::{CircuitBreaker, CircuitBreakerBuilder, Trip};
use crate::guard::{Bulkhead, RateLimiter};

/// It opens briefly, because a probe that fails only sends its call on to the next endpoint.
pub(crate) fn default_breaker() -> CircuitBreakerBuilder {
    CircuitBreaker::builder(Trip::consecutive(5)).open_for(Duration::from_secs(5))
}

/// One place to send a call: a name, a value such as an address or a client, and its guards.
///
/// ```
/// use persevere::{Endpoint, RateLimiter};
/// use std::time::Duration;
///
/// let quota = RateLimiter::new(60, Duration::from_secs(60));
/// let standby = Endpoint::new("standby", "10.0.0.2:5432").rate_limit(&quota);
/// assert_eq!((standby.name(), *standby.value()), ("standby", "10.0.0.2:5432"));
/// ```
#[derive(Clone)]
#[must_use = "an endpoint does nothing until it is in a list of `Endpoints`"]
pub struct Endpoint<T> {
    name: Arc<str>,
    value: T,
    breaker: CircuitBreaker,
    /// False once the user has given it one, whose settings no policy changes.
    has_default_breaker: bool,
    limits: Limits,
}

impl<T> Endpoint<T> {
    /// An endpoint with no limits, and a breaker that opens for 5 s after 5 failures in a row.
    /// A [policy](crate::Policy::failover) can give that breaker other settings.
    ///
    /// Errors and events show the name, on one line and cut to 256 bytes. They never show the value.
    pub fn new(name: impl fmt::Display, value: T) -> Self {
        let name = one_line(&name);
        let breaker = default_breaker().name(&name).build();
        Self { name, value, breaker, has_default_breaker: true, limits: Limits::default() }
    }

    /// Replaces the endpoint's breaker with one that keeps its settings under any policy.
    pub fn circuit_breaker(self, breaker: &CircuitBreaker) -> Self {
        Self { breaker: breaker.clone(), has_default_breaker: false, ..self }
    }

    /// Starts an attempt here only in a slot of `limiter`. While it has none, calls go to the next
    /// endpoint. It counts the call's [`cost`](crate::Chain::cost), and can be given several times,
    /// as for requests and for tokens.
    pub fn rate_limit(mut self, limiter: &RateLimiter) -> Self {
        self.limits.rates.push(limiter.clone());
        self
    }

    /// Starts an attempt here only with a permit from `bulkhead`. While it has none, calls go to the
    /// next endpoint.
    pub fn bulkhead(mut self, bulkhead: &Bulkhead) -> Self {
        self.limits.bulkhead = Some(bulkhead.clone());
        self
    }

    /// What errors and events call it.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What an attempt needs to reach it.
    pub fn value(&self) -> &T {
        &self.value
    }

    /// Its breaker, to watch or reset it.
    pub fn breaker(&self) -> &CircuitBreaker {
        &self.breaker
    }
}

/// Leaves out the value, which may hold a secret.
impl<T> fmt::Debug for Endpoint<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Endpoint")
            .field("name", &self.name)
            .field("breaker", &self.breaker)
            .finish_non_exhaustive()
    }
}

/// Endpoints in order of preference. Clones share what is known of their health, so make the list
/// once and keep it.
///
/// Give it to [`Policy::failover`](crate::Policy::failover) or to
/// [`Chain::failover`](crate::Chain::failover), which has the rules. Index it with an
/// [`Attempt`](crate::Attempt) for the value of the endpoint that was chosen.
///
/// ```
/// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
/// use persevere::{Endpoint, Endpoints, Policy, with_attempt};
///
/// async fn query(port: u16) -> Result<u16, &'static str> {
///     if port == 5432 { Err("connection refused") } else { Ok(port) }
/// }
///
/// let ports = Endpoints::new([Endpoint::new("primary", 5432), Endpoint::new("standby", 5433)]);
/// let policy = Policy::default().failover(&ports);
///
/// assert_eq!(policy.run(|| with_attempt(|attempt| query(ports[attempt]))).await, Ok(5433));
/// # }
/// ```
#[doc(alias("mirrors", "replicas", "upstreams"))]
pub struct Endpoints<T> {
    pub(crate) list: Arc<[Endpoint<T>]>,
    pub(crate) members: Arc<Members>,
}

impl<T> Endpoints<T> {
    /// The first is preferred, then the second, and so on.
    ///
    /// # Panics
    /// If there is none.
    #[track_caller]
    pub fn new(endpoints: impl IntoIterator<Item = Endpoint<T>>) -> Self {
        let list: Arc<[_]> = endpoints.into_iter().collect();
        assert!(!list.is_empty(), "a list of endpoints must have at least one");
        Self { members: Arc::new(Members::new(list.iter().map(Member::new).collect())), list }
    }

    /// The endpoints, in order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &Endpoint<T>> {
        self.list.iter()
    }
}

impl<T> Clone for Endpoints<T> {
    fn clone(&self) -> Self {
        Self { list: self.list.clone(), members: self.members.clone() }
    }
}

impl<T> fmt::Debug for Endpoints<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter()).finish()
    }
}
