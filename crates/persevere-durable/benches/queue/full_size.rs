//! Measurements that take minutes, and so run only when they are named.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use persevere::breaker::{CircuitBreaker, Trip};
use persevere_durable::{Scheduler, Setback, Store};
use tokio::time::sleep;

use crate::{DUE, Table, median};

const HEALTHY: &str = "healthy";

fn now_millis() -> u128 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_millis()
}

/// 100,000 jobs behind a breaker that opens for a minute at a time, and two healthy jobs a second.
pub async fn backlog(table: Table) {
    table.fill(100_000, DUE).await;
    let received_now = format!("UPDATE persevere_jobs SET received_at = {}", now_millis());
    table.database.execute(&received_now).await;
    let breaker = CircuitBreaker::builder(Trip::consecutive(1)).open_for(Duration::from_mins(1));
    let (breaker, delays) = (breaker.build(), Arc::new(Mutex::new(Vec::new())));
    let log = delays.clone();
    // Through a store of its own, so that no enqueue wakes it.
    let queue = Store::open(&table.database.url).await.unwrap().queue::<String>("jobs").unwrap();
    let scheduler = Scheduler::new(&queue, move |job| {
        let (breaker, log) = (breaker.clone(), log.clone());
        async move {
            if job.payload == HEALTHY {
                log.lock().unwrap().push(job.received_at().elapsed().unwrap_or_default());
                return Ok(());
            }
            breaker.try_acquire()?.failure("down");
            Err(Setback::retry("down"))
        }
    });
    let (start, mut sent) = (Instant::now(), 0);
    let send = async {
        while start.elapsed() < Duration::from_secs(198) {
            table.queue.enqueue(&HEALTHY.to_owned()).await.unwrap();
            sent += 1;
            sleep(Duration::from_millis(500)).await;
        }
        sleep(Duration::from_secs(2)).await;
    };
    scheduler.run_until(send).await.unwrap();

    let updates = sqlx::query_scalar("SELECT CAST(sum(revision) AS BIGINT) FROM persevere_jobs");
    let updates: i64 = updates.fetch_one(&table.database.raw).await.unwrap();
    let delays = delays.lock().unwrap().clone();
    let (ran, latest) = (delays.len(), delays.iter().max().unwrap());
    println!("  backlog: {updates} updates; {ran} of {sent} healthy jobs, up to {latest:.2?} late");
    table.remove().await;
}

/// `health`, and a `purge` that deletes nothing, among 10 million finished jobs.
pub async fn finished(table: Table) {
    table.fill(10_000_000, &format!("'done', CAST(NULL AS BIGINT), {}", now_millis())).await;
    let (mut health, mut purge) = (Vec::new(), Vec::new());
    for _ in 0..21 {
        let start = Instant::now();
        assert_eq!(table.queue.health().await.unwrap().overdue, 0);
        health.push(start.elapsed().as_secs_f64() * 1e3);
        let start = Instant::now();
        assert_eq!(table.queue.purge(Duration::from_hours(24)).await.unwrap(), 0);
        purge.push(start.elapsed().as_secs_f64() * 1e3);
    }
    let [health, purge] = [health, purge].map(|times| median(times.into_iter()));
    println!("  among 10,000,000 finished jobs: health {health:.2} ms, purge {purge:.2} ms");
    table.remove().await;
}
