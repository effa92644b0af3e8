//! pgbouncer in transaction mode, which gives each transaction another session of the server.

use futures_util::{StreamExt, TryStreamExt, stream};
use persevere_durable::{Queue, Scheduler, Status, Store};
use sqlx::postgres::{PgConnectOptions, PgPoolOptions};
use sqlx::{Connection, Executor, PgConnection, PgPool};

use crate::database::Database;
use crate::world::*;

on_store! { pgbouncer:
    a_crowd_enqueues_while_the_scheduler_runs,
    a_users_pool_works_with_or_without_a_statement_cache,
    enqueue_in_works_outside_a_transaction_and_commits_none_of_the_users,
    enqueue_in_works_through_the_pooler_when_the_store_connects_directly,
}

on_store! { postgres: a_direct_connection_keeps_its_statements_prepared }

/// This pgbouncer has not been told to ignore the setting.
fn options(w: &World) -> PgConnectOptions {
    w.database.url.parse::<PgConnectOptions>().unwrap().extra_float_digits(None)
}

async fn two_hundred_jobs_are_done(queue: Queue<u32>) {
    let worker = Worker::start(Scheduler::new(&queue, |_| async { Ok(()) }));
    let enqueues = stream::iter(0..200).map(async |payload| queue.enqueue(&payload).await);
    enqueues.buffer_unordered(8).try_collect::<Vec<_>>().await.unwrap();
    eventually(async || queue.counts().await.unwrap()[&Status::Done] == 200).await;
    worker.stop().await;
}

async fn a_crowd_enqueues_while_the_scheduler_runs(w: &World) {
    two_hundred_jobs_are_done(w.store.queue("jobs").unwrap()).await;

    let mut client = PgConnection::connect_with(&options(w)).await.unwrap();
    for _ in 0..6 {
        let named = client.fetch_all("SELECT name FROM pg_prepared_statements").await.unwrap();
        assert_eq!(named.len(), 0, "another client could run one by mistake");
    }
}

async fn a_users_pool_works_with_or_without_a_statement_cache(w: &World) {
    for capacity in [0, 100] {
        let pool = PgPool::connect_lazy_with(options(w).statement_cache_capacity(capacity));
        let store = Store::from_postgres_pool(pool).await.unwrap();
        two_hundred_jobs_are_done(store.queue(&format!("cache of {capacity}")).unwrap()).await;
    }
}

async fn enqueue_in_works_outside_a_transaction_and_commits_none_of_the_users(w: &World) {
    let clients = stream::iter(0..8).for_each_concurrent(None, async |_| {
        let mut connection = PgConnection::connect_with(&options(w)).await.unwrap();
        for _ in 0..5 {
            w.queue.job(&1).enqueue_in(&mut connection).await.unwrap();

            let mut transaction = connection.begin().await.unwrap();
            w.queue.job(&2).enqueue_in(&mut transaction).await.unwrap();
            transaction.commit().await.unwrap();

            connection.execute("BEGIN").await.unwrap();
            w.queue.job(&3).enqueue_in(&mut connection).await.unwrap();
            connection.execute("ROLLBACK").await.unwrap();
        }
    });
    clients.await;

    assert_eq!(w.count(Status::Waiting).await, 80);
}

async fn enqueue_in_works_through_the_pooler_when_the_store_connects_directly(w: &World) {
    let direct = Store::from_postgres_pool(PgPool::connect_lazy_with(
        Database::server()
            .unwrap()
            .parse::<PgConnectOptions>()
            .unwrap()
            .database(w.database.name().unwrap()),
    ));
    let queue = direct.await.unwrap().queue::<u32>("jobs").unwrap();
    let clients = stream::iter(0..8).for_each_concurrent(None, async |_| {
        let mut connection = PgConnection::connect_with(&options(w)).await.unwrap();
        for _ in 0..5 {
            let mut transaction = connection.begin().await.unwrap();
            queue.job(&1).enqueue_in(&mut transaction).await.unwrap();
            transaction.commit().await.unwrap();
        }
    });
    clients.await;

    assert_eq!(w.count(Status::Waiting).await, 40);
}

async fn pool_of_one(w: &World) -> (Queue<u32>, PgPool) {
    let pool = PgPoolOptions::new().max_connections(1).connect_lazy(&w.database.url).unwrap();
    (Store::from_postgres_pool(pool.clone()).await.unwrap().queue("jobs").unwrap(), pool)
}

async fn a_direct_connection_keeps_its_statements_prepared(w: &World) {
    let (queue, pool) = pool_of_one(w).await;
    for payload in 0..3 {
        queue.enqueue(&payload).await.unwrap();
    }

    let sql = "SELECT 1 FROM pg_prepared_statements WHERE statement LIKE '%persevere_enqueue%'";
    assert_eq!(pool.fetch_all(sql).await.unwrap().len(), 1);

    let mut connection = PgConnection::connect(&w.database.url).await.unwrap();
    queue.job(&1).enqueue_in(&mut connection).await.unwrap();
    assert_eq!(connection.fetch_all(sql).await.unwrap().len(), 1);
}

/// As when a pooler is put in front of the server while the program runs.
#[tokio::test]
#[ignore = "needs PostgreSQL: run it under .ci/postgres"]
async fn a_store_that_finds_a_statement_gone_prepares_no_more() {
    run(Database::postgres().await, async |w: &World| {
        let (queue, pool) = pool_of_one(w).await;
        queue.counts().await.unwrap();
        pool.execute("DEALLOCATE ALL").await.unwrap();
        queue.counts().await.unwrap();
        queue.enqueue(&1).await.unwrap();

        assert_eq!(pool.fetch_all("SELECT 1 FROM pg_prepared_statements").await.unwrap().len(), 0);
    })
    .await;
}
