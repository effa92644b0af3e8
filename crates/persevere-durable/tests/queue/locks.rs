//! A table that someone else has locked, as a migration does.

use std::collections::HashSet;

use futures_util::future::join_all;
use persevere_durable::{AttemptOutcome, Queue, Scheduler, Status, Store};
use sqlx::{Any, AssertSqlSafe, Executor, Transaction};

use crate::world::*;

on_store! { postgres:
    workers_wait_with_two_statements_each_and_then_run_every_job,
    handlers_that_save_progress_wait_one_at_a_time,
    a_job_that_is_claimed_between_two_locks_starts,
    an_enqueue_that_was_given_up_ends_on_the_server,
    an_enqueue_that_arrives_after_its_deadline_stores_nothing,
}

on_store! { sqlite: an_enqueue_that_was_given_up_is_not_stored_by_a_patient_pool }

async fn lock_jobs(w: &World) -> Transaction<'static, Any> {
    let mut lock = w.database.raw.begin().await.unwrap();
    lock.execute("LOCK TABLE persevere_jobs").await.unwrap();
    lock
}

/// The server processes that have waited for the table for at least `millis`.
async fn waiting(w: &World, millis: i32) -> Vec<i32> {
    let sql = "SELECT pid FROM pg_locks WHERE relation = 'persevere_jobs'::regclass AND NOT granted
               AND waitstart <= clock_timestamp() - $1 * interval '1 ms'";
    sqlx::query_scalar(sql).bind(millis).fetch_all(&w.database.raw).await.unwrap()
}

/// Watches until `statements` have waited, two of them at once, and gives the most that did at once.
async fn most_waiting(w: &World, statements: usize, millis: i32) -> usize {
    let (mut seen, mut most) = (HashSet::new(), 0);
    eventually(async || {
        let now = waiting(w, millis).await;
        most = most.max(now.len());
        seen.extend(now);
        seen.len() >= statements && most >= 2
    })
    .await;
    most
}

async fn workers_wait_with_two_statements_each_and_then_run_every_job(w: &World) {
    let queues = join_all((0..3).map(|_| w.instance(&w.clock))).await;
    let mut lock = lock_jobs(w).await;
    let workers = Vec::from_iter(queues.iter().map(|queue| {
        let scheduler = Scheduler::new(queue, |_| async { Ok(()) });
        Worker::start(w.listen(scheduler).retries(0).lease(secs(12)))
    }));
    assert!((2..=6).contains(&most_waiting(w, 15, 100).await));
    lock.execute(AssertSqlSafe(fill_statement(100, DUE))).await.unwrap();
    lock.commit().await.unwrap();

    eventually(async || w.heard.all().len() == 100).await;
    join_all(workers.into_iter().map(Worker::stop)).await;
    assert!(w.heard.all().iter().all(|job| (job.status, job.attempts) == (Status::Done, 1)));
}

async fn handlers_that_save_progress_wait_one_at_a_time(w: &World) {
    w.fill(5, DUE).await;
    let (scheduler, calls) = puppet(&w.queue);
    let worker = Worker::start(w.listen(scheduler).lease(secs(18)));
    let running = join_all((0..5).map(|_| calls.next())).await;
    let lock = lock_jobs(w).await;
    let saves = running.into_iter().map(async |mut call| {
        call.job.save_progress(&1).await.unwrap();
        call.answer(Ok(()));
    });
    let watch = async {
        let most = most_waiting(w, 3, 500).await;
        lock.rollback().await.unwrap();
        most
    };

    assert_eq!(tokio::join!(join_all(saves), watch).1, 2);
    worker.stop().await;
    assert_eq!(w.outcomes("job 5").await, [AttemptOutcome::Done]);
}

/// If it waited for the second lock, a takeover could cost it an attempt that never began.
async fn a_job_that_is_claimed_between_two_locks_starts(w: &World) {
    async fn until_waiting(lock: &mut Transaction<'static, Any>, mode: &str, millis: i32) {
        let sql =
            "SELECT 1 FROM pg_locks WHERE relation = 'persevere_jobs'::regclass AND mode LIKE $1
                   AND NOT granted AND waitstart <= clock_timestamp() - $2 * interval '1 ms'";
        let query = || sqlx::query(sql).bind(mode).bind(millis);
        eventually(async || query().fetch_optional(&mut **lock).await.unwrap().is_some()).await;
    }
    let queue = w.store.queue("jobs").unwrap();
    queue.enqueue(&1).await.unwrap();
    let mut lock = lock_jobs(w).await;
    let (scheduler, calls) = puppet(&queue);
    let worker = Worker::start(scheduler.lease(secs(6)));
    // The claim may give up just before its turn, and is then given another.
    let claimed = || sqlx::query("SELECT 1 FROM persevere_jobs WHERE status = 'running'");
    while claimed().fetch_optional(&mut *lock).await.unwrap().is_none() {
        until_waiting(&mut lock, "Row%", 2100).await;
        let hand_over = async move {
            until_waiting(&mut lock, "AccessExclusiveLock", 0).await;
            lock.rollback().await.unwrap();
        };
        lock = tokio::join!(lock_jobs(w), hand_over).0;
    }

    assert_eq!(calls.next().await.job.attempt(), 1);
    worker.kill().await;
    lock.rollback().await.unwrap();
}

/// A store's first enqueue and its later ones take different paths.
async fn an_enqueue_that_was_given_up_ends_on_the_server(w: &World) {
    w.add("before").await;
    let new_store = w.instance(&w.clock).await;
    let lock = lock_jobs(w).await;
    tokio::select! {
        _ = async { tokio::join!(w.queue.enqueue(&1), new_store.enqueue(&2)) } => unreachable!(),
        () = eventually(async || waiting(w, 0).await.len() == 2) => {}
    }
    eventually(async || waiting(w, 0).await.is_empty()).await;
    lock.rollback().await.unwrap();

    assert_eq!(w.count(Status::Waiting).await, 1);
}

async fn an_enqueue_that_arrives_after_its_deadline_stores_nothing(w: &World) {
    let late = "SELECT persevere_enqueue('jobs', 'late', '1', false, 0, NULL, 0, NULL, 1)";
    let error = w.database.raw.execute(late).await.unwrap_err();

    assert!(error.to_string().contains("the time limit of the call has passed"), "{error}");
    assert_eq!(w.count(Status::Waiting).await, 0);
}

#[cfg(feature = "postgres")]
#[tokio::test]
#[ignore = "needs PostgreSQL: run it under .ci/postgres"]
async fn a_users_pool_and_transaction_keep_their_own_limits() {
    run(crate::database::Database::postgres().await, own_limits_are_kept).await;
}

#[cfg(feature = "postgres")]
async fn own_limits_are_kept(w: &World) {
    const LIMITS: &str = "SELECT concat_ws(' ', current_setting('lock_timeout'),
        current_setting('statement_timeout'), current_setting('idle_in_transaction_session_timeout'))";
    let limits = || sqlx::query_scalar::<_, String>(LIMITS);
    let url = format!("{}&options[statement_timeout]=1h", w.database.url);
    let pool = sqlx::postgres::PgPoolOptions::new().max_connections(1).connect_lazy(&url).unwrap();
    let store = Store::from_postgres_pool(pool.clone()).await.unwrap();
    let queue: Queue<u32> = store.queue("jobs").unwrap();
    for payload in 0..2 {
        queue.enqueue(&payload).await.unwrap();
    }
    Scheduler::new(&queue, |_| async { Ok(()) }).run_due().await.unwrap();

    let mut transaction = pool.begin().await.unwrap();
    queue.job(&3).enqueue_in(&mut transaction).await.unwrap();
    assert_eq!(limits().fetch_one(&mut *transaction).await.unwrap(), "0 1h 0");
    transaction.commit().await.unwrap();

    let lock = lock_jobs(w).await;
    let mut transaction = pool.begin().await.unwrap();
    transaction.execute("SET LOCAL lock_timeout = '20ms'").await.unwrap();
    let error = queue.job(&4).enqueue_in(&mut transaction).await.unwrap_err();
    assert_eq!(error.kind(), persevere_durable::ErrorKind::Unavailable);
    assert!(error.to_string().contains("lock timeout"), "{error}");
    lock.rollback().await.unwrap();
}

#[cfg(feature = "sqlite")]
async fn an_enqueue_that_was_given_up_is_not_stored_by_a_patient_pool(w: &World) {
    use sqlx::sqlite::{SqliteConnectOptions, SqlitePoolOptions};

    let options: SqliteConnectOptions = w.database.url.parse().unwrap();
    let pool = SqlitePoolOptions::new().max_connections(1);
    let store = Store::from_sqlite_pool(pool.connect_lazy_with(options.busy_timeout(secs(HOUR))));
    let queue: Queue<u32> = store.await.unwrap().queue("jobs").unwrap();
    let lock = w.database.raw.begin_with("BEGIN IMMEDIATE").await.unwrap();
    tokio::time::timeout(secs(1) / 5, queue.enqueue(&1)).await.unwrap_err();
    lock.rollback().await.unwrap();

    // The pool has one connection, so the first statement has ended by now.
    queue.enqueue(&2).await.unwrap();
    assert_eq!(w.count(Status::Waiting).await, 1);
}
