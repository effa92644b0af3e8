//! Logs the warnings about settings that have just been read.

use std::time::Duration;

use super::{ScheduleConfig, Settings, to_line};
use crate::guard::{BulkheadBuilder, RateLimiterBuilder};
use crate::{
    Policy, base::one_line, breaker::CircuitBreakerBuilder, budget::RetryBudgetBuilder,
    policy::Warning, schedule::Backoff,
};

/// Call it for the outermost table only, so that nothing is logged twice.
pub(super) fn warnings(settings: &(impl Settings + Check)) {
    for warning in settings.check() {
        tracing::warn!(
            target: "persevere",
            warning = warning.to_string(),
            settings = to_line(settings).ok().map(|line| one_line(&line)).as_deref(),
            "conflicting settings",
        );
    }
}

/// A part that is read on its own is checked in a policy that adds no conflict to it.
pub(super) trait Check {
    fn check(&self) -> Vec<Warning> {
        Vec::new()
    }
}

impl Check for Policy {
    fn check(&self) -> Vec<Warning> {
        Warning::of_first_retries(&self.plan())
    }
}

impl Check for ScheduleConfig {
    fn check(&self) -> Vec<Warning> {
        let mut warnings = Policy::new(Duration::MAX).schedule(self.clone()).check();
        // These are about a total, and a schedule has none.
        warnings.retain(|warning| {
            !matches!(warning, Warning::NoRetryFits { .. } | Warning::SomeRetriesNeverFit { .. })
        });
        warnings
    }
}

impl Check for Backoff {
    fn check(&self) -> Vec<Warning> {
        ScheduleConfig::from(*self).check()
    }
}

impl Check for CircuitBreakerBuilder {
    fn check(&self) -> Vec<Warning> {
        Policy::new(Duration::MAX).no_retry().circuit_breaker(&self.clone().build()).check()
    }
}

impl Check for RetryBudgetBuilder {
    fn check(&self) -> Vec<Warning> {
        Policy::default().budget(&self.clone().build()).check()
    }
}

/// Their conflicts are all with a total.
impl Check for BulkheadBuilder {}
impl Check for RateLimiterBuilder {}
