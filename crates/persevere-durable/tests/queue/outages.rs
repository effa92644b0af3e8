//! A database that goes away at the worst moment.

use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use persevere_durable::{AttemptOutcome, Cancellation, Confirmation, Scheduler, Status};

use crate::proxy::{Proxy, queue_at};
use crate::world::*;

on_store! { postgres:
    losing_any_one_reply_loses_and_repeats_nothing,
    a_cancel_whose_reply_is_lost_still_knows_that_it_won,
    a_connection_that_falls_silent_is_replaced,
    an_outage_longer_than_the_lease_loses_no_answer,
    a_shutdown_does_not_wait_for_the_database_to_return,
}

on_store! { sqlite: a_file_that_someone_else_has_locked_is_waited_for }

/// The server has acted by the time it replies, so this leaves each commit's outcome unknown once.
async fn losing_any_one_reply_loses_and_repeats_nothing(w: &World) {
    let (proxy, url) = Proxy::start(w).await;
    let queue = queue_at(w, &url).await;
    let ran = Log::default();
    let log = ran.clone();
    let scheduler = w.listen(Scheduler::new(&queue, move |mut job| {
        log.push(job.id().to_owned());
        async move { Ok(job.save_progress(&1).await?) }
    }));
    let scheduler = scheduler.retries(0);

    let mut ids = Vec::new();
    // Until the story has needed fewer replies than it was allowed.
    while proxy.replies_left.swap(ids.len() as i64, SeqCst) < 0 {
        let id = queue.job(&1).needs_confirmation().enqueue().await.unwrap().id;
        scheduler.run_due().await.unwrap();
        let confirmation = queue.confirm(&id, "").await.unwrap();
        assert_eq!(confirmation, Confirmation::Accepted);
        scheduler.run_due().await.unwrap();

        assert_eq!(w.outcomes(&id).await, [AttemptOutcome::Done], "at reply {}", ids.len());
        ids.push(id);
    }
    assert!(ids.len() > 20, "only {} replies were lost", ids.len());
    assert_eq!(ran.all(), ids);
    assert_eq!(Vec::from_iter(w.heard.all().into_iter().map(|told| told.id)), ids);
    assert_eq!(w.count(Status::Confirmed).await as usize, ids.len());
}

async fn a_cancel_whose_reply_is_lost_still_knows_that_it_won(w: &World) {
    let (proxy, url) = Proxy::start(w).await;
    let queue = queue_at(w, &url).await;
    let mut lost = 0;
    while proxy.replies_left.load(SeqCst) < 0 {
        let id = w.queue.enqueue(&1).await.unwrap();
        // Each round starts from the same connection, with its statements prepared.
        queue.cancel(&w.queue.enqueue(&1).await.unwrap(), "").await.unwrap();
        proxy.replies_left.store(lost, SeqCst);
        assert_eq!(queue.cancel(&id, "").await.unwrap(), Cancellation::Accepted, "reply {lost}");
        lost += 1;
    }
    assert!(lost > 5, "only {lost} replies were lost");
}

async fn a_connection_that_falls_silent_is_replaced(w: &World) {
    let (proxy, url) = Proxy::start(w).await;
    let queue = queue_at(w, &url).await;
    proxy.stalls.store(true, SeqCst);
    let id = queue.enqueue(&1).await.unwrap();

    assert!(!proxy.stalls.load(SeqCst), "a reply was swallowed");
    assert_eq!(w.count(Status::Waiting).await, 1);
    assert_eq!(w.standing(&id).await, (Status::Waiting, 0));
}

async fn an_outage_longer_than_the_lease_loses_no_answer(w: &World) {
    w.add("answered").await;
    w.add("still running").await;
    let (proxy, url) = Proxy::start(w).await;
    let (scheduler, calls) = puppet(&queue_at(w, &url).await);
    let worker = Worker::start(w.listen(scheduler));
    let mut running = [calls.next().await, calls.next().await];
    running.sort_by_key(|call| call.job.id() != "answered");
    let [first, mut second] = running;
    proxy.go_down(|| first.answer(Ok(()))).await;
    w.clock.advance(secs(HOUR));
    second.reply.closed().await;
    w.add("new").await;
    proxy.down.send_replace(false);

    calls.next().await.answer(Ok(()));
    calls.next().await.answer(Ok(()));
    eventually(async || w.heard.all().len() == 3).await;
    worker.stop().await;
    for id in ["answered", "new"] {
        assert_eq!(w.outcomes(id).await, [AttemptOutcome::Done], "{id}");
    }
    assert_eq!(w.outcomes("still running").await, [AttemptOutcome::Lost, AttemptOutcome::Done]);
}

async fn a_shutdown_does_not_wait_for_the_database_to_return(w: &World) {
    let (proxy, url) = Proxy::start(w).await;
    let (scheduler, _) = puppet(&queue_at(w, &url).await);
    let scheduler = w.listen(scheduler).interval(Duration::from_millis(5));
    let worker = Worker::start(scheduler.shutdown_grace(Duration::MAX));
    proxy.go_down(|| ()).await;

    worker.stop().await;
    assert!(*proxy.down.borrow());
}

#[cfg(feature = "sqlite")]
async fn a_file_that_someone_else_has_locked_is_waited_for(w: &World) {
    use persevere_durable::Store;
    use sqlx::sqlite::{SqliteConnectOptions, SqlitePoolOptions};

    // A refused connection is closed, so new connections count the tries.
    let connects = Log::default();
    let log = connects.clone();
    let pool = SqlitePoolOptions::new().after_connect(move |_, _| {
        log.push(());
        Box::pin(async { Ok(()) })
    });
    let options: SqliteConnectOptions = w.database.url.parse().unwrap();
    let pool = pool.connect_lazy_with(options.busy_timeout(Duration::ZERO));
    let store = Store::from_sqlite_pool(pool).await.unwrap();
    let queue = store.with_clock(&w.clock).queue::<u32>("jobs").unwrap();

    let lock = w.database.raw.begin_with("BEGIN IMMEDIATE").await.unwrap();
    let unlock = async {
        eventually(async || connects.all().len() > 4).await;
        lock.rollback().await.unwrap();
    };
    let id = tokio::join!(queue.enqueue(&1), unlock).0.unwrap();
    assert_eq!(w.standing(&id).await, (Status::Waiting, 0));
}
