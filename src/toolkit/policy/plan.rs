//! A policy's settings at one moment.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use super::custom::AnyGuard;
use super::waits::AnySchedule;
use super::{Budget, Parts};
use crate::base::Span;
use crate::breaker::{CircuitBreaker, CircuitBreakerBuilder, CircuitBreakers};
use crate::budget::RetryBudget;
use crate::failover::{Members, default_breaker};
use crate::guard::{
    Bulkhead, BulkheadBuilder, Bulkheads, RateLimiter, RateLimiterBuilder, RateLimiters,
};
use crate::observe::Observer;

const DEFAULT_TOTAL: Duration = Duration::from_secs(60);

/// By default a circuit stays open for all of `DEFAULT_TOTAL`, and would end every feed that opens it.
const DEFAULT_OUTAGE_WITH_BREAKER: Duration = Duration::from_secs(120);

#[derive(Clone)]
pub(crate) struct Plan {
    pub(crate) total: Duration,
    pub(crate) attempt_timeout: Option<Duration>,
    pub(crate) idle_timeout: Option<Duration>,
    pub(crate) first_item_timeout: Option<Duration>,
    pub(crate) schedule: Option<Arc<dyn AnySchedule>>,
    pub(crate) retries: u32,
    pub(crate) budget: Budget,
    pub(crate) propagates_deadline: bool,
    pub(super) shared: Option<Arc<Shared>>,
    /// The parts that were read from text, and not set in code.
    pub(crate) read: Parts,
    /// The parts that text or code has stated. The others may be missing by accident.
    pub(crate) stated: Parts,
    pub(super) times: Times,
}

/// The timeouts as a call needs them, worked out ahead by [`Plan::update_times`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Times {
    pub(super) total: Span,
    pub(super) attempt: Span,
    pub(super) idle: Span,
    pub(super) first_item: Span,
}

/// The guards and observers. Most policies have none, and their calls then keep no state for them.
#[derive(Clone, Default)]
pub(crate) struct Shared {
    pub(crate) breaker: Option<CircuitBreaker>,
    pub(crate) breakers: Option<CircuitBreakers<String>>,
    pub(crate) bulkhead: Option<Bulkhead>,
    pub(crate) bulkheads: Option<Bulkheads<String>>,
    pub(crate) rate_limiters: Vec<RateLimiter>,
    pub(crate) rate_limiters_by_key: Vec<RateLimiters<String>>,
    pub(super) endpoints: Option<Arc<Members>>,
    /// Set once the endpoints have this policy's breaker settings.
    pub(super) endpoints_updated: OnceLock<()>,
    pub(super) guards: Vec<Arc<dyn AnyGuard>>,
    pub(super) observers: Vec<(Box<str>, Arc<dyn Observer + Send + Sync>)>,
}

impl Shared {
    #[inline]
    pub(super) fn breaker_for(&self, key: &str) -> Option<CircuitBreaker> {
        match &self.breakers {
            _ if self.endpoints.is_some() => None,
            Some(breakers) if !key.is_empty() || self.breaker.is_none() => Some(breakers.get(key)),
            _ => self.breaker.clone(),
        }
    }

    /// Those of its breaker or breakers, which its endpoints take too.
    pub(super) fn breaker_settings(&self) -> Option<CircuitBreakerBuilder> {
        let by_key = || self.breakers.as_ref().map(CircuitBreakers::settings);
        self.breaker.as_ref().map(CircuitBreaker::settings).or_else(by_key)
    }

    /// For a call. Merely building a policy must not change a list that another is using.
    pub(super) fn update_endpoints_once(&self) {
        self.endpoints_updated.get_or_init(|| self.give_endpoints(self.breaker_settings()));
    }

    /// For a reload, in which this takes the place of `before`.
    pub(super) fn update_endpoints(&self, before: Option<&Self>) {
        // A call that was made before must not bring the old settings back.
        before.iter().for_each(|before| *before.endpoints_updated.get_or_init(|| ()));
        let once_removed = || before?.breaker_settings().map(|_| default_breaker());
        self.give_endpoints(self.breaker_settings().or_else(once_removed));
    }

    fn give_endpoints(&self, settings: Option<CircuitBreakerBuilder>) {
        if let Some((endpoints, settings)) = self.endpoints.as_ref().zip(settings) {
            endpoints.default_breakers().for_each(|it| it.set_settings(settings.clone()));
        }
    }

    #[inline]
    pub(super) fn has_limits(&self) -> bool {
        self.bulkhead.is_some() || !self.rate_limiters.is_empty() || self.has_limits_by_key()
    }

    #[inline]
    pub(super) fn has_limits_by_key(&self) -> bool {
        self.bulkheads.is_some() || !self.rate_limiters_by_key.is_empty()
    }

    pub(super) fn uses_keys(&self) -> bool {
        self.breakers.is_some() || self.has_limits_by_key() || !self.guards.is_empty()
    }

    pub(super) fn rate_settings(&self) -> impl Iterator<Item = RateLimiterBuilder> {
        let of_keys = self.rate_limiters_by_key.iter().map(RateLimiters::settings);
        self.rate_limiters.iter().map(RateLimiter::settings).chain(of_keys)
    }

    pub(super) fn bulkhead_settings(&self) -> impl Iterator<Item = BulkheadBuilder> {
        let of_keys = self.bulkheads.iter().map(Bulkheads::settings);
        self.bulkhead.iter().map(Bulkhead::settings).chain(of_keys)
    }

    /// The parts for which there is a guard.
    pub(super) fn parts(&self) -> Parts {
        let part = |is_there, part| if is_there { part } else { Parts::NONE };
        part(self.breaker.is_some(), Parts::BREAKER)
            | part(self.breakers.is_some(), Parts::BREAKERS)
            | part(self.bulkhead.is_some(), Parts::BULKHEAD)
            | part(self.bulkheads.is_some(), Parts::BULKHEADS)
            | part(!self.rate_limiters.is_empty(), Parts::RATE_LIMIT)
            | part(!self.rate_limiters_by_key.is_empty(), Parts::RATE_LIMITS)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.parts() == Parts::NONE
            && self.endpoints.is_none()
            && self.guards.is_empty()
            && self.observers.is_empty()
    }
}

/// What a call takes from its policy as it is made, and keeps to its end.
pub(crate) struct Terms {
    pub(super) times: Times,
    pub(crate) retries: u32,
    pub(super) schedule: Option<Arc<dyn AnySchedule>>,
    pub(super) budget: Option<RetryBudget>,
    pub(super) propagates_deadline: bool,
    pub(super) shared: Option<Arc<Shared>>,
}

impl Terms {
    /// For a request that cannot be sent twice.
    #[cfg(feature = "tower")]
    pub(crate) fn forgo_retries(&mut self) {
        self.retries = 0;
        self.budget.take_if(|budget| budget.is_own());
    }
}

impl Plan {
    pub(super) const fn new(total: Duration) -> Self {
        Self {
            total,
            attempt_timeout: None,
            idle_timeout: None,
            first_item_timeout: None,
            schedule: None,
            retries: u32::MAX,
            budget: Budget::Lazy(OnceLock::new()),
            propagates_deadline: false,
            shared: None,
            read: Parts::NONE,
            stated: Parts::TOTAL,
            times: Times {
                total: Span::of(total),
                attempt: Span::FOREVER,
                idle: Span::FOREVER,
                first_item: Span::FOREVER,
            },
        }
    }

    /// Call it after changing a timeout.
    pub(crate) fn update_times(&mut self) {
        self.times = self.work_out_times();
    }

    fn work_out_times(&self) -> Times {
        Times {
            total: Span::of(self.deadline()),
            attempt: Span::limit(self.attempt_timeout),
            idle: Span::limit(self.idle_timeout),
            first_item: Span::limit(self.first_item_timeout),
        }
    }

    #[inline(always)]
    pub(super) fn terms(&self) -> Terms {
        debug_assert_eq!(self.times, self.work_out_times());
        let retries = self.most_retries();
        // A call that cannot retry has no part in the policy's own budget.
        let budget = if retries > 0 { self.budget.get() } else { self.budget.given() };
        Terms {
            budget: budget.cloned(),
            times: self.times,
            retries,
            schedule: self.schedule.clone(),
            propagates_deadline: self.propagates_deadline,
            shared: self.shared.clone(),
        }
    }

    pub(super) fn terms_of_stream(&self) -> Terms {
        let times = Times { total: Span::of(self.longest_outage()), ..self.times };
        Terms { times, ..self.terms() }
    }

    /// The total of a stream.
    pub(crate) fn longest_outage(&self) -> Duration {
        let has_breaker = self.shared().parts().has(Parts::BREAKER | Parts::BREAKERS);
        match has_breaker && !self.stated.has(Parts::TOTAL) {
            true => DEFAULT_OUTAGE_WITH_BREAKER,
            false => self.deadline(),
        }
    }

    pub(crate) fn shared(&self) -> &Shared {
        static NONE: OnceLock<Shared> = OnceLock::new();
        self.shared.as_deref().unwrap_or_else(|| NONE.get_or_init(Shared::default))
    }

    pub(crate) fn shared_mut(&mut self) -> &mut Shared {
        Arc::make_mut(self.shared.get_or_insert_default())
    }

    /// The longest that one attempt waits for the limits.
    pub(super) fn longest_queue_wait(&self) -> Duration {
        let for_slot = self.shared().rate_settings().map(|it| it.max_wait.unwrap_or(Duration::MAX));
        let for_permits = self.shared().bulkhead_settings().map(|it| it.longest_wait());
        for_permits.fold(for_slot.max().unwrap_or_default(), Duration::saturating_add)
    }

    /// That is what a total of zero means in a file.
    #[inline]
    pub(crate) fn is_one_attempt(&self) -> bool {
        self.read.has(Parts::TOTAL) && self.total.is_zero()
    }

    /// A single attempt has its own limit if there is one, and the default total for all the rest.
    #[inline]
    pub(crate) fn deadline(&self) -> Duration {
        match self.is_one_attempt() {
            true => self.attempt_timeout.unwrap_or_default().saturating_add(DEFAULT_TOTAL),
            false => self.total,
        }
    }

    #[inline]
    pub(super) fn most_retries(&self) -> u32 {
        if self.is_one_attempt() { 0 } else { self.retries }
    }
}

impl Default for Plan {
    fn default() -> Self {
        let budget = Budget::Own(RetryBudget::of_a_policy());
        Self { budget, stated: Parts::NONE, ..Self::new(DEFAULT_TOTAL) }
    }
}

/// Zero and `Duration::MAX` mean no limit.
pub(crate) fn as_limit(limit: Duration) -> Option<Duration> {
    Some(limit).filter(|limit| !limit.is_zero() && *limit < Duration::MAX)
}
