//! One behaviour suite for both stores. Time is a manual clock unless a test says otherwise.

#![cfg(any(feature = "sqlite", feature = "postgres"))]

/// Runs each `async fn(&World)` as `sqlite::name` and as `postgres::name`.
macro_rules! on_both_stores {
    ($($test:ident),* $(,)?) => {
        on_store!(sqlite: $($test),*);
        on_store!(postgres: $($test),*);
    };
}

macro_rules! on_store {
    ($store:ident: $($test:ident),* $(,)?) => {
        mod $store {$(
            #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
            async fn $test() {
                crate::world::run(crate::database::Database::$store().await, super::$test).await;
            }
        )*}
    };
}

#[path = "../support/database.rs"]
mod database;
mod world;

mod breakers;
mod confirmation;
mod deferral;
mod enqueue;
mod format;
mod hooks;
mod inspect;
mod leases;
mod opening;
mod outages;
mod replay;
mod retries;
mod running;
mod server;
