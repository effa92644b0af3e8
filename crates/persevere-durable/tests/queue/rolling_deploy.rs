//! An old worker beside a newer one, which stores what the old one cannot read.

use persevere_durable::{Job, Queue, Scheduler, Setback, Status};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::warnings::Warnings;
use crate::world::*;

on_both_stores! {
    a_new_payload_is_left_to_a_newer_worker,
    with_no_newer_worker_it_is_rejected_at_its_deadline_and_seldom_logged,
    new_progress_is_left_to_a_newer_worker,
    the_hook_for_a_new_payload_is_left_to_a_newer_worker,
    with_no_newer_worker_the_hook_is_called_without_the_payload,
}

#[derive(Clone, Serialize, Deserialize)]
enum Old {
    Mail,
}

#[derive(Clone, Serialize, Deserialize)]
enum New {
    Mail,
    Sms,
}

fn queue<T>(w: &World, name: &str) -> Queue<T> {
    w.store.with_clock(&w.clock).queue(name).unwrap()
}

/// Its hook logs each status, and whether it got the payload.
fn worker<T>(queue: &Queue<T>) -> (Scheduler<T>, Log<(Status, bool)>)
where
    T: DeserializeOwned + Send + 'static,
{
    let heard = Log::default();
    let log = heard.clone();
    let scheduler = Scheduler::new(queue, |_| async { Ok(()) }).on_final(move |job| {
        log.push((job.status, job.payload.is_some()));
        async { Ok(()) }
    });
    (scheduler, heard)
}

async fn a_new_payload_is_left_to_a_newer_worker(w: &World) {
    let (old, new) = (queue::<Old>(w, "jobs"), queue::<New>(w, "jobs"));
    new.job(&New::Sms).id("a").enqueue().await.unwrap();
    worker(&old).0.fast_forward(secs(HOUR)).await.unwrap();
    assert_eq!(w.standing("a").await, (Status::Deferred, 0));
    assert!(w.message("a").await.contains("unknown variant `Sms`"));

    worker(&new).0.fast_forward(secs(5 * MINUTE)).await.unwrap();
    assert_eq!(w.standing("a").await, (Status::Done, 1));
}

async fn with_no_newer_worker_it_is_rejected_at_its_deadline_and_seldom_logged(w: &World) {
    let warnings = Warnings::of_a_new_queue();
    queue(w, &warnings.queue).enqueue(&New::Sms).await.unwrap();
    let (old, heard) = worker(&queue::<Old>(w, &warnings.queue));
    old.fast_forward(secs(12 * HOUR - 1)).await.unwrap();
    assert_eq!(heard.all(), []);
    old.fast_forward(secs(1)).await.unwrap();

    assert_eq!(heard.all(), [(Status::Rejected, false)]);
    assert_eq!((warnings.count("the payload cannot be read"), warnings.count("")), (8, 8));
}

async fn new_progress_is_left_to_a_newer_worker(w: &World) {
    w.add("a").await;
    let new = Scheduler::new(&w.queue, async |mut job: Job<u32>| {
        if job.progress::<New>()?.is_none() {
            job.save_progress(&New::Sms).await?;
            return Err(Setback::defer("away"));
        }
        Ok(())
    });
    new.run_due().await.unwrap();
    let old = w.scheduler(|job| Ok(job.progress::<Old>().map(drop)?));
    old.retries(0).fast_forward(secs(HOUR)).await.unwrap();
    assert_eq!(w.standing("a").await, (Status::Deferred, 0));

    new.fast_forward(secs(5 * MINUTE)).await.unwrap();
    assert_eq!(w.standing("a").await, (Status::Done, 1));
}

/// A newer worker has done job "a", and its hook has failed once.
async fn owed_to_the_hook(w: &World) {
    let new = queue::<New>(w, "jobs");
    new.job(&New::Sms).id("a").enqueue().await.unwrap();
    worker(&new).0.on_final(|_| async { Err("down".into()) }).run_due().await.unwrap();
}

async fn the_hook_for_a_new_payload_is_left_to_a_newer_worker(w: &World) {
    owed_to_the_hook(w).await;
    let (old, old_heard) = worker(&queue::<Old>(w, "jobs"));
    old.fast_forward(secs(HOUR)).await.unwrap();
    let (new, new_heard) = worker(&queue::<New>(w, "jobs"));
    new.fast_forward(secs(5 * MINUTE)).await.unwrap();

    assert_eq!((old_heard.all(), new_heard.all()), (vec![], vec![(Status::Done, true)]));
}

async fn with_no_newer_worker_the_hook_is_called_without_the_payload(w: &World) {
    owed_to_the_hook(w).await;
    let (old, heard) = worker(&queue::<Old>(w, "jobs"));
    w.clock.set(at(12 * HOUR));
    old.run_due().await.unwrap();

    assert_eq!(heard.all(), [(Status::Done, false)]);
}
