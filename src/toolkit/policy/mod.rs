//! A [`Policy`] holds the settings that many calls share, and can explain what they do.
//!
//! ```
//! # use {persevere::schedule::*, std::time::Duration};
//! # fn secs(n: u64) -> Duration { Duration::from_secs(n) }
//! # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
//! let policy = persevere::Policy::new(secs(10)).schedule(fixed(secs(1))).retries(2);
//! assert_eq!(policy.explain().most_attempts(), Some(3));
//!
//! let error = policy.run(|| async { Err::<(), _>(503) }).await.unwrap_err();
//! assert_eq!((error.attempts(), error.elapsed()), (3, secs(2)));
//! # }
//! ```

mod apply;
mod budget;
#[expect(missing_debug_implementations, reason = "users can neither name nor hold these types")]
mod callbacks;
mod custom;
mod explain;
mod failover;
mod forecast;
mod guards;
#[expect(missing_debug_implementations, reason = "users can neither name nor hold these types")]
mod layers;
mod lent;
mod limits;
mod lineage;
mod merge;
mod outage;
mod parts;
mod plan;
mod pretty;
mod reload;
mod settings;
mod share;
#[expect(missing_debug_implementations, reason = "users can neither name nor hold these types")]
mod waits;
mod warning;

use std::fmt::{self, Display};
use std::sync::Arc;
use std::time::Duration;

#[cfg(feature = "tower")]
pub(crate) use apply::unless_rejected;
pub(crate) use budget::Budget;
pub(crate) use callbacks::Callbacks;
pub use explain::Explanation;
pub(crate) use layers::{Layers, WithPolicy, under_policy};
use lineage::Lineage;
pub(crate) use parts::Parts;
pub(crate) use plan::{Plan, Shared, Terms, as_limit};
pub(crate) use pretty::Pretty;
pub use reload::ReloadError;
pub use settings::Settings;
use waits::Waits;
pub use warning::Warning;

use crate::base::Refusal;
use crate::breaker::{CircuitBreaker, CircuitBreakers};
use crate::failover::Endpoints;
use crate::guard::{Bulkhead, Bulkheads, Guard, RateLimiter, RateLimiters};
use crate::{budget::RetryBudget, observe::Observer, schedule::Schedule};

/// Deadlines, waits, guards and telemetry for a whole class of calls.
///
/// One setting is enough: the longest that a call may take, with all its attempts and waits.
///
/// ```
/// use persevere::Policy;
/// use std::time::Duration;
///
/// # async fn get_value() -> Result<&'static str, std::io::Error> { Ok("ok") }
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let policy = Policy::new(Duration::from_secs(10));
/// let body = policy.run(|| get_value()).await?;
/// # assert_eq!(body, "ok"); Ok(()) }
/// ```
///
/// | Part | Unless it is set |
/// |---|---|
/// | [`total`](Self::total) | 60 s. For a stream under a policy with a breaker it is 120 s, to outlast a circuit that is open for a minute. |
/// | [`attempt_timeout`](Self::attempt_timeout) | An attempt may take whatever is left of the total. |
/// | [`idle_timeout`](Self::idle_timeout), [`first_item_timeout`](Self::first_item_timeout) | A stream may be silent for any time. |
/// | [`schedule`](Self::schedule) | Waits double from a twentieth of the total (at most 250 ms) to a fifth of it (at most a minute). Jitter takes up to half off each. |
/// | [`retries`](Self::retries) | As many as the schedule fits into the total. |
/// | [`budget`](Self::budget) | One of its own, which ends a storm of retries and leaves a lone caller alone. |
/// | [`circuit_breaker`](Self::circuit_breaker), [`circuit_breakers`](Self::circuit_breakers), [`bulkhead`](Self::bulkhead), [`rate_limit`](Self::rate_limit), [`guard`](Self::guard), [`failover`](Self::failover), [`observe`](Self::observe) | None |
///
/// A policy is this chain, so it never begins a wait that the total would cut short:
///
/// ```text
/// call.timeout_each(attempt_timeout)
///     .bulkhead(&bulkhead)
///     .rate_limit(&limiter)
///     .guard(guard)
///     .circuit_breaker(&breaker)
///     .retry_when(filter, schedule).budget(&budget).give_up_early()
///     .timeout_total(total)
///     .observe(name, observer)
/// ```
///
/// It differs in three ways. It [uses its budget more
/// carefully](Self::budget). It does not wait for a retry that an open
/// circuit would reject. With both limits, it keeps to the rate even after a wait for the bulkhead.
///
/// On a [stream](crate::manual::configuration#streams), the total bounds each outage, and the attempt
/// timeout bounds connecting.
///
/// Clones share the budget, the guards, the observers and each [`reload`](Self::reload), so make a
/// policy once and keep it, for example in a `static`. What they share is allocated once, by the
/// first call and the first clone at the latest.
#[doc(alias("ResiliencePipeline", "PolicyWrap"))]
#[derive(Clone)]
#[must_use = "a policy does nothing until it is applied to a call"]
pub struct Policy {
    lineage: Lineage,
}

impl Policy {
    /// A policy whose calls take at most `total`.
    ///
    /// With a total of zero a call times out before it starts, as in a chain.
    pub const fn new(total: Duration) -> Self {
        Self { lineage: Lineage::new(Plan::new(total)) }
    }

    /// Sets the longest that a call may take, with all its attempts and waits.
    ///
    /// With zero, nothing runs. [`Duration::MAX`] means no deadline, and retries for as long as the
    /// schedule goes on.
    pub fn total(self, total: Duration) -> Self {
        self.with_timeout(Parts::TOTAL, |plan| plan.total = total)
    }

    /// Sets the longest that one attempt may take, so that a hung attempt leaves time for another.
    ///
    /// What is left of the total still caps it. Zero and [`Duration::MAX`] mean no limit.
    pub fn attempt_timeout(self, limit: Duration) -> Self {
        self.with_timeout(Parts::ATTEMPT_TIMEOUT, |plan| plan.attempt_timeout = as_limit(limit))
    }

    /// Sets the longest that a connected stream may be silent, before its first item or between two.
    ///
    /// Zero and [`Duration::MAX`] mean no limit. It does not apply to futures.
    pub fn idle_timeout(self, limit: Duration) -> Self {
        self.with_timeout(Parts::IDLE_TIMEOUT, |plan| plan.idle_timeout = as_limit(limit))
    }

    /// Sets the longest that each connection of a stream may take to give its first item, with its
    /// connecting. Until that item it replaces the [`idle_timeout`](Self::idle_timeout), as
    /// [`timeout_first`](crate::Chain::timeout_first) does in a chain.
    ///
    /// Zero and [`Duration::MAX`] mean no such limit. It does not apply to futures.
    #[doc(alias("ttft", "first_token"))]
    pub fn first_item_timeout(self, limit: Duration) -> Self {
        let limit = as_limit(limit);
        self.with_timeout(Parts::FIRST_ITEM_TIMEOUT, |plan| plan.first_item_timeout = limit)
    }

    /// Sets the waits between attempts, in place of those that are derived from the total.
    pub fn schedule(mut self, schedule: impl Schedule + Send + Sync + 'static) -> Self {
        self.edit(Parts::SCHEDULE).schedule = Some(Arc::new(schedule));
        self
    }

    /// Stops after `retries` retries, which is `retries + 1` attempts, even if there is time left.
    #[doc(alias = "MaxRetryAttempts")]
    pub fn retries(mut self, retries: u32) -> Self {
        self.edit(Parts::RETRIES).retries = retries;
        self
    }

    /// Asks `breaker` before each attempt, and records how the attempt ends.
    ///
    /// The filter decides about a rejection as about any error. If it says retry, the call waits
    /// until the circuit lets a probe through, or fails at once if the total does not allow that.
    /// If the circuit would still be open after a retry's wait, the rejection comes without the wait.
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// use persevere::breaker::{CircuitBreaker, Trip};
    /// use persevere::{ErrorKind, Policy};
    ///
    /// let breaker = CircuitBreaker::builder(Trip::consecutive(3)).build();
    /// let policy = Policy::default().circuit_breaker(&breaker);
    ///
    /// let error = policy.run(|| async { Err::<(), _>(503) }).await.unwrap_err();
    /// assert_eq!((error.kind(), error.attempts()), (ErrorKind::CircuitOpen, 3));
    /// # }
    /// ```
    pub fn circuit_breaker(self, breaker: &CircuitBreaker) -> Self {
        self.with_breakers(Parts::BREAKER, |it| it.breaker = Some(breaker.clone()))
    }

    /// Asks the breaker that `breakers` has for each call's [`key`](crate::Chain::key).
    ///
    /// Calls without a key use the [`circuit_breaker`](Self::circuit_breaker), or else share the
    /// breaker of the empty key.
    pub fn circuit_breakers(self, breakers: &CircuitBreakers<String>) -> Self {
        self.with_breakers(Parts::BREAKERS, |it| it.breakers = Some(breakers.clone()))
    }

    /// Sends each attempt to one of `endpoints`, by the rules of
    /// [`Chain::failover`](crate::Chain::failover). The policy's limits are asked first, and a
    /// [`before_attempt`](crate::Chain::before_attempt) hook runs once the endpoint is chosen.
    ///
    /// Each endpoint's breaker takes the place of the policy's. It takes the settings of the policy's
    /// `circuit_breaker`, or else of its `circuit_breakers`, at the first call and after each
    /// [`reload`](Self::reload), unless you have given that endpoint a breaker. Names and listeners are
    /// not copied. Policies that share a list share its breakers, so the settings that were taken last
    /// hold for all of them.
    ///
    /// The operation must read its endpoint from the [`Attempt`](crate::Attempt), as the example of
    /// [`Endpoints`] does. The tower layer and calls of gRPC and HTTP cannot, so they refuse such a
    /// policy. The manual has [what to write instead](crate::manual::failover#http-grpc-and-tower).
    ///
    /// # An endpoint that hangs
    ///
    /// With no [`attempt_timeout`](Self::attempt_timeout), an attempt, or a stream's connecting, is cut
    /// to leave the next endpoint some of its time. How much depends on the signs of a hang, since a call
    /// that is only slow should finish.
    ///
    /// | At the endpoint | The cut leaves |
    /// |---|---|
    /// | There is no other sign | A tenth |
    /// | Five attempts in a row have had no answer in the usual time | Twice the time of recent answers, between a tenth and half |
    /// | The last attempt to end has timed out, after about half of this one's time or more | Half |
    ///
    /// There is a cut only if the filter would retry that timeout, an untried endpoint could take over,
    /// and recent answers have taken less than the cut leaves. There is none just after a cut has not
    /// saved its call. The filter may be asked about a timeout that then does not happen.
    ///
    /// A healthy call that is slower than this looks like a hang, so it is cut too. If calls may need
    /// nearly all of the total, an `attempt_timeout` as long as the total rules that out.
    pub fn failover<T>(self, endpoints: &Endpoints<T>) -> Self {
        self.with_breakers(Parts::CODE, |it| it.endpoints = Some(endpoints.members.clone()))
    }

    /// Draws each retry from `budget` in place of the policy's own, to set other numbers or to share
    /// one between policies. The manual has [an
    /// overview](crate::manual::guards#the-budget-of-a-policy).
    ///
    /// # How a policy uses a budget
    ///
    /// A policy's own budget has a `percent` of 20, a `floor_per_second` of 2 and a `window` of 50
    /// seconds.
    ///
    /// - Only answers earn. An *answer* is a value, or an error that the filter does not retry. A
    ///   retry that is answered also gives its own cost back, and time gives back
    ///   `floor_per_second` as it passes.
    /// - A lone caller is not held back. While no other call is failing, only a call's first retry
    ///   costs anything, and it is made even if the budget is empty. Calls that follow one another
    ///   still count as a crowd if they come less than 10 ms apart, or retry within 1 ms of their
    ///   start.
    /// - A timeout that finds the budget empty ends its call. No timeout is then retried until the
    ///   service answers, or a window passes without one.
    /// - Any other failure waits for its turn, after the schedule's own wait. The newest waiter
    ///   goes first, because it has the most time left. While calls wait, each retry that is
    ///   answered promptly lets two more go, and a slow one none.
    /// - A waiter gives up with its last failure and `BudgetSpent` at the total. It does so sooner
    ///   if the retries of other calls are still failing after its own schedule would have run out.
    ///   An empty budget tries the service only `floor_per_second` times a second, so a waiter can
    ///   miss a recovery just before its total.
    /// - A demanded wait of a second or more costs nothing while the service is answering other
    ///   calls. Neither does an attempt that a guard refuses.
    ///
    /// A budget that you give here limits a lone caller too, and with a floor of zero nothing waits
    /// for it.
    pub fn budget(mut self, budget: &RetryBudget) -> Self {
        self.edit(Parts::BUDGET).budget = Budget::Given(budget.clone());
        self
    }

    /// Switches the retry budget off, so that only the schedule and the total limit the retries.
    pub fn no_budget(mut self) -> Self {
        self.edit(Parts::BUDGET).budget = Budget::Off;
        self
    }

    /// Starts each attempt only with a permit from `bulkhead`. The wait counts towards the total.
    ///
    /// An adaptive bulkhead treats an error as a sign of overload if it would count against a
    /// breaker.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # fn secs(n: u64) -> Duration { Duration::from_secs(n) }
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// let policy = persevere::Policy::new(secs(5)).bulkhead(&persevere::Bulkhead::new(1));
    /// let call = || policy.run(|| tokio::time::sleep(secs(3)));
    ///
    /// // The second call waits for 3 s, which leaves it too little time.
    /// let (first, second) = tokio::join!(call(), call());
    /// assert!(first.is_ok() && second.unwrap_err().is_rejected());
    /// # }
    /// ```
    pub fn bulkhead(mut self, bulkhead: &Bulkhead) -> Self {
        self.edit(Parts::BULKHEAD).shared_mut().bulkhead = Some(bulkhead.clone());
        self
    }

    /// Starts each attempt only with a permit from the bulkhead of the call's
    /// [key](crate::Chain::limit_key). If there is a [`bulkhead`](Self::bulkhead) too, it needs both,
    /// and gets its key's first.
    pub fn bulkheads(mut self, bulkheads: &Bulkheads<String>) -> Self {
        self.edit(Parts::BULKHEADS).shared_mut().bulkheads = Some(bulkheads.clone());
        self
    }

    /// Starts each attempt only in a slot of `limiter`. The wait counts towards the total.
    ///
    /// Call it again for each further quota, such as one of tokens beside one of
    /// [requests](crate::guard::RateLimiterBuilder::per_call). An attempt then spends none unless it
    /// gets all. Like any setting in code, it overrides a `rate_limit` that was read from text.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # fn secs(n: u64) -> Duration { Duration::from_secs(n) }
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// let limiter = persevere::RateLimiter::new(1, secs(10));
    /// let policy = persevere::Policy::default().retries(2).rate_limit(&limiter);
    ///
    /// let error = policy.run(|| async { Err::<(), _>(503) }).await.unwrap_err();
    /// assert_eq!(error.elapsed(), secs(20)); // each retry needs a slot too
    /// # }
    /// ```
    pub fn rate_limit(mut self, limiter: &RateLimiter) -> Self {
        self.set_in_code(Parts::RATE_LIMIT, |it| &mut it.rate_limiters).push(limiter.clone());
        self
    }

    /// Starts each attempt only in a slot of the limiter of the call's [key](crate::Chain::limit_key).
    /// It adds a quota as [`rate_limit`](Self::rate_limit) does, and the two can be combined.
    ///
    /// ```
    /// # use {persevere::{Policy, RateLimiter, RateLimiters}, std::time::Duration};
    /// # fn secs(n: u64) -> Duration { Duration::from_secs(n) }
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// let tokens = RateLimiters::new(RateLimiter::builder(1000, secs(60)).burst(1000));
    /// let policy = Policy::new(secs(5)).rate_limits(&tokens);
    /// let call = |tenant| policy.run(|| async { "ok" }).limit_key(tenant).cost(600);
    ///
    /// assert!(call("north").await.is_ok() && call("south").await.is_ok());
    /// assert_eq!(call("north").await.unwrap_err().retry_after(), Some(secs(60)));
    /// # }
    /// ```
    pub fn rate_limits(mut self, limiters: &RateLimiters<String>) -> Self {
        let all = self.set_in_code(Parts::RATE_LIMITS, |it| &mut it.rate_limiters_by_key);
        all.push(limiters.clone());
        self
    }

    /// Asks a [`Guard`] of your own before each attempt, after the breaker and before the limits.
    /// Of several guards, the last that was added is asked first, as in a chain.
    ///
    /// A policy serves calls with any error, so the guard sees a failure as `&dyn Display`. One that
    /// implements `Guard<E>` for every `E` fits.
    pub fn guard<G, A, P>(mut self, guard: G) -> Self
    where
        G: for<'a> Guard<&'a dyn Display, Admit = A, Permit = P> + Send + Sync + 'static,
        A: Future<Output = Result<P, Refusal>> + Send + 'static,
        P: Send + 'static,
    {
        self.edit(Parts::CODE).shared_mut().guards.push(Arc::new(guard));
        self
    }

    /// Makes each attempt's deadline bound the chains and policies inside it, as
    /// [`Chain::propagate_deadline`](crate::Chain::propagate_deadline) does.
    ///
    /// ```
    /// # use {persevere::prelude::*, std::time::Duration};
    /// # fn secs(n: u64) -> Duration { Duration::from_secs(n) }
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// use persevere::Policy;
    ///
    /// let (request, database) =
    ///     (Policy::new(secs(2)).propagate_deadline(), Policy::new(secs(60)));
    /// let time_left = || defer_with(|attempt| async move { attempt.remaining() });
    ///
    /// let seen = request.run(|| database.apply(time_left(), |_| true)).await;
    /// assert_eq!(seen, Ok(Some(secs(2))));
    /// # }
    /// ```
    pub fn propagate_deadline(mut self) -> Self {
        self.edit(Parts::PROPAGATION).propagates_deadline = true;
        self
    }

    /// Makes one attempt only. The deadlines, the guards and the observers stay.
    pub fn no_retry(self) -> Self {
        self.retries(0)
    }

    /// Sends the [events](crate::observe::Event) of every call to `observer`, under `name`. Several
    /// observers receive each event in the order that they were added.
    pub fn observe(
        mut self,
        name: impl AsRef<str>,
        observer: impl Observer + Send + Sync + 'static,
    ) -> Self {
        let observers = &mut self.edit(Parts::CODE).shared_mut().observers;
        observers.push((name.as_ref().into(), Arc::new(observer)));
        self
    }

    /// The policy's breaker, to watch or reset it. [`settings`](Self::settings) has all the guards.
    /// With [`failover`](Self::failover), watch each endpoint's instead.
    ///
    /// ```
    /// use persevere::breaker::{CircuitBreaker, Trip};
    ///
    /// let breaker = CircuitBreaker::builder(Trip::consecutive(5)).name("db").build();
    /// let policy = persevere::Policy::default().circuit_breaker(&breaker);
    /// assert_eq!(policy.breaker().map(CircuitBreaker::name), Some("db"));
    /// ```
    pub fn breaker(&self) -> Option<&CircuitBreaker> {
        let breaker = self.lineage.read(|plan| plan.shared().breaker.clone())?;
        Some(self.lineage.lent().lend(&breaker))
    }

    pub(crate) fn of(plan: Plan) -> Self {
        Self { lineage: Lineage::ready(plan) }
    }

    pub(crate) fn plan(&self) -> Plan {
        self.lineage.read(Plan::clone)
    }

    #[inline(never)]
    pub(crate) fn terms(&self) -> Terms {
        self.lineage.read(Plan::terms)
    }

    #[inline(never)]
    fn terms_of_stream(&self) -> Terms {
        self.lineage.read(Plan::terms_of_stream)
    }

    fn with_timeout(mut self, part: Parts, set: impl FnOnce(&mut Plan)) -> Self {
        let plan = self.edit(part);
        set(plan);
        plan.update_times();
        self
    }

    fn with_breakers(mut self, part: Parts, set: impl FnOnce(&mut Shared)) -> Self {
        let shared = self.edit(part).shared_mut();
        set(shared);
        shared.endpoints_updated.take();
        self
    }

    fn edit(&mut self, part: Parts) -> &mut Plan {
        self.lineage.edit(part)
    }

    /// The guards of `part`, to add to, without the one that was read from text.
    fn set_in_code<G>(&mut self, part: Parts, of: fn(&mut Shared) -> &mut Vec<G>) -> &mut Vec<G> {
        let was_read = self.lineage.read(|plan| plan.read.has(part));
        let guards = of(self.edit(part).shared_mut());
        if was_read && !guards.is_empty() {
            guards.remove(0);
        }
        guards
    }
}

/// A total of 60 seconds.
impl Default for Policy {
    fn default() -> Self {
        Self::of(Plan::default())
    }
}

impl fmt::Debug for Policy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let plan = self.plan();
        let Shared { guards, observers, .. } = plan.shared();
        f.debug_struct("Policy")
            .field("settings", &plan.settings())
            .field("schedule", &plan.schedule)
            .field("guards", &guards.len())
            .field("observers", &Vec::from_iter(observers.iter().map(|(name, _)| name)))
            .finish()
    }
}
