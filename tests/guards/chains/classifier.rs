//! Which errors count against a breaker.

use persevere::ErrorKind;
use persevere::breaker::{Class, State, Trip};
use persevere::prelude::*;
use persevere::schedule::immediate;

use super::*;
use crate::support::*;

fn by_status(status: &u16) -> Class {
    match status {
        404 => Class::Success,
        400 => Class::Ignored,
        _ => Class::Failure,
    }
}

async fn classified(breaker: &CircuitBreaker, status: u16) {
    let service = Service::new([(0, Err(status))]);
    let error =
        defer(|| service.call()).circuit_breaker(breaker).classify(by_status).await.unwrap_err();
    assert_eq!(error.into_failure(), Ok(status), "the caller gets its error, whatever the class");
}

#[tokio::test(start_paused = true)]
async fn without_a_classifier_every_error_is_a_failure_with_its_text_as_the_cause() {
    let (breaker, service) = (breaker(Trip::consecutive(5)), Service::new([DOWN, NOT_FOUND, OK]));
    for (count, cause) in [(1, "503"), (2, "404"), (0, "404")] {
        let _ = defer(|| service.call()).circuit_breaker(&breaker).await;
        assert_eq!((failures(&breaker), breaker.snapshot().last_failure()), (count, Some(cause)));
    }
}

#[tokio::test(start_paused = true)]
async fn a_valid_answer_ends_a_streak_and_an_ignored_error_leaves_it() {
    let breaker = breaker(Trip::consecutive(3));
    for (status, streak) in [(503, 1), (400, 1), (503, 2), (404, 0), (404, 0), (404, 0), (404, 0)] {
        classified(&breaker, status).await;
        assert_eq!((breaker.state(), failures(&breaker)), (State::Closed, streak));
    }
}

#[tokio::test(start_paused = true)]
async fn an_ignored_error_frees_the_probe_and_a_valid_answer_closes_the_circuit() {
    let breaker = half_open(1).await;
    for (status, state) in [(400, State::HalfOpen), (400, State::HalfOpen), (404, State::Closed)] {
        classified(&breaker, status).await;
        assert_eq!(breaker.state(), state);
    }
}

#[tokio::test(start_paused = true)]
async fn counting_and_retrying_are_separate_decisions() {
    let (breaker, service) =
        (breaker(Trip::consecutive(2)), Service::new([NOT_FOUND, NOT_FOUND, NOT_FOUND, DOWN]));
    let result = defer(|| service.call())
        .circuit_breaker(&breaker)
        .classify(by_status)
        .retry_when(|error| error.failed_with(|status| *status == 404), immediate())
        .await;
    assert_eq!((ending(result), failures(&breaker)), ((ErrorKind::Failed, 4, ms(0)), 1));
}

#[tokio::test(start_paused = true)]
async fn a_timeout_is_a_failure_whatever_the_class_of_an_earlier_error() {
    let (breaker, service) = (breaker(Trip::consecutive(5)), Service::new([NOT_FOUND, HANG]));
    let retried =
        defer(|| service.call()).timeout_each(ms(100)).retry_when(|_| true, immediate().retries(1));
    let error = retried.circuit_breaker(&breaker).classify(by_status).await.unwrap_err();
    assert_eq!((error.last_failure(), failures(&breaker)), (Some(&404), 1));
}

#[tokio::test(start_paused = true)]
async fn a_check_above_the_breaker_counts_and_a_fallback_above_it_hides_the_failure() {
    let (breaker, service) = (breaker(Trip::consecutive(5)), Service::new([OK]));
    let unwanted = || defer(|| service.call()).check(|()| Err(500));
    unwanted().circuit_breaker(&breaker).await.unwrap_err();
    assert_eq!(failures(&breaker), 1);
    unwanted()
        .fallback(|_| true, |_| async { Ok::<_, u16>(()) })
        .circuit_breaker(&breaker)
        .await
        .unwrap();
    assert_eq!(failures(&breaker), 0);
}

#[tokio::test(start_paused = true)]
async fn a_probe_that_panics_or_whose_classifier_does_frees_its_slot() {
    let breaker = half_open(1).await;
    let panicking = defer(|| async { Err::<(), u16>("not a status".parse().unwrap()) });
    assert!(tokio::spawn(panicking.circuit_breaker(&breaker)).await.unwrap_err().is_panic());

    let service = Service::new([DOWN]);
    let guarded = defer(move || service.call()).circuit_breaker(&breaker);
    assert!(
        tokio::spawn(guarded.classify(|_| panic!("bad classifier"))).await.unwrap_err().is_panic()
    );

    succeed(&breaker, 1);
}
