use std::collections::HashSet;
use std::time::Duration;

use persevere::schedule::{exponential, fixed, from_fn, immediate};
use persevere_durable::{AttemptOutcome, Scheduler, Setback, Status};

use crate::world::*;

on_both_stores! {
    each_attempt_has_a_row_with_its_own_id_times_outcome_and_error,
    waits_follow_the_schedule_up_to_its_cap,
    a_restart_keeps_the_count_and_the_due_time,
    a_schedule_sees_the_stored_elapsed_time_and_previous_wait,
    jobs_that_fail_together_are_spread_by_jitter,
    the_default_limit_applies_only_to_the_default_schedule,
    a_demanded_wait_lengthens_the_schedule_but_never_shortens_it,
    a_demanded_wait_must_fit_the_schedules_within,
    a_wait_that_never_ends_fails_the_job_now,
    failing_for_good_leaves_attempts_unused,
    a_panicking_handler_is_a_failed_attempt,
    a_panicking_schedule_fails_the_job,
    bad_rows_end_and_do_not_block_the_rest,
    error_text_is_bounded_and_any_text_is_stored,
}

fn always_failing(w: &World) -> Scheduler<u32> {
    w.scheduler(|job| Err(Setback::retry(format_args!("failure {}", job.attempt()))))
}

async fn each_attempt_has_a_row_with_its_own_id_times_outcome_and_error(w: &World) {
    w.add("a").await;
    let (seen, clock) = (Log::default(), w.clock.clone());
    let log = seen.clone();
    let scheduler = w.scheduler(move |job| {
        assert_eq!((job.id(), job.payload, job.received_at()), ("a", 7, at(0)));
        clock.advance(secs(2));
        match log.push(job.attempt_id().to_owned()) {
            1 => Err(Setback::retry("HTTP 503")),
            _ => Ok(()),
        }
    });
    scheduler.schedule(fixed(secs(10))).fast_forward(secs(HOUR)).await.unwrap();

    let (record, ids) = (w.record("a").await, seen.all());
    let rows: Vec<_> = (record.history.iter())
        .map(|a| (a.number, &a.id, a.started_at, a.finished_at, a.outcome, a.error.as_deref()))
        .collect();
    let first = (1, &ids[0], at(0), at(2), AttemptOutcome::Retry, Some("HTTP 503"));
    assert_eq!(rows, [first, (2, &ids[1], at(12), at(14), AttemptOutcome::Done, None)]);
    assert_ne!(ids[0], ids[1]);
    let job = record.summary;
    assert_eq!((job.status, job.attempts, job.finished_at), (Status::Done, 2, Some(at(14))));
    assert_eq!((job.due_at, job.message), (None, None));
}

async fn waits_follow_the_schedule_up_to_its_cap(w: &World) {
    w.add("a").await;
    let schedule = exponential(secs(60)).factor(3.0).max_delay(secs(600));
    always_failing(w).schedule(schedule).retries(4).fast_forward(secs(HOUR)).await.unwrap();

    assert_eq!(w.starts("a").await, [0, 60, 240, 780, 1380].map(at));
    assert_eq!(w.standing("a").await, (Status::Failed, 5));
    assert_eq!(w.message("a").await, "no attempts left after 5 attempts; last failure: failure 5");
}

async fn a_restart_keeps_the_count_and_the_due_time(w: &World) {
    w.add("a").await;
    let started = async || {
        let queue = w.instance(&w.clock).await;
        let scheduler = Scheduler::new(&queue, |_| async { Err(Setback::retry("down")) });
        scheduler.schedule(fixed(secs(10))).retries(2)
    };
    started().await.run_due().await.unwrap();
    assert_eq!(w.summary("a").await.due_at, Some(at(10)));
    started().await.fast_forward(secs(HOUR)).await.unwrap();

    assert_eq!(w.starts("a").await, [0, 10, 20].map(at));
    assert_eq!(w.standing("a").await, (Status::Failed, 3));
}

async fn a_schedule_sees_the_stored_elapsed_time_and_previous_wait(w: &World) {
    w.add("a").await;
    w.clock.advance(secs(100));
    let growing = from_fn(|step| Some(step.previous() + secs(4))).within(secs(30));
    always_failing(w).schedule(growing).fast_forward(secs(HOUR)).await.unwrap();

    assert_eq!(w.starts("a").await, [100, 104, 112, 124].map(at));
    assert_eq!(w.summary("a").await.finished_at, Some(at(124)));
}

async fn jobs_that_fail_together_are_spread_by_jitter(w: &World) {
    for payload in 0..20 {
        w.queue.enqueue(&payload).await.unwrap();
    }
    always_failing(w).schedule(fixed(secs(HOUR)).jitter(0.5)).run_due().await.unwrap();

    let jobs = w.queue.list(Status::Waiting, None, 100).await.unwrap();
    let times: HashSet<_> = jobs.iter().map(|job| job.due_at.unwrap()).collect();
    assert!(times.len() >= 18, "{times:?}");
    assert!(times.iter().all(|time| (at(HOUR / 2)..=at(HOUR)).contains(time)));
}

async fn the_default_limit_applies_only_to_the_default_schedule(w: &World) {
    w.add("default").await;
    always_failing(w).fast_forward(secs(24 * HOUR)).await.unwrap();
    assert_eq!(w.standing("default").await, (Status::Failed, 25));

    w.add("own").await;
    always_failing(w).schedule(immediate().retries(29)).run_due().await.unwrap();
    assert_eq!(w.standing("own").await, (Status::Failed, 30));
}

async fn a_demanded_wait_lengthens_the_schedule_but_never_shortens_it(w: &World) {
    w.add("a").await;
    let scheduler = w.scheduler(|job| match job.attempt() {
        1 => Err(Setback::retry_after(secs(120), "busy")),
        2 => Err(Setback::retry_after(secs(1), "busy")),
        3 => Err(Setback::retry_at(at(500), "busy")),
        4 => Err(Setback::retry_at(std::time::UNIX_EPOCH - secs(1), "busy")),
        5 => Err(Setback::retry_after(None, "busy")),
        _ => Ok(()),
    });
    scheduler.schedule(fixed(secs(10))).fast_forward(secs(HOUR)).await.unwrap();

    assert_eq!(w.starts("a").await, [0, 120, 130, 500, 510, 520].map(at));
}

async fn a_demanded_wait_must_fit_the_schedules_within(w: &World) {
    for id in ["fits", "too long", "too late", "circuit"] {
        w.add(id).await;
    }
    let scheduler = w.scheduler(|job| match (job.id(), job.attempt()) {
        (_, 1) => Err(Setback::retry("down")),
        ("fits", 2) => Err(Setback::retry_after(secs(90), "busy")),
        ("too long", 2) => Err(Setback::retry_after(secs(91), "busy")),
        ("too late", 2) => Err(Setback::retry_at(at(101), "busy")),
        ("circuit", 2) => Err(Setback::circuit_open(secs(91), "busy")),
        _ => Ok(()),
    });
    let scheduler = scheduler.schedule(fixed(secs(10)).within(secs(100)));
    scheduler.free_rejections_for(secs(0)).fast_forward(secs(HOUR)).await.unwrap();

    assert_eq!(w.starts("fits").await, [0, 10, 100].map(at));
    for id in ["too long", "too late", "circuit"] {
        let job = w.summary(id).await;
        assert_eq!((job.status, job.finished_at), (Status::Failed, Some(at(10))), "{id}");
        assert_eq!(w.message(id).await, "no time left after 2 attempts; last failure: busy");
    }
}

async fn a_wait_that_never_ends_fails_the_job_now(w: &World) {
    let cases = [
        ("demanded", Setback::retry_after(Duration::MAX, "busy"), secs(1)),
        ("dated", Setback::retry_at(at(1 << 50), "busy"), secs(1)),
        ("scheduled", Setback::retry("busy"), Duration::MAX),
    ];
    for (id, setback, wait) in cases {
        w.add(id).await;
        w.scheduler(move |_| Err(setback.clone())).schedule(fixed(wait)).run_due().await.unwrap();
        assert_eq!(w.standing(id).await, (Status::Failed, 1));
        assert!(w.message(id).await.starts_with("the next wait would never end"));
    }
}

async fn failing_for_good_leaves_attempts_unused(w: &World) {
    w.add("a").await;
    w.scheduler(|_| Err(Setback::fail("HTTP 410"))).fast_forward(secs(HOUR)).await.unwrap();

    assert_eq!(w.outcomes("a").await, [AttemptOutcome::Failed]);
    assert_eq!(w.standing("a").await, (Status::Failed, 1));
    assert_eq!(w.message("a").await, "HTTP 410");
}

async fn a_panicking_handler_is_a_failed_attempt(w: &World) {
    w.add("a").await;
    let scheduler = Scheduler::new(&w.queue, |job| {
        assert!(job.attempt() != 1, "before the future");
        async move { if job.attempt() == 2 { std::panic::panic_any(5) } else { Ok(()) } }
    });
    scheduler.schedule(fixed(secs(10))).fast_forward(secs(HOUR)).await.unwrap();

    use AttemptOutcome::{Done, Panicked};
    assert_eq!(w.outcomes("a").await, [Panicked, Panicked, Done]);
    assert_eq!(w.starts("a").await, [0, 10, 20].map(at));
    let error = w.record("a").await.history.remove(0).error;
    assert_eq!(error.unwrap(), "the handler panicked: before the future");
}

async fn a_panicking_schedule_fails_the_job(w: &World) {
    w.add("a").await;
    always_failing(w).schedule(from_fn(|_| panic!("no waits"))).run_due().await.unwrap();

    assert_eq!(w.standing("a").await, (Status::Failed, 1));
    assert!(w.message("a").await.starts_with("the schedule panicked: no waits"));
}

async fn bad_rows_end_and_do_not_block_the_rest(w: &World) {
    let damage = [
        ("spent", "attempts = 3"),
        ("overspent", "attempts = 9223372036854775807"),
        ("garbage", "payload = '{not json'"),
        ("other type", "payload = '\"seven\"'"),
    ];
    for (id, change) in damage {
        w.add(id).await;
        w.database.execute(&format!("UPDATE persevere_jobs SET {change} WHERE id = '{id}'")).await;
    }
    for payload in 100..110 {
        w.queue.enqueue(&payload).await.unwrap();
    }
    let ran = Log::default();
    let log = ran.clone();
    let scheduler = w.scheduler(move |job| {
        log.push(job.payload);
        Ok(())
    });
    let scheduler = scheduler.retries(2).concurrency(1).defer_within(secs(HOUR));
    scheduler.run_due().await.unwrap();

    assert_eq!(ran.all(), Vec::from_iter(100..110));
    assert_eq!((w.count(Status::Done).await, w.count(Status::Failed).await), (10, 2));
    assert_eq!(w.message("spent").await, "no attempts left after 3 attempts");
    assert!(w.message("garbage").await.starts_with("the payload cannot be read back"));
    scheduler.fast_forward(secs(HOUR)).await.unwrap();
    assert_eq!(w.count(Status::Rejected).await, 2);
    let told = w.heard.all().into_iter().find(|finished| finished.id == "garbage").unwrap();
    assert_eq!((told.status, told.payload), (Status::Rejected, None));
}

async fn error_text_is_bounded_and_any_text_is_stored(w: &World) {
    let odd = "'); DROP TABLE persevere_jobs; -- \"$1\" \\ \n 🦀";
    let cases = [
        (odd.to_owned(), odd.to_owned()),
        ("a\0b".to_owned(), "a\u{fffd}b".to_owned()),
        (String::new(), String::new()),
        ("x".repeat(2000), "x".repeat(2000)),
        ("é".repeat(1_000_000), "é".repeat(998) + "…"),
    ];
    for (text, stored) in cases {
        let id = w.queue.enqueue(&1).await.unwrap();
        w.scheduler(move |_| Err(Setback::fail(&text))).run_due().await.unwrap();
        assert_eq!(w.message(&id).await, stored);
        assert_eq!(w.record(&id).await.history[0].error.as_ref(), Some(&stored));
        assert_eq!(w.heard.all().pop().unwrap().message, Some(stored));
    }
}
