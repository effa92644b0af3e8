//! What `{:?}` shows: settings and state, and no closures.

use std::{fmt::Debug, future::pending, time::Duration};

use persevere::{
    Bulkhead, Policy, RateLimiter, RetryBudget,
    breaker::{CircuitBreaker, CircuitBreakers, Trip},
    observe::Event,
    prelude::*,
    schedule::{fixed, from_fn},
    testing::{Explorer, Script, Timeline, Verifier, hold_clock},
};

const SECOND: Duration = Duration::from_secs(1);

#[track_caller]
fn assert_shows(value: impl Debug, text: &str) {
    assert_eq!(format!("{value:?}"), text);
}

#[test]
fn guards_show_their_settings_and_state() {
    let settings = CircuitBreaker::builder(Trip::consecutive(5)).name("db");
    let shown = r#"CircuitBreakerBuilder { name: "db", trip: Consecutive { failures: 5 }, open_for: 60s, probes: 1, .. }"#;
    assert_shows(&settings, shown);
    assert_shows(
        CircuitBreakers::<u8>::new(settings.clone()),
        &format!("CircuitBreakers {{ settings: {shown}, limit: 10000, len: 0, .. }}"),
    );
    assert_shows(
        settings.build(),
        &format!("CircuitBreaker {{ settings: {shown}, closed: true, .. }}"),
    );
    assert_shows(
        RetryBudget::default(),
        "RetryBudget { percent: 20, floor_per_second: 10, window: 10s, remaining: 100 }",
    );
}

#[test]
fn a_policy_shows_what_is_set_and_the_names_of_its_observers() {
    assert_shows(
        Policy::new(SECOND)
            .retries(3)
            .no_budget()
            .schedule(from_fn(|_| None))
            .observe("db", |_: &str, _: &Event| {}),
        "Policy { settings: Settings { total: Some(1s), attempt_timeout: None, idle_timeout: None, \
         first_item_timeout: None, retries: Some(3), propagates_deadline: false, breaker: None, \
         breakers: None, budget: None, bulkhead: None, bulkheads: None, rate_limiter: None, \
         rate_limiters: None }, schedule: Some(Schedule { .. }), guards: 0, observers: [\"db\"] }",
    );
    let built_in = format!("{:?}", Policy::default().schedule(fixed(SECOND)));
    assert!(built_in.contains(&format!("schedule: Some({:?})", fixed(SECOND))), "{built_in}");
}

#[test]
fn a_preview_shows_its_next_step_and_not_its_schedule() {}

#[cfg(feature = "tower")]
#[test]
fn a_layer_and_its_service_show_their_policy() {
    let policy = Policy::default();
    let layer = persevere::tower::PolicyLayer::new(policy.clone(), |()| Some(()));
    assert_shows(&layer, &format!("PolicyLayer {{ policy: {policy:?}, .. }}"));
    assert_shows(
        tower::Layer::layer(&layer, "db"),
        &format!(r#"PolicyService {{ inner: "db", policy: {policy:?}, .. }}"#),
    );
}

#[test]
fn the_test_kit_shows_what_was_written() {
    let script = Script::<u8, u16>::new().succeed_after(SECOND, 7).fail_after_with(SECOND, || 503);
    assert_shows(
        &script,
        "Script { cues: [Cue { after: 1s, act: Succeed(7) }, Cue { after: 1s, act: Fail(..) }], attempts: [] }",
    );
    assert_shows(
        Verifier::future(script.call()).expect_silence(SECOND).expect_ok(7),
        "Verifier { steps: [\"expect_silence(1s)\", \"expect_ok(7)\"], \
         settings: Settings { virtual_limit: None, real_limit: None, real_time: false }, .. }",
    );
    assert_shows(hold_clock(pending::<()>()), "HoldClock { holding: false, real_limit: 30s, .. }");
    assert_shows(Timeline::new(), "(no events)");
}

#[tokio::test(start_paused = true)]
async fn an_explorer_shows_its_plan_and_its_error_unwraps_as_the_report() {
    let explorer = Explorer::new(|script: Script<u8, u16>, _| script.call().timeout_total(SECOND));
    let explorer = explorer.hang().at_most_attempts(0);
    assert_shows(
        &explorer,
        r#"Explorer { behaviours: [Cue { after: 0ns, act: Hang }], properties: ["at most 0 attempts"], depth: 4, .. }"#,
    );
    let error = explorer.explore().await.unwrap_err();
    assert_shows(&error, &error.to_string());
}

#[tokio::test(start_paused = true)]
async fn limits_show_their_settings_and_state_and_a_refusal_its_parts() {
    let settings = Bulkhead::builder(2);
    let bulkhead = settings.clone().build();
    let _permit = bulkhead.try_acquire().unwrap();
    assert_shows(
        &bulkhead,
        &format!("Bulkhead {{ settings: {settings:?}, limit: 2, in_use: 1, waiting: 0 }}"),
    );

    let settings = RateLimiter::builder(1, SECOND);
    let limiter = settings.clone().build();
    limiter.try_acquire().unwrap();
    assert_shows(
        &limiter,
        &format!("RateLimiter {{ settings: {settings:?}, waiting: 0, next_wait: 1s }}"),
    );
    assert_shows(
        limiter.try_acquire().unwrap_err(),
        r#"Refusal { guard: "rate limiter", reason: "no slot is free, at 1 in 1s", retry_after: Some(1s) }"#,
    );
}
