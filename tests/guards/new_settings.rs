//! Breakers and budgets that take new settings while they are in use.

use persevere::breaker::{CircuitBreaker, State, Trip};
use tokio::time::advance;

use crate::support::*;

fn failures_until_open(breaker: &CircuitBreaker) -> usize {
    (0..100).take_while(|_| breaker.try_acquire().map(|it| it.failure("boom")).is_ok()).count()
}

/// Each opens at this many failures, in a breaker that has seen nothing else.
const KINDS: [fn(u32) -> Trip; 5] = [
    Trip::consecutive,
    |n| Trip::in_last(n, n * 2),
    |n| Trip::in_period(n, secs(n.into())),
    |n| Trip::rate(50, n, secs(n.into())),
    |n| Trip::rate_in_last(50, n, n * 2),
];

#[tokio::test(start_paused = true)]
async fn counted_failures_stay_unless_the_trip_is_of_another_kind() {
    for (from, old) in KINDS.into_iter().enumerate() {
        for (to, new) in KINDS.into_iter().enumerate() {
            for (limit, more) in [(2, 1), (5, 2), (9, 6)] {
                let breaker = breaker(old(5));
                fail(&breaker, 3);
                breaker.set_settings(CircuitBreaker::builder(new(limit)));
                let expected = if from == to { more } else { limit as usize };
                assert_eq!(failures_until_open(&breaker), expected, "{from} to {to}, {limit}");
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn successes_count_under_the_new_trip() {
    for old in KINDS {
        let breaker = breaker(old(9));
        breaker.set_settings(CircuitBreaker::builder(Trip::rate_in_last(50, 4, 20)));
        succeed(&breaker, 6);
        breaker.set_settings(CircuitBreaker::builder(Trip::rate_in_last(25, 4, 20)));
        assert_eq!(failures_until_open(&breaker), 2);
    }
}

#[test]
fn a_longer_window_does_not_take_forgotten_calls_for_successes() {
    let breaker = breaker(Trip::rate_in_last(75, 4, 4));
    for _ in 0..20 {
        fail(&breaker, 1);
        succeed(&breaker, 1);
    }
    breaker.set_settings(CircuitBreaker::builder(Trip::rate_in_last(75, 4, 100)));
    assert_eq!(failures_until_open(&breaker), 4); // 6 of 8
}

#[test]
fn the_result_of_a_running_call_still_counts() {
    let breaker = breaker(Trip::in_last(5, 10));
    let permit = breaker.try_acquire().unwrap();
    breaker.set_settings(touchy());
    permit.failure("boom");
    assert_eq!(breaker.state(), State::Open);
}

#[tokio::test(start_paused = true)]
async fn the_open_period_counts_from_the_opening_and_does_not_begin_again() {
    let log = Log::default();
    let breaker = touchy().name("db").listener(log.listener()).build();
    fail(&breaker, 1);
    advance(secs(10)).await;
    breaker.set_settings(touchy().name("other").open_for(secs(100)));
    assert_eq!(breaker.snapshot().retry_after(), secs(90));

    advance(secs(90)).await;
    breaker.set_settings(touchy().open_for(secs(1000)));
    assert_eq!(breaker.state(), State::HalfOpen);
    assert_eq!(log.lines(), ["db closed>open", "db open>half-open"]);
}

#[tokio::test(start_paused = true)]
async fn probes_in_flight_count_against_the_new_number() {
    let breaker = half_open(3).await;
    let probes = [(); 2].map(|()| breaker.try_acquire().unwrap());
    breaker.set_settings(touchy().probes(2));
    assert!(breaker.try_acquire().is_err());
    probes.into_iter().for_each(|probe| probe.success());
    assert_eq!(breaker.state(), State::Closed);
}

#[tokio::test(start_paused = true)]
async fn slow_after_can_be_set_and_taken_away() {
    for (old, new, state) in [
        (touchy(), touchy().slow_after(secs(2)), State::Open),
        (touchy().slow_after(secs(2)), touchy(), State::Closed),
    ] {
        let breaker = old.build();
        breaker.set_settings(new);
        let permit = breaker.try_acquire().unwrap();
        advance(secs(2)).await;
        permit.success();
        assert_eq!(breaker.state(), state);
    }
}

#[tokio::test(start_paused = true)]
async fn a_budget_remembers_its_retries_for_the_new_window() {
    let budget = budget_of(4);
    assert!(budget.try_retry() && budget.try_retry());
    budget.set_settings(persevere::RetryBudget::builder().floor_per_second(1).window(secs(20)));
    advance(secs(18)).await;
    assert_eq!(budget.remaining(), 18);
    advance(secs(2)).await;
    assert_eq!(budget.remaining(), 20);
}

#[test]
fn failures_that_a_new_window_has_taken_over_slide_out_of_it() {
    let breaker = breaker(Trip::rate_in_last(75, 4, 4));
    for _ in 0..20 {
        fail(&breaker, 1);
        succeed(&breaker, 1);
    }
    breaker.set_settings(CircuitBreaker::builder(Trip::rate_in_last(75, 4, 8)));
    succeed(&breaker, 8);
    assert_eq!(failures_until_open(&breaker), 6);
}

#[tokio::test(start_paused = true)]
async fn a_trip_of_another_kind_neither_closes_a_circuit_nor_counts_a_stale_result() {
    let breaker = touchy().build();
    let stale = breaker.try_acquire().unwrap();
    fail(&breaker, 1);
    breaker.set_settings(CircuitBreaker::builder(Trip::in_last(1, 10)));
    assert!(breaker.try_acquire().is_err());
    breaker.reset();
    breaker.set_settings(touchy());
    stale.failure("boom");
    assert_eq!(breaker.state(), State::Closed);
}
