//! What users may rely on in every release: the traits of the public types, and the fixed labels.

use std::{
    error::Error as StdError,
    fmt::{Debug, Display},
    hash::Hash,
    io,
};

use persevere::{
    Attempt, Error, ErrorKind, Interrupted, Lent, Policy, RetryBudget, StopReason, Verdict,
    breaker::*, budget::RetryBudgetBuilder, guard, observe, policy, schedule::*, testing,
};

/// Compiles only if each type has all the traits.
macro_rules! have {
    ([$($traits:tt)+] $($type:ty),+ $(,)?) => {
        const _: () = {
            const fn has<T: Debug + $($traits)+>() {}
            $(has::<$type>();)+
        };
    };
}

have!([Send + Sync + Unpin + Copy + Eq + Hash]
    ErrorKind, StopReason, persevere::TimeoutKind, Verdict, State, Class, Trip, testing::AttemptRecord, testing::Fate);
have!([Send + Sync + Unpin + Copy + Eq] Attempt, Step);
have!([Send + Sync + Unpin + Copy + PartialEq + Schedule]
    Backoff, Backoff<And>, Backoff<Or>, Backoff<Then>, Backoff<Delays<[std::time::Duration; 2]>>);
have!([Send + Sync + Unpin + Clone + Eq]
    Snapshot, RetryBudgetBuilder, policy::Explanation, policy::Warning, testing::Report);
have!([Send + Sync + Unpin + Clone]
    CircuitBreaker, CircuitBreakerBuilder, CircuitBreakers<String>, BreakerEvent<'_>, Backoff<FromFn>,
    testing::Counterexample);
have!([Send + Sync + Unpin + Clone + Default]
    Policy, RetryBudget, RetryBudgetBuilder, testing::Script<u8, u8>, testing::Timeline);
have!([Send + Sync + Unpin]
    persevere::deadline::Scoped<()>, Permit<'_>, Lent<String>, testing::ScriptCall<u8, u8>, testing::ScriptStream<u8, u8>);
have!([Send + Sync + Unpin + StdError] Error<io::Error>, testing::ExploreError);
have!([Send + Sync + Unpin + StdError + Clone + Eq] Error<persevere::Refusal>, Interrupted);
have!([Send + Sync + Unpin + Clone] persevere::delivery::PossibleRepeat);
have!([Send + Sync + Unpin + Clone] persevere::Bulkhead, persevere::RateLimiter);
have!([Send + Sync + Unpin + Clone + Eq] guard::BulkheadBuilder, guard::RateLimiterBuilder);
have!([Send + Sync + Unpin + Clone] persevere::Bulkheads<String>, persevere::RateLimiters<String>, guard::Claim);
have!([Send + Sync + Unpin + Clone + Default] persevere::Cost);
have!([Send + Sync + Unpin + Clone + Eq] guard::Quota);
have!([Send + Sync + Unpin] guard::BulkheadPermit);
have!([Send + Sync + Unpin + Copy] guard::Outcome<'_, io::Error>);
have!([Send + Sync + Unpin + StdError + Clone + Eq] persevere::Refusal);
have!([Send + Sync + Unpin + Clone + Eq] persevere::ConnectionEvent<u8>);
have!([Send + Sync + Unpin] testing::ScriptConnect<u8, u8>, persevere::op::Alarm);
have!([Send + Sync + Unpin + Copy + Eq] persevere::op::Action<u8, u8>);
have!([Send + Sync + Unpin + Copy + Eq + Display] persevere::CallSummary);
have!([Send + Sync + Unpin + Clone] testing::ErrorBuilder<u8>);
have!([Send + Sync + Unpin + Clone] persevere::Endpoint<u8>, persevere::Endpoints<u8>);
have!([Send + Sync + Unpin + Clone + Eq + StdError] policy::ReloadError);
have!([Unpin] testing::Replay);
have!([Send + Sync + Unpin + Clone]
    testing::simulation::Server, testing::simulation::Load, testing::simulation::Latency, testing::simulation::Report);
have!([Send + Sync + Unpin + Copy + Eq] testing::simulation::Call);
have!([Send + Sync + Unpin + Copy + Eq + Hash + StdError] testing::simulation::ServerError);
have!([Unpin] testing::simulation::Simulation<'_, Policy>);
have!([Clone] observe::Event<'_>, observe::Outcome<'_>);
have!([Clone + Display] observe::Failure<'_>);

#[cfg(feature = "serde")]
have!([Send + Sync + Unpin + Clone + PartialEq]
    persevere::config::ConfigError, persevere::config::ScheduleConfig);
#[cfg(feature = "tower")]
have!([Send + Sync + Unpin + Clone]
    persevere::tower::PolicyLayer<()>, persevere::tower::PolicyService<(), ()>);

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
    assert_eq!(Refused.label(), "refused");
    assert_eq!([Closed, Open, HalfOpen].map(State::label), ["closed", "open", "half-open"]);
    assert_eq!(
        format!("{CircuitOpen:13}|{NoTimeLeft:13}|{HalfOpen:10}|"),
        "circuit open |no time left |half-open |"
    );
}
