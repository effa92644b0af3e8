//! A breaker judges the callee, never the caller.

use persevere::ErrorKind::{AttemptTimeout, Failed, TotalTimeout};
use persevere::Policy;
use persevere::breaker::{Class, State, Trip};
use persevere::prelude::*;
use persevere::schedule::fixed;

use super::*;
use crate::support::*;

fn counting(slow_after: Option<u64>) -> CircuitBreaker {
    let settings = CircuitBreaker::builder(Trip::consecutive(99));
    slow_after.into_iter().fold(settings, |it, limit| it.slow_after(ms(limit))).build()
}

fn valid_answers(&status: &u16) -> Class {
    if status == 404 { Class::Success } else { Class::Failure }
}

#[tokio::test(start_paused = true)]
async fn five_hurried_callers_do_not_shut_a_healthy_service() {
    let (breaker, service) = (breaker(Trip::consecutive(5)), Service::new([(50, Ok(()))]));
    let policy = Policy::new(secs(10)).attempt_timeout(secs(2)).circuit_breaker(&breaker);
    for _ in 0..5 {
        let hurried = policy.run(|| service.call()).timeout_total(ms(5));
        assert_eq!(ending(hurried.await), (TotalTimeout, 1, ms(5)));
    }
    assert_eq!((breaker.state(), failures(&breaker)), (State::Closed, 0));
}

#[tokio::test(start_paused = true)]
async fn a_callers_deadline_counts_from_half_the_own_limit_or_slow_after_or_a_second() {
    let forever = Duration::MAX;
    for (policy, slow_after, enough) in [
        (Policy::new(secs(10)).attempt_timeout(ms(400)), None, 200),
        (Policy::new(ms(600)).attempt_timeout(secs(9)), None, 300),
        (Policy::default(), None, 1000),
        (Policy::default(), Some(70), 70),
        (Policy::default(), Some(5000), 5000),
        (Policy::new(ms(600)), Some(5000), 300),
        (Policy::new(forever).attempt_timeout(secs(8)), None, 1000),
    ] {
        let (breaker, service) = (counting(slow_after), Service::new([HANG]));
        let policy = policy.circuit_breaker(&breaker);
        let call = || policy.run(|| service.call());
        for (limit, counted) in [(ms(enough - 1), 0), (ms(enough), 3)] {
            call().timeout_total(limit).await.unwrap_err();
            call().timeout_total_at(Instant::now() + limit).await.unwrap_err();
            defer(call).timeout_total(limit).propagate_deadline().await.unwrap_err();
            assert_eq!(failures(&breaker), counted, "{policy:?} after {limit:?}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn an_instant_is_the_chains_own_limit_only_if_it_has_no_other() {
    let (breaker, service) = (counting(None), Service::new([HANG]));
    let call = || defer(|| service.call()).circuit_breaker(&breaker);
    call().timeout_total_at(Instant::now() + ms(5)).await.unwrap_err();
    assert_eq!(failures(&breaker), 1);
    call().timeout_total_at(Instant::now() + ms(5)).timeout_total(secs(9)).await.unwrap_err();
    defer(call).timeout_total(ms(5)).propagate_deadline().await.unwrap_err();
    assert_eq!(failures(&breaker), 1);
}

#[tokio::test(start_paused = true)]
async fn a_total_below_a_policy_is_the_callers_even_if_the_policy_has_none() {
    let (breaker, service) = (counting(None), Service::new([HANG]));
    let policy = Policy::new(Duration::MAX).no_retry().circuit_breaker(&breaker);
    policy.run(|| service.call()).timeout_total(ms(999)).await.unwrap_err();
    assert_eq!(failures(&breaker), 0);
    policy.run(|| service.call()).timeout_total(secs(1)).await.unwrap_err();
    assert_eq!(failures(&breaker), 1);
}

#[tokio::test(start_paused = true)]
async fn the_own_total_counts_only_for_an_attempt_that_had_half_the_own_limit() {
    for (second_starts_at, counted) in [(800, 2), (801, 1)] {
        let (breaker, service) = (counting(None), Service::new([DOWN, HANG]));
        let call = defer(|| service.call()).timeout_each(ms(400)).circuit_breaker(&breaker);
        let call = call.retry_when(|_| true, fixed(ms(second_starts_at))).timeout_total(secs(1));
        assert_eq!((ending(call.await), failures(&breaker)), ((TotalTimeout, 2, secs(1)), counted));
    }
}

#[tokio::test(start_paused = true)]
async fn a_hurried_call_that_is_polled_late_still_counts_as_nothing() {
    let (breaker, service) = (counting(None), Service::new([HANG]));
    let policy = Policy::default().circuit_breaker(&breaker);
    let mut call = Box::pin(policy.run(|| service.call()).timeout_total(ms(5)));
    assert!(futures::poll!(&mut call).is_pending());
    sleep(secs(9)).await;
    assert_eq!((ending(call.await), failures(&breaker)), ((TotalTimeout, 1, secs(9)), 0));
}

#[tokio::test(start_paused = true)]
async fn a_hurried_probe_frees_its_slot_and_decides_nothing() {
    let (breaker, service) = (half_open(1).await, Service::new([(50, Ok(()))]));
    let policy = Policy::default().circuit_breaker(&breaker);
    policy.run(|| service.call()).timeout_total(ms(5)).await.unwrap_err();
    assert_eq!(breaker.state(), State::HalfOpen);
    policy.run(|| service.call()).await.unwrap();
    assert_eq!(breaker.state(), State::Closed);
}

#[tokio::test(start_paused = true)]
async fn a_cut_in_the_wait_of_a_retry_above_is_judged_by_the_last_attempt() {
    for (answers, counted) in [
        ([DOWN, NOT_FOUND], 0),
        ([NOT_FOUND, DOWN], 3),
        ([NOT_FOUND, HANG], 3),
        ([HANG, NOT_FOUND], 0),
    ] {
        let breaker = counting(None);
        fail(&breaker, 1);
        let call = |service: Service| {
            defer(move || service.call()).timeout_each(ms(10)).retry_when(|_| true, fixed(ms(100)))
        };
        let below = call(Service::new(answers)).circuit_breaker(&breaker).classify(valid_answers);
        assert_eq!(ending(below.timeout_total(ms(150)).await), (TotalTimeout, 2, ms(150)));
        let above = call(Service::new(answers)).timeout_total(ms(150));
        above.circuit_breaker(&breaker).classify(valid_answers).await.unwrap_err();
        assert_eq!(failures(&breaker), counted, "{answers:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_chain_between_the_caller_and_the_cut_does_not_blame_the_callee_either() {
    let (breaker, service) = (counting(None), Service::new([(50, Ok(()))]));
    let client = || service.call().timeout_total(secs(9));
    let policy = Policy::default().circuit_breaker(&breaker);
    let outer = defer(|| policy.run(client)).timeout_total(ms(5)).propagate_deadline();
    assert_eq!((outer.await.unwrap_err().kind(), failures(&breaker)), (TotalTimeout, 0));

    let by_hand = defer_with(|attempt| service.call().timeout_total_at(attempt.deadline()));
    policy.apply(by_hand.flatten_errors(), |_| false).timeout_total(ms(5)).await.unwrap_err();
    assert_eq!(failures(&breaker), 0);
}

#[tokio::test(start_paused = true)]
async fn a_slow_call_is_a_failure_and_its_caller_gets_the_result() {
    let service = Service::new([(100, Ok(())), (100, Err(404)), (99, Ok(()))]);
    let breaker = counting(Some(100));
    let call = || defer(|| service.call()).circuit_breaker(&breaker).classify(valid_answers);
    assert_eq!((call().await, failures(&breaker)), (Ok(()), 1));
    assert_eq!((ending(call().await), failures(&breaker)), ((Failed, 1, ms(100)), 2));
    assert_eq!((call().await, failures(&breaker)), (Ok(()), 0));
}

#[tokio::test(start_paused = true)]
async fn a_classifier_of_whole_errors_sees_each_timeout_that_would_count() {
    let (breaker, seen) = (counting(None), Mutex::new(Vec::new()));
    let class = |error: &Error<u16>| {
        seen.lock().unwrap().push((error.kind(), error.attempts(), error.elapsed()));
        if error.is_timeout() { Class::Ignored } else { Class::Failure }
    };
    let service = Service::new([DOWN, HANG]);
    let call = defer(|| service.call()).timeout_each(ms(100)).circuit_breaker(&breaker);
    let call = call.classify_by_error(class).retry_when(|_| true, fixed(ms(10)));
    call.timeout_total(ms(200)).await.unwrap_err();

    let policy = Policy::new(ms(300)).circuit_breaker(&breaker);
    let call = || policy.apply(defer(|| service.call()), |_| true).classify_by_error(class);
    call().await.unwrap_err();
    call().timeout_total(ms(5)).await.unwrap_err();

    let expected =
        [(Failed, 1, 0), (AttemptTimeout, 2, 110), (TotalTimeout, 3, 200), (TotalTimeout, 1, 300)];
    assert_eq!(*seen.lock().unwrap(), expected.map(|(kind, count, at)| (kind, count, ms(at))));
    assert_eq!(failures(&breaker), 1);
}

#[tokio::test(start_paused = true)]
async fn a_propagated_deadline_over_hedged_attempts_is_one_failure() {
    let (breaker, service) = (counting(None), Service::new([HANG]));
    let attempt = defer(|| service.call().timeout_total(secs(99))).circuit_breaker(&breaker);
    attempt.hedge(ms(10), 2).timeout_total(secs(1)).propagate_deadline().await.unwrap_err();
    assert_eq!((service.starts().len(), failures(&breaker)), (3, 1));
}

#[tokio::test(start_paused = true)]
async fn an_attempt_whose_inner_chain_gives_up_early_counts_by_the_time_that_it_ran() {
    for (fails_after, counted) in [(999, 0), (1000, 1)] {
        let (breaker, service) = (counting(None), Service::new([(fails_after, Err(503))]));
        let inner = || Policy::default().schedule(fixed(secs(3))).run(|| service.call());
        let call =
            defer(inner).timeout_each(secs(2)).circuit_breaker(&breaker).propagate_deadline();
        assert_eq!((call.await.unwrap_err().kind(), failures(&breaker)), (AttemptTimeout, counted));
    }
}

#[tokio::test(start_paused = true)]
async fn it_is_the_inherited_deadline_of_the_last_poll_that_counts() {
    let (breaker, service) = (counting(None), Service::new([HANG]));
    let policy = Policy::new(secs(2)).circuit_breaker(&breaker);
    let mut call = Box::pin(policy.run(|| service.call()));
    assert!(futures::poll!(&mut call).is_pending());
    call.timeout_total(ms(5)).propagate_deadline().await.unwrap_err();
    assert_eq!(failures(&breaker), 0);

    let mut call = Box::pin(policy.run(|| service.call()));
    let first_poll = async { futures::poll!(&mut call).is_pending() };
    assert_eq!(first_poll.timeout_total(ms(5)).propagate_deadline().await, Ok(true));
    assert_eq!((ending(call.await), failures(&breaker)), ((TotalTimeout, 1, secs(2)), 1));
}
