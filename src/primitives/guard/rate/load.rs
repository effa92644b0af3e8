//! Which waits leave a caller too little time before its deadline.

use std::time::Duration;

use tokio::time::Instant;

use super::rules::Rules;
use crate::base::{Refusal, Span};
use crate::guard::{Claim, durations::Durations};

/// How many callers in a row are refused one slot at once. More may be a loop that never yields.
const REFUSED_AT_ONCE: u32 = 128;

pub(super) struct Load {
    /// Of the attempts that had to wait.
    pub(super) durations: Durations,
    /// Set from a wait that did not fit its deadline until the queue is gone.
    is_overloaded: bool,
    /// The latest slot that came too late for a caller, and for how many it has.
    refused: (u64, u32),
}

impl Load {
    pub(super) fn new(rules: &Rules) -> Self {
        let durations = Durations::new(rules.settings.interval());
        Self { durations, is_overloaded: false, refused: (0, 0) }
    }

    /// Refuses a wait after which the attempt could not finish, or a stream not start.
    pub(super) fn check_deadline(
        &mut self,
        rules: &Rules,
        wait: Duration,
        claim: &Claim,
        is_first: bool,
    ) -> Result<(), Refusal> {
        let Some(start_by) = claim.start_by.filter(|_| !wait.is_zero()) else { return Ok(()) };
        let now = Instant::now();
        let (whole, estimate) = (start_by.duration_since(now), self.durations.estimate(now));
        let left = left_after(wait, whole);
        self.is_overloaded &= !is_first;
        let needed = if self.is_overloaded { estimate.needed(whole) } else { estimate.shortest };
        let must_finish_by_then = claim.deadline == Some(start_by);
        // A call that never had that much time may be of a quicker kind, which must get to show it.
        let is_short = must_finish_by_then && left < needed && needed <= whole;
        let refusal = if left.is_zero() {
            &rules.past_deadline
        } else if is_short {
            &rules.too_little_time
        } else {
            return Ok(());
        };
        self.is_overloaded = true;
        Err(refusal.clone().with_retry_after(wait))
    }

    /// Counts a caller for whom `slot` comes too late, and says whether to hold its refusal back.
    pub(super) fn is_refused_often(&mut self, slot: u64) -> bool {
        let (latest, count) = &mut self.refused;
        (*latest, *count) = (slot, if *latest == slot { count.saturating_add(1) } else { 1 });
        *count > REFUSED_AT_ONCE
    }
}

/// A timer ends a wait only at a whole millisecond, and nothing starts at a deadline.
pub(super) fn left_after(wait: Duration, whole: Duration) -> Duration {
    whole.saturating_sub(Span::of(wait).in_whole_millis().duration())
}
