use std::time::Duration;

use persevere_durable::{Setback, Status};

use crate::world::*;

on_both_stores! {
    jobs_are_counted_and_listed_by_status_in_pages,
    purge_takes_only_jobs_that_have_been_final_for_long_enough,
    purge_goes_on_past_one_batch,
}

async fn jobs_are_counted_and_listed_by_status_in_pages(w: &World) {
    for n in 0..7 {
        w.queue.job(&n).id(format!("job {}", 9 - n)).enqueue().await.unwrap();
    }
    let even = |n: u32| n.is_multiple_of(2).then_some(()).ok_or_else(|| Setback::defer("odd"));
    w.scheduler(move |job| even(job.payload)).run_due().await.unwrap();

    let counts = w.queue.counts().await.unwrap();
    assert_eq!([Status::Done, Status::Deferred, Status::Failed].map(|s| counts[&s]), [4, 3, 0]);
    let first = w.queue.list(Status::Done, None, 3).await.unwrap();
    let second = w.queue.list(Status::Done, first.last(), u32::MAX).await.unwrap();
    let ids: Vec<_> = first.iter().chain(&second).map(|job| &job.id).collect();
    assert_eq!((first.len(), ids), (3, Vec::from_iter(&[9, 7, 5, 3].map(|n| format!("job {n}")))));
    assert_eq!(first[0], w.summary("job 9").await);
    assert_eq!(w.queue.list(Status::Done, None, 0).await.unwrap(), []);
}

async fn purge_takes_only_jobs_that_have_been_final_for_long_enough(w: &World) {
    let scheduler = w.scheduler(|job| match job.id() {
        "waiting" => Err(Setback::retry_after(secs(HOUR), "later")),
        "failed" => Err(Setback::fail("no")),
        _ => Ok(()),
    });
    for id in ["waiting", "failed", "done"] {
        w.add(id).await;
    }
    w.add_needing_confirmation("awaiting").await;
    scheduler.fast_forward(secs(1)).await.unwrap();
    w.add("recent").await;
    scheduler.fast_forward(secs(99)).await.unwrap();

    assert_eq!(w.queue.purge(Duration::MAX).await.unwrap(), 0);
    assert_eq!(w.queue.purge(secs(100)).await.unwrap(), 2);
    assert_eq!(w.queue.counts().await.unwrap().values().sum::<u32>(), 3);
    let attempts = sqlx::query("SELECT 1 FROM persevere_attempts").fetch_all(&w.database.raw);
    assert_eq!(attempts.await.unwrap().len(), 3, "their history goes with them");
    assert!(w.queue.job(&1).id("done").enqueue().await.unwrap().is_new);
    assert_eq!(w.outcomes("done").await, []);
}

async fn purge_goes_on_past_one_batch(w: &World) {
    let fill = "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 2500)
                INSERT INTO persevere_jobs (queue, id, status, received_at, finished_at, payload)
                SELECT 'jobs', 'job ' || i, 'done', 0, 0, '1' FROM n";
    w.database.execute(fill).await;

    assert_eq!(w.queue.purge(secs(HOUR)).await.unwrap(), 2500);
}

#[cfg(feature = "sqlite")]
#[tokio::test]
async fn purge_takes_the_history_through_a_pool_without_foreign_keys() {
    run(crate::database::Database::sqlite().await, async |w: &World| {
        w.add("done").await;
        w.add_needing_confirmation("awaiting").await;
        w.scheduler(|_| Ok(())).run_due().await.unwrap();
        let options: sqlx::sqlite::SqliteConnectOptions = w.database.url.parse().unwrap();
        let pool = sqlx::SqlitePool::connect_lazy_with(options.foreign_keys(false));
        let store = persevere_durable::Store::from_sqlite_pool(pool).await.unwrap();
        let queue = store.with_clock(&w.clock).queue::<u32>("jobs").unwrap();

        assert_eq!(queue.purge(secs(0)).await.unwrap(), 1);
        let left = sqlx::query_scalar::<_, i64>("SELECT job FROM persevere_attempts");
        assert_eq!(left.fetch_all(&w.database.raw).await.unwrap(), [2]);
    })
    .await;
}
