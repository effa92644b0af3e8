//! Calls that must not read the finished jobs. These count the database's work, not its time.

use persevere_durable::{Scheduler, Status, Store};

use crate::database::Database;
use crate::world::*;

const FINISHED: u32 = 20_000;

/// More than five times, because PostgreSQL may then change to a plan that ignores the arguments.
async fn use_the_queue(w: &World, store: Store) {
    let queue = store.with_clock(&w.clock).queue::<u32>("jobs").unwrap();
    for _ in 0..8 {
        assert_eq!(queue.health().await.unwrap().overdue, 0);
        assert_eq!(queue.purge(secs(HOUR)).await.unwrap(), 0);
        assert_eq!(queue.replay_many(Status::Done, ..at(0), 10).await.unwrap(), 0);
        assert_eq!(queue.replay_many(Status::Done, .., 1).await.unwrap(), 1);
        Scheduler::new(&queue, |_| async { Ok(()) }).run_due().await.unwrap();
    }
}

#[cfg(feature = "sqlite")]
#[tokio::test]
async fn sqlite_reads_only_what_it_needs() {
    run(Database::sqlite().await, async |w: &World| {
        w.fill(FINISHED, DONE).await;
        let pool = sqlx::sqlite::SqlitePoolOptions::new().max_connections(1);
        let pool = pool.connect(&w.database.url).await.unwrap();
        let hundreds_of_steps = Log::default();
        let (log, mut connection) = (hundreds_of_steps.clone(), pool.acquire().await.unwrap());
        connection.lock_handle().await.unwrap().set_progress_handler(100, move || log.push(()) > 0);
        drop(connection);
        use_the_queue(w, Store::from_sqlite_pool(pool).await.unwrap()).await;

        let steps = 100 * hundreds_of_steps.all().len() as u32;
        assert!((1..FINISHED).contains(&steps), "{steps} steps");
    })
    .await;
}

#[cfg(feature = "sqlite")]
#[tokio::test]
async fn a_purge_that_deletes_nothing_does_not_need_sqlites_write_lock() {
    run(Database::sqlite().await, async |w: &World| {
        w.fill(10, DONE).await;
        let lock = w.database.raw.begin_with("BEGIN IMMEDIATE").await.unwrap();

        assert_eq!(w.queue.purge(secs(HOUR)).await.unwrap(), 0);
        lock.rollback().await.unwrap();
    })
    .await;
}

#[cfg(feature = "postgres")]
#[tokio::test]
#[ignore = "needs PostgreSQL: run it under .ci/postgres"]
async fn postgres_reads_only_what_it_needs() {
    run(Database::postgres().await, async |w: &World| {
        w.fill(FINISHED, DONE).await;
        w.database.execute("ANALYZE persevere_jobs").await;
        let pool = sqlx::postgres::PgPoolOptions::new().max_connections(1);
        let pool = pool.connect(&w.database.url).await.unwrap();
        use_the_queue(w, Store::from_postgres_pool(pool.clone()).await.unwrap()).await;

        sqlx::query("SELECT pg_stat_force_next_flush()").execute(&pool).await.unwrap();
        let read = "SELECT sum(pg_stat_get_tuples_returned(oid))::bigint FROM pg_class
                    WHERE relnamespace = current_schema()::regnamespace";
        let rows: i64 = sqlx::query_scalar(read).fetch_one(&pool).await.unwrap();
        assert!((1..i64::from(FINISHED)).contains(&rows), "{rows} rows");
    })
    .await;
}
