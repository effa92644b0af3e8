//! What a policy shows of itself.

use std::time::Duration;

use super::{Plan, Policy};
use crate::breaker::{CircuitBreaker, CircuitBreakers};
use crate::budget::RetryBudget;
use crate::guard::{Bulkhead, Bulkheads, RateLimiter, RateLimiters};

impl Policy {
    /// The policy's present settings and guards, to monitor one that came from a file, for example.
    ///
    /// ```
    /// let policy = persevere::Policy::default().bulkhead(&persevere::Bulkhead::new(8));
    /// let settings = policy.settings();
    ///
    /// assert_eq!(settings.total, Some(std::time::Duration::from_secs(60)));
    /// assert_eq!(settings.bulkhead.map(|bulkhead| bulkhead.limit()), Some(8));
    /// assert_eq!(settings.budget.map(|budget| budget.remaining()), Some(100));
    /// ```
    pub fn settings(&self) -> Settings {
        self.lineage.read(Plan::settings)
    }
}

impl Plan {
    pub(super) fn settings(&self) -> Settings {
        let shared = self.shared();
        Settings {
            total: Some(self.deadline()).filter(|&total| total < Duration::MAX),
            attempt_timeout: self.attempt_timeout,
            idle_timeout: self.idle_timeout,
            first_item_timeout: self.first_item_timeout,
            retries: Some(self.most_retries()).filter(|&retries| retries < u32::MAX),
            propagate_deadline: self.propagates_deadline,
            breaker: shared.breaker.clone(),
            breakers: shared.breakers.clone(),
            has_endpoints: shared.endpoints.is_some(),
            budget: self.budget.get().cloned(),
            bulkhead: shared.bulkhead.clone(),
            bulkheads: shared.bulkheads.clone(),
            rate_limit: shared.rate_limiters.clone(),
            rate_limits: shared.rate_limiters_by_key.clone(),
        }
    }
}

/// The settings and guards of a [`Policy`], from [`Policy::settings`]. They have the names that
/// they have in a file. `None` is no limit, or no such guard. [`Policy::explain`] gives the waits.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Settings {
    /// The longest that a call may take. It also bounds a stream's outage, except where that has
    /// [a default of its own](Policy).
    pub total: Option<Duration>,
    /// The longest that an attempt, or a stream's connecting, may take.
    pub attempt_timeout: Option<Duration>,
    /// The longest that a stream may be silent.
    pub idle_timeout: Option<Duration>,
    /// The longest that a connection's first item may take.
    pub first_item_timeout: Option<Duration>,
    /// The most retries. The schedule and the total may allow fewer.
    pub retries: Option<u32>,
    /// Whether each attempt's deadline bounds the chains inside it.
    pub propagate_deadline: bool,
    /// The circuit breaker.
    pub breaker: Option<CircuitBreaker>,
    /// The circuit breakers by [key](crate::Chain::key).
    pub breakers: Option<CircuitBreakers<String>>,
    /// Whether it has [endpoints](Policy::failover).
    pub has_endpoints: bool,
    /// The retry budget of the calls that have no key.
    pub budget: Option<RetryBudget>,
    /// The bulkhead.
    pub bulkhead: Option<Bulkhead>,
    /// The bulkheads by [key](crate::Chain::limit_key).
    pub bulkheads: Option<Bulkheads<String>>,
    /// The rate limiters that all keys share, in the order that they were added.
    pub rate_limit: Vec<RateLimiter>,
    /// The rate limiters by [key](crate::Chain::limit_key), with a registry for each quota.
    pub rate_limits: Vec<RateLimiters<String>>,
}

impl Settings {
    /// The retry budget of the calls that have this [key](crate::Chain::key).
    pub fn budget_for(&self, key: &str) -> Option<RetryBudget> {
        self.budget.as_ref().map(|budget| budget.for_key(key))
    }
}
