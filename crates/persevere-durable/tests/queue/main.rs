//! One behaviour suite for both stores. Time is a manual clock unless a test says otherwise.

#![cfg(any(feature = "sqlite", feature = "postgres"))]

/// Runs each `async fn(&World)` as `sqlite::name`, `postgres::name` and `pgbouncer::name`.
macro_rules! on_both_stores {
    ($($test:ident),* $(,)?) => {
        on_store!(sqlite: $($test),*);
        on_store!(postgres: $($test),*);
        on_store!(pgbouncer: $($test),*);
    };
}

macro_rules! on_store {
    (sqlite: $($test:ident),* $(,)?) => {
        #[cfg(feature = "sqlite")]
        mod sqlite {$(
            #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
            async fn $test() {
                crate::world::run(crate::database::Database::sqlite().await, super::$test).await;
            }
        )*}
    };
    ($server:ident: $($test:ident),* $(,)?) => {
        mod $server {$(
            #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
            #[ignore = "needs PostgreSQL: run it under .ci/postgres"]
            async fn $test() {
                crate::world::run(crate::database::Database::$server().await, super::$test).await;
            }
        )*}
    };
}

#[path = "../support/database.rs"]
mod database;
mod proxy;
mod warnings;
mod world;

mod backlog;
mod breakers;
mod bulk_replay;
mod cancel;
mod confirmation;
mod deferral;
mod enqueue;
mod format;
mod health;
mod hooks;
mod inspect;
mod large_tables;
mod later;
mod leases;
mod locks;
#[cfg(feature = "sqlite")]
mod long_calls;
mod opening;
mod outages;
#[cfg(feature = "postgres")]
mod pooler;
#[cfg(feature = "postgres")]
mod refusals;
mod replay;
mod retries;
mod rolling_deploy;
mod running;
mod server;
#[cfg(feature = "postgres")]
mod silence;
mod spread;
mod stalls;
mod users_pool;

/// Without this, CI would stay green if `.ci/postgres` stopped passing the flag.
#[test]
fn a_run_that_requires_postgres_includes_the_ignored_tests() {
    let required = std::env::var_os("PERSEVERE_POSTGRES_REQUIRED").is_some();
    let included = std::env::args().any(|word| word == "--include-ignored" || word == "--ignored");
    assert!(included || !required, "the PostgreSQL tests did not run: pass `-- --include-ignored`");
}
