mod admit;
mod builder;
mod queue;
mod slots;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use admit::Admit;
pub use builder::RateLimiterBuilder;
use slots::{Slots, Spacing};
use tokio::time::Instant;

use super::{Guard, Outcome, Refusal, title};
use crate::base::{Span, Stopwatch, saturate};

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

struct Shared {
    slots: Slots,
    clock: Stopwatch,
    settings: RateLimiterBuilder,
    /// Made once, so that refusing is cheap just when there is most of it.
    no_slot: Refusal,
    past_max_wait: Refusal,
    past_deadline: Refusal,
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

    fn with_settings(settings: RateLimiterBuilder) -> Self {
        let RateLimiterBuilder { calls, period, burst, max_wait, ref name } = settings;
        let refusal = |why: &str| {
            Refusal::new(title("rate limiter", name), format!("{why}, at {calls} in {period:?}"))
        };
        let no_slot = refusal("no slot is free");
        let shared = Shared {
            slots: Slots::new(Spacing::new(Span::of(settings.interval()).nanos(), burst)),
            clock: Stopwatch::default(),
            past_max_wait: match max_wait.filter(|wait| !wait.is_zero()) {
                Some(wait) => refusal(&format!("no slot is free within {wait:?}")),
                None => no_slot.clone(),
            },
            past_deadline: refusal("no slot is free before the deadline").because_of_deadline(),
            no_slot,
            settings,
        };
        Self { shared: Arc::new(shared) }
    }

    /// Waits for a slot.
    ///
    /// # Errors
    /// At once, if the wait would be longer than [`max_wait`](RateLimiterBuilder::max_wait). The
    /// refusal's `retry_after` has the wait.
    ///
    /// # Cancel safety
    /// Dropping a future that is still waiting spends no slot, and those behind it move up. A slot that
    /// it was given just before is returned only if no later one has been given.
    pub async fn acquire(&self) -> Result<(), Refusal> {
        Admit::new(self, None).await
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

    fn state(&self) -> (u32, Duration) {
        let now = self.shared.clock.read();
        self.shared.slots.with_queue(|queue| {
            queue.serve(now);
            (saturate(queue.len()), wait(now, queue.next_free_slot()))
        })
    }

    fn check_wait(&self, now: u64, slot: u64, deadline: Option<Instant>) -> Result<(), Refusal> {
        let (Shared { clock, settings, .. }, wait) = (&*self.shared, wait(now, slot));
        // A timer ends the wait only at a whole millisecond, and nothing starts at a deadline.
        let starts = clock.instant_of(now.saturating_add(Span::of(wait).in_whole_millis().nanos()));
        let refusal = if settings.max_wait.is_some_and(|most| wait > most) {
            &self.shared.past_max_wait
        } else if deadline.is_some_and(|deadline| starts.is_none_or(|starts| starts >= deadline)) {
            &self.shared.past_deadline
        } else {
            return Ok(());
        };
        Err(refusal.clone().with_retry_after(wait))
    }
}

fn wait(now: u64, slot: u64) -> Duration {
    Duration::from_nanos(slot.saturating_sub(now))
}

impl<E> Guard<E> for RateLimiter {
    type Permit = ();
    type Admit = Admit;

    #[inline]
    fn admit(&self, deadline: Option<Instant>) -> Admit {
        Admit::new(self, deadline)
    }

    #[inline]
    fn finish(&self, (): (), _: Outcome<'_, E>) {}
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
