//! Many jobs behind one dead host, and many calls owed to a hook that fails.

use std::time::{Duration, SystemTime};

use persevere::schedule::fixed;
use persevere_durable::{Scheduler, Setback, Status};

use crate::world::*;

on_both_stores! {
    a_backlog_behind_one_breaker_comes_back_at_100_a_second,
    so_does_one_whose_rejections_name_no_time,
    a_backlog_is_not_spread_past_a_deadline,
    a_job_for_a_healthy_host_does_not_wait_for_the_backlog,
    a_failing_hook_backs_off_up_to_5_minutes,
    many_failing_hook_calls_are_paced_and_do_not_delay_a_new_one,
}

/// Runs 300 jobs once, and gives their due times in order.
async fn due_times(w: &World, scheduler: Scheduler<u32>) -> Vec<SystemTime> {
    w.fill(300, DUE).await;
    scheduler.schedule(fixed(secs(1))).run_due().await.unwrap();
    let jobs = w.queue.list(Status::Waiting, None, 300).await.unwrap();
    let mut times = Vec::from_iter(jobs.iter().map(|job| job.due_at.unwrap()));
    times.sort();
    times
}

fn paced_from(first: SystemTime) -> Vec<SystemTime> {
    (0..300_u32).map(|job| first + Duration::from_millis(10) * job.saturating_sub(99)).collect()
}

async fn a_backlog_behind_one_breaker_comes_back_at_100_a_second(w: &World) {
    // As with a real breaker, no two rejections name quite the same wait.
    let rejections = Log::default();
    let scheduler = w.scheduler(move |_| {
        let wait = secs(60) - Duration::from_nanos(rejections.push(()) as u64);
        Err(Setback::circuit_open(wait, "open"))
    });

    assert_eq!(due_times(w, scheduler).await, paced_from(at(60)));
}

async fn so_does_one_whose_rejections_name_no_time(w: &World) {
    let scheduler = w.scheduler(|_| Err(Setback::circuit_open(None, "open")));

    assert_eq!(due_times(w, scheduler).await, paced_from(at(1)));
}

async fn a_backlog_is_not_spread_past_a_deadline(w: &World) {
    let scheduler = w.scheduler(|_| Err(Setback::circuit_open(secs(60), "open")));
    let times = due_times(w, scheduler.free_rejections_for(secs(62))).await;

    assert_eq!((times[0], times[299]), (at(60), at(61)));
}

async fn a_job_for_a_healthy_host_does_not_wait_for_the_backlog(w: &World) {
    w.fill(500, DUE).await;
    w.add("healthy").await;
    let started = Log::default();
    let log = started.clone();
    let scheduler = w.scheduler(move |job| {
        log.push(job.id().to_owned());
        if job.id() == "healthy" { Ok(()) } else { Err(Setback::circuit_open(secs(60), "open")) }
    });
    scheduler.run_due().await.unwrap();

    let started = started.all();
    assert_eq!(started.len(), 501);
    assert!(started[100..400].contains(&"healthy".to_owned()), "{started:?}");
}

async fn a_failing_hook_backs_off_up_to_5_minutes(w: &World) {
    w.add("a").await;
    let (calls, clock) = (Log::default(), w.clock.clone());
    let log = calls.clone();
    let scheduler = w.scheduler(|_| Ok(())).interval(secs(10)).on_final(move |_| {
        log.push(clock.now());
        async { Err("down".into()) }
    });
    scheduler.fast_forward(secs(1000)).await.unwrap();

    assert_eq!(calls.all(), [0, 10, 20, 30, 50, 90, 170, 330, 630, 930].map(at));
}

async fn many_failing_hook_calls_are_paced_and_do_not_delay_a_new_one(w: &World) {
    let (queue, warnings) = w.watched_queue();
    w.database
        .execute(&fill_statement(500, DUE).replace("'jobs'", &format!("'{}'", queue.name())))
        .await;
    let calls = Log::default();
    let log = calls.clone();
    let scheduler = Scheduler::new(&queue, |_| async { Ok(()) }).on_final(move |finished| {
        log.push(finished.id);
        async { Err("down".into()) }
    });
    for _ in 0..4 {
        scheduler.run_due().await.unwrap();
        w.clock.advance(secs(1));
    }
    assert_eq!(calls.all().len(), 500 + 3 * 100);
    assert!((10..800).contains(&warnings.count("the hook will be called again")));

    queue.job(&1).id("new").enqueue().await.unwrap();
    scheduler.run_due().await.unwrap();
    assert!(calls.all().contains(&"new".to_owned()));
}
