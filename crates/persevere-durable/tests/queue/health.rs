use std::time::Duration;

use crate::world::*;

on_both_stores! { health_follows_the_jobs_and_the_clock }

/// The age of the oldest due job, and how many are overdue, running and owed to the hook.
async fn health(w: &World) -> (Option<Duration>, u32, u32, u32) {
    let health = w.queue.health().await.unwrap();
    (health.oldest_due_age, health.overdue, health.running, health.owed_to_hook)
}

async fn health_follows_the_jobs_and_the_clock(w: &World) {
    w.store.with_clock(&w.clock).queue("other").unwrap().enqueue(&1).await.unwrap();
    assert_eq!(health(w).await, (None, 0, 0, 0));

    w.add("done").await;
    w.add_needing_confirmation("awaiting").await;
    let scheduler = w.scheduler(|_| Ok(())).confirm_within(secs(20));
    scheduler.on_final(|_| async { Err("down".into()) }).run_due().await.unwrap();
    w.add("running").await;
    w.crash_in_handler(|scheduler| scheduler).await;
    w.queue.job(&1).due_at(at(30)).enqueue().await.unwrap();
    assert_eq!(health(w).await, (None, 0, 1, 1));

    for (now, overdue, running) in [(20, 1, 1), (59, 2, 1), (60, 3, 0)] {
        w.clock.set(at(now));
        assert_eq!(health(w).await, (Some(secs(now - 20)), overdue, running, 1), "at {now}");
    }
    w.queue.cancel("awaiting", "").await.unwrap();
    assert_eq!(health(w).await, (Some(secs(30)), 2, 0, 2));
}
