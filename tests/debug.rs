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
    assert_shows(settings.build(), &["orders", "5", "closed"]);
    assert_shows(RetryBudget::default(), &["20", "remaining"]);

    let bulkhead = Bulkhead::new(27);
    let _permit = bulkhead.try_acquire().unwrap();
    assert_shows(&bulkhead, &["27", "in_use: 1"]);

    let limiter = RateLimiter::new(1, 7 * SECOND);
    limiter.try_acquire().unwrap();
    assert_shows(&limiter, &["next_wait: 7s"]);
    assert_shows(limiter.try_acquire().unwrap_err(), &["rate limiter", "7s"]);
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
    assert_shows(Verifier::future(script.call()).expect_ok(42), &["expect_ok(42)"]);
}

#[tokio::test(start_paused = true)]
async fn a_counterexample_unwraps_as_its_report() {
    let explorer = Explorer::new(|script: Script<u8, u16>, _| script.call().timeout_total(SECOND));
    let error = explorer.hang().at_most_attempts(0).explore().await.unwrap_err();
    assert_eq!(format!("{error:?}"), error.to_string());
}
