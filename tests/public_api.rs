//! What users may rely on in every release: the traits of the public types, and the fixed labels.

use persevere::{ErrorKind, StopReason, breaker::State};

#[test]
fn labels_never_change() {
    use {ErrorKind::*, State::*, StopReason::*};
    assert_eq!(
        [Failed, AttemptTimeout, TotalTimeout, CircuitOpen, Cancelled].map(ErrorKind::label),
        ["failed", "attempt_timeout", "total_timeout", "circuit_open", "cancelled"]
    );
    assert_eq!(
        [NotRetryable, ScheduleSpent, BudgetSpent, NoTimeLeft].map(StopReason::label),
        ["not_retryable", "schedule_spent", "budget_spent", "no_time_left"]
    );
    assert_eq!([Closed, Open, HalfOpen].map(State::label), ["closed", "open", "half-open"]);
    assert_eq!(
        format!("{CircuitOpen:13}|{NoTimeLeft:13}|{HalfOpen:10}|"),
        "circuit open |no time left |half-open |"
    );
}
