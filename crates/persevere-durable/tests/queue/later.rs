//! A job's own due time and time of receipt.

use std::time::{Duration, UNIX_EPOCH};

use persevere_durable::{Confirmation, Setback, Status};

use crate::world::*;

on_both_stores! {
    a_job_for_later_starts_then,
    each_deadline_counts_from_when_it_first_fell_due,
    a_replay_that_brings_it_forward_brings_its_deadlines_too,
    a_given_receipt_holds_for_a_job_for_later,
    each_deadline_counts_from_the_given_receipt,
}

async fn a_job_for_later_starts_then(w: &World) {
    let job = |id| w.queue.job(&1).id(id);
    job("at").due_after(secs(5)).due_at(at(100)).enqueue().await.unwrap();
    job("after").due_at(at(5)).due_after(secs(200)).enqueue().await.unwrap();
    job("past").due_at(UNIX_EPOCH - secs(1)).enqueue().await.unwrap();
    job("never").due_after(Duration::MAX).enqueue().await.unwrap();
    assert_eq!(w.summary("past").await.due_at, Some(at(0)), "it does not jump the queue");
    w.scheduler(|_| Ok(())).fast_forward(secs(1_000_000 * HOUR)).await.unwrap();

    for (id, start) in [("at", 100), ("after", 200), ("past", 0)] {
        assert_eq!(w.starts(id).await, [at(start)]);
        assert_eq!(w.summary(id).await.received_at, at(0));
    }
    assert_eq!(w.standing("never").await, (Status::Waiting, 0));
}

const DAY: u64 = 24 * HOUR;

async fn each_deadline_counts_from_when_it_first_fell_due(w: &World) {
    let job = |id| w.queue.job(&1).id(id).needs_confirmation();
    for id in ["unconfirmed", "deferred", "rejected"] {
        job(id).due_at(at(3 * DAY)).enqueue().await.unwrap();
    }
    job("confirmed early").due_after(secs(3 * DAY)).enqueue().await.unwrap();
    assert_eq!(w.queue.confirm("confirmed early", "").await.unwrap(), Confirmation::Accepted);
    // No worker is there when they fall due.
    w.clock.set(at(3 * DAY + 100));
    let scheduler = w.scheduler(|job| match job.id() {
        "unconfirmed" => Ok(()),
        "rejected" => Err(Setback::circuit_open(None, "open")),
        _ => Err(Setback::defer("away")),
    });
    let scheduler = scheduler.defer_every(secs(HOUR)).free_rejections_for(secs(200));
    scheduler.interval(secs(10)).retries(0).fast_forward(secs(DAY)).await.unwrap();

    let ends = [
        ("unconfirmed", 300),
        ("rejected", 200),
        ("deferred", 12 * HOUR),
        ("confirmed early", 12 * HOUR),
    ];
    for (id, end) in ends {
        let job = w.summary(id).await;
        assert_eq!((job.received_at, job.finished_at), (at(0), Some(at(3 * DAY + end))), "{id}");
    }
}

async fn a_replay_that_brings_it_forward_brings_its_deadlines_too(w: &World) {
    w.queue.job(&1).id("a").needs_confirmation().due_at(at(3 * DAY)).enqueue().await.unwrap();
    w.clock.set(at(DAY));
    w.queue.replay("a").await.unwrap();
    w.scheduler(|_| Ok(())).fast_forward(secs(HOUR)).await.unwrap();

    assert_eq!(w.summary("a").await.finished_at, Some(at(DAY + 300)));
}

async fn a_given_receipt_holds_for_a_job_for_later(w: &World) {
    let job = w.queue.job(&1).id("a").needs_confirmation();
    job.due_at(at(100)).received_at(at(0)).enqueue().await.unwrap();
    w.scheduler(|_| Ok(())).fast_forward(secs(HOUR)).await.unwrap();

    assert_eq!(w.summary("a").await.finished_at, Some(at(300)));
}

async fn each_deadline_counts_from_the_given_receipt(w: &World) {
    w.clock.set(at(100));
    for id in ["unconfirmed", "deferred", "rejected"] {
        w.queue.job(&1).id(id).needs_confirmation().received_at(at(40)).enqueue().await.unwrap();
        assert_eq!(w.summary(id).await.due_at, Some(at(100)));
    }
    let scheduler = w.scheduler(|job| match job.id() {
        _ if job.received_at() != at(40) => Err(Setback::fail("another receipt")),
        "deferred" => Err(Setback::defer("away")),
        "rejected" => Err(Setback::circuit_open(None, "open")),
        _ => Ok(()),
    });
    let scheduler = scheduler.defer_within(secs(200)).free_rejections_for(secs(100));
    scheduler.interval(secs(10)).retries(0).fast_forward(secs(HOUR)).await.unwrap();

    for (id, end) in [("unconfirmed", 340), ("deferred", 240), ("rejected", 140)] {
        assert_eq!(w.summary(id).await.finished_at, Some(at(end)), "{id}");
    }
}
