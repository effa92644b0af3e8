//! The retries that policies have taken from a budget, until time or successes pay them back.

use std::time::Duration;

use tokio::time::Instant;

use super::RetryBudgetBuilder;
use crate::base::Span;

/// One retry. A floor of one a second therefore pays back one part in each nanosecond.
const RETRY: u64 = 1_000_000_000;

#[derive(Default)]
pub(super) struct Debt {
    parts: u64,
    /// How much longer the callee counts as stalled, unless it answers.
    stalled_for: Duration,
    updated: Option<Instant>,
}

impl Debt {
    /// A `static` policy can meet several paused clocks, so an earlier time only starts afresh.
    pub(super) fn move_to(&mut self, now: Instant, settings: &RetryBudgetBuilder) {
        let passed = Span::between(self.updated.replace(now).unwrap_or(now), now);
        let paid = passed.nanos().saturating_mul(settings.floor_per_second.into());
        self.parts = self.parts.saturating_sub(paid);
        self.stalled_for = self.stalled_for.saturating_sub(passed.duration());
    }

    /// Rounded up, since a part of a retry cannot be spent.
    pub(super) fn retries(&self) -> u64 {
        self.parts.div_ceil(RETRY)
    }

    pub(super) fn add_retry(&mut self) {
        self.parts = self.parts.saturating_add(RETRY);
    }

    pub(super) fn add(&mut self, other: &Self) {
        self.parts = self.parts.saturating_add(other.parts);
        self.stalled_for = self.stalled_for.max(other.stalled_for);
    }

    pub(super) fn raise_to(&mut self, other: &Self) {
        self.parts = self.parts.max(other.parts);
        self.stalled_for = self.stalled_for.max(other.stalled_for);
    }

    /// A small budget would take far too long to pay back what a large one has lent.
    pub(super) fn limit_to(&mut self, retries: u128, window: Duration) {
        self.parts = self.parts.min(retries.try_into().unwrap_or(u64::MAX).saturating_mul(RETRY));
        self.stalled_for = self.stalled_for.min(window);
    }

    pub(super) fn pay(&mut self, percent: u32) {
        self.parts = self.parts.saturating_sub(u64::from(percent) * (RETRY / 100));
    }

    /// How long time alone takes to free the next retry.
    pub(super) fn next_retry_in(&self, settings: &RetryBudgetBuilder) -> Duration {
        let parts = self.parts.wrapping_sub(1) % RETRY + 1;
        Duration::from_nanos(parts.div_ceil(settings.floor_per_second.max(1).into()))
    }

    pub(super) fn is_stalled(&self) -> bool {
        !self.stalled_for.is_zero()
    }

    pub(super) fn set_stalled_for(&mut self, time: Duration) {
        self.stalled_for = time;
    }

    pub(super) fn is_settled(&self) -> bool {
        self.parts == 0 && !self.is_stalled()
    }
}
