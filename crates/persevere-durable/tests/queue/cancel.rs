use persevere_durable::{
    AttemptOutcome, Confirmation, ErrorKind, Finished, Scheduler, Setback, Status,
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
}

async fn cancel(w: &World, id: &str) -> Status {
    w.queue.cancel(id, "withdrawn").await.unwrap()
}

async fn a_job_that_is_not_running_ends_and_the_hook_hears_of_it_once(w: &World) {
    w.add("deferred").await;
    w.add_needing_confirmation("awaiting").await;
    let defers = |id: &str| (id == "awaiting").then_some(()).ok_or(Setback::defer("away"));
    w.scheduler(move |job| defers(job.id())).run_due().await.unwrap();
    w.add("new").await;
    for id in ["awaiting", "deferred", "new", "new"] {
        assert_eq!(cancel(w, id).await, Status::Cancelled);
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
    assert_eq!(cancel(w, "a").await, Status::Cancelled);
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
    assert_eq!(cancel(w, "a").await, Status::Done);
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
