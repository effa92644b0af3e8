//! Breakers follow tokio's clock, so the open periods here are too long to pass during a test.

use std::time::Duration;

use persevere::breaker::{CircuitBreaker, Trip};
use persevere::prelude::*;
use persevere::schedule::{fixed, immediate};
use persevere_durable::{AttemptOutcome, Scheduler, Setback, Status};

use crate::world::*;

on_both_stores! {
    a_chains_only_failure_is_stored_in_its_own_words,
    a_rejection_is_not_an_attempt_and_waits_out_the_open_time,
    a_rejection_waits_at_least_the_interval,
    a_guards_refusal_is_a_rejection_too,
    a_rejection_that_the_handler_reports_itself_is_free_too,
    a_rejection_counts_once_the_job_is_12_hours_old,
    a_breaker_that_is_open_until_reset_is_asked_each_interval,
    a_chain_that_was_only_rejected_is_free_but_one_that_called_is_not,
}

fn open_breaker(open_for: Duration) -> CircuitBreaker {
    let builder = CircuitBreaker::builder(Trip::consecutive(1));
    let breaker = builder.name("partner").open_for(open_for).build();
    breaker.try_acquire().unwrap().failure("read timed out");
    breaker
}

/// A scheduler that always meets the same rejection, and that rejection's wait in whole ms.
fn rejected(w: &World) -> (Scheduler<u32>, String, Duration) {
    let rejection = open_breaker(secs(HOUR)).try_acquire().unwrap_err();
    let wait = Duration::from_millis(
        rejection.retry_after().unwrap().as_nanos().div_ceil(1_000_000) as u64,
    );
    let message = rejection.to_string();
    (w.scheduler(move |_| Err(rejection.clone())?), message, wait)
}

async fn a_rejection_is_not_an_attempt_and_waits_out_the_open_time(w: &World) {
    w.add("a").await;
    let (scheduler, message, remaining) = rejected(w);
    scheduler.schedule(fixed(secs(1))).retries(0).run_due().await.unwrap();

    assert_eq!(w.standing("a").await, (Status::Waiting, 0));
    assert_eq!(w.outcomes("a").await, []);
    assert_eq!(w.summary("a").await.due_at, Some(at(0) + remaining));
    assert_eq!(w.message("a").await, message);
}

async fn a_rejection_waits_at_least_the_interval(w: &World) {
    w.add("a").await;
    rejected(w).0.interval(secs(2 * HOUR)).run_due().await.unwrap();

    assert_eq!(w.summary("a").await.due_at, Some(at(2 * HOUR)));
}

async fn a_rejection_that_the_handler_reports_itself_is_free_too(w: &World) {
    for (id, wait, due) in [("timed", Some(secs(90)), 90), ("untimed", None, 5)] {
        w.add(id).await;
        let scheduler = w.scheduler(move |_| Err(Setback::circuit_open(wait, "open")));
        scheduler.schedule(fixed(secs(1))).interval(secs(5)).retries(0).run_due().await.unwrap();

        assert_eq!(w.standing(id).await, (Status::Waiting, 0));
        assert_eq!(w.summary(id).await.due_at, Some(at(due)));
    }
}

async fn a_rejection_counts_once_the_job_is_12_hours_old(w: &World) {
    w.add("a").await;
    let (scheduler, _, remaining) = rejected(w);
    let scheduler = scheduler.interval(secs(2 * HOUR)).schedule(fixed(secs(1))).retries(1);
    scheduler.fast_forward(secs(24 * HOUR)).await.unwrap();

    assert_eq!(w.starts("a").await, [at(12 * HOUR), at(12 * HOUR) + remaining]);
    assert_eq!(w.outcomes("a").await, [AttemptOutcome::CircuitOpen; 2]);
    assert_eq!(w.standing("a").await, (Status::Failed, 2));
}

async fn a_breaker_that_is_open_until_reset_is_asked_each_interval(w: &World) {
    w.add("a").await;
    let rejection = open_breaker(Duration::MAX).try_acquire().unwrap_err();
    let scheduler = w.scheduler(move |_| Err(rejection.clone())?).interval(secs(10));
    let scheduler = scheduler.free_rejections_for(secs(30));
    scheduler.run_due().await.unwrap();
    assert_eq!(w.summary("a").await.due_at, Some(at(10)));
    scheduler.fast_forward(secs(HOUR)).await.unwrap();

    assert_eq!(w.starts("a").await, [at(30)]);
    assert_eq!(w.standing("a").await, (Status::Failed, 1));
}

async fn a_chain_that_was_only_rejected_is_free_but_one_that_called_is_not(w: &World) {
    w.add("called").await;
    w.add("spared").await;
    let breaker = CircuitBreaker::builder(Trip::consecutive(1)).open_for(secs(HOUR)).build();
    let scheduler = Scheduler::new(&w.queue, move |_| {
        let chain = defer(|| async { Err::<(), _>("HTTP 503") })
            .circuit_breaker(&breaker)
            .retry_when(|error| !error.is_rejected(), immediate());
        async { Ok(chain.await?) }
    });
    scheduler.concurrency(1).schedule(fixed(secs(1))).run_due().await.unwrap();

    assert_eq!(w.outcomes("called").await, [AttemptOutcome::Retry]);
    assert_eq!(w.outcomes("spared").await, []);
    for id in ["called", "spared"] {
        assert!(w.summary(id).await.due_at > Some(at(HOUR / 2)), "{id} waits out the open time");
    }
}

async fn a_chains_only_failure_is_stored_in_its_own_words(w: &World) {
    w.add("a").await;
    let scheduler = Scheduler::new(&w.queue, |_| async {
        Ok(async { Err::<(), _>("HTTP 503") }.timeout_total(secs(HOUR)).await?)
    });
    scheduler.run_due().await.unwrap();

    assert_eq!(w.standing("a").await, (Status::Waiting, 1));
    assert_eq!(w.message("a").await, "HTTP 503");
}

async fn a_guards_refusal_is_a_rejection_too(w: &World) {
    let bulkhead = persevere::Bulkhead::builder(1).max_queue(0).build();
    let _held = bulkhead.try_acquire().unwrap();
    let of_chain = defer(|| async { Err::<(), _>(503) }).bulkhead(&bulkhead).await.unwrap_err();
    let alone = persevere::Refusal::new("quota", "spent").with_retry_after(secs(90));
    let alone = w.scheduler(move |_| Err(alone.clone())?);
    let of_chain = w.scheduler(move |_| Err(of_chain.clone())?);

    for (id, scheduler, due) in [("alone", alone, 90), ("of a chain", of_chain, 5)] {
        w.add(id).await;
        scheduler.schedule(fixed(secs(1))).interval(secs(5)).retries(0).run_due().await.unwrap();
        assert_eq!(w.standing(id).await, (Status::Waiting, 0));
        assert_eq!(w.summary(id).await.due_at, Some(at(due)));
    }
}
