//! Connections that stop forwarding and are never closed.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use futures_util::future::{LocalBoxFuture, join_all, try_join_all};
use futures_util::{FutureExt, TryFutureExt};
use persevere_durable::{AttemptOutcome, Error, ErrorKind, Queue, Scheduler, Status, Store};
use sqlx::Connection;
use tokio::time::Instant;

use crate::database::Database;
use crate::proxy::{Proxy, queue_at};
use crate::warnings::Warnings;
use crate::world::*;

on_store! { postgres:
    a_users_pool_of_one_gets_its_place_back,
    a_lease_is_renewed_over_another_connection,
    one_dead_connection_has_all_the_idle_ones_checked,
    a_dead_connection_that_has_locked_the_job_does_not_cost_its_lease,
    a_handler_that_is_cut_off_is_dropped_when_the_lease_ends,
    it_is_dropped_on_the_real_clock_too,
    so_is_a_hook_and_that_is_logged,
}

async fn pool_of_one(url: &str) -> (Store, sqlx::PgPool) {
    let pool = sqlx::postgres::PgPoolOptions::new().max_connections(1).connect_lazy(url).unwrap();
    (Store::from_postgres_pool(pool.clone()).await.unwrap(), pool)
}

/// Nothing will answer, so paused time can jump from one limit to the next.
#[tokio::test]
#[ignore = "needs PostgreSQL: run it under .ci/postgres"]
async fn each_call_returns_within_its_stated_time() {
    run(Database::postgres().await, async |w: &World| {
        let (proxy, url) = Proxy::start(w).await;
        let (users_store, pool) = pool_of_one(&url).await;
        let stores = [Store::open(&url).await.unwrap(), users_store];
        let mut own_connection = sqlx::PgConnection::connect(&url).await.unwrap();
        let queues = stores.each_ref().map(|store| store.queue::<u32>("jobs").unwrap());
        let schedulers = queues.each_ref().map(|queue| Scheduler::new(queue, |_| async { Ok(()) }));
        let mut calls: Vec<LocalBoxFuture<'_, Result<(), Error>>> =
            vec![queues[0].job(&1).enqueue_in(&mut own_connection).map_ok(drop).boxed_local()];
        for (queue, scheduler) in queues.iter().zip(&schedulers) {
            calls.extend([
                queue.counts().map_ok(drop).boxed_local(),
                queue.purge(secs(0)).map_ok(drop).boxed_local(),
                queue.list(Status::Done, None, 1).map_ok(drop).boxed_local(),
                queue.get("a").map_ok(drop).boxed_local(),
                queue.health().map_ok(drop).boxed_local(),
                queue.enqueue(&1).map_ok(drop).boxed_local(),
                queue.confirm("a", "").map_ok(drop).boxed_local(),
                queue.cancel("a", "").map_ok(drop).boxed_local(),
                queue.replay("a").boxed_local(),
                queue.replay_many(Status::Failed, .., 1).map_ok(drop).boxed_local(),
                scheduler.run_due().boxed_local(),
            ]);
        }
        calls.push(Store::from_postgres_pool(pool.clone()).map_ok(drop).boxed_local());
        proxy.silence_all();
        tokio::time::pause();

        // A timer rounds up to the next millisecond.
        let seconds_since = |start: Instant| (start.elapsed().as_millis() as f64 / 1e3).round();
        let start = Instant::now();
        for result in join_all(calls).await {
            assert_eq!(result.unwrap_err().kind(), ErrorKind::Unavailable);
        }
        assert_eq!(seconds_since(start), 30.0);
        tokio::time::resume();

        proxy.silence_open_connections();
        let _in_use = pool.acquire().await.unwrap();
        proxy.silence_all();
        tokio::time::pause();
        let start = Instant::now();
        join_all(stores.iter().map(Store::close)).await;
        assert_eq!(seconds_since(start), 10.0);
        tokio::time::resume();
    })
    .await;
}

/// The connection falls silent between the call's last reply and the pool's ping.
async fn a_users_pool_of_one_gets_its_place_back(w: &World) {
    let (proxy, url) = Proxy::start(w).await;
    let (store, pool) = pool_of_one(&url).await;
    proxy.stalls_after_commit.store(true, SeqCst);
    store.queue::<u32>("jobs").unwrap().counts().await.unwrap();

    sqlx::query("SELECT 1").execute(&pool).await.unwrap();
    assert!(!proxy.stalls_after_commit.load(SeqCst), "a connection fell silent");
}

/// Runs job "a" with a lease of 10 seconds, which must be renewed after the `trouble`.
async fn keeps_its_lease(w: &World, queue: &Queue<u32>, trouble: impl AsyncFnOnce(&mut Call)) {
    w.add("a").await;
    let (scheduler, calls) = puppet(queue);
    let worker = Worker::start(scheduler.concurrency(1).lease(secs(10)));
    let mut call = calls.next().await;
    trouble(&mut call).await;
    w.clock.advance(secs(4));
    eventually(async || w.summary("a").await.due_at == Some(at(14))).await;

    call.answer(Ok(()));
    eventually(async || w.count(Status::Done).await == 1).await;
    worker.kill().await;
    assert_eq!(w.outcomes("a").await, [AttemptOutcome::Done]);
}

async fn a_lease_is_renewed_over_another_connection(w: &World) {
    let (proxy, url) = Proxy::start(w).await;
    let queue = queue_at(w, &url).await;
    // Fills the pool with connections that will all be dead.
    join_all((0..10).map(|_| queue.counts())).await;

    keeps_its_lease(w, &queue, async |_| proxy.silence_open_connections()).await;
}

/// Trying them in turn would outlast the lease.
async fn one_dead_connection_has_all_the_idle_ones_checked(w: &World) {
    const DEAD: u32 = 20;
    let (proxy, url) = Proxy::start(w).await;
    let reused = Arc::new(AtomicU32::new(0));
    let counter = reused.clone();
    let pool =
        sqlx::postgres::PgPoolOptions::new().max_connections(DEAD).test_before_acquire(false);
    let pool = pool.before_acquire(move |_, _| {
        counter.fetch_add(1, SeqCst);
        Box::pin(async { Ok(true) })
    });
    let pool = pool.connect_lazy(&url).unwrap();
    let store = Store::from_postgres_pool(pool.clone()).await.unwrap();
    drop(try_join_all((0..DEAD).map(|_| pool.acquire())).await.unwrap());
    eventually(async || pool.num_idle() == DEAD as usize).await;
    proxy.silence_open_connections();
    reused.store(0, SeqCst);

    let queue = store.queue::<u32>("jobs").unwrap();
    // The warning names no queue, but no other test has this lease.
    let mut warnings = Warnings::of_a_new_queue();
    warnings.queue = "waiting for the database".to_owned();
    Scheduler::new(&queue, |_| async { Ok(()) }).lease(secs(78) / 10).run_due().await.unwrap();
    assert_ne!(warnings.count("no reply in 1.3s"), 0, "it gave up after a sixth of the lease");
    assert!((1..DEAD).contains(&reused.load(SeqCst)), "{reused:?}");
}

async fn a_dead_connection_that_has_locked_the_job_does_not_cost_its_lease(w: &World) {
    let (proxy, url) = Proxy::start(w).await;
    let queue = queue_at(w, &url).await;
    let stall_in_a_save = async |call: &mut Call| {
        proxy.stalls_in_update.store(true, SeqCst);
        // The server never hears that the client has gone, so it must free the row by itself.
        let silence = async {
            eventually(async || !proxy.stalls_in_update.load(SeqCst)).await;
            proxy.silence_open_connections();
        };
        tokio::select! {
            _ = call.job.save_progress(&1) => {}
            () = silence => {}
        }
    };

    keeps_its_lease(w, &queue, stall_in_a_save).await;
}

async fn a_handler_that_is_cut_off_is_dropped_when_the_lease_ends(w: &World) {
    w.add("a").await;
    let (proxy, url) = Proxy::start(w).await;
    let (scheduler, calls) = puppet(&queue_at(w, &url).await);
    let worker = Worker::start(scheduler.lease(secs(6)));
    let mut call = calls.next().await;
    // A renewal moves the end. The next job shows that the worker knows of it.
    w.clock.advance(secs(2));
    w.add("b").await;
    let mut second = calls.next().await;
    proxy.silence_all();

    w.clock.set(at(7));
    tokio::time::timeout(secs(1) / 10, call.reply.closed()).await.expect_err("a second is left");
    w.clock.set(at(8));
    tokio::join!(call.reply.closed(), second.reply.closed());

    proxy.silence_open_connections();
    for _ in 0..2 {
        calls.next().await.answer(Ok(()));
    }
    eventually(async || w.count(Status::Done).await == 2).await;
    worker.kill().await;
    assert_eq!(w.outcomes("a").await, [AttemptOutcome::Lost, AttemptOutcome::Done]);
}

async fn it_is_dropped_on_the_real_clock_too(w: &World) {
    let (proxy, url) = Proxy::start(w).await;
    let queue = Store::open(url).await.unwrap().queue::<u32>("jobs").unwrap();
    queue.enqueue(&1).await.unwrap();
    let (scheduler, calls) = puppet(&queue);
    let worker = Worker::start(scheduler.lease(secs(1)));
    let mut call = calls.next().await;
    proxy.silence_all();

    call.reply.closed().await;
    worker.kill().await;
}

async fn so_is_a_hook_and_that_is_logged(w: &World) {
    let (proxy, url) = Proxy::start(w).await;
    let warnings = Warnings::of_a_new_queue();
    let store = Store::open(url).await.unwrap().with_clock(&w.clock);
    let queue = store.queue(&warnings.queue).unwrap();
    queue.enqueue(&1).await.unwrap();
    let running = Arc::new(());
    let weak = Arc::downgrade(&running);
    let worker = Worker::start(Scheduler::new(&queue, |_| async { Ok(()) }).on_final(move |_| {
        let held = weak.upgrade();
        std::future::pending().map(move |()| held.map(drop).ok_or("the test has ended".into()))
    }));
    eventually(async || Arc::strong_count(&running) == 2).await;
    proxy.silence_all();
    w.clock.advance(secs(60));

    eventually(async || Arc::strong_count(&running) == 1).await;
    assert_eq!(warnings.count("the lease has ended, so the hook is dropped"), 1);
    worker.kill().await;
}
