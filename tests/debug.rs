//! `{:?}` shows settings and state. Its exact text is not promised.

use std::{fmt::Debug, time::Duration};

use persevere::{
    Bulkhead, Policy, RateLimiter, RetryBudget,
    breaker::{CircuitBreaker, CircuitBreakers, Trip},
    observe::Event,
    prelude::*,
    schedule::fixed,
    testing::{Explorer, Script, Verifier},
};

const SECOND: Duration = Duration::from_secs(1);

#[track_caller]
fn assert_shows(value: impl Debug, parts: &[&str]) {
    let text = format!("{value:?}");
    for part in parts {
        assert!(text.contains(part), "no `{part}` in {text}");
    }
}

#[tokio::test(start_paused = true)]
async fn guards_show_their_settings_and_state() {
    let settings = CircuitBreaker::builder(Trip::consecutive(5)).name("orders");
    assert_shows(CircuitBreakers::<u8>::new(settings.clone()), &["orders", "10000"]);
    let breaker = settings.build();
    assert_shows(&breaker, &["orders", "5"]);
    let closed = format!("{breaker:?}");
    (0..5).for_each(|_| breaker.try_acquire().unwrap().failure("down"));
    assert_ne!(format!("{breaker:?}"), closed);

    let budget = RetryBudget::default();
    assert_shows(&budget, &["20", &budget.remaining().to_string()]);

    let (bulkhead, limiter) = (Bulkhead::new(27), RateLimiter::new(1, 7 * SECOND));
    let _permits = [(); 13].map(|()| bulkhead.try_acquire().unwrap());
    assert_shows(&bulkhead, &["27", "13"]);

    limiter.try_acquire().unwrap();
    tokio::time::advance(3 * SECOND).await;
    assert_shows(&limiter, &["7s", "4s"]);
    assert_shows(limiter.try_acquire().unwrap_err(), &["4s"]);
}

#[test]
fn a_policy_shows_its_settings_and_the_names_of_its_observers() {
    let policy = Policy::new(9 * SECOND).schedule(fixed(SECOND));
    let policy = policy.observe("orders", |_: &str, _: &Event| {});
    assert_shows(&policy, &["9s", &format!("{:?}", fixed(SECOND)), "orders"]);

    #[cfg(feature = "tower")]
    {
        let layer = persevere::tower::PolicyLayer::new(policy, |()| Some(()));
        assert_shows(tower::Layer::layer(&layer, "service"), &["service", "9s"]);
    }
}

#[test]
fn the_test_kit_shows_what_was_written() {
    let script = Script::<u8, u16>::new().succeed_after(SECOND, 42);
    assert_shows(&script, &["1s", "42"]);
    assert_shows(Verifier::future(script.call()).expect_ok(43), &["43"]);
}

#[tokio::test(start_paused = true)]
async fn a_counterexample_unwraps_as_its_report() {
    let explorer = Explorer::new(|script: Script<u8, u16>, _| script.call().timeout_total(SECOND));
    let error = explorer.hang().at_most_attempts(0).explore().await.unwrap_err();
    assert_eq!(format!("{error:?}"), error.to_string());
}
