use persevere::breaker::{CircuitBreaker, Trip};
use persevere::schedule::exponential;
use persevere_durable::{Confirmation, ErrorKind, Scheduler, Setback, Status};

use crate::world::*;

on_both_stores! {
    a_failed_job_gets_a_new_run_with_all_its_attempts,
    a_done_job_goes_through_breaker_attempt_row_and_hook,
    a_waiting_job_runs_now_and_keeps_its_count,
    a_new_run_has_new_deadlines_and_no_progress,
    a_new_run_needs_a_new_confirmation,
    a_running_job_is_replayed_after_its_attempt,
    a_replay_does_not_swallow_an_owed_hook_call,
    an_unknown_id_is_not_found,
}

fn heard_runs(w: &World) -> Vec<(u32, Status)> {
    let mut runs: Vec<_> = w.heard.all().iter().map(|told| (told.run, told.status)).collect();
    runs.sort();
    runs
}

async fn a_failed_job_gets_a_new_run_with_all_its_attempts(w: &World) {
    w.add("a").await;
    let scheduler = w.scheduler(|_| Err(Setback::retry("down")));
    let scheduler = scheduler.schedule(exponential(secs(10))).retries(2);
    scheduler.fast_forward(secs(100)).await.unwrap();
    w.queue.replay("a").await.unwrap();
    scheduler.fast_forward(secs(100)).await.unwrap();

    let history = w.record("a").await.history;
    let numbers: Vec<_> = history.iter().map(|attempt| (attempt.run, attempt.number)).collect();
    assert_eq!(numbers, [(1, 1), (1, 2), (1, 3), (2, 4), (2, 5), (2, 6)]);
    assert_eq!(w.starts("a").await, [0, 10, 30, 100, 110, 130].map(at));
    assert_eq!(heard_runs(w), [(1, Status::Failed), (2, Status::Failed)]);
}

async fn a_done_job_goes_through_breaker_attempt_row_and_hook(w: &World) {
    w.add("a").await;
    let healthy = w.scheduler(|_| Ok(()));
    healthy.fast_forward(secs(24 * HOUR)).await.unwrap();
    w.queue.replay("a").await.unwrap();

    let breaker = CircuitBreaker::builder(Trip::consecutive(1)).open_for(secs(HOUR)).build();
    breaker.try_acquire().unwrap().failure("down");
    w.scheduler(move |_| Ok(breaker.try_acquire().map(drop)?)).run_due().await.unwrap();
    assert_eq!(w.standing("a").await, (Status::Waiting, 1));

    healthy.fast_forward(secs(2 * HOUR)).await.unwrap();
    assert_eq!(w.standing("a").await, (Status::Done, 2));
    assert_eq!(heard_runs(w), [(1, Status::Done), (2, Status::Done)]);
}

async fn a_waiting_job_runs_now_and_keeps_its_count(w: &World) {
    w.add("a").await;
    let scheduler = w.scheduler(|_| Err(Setback::retry("down")));
    let scheduler = scheduler.schedule(exponential(secs(100))).retries(2);
    scheduler.fast_forward(secs(5)).await.unwrap();
    w.queue.replay("a").await.unwrap();
    scheduler.fast_forward(secs(HOUR)).await.unwrap();

    assert_eq!(w.starts("a").await, [0, 5, 205].map(at));
    assert_eq!(heard_runs(w), [(1, Status::Failed)]);
}

async fn a_new_run_has_new_deadlines_and_no_progress(w: &World) {
    w.add("a").await;
    let seen = Log::default();
    let log = seen.clone();
    let scheduler = Scheduler::new(&w.queue, move |mut job| {
        log.push((job.run(), job.progress::<u8>().unwrap()));
        async move {
            job.save_progress(&1).await?;
            Err(Setback::defer("away"))
        }
    });
    let scheduler = scheduler.defer_within(secs(10 * MINUTE));
    scheduler.fast_forward(secs(HOUR)).await.unwrap();
    w.queue.replay("a").await.unwrap();
    scheduler.fast_forward(secs(HOUR)).await.unwrap();

    assert_eq!(seen.all(), [(1, None), (1, Some(1)), (2, None), (2, Some(1))]);
    let job = w.summary("a").await;
    assert_eq!((job.received_at, job.finished_at), (at(0), Some(at(HOUR + 10 * MINUTE))));
}

async fn a_new_run_needs_a_new_confirmation(w: &World) {
    w.add_needing_confirmation("a").await;
    assert_eq!(w.queue.confirm("a", "").await.unwrap(), Confirmation::Accepted);
    let scheduler = w.scheduler(|_| Ok(()));
    for _ in 0..2 {
        scheduler.fast_forward(secs(MINUTE)).await.unwrap();
        w.queue.replay("a").await.unwrap();
    }
    scheduler.fast_forward(secs(HOUR)).await.unwrap();

    // The second run was replayed while it awaited its confirmation, so it never ended.
    assert_eq!(heard_runs(w), [(1, Status::Confirmed), (3, Status::Unconfirmed)]);
    assert_eq!(w.summary("a").await.finished_at, Some(at(7 * MINUTE)));
}

async fn a_running_job_is_replayed_after_its_attempt(w: &World) {
    w.add("a").await;
    let (scheduler, calls) = puppet(&w.queue);
    let worker = Worker::start(w.listen(scheduler));
    let first = calls.next().await;
    w.queue.replay("a").await.unwrap();
    w.queue.replay("a").await.unwrap();
    w.scheduler(|_| Err(Setback::fail("ran beside the first"))).run_due().await.unwrap();
    assert_eq!(w.standing("a").await, (Status::Running, 0));

    first.answer(Err(Setback::fail("no")));
    calls.next().await.answer(Ok(()));
    worker.stop().await;
    assert_eq!(w.standing("a").await, (Status::Done, 2));
    assert_eq!(heard_runs(w), [(1, Status::Failed), (2, Status::Done)]);
}

async fn a_replay_does_not_swallow_an_owed_hook_call(w: &World) {
    w.add("a").await;
    let failing = w.scheduler(|_| Err(Setback::fail("no")));
    failing.on_final(|_| async { Err("not now".into()) }).run_due().await.unwrap();
    w.queue.replay("a").await.unwrap();
    w.scheduler(|_| Ok(())).fast_forward(secs(HOUR)).await.unwrap();

    assert_eq!(heard_runs(w), [(1, Status::Failed), (2, Status::Done)]);
}

async fn an_unknown_id_is_not_found(w: &World) {
    for id in ["a", "", "a\0", &"a".repeat(100_000)] {
        assert_eq!(w.queue.replay(id).await.unwrap_err().kind(), ErrorKind::NotFound);
        assert_eq!(w.queue.get(id).await.unwrap(), None);
    }
}
