//! Nothing stalls in silence: calls that hang or block, deferrals that last, and a clock that steps
//! back.

use std::future::pending;
use std::time::Duration;

use persevere::schedule::fixed;
use persevere_durable::{AttemptOutcome, ErrorKind, Scheduler, Setback, Status};

use crate::world::*;

on_both_stores! {
    handlers_and_hooks_that_hang_are_logged,
    with_a_time_limit_work_goes_on_past_handlers_that_hang,
    with_a_time_limit_work_goes_on_past_hooks_that_hang,
    a_handler_that_is_always_busy_times_out_too,
    a_time_limit_of_zero_is_refused_by_name,
    a_handler_that_blocks_its_thread_is_named,
    a_takeover_is_logged,
    deferrals_that_last_are_logged_at_growing_intervals,
    a_clock_that_has_stepped_back_is_logged_once,
    a_clock_that_steps_back_under_an_idle_scheduler_is_logged,
    jobs_for_later_are_no_sign_of_a_wrong_clock,
}

const SHORT: Duration = Duration::from_millis(20);

async fn handlers_and_hooks_that_hang_are_logged(w: &World) {
    let (queue, warnings) = w.watched_queue();
    for payload in 0..20 {
        queue.enqueue(&payload).await.unwrap();
    }
    let scheduler = Scheduler::new(&queue, |job| async move {
        if job.payload < 10 { Ok(()) } else { pending().await }
    });
    let worker = Worker::start(scheduler.on_final(|_| pending()).lease(5 * SHORT).interval(SHORT));
    for who in ["handler", "hook"] {
        warnings.wait_for(&format!("the {who} is still running")).await;
        warnings.wait_for(&format!("no {who} call has ended")).await;
    }
    worker.kill().await;
}

async fn with_a_time_limit_work_goes_on_past_handlers_that_hang(w: &World) {
    w.fill(10, DUE).await;
    w.add("healthy").await;
    let scheduler = Scheduler::new(&w.queue, |job| async move {
        if job.id() == "healthy" || job.attempt() == 2 { Ok(()) } else { pending().await }
    });
    let scheduler = scheduler.handler_timeout(SHORT).schedule(fixed(secs(5)));
    scheduler.run_due().await.unwrap();
    assert_eq!(w.standing("healthy").await, (Status::Done, 1));
    assert_eq!(w.message("job 1").await, "the handler timed out after 20ms");

    scheduler.fast_forward(secs(5)).await.unwrap();
    assert_eq!(w.outcomes("job 10").await, [AttemptOutcome::TimedOut, AttemptOutcome::Done]);
}

async fn with_a_time_limit_work_goes_on_past_hooks_that_hang(w: &World) {
    w.fill(11, DUE).await;
    let calls = Log::default();
    let scheduler = w.scheduler(|_| Ok(())).hook_timeout(SHORT).on_final(move |_| {
        let hangs = calls.push(()) <= 10;
        async move { if hangs { pending().await } else { Ok(()) } }
    });
    scheduler.run_due().await.unwrap();
    assert_eq!(w.queue.health().await.unwrap().owed_to_hook, 10);

    scheduler.fast_forward(secs(1)).await.unwrap();
    assert_eq!(w.queue.health().await.unwrap().owed_to_hook, 0);
}

/// Such a handler uses up tokio's budget for the task in each poll.
async fn a_handler_that_is_always_busy_times_out_too(w: &World) {
    w.add("a").await;
    let scheduler = Scheduler::new(&w.queue, |_| async {
        let (_, mut closed) = tokio::sync::mpsc::channel::<()>(1);
        while closed.recv().await.is_none() {}
        Ok(())
    });
    scheduler.handler_timeout(SHORT).run_due().await.unwrap();

    assert_eq!(w.outcomes("a").await, [AttemptOutcome::TimedOut]);
}

async fn a_time_limit_of_zero_is_refused_by_name(w: &World) {
    let base = || w.scheduler(|_| Ok(()));
    let zero = Duration::ZERO;
    for (name, scheduler) in
        [("handler", base().handler_timeout(zero)), ("hook", base().hook_timeout(zero))]
    {
        let error = scheduler.run_due().await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Invalid);
        assert_eq!(error.to_string(), format!("`{name}_timeout` must be more than zero"));
    }
    w.add("a").await;
    base().handler_timeout(Duration::MAX).hook_timeout(Duration::MAX).run_due().await.unwrap();
    assert_eq!(w.heard_statuses(), [Status::Done]);
}

async fn a_handler_that_blocks_its_thread_is_named(w: &World) {
    let (queue, warnings) = w.watched_queue();
    queue.enqueue(&1).await.unwrap();
    let scheduler = Scheduler::new(&queue, |_| async {
        std::thread::sleep(2 * SHORT);
        Ok(())
    });
    scheduler.lease(SHORT).run_due().await.unwrap();

    assert_eq!(warnings.count("the handler blocked its thread"), 1);
}

async fn a_takeover_is_logged(w: &World) {
    let (queue, warnings) = w.watched_queue();
    queue.enqueue(&1).await.unwrap();
    let (scheduler, calls) = puppet(&queue);
    let worker = Worker::start(scheduler);
    let _call = calls.next().await;
    worker.kill().await;
    Scheduler::new(&queue, |_| async { Ok(()) }).fast_forward(secs(HOUR)).await.unwrap();

    assert_eq!(warnings.count("an attempt is lost because its lease ended"), 1);
}

async fn deferrals_that_last_are_logged_at_growing_intervals(w: &World) {
    let (queue, warnings) = w.watched_queue();
    for payload in 0..5 {
        queue.enqueue(&payload).await.unwrap();
    }
    let scheduler = Scheduler::new(&queue, |_| async { Err(Setback::defer("away")) });
    scheduler.fast_forward(secs(3 * HOUR)).await.unwrap();

    assert_eq!(warnings.count("the handler defers jobs"), 6);
    for minutes in [10, 20, 40, 80, 160] {
        assert_eq!(warnings.count(&format!("lasted={}s", minutes * MINUTE)), 1);
    }
}

async fn a_clock_that_has_stepped_back_is_logged_once(w: &World) {
    let (queue, warnings) = w.watched_queue();
    w.clock.set(at(HOUR));
    for payload in 0..70 {
        queue.enqueue(&payload).await.unwrap();
    }
    w.clock.set(at(0));
    let scheduler = Scheduler::new(&queue, |_| async { Ok(()) });
    for _ in 0..3 {
        scheduler.fast_forward(secs(MINUTE)).await.unwrap();
    }

    assert_eq!(warnings.count("the clock has stepped back"), 1);
    assert_eq!(warnings.count("by=3600s"), 1);
}

async fn a_clock_that_steps_back_under_an_idle_scheduler_is_logged(w: &World) {
    let (queue, warnings) = w.watched_queue();
    let scheduler = Scheduler::new(&queue, |_| async { Ok(()) });
    scheduler.fast_forward(secs(HOUR)).await.unwrap();
    w.clock.set(at(0));
    scheduler.fast_forward(secs(HOUR)).await.unwrap();

    assert_eq!(warnings.count("the clock has stepped back"), 1);
}

async fn jobs_for_later_are_no_sign_of_a_wrong_clock(w: &World) {
    let (queue, warnings) = w.watched_queue();
    queue.job(&1).due_at(at(HOUR)).received_at(at(HOUR)).enqueue().await.unwrap();
    queue.job(&2).due_after(secs(HOUR)).enqueue().await.unwrap();
    Scheduler::new(&queue, |_| async { Ok(()) }).fast_forward(secs(2 * HOUR)).await.unwrap();

    assert_eq!(warnings.count(""), 0);
}
