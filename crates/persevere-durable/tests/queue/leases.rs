use std::time::Duration;

use persevere::schedule::fixed;
use persevere_durable::{AttemptOutcome, ErrorKind, ManualClock, Scheduler, Setback, Status};

use crate::world::*;

on_both_stores! {
    a_job_three_times_as_long_as_its_lease_runs_once,
    a_late_write_changes_nothing_after_the_successor_has_finished,
    a_late_write_changes_nothing_while_the_successor_runs,
    a_worker_that_finds_its_lease_lost_drops_the_call,
    a_call_ends_with_its_lease_even_if_nobody_took_the_job,
    a_worker_that_dies_after_each_claim_spends_the_attempts,
    a_claim_takes_no_more_than_there_is_room_for_even_with_stale_statistics,
    each_attempt_is_run_by_exactly_one_of_many_instances,
    leases_are_renewed_on_the_real_clock_too,
    an_endless_lease_never_runs_out,
}

async fn a_job_three_times_as_long_as_its_lease_runs_once(w: &World) {
    w.add("a").await;
    let (scheduler, calls) = puppet(&w.instance(&w.clock).await);
    let worker = Worker::start(scheduler.lease(secs(60)));
    let call = calls.next().await;
    let rival = w.scheduler(|_| Err(Setback::fail("a second run")));
    for now in (20..=180).step_by(20) {
        w.clock.set(at(now));
        rival.run_due().await.unwrap();
        eventually(async || w.summary("a").await.due_at == Some(at(now + 60))).await;
    }
    call.answer(Ok(()));
    worker.stop().await;

    assert_eq!(w.outcomes("a").await, [AttemptOutcome::Done]);
    assert!(calls.are_none().await);
}

/// A worker in the middle of job "a" whose clock stands still, so that it renews nothing, and
/// whose lease has just run out for everyone else.
async fn stalled_worker(w: &World) -> (Worker, Call, ManualClock) {
    w.add("a").await;
    let own_clock = ManualClock::new(at(0));
    let (scheduler, calls) = puppet(&w.instance(&own_clock).await);
    let worker = Worker::start(w.listen(scheduler));
    let call = calls.next().await;
    w.clock.advance(secs(60));
    (worker, call, own_clock)
}

async fn a_late_write_changes_nothing_after_the_successor_has_finished(w: &World) {
    let (late, call, _) = stalled_worker(w).await;
    w.scheduler(|_| Ok(())).run_due().await.unwrap();
    let before = w.record("a").await;
    assert_eq!(before.history[0].id, call.job.attempt_id());
    call.answer(Err(Setback::fail("too late")));
    late.stop().await;

    assert_eq!(w.record("a").await, before);
    assert_eq!(w.outcomes("a").await, [AttemptOutcome::Lost, AttemptOutcome::Done]);
    assert_eq!(w.heard_statuses(), [Status::Done]);
}

async fn a_late_write_changes_nothing_while_the_successor_runs(w: &World) {
    let (late, mut call, _) = stalled_worker(w).await;
    let (scheduler, calls) = puppet(&w.queue);
    let successor = Worker::start(scheduler);
    let second = calls.next().await;
    let before = w.record("a").await;

    assert_eq!(call.job.save_progress(&1).await.unwrap_err().kind(), ErrorKind::LeaseLost);
    call.answer(Ok(()));
    late.stop().await;
    assert_eq!(w.record("a").await, before);

    second.answer(Err(Setback::fail("no")));
    successor.stop().await;
    assert_eq!(w.outcomes("a").await, [AttemptOutcome::Lost, AttemptOutcome::Failed]);
}

async fn a_worker_that_finds_its_lease_lost_drops_the_call(w: &World) {
    let (late, mut call, own_clock) = stalled_worker(w).await;
    w.scheduler(|_| Ok(())).run_due().await.unwrap();
    own_clock.set(w.clock.now());

    call.reply.closed().await;
    late.stop().await;
    assert_eq!(w.standing("a").await, (Status::Done, 2));
}

async fn a_call_ends_with_its_lease_even_if_nobody_took_the_job(w: &World) {
    w.add("a").await;
    let (scheduler, calls) = puppet(&w.queue);
    let worker = Worker::start(scheduler);
    let mut call = calls.next().await;
    // This keeps the lease from being renewed.
    let mut lock = w.database.raw.begin().await.unwrap();
    sqlx::query("UPDATE persevere_jobs SET due_at = due_at").execute(&mut *lock).await.unwrap();
    w.clock.set(at(60));
    call.reply.closed().await;
    lock.rollback().await.unwrap();
    calls.next().await.answer(Ok(()));
    worker.stop().await;

    assert_eq!(w.outcomes("a").await, [AttemptOutcome::Lost, AttemptOutcome::Done]);
}

async fn a_worker_that_dies_after_each_claim_spends_the_attempts(w: &World) {
    w.add("a").await;
    let settings = |scheduler: Scheduler<u32>| scheduler.schedule(fixed(secs(1))).retries(2);
    for _ in 0..3 {
        w.crash_in_handler(settings).await;
        w.clock.advance(secs(60));
    }
    settings(w.scheduler(|_| Ok(()))).fast_forward(secs(HOUR)).await.unwrap();

    assert_eq!(w.outcomes("a").await, [AttemptOutcome::Lost; 3]);
    assert_eq!(w.starts("a").await, [0, 60, 120].map(at));
    assert_eq!(w.standing("a").await, (Status::Failed, 3));
    assert_eq!(w.heard_statuses(), [Status::Failed]);
}

async fn a_claim_takes_no_more_than_there_is_room_for_even_with_stale_statistics(w: &World) {
    w.add("first").await;
    w.database.execute("ANALYZE persevere_jobs").await;
    for payload in 1..100 {
        w.queue.enqueue(&payload).await.unwrap();
    }
    w.crash_in_handler(|scheduler| scheduler.concurrency(1)).await;

    assert_eq!((w.count(Status::Running).await, w.count(Status::Waiting).await), (1, 99));
    assert_eq!(w.summary("first").await.status, Status::Running);
}

async fn each_attempt_is_run_by_exactly_one_of_many_instances(w: &World) {
    for payload in 0..150 {
        w.queue.enqueue(&payload).await.unwrap();
    }
    let (ran, mut workers) = (Log::default(), Vec::new());
    for _ in 0..4 {
        let log = ran.clone();
        let scheduler = Scheduler::new(&w.instance(&w.clock).await, move |job| {
            log.push((job.payload, job.attempt()));
            async move { if job.attempt() == 1 { Err(Setback::retry("once")) } else { Ok(()) } }
        });
        workers.push(w.listen(scheduler).schedule(fixed(Duration::ZERO)));
    }
    let workers: Vec<_> = workers.into_iter().map(Worker::start).collect();
    eventually(async || w.count(Status::Done).await == 150).await;
    futures_util::future::join_all(workers.into_iter().map(Worker::stop)).await;

    let mut ran = ran.all();
    ran.sort();
    assert_eq!(ran, Vec::from_iter((0..150).flat_map(|payload| [(payload, 1), (payload, 2)])));
    assert_eq!(w.heard_statuses(), [Status::Done; 150]);
}

async fn leases_are_renewed_on_the_real_clock_too(w: &World) {
    let queue = w.store.queue("jobs").unwrap();
    let id = queue.enqueue(&1).await.unwrap();
    let (scheduler, calls) = puppet(&queue);
    // A handler is dropped when its lease ends, so the lease must outlast a busy machine's stalls.
    let scheduler = scheduler.concurrency(1).lease(secs(3)).interval(secs(HOUR));
    let worker = Worker::start(scheduler);
    let call = calls.next().await;
    for _ in 0..3 {
        let end = w.summary(&id).await.due_at;
        eventually(async || w.summary(&id).await.due_at > end).await;
    }
    call.answer(Ok(()));
    worker.stop().await;

    assert_eq!(w.outcomes(&id).await, [AttemptOutcome::Done]);
}

async fn an_endless_lease_never_runs_out(w: &World) {
    w.add("a").await;
    w.crash_in_handler(|scheduler| scheduler.lease(Duration::MAX).interval(Duration::MAX)).await;
    w.scheduler(|_| Ok(())).fast_forward(secs(1_000_000 * HOUR)).await.unwrap();

    assert_eq!(w.standing("a").await, (Status::Running, 0));
}
