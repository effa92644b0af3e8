//! A permit's success counts as a failure from `slow_after` on.

use std::time::Duration;

use persevere::breaker::{CircuitBreakers, State};
use tokio::time::advance;

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn a_success_is_slow_from_exactly_the_limit() {
    for (took, state) in [(1999, State::Closed), (2000, State::Open)] {
        let breaker = touchy().slow_after(secs(2)).build();
        advance(secs(9)).await;
        let permit = breaker.try_acquire().unwrap();
        advance(ms(took)).await;
        permit.success();
        assert_eq!(breaker.state(), state, "{took} ms");
    }
}

#[tokio::test(start_paused = true)]
async fn a_slow_probe_of_a_registrys_breaker_opens_it_again_and_says_why() {
    let breaker = CircuitBreakers::<String>::new(touchy().slow_after(secs(2))).get("a");
    fail(&breaker, 1);
    advance(secs(60)).await;
    let probe = breaker.try_acquire().unwrap();
    advance(Duration::from_micros(2_500_017)).await;
    probe.success();
    let rejection = breaker.try_acquire().unwrap_err();
    assert_eq!(
        rejection.reason(),
        "it opened after 2 failures; last failure: slow call: took 2.5s, and `slow_after` is 2s"
    );
}

#[tokio::test(start_paused = true)]
async fn a_slow_permit_keeps_its_own_failure_and_records_nothing_if_dropped() {
    let breaker = touchy().slow_after(secs(1)).build();
    let (dropped, failing) = (breaker.try_acquire().unwrap(), breaker.try_acquire().unwrap());
    advance(secs(5)).await;
    drop(dropped);
    assert_eq!(breaker.state(), State::Closed);
    failing.failure("reset");
    assert_eq!(breaker.snapshot().last_failure(), Some("reset"));
}

#[tokio::test(start_paused = true)]
async fn no_success_is_slow_by_default_or_with_the_longest_limit() {
    for breaker in [touchy().build(), touchy().slow_after(Duration::MAX).build()] {
        let permit = breaker.try_acquire().unwrap();
        advance(secs(365 * 86_400)).await;
        permit.success();
        assert_eq!(breaker.state(), State::Closed);
    }
}

#[test]
fn a_limit_of_zero_is_refused_by_name() {
    assert_eq!(
        panic_message(|| touchy().slow_after(Duration::ZERO)),
        "`slow_after` must be more than zero, or every call is a failure"
    );
}

#[test]
fn debug_shows_the_limit_only_if_it_is_set() {
    assert!(!format!("{:?}", touchy()).contains("slow_after"));
    assert!(format!("{:?}", touchy().slow_after(secs(2))).contains("slow_after: 2s"));
}
