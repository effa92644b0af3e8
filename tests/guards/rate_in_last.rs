//! The trip by the share of failures in the last calls.

use persevere::breaker::{State, Trip};

use crate::support::*;

#[test]
fn a_success_can_complete_min_calls() {
    let breaker = breaker(Trip::rate_in_last(50, 5, 10));
    fail(&breaker, 4);
    assert_eq!(breaker.state(), State::Closed);
    succeed(&breaker, 1);
    let rejection = breaker.try_acquire().unwrap_err();
    assert_eq!(rejection.reason(), "it opened after 4 failures; last failure: boom");
}

#[test]
fn every_success_counts_until_the_window_is_full() {
    for (calls, failures) in [(u32::MAX, 10_000), (9000, 4500)] {
        let breaker = breaker(Trip::rate_in_last(50, 1, calls));
        succeed(&breaker, 10_000);
        fail(&breaker, failures - 1);
        assert_eq!(breaker.state(), State::Closed);
        fail(&breaker, 1);
        assert_eq!(breaker.state(), State::Open);
    }
}

#[test]
fn random_results_agree_with_a_list_of_them_all() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..1000 {
        let (percent, calls) = (random.u32(1..=100), random.u32(1..30));
        let (min_calls, failing) = (random.u32(0..=calls), random.u32(0..=percent));
        let trip = Trip::rate_in_last(percent, min_calls, calls);
        let (breaker, mut results) = (breaker(trip), Vec::new());
        for _ in 0..200 {
            let failed = random.u32(0..100) < failing;
            if failed {
                fail(&breaker, 1)
            } else {
                succeed(&breaker, 1)
            }
            results.push(failed);
            let window = results.iter().rev().take(calls as usize);
            let (seen, failures) = (window.len() as u32, window.filter(|it| **it).count() as u32);
            let opens = seen >= min_calls && failures * 100 >= seen * percent;
            assert_eq!(breaker.state() == State::Open, opens, "{trip:?} {results:?}");
            // Seldom, because a snapshot collects the successes that were counted without the lock.
            if opens || random.u8(..10) == 0 {
                assert_eq!(breaker.snapshot().failures(), failures, "{trip:?} {results:?}");
            }
            if opens {
                breaker.reset();
                results.clear();
            }
        }
    }
}

#[test]
fn senseless_settings_are_refused_by_name() {
    for ((percent, min_calls, calls), expected) in [
        ((0, 1, 1), "`percent` must be from 1 to 100"),
        ((101, 1, 1), "`percent` must be from 1 to 100"),
        ((50, 0, 0), "`calls` must be at least 1"),
        ((50, 11, 10), "`min_calls` must not be more than `calls`"),
    ] {
        assert_eq!(panic_message(|| Trip::rate_in_last(percent, min_calls, calls)), expected);
    }
}
