//! What only a server has: a clock and rights of its own.

use std::time::UNIX_EPOCH;

use persevere::schedule::fixed;
use persevere_durable::{Setback, Status, Store};

use crate::world::*;

on_store! { postgres: times_follow_the_servers_clock_and_not_the_workers, opening_a_current_database_writes_nothing }

async fn times_follow_the_servers_clock_and_not_the_workers(w: &World) {
    // With `pg_catalog` last in the search path, this stands in for the server's clock.
    let set_server_clock = async |seconds: u64| {
        let sql = "CREATE OR REPLACE FUNCTION statement_timestamp() RETURNS timestamptz STABLE";
        w.database
            .execute(&format!("{sql} LANGUAGE sql AS 'SELECT to_timestamp({seconds})'"))
            .await;
    };
    set_server_clock(1_000_000).await;
    let since = |seconds: u64| UNIX_EPOCH + secs(1_000_000 + seconds);
    let store = Store::open(format!("{},pg_catalog", w.database.url)).await.unwrap();
    let queue = store.queue("jobs").unwrap();
    let id = queue.enqueue(&1).await.unwrap();
    let (scheduler, calls) = puppet(&queue);
    let worker = Worker::start(scheduler.schedule(fixed(secs(HOUR))));
    let call = calls.next().await;
    assert_eq!(w.summary(&id).await.due_at, Some(since(60)));

    call.answer(Err(Setback::retry("down")));
    eventually(async || w.standing(&id).await == (Status::Waiting, 1)).await;
    assert!((since(HOUR)..since(2 * HOUR)).contains(&w.summary(&id).await.due_at.unwrap()));
    set_server_clock(1_000_000 + 2 * HOUR).await;
    calls.next().await.answer(Ok(()));
    worker.stop().await;
    assert_eq!(w.starts(&id).await, [since(0), since(2 * HOUR)]);
}

async fn opening_a_current_database_writes_nothing(w: &World) {
    w.add("a").await;
    let read_only = format!("{}&options[default_transaction_read_only]=on", w.database.url);
    let queue = Store::open(read_only).await.unwrap().queue::<u32>("jobs").unwrap();

    assert_eq!(queue.counts().await.unwrap()[&Status::Waiting], 1);
}
