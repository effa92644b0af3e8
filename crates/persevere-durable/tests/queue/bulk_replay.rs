use std::ops::Bound::{Excluded, Unbounded};

use persevere_durable::{Setback, Status};

use crate::world::*;

on_both_stores! {
    final_jobs_are_picked_by_status_and_by_when_they_finished,
    it_goes_on_past_one_batch_and_stops_at_the_limit,
    a_job_that_fails_again_meanwhile_is_replayed_once,
    waiting_jobs_are_picked_by_receipt_and_made_due,
}

async fn waiting(w: &World) -> Vec<String> {
    w.queue.list(Status::Waiting, None, 10).await.unwrap().into_iter().map(|job| job.id).collect()
}

async fn final_jobs_are_picked_by_status_and_by_when_they_finished(w: &World) {
    for (id, due) in [("40", 40), ("30", 30), ("20", 20), ("10", 10), ("done", 20)] {
        w.queue.job(&1).id(id).due_at(at(due)).enqueue().await.unwrap();
    }
    let fails = |id: &str| (id == "done").then_some(()).ok_or(Setback::fail("no"));
    w.scheduler(move |job| fails(job.id())).fast_forward(secs(HOUR)).await.unwrap();
    let (queue, failed) = (&w.queue, Status::Failed);
    let other_queue = w.store.with_clock(&w.clock).queue::<u32>("other").unwrap();
    assert_eq!(other_queue.replay_many(failed, .., 9).await.unwrap(), 0);
    assert_eq!(queue.replay_many(failed, at(30)..at(10), 9).await.unwrap(), 0);
    assert_eq!(queue.replay_many(failed, (Excluded(at(40)), Unbounded), 9).await.unwrap(), 0);
    assert_eq!(queue.replay_many(failed, .., 0).await.unwrap(), 0);

    assert_eq!(queue.replay_many(failed, at(20)..at(30), 9).await.unwrap(), 1);
    assert_eq!(waiting(w).await, ["20"]);
    assert_eq!(queue.replay_many(failed, ..=at(30), 1).await.unwrap(), 1);
    assert_eq!(waiting(w).await, ["20", "10"]);
    assert_eq!(queue.replay_many(failed, ..=at(30), 9).await.unwrap(), 1);

    w.scheduler(|_| Ok(())).run_due().await.unwrap();
    assert_eq!((w.count(Status::Done).await, w.count(failed).await), (4, 1));
    assert_eq!(w.summary("30").await.run, 2);
}

async fn it_goes_on_past_one_batch_and_stops_at_the_limit(w: &World) {
    w.fill(700, DONE).await;
    for (limit, replayed) in [(600, 600), (u32::MAX, 100), (u32::MAX, 0)] {
        assert_eq!(w.queue.replay_many(Status::Done, .., limit).await.unwrap(), replayed);
    }
    assert_eq!(w.count(Status::Waiting).await, 700);
}

async fn a_job_that_fails_again_meanwhile_is_replayed_once(w: &World) {
    w.fill(600, "'failed', CAST(NULL AS BIGINT), 0").await;
    let queue = w.store.queue::<u32>("jobs").unwrap();
    let failing = persevere_durable::Scheduler::new(&queue, |_| async { Err(Setback::fail("no")) });
    let worker = Worker::start(failing);

    assert_eq!(queue.replay_many(Status::Failed, .., u32::MAX).await.unwrap(), 600);
    worker.stop().await;
}

async fn waiting_jobs_are_picked_by_receipt_and_made_due(w: &World) {
    w.clock.set(at(100));
    for (id, received) in [("a", 10), ("b", 20), ("c", 30)] {
        let job = w.queue.job(&1).id(id).received_at(at(received));
        job.due_after(secs(HOUR)).enqueue().await.unwrap();
    }
    for replayed in [1, 1, 0] {
        assert_eq!(w.queue.replay_many(Status::Waiting, at(20).., 1).await.unwrap(), replayed);
    }
    w.scheduler(|_| Ok(())).run_due().await.unwrap();

    assert_eq!(waiting(w).await, ["a"]);
    assert_eq!(w.summary("c").await.run, 1);
}
