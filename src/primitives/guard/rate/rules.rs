//! A rate limiter's settings, and what follows from them. The limiters of a registry share these.

use std::time::Duration;

use super::builder::RateLimiterBuilder;
use super::log::Log;
use super::spacing::Spacing;
use crate::base::{Refusal, Span};
use crate::guard::interface::title;

pub(super) struct Rules {
    pub(super) settings: RateLimiterBuilder,
    pub(super) spacing: Spacing,
    pub(super) max_pause: Span,
    /// Made once, so that refusing is cheap just when there is most of it.
    pub(super) no_slot: Refusal,
    past_max_wait: Refusal,
    pub(super) past_deadline: Refusal,
    pub(super) too_little_time: Refusal,
}

impl Rules {
    pub(super) fn new(settings: RateLimiterBuilder) -> Self {
        let RateLimiterBuilder { calls, period, burst, max_wait, ref name, .. } = settings;
        let refusal = |why: &str| {
            Refusal::new(title("rate limiter", name), format!("{why}, at {calls} in {period:?}"))
        };
        let no_slot = refusal("no slot is free");
        Self {
            spacing: Spacing::new(Span::of(settings.interval()).nanos(), burst),
            max_pause: Span::of(settings.longest_pause()),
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

    /// Even spacing keeps calls of cost 1 within the quota, and a burst above it asks for more.
    pub(super) fn needs_log(&self, is_uneven: bool) -> bool {
        let RateLimiterBuilder { calls, burst, .. } = self.settings;
        burst <= calls && (burst > 1 || is_uneven)
    }

    pub(super) fn new_log(&self) -> Log {
        Log::new(self.settings.calls.into(), Span::of(self.settings.period).nanos())
    }

    /// What is charged for `cost`, if that can ever fit.
    #[inline]
    pub(super) fn charge_for(&self, cost: u32) -> Result<u32, Refusal> {
        let RateLimiterBuilder { calls, burst, is_per_call, .. } = self.settings;
        match if burst > 1 { ("burst", burst) } else { ("quota", calls) } {
            _ if is_per_call => Ok(1),
            (what, most) if cost > most => Err(self.never_fits(cost, what, most)),
            _ => Ok(cost),
        }
    }

    #[cold]
    fn never_fits(&self, cost: u32, what: &str, most: u32) -> Refusal {
        let reason = format!("a cost of {cost} can never fit its {what} of {most}");
        Refusal::new(self.no_slot.guard(), reason).with_retry_after(Duration::MAX)
    }

    /// Refuses a `wait` that is longer than `max_wait`, or than nothing for one who may not wait.
    pub(super) fn check_wait(&self, wait: Duration, may_wait: bool) -> Result<(), Refusal> {
        if !may_wait && !wait.is_zero() {
            return Err(self.no_slot.clone().with_retry_after(wait));
        }
        self.check_rest_of_wait(wait, Duration::ZERO, Duration::ZERO)
    }

    /// Refuses a `wait` that would end over `extra` after the `max_wait` of one who has `waited`.
    pub(super) fn check_rest_of_wait(
        &self,
        wait: Duration,
        waited: Duration,
        extra: Duration,
    ) -> Result<(), Refusal> {
        let rest = |most: Duration| most.saturating_add(extra).saturating_sub(waited);
        if self.settings.max_wait.is_some_and(|most| wait > rest(most)) {
            return Err(self.past_max_wait.clone().with_retry_after(wait));
        }
        Ok(())
    }
}
