use std::ops::Bound::{Excluded, Unbounded};
use std::sync::atomic::Ordering::SeqCst;

use persevere_durable::{Setback, Status};

use crate::database::Database;
use crate::proxy::{Proxy, queue_at};
use crate::world::*;

on_both_stores! {
    final_jobs_are_picked_by_status_and_by_when_they_finished,
    it_goes_on_past_one_batch_and_stops_at_the_limit,
    a_job_that_fails_again_meanwhile_is_replayed_once,
    so_it_is_on_a_clock_that_stands_still,
    a_clock_that_has_stepped_back_hides_no_job,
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

async fn so_it_is_on_a_clock_that_stands_still(w: &World) {
    w.fill(2000, "'failed', CAST(NULL AS BIGINT), 0").await;
    w.add("just now").await;
    let failing = w.scheduler(|_| Err(Setback::fail("no")));
    failing.run_due().await.unwrap();
    let worker = Worker::start(failing.concurrency(64));

    assert_eq!(w.queue.replay_many(Status::Failed, .., u32::MAX).await.unwrap(), 2001);
    worker.stop().await;
}

async fn a_clock_that_has_stepped_back_hides_no_job(w: &World) {
    w.fill(3, DONE).await;
    w.clock.set(at(0) - secs(HOUR));

    assert_eq!(w.queue.replay_many(Status::Done, .., 9).await.unwrap(), 3);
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

#[tokio::test]
#[ignore = "needs PostgreSQL: run it under .ci/postgres"]
async fn a_lost_reply_changes_neither_the_count_nor_the_limit() {
    run(Database::postgres().await, async |w: &World| {
        w.fill(10, DONE).await;
        let (proxy, url) = Proxy::start(w).await;
        let queue = queue_at(w, &url).await;
        // Each round loses a later reply, until the call has no more.
        for replies in 0.. {
            proxy.replies_left.store(replies, SeqCst);
            assert_eq!(queue.replay_many(Status::Done, .., 2).await.unwrap(), 2);
            assert_eq!(w.count(Status::Waiting).await, 2);
            if proxy.replies_left.swap(-1, SeqCst) >= 0 {
                break;
            }
            // The next round then finds its statements prepared.
            queue.replay_many(Status::Done, .., 1).await.unwrap();
            let undo =
                format!("UPDATE persevere_jobs SET (status, due_at, finished_at) = ({DONE})");
            w.database.execute(&undo).await;
        }
    })
    .await;
}
