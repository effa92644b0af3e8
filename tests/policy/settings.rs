//! The settings that follow `run` or `apply`, and a policy's own guards.

use std::cell::RefCell;

use futures::FutureExt;
use persevere::breaker::{CircuitBreaker, CircuitBreakers, State, Trip};
use persevere::schedule::fixed;
use persevere::{Bulkhead, ErrorKind, Policy};
use tokio::time::sleep;

use crate::support::*;

fn hosts() -> CircuitBreakers<String> {
    CircuitBreakers::new(CircuitBreaker::builder(Trip::consecutive(1)))
}

fn states(hosts: &CircuitBreakers<String>) -> Vec<(String, State)> {
    let mut all = Vec::from_iter(hosts.list().into_iter().map(|(key, it)| (key, it.state())));
    all.sort_by(|a, b| a.0.cmp(&b.0));
    all
}

#[tokio::test(start_paused = true)]
async fn a_key_has_its_own_breaker_and_calls_without_one_share_another() {
    let (hosts, own, script) = (hosts(), breaker(1, secs(60)), down());
    let policy = Policy::default().circuit_breakers(&hosts);
    let error = policy.run(|| script.call()).key("a").await.unwrap_err();
    assert_eq!(
        (error.kind(), error.attempts(), error.elapsed()),
        (ErrorKind::CircuitOpen, 1, ZERO)
    );

    policy.clone().circuit_breaker(&own).run(|| script.call()).await.unwrap_err();
    assert_eq!((own.state(), hosts.list().len()), (State::Open, 1));
    policy.run(|| script.call()).await.unwrap_err();
    assert_eq!(states(&hosts), [("".into(), State::Open), ("a".into(), State::Open)]);
}

#[tokio::test(start_paused = true)]
async fn a_hook_can_choose_the_breaker_of_each_attempt() {
    let (hosts, script) = (hosts(), down().succeed_after(ZERO, "ok"));
    let call = Policy::default().circuit_breakers(&hosts).run(move || script.call()).key("unused");
    let call = call.before_attempt(async |attempt| Ok(format!("host {}", attempt.number())));
    assert_eq!(tokio::spawn(call).await.unwrap(), Ok("ok"));
    assert_eq!(states(&hosts), [("host 1".into(), State::Open), ("host 2".into(), State::Closed)]);
}

#[tokio::test(start_paused = true)]
async fn a_hook_takes_time_from_the_total_and_holds_no_permit() {
    let (bulkhead, seen, script) = (Bulkhead::new(1), RefCell::new(Vec::new()), down());
    let policy = Policy::new(secs(10)).attempt_timeout(secs(2)).schedule(fixed(secs(1)));
    let call = policy.bulkhead(&bulkhead).run(|| script.call()).before_attempt(async |attempt| {
        seen.borrow_mut().push((attempt.number(), bulkhead.in_use()));
        sleep(secs(3)).await;
        Ok(())
    });
    let error = call.await.unwrap_err();
    assert_eq!((error.kind(), error.elapsed()), (ErrorKind::TotalTimeout, secs(10)));
    assert_eq!(script.starts(), [ZERO, secs(4)]);
    assert_eq!(seen.take(), [(1, 0), (2, 0), (3, 0)]);
}

#[tokio::test(start_paused = true)]
async fn the_error_of_a_hook_is_retried_and_counts_against_no_breaker() {
    let breaker = breaker(1, secs(60));
    let mut answers = [Err(401), Ok(())].into_iter();
    let call = Policy::default().circuit_breaker(&breaker).run(|| async { Ok::<_, u16>("ok") });
    let call = call.before_attempt(|_| std::future::ready(answers.next().unwrap()));
    assert_eq!((call.await, answers.len()), (Ok("ok"), 0));
}

#[tokio::test(start_paused = true)]
async fn a_guard_is_asked_for_each_attempt_and_gets_every_permit_back() {
    let log = Log::default();
    let policy = Policy::default().guard(Gate::new("gate", 3, &log));
    let script = down();
    assert_eq!(policy.run(|| script.call()).await.unwrap_err().kind(), ErrorKind::Refused);
    assert_eq!(policy.run(std::future::pending::<()>).now_or_never(), None);
    assert_eq!(
        log.take(),
        [
            "gate 1: failed after 1 attempt: 503",
            "gate 2: failed after 2 attempts: 503",
            "gate 4: dropped"
        ]
    );
}

#[cfg(feature = "serde")]
#[tokio::test(start_paused = true)]
async fn guards_from_a_file_can_be_watched() {
    let line = "total=forever retries=2 bulkhead=3 rate_limit=5/s breakers.failures=1";
    let (policy, script): (Policy, _) = (line.parse().unwrap(), down());
    policy.run(|| script.call()).key("a").await.unwrap_err();

    let settings = policy.settings();
    assert_eq!((settings.total, settings.retries), (None, Some(2)));
    assert_eq!(settings.bulkhead.as_ref().map(Bulkhead::limit), Some(3));
    assert!(settings.rate_limit.len() == 1 && settings.breaker.is_none());
    assert_eq!(states(&settings.breakers.unwrap()), [("a".into(), State::Open)]);
    let again: Policy = persevere::config::to_line(&policy).unwrap().parse().unwrap();
    assert_eq!(again.explain(), policy.explain());
    assert!(policy.explain().to_string().contains("\nbreakers by key: opens for "));
}

#[cfg(feature = "tower")]
#[tokio::test(start_paused = true)]
async fn a_tower_layer_takes_the_key_from_each_request() {
    use tower::{Layer, ServiceExt, service_fn};

    let hosts = hosts();
    let policy = Policy::default().circuit_breakers(&hosts);
    let service = persevere::tower::PolicyLayer::new(policy, |_: &u16| None)
        .key(|status: &u16| status.to_string())
        .layer(service_fn(
            |status| async move { if status == 200 { Ok(()) } else { Err(status) } },
        ));
    service.clone().oneshot(503).await.unwrap_err();
    service.oneshot(200).await.unwrap();
    assert_eq!(states(&hosts), [("200".into(), State::Closed), ("503".into(), State::Open)]);
}

#[test]
fn the_settings_show_no_number_for_retries_that_have_no_limit() {
    let retries = |policy: Policy| policy.settings().retries;
    assert_eq!([Policy::default(), Policy::default().retries(3)].map(retries), [None, Some(3)]);
}
