//! Jobs that are told to wait are not due together.

use std::collections::BTreeSet;
use std::time::Duration;

use persevere::schedule::{Backoff, fixed, from_fn};
use persevere_durable::{Scheduler, Setback, Status};

use crate::world::*;

on_both_stores! {
    the_default_schedule_spreads_a_retry_after,
    a_retry_at_is_spread_by_at_most_half,
    a_free_rejection_is_spread_even_with_no_retry_left,
    a_rejection_that_counts_is_spread,
    a_within_narrows_the_spread,
    the_deadline_for_deferrals_narrows_the_spread,
    the_end_of_free_rejections_narrows_the_spread,
    the_deadline_for_a_confirmation_narrows_the_spread,
    a_deadline_that_the_demand_reaches_narrows_nothing,
    each_free_rejection_has_a_draw_of_its_own,
    the_addition_does_not_make_a_long_demand_endless,
    a_panicking_schedule_leaves_a_free_rejection_exact,
}

const JOBS: usize = 30;
const DEMAND: u64 = 1000;
const JITTERED: Backoff = fixed(Duration::from_secs(1)).full_jitter();

fn busy(w: &World) -> Scheduler<u32> {
    w.scheduler(|_| Err(Setback::retry_after(secs(DEMAND), "busy")))
}

fn rejected(w: &World) -> Scheduler<u32> {
    w.scheduler(|_| Err(Setback::circuit_open(secs(DEMAND), "open")))
}

/// Runs a crowd of jobs once. They must be due from the demand to `most_added` seconds after it.
async fn assert_spread(w: &World, scheduler: Scheduler<u32>, most_added: u64) {
    for job in 0..JOBS {
        w.add_needing_confirmation(&job.to_string()).await;
    }
    scheduler.run_due().await.unwrap();

    let jobs = w.queue.list(Status::Waiting, None, 100).await.unwrap();
    let times: BTreeSet<_> = jobs.iter().map(|job| job.due_at.unwrap()).collect();
    assert_eq!(jobs.len(), JOBS);
    assert!(times.len() >= JOBS - 3, "{times:?}");
    let (middle, end) = (at(DEMAND + most_added / 2), at(DEMAND + most_added));
    assert!((at(DEMAND)..middle).contains(times.first().unwrap()), "{times:?}");
    assert!((middle..=end).contains(times.last().unwrap()), "{times:?}");
}

async fn the_default_schedule_spreads_a_retry_after(w: &World) {
    assert_spread(w, busy(w), 200).await;
}

async fn a_retry_at_is_spread_by_at_most_half(w: &World) {
    let scheduler = w.scheduler(|_| Err(Setback::retry_at(at(DEMAND), "busy")));
    assert_spread(w, scheduler.schedule(JITTERED), 500).await;
}

async fn a_free_rejection_is_spread_even_with_no_retry_left(w: &World) {
    assert_spread(w, rejected(w).schedule(JITTERED.retries(0)), 500).await;
    assert_eq!(w.standing("0").await, (Status::Waiting, 0));
}

async fn a_rejection_that_counts_is_spread(w: &World) {
    assert_spread(w, rejected(w).free_rejections_for(secs(0)), 200).await;
    assert_eq!(w.standing("0").await, (Status::Waiting, 1));
}

async fn a_within_narrows_the_spread(w: &World) {
    assert_spread(w, busy(w).schedule(JITTERED.within(secs(DEMAND + 40))), 20).await;
}

async fn the_deadline_for_deferrals_narrows_the_spread(w: &World) {
    assert_spread(w, rejected(w).defer_within(secs(DEMAND + 40)), 20).await;
}

async fn the_end_of_free_rejections_narrows_the_spread(w: &World) {
    assert_spread(w, rejected(w).free_rejections_for(secs(DEMAND + 40)), 20).await;
}

async fn the_deadline_for_a_confirmation_narrows_the_spread(w: &World) {
    assert_spread(w, busy(w).confirm_within(secs(DEMAND + 40)), 20).await;
}

async fn a_deadline_that_the_demand_reaches_narrows_nothing(w: &World) {
    assert_spread(w, rejected(w).free_rejections_for(secs(DEMAND)), 200).await;
}

async fn each_free_rejection_has_a_draw_of_its_own(w: &World) {
    w.add("a").await;
    let (mut now, mut waits) = (at(0), BTreeSet::new());
    for _ in 0..3 {
        rejected(w).run_due().await.unwrap();
        let wait = w.summary("a").await.due_at.unwrap().duration_since(now).unwrap();
        w.clock.advance(wait);
        now += wait;
        waits.insert(wait);
    }
    assert_eq!(waits.len(), 3);
}

async fn the_addition_does_not_make_a_long_demand_endless(w: &World) {
    w.add("a").await;
    let millennia = secs(7900 * 365 * 24 * HOUR);
    let scheduler = w.scheduler(move |_| Err(Setback::retry_after(millennia, "busy")));
    scheduler.schedule(JITTERED.seed(7)).run_due().await.unwrap();

    assert_eq!(w.standing("a").await, (Status::Waiting, 1));
}

async fn a_panicking_schedule_leaves_a_free_rejection_exact(w: &World) {
    w.add("a").await;
    let schedule = JITTERED.or(from_fn(|_| panic!("no waits")));
    rejected(w).schedule(schedule).run_due().await.unwrap();

    assert_eq!(w.standing("a").await, (Status::Waiting, 0));
    assert_eq!(w.summary("a").await.due_at, Some(at(DEMAND)));
}

#[cfg(feature = "sqlite")]
#[tokio::test]
async fn a_seeded_test_repeats_its_waits_at_any_time_of_day() {
    let waits = async |seed, start| {
        persevere::testing::seed(seed);
        let w = World::new(crate::database::Database::sqlite().await).await;
        w.clock.set(at(start));
        w.add("a").await;
        w.add("b").await;
        busy(&w).run_due().await.unwrap();
        let due = [w.summary("a").await.due_at, w.summary("b").await.due_at];
        w.store.close().await;
        w.database.remove().await;
        due.map(|due| due.unwrap().duration_since(at(start)).unwrap())
    };
    let first = waits(1, 0).await;
    assert_ne!(first[0], first[1]);
    assert_eq!(waits(1, HOUR).await, first);
    assert_ne!(waits(2, 0).await, first);
}
