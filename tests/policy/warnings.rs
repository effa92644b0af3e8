//! Waits that are too short, and breakers that do not fit their policy.

use std::time::Duration;

use persevere::{
    Policy, RetryBudget,
    breaker::{CircuitBreaker, CircuitBreakerBuilder, State, Trip},
    budget::RetryBudgetBuilder,
    schedule::*,
};

use crate::support::*;

/// Asserts that each policy has one warning, which has `expected` in it.
#[track_caller]
fn assert_warns(expected: &str, policies: impl IntoIterator<Item = Policy>) {
    for policy in policies {
        let explanation = policy.explain();
        let is_expected =
            matches!(explanation.warnings(), [one] if one.to_string().contains(expected));
        assert!(is_expected, "{policy:?}\n{explanation}");
    }
}

fn waiting(schedule: impl Schedule + Send + Sync + 'static) -> Policy {
    Policy::new(secs(10)).schedule(schedule)
}

/// Ten attempts, a second apart.
fn guarded(breaker: CircuitBreakerBuilder) -> Policy {
    waiting(fixed(secs(1))).circuit_breaker(&breaker.build())
}

fn tripping(trip: Trip) -> Policy {
    guarded(CircuitBreaker::builder(trip))
}

#[test]
fn waits_that_are_or_become_zero_are_named() {
    let growing = [exponential(ZERO), linear(ZERO), fibonacci(ZERO), decorrelated(ZERO, secs(1))];
    assert_warns("come to zero", growing.map(|shape| waiting(shape.retries(3))));
    assert_warns(
        "come to zero",
        [
            waiting(exponential(ZERO)),
            waiting(immediate()),
            waiting(immediate().retries(33)),
            waiting(fixed(Duration::from_micros(5))),
            waiting(fixed(secs(1)).then(2, immediate())),
            waiting(from_fn(|_| Some(secs(1))).max_delay(ZERO)),
        ],
    );
}

#[test]
fn waits_that_shrink_are_named() {
    let halving = exponential(secs(1)).factor(0.5);
    assert_warns(
        "shrink",
        [
            waiting(halving),
            waiting(halving.retries(2)),
            waiting(halving.full_jitter().retries(5)),
            waiting(halving.min_delay(ms(100))),
            waiting(halving.factor(0.0)),
            waiting(halving.factor(0.999_999_999_99)),
            waiting(Box::new(halving.retries(3))),
            waiting(delays([3, 2, 1].map(secs))),
        ],
    );
}

#[test]
fn a_cap_that_overrides_another_setting_is_named() {
    assert_warns("max_delay of 0s", [waiting(exponential(secs(1)).max_delay(ZERO))]);
    assert_warns(
        "max_delay of 5ms",
        [
            waiting(fixed(secs(5)).max_delay(ms(5))),
            waiting(exponential(secs(5)).max_delay(ms(5)).full_jitter().retries(1)),
            waiting(decorrelated(secs(5), ms(5))),
            waiting(linear(ms(1)).min_delay(ms(6)).max_delay(ms(5))),
            waiting(immediate().min_delay(ms(6)).max_delay(ms(5)).retries(1)),
            waiting(delays(vec![ZERO, secs(5)]).max_delay(ms(5))),
        ],
    );
}

#[test]
fn a_schedule_that_ends_before_its_retries_is_named() {
    assert_warns(
        "ends before its first wait",
        [
            waiting(fixed(secs(5)).within(secs(1))),
            waiting(delays([secs(5)]).within(secs(1))),
            waiting(immediate().retries(2).within(ZERO)),
        ],
    );
    assert_warns(
        "ends after 2 of the 5 retries",
        [
            waiting(fixed(secs(1)).retries(5).within(secs(2))),
            waiting(delays(vec![secs(1); 2]).retries(5)),
        ],
    );
}

#[test]
fn a_breaker_that_does_nothing_is_named() {
    let too_short = |period| [Trip::in_period(2, period), Trip::rate(50, 2, period)].map(tripping);
    assert_warns("never opens", too_short(ZERO).map(Policy::no_retry));
    assert_warns("never opens", too_short(Duration::from_micros(10)));

    let lenient = || CircuitBreaker::builder(Trip::consecutive(50));
    assert_warns("no rest", [guarded(lenient().open_for(ZERO))]);
    assert_warns("limit of 10s", [guarded(lenient().slow_after(secs(10)))]);
    assert_warns("limit of 2s", [guarded(lenient().slow_after(secs(3))).attempt_timeout(secs(2))]);
}

#[tokio::test(start_paused = true)]
async fn one_call_is_said_to_open_a_breaker_exactly_if_it_does() {
    let budget = |floor| RetryBudget::builder().percent(0).floor_per_second(floor).window(secs(4));
    for count in 2..=11 {
        for trip in [
            Trip::consecutive(count),
            Trip::in_last(count, 20),
            Trip::in_period(count, secs(4)),
            Trip::rate(50, count, ms(4500)),
            Trip::rate_in_last(50, count, 20),
        ] {
            for policy in [
                tripping(trip),
                tripping(trip).retries(3),
                tripping(trip).schedule(exponential(ms(100))),
                tripping(trip).schedule(fixed(secs(5)).then(1, fixed(secs(1)))),
                tripping(trip).schedule(fixed(ms(100))).total(secs(3)).budget(&budget(1).build()),
                tripping(trip).budget(&budget(0).build()),
            ] {
                let (explanation, script) = (policy.explain().to_string(), down());
                policy.run(|| script.call()).await.unwrap_err();
                let opened = policy.breaker().unwrap().state() == State::Open;
                assert_eq!(explanation.contains("one call"), opened, "{explanation}");
            }
        }
    }
}

#[test]
fn common_choices_have_no_warning() {
    let lenient = || CircuitBreaker::builder(Trip::consecutive(11));
    let empty = RetryBudget::builder().percent(0).floor_per_second(0).build();
    for policy in [
        waiting(never()),
        waiting(fixed(secs(1)).retries(0)),
        waiting(immediate().retries(2)),
        waiting(immediate()).retries(32),
        waiting(immediate().min_delay(secs(1))),
        waiting(immediate().then(2, exponential(secs(1)))),
        waiting(fixed(secs(5)).then(1, fixed(secs(1)))),
        waiting(fixed(secs(1)).min_delay(secs(1)).max_delay(secs(1))),
        waiting(fixed(Duration::from_micros(1500)).jitter(0.5)),
        waiting(fixed(secs(8)).jitter(0.9).within(secs(5))),
        waiting(fixed(secs(1)).retries(9)).retries(2),
        waiting(exponential(Duration::from_nanos(1))),
        waiting(exponential(secs(1)).factor(1.0)),
        waiting(exponential(secs(1)).factor(0.5).retries(1)),
        Policy::default().no_retry().budget(&empty),
        waiting(exponential(ms(100)).full_jitter().max_delay(secs(1))),
        waiting(decorrelated(ms(100), secs(1))),
        waiting(delays(vec![ZERO, secs(1), secs(5)]).max_delay(secs(2))),
        tripping(Trip::consecutive(1)).no_retry(),
        tripping(Trip::in_period(1, ZERO)).no_retry(),
        tripping(Trip::in_period(2, ms(1))),
        guarded(lenient().open_for(ms(1))),
        guarded(lenient().slow_after(secs(9))),
        guarded(lenient().slow_after(Duration::MAX)),
    ] {
        assert_eq!(policy.explain().warnings(), [], "{policy:?}");
    }
}

#[test]
fn a_budget_that_other_calls_or_time_refill_does_not_keep_one_call_from_opening_a_breaker() {
    let earned = RetryBudget::builder().percent(20).floor_per_second(0).window(secs(60));
    let renewed = RetryBudget::builder().percent(0).floor_per_second(2).window(secs(1));
    let spending =
        |budget: RetryBudgetBuilder| tripping(Trip::consecutive(10)).budget(&budget.build());
    assert_warns("one call", [earned, renewed].map(spending));
}

#[cfg(feature = "serde")]
#[test]
fn a_zero_total_in_text_is_named_beside_any_one_setting_of_retries() {
    let zero = || "total=0s".parse::<Policy>().unwrap();
    let budget = RetryBudget::builder().build();
    let policies = [zero().retries(3), zero().schedule(fixed(secs(1))), zero().budget(&budget)];
    assert_warns("means one attempt", policies);
}
