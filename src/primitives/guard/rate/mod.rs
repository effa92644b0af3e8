mod admit;
mod builder;
mod guard;
mod keyed;
mod ledger;
mod load;
mod log;
mod queue;
mod rules;
mod shared;
mod slot;
mod spacing;
mod waiter;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

pub(super) use admit::Admit;
pub use builder::{Quota, RateLimiterBuilder};
use rules::Rules;
use shared::{Shared, wait};
pub(crate) use slot::Slot;
pub(super) use waiter::{Refused, Waiter};

use super::{Claim, Cost};
use crate::base::{Refusal, Span, Stopwatch, saturate};

/// Spaces the starts of attempts evenly. Clones share the rate and the queue.
///
/// Each attempt needs a slot, and slots come one after the other at the set rate. Callers wait for
/// them first come, first served. Give it to [`Chain::rate_limit`](crate::Chain::rate_limit) or
/// [`Policy::rate_limit`](crate::Policy::rate_limit), or use it on its own:
///
/// ```
/// use persevere::RateLimiter;
/// use std::time::Duration;
///
/// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() -> Result<(), persevere::Refusal> {
/// let limiter = RateLimiter::new(10, Duration::from_secs(1));
///
/// limiter.acquire().await?;
/// let refusal = limiter.try_acquire().unwrap_err();
/// assert_eq!(refusal.retry_after(), Some(Duration::from_millis(100)));
/// # Ok(()) }
/// ```
///
/// # Timing
///
/// - No attempt starts before its slot. Above 1,000 calls a second, the attempts of one millisecond
///   start together.
/// - A slot is spent only when its attempt starts, so a waiter that is not polled blocks nobody.
/// - When a waiter leaves, those behind it move up. That can lag if none of the first 32 waiters is
///   being polled.
/// - A queue that runs up to 25 ms late makes up for it. After a longer stall it starts at most 25
///   ms' worth of calls together and goes on at its rate, even if waits then exceed `max_wait`.
#[doc(alias = "RateLimitLayer")]
#[derive(Clone)]
#[doc(alias = "throttle", alias = "gcra", alias = "token_bucket")]
pub struct RateLimiter {
    shared: Arc<Shared>,
}

impl RateLimiterBuilder {
    /// Makes the rate limiter. It reads no clock and needs no runtime.
    #[must_use]
    pub fn build(self) -> RateLimiter {
        RateLimiter {
            shared: Arc::new(Shared::new(Arc::new(Rules::new(self)), Stopwatch::default(), 0)),
        }
    }
}

impl RateLimiter {
    /// Allows `calls` in each `period`, evenly spaced. Callers wait if their deadlines allow it.
    ///
    /// # Panics
    /// If `calls` or `period` is zero.
    #[track_caller]
    pub fn new(calls: u32, period: Duration) -> Self {
        Self::builder(calls, period).build()
    }

    /// Settings for a rate limiter that allows `calls` in each `period`.
    ///
    /// # Panics
    /// If `calls` or `period` is zero.
    #[track_caller]
    pub fn builder(calls: u32, period: Duration) -> RateLimiterBuilder {
        RateLimiterBuilder::new(calls, period)
    }

    /// Waits for a slot.
    ///
    /// # Errors
    /// At once, if the wait would be longer than [`max_wait`](RateLimiterBuilder::max_wait). The
    /// refusal's `retry_after` has the wait.
    ///
    /// # Cancel safety
    /// Dropping a future that is still waiting spends no slot, and those behind it move up.
    pub async fn acquire(&self) -> Result<(), Refusal> {
        if self.shared.take(1, self.shared.clock.read()).is_ok() {
            return Ok(());
        }
        let admit = Admit::to_one(self, &Claim::new(None));
        admit.await.map(drop)
    }

    /// [`acquire`](Self::acquire) for a call that has a [`Cost`]. Smaller ones who come later do
    /// not pass it.
    ///
    /// # Errors
    /// Also if the cost [can never fit](RateLimiterBuilder::burst). The refusal's `retry_after` is
    /// then [`Duration::MAX`].
    pub async fn acquire_many(&self, cost: impl Into<Cost>) -> Result<(), Refusal> {
        let admit = Admit::to_one(self, &Claim::new(None).with_cost(cost));
        admit.await.map(drop)
    }

    /// Takes a slot without waiting.
    ///
    /// # Errors
    /// If none is free. The refusal's `retry_after` has the wait.
    #[inline]
    pub fn try_acquire(&self) -> Result<(), Refusal> {
        self.try_acquire_many(1)
    }

    /// [`try_acquire`](Self::try_acquire) for a call that has a [`Cost`].
    ///
    /// # Errors
    /// If it does not fit now, or [can never fit](RateLimiterBuilder::burst).
    #[doc(alias = "check_n")]
    #[inline]
    pub fn try_acquire_many(&self, cost: impl Into<Cost>) -> Result<(), Refusal> {
        let (shared, cost, now) = (&self.shared, cost.into(), self.shared.clock.read());
        let taken = shared.take(shared.charge_for(cost.amount())?, now);
        let receipt = taken.map_err(|slot| self.no_slot(wait(now, slot)))?;
        // An estimate stays open without the slot.
        drop(Slot::new(shared, receipt, &cost));
        Ok(())
    }

    fn no_slot(&self, wait: Duration) -> Refusal {
        self.shared.rules.read(|rules| rules.no_slot.clone()).with_retry_after(wait)
    }

    /// Admits nobody for `wait`, and then goes on at the rate, with no burst saved up.
    ///
    /// A chain or a policy calls this when a retry's filter [demands a wait](crate::Verdict) for a
    /// failure. It lasts at most [`max_pause`](RateLimiterBuilder::max_pause), and never shortens
    /// an earlier pause. Waiters whose deadline or `max_wait` it passes are refused at once.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # fn secs(n: u64) -> Duration { Duration::from_secs(n) }
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// let limiter = persevere::RateLimiter::new(100, secs(1));
    /// limiter.pause(secs(30));
    /// assert_eq!(limiter.next_wait(), secs(30));
    /// # }
    /// ```
    pub fn pause(&self, wait: Duration) {
        let now = self.shared.clock.read();
        self.shared.with_queue(now, |queue| {
            if queue.ledger.pause(Span::of(wait), now) {
                queue.wake_all();
            }
        });
    }

    /// Changes the settings for all clones.
    ///
    /// What has been spent stays spent, and comes back at the new rate. A pause goes on. Waiters
    /// keep their order and follow the new rate, and those whom it makes too late are refused.
    ///
    /// ```
    /// # use {persevere::RateLimiter, std::time::Duration};
    /// # fn secs(n: u64) -> Duration { Duration::from_secs(n) }
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// let limiter = RateLimiter::builder(60, secs(60)).burst(60).build();
    /// limiter.try_acquire_many(60).unwrap();
    ///
    /// limiter.set_settings(RateLimiter::builder(100, secs(60)).burst(100));
    /// assert!(limiter.try_acquire_many(40).is_ok() && limiter.try_acquire().is_err());
    /// # }
    /// ```
    pub fn set_settings(&self, settings: RateLimiterBuilder) {
        self.shared.set_rules(Arc::new(Rules::new(settings)));
    }

    pub(crate) fn settings(&self) -> RateLimiterBuilder {
        self.shared.rules.read(|rules| rules.settings.clone())
    }

    /// How many callers are in the queue.
    pub fn waiting(&self) -> u32 {
        self.state().0
    }

    /// How long a caller who came now would wait, for a cost of 1.
    pub fn next_wait(&self) -> Duration {
        self.state().1
    }

    fn state(&self) -> (u32, Duration) {
        let now = self.shared.clock.read();
        self.shared.with_queue(now, |it| (saturate(it.len()), wait(now, it.next_slot(1, now))))
    }
}

impl fmt::Debug for RateLimiter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (waiting, next_wait) = self.state();
        f.debug_struct("RateLimiter")
            .field("settings", &self.settings())
            .field("waiting", &waiting)
            .field("next_wait", &next_wait)
            .finish()
    }
}
