//! A pool that the store shares with the rest of the user's program.

#[cfg(feature = "postgres")]
mod of_postgres {
    use std::sync::Arc;
    use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

    use persevere_durable::{ErrorKind, Queue, Scheduler, Status, Store};
    use sqlx::postgres::PgPoolOptions;
    use sqlx::{Executor, PgPool};

    use crate::world::*;

    on_store! { postgres:
        a_connection_that_was_left_in_a_transaction_is_replaced,
        enqueue_in_a_failed_transaction_is_refused,
        a_busy_store_lets_the_user_have_the_only_connection,
        calls_in_a_row_share_one_borrowing,
    }

    async fn queue_on(w: &World, options: PgPoolOptions) -> (Queue<u32>, PgPool) {
        let pool = options.connect_lazy(&w.database.url).unwrap();
        let store = Store::from_postgres_pool(pool.clone()).await.unwrap();
        (store.with_clock(&w.clock).queue("jobs").unwrap(), pool)
    }

    async fn a_connection_that_was_left_in_a_transaction_is_replaced(w: &World) {
        let (queue, pool) = queue_on(w, PgPoolOptions::new().max_connections(1)).await;
        for (sql, fails) in
            [("BEGIN; SELECT 1 / 0", true), ("BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT 1", false)]
        {
            w.add(sql).await;
            assert_eq!(pool.execute(sql).await.is_err(), fails);
            Scheduler::new(&queue, |_| async { Ok(()) }).run_due().await.unwrap();
            assert_eq!(w.standing(sql).await, (Status::Done, 1));
        }
    }

    async fn enqueue_in_a_failed_transaction_is_refused(w: &World) {
        let (queue, pool) = queue_on(w, PgPoolOptions::new()).await;
        let mut transaction = pool.begin().await.unwrap();
        transaction.execute("SELECT 1 / 0").await.unwrap_err();

        let error = queue.job(&1).enqueue_in(&mut transaction).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Database, "{error}");
    }

    async fn a_busy_store_lets_the_user_have_the_only_connection(w: &World) {
        let (queue, pool) = queue_on(w, PgPoolOptions::new().max_connections(1)).await;
        let busy = async {
            loop {
                queue.enqueue(&1).await.unwrap();
            }
        };
        let queries = async {
            for _ in 0..10 {
                pool.execute("SELECT 1").await.unwrap();
            }
        };
        tokio::select! {
            biased;
            () = busy => {}
            () = queries => {}
        }
        eventually(async || pool.num_idle() == 1).await;
    }

    /// Each borrowing costs three pings.
    async fn calls_in_a_row_share_one_borrowing(w: &World) {
        let borrowings = Arc::new(AtomicU32::new(0));
        let counter = borrowings.clone();
        let options = PgPoolOptions::new().max_connections(2).before_acquire(move |_, _| {
            counter.fetch_add(1, SeqCst);
            Box::pin(async { Ok(true) })
        });
        let (queue, pool) = queue_on(w, options).await;
        let both = (pool.acquire().await.unwrap(), pool.acquire().await.unwrap());
        drop(both);

        // On a busy machine, one call can take longer than a connection is kept.
        eventually(async || {
            eventually(async || pool.num_idle() == 2).await;
            borrowings.store(0, SeqCst);
            for payload in 0..2 {
                queue.enqueue(&payload).await.unwrap();
            }
            borrowings.load(SeqCst) == 1
        })
        .await;
    }
}

#[cfg(feature = "sqlite")]
mod of_sqlite {
    use persevere_durable::{ErrorKind, Scheduler, Status, Store};
    use sqlx::Executor;
    use sqlx::sqlite::SqlitePoolOptions;

    use crate::world::*;

    on_store! { sqlite:
        a_connection_that_cannot_write_is_replaced,
        a_file_that_cannot_be_written_ends_the_scheduler,
    }

    async fn a_connection_that_cannot_write_is_replaced(w: &World) {
        let pool = SqlitePoolOptions::new().max_connections(1).connect_lazy(&w.database.url);
        let pool = pool.unwrap();
        let store = Store::from_sqlite_pool(pool.clone()).await.unwrap();
        let queue = store.with_clock(&w.clock).queue::<u32>("jobs").unwrap();
        for sql in ["BEGIN", "PRAGMA query_only = ON"] {
            w.add(sql).await;
            pool.execute(sql).await.unwrap();
            Scheduler::new(&queue, |_| async { Ok(()) }).run_due().await.unwrap();
            assert_eq!(w.standing(sql).await, (Status::Done, 1));
        }
    }

    async fn a_file_that_cannot_be_written_ends_the_scheduler(w: &World) {
        w.add("a").await;
        let pool = SqlitePoolOptions::new().connect_lazy(&w.database.url.replace("=rwc", "=ro"));
        let store = Store::from_sqlite_pool(pool.unwrap()).await.unwrap();
        let queue = store.with_clock(&w.clock).queue::<u32>("jobs").unwrap();
        let scheduler = Scheduler::new(&queue, |_| async { Ok(()) });

        let error = scheduler.run_until(std::future::pending::<()>()).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Database);
        assert!(error.to_string().contains("readonly"), "{error}");
    }
}
