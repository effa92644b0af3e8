//! Release 0.1.0 writes a database, and its workers go on running while today's source migrates it.

#[path = "../tests/support/database.rs"]
mod database;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, UNIX_EPOCH};

use tokio::sync::{Semaphore, oneshot};

use crate::database::Database;

const HOUR: Duration = Duration::from_secs(3600);

macro_rules! on_both_stores {
    ($($test:ident),*) => {$(
        mod $test {
            #[tokio::test(flavor = "multi_thread")]
            async fn sqlite() {
                super::run(super::Database::sqlite().await, super::$test).await;
            }

            #[tokio::test(flavor = "multi_thread")]
            async fn postgres() {
                super::run(super::Database::postgres().await, super::$test).await;
            }
        }
    )*};
}

on_both_stores!(
    every_job_that_the_release_wrote_is_whole_and_goes_on,
    old_workers_go_on_through_the_migration,
    an_old_worker_leaves_a_cancellation_to_a_new_one
);

async fn run(database: Database, test: impl AsyncFnOnce(&str)) {
    tokio::time::timeout(HOUR / 12, test(&database.url)).await.expect("the test hangs");
    database.remove().await;
}

async fn eventually(mut check: impl AsyncFnMut() -> bool) {
    while !check().await {
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
}

async fn every_job_that_the_release_wrote_is_whole_and_goes_on(url: &str) {
    let clock = old::ManualClock::new(UNIX_EPOCH + HOUR);
    let store = old::Store::open(url).await.unwrap();
    let queue = store.with_clock(&clock).queue::<u32>("jobs").unwrap();
    let scheduler = old::Scheduler::new(&queue, |mut job| async move {
        job.save_progress(&5).await?;
        match job.id() {
            "failed" => Err(old::Setback::fail("it's \"gone\" 🦀")),
            "waiting" => Err(old::Setback::retry_after(HOUR, "busy")),
            "deferred" | "rejected" => Err(old::Setback::defer("away")),
            "running" => std::future::pending().await,
            _ => Ok(()),
        }
    });
    let scheduler = scheduler.defer_within(HOUR).interval(HOUR);
    let scheduler = scheduler.on_final(|_| async { Err("the call stays owed".into()) });
    let add = async |id: &str| queue.job(&7).id(id).needs_confirmation().enqueue().await.unwrap();
    add("rejected").await;
    add("unconfirmed").await;
    scheduler.fast_forward(HOUR).await.unwrap();
    queue.job(&7).id("done").enqueue().await.unwrap();
    for id in ["failed", "waiting", "deferred", "confirmed", "awaiting_confirmation"] {
        add(id).await;
    }
    scheduler.run_due().await.unwrap();
    let _ = queue.confirm("confirmed", "booked").await.unwrap();
    add("running").await;
    let running = async || queue.counts().await.unwrap()[&old::Status::Running] == 1;
    tokio::select! {
        _ = scheduler.run_due() => unreachable!(),
        () = eventually(running) => {}
    }
    let mut written = BTreeMap::new();
    for status in queue.counts().await.unwrap().into_keys() {
        let record = queue.get(&status.to_string()).await.unwrap().unwrap();
        assert_eq!(record.summary.status, status);
        written.insert(status.to_string(), format!("{record:?}"));
    }
    store.close().await;

    let store = new::Store::open(url).await.unwrap();
    let queue = store.with_clock(&new::ManualClock::new(clock.now())).queue::<u32>("jobs").unwrap();
    for (id, record) in &written {
        assert_eq!(&format!("{:?}", queue.get(id).await.unwrap().unwrap()), record);
    }
    assert_eq!(queue.health().await.unwrap().owed_to_hook, 5);
    let scheduler = new::Scheduler::new(&queue, |job| async move {
        assert!(job.id() == "running" || job.progress()? == Some(5));
        Ok(())
    });
    scheduler.on_final(|_| async { Ok(()) }).fast_forward(3 * HOUR).await.unwrap();
    assert_eq!(queue.counts().await.unwrap()[&new::Status::Unconfirmed], 5);
    assert_eq!(queue.purge(Duration::ZERO).await.unwrap(), 9);
}

/// The ids and statuses that a hook has heard of.
#[derive(Clone, Default)]
struct Heard(Arc<Mutex<Vec<String>>>);

impl Heard {
    fn push(&self, id: String, status: impl ToString) {
        self.0.lock().unwrap().push(format!("{id} {}", status.to_string()));
    }

    fn all(&self) -> Vec<String> {
        self.0.lock().unwrap().clone()
    }
}

/// A worker of the release. Each of its handlers needs one of `permits`, and it runs until the
/// sender is dropped.
fn old_worker(
    queue: &old::Queue<u32>,
    permits: &Arc<Semaphore>,
    heard: &Heard,
) -> (oneshot::Sender<()>, tokio::task::JoinHandle<Result<(), old::Error>>) {
    let (permits, heard) = (permits.clone(), heard.clone());
    let scheduler = old::Scheduler::new(queue, move |_| {
        let permit = permits.clone().acquire_owned();
        async { permit.await.map(|permit| permit.forget()).map_err(old::Setback::fail) }
    });
    let scheduler = scheduler.retries(0).interval(Duration::from_millis(10)).on_final(move |job| {
        heard.push(job.id, job.status);
        async { Ok(()) }
    });
    let (stop, stopped) = oneshot::channel();
    (stop, tokio::spawn(scheduler.run_until(stopped)))
}

async fn old_workers_go_on_through_the_migration(url: &str) {
    let old_queue = old::Store::open(url).await.unwrap().queue::<u32>("jobs").unwrap();
    for payload in 0..200 {
        old_queue.enqueue(&payload).await.unwrap();
    }
    let (permits, heard) = (Arc::new(Semaphore::new(150)), Heard::default());
    let (stop, worker) = old_worker(&old_queue, &permits, &heard);
    eventually(async || heard.all().len() >= 20).await;

    let new_queue = new::Store::open(url).await.unwrap().queue::<u32>("jobs").unwrap();
    for payload in 0..10 {
        old_queue.enqueue(&payload).await.unwrap();
        new_queue.enqueue(&payload).await.unwrap();
    }
    permits.add_permits(70);
    eventually(async || heard.all().len() == 220).await;
    drop(stop);
    worker.await.unwrap().unwrap();

    let done = new_queue.list(new::Status::Done, None, 1000).await.unwrap();
    assert_eq!(Vec::from_iter(done.iter().map(|job| job.attempts)), [1; 220]);
    let restarted = old::Store::open(url).await.unwrap_err();
    assert_eq!(restarted.kind(), old::ErrorKind::NewerFormat);
}

async fn an_old_worker_leaves_a_cancellation_to_a_new_one(url: &str) {
    let old_queue = old::Store::open(url).await.unwrap().queue::<u32>("jobs").unwrap();
    old_queue.job(&1).id("a").enqueue().await.unwrap();
    let (permits, heard) = (Arc::new(Semaphore::new(0)), Heard::default());
    let (stop, worker) = old_worker(&old_queue, &permits, &heard);
    eventually(async || old_queue.counts().await.unwrap()[&old::Status::Running] == 1).await;

    let new_queue = new::Store::open(url).await.unwrap().queue::<u32>("jobs").unwrap();
    assert_eq!(new_queue.cancel("a", "").await.unwrap(), new::Status::Cancelled);
    new_queue.job(&1).id("b").enqueue().await.unwrap();
    permits.add_permits(2);
    eventually(async || !heard.all().is_empty()).await;
    drop(stop);
    worker.await.unwrap().unwrap();
    assert_eq!(heard.all(), ["b done"]);
    assert_eq!(old_queue.get("a").await.unwrap_err().kind(), old::ErrorKind::Database);

    let log = heard.clone();
    let scheduler = new::Scheduler::new(&new_queue, |_| async { Ok(()) }).on_final(move |job| {
        log.push(job.id, job.status);
        async { Ok(()) }
    });
    eventually(async || scheduler.run_due().await.is_ok() && heard.all().len() == 2).await;
    assert_eq!(heard.all(), ["b done", "a cancelled"]);
}
