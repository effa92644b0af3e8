mod admit;
mod builder;
mod queue;
mod shared;
mod slots;
mod spacing;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use admit::Admit;
pub(crate) use admit::Slot;
pub(super) use admit::{Refused, Waiter};
pub use builder::RateLimiterBuilder;
use shared::{Shared, wait};
use tokio::time::Instant;

use super::interface::Guard;
use crate::base::{Outcome, Refusal, saturate};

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
        RateLimiter { shared: Arc::new(Shared::new(self)) }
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
        Admit::new(&self.shared, None).await.map(drop)
    }

    /// Takes a slot without waiting.
    ///
    /// # Errors
    /// If none is free. The refusal's `retry_after` has the wait.
    #[inline]
    pub fn try_acquire(&self) -> Result<(), Refusal> {
        let now = self.shared.clock.read();
        let refuse = |slot| self.shared.no_slot.clone().with_retry_after(wait(now, slot));
        self.shared.slots.take(now).map_err(refuse)
    }

    /// How many callers are in the queue.
    pub fn waiting(&self) -> u32 {
        self.state().0
    }

    /// How long a caller who came now would wait.
    pub fn next_wait(&self) -> Duration {
        self.state().1
    }

    pub(crate) fn settings(&self) -> &RateLimiterBuilder {
        &self.shared.settings
    }

    /// Takes a slot together with what `start` gives, or neither, if nobody is waiting.
    #[inline]
    pub(super) fn take_with<T>(&self, start: impl FnOnce() -> Option<T>) -> Option<T> {
        let (slots, now) = (&self.shared.slots, self.shared.clock.read());
        slots.is_free(now).then(start)?.filter(|_| slots.take(now).is_ok())
    }

    pub(super) fn join(&self, deadline: Option<Instant>) -> Result<Waiter, Refused> {
        Waiter::join(&self.shared, self.shared.clock.read(), deadline)
    }

    fn state(&self) -> (u32, Duration) {
        let (slots, now) = (&self.shared.slots, self.shared.clock.read());
        slots.with_queue(now, |queue| (saturate(queue.len()), wait(now, queue.next_slot())))
    }
}

impl<E> Guard<E> for RateLimiter {
    type Permit = Slot;
    type Admit = Admit;

    #[inline]
    fn admit(&self, deadline: Option<Instant>) -> Admit {
        Admit::new(&self.shared, deadline)
    }

    #[inline]
    fn finish(&self, slot: Slot, outcome: Outcome<'_, E>) {
        if let Some(started) = slot.started {
            self.shared.record(started, outcome.end());
        }
    }
}

impl fmt::Debug for RateLimiter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (waiting, next_wait) = self.state();
        f.debug_struct("RateLimiter")
            .field("settings", self.settings())
            .field("waiting", &waiting)
            .field("next_wait", &next_wait)
            .finish()
    }
}
