use std::future::pending;
use std::time::{Duration, SystemTime};

use persevere::schedule::fixed;
use persevere_durable::{AttemptOutcome, ErrorKind, Scheduler, Setback, Status};
use tokio::sync::oneshot;

use crate::world::*;

on_both_stores! {
    no_more_calls_run_than_the_concurrency_allows,
    queues_do_not_see_each_others_jobs,
    a_local_enqueue_does_not_wait_for_the_interval,
    another_instances_job_is_found_by_polling,
    waits_hold_on_the_databases_own_clock,
    a_shutdown_lets_running_calls_end_and_claims_no_more,
    a_call_that_outlasts_the_grace_is_dropped_and_its_job_is_free_at_once,
    a_scheduler_stopped_before_it_starts_claims_nothing,
    a_zero_setting_is_refused_by_name,
    huge_settings_work,
    a_refusal_that_waiting_cannot_cure_is_an_error,
    an_answer_that_cannot_be_stored_does_not_stop_the_other_jobs,
}

async fn no_more_calls_run_than_the_concurrency_allows(w: &World) {
    for payload in 0..10 {
        w.queue.enqueue(&payload).await.unwrap();
    }
    let (scheduler, calls) = puppet(&w.queue);
    let worker = Worker::start(scheduler.concurrency(3));
    let mut running = vec![calls.next().await, calls.next().await];
    for done in 0..8 {
        running.push(calls.next().await);
        assert_eq!((w.count(Status::Running).await, w.count(Status::Done).await), (3, done));
        running.remove(0).answer(Ok(()));
    }
    running.into_iter().for_each(|call| call.answer(Ok(())));
    worker.stop().await;
    assert_eq!(w.count(Status::Done).await, 10);
}

async fn queues_do_not_see_each_others_jobs(w: &World) {
    let other = w.store.with_clock(&w.clock).queue::<String>("it's \"other\"").unwrap();
    w.add("a").await;
    assert!(other.job(&"text".to_owned()).id("a").enqueue().await.unwrap().is_new);
    w.scheduler(|_| Ok(())).run_due().await.unwrap();

    assert_eq!(other.purge(secs(0)).await.unwrap(), 0);
    assert_eq!(other.counts().await.unwrap()[&Status::Done], 0);
    assert_eq!(other.get("a").await.unwrap().unwrap().summary.status, Status::Waiting);
    assert_eq!(w.standing("a").await, (Status::Done, 1));
}

async fn a_local_enqueue_does_not_wait_for_the_interval(w: &World) {
    let worker = Worker::start(w.scheduler(|_| Ok(())).interval(Duration::MAX));
    let same_queue = w.store.with_clock(&w.clock).queue::<u32>("jobs").unwrap();
    for done in 1..=5 {
        same_queue.enqueue(&1).await.unwrap();
        eventually(async || w.heard.all().len() == done).await;
    }
    worker.stop().await;
}

async fn another_instances_job_is_found_by_polling(w: &World) {
    let worker = Worker::start(w.scheduler(|_| Ok(())).interval(Duration::from_millis(10)));
    let elsewhere = w.instance(&w.clock).await;
    for done in 1..=5 {
        elsewhere.enqueue(&1).await.unwrap();
        eventually(async || w.heard.all().len() == done).await;
    }
    worker.stop().await;
}

async fn waits_hold_on_the_databases_own_clock(w: &World) {
    let (queue, wait) = (w.store.queue("jobs").unwrap(), Duration::from_millis(100));
    let id = queue.enqueue(&1).await.unwrap();
    let scheduler = Scheduler::new(&queue, |_| async { Err(Setback::retry("down")) });
    let worker = Worker::start(scheduler.schedule(fixed(wait).retries(2)).interval(wait / 10));
    eventually(async || w.count(Status::Failed).await == 1).await;
    worker.stop().await;

    let record = w.record(&id).await;
    assert_eq!(record.history.len(), 3);
    assert!(record.history.windows(2).all(|pair| pair[1].started_at >= pair[0].finished_at + wait));
    // Wide enough for any server's skew. It catches a wrong unit or epoch.
    let today = SystemTime::now() - secs(HOUR)..SystemTime::now() + secs(HOUR);
    assert!(today.contains(&record.summary.received_at));
    assert!(today.contains(&record.summary.finished_at.unwrap()));
}

async fn a_shutdown_lets_running_calls_end_and_claims_no_more(w: &World) {
    w.add("running").await;
    w.add("next").await;
    let (scheduler, calls) = puppet(&w.queue);
    let scheduler = w.listen(scheduler).concurrency(1).shutdown_grace(Duration::MAX);
    let (stopping, stopped) = oneshot::channel();
    let shutdown = async { stopping.send(calls.next().await).ok() };
    let finish_late = async {
        let call = stopped.await.unwrap();
        w.clock.advance(secs(30));
        // The lease is still renewed.
        eventually(async || w.summary("running").await.due_at == Some(at(90))).await;
        call.answer(Ok(()));
    };
    tokio::join!(scheduler.run_until(shutdown), finish_late).0.unwrap();

    assert_eq!(w.heard_statuses(), [Status::Done]);
    assert_eq!(w.standing("next").await, (Status::Waiting, 0));
}

async fn a_call_that_outlasts_the_grace_is_dropped_and_its_job_is_free_at_once(w: &World) {
    w.add("a").await;
    let (scheduler, calls) = puppet(&w.queue);
    let worker = Worker::start(scheduler.shutdown_grace(Duration::from_millis(10)));
    let call = calls.next().await;
    worker.stop().await;
    assert!(call.reply.is_closed());

    w.scheduler(|_| Ok(())).run_due().await.unwrap();
    assert_eq!(w.outcomes("a").await, [AttemptOutcome::Lost, AttemptOutcome::Done]);
}

async fn a_scheduler_stopped_before_it_starts_claims_nothing(w: &World) {
    w.add("a").await;
    w.scheduler(|_| Ok(())).run_until(async {}).await.unwrap();

    assert_eq!(w.standing("a").await, (Status::Waiting, 0));
}

async fn a_zero_setting_is_refused_by_name(w: &World) {
    let base = || w.scheduler(|_| Ok(()));
    let cases = [
        ("concurrency", base().concurrency(0)),
        ("interval", base().interval(Duration::ZERO)),
        ("lease", base().lease(Duration::ZERO)),
        ("defer_every", base().defer_every(Duration::ZERO)),
    ];
    for (name, scheduler) in cases {
        for result in [scheduler.run_due().await, scheduler.run_until(pending::<()>()).await] {
            let error = result.unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Invalid);
            assert_eq!(error.to_string(), format!("`{name}` must be more than zero"));
        }
    }
    let real_time = Scheduler::new(&w.store.queue::<u32>("jobs").unwrap(), |_| async { Ok(()) });
    assert_eq!(real_time.fast_forward(secs(1)).await.unwrap_err().kind(), ErrorKind::Invalid);
}

async fn huge_settings_work(w: &World) {
    w.add("a").await;
    let max = Duration::MAX;
    let scheduler = w.scheduler(|_| Ok(())).concurrency(u32::MAX).retries(u32::MAX);
    let scheduler = scheduler.interval(max).lease(max).defer_every(max).free_rejections_for(max);
    scheduler.fast_forward(max).await.unwrap();

    assert_eq!(w.heard_statuses(), [Status::Done]);
}

async fn a_refusal_that_waiting_cannot_cure_is_an_error(w: &World) {
    w.database.execute("ALTER TABLE persevere_jobs RENAME TO gone").await;
    let error = w.scheduler(|_| Ok(())).run_until(pending::<()>()).await.unwrap_err();

    assert_eq!(error.kind(), ErrorKind::Database);
    assert!(error.to_string().contains("persevere_jobs"), "{error}");
}

async fn an_answer_that_cannot_be_stored_does_not_stop_the_other_jobs(w: &World) {
    w.add("blocked").await;
    w.add("good").await;
    let stray = "INSERT INTO persevere_attempts VALUES (1, 1, 'stray', 1, 0, 0, 'done', NULL)";
    w.database.execute(stray).await;
    let error = w.scheduler(|_| Ok(())).run_due().await.unwrap_err();

    assert_eq!(error.kind(), ErrorKind::Database);
    assert_eq!(w.standing("blocked").await, (Status::Running, 0), "nothing is half written");
    assert_eq!(w.standing("good").await, (Status::Done, 1));
}
