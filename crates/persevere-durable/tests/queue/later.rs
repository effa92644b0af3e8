//! A job's own due time and time of receipt.

use std::time::{Duration, UNIX_EPOCH};

use persevere_durable::{Setback, Status};

use crate::world::*;

on_both_stores! {
    a_job_for_later_starts_then,
    its_deadlines_still_count_from_when_it_was_enqueued,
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

async fn its_deadlines_still_count_from_when_it_was_enqueued(w: &World) {
    let job = |id| w.queue.job(&1).id(id).needs_confirmation().due_at(at(100));
    job("plain").enqueue().await.unwrap();
    job("received then").received_at(at(100)).enqueue().await.unwrap();
    w.scheduler(|_| Ok(())).fast_forward(secs(HOUR)).await.unwrap();

    assert_eq!(w.summary("plain").await.finished_at, Some(at(300)));
    assert_eq!(w.summary("received then").await.finished_at, Some(at(400)));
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
