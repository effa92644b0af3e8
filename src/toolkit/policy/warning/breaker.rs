//! Warnings about a policy's breaker.

use std::time::Duration;

use super::{Forecast, Plan, TICK, Warning, has_empty_budget};
use crate::base::millis_rounded_up;
use crate::breaker::{CircuitBreaker, CircuitBreakerBuilder, CircuitBreakers, trip::Rule};

pub(super) fn all(plan: &Plan, forecast: &Forecast) -> Vec<Warning> {
    let shared = plan.shared();
    if shared.endpoints.is_some() {
        let settings = shared.breaker_settings();
        return settings.map_or_else(Vec::new, |settings| about(&settings, plan, forecast));
    }
    let own = shared.breaker.iter().map(CircuitBreaker::settings);
    let all = own.chain(shared.breakers.iter().map(CircuitBreakers::settings));
    all.flat_map(|settings| about(&settings, plan, forecast)).collect()
}

fn about(settings: &CircuitBreakerBuilder, plan: &Plan, forecast: &Forecast) -> Vec<Warning> {
    // The fewest failures that open a breaker that has seen nothing else, and the time they have.
    let (failures, period) = match settings.trip.0 {
        Rule::Consecutive { failures } | Rule::InLast { failures, .. } => (failures, Duration::MAX),
        Rule::InPeriod { failures, period } => (failures, period),
        Rule::Rate { min_calls, period, .. } => (min_calls.max(1), period),
        Rule::RateInLast { min_calls, .. } => (min_calls.max(1), Duration::MAX),
    };
    let mut warnings = Vec::new();
    if failures > 1 && period < TICK {
        warnings.push(Warning::BreakerNeverOpens { period });
    } else if settings.open_for < TICK {
        warnings.push(Warning::BreakerNeverStaysOpen {});
    } else if plan.shared().endpoints.is_none()
        && retries_can_fail(plan, forecast, failures, period)
    {
        // With endpoints, an open circuit only sends calls elsewhere.
        warnings.push(Warning::OneCallOpensBreaker { failures });
    }
    if let Some(slow_after) = settings.slow_after.filter(|&time| time < Duration::MAX)
        && let limit = plan.attempt_timeout.unwrap_or(Duration::MAX).min(plan.deadline())
        && slow_after >= limit
    {
        warnings.push(Warning::SlowAfterNotBelowLimit { slow_after, limit });
    }
    warnings
}

/// Whether one call retries, and can fail `failures` times less than `period` apart.
fn retries_can_fail(plan: &Plan, forecast: &Forecast, failures: u32, period: Duration) -> bool {
    let waits = forecast.waits.iter().take(affordable_retries(plan) as usize);
    let mut starts = vec![0];
    starts.extend(waits.scan(0, |millis, wait| {
        *millis += millis_rounded_up(*wait.start());
        Some(*millis)
    }));
    let is_in_period =
        |run: &[u128]| run[run.len() - 1] - run[0] < millis_rounded_up(period).max(1);
    starts.len() > 1 && starts.windows(failures as usize).any(is_in_period)
}

/// The most retries that the budget can give one call.
fn affordable_retries(plan: &Plan) -> u32 {
    match plan.budget.given().map(|budget| budget.settings()) {
        _ if has_empty_budget(plan) => 0,
        // Other calls earn it nothing, and no retry is forgotten before the call ends.
        Some(budget) if budget.percent == 0 && plan.total <= budget.window / 20 * 19 => {
            budget.build().remaining()
        }
        _ => u32::MAX,
    }
}
