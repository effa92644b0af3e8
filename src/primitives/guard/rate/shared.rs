//! What the clones of a rate limiter share, and which waits it refuses.

use std::time::Duration;

use tokio::time::Instant;

use super::builder::RateLimiterBuilder;
use super::slots::Slots;
use super::spacing::Spacing;
use crate::base::{Mutex, Refusal, Span, Stopwatch, lock};
use crate::guard::durations::{Durations, End};
use crate::guard::interface::title;

/// How many callers in a row are refused one slot at once. More may be a loop that never yields.
const REFUSED_AT_ONCE: u32 = 128;

pub(super) struct Shared {
    pub(super) slots: Slots,
    pub(super) clock: Stopwatch,
    pub(super) settings: RateLimiterBuilder,
    load: Mutex<Load>,
    /// Made once, so that refusing is cheap just when there is most of it.
    pub(super) no_slot: Refusal,
    past_max_wait: Refusal,
    past_deadline: Refusal,
    too_little_time: Refusal,
}

struct Load {
    /// Of the attempts that had to wait.
    durations: Durations,
    /// Set from a wait that did not fit its deadline until the queue is gone.
    is_overloaded: bool,
    /// The latest slot that came too late for a caller, and for how many it has.
    refused: (u64, u32),
}

impl Shared {
    pub(super) fn new(settings: RateLimiterBuilder) -> Self {
        let RateLimiterBuilder { calls, period, burst, max_wait, ref name } = settings;
        let refusal = |why: &str| {
            Refusal::new(title("rate limiter", name), format!("{why}, at {calls} in {period:?}"))
        };
        let (no_slot, interval) = (refusal("no slot is free"), settings.interval());
        Self {
            slots: Slots::new(Spacing::new(Span::of(interval).nanos(), burst)),
            clock: Stopwatch::default(),
            load: Mutex::new(Load {
                durations: Durations::new(interval),
                is_overloaded: false,
                refused: (0, 0),
            }),
            past_max_wait: match max_wait.filter(|wait| !wait.is_zero()) {
                Some(wait) => refusal(&format!("no slot is free within {wait:?}")),
                None => no_slot.clone(),
            },
            past_deadline: refusal("no slot is free before the deadline").because_of_deadline(),
            too_little_time: refusal("the next slot leaves too little time before the deadline")
                .because_of_deadline(),
            no_slot,
            settings,
        }
    }

    pub(super) fn check_max_wait(
        &self,
        wait: Duration,
        most: Option<Duration>,
    ) -> Result<(), Refusal> {
        if most.is_some_and(|most| wait > most) {
            return Err(self.past_max_wait.clone().with_retry_after(wait));
        }
        Ok(())
    }

    /// Refuses a wait after which the attempt could not finish.
    pub(super) fn check_deadline(
        &self,
        wait: Duration,
        deadline: Option<Instant>,
        is_first: bool,
    ) -> Result<(), Refusal> {
        let Some(deadline) = deadline.filter(|_| !wait.is_zero()) else { return Ok(()) };
        let (now, mut load) = (Instant::now(), lock(&self.load));
        let (whole, estimate) = (deadline.duration_since(now), load.durations.estimate(now));
        // A timer ends the wait only at a whole millisecond, and nothing starts at a deadline.
        let left = whole.saturating_sub(Span::of(wait).in_whole_millis().duration());
        load.is_overloaded &= !is_first;
        let needed = if load.is_overloaded { estimate.needed(whole) } else { estimate.shortest };
        // A call that never had that much time may be of a quicker kind, which must get to show it.
        let is_short = left < needed && needed <= whole;
        let refusal = if left.is_zero() {
            &self.past_deadline
        } else if is_short {
            &self.too_little_time
        } else {
            return Ok(());
        };
        load.is_overloaded = true;
        Err(refusal.clone().with_retry_after(wait))
    }

    /// Counts a caller for whom `slot` comes too late, and says whether to hold its refusal back.
    pub(super) fn is_refused_often(&self, slot: u64) -> bool {
        let (latest, count) = &mut lock(&self.load).refused;
        (*latest, *count) = (slot, if *latest == slot { count.saturating_add(1) } else { 1 });
        *count > REFUSED_AT_ONCE
    }

    #[cold]
    pub(super) fn record(&self, started: Instant, end: End) {
        let now = Instant::now();
        lock(&self.load).durations.record(now.duration_since(started), end, now);
    }
}

pub(super) fn wait(now: u64, slot: u64) -> Duration {
    Duration::from_nanos(slot.saturating_sub(now))
}
