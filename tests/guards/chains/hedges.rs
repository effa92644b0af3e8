//! Hedged attempts, alone and through a breaker.

use persevere::ErrorKind::{AttemptTimeout, Failed, TotalTimeout};
use persevere::breaker::{State, Trip};
use persevere::prelude::*;

use super::*;
use crate::support::*;

#[tokio::test(start_paused = true)]
async fn the_only_attempt_failing_before_the_hedge_is_due_ends_the_chain() {
    let service = Service::new([(50, Err(503)), OK]);
    assert_eq!(ending(defer(|| service.call()).hedge(ms(100), 1).await), (Failed, 1, ms(50)));
}

#[tokio::test(start_paused = true)]
async fn a_closure_that_picks_the_next_replica_picks_a_new_one_for_each_hedge() {
    let replicas = [HANG, HANG, OK].map(|answer| Service::new([answer]));
    let mut next = replicas.iter().cycle();
    defer(move || next.next().unwrap().call()).hedge(ms(100), 2).await.unwrap();
    assert_eq!(replicas.map(|replica| replica.starts()), [[0], [100], [200]]);
}

#[tokio::test(start_paused = true)]
async fn a_lost_hedge_is_no_failure_and_frees_its_probe() {
    for answers in [[HANG, OK], [(150, Ok(())), HANG]] {
        let (breaker, service) = (half_open(2).await, Service::new(answers));
        let mut chain =
            Box::pin(defer(|| service.call()).circuit_breaker(&breaker).hedge(ms(100), 1));
        chain.as_mut().await.unwrap();
        assert_eq!((service.starts(), breaker.state()), (vec![0, 100], State::HalfOpen));
        let _both_slots = [(); 2].map(|()| breaker.try_acquire().unwrap());
    }
}

#[tokio::test(start_paused = true)]
async fn a_deadline_over_hedged_attempts_is_one_failure() {
    let (breaker, service) = (breaker(Trip::consecutive(9)), Service::new([HANG]));
    let hang = || defer(|| service.call());

    let result = hang().circuit_breaker(&breaker).hedge(ms(100), 2).timeout_total(ms(250)).await;
    assert_eq!((ending(result), failures(&breaker)), ((TotalTimeout, 3, ms(250)), 1));
    let result = hang().circuit_breaker(&breaker).hedge(ms(100), 2).timeout_each(ms(250)).await;
    assert_eq!((ending(result), failures(&breaker)), ((AttemptTimeout, 3, ms(250)), 2));
    let result = hang().hedge(ms(100), 2).circuit_breaker(&breaker).timeout_total(ms(250)).await;
    assert_eq!((ending(result), failures(&breaker)), ((TotalTimeout, 3, ms(250)), 3));
}

#[tokio::test(start_paused = true)]
async fn each_hedged_attempt_that_fails_or_uses_up_its_own_limit_counts() {
    let (breaker, service) = (breaker(Trip::consecutive(9)), Service::new([HANG, DOWN, HANG]));
    let result = defer(|| service.call())
        .timeout_each(ms(250))
        .circuit_breaker(&breaker)
        .hedge(ms(100), 2)
        .await;
    assert_eq!((ending(result), failures(&breaker)), ((AttemptTimeout, 3, ms(450)), 3));
}

#[tokio::test(start_paused = true)]
async fn a_rejected_hedge_leaves_the_probe_running() {
    let (breaker, service) = (half_open(1).await, Service::new([(500, Err(503))]));
    let result = defer(|| service.call()).circuit_breaker(&breaker).hedge(ms(100), 2).await;
    assert_eq!((ending(result), breaker.state()), ((Failed, 1, ms(500)), State::Open));
}

#[tokio::test(start_paused = true)]
async fn a_hedge_that_is_left_out_costs_the_budget_nothing_now_or_later() {
    let (budget, bulkhead) = (budget_of(4), persevere::Bulkhead::new(1));
    assert!(budget.try_retry());
    tokio::time::sleep(ms(500)).await;
    let service = Service::new([(150, Ok(()))]);
    defer(|| service.call()).bulkhead(&bulkhead).hedge(ms(100), 1).budget(&budget).await.unwrap();
    assert_eq!((service.starts().len(), budget.remaining()), (1, 3));
    // The earlier retry has left the window by now, and the hedge's would not have.
    tokio::time::sleep(ms(600)).await;
    assert_eq!(budget.remaining(), 4);
    assert!(budget.try_retry());
    tokio::time::sleep(secs(60)).await;
    assert_eq!(budget.remaining(), 4);
}
