use persevere::schedule::fixed;
use persevere_durable::{Scheduler, Setback, Status};

use crate::world::*;

on_both_stores! {
    the_hook_hears_each_final_outcome_once,
    a_crash_in_the_hook_does_not_lose_the_call,
    a_hook_that_fails_or_panics_is_called_again_each_interval,
    a_scheduler_without_a_hook_leaves_owed_calls_alone,
    a_hook_may_enqueue_the_next_job,
}

/// Finishes job "a" and leaves its hook call owed.
async fn owe_a_call(w: &World) {
    w.add("a").await;
    w.scheduler(|_| Ok(())).on_final(|_| async { Err("not now".into()) }).run_due().await.unwrap();
}

async fn the_hook_hears_each_final_outcome_once(w: &World) {
    w.add("a").await;
    let scheduler = w.scheduler(|job| match job.attempt() {
        1 => Err(Setback::retry_after(secs(20), "later")),
        _ => Err(Setback::fail("never")),
    });
    scheduler.schedule(fixed(secs(1))).fast_forward(secs(HOUR)).await.unwrap();

    let [told] = &w.heard.all()[..] else { panic!("{:?}", w.heard.all()) };
    assert_eq!((&*told.id, told.run, told.status, told.attempts), ("a", 1, Status::Failed, 2));
    assert_eq!((told.finished_at, told.payload), (at(20), Some(7)));
    assert_eq!(told.message.as_deref(), Some("never"));
}

async fn a_crash_in_the_hook_does_not_lose_the_call(w: &World) {
    w.add("a").await;
    let entered = Log::default();
    let log = entered.clone();
    let worker = Worker::start(w.scheduler(|_| Ok(())).on_final(move |finished| {
        log.push(finished);
        std::future::pending()
    }));
    eventually(async || entered.all().len() == 1).await;
    worker.kill().await;

    let successor = w.scheduler(|_| panic!("the job is done"));
    successor.fast_forward(secs(59)).await.unwrap();
    assert_eq!(w.heard.all(), [], "the call is leased");
    successor.fast_forward(secs(HOUR)).await.unwrap();
    assert_eq!(w.heard.all(), entered.all());
    assert_eq!(w.standing("a").await, (Status::Done, 1));
}

async fn a_hook_that_fails_or_panics_is_called_again_each_interval(w: &World) {
    w.add("a").await;
    let (calls, clock) = (Log::default(), w.clock.clone());
    let log = calls.clone();
    let scheduler = w.scheduler(|_| Ok(())).interval(secs(7)).retries(0).on_final(move |_| {
        let call = log.push(clock.now());
        assert!(call != 2, "the second call panics");
        async move { if call < 4 { Err("down".into()) } else { Ok(()) } }
    });
    scheduler.fast_forward(secs(HOUR)).await.unwrap();

    assert_eq!(calls.all(), [0, 7, 14, 21].map(at));
}

async fn a_scheduler_without_a_hook_leaves_owed_calls_alone(w: &World) {
    owe_a_call(w).await;
    Scheduler::new(&w.queue, |_| async { Ok(()) }).fast_forward(secs(HOUR)).await.unwrap();
    assert_eq!(w.queue.purge(secs(0)).await.unwrap(), 0);

    w.scheduler(|_| Ok(())).run_due().await.unwrap();
    assert_eq!(w.heard_statuses(), [Status::Done]);
    assert_eq!(w.queue.purge(secs(0)).await.unwrap(), 1);
}

async fn a_hook_may_enqueue_the_next_job(w: &World) {
    w.add("a").await;
    let queue = w.queue.clone();
    let scheduler = w.scheduler(|_| Ok(())).on_final(move |_| {
        let queue = queue.clone();
        async move { Ok(queue.job(&8).id("b").enqueue().await.map(drop)?) }
    });
    scheduler.run_due().await.unwrap();

    assert_eq!(w.standing("b").await, (Status::Done, 1));
}
