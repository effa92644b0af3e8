//! Which early endings count against a breaker.

use std::pin::pin;

use futures::{StreamExt, poll};
use persevere::ErrorKind::{AttemptTimeout, Cancelled, TotalTimeout};
use persevere::breaker::{State, Trip};
use persevere::prelude::*;
use persevere::schedule::fixed;

use super::*;
use crate::support::*;

#[tokio::test(start_paused = true)]
async fn a_deadline_is_one_failure_on_either_side_of_the_breaker() {
    let (breaker, service) = (breaker(Trip::consecutive(9)), Service::new([HANG]));
    let hang = || defer(|| service.call());
    let counted = |result, kind, count| {
        assert_eq!((ending(result), failures(&breaker)), ((kind, 1, ms(100)), count));
        let snapshot = breaker.snapshot();
        assert!(snapshot.last_failure().unwrap().contains("100ms"), "{snapshot:?}");
    };
    counted(hang().timeout_each(ms(100)).circuit_breaker(&breaker).await, AttemptTimeout, 1);
    counted(hang().circuit_breaker(&breaker).timeout_each(ms(100)).await, AttemptTimeout, 2);
    counted(hang().timeout_total(ms(100)).circuit_breaker(&breaker).await, TotalTimeout, 3);
    counted(hang().circuit_breaker(&breaker).timeout_total(ms(100)).await, TotalTimeout, 4);
    counted(
        hang().timeout_each(ms(100)).circuit_breaker(&breaker).timeout_total(ms(100)).await,
        TotalTimeout,
        5,
    );
}

#[tokio::test(start_paused = true)]
async fn an_answer_that_ties_with_the_deadline_is_a_success() {
    let (breaker, service) = (half_open(1).await, Service::new([(100, Ok(()))]));
    defer(|| service.call()).circuit_breaker(&breaker).timeout_total(ms(100)).await.unwrap();
    assert_eq!(breaker.state(), State::Closed);
}

#[tokio::test(start_paused = true)]
async fn a_deadline_that_lets_nothing_start_is_no_failure_and_keeps_no_probe() {
    let (breaker, service) = (half_open(1).await, Service::new([OK]));
    let call = || defer(|| service.call());
    let endings = [
        ending(call().timeout_each(ms(0)).circuit_breaker(&breaker).await),
        ending(call().circuit_breaker(&breaker).timeout_each(ms(0)).await),
        ending(call().timeout_total(ms(0)).circuit_breaker(&breaker).await),
        ending(call().circuit_breaker(&breaker).timeout_total(ms(0)).await),
    ];
    assert_eq!(
        endings,
        [AttemptTimeout, AttemptTimeout, TotalTimeout, TotalTimeout].map(|kind| (kind, 0, ms(0)))
    );
    assert_eq!(breaker.state(), State::HalfOpen);
    succeed(&breaker, 1);
}

#[tokio::test(start_paused = true)]
async fn a_fallback_for_a_call_that_never_started_is_no_success() {
    let (breaker, service) = (half_open(1).await, Service::new([OK]));
    let unstarted = defer(|| service.call()).timeout_each(ms(0));
    unstarted.fallback(|_| true, |_| async { Ok(()) }).circuit_breaker(&breaker).await.unwrap();
    assert_eq!((breaker.state(), service.starts()), (State::HalfOpen, vec![]));
}

#[tokio::test(start_paused = true)]
async fn a_deadline_that_cuts_a_wait_adds_no_failure() {
    let (breaker, service) = (breaker(Trip::consecutive(9)), Service::new([DOWN]));
    let retried =
        defer(|| service.call()).circuit_breaker(&breaker).retry_when(|_| true, fixed(ms(100)));
    assert_eq!(ending(retried.timeout_total(ms(250)).await), (TotalTimeout, 3, ms(250)));
    assert_eq!(failures(&breaker), 3);
}

#[tokio::test(start_paused = true)]
async fn a_breaker_below_a_retry_counts_whole_calls() {
    let (breaker, service) = (breaker(Trip::consecutive(9)), Service::new([DOWN]));
    let retried = || defer(|| service.call()).retry_when(|_| true, fixed(ms(100)).retries(3));
    retried().circuit_breaker(&breaker).await.unwrap_err();
    retried().circuit_breaker(&breaker).timeout_total(ms(250)).await.unwrap_err();
    assert_eq!((service.starts().len(), failures(&breaker)), (7, 2));
}

#[tokio::test(start_paused = true)]
async fn a_cancellation_on_either_side_is_no_failure_and_frees_the_probe() {
    let (breaker, service) = (half_open(1).await, Service::new([HANG]));
    let hang = || defer(|| service.call());

    // Kept alive, so that it is the cancellation that frees the slot and not the drop.
    let mut below = pin!(hang().circuit_breaker(&breaker).cancel_on(sleep(ms(50))));
    assert_eq!(ending(below.as_mut().await), (Cancelled, 1, ms(50)));
    let mut above = pin!(hang().cancel_on(sleep(ms(50))).circuit_breaker(&breaker));
    assert_eq!(ending(above.as_mut().await), (Cancelled, 1, ms(50)));

    assert_eq!(breaker.state(), State::HalfOpen);
    succeed(&breaker, 1);
}

#[tokio::test(start_paused = true)]
async fn a_chain_holds_the_probe_from_its_first_poll_until_it_is_dropped() {
    let (breaker, service) = (half_open(1).await, Service::new([HANG]));
    let mut chain = Box::pin(defer(|| service.call()).circuit_breaker(&breaker));
    assert!(breaker.try_acquire().is_ok());
    assert!(poll!(&mut chain).is_pending());
    assert!(breaker.try_acquire().is_err());
    drop(chain);
    succeed(&breaker, 1);
}

#[tokio::test(start_paused = true)]
async fn a_total_that_ends_a_repeat_is_no_failure_but_one_that_ends_a_round_is() {
    let (breaker, service) = (breaker(Trip::consecutive(9)), Service::new([(40, Ok(()))]));
    let guarded = || defer(|| service.call()).circuit_breaker(&breaker);

    let mut items: Vec<_> = guarded().repeat(fixed(ms(10))).timeout_total(ms(120)).collect().await;
    assert_eq!((ending(items.pop().unwrap()), items.len()), ((TotalTimeout, 3, ms(120)), 2));
    assert_eq!(failures(&breaker), 0);

    let mut items: Vec<_> = guarded().timeout_total(ms(30)).repeat(fixed(ms(10))).collect().await;
    assert_eq!(ending(items.pop().unwrap()), (TotalTimeout, 1, ms(30)));
    assert_eq!(failures(&breaker), 1);
}

#[tokio::test(start_paused = true)]
async fn a_plain_future_and_a_flattened_chain_count_like_a_deferred_call() {
    let (breaker, service) = (breaker(Trip::consecutive(2)), Service::new([HANG]));
    let limited = || service.call().timeout_each(ms(100));
    assert_eq!(ending(limited().circuit_breaker(&breaker).await), (AttemptTimeout, 1, ms(100)));
    let flattened = defer(limited).flatten_errors().circuit_breaker(&breaker);
    assert_eq!(ending(flattened.await), (AttemptTimeout, 1, ms(100)));
    assert_eq!(breaker.state(), State::Open);
}

#[tokio::test(start_paused = true)]
async fn a_total_during_the_wait_after_an_early_give_up_counts_only_if_that_took_half_the_limit() {
    for (fails_at, count) in [(49, 0), (50, 1)] {
        let (breaker, service) =
            (breaker(Trip::consecutive(9)), Service::new([(fails_at, Err(503))]));
        let inner =
            || defer(|| service.call()).retry_when(|_| true, fixed(ms(500))).give_up_early();
        let retry = defer(inner).timeout_each(ms(100)).retry_when(|_| true, fixed(ms(5000)));
        let chain = retry.circuit_breaker(&breaker).timeout_total(ms(1000)).propagate_deadline();
        assert_eq!((chain.await.unwrap_err().kind(), failures(&breaker)), (TotalTimeout, count));
    }
}
