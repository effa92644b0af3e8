//! The fixed values of attributes. Dashboards are written against them, so they never change.

use persevere::{ErrorKind, StopReason, breaker::State, observe::Outcome};

/// For a variant that a later release of persevere adds.
const OTHER: &str = "other";

pub(crate) fn outcome(outcome: &Outcome<'_>) -> &'static str {
    match outcome {
        Outcome::Succeeded => "success",
        Outcome::Failed(failure) => kind(failure.kind()),
        Outcome::Interrupted(by) => kind(*by),
        Outcome::Dropped => "dropped",
        _ => OTHER,
    }
}

pub(crate) fn kind(kind: ErrorKind) -> &'static str {
    match kind {
        ErrorKind::Failed => "failed",
        ErrorKind::AttemptTimeout => "attempt_timeout",
        ErrorKind::TotalTimeout => "total_timeout",
        ErrorKind::CircuitOpen => "circuit_open",
        ErrorKind::Cancelled => "cancelled",
        _ => OTHER,
    }
}

pub(crate) fn reason(reason: StopReason) -> &'static str {
    match reason {
        StopReason::NotRetryable => "not_retryable",
        StopReason::ScheduleSpent => "schedule_spent",
        StopReason::BudgetSpent => "budget_spent",
        StopReason::NoTimeLeft => "no_time_left",
        _ => OTHER,
    }
}

pub(crate) fn state(state: State) -> &'static str {
    match state {
        State::Closed => "closed",
        State::Open => "open",
        State::HalfOpen => "half-open",
    }
}
