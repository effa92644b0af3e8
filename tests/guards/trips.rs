//! When a closed circuit opens.

use std::time::Duration;

use persevere::breaker::{CircuitBreaker, State, Trip};
use tokio::time::advance;

use crate::support::*;

fn every_trip_at_three_failures(period: Duration) -> [Trip; 4] {
    [
        Trip::consecutive(3),
        Trip::in_last(3, 5),
        Trip::in_period(3, period),
        Trip::rate(50, 3, period),
    ]
}

/// Asserts that exactly `failures` more failures open the circuit.
#[track_caller]
fn opens_on_failure(breaker: &CircuitBreaker, failures: u32) {
    fail(breaker, failures - 1);
    assert_eq!(breaker.state(), State::Closed, "{breaker:?}");
    fail(breaker, 1);
    assert_eq!(breaker.state(), State::Open, "{breaker:?}");
}

#[test]
fn a_success_ends_a_streak() {
    let breaker = breaker(Trip::consecutive(3));
    fail(&breaker, 2);
    assert_eq!(breaker.snapshot().failures(), 2);
    succeed(&breaker, 1);
    assert_eq!(breaker.snapshot().failures(), 0);
    opens_on_failure(&breaker, 3);
}

#[test]
fn a_streak_follows_the_order_of_results_and_not_of_permits() {
    let breaker = breaker(Trip::consecutive(2));
    let slow = breaker.try_acquire().unwrap();
    fail(&breaker, 1);
    slow.success();
    opens_on_failure(&breaker, 2);
}

#[test]
fn fifty_of_the_last_hundred_opens_on_the_fiftieth_after_any_number_of_successes() {
    let breaker = breaker(Trip::in_last(50, 100));
    succeed(&breaker, 10_000);
    opens_on_failure(&breaker, 50);
}

#[test]
fn a_failure_counts_for_exactly_the_last_calls() {
    for (successes_between, state) in [(8, State::Open), (9, State::Closed), (500, State::Closed)] {
        let breaker = breaker(Trip::in_last(2, 10));
        fail(&breaker, 1);
        succeed(&breaker, successes_between);
        fail(&breaker, 1);
        assert_eq!(breaker.state(), state, "{successes_between} successes between");
    }
}

#[test]
fn the_largest_counts_take_no_memory_up_front() {
    let trips = [Trip::in_last(u32::MAX, u32::MAX), Trip::in_period(u32::MAX, Duration::MAX)];
    // At a bit a call, these would need five terabytes.
    for breaker in trips.repeat(5_000).into_iter().map(breaker).collect::<Vec<_>>() {
        fail(&breaker, 2);
        assert_eq!(breaker.snapshot().failures(), 2);
    }
}

#[tokio::test(start_paused = true)]
async fn failures_in_a_period_count_by_their_distance_even_after_an_idle_gap() {
    for (apart, state) in
        [(100, State::Open), (999, State::Open), (1000, State::Closed), (1800, State::Closed)]
    {
        let breaker = breaker(Trip::in_period(2, secs(1)));
        fail(&breaker, 1);
        advance(secs(86_400) + ms(950)).await;
        fail(&breaker, 1);
        succeed(&breaker, 100);
        advance(ms(apart)).await;
        fail(&breaker, 1);
        assert_eq!(breaker.state(), state, "{apart} ms apart");
    }
}

#[tokio::test(start_paused = true)]
async fn a_rate_waits_for_min_calls_and_a_success_can_complete_them() {
    let breaker = breaker(Trip::rate(50, 10, secs(10)));
    fail(&breaker, 9);
    assert_eq!(breaker.state(), State::Closed);
    succeed(&breaker, 1);
    let rejection = breaker.try_acquire().unwrap_err();
    assert_eq!(rejection.reason(), "it opened after 9 failures; last failure: boom");
}

#[tokio::test(start_paused = true)]
async fn a_rate_counts_every_call_and_is_not_rounded() {
    let breaker = breaker(Trip::rate(50, 1, secs(10)));
    succeed(&breaker, 10_000);
    opens_on_failure(&breaker, 10_000);
}

#[tokio::test(start_paused = true)]
async fn a_rate_counts_each_success_at_its_own_time() {
    let breaker = breaker(Trip::rate(50, 4, secs(10)));
    succeed(&breaker, 10_000);
    advance(secs(3600)).await;
    succeed(&breaker, 7);
    advance(secs(9)).await;
    opens_on_failure(&breaker, 7);
}

#[tokio::test(start_paused = true)]
async fn a_rate_remembers_for_at_least_95_percent_of_the_period_and_never_longer_than_it() {
    for offset in [0, 1, 250, 499, 500, 7777] {
        let breaker = breaker(Trip::rate(100, 5, secs(10)));
        succeed(&breaker, 1);
        advance(ms(offset)).await;
        fail(&breaker, 1);
        advance(ms(9500)).await;
        assert_eq!(breaker.snapshot().failures(), 1, "offset {offset}");
        advance(ms(500)).await;
        assert_eq!(breaker.snapshot().failures(), 0, "offset {offset}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_success_opens_a_rate_once_the_successes_that_held_it_down_have_expired() {
    let breaker = breaker(Trip::rate(50, 2, secs(10)));
    succeed(&breaker, 10);
    advance(secs(5)).await;
    fail(&breaker, 3);
    advance(secs(5)).await;
    succeed(&breaker, 1);
    assert_eq!(breaker.state(), State::Open);
}

#[tokio::test(start_paused = true)]
async fn recovery_and_reset_leave_an_empty_window() {
    for trip in every_trip_at_three_failures(secs(3600)) {
        let breaker = breaker(trip);
        opens_on_failure(&breaker, 3);
        advance(secs(60)).await;
        succeed(&breaker, 1);
        opens_on_failure(&breaker, 3);
        breaker.reset();
        fail(&breaker, 2);
        breaker.reset();
        assert_eq!(breaker.snapshot().last_failure(), None);
        opens_on_failure(&breaker, 3);
    }
}

#[tokio::test(start_paused = true)]
async fn an_endless_period_never_forgets() {
    for trip in every_trip_at_three_failures(Duration::MAX) {
        let breaker = breaker(trip);
        fail(&breaker, 1);
        advance(secs(100 * 365 * 86_400)).await;
        opens_on_failure(&breaker, 2);
    }
}

#[tokio::test(start_paused = true)]
async fn a_zero_period_holds_only_the_present_instant() {
    for trip in [Trip::in_period(3, Duration::ZERO), Trip::rate(50, 3, Duration::ZERO)] {
        let breaker = breaker(trip);
        fail(&breaker, 2);
        advance(ms(1)).await;
        opens_on_failure(&breaker, 3);
    }
}

#[test]
fn no_trip_needs_a_runtime() {
    for trip in every_trip_at_three_failures(secs(3600)) {
        let breaker = CircuitBreaker::builder(trip).open_for(secs(3600)).build();
        opens_on_failure(&breaker, 3);
    }
}

#[test]
fn senseless_settings_are_refused_by_name() {
    let refusals = [
        (panic_message(|| Trip::consecutive(0)), "`failures` must be at least 1"),
        (panic_message(|| Trip::in_last(0, 5)), "`failures` must be at least 1"),
        (panic_message(|| Trip::in_period(0, secs(1))), "`failures` must be at least 1"),
        (panic_message(|| Trip::in_last(6, 5)), "`failures` must not be more than `calls`"),
        (panic_message(|| Trip::rate(0, 5, secs(1))), "`percent` must be from 1 to 100"),
        (panic_message(|| Trip::rate(101, 5, secs(1))), "`percent` must be from 1 to 100"),
        (panic_message(|| touchy().probes(0)), "`probes` must be at least 1"),
    ];
    for (message, expected) in refusals {
        assert_eq!(message, expected);
    }
}

#[test]
fn the_limits_of_each_setting_are_accepted_as_constants() {
    const TRIPS: [Trip; 3] =
        [Trip::in_last(1, 1), Trip::rate(1, 0, secs(60)), Trip::rate(100, 1, secs(60))];
    for trip in TRIPS {
        opens_on_failure(&breaker(trip), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_success_at_the_very_start_of_a_bucket_lasts_a_whole_period() {
    for (at, state) in [(999, State::Closed), (1000, State::Open)] {
        let breaker = breaker(Trip::rate(50, 2, secs(20)));
        succeed(&breaker, 1);
        advance(ms(at)).await;
        succeed(&breaker, 1);
        advance(ms(20_999 - at)).await;
        fail(&breaker, 1);
        assert_eq!(breaker.state(), state, "a success at {at} ms");
    }
}
