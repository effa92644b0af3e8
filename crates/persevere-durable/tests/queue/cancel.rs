use futures_util::future::join_all;
use persevere_durable::{
    AttemptOutcome, Cancellation, Confirmation, ErrorKind, Finished, Scheduler, Setback, Status,
};

use crate::world::*;

on_both_stores! {
    a_job_that_is_not_running_ends_and_the_hook_hears_of_it_once,
    a_running_handler_is_dropped_at_once_on_the_same_store,
    another_instance_drops_it_at_its_next_renewal,
    an_answer_after_the_cancellation_changes_nothing,
    a_final_job_stays_as_it_is,
    a_cancelled_job_can_be_replayed,
    a_queue_without_a_hook_owes_it_nothing,
    of_many_calls_exactly_one_cancels,
    a_replay_waits_until_the_old_handler_is_dropped,
    a_replay_waits_until_the_old_handler_answers,
    a_replay_on_the_same_store_starts_as_soon_as_the_old_handler_is_gone,
    replays_wait_until_a_dead_workers_lease_ends,
    its_id_stays_taken_while_the_handler_may_run,
}

async fn cancel(w: &World, id: &str) -> Cancellation {
    w.queue.cancel(id, "withdrawn").await.unwrap()
}

async fn a_job_that_is_not_running_ends_and_the_hook_hears_of_it_once(w: &World) {
    w.add("deferred").await;
    w.add_needing_confirmation("awaiting").await;
    let defers = |id: &str| (id == "awaiting").then_some(()).ok_or(Setback::defer("away"));
    w.scheduler(move |job| defers(job.id())).run_due().await.unwrap();
    w.add("new").await;
    for id in ["awaiting", "deferred", "new"] {
        assert_eq!(cancel(w, id).await, Cancellation::Accepted);
        assert_eq!(cancel(w, id).await, Cancellation::Repeated);
    }
    w.scheduler(|_| panic!("nothing is left to run")).fast_forward(secs(HOUR)).await.unwrap();

    let told = |job: Finished<u32>| (job.id, job.status, job.attempts, job.message.unwrap());
    let mut heard = Vec::from_iter(w.heard.all().into_iter().map(told));
    heard.sort();
    let cancelled = |(id, n): (&str, u32)| (id.into(), Status::Cancelled, n, "withdrawn".into());
    assert_eq!(heard, [("awaiting", 1), ("deferred", 0), ("new", 0)].map(cancelled));
    assert_eq!(w.queue.confirm("awaiting", "").await.unwrap(), Confirmation::NotAwaited);
    assert_eq!(w.count(Status::Cancelled).await, 3);
    assert_eq!(w.queue.purge(secs(0)).await.unwrap(), 3);
}

async fn a_running_handler_is_dropped_at_once_on_the_same_store(w: &World) {
    w.add("a").await;
    let (scheduler, calls) = puppet(&w.queue);
    let worker = Worker::start(w.listen(scheduler).concurrency(1).interval(secs(HOUR)));
    let mut call = calls.next().await;
    w.add("next").await;
    cancel(w, "a").await;
    call.reply.closed().await;
    calls.next().await.answer(Ok(()));
    worker.stop().await;

    assert_eq!(w.outcomes("a").await, [AttemptOutcome::Cancelled]);
    assert_eq!(w.record("a").await.history[0].id, call.job.attempt_id());
    assert!(w.heard_statuses().contains(&Status::Cancelled));
}

/// A worker of another instance, in the middle of job "a", which has just been cancelled.
async fn cancelled_elsewhere(w: &World) -> (Worker, Call) {
    w.add("a").await;
    let (scheduler, calls) = puppet(&w.instance(&w.clock).await);
    let worker = Worker::start(w.listen(scheduler));
    let call = calls.next().await;
    assert_eq!(cancel(w, "a").await, Cancellation::Accepted);
    (worker, call)
}

async fn another_instance_drops_it_at_its_next_renewal(w: &World) {
    let (worker, mut call) = cancelled_elsewhere(w).await;
    w.clock.advance(secs(20));

    call.reply.closed().await;
    worker.stop().await;
    assert_eq!(w.heard_statuses(), [Status::Cancelled]);
}

async fn an_answer_after_the_cancellation_changes_nothing(w: &World) {
    let (worker, mut call) = cancelled_elsewhere(w).await;
    let before = w.record("a").await;
    assert_eq!(call.job.save_progress(&1).await.unwrap_err().kind(), ErrorKind::LeaseLost);
    call.answer(Ok(()));
    worker.stop().await;

    assert_eq!(w.record("a").await, before);
    assert_eq!(w.heard_statuses(), [Status::Cancelled]);
}

async fn a_final_job_stays_as_it_is(w: &World) {
    w.add("a").await;
    let scheduler = w.scheduler(|_| Ok(()));
    scheduler.run_due().await.unwrap();
    assert_eq!(cancel(w, "a").await, Cancellation::TooLate(Status::Done));
    scheduler.run_due().await.unwrap();

    assert_eq!(w.heard_statuses(), [Status::Done]);
    assert_eq!(w.queue.cancel("b", "").await.unwrap_err().kind(), ErrorKind::NotFound);
}

async fn a_cancelled_job_can_be_replayed(w: &World) {
    w.add("a").await;
    cancel(w, "a").await;
    w.queue.replay("a").await.unwrap();
    w.scheduler(|_| Ok(())).concurrency(1).run_due().await.unwrap();

    assert_eq!(w.heard_statuses(), [Status::Cancelled, Status::Done]);
    assert_eq!(w.summary("a").await.run, 2);
}

async fn a_queue_without_a_hook_owes_it_nothing(w: &World) {
    w.add("a").await;
    cancel(w, "a").await;
    Scheduler::new(&w.queue, |_| async { Ok(()) }).run_due().await.unwrap();

    assert_eq!(w.queue.health().await.unwrap().owed_to_hook, 0);
    assert_eq!(w.queue.purge(secs(0)).await.unwrap(), 1);
}

async fn of_many_calls_exactly_one_cancels(w: &World) {
    w.add("a").await;
    let instances = join_all((0..6).map(|_| w.instance(&w.clock))).await;
    let mut results = join_all(instances.iter().map(|queue| queue.cancel("a", "withdrawn"))).await;
    results.retain(|result| *result.as_ref().unwrap() != Cancellation::Repeated);

    assert!(matches!(results[..], [Ok(Cancellation::Accepted)]), "{results:?}");
}

/// Replays job "a", and checks that the new run does not start while the old lease lasts.
async fn replay_in_vain(w: &World) {
    w.queue.replay("a").await.unwrap();
    w.scheduler(|_| Ok(())).run_due().await.unwrap();
    let job = w.summary("a").await;
    assert_eq!((job.status, job.due_at), (Status::Waiting, Some(at(60))));
}

/// Like `cancelled_elsewhere`, but job "a" has been replayed too, and the worker is shutting down.
async fn replayed_elsewhere(w: &World) -> (impl Future<Output = ()>, Call) {
    w.add("a").await;
    let (scheduler, calls) = puppet(&w.instance(&w.clock).await);
    let worker = Worker::start(scheduler.shutdown_grace(secs(HOUR)));
    let call = calls.next().await;
    let stopped = worker.stop();
    cancel(w, "a").await;
    replay_in_vain(w).await;
    (stopped, call)
}

async fn a_replay_waits_until_the_old_handler_is_dropped(w: &World) {
    let (stopped, mut call) = replayed_elsewhere(w).await;
    w.clock.set(at(20));
    call.reply.closed().await;
    stopped.await;
    w.scheduler(|_| Ok(())).run_due().await.unwrap();

    assert_eq!(w.starts("a").await, [at(0), at(20)]);
}

async fn a_replay_waits_until_the_old_handler_answers(w: &World) {
    let (stopped, call) = replayed_elsewhere(w).await;
    w.clock.set(at(5));
    call.answer(Err(Setback::fail("too late")));
    stopped.await;
    w.scheduler(|_| Ok(())).run_due().await.unwrap();

    assert_eq!(w.starts("a").await, [at(0), at(5)]);
    assert_eq!(w.outcomes("a").await, [AttemptOutcome::Cancelled, AttemptOutcome::Done]);
}

async fn a_replay_on_the_same_store_starts_as_soon_as_the_old_handler_is_gone(w: &World) {
    w.add("a").await;
    let (scheduler, calls) = puppet(&w.queue);
    let workers = [scheduler.clone(), scheduler].map(Worker::start);
    let mut call = calls.next().await;
    for run in 2..20 {
        cancel(w, "a").await;
        w.queue.replay("a").await.unwrap();
        let next = calls.next().await;
        assert_eq!((next.job.run(), call.reply.is_closed()), (run, true));
        call = next;
    }
    call.answer(Ok(()));
    join_all(workers.map(Worker::stop)).await;
}

async fn replays_wait_until_a_dead_workers_lease_ends(w: &World) {
    w.add("a").await;
    w.crash_in_handler(|scheduler| scheduler).await;
    cancel(w, "a").await;
    replay_in_vain(w).await;
    replay_in_vain(w).await;
    cancel(w, "a").await;
    assert_eq!(w.queue.replay_many(Status::Cancelled, .., 1).await.unwrap(), 1);
    w.scheduler(|_| Ok(())).fast_forward(secs(HOUR)).await.unwrap();

    assert_eq!(w.starts("a").await, [at(0), at(60)]);
    assert_eq!(w.outcomes("a").await, [AttemptOutcome::Cancelled, AttemptOutcome::Done]);
}

async fn its_id_stays_taken_while_the_handler_may_run(w: &World) {
    w.add("a").await;
    w.crash_in_handler(|scheduler| scheduler).await;
    cancel(w, "a").await;
    w.scheduler(|_| Ok(())).fast_forward(secs(59)).await.unwrap();
    assert_eq!(w.queue.purge(secs(0)).await.unwrap(), 0);

    w.clock.set(at(60));
    assert_eq!(w.queue.purge(secs(0)).await.unwrap(), 1);
}
