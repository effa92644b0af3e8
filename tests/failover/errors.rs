//! What errors and observers say of the endpoints.

use persevere::testing::Timeline;

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn the_error_names_each_endpoints_reason() {
    let servers = Servers::new(&[UP, BANNING, HUNG, DOWN]);
    servers.open(0);
    let policy = servers.policy(secs(10)).attempt_timeout(secs(1)).retries(2);
    let error = servers.under(&policy).await.unwrap_err();
    assert_eq!(
        error.to_string(),
        "failed after 3 attempts: 503 [a: its circuit is open, after down; b: 429; \
         c: attempt deadline of 1s passed; d: 503]"
    );
    assert_eq!(error.endpoints().nth(1), Some(("b", "429")));
}

#[tokio::test(start_paused = true)]
async fn a_refusal_names_what_is_in_the_way() {
    let full = Bulkhead::builder(1).max_wait(secs(0)).build();
    let _held = full.try_acquire().unwrap();
    let servers =
        Servers::with(&[BANNING, UP], |it| if it.name() == "b" { it.bulkhead(&full) } else { it });
    let policy = servers.policy(secs(10));
    servers.under(&policy).await.unwrap_err();
    let error = servers.under(&policy).await.unwrap_err();
    assert_eq!((error.kind(), error.retry_after()), (ErrorKind::Refused, Some(secs(20))));
    assert_eq!(
        error.to_string(),
        "failover refused the call: no endpoint can take it in time [a: it demanded a wait, with 20s \
         left; b: bulkhead refused the call: every permit is in use]"
    );
}

#[tokio::test(start_paused = true)]
async fn a_total_keeps_the_reasons_whether_it_cuts_an_attempt_or_a_wait() {
    for (standby, reason) in [(HUNG, "total deadline of 500ms passed"), ((0, 502), "502")] {
        let servers = Servers::new(&[DOWN, standby]);
        let call = defer_with(|attempt| servers.send(attempt)).failover(&servers.endpoints);
        let error =
            call.retry_when(retriable, fixed(secs(1))).timeout_total(ms(500)).await.unwrap_err();
        assert_eq!(Vec::from_iter(error.endpoints()), [("a", "503"), ("b", reason)]);
    }
}

#[tokio::test(start_paused = true)]
async fn calls_that_give_up_in_the_budgets_queue_keep_the_reasons() {
    let lax = CircuitBreaker::builder(Trip::consecutive(u32::MAX)).build();
    let servers = Servers::with(&[DOWN, DOWN], |it| it.circuit_breaker(&lax));
    let policy = servers.policy(secs(2));
    let errors = join_all((0..300).map(|_| servers.under(&policy))).await;
    let errors = Vec::from_iter(errors.into_iter().map(Result::unwrap_err));
    assert!(errors.iter().any(|error| error.stop_reason() == Some(StopReason::BudgetSpent)));
    assert!(errors.iter().all(|error| error.endpoints().count() == 2));
}

#[tokio::test(start_paused = true)]
async fn a_policy_explains_its_endpoints() {
    let text = Servers::new(&[UP, UP]).policy(secs(10)).explain().to_string();
    let line =
        "failover: a, b; a retry at an untried endpoint does not wait; an attempt may be cut";
    assert!(text.contains(line), "{text}");
}

#[test]
fn a_name_stays_on_one_line_and_a_value_is_never_shown() {
    let endpoints = Endpoints::new([Endpoint::new("two\nlines", "https://key@example.org")]);
    assert_eq!(endpoints.iter().next().unwrap().name(), "two\\nlines");
    assert!(!format!("{endpoints:?}").contains("key@"));
}

#[tokio::test(start_paused = true)]
async fn the_timeline_shows_where_each_attempt_went() {
    let (servers, timeline) = (Servers::new(&[DOWN, UP]), Timeline::new());
    servers.under(&servers.policy(secs(10)).observe("call", timeline.clone())).await.unwrap();
    let text = timeline.to_string();
    assert!(text.contains("attempt 1 at a") && text.contains("attempt 2 at b"), "{text}");
}

#[cfg(feature = "tower")]
#[test]
#[should_panic = "a `PolicyLayer` has one service, so it cannot fail over"]
fn the_tower_layer_refuses_endpoints() {
    let policy = Policy::default().failover(&Endpoints::new([Endpoint::new("a", ())]));
    let _ = persevere::tower::PolicyLayer::new(policy, |request: &u8| Some(*request));
}

#[tokio::test(start_paused = true)]
async fn errors_are_equal_only_if_each_endpoints_reason_is() {
    let error = async |first| {
        let servers = Servers::new(&[first, DOWN]);
        servers.under(&servers.policy(secs(10)).retries(1)).await.unwrap_err()
    };
    assert_eq!(error(DOWN).await, error(DOWN).await);
    assert_ne!(error(DOWN).await, error((0, 502)).await);
}

#[tokio::test(start_paused = true)]
async fn a_refusal_after_an_attempt_is_the_endpoints_reason() {
    let limiter = RateLimiter::builder(1, secs(60)).max_wait(secs(0)).name("quota").build();
    let servers = Servers::new(&[DOWN]);
    let call = defer_with(|attempt| servers.send(attempt)).rate_limit(&limiter);
    let call = call.retry_when(retriable, immediate()).as_attempt().failover(&servers.endpoints);
    let error = call.await.unwrap_err();
    let reason = error.refusal().unwrap().to_string();
    assert_eq!(Vec::from_iter(error.endpoints()), [("a", &*reason)]);
}

#[tokio::test(start_paused = true)]
async fn a_propagated_deadline_keeps_the_reasons() {
    let servers = Servers::new(&[DOWN, HUNG]);
    let call = defer(|| servers.call()).timeout_total(ms(500)).propagate_deadline();
    let error = call.await.unwrap_err();
    let names = error.last_failure().unwrap().endpoints().map(|(name, _)| name);
    assert_eq!(Vec::from_iter(names), ["a", "b"]);
}

#[tokio::test(start_paused = true)]
async fn a_guard_above_that_refuses_after_a_wait_ends_the_call() {
    let (servers, full) = (Servers::new(&[UP, UP]), Bulkhead::builder(1).max_wait(ms(100)).build());
    let _held = full.try_acquire().unwrap();
    let call = defer_with(|attempt| servers.send(attempt)).bulkhead(&full);
    let error = call.failover(&servers.endpoints).timeout_total(secs(1)).await.unwrap_err();
    assert_eq!((error.kind(), error.elapsed()), (ErrorKind::Refused, ms(100)));
}
