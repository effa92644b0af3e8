//! What a chain does when its breaker refuses.

use futures::{future::join_all, poll};
use persevere::ErrorKind::{CircuitOpen, Failed, TotalTimeout};
use persevere::breaker::{State, Trip};
use persevere::prelude::*;
use persevere::schedule::{fixed, immediate};
use persevere::{Bulkhead, StopReason};
use tokio::time::advance;

use super::*;
use crate::support::*;

fn open_for(period: Duration) -> CircuitBreaker {
    let breaker = touchy().name("db").open_for(period).build();
    fail(&breaker, 1);
    breaker
}

#[tokio::test(start_paused = true)]
async fn a_rejection_starts_nothing_and_reads_like_the_breakers_own() {
    let (breaker, service) = (open_for(secs(60)), Service::new([OK]));
    advance(secs(18)).await;
    let error = defer(|| service.call()).circuit_breaker(&breaker).await.unwrap_err();
    assert_eq!(
        (error.kind(), error.attempts(), error.retry_after()),
        (CircuitOpen, 0, Some(secs(42)))
    );
    assert!(error.is_rejected() && !error.is_timeout() && service.starts().is_empty());
    assert_eq!(error.to_string(), breaker.try_acquire().unwrap_err().to_string());
}

#[tokio::test(start_paused = true)]
async fn one_of_a_hundred_spawned_calls_probes_and_the_rest_are_rejected() {
    let (breaker, service) = (half_open(1).await, Service::new([(5000, Ok(()))]));
    let tasks = vec![service.clone(); 100].into_iter();
    let tasks =
        tasks.map(|service| tokio::spawn(defer(move || service.call()).circuit_breaker(&breaker)));
    let errors: Vec<_> = join_all(tasks)
        .await
        .into_iter()
        .filter_map(|task| Some(task.unwrap().err()?.kind()))
        .collect();
    assert_eq!(
        (errors, service.starts(), breaker.state()),
        (vec![CircuitOpen; 99], vec![0], State::Closed)
    );
}

#[tokio::test(start_paused = true)]
async fn a_rejection_that_is_not_retried_keeps_the_calls_last_failure() {
    let (breaker, service) = (breaker(Trip::consecutive(2)), Service::new([DOWN]));
    let guarded = defer(|| service.call()).circuit_breaker(&breaker);
    let error = guarded.retry_when(|error| !error.is_rejected(), fixed(ms(100))).await.unwrap_err();
    assert_eq!(
        (error.kind(), error.attempts(), error.last_failure()),
        (CircuitOpen, 2, Some(&503))
    );
    assert_eq!(
        (error.retry_after(), error.stop_reason()),
        (Some(ms(59_900)), Some(StopReason::NotRetryable))
    );
}

#[tokio::test(start_paused = true)]
async fn a_retried_rejection_waits_the_longer_of_the_open_period_and_the_schedule() {
    for (delay, start) in [(100, 1000), (3000, 3000)] {
        let (breaker, service) = (open_for(secs(1)), Service::new([OK]));
        let guarded = defer(|| service.call()).circuit_breaker(&breaker);
        guarded.retry_when(|_| true, fixed(ms(delay)).retries(1)).await.unwrap();
        assert_eq!((service.starts(), breaker.state()), (vec![start], State::Closed));
    }
}

#[tokio::test(start_paused = true)]
async fn a_rejection_spends_the_count_of_the_arm_that_matches_it() {
    let (breaker, service) = (touchy().open_for(secs(1)).build(), Service::new([DOWN]));
    let guarded = defer(|| service.call()).circuit_breaker(&breaker);
    let result = guarded.retry_when(|_| true, fixed(ms(100)).retries(3)).await;
    assert_eq!((ending(result), service.starts()), ((CircuitOpen, 2, ms(1100)), vec![0, 1000]));
}

#[tokio::test(start_paused = true)]
async fn an_arm_of_its_own_makes_the_wait_for_a_circuit_free() {
    let (breaker, service) = (touchy().open_for(secs(1)).build(), Service::new([DOWN]));
    let result = defer(|| service.call())
        .circuit_breaker(&breaker)
        .retry_when(Error::is_rejected, immediate())
        .or_when(|_| true, fixed(ms(100)).retries(3))
        .await;
    assert_eq!(
        (ending(result), service.starts()),
        ((Failed, 4, secs(3)), vec![0, 1000, 2000, 3000])
    );
}

#[tokio::test(start_paused = true)]
async fn an_open_period_that_cannot_be_waited_out_fails_now() {
    let service = Service::new([OK]);
    for (period, within, total) in [
        (secs(60), Duration::MAX, Some(secs(10))),
        (secs(60), secs(10), None),
        (Duration::MAX, Duration::MAX, None),
    ] {
        let guarded = defer(|| service.call()).circuit_breaker(&open_for(period));
        let retried = guarded.retry_when(|_| true, fixed(ms(100)).within(within));
        let error = retried.timeout_total(total).await.unwrap_err();
        assert_eq!(
            (error.kind(), error.elapsed(), error.retry_after()),
            (CircuitOpen, ms(0), Some(period))
        );
    }
}

#[tokio::test(start_paused = true)]
async fn waiting_on_anothers_probe_neither_spins_nor_counts() {
    let (breaker, service) = (half_open(1).await, Service::new([OK]));
    let _probe = breaker.try_acquire().unwrap();
    let retried = defer(|| service.call())
        .circuit_breaker(&breaker)
        .retry_when(Error::is_rejected, immediate());
    assert_eq!(ending(retried.timeout_total(ms(50)).await), (TotalTimeout, 0, ms(50)));
    assert_eq!(breaker.state(), State::HalfOpen);
}

#[tokio::test(start_paused = true)]
async fn one_breakers_rejection_says_nothing_to_another() {
    let (open, probing, service) =
        (open_for(Duration::MAX), half_open(1).await, Service::new([OK]));
    let call = || defer(|| service.call());
    assert_eq!(
        ending(call().circuit_breaker(&open).circuit_breaker(&probing).await).0,
        CircuitOpen
    );
    assert_eq!(
        ending(call().circuit_breaker(&probing).circuit_breaker(&open).await).0,
        CircuitOpen
    );
    assert_eq!(probing.state(), State::HalfOpen);
    succeed(&probing, 1);
}

#[tokio::test(start_paused = true)]
async fn a_fallback_answers_while_the_circuit_is_open() {
    let (breaker, service, cache) = (open_for(secs(60)), Service::new([DOWN]), Service::new([OK]));
    defer(|| service.call())
        .circuit_breaker(&breaker)
        .fallback(Error::is_rejected, |_| cache.call())
        .await
        .unwrap();
    assert_eq!((service.starts(), cache.starts(), breaker.state()), (vec![], vec![0], State::Open));
}

#[tokio::test(start_paused = true)]
async fn a_queued_call_leaves_its_queue_when_the_circuit_opens() {
    for (passed, kind) in [(0, CircuitOpen), (100, TotalTimeout)] {
        let (breaker, bulkhead) = (touchy().build(), Bulkhead::new(1));
        let (_busy, service) = (bulkhead.try_acquire(), Service::new([OK]));
        let call = defer(|| service.call()).bulkhead(&bulkhead).circuit_breaker(&breaker);
        let mut call = Box::pin(call.timeout_total(ms(100)));
        assert!(poll!(&mut call).is_pending());
        fail(&breaker, 1);
        advance(ms(passed)).await;
        assert_eq!((ending(call.as_mut().await), bulkhead.waiting()), ((kind, 0, ms(passed)), 0));
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_that_spent_most_of_its_own_total_in_a_queue_is_no_failure() {
    for (queued, counted) in [(29, 1), (31, 0)] {
        let (breaker, bulkhead) = (breaker(Trip::consecutive(9)), Bulkhead::new(1));
        let (busy, service) = (bulkhead.try_acquire(), Service::new([HANG]));
        let call = defer(|| service.call()).bulkhead(&bulkhead).circuit_breaker(&breaker);
        let turn = async move {
            sleep(secs(queued)).await;
            drop(busy);
        };
        tokio::join!(call.timeout_total(secs(60)), turn).0.unwrap_err();
        assert_eq!(failures(&breaker), counted, "after {queued} s");
    }
}
