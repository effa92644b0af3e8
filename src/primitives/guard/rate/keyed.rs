//! How a registry forgets a rate limiter without forgetting what it has spent.
//!
//! The registry's template is a limiter that nobody calls. It takes over the debt of each one that
//! is forgotten, and every new key starts with that debt, since it may be the same key again.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use super::shared::Shared;
use super::{RateLimiter, RateLimiterBuilder};
use crate::guard::keyed::Limit;

impl Limit for RateLimiter {
    type Builder = RateLimiterBuilder;

    const PLURAL: &str = "RateLimiters";

    fn build(settings: RateLimiterBuilder) -> Self {
        settings.build()
    }

    fn builder(&self) -> RateLimiterBuilder {
        self.settings()
    }

    fn follow(&self, other: &Self) {
        self.shared.set_rules(other.shared.rules.get());
    }

    fn offspring(&self) -> Self {
        let (template, now) = (&self.shared, self.shared.clock.read());
        let shared = Shared::new(template.rules.get(), template.clock.clone(), now);
        cover(&shared, template, now);
        Self { shared: Arc::new(shared) }
    }

    fn take_over(&self, forgotten: &Self) {
        forgotten.follow(self);
        cover(&self.shared, &forgotten.shared, self.shared.clock.read());
    }

    fn rank(&self) -> u64 {
        self.shared.spent_until()
    }

    fn handles(&self) -> usize {
        Arc::strong_count(&self.shared)
    }

    #[inline]
    fn is_regular(&self) -> &AtomicBool {
        &self.shared.is_regular
    }
}

/// Nobody else can reach either, so it is safe to hold both locks.
fn cover(heir: &Shared, debtor: &Shared, now: u64) {
    debtor.with_queue(now, |debtor| {
        if !debtor.ledger.is_as_new(now) {
            heir.with_queue(now, |heir| heir.ledger.cover(&debtor.ledger, now));
        }
    });
}
