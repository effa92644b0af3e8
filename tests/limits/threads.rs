//! Real threads and the real clock, so only counts are asserted.

use std::sync::{
    Arc,
    atomic::{AtomicU32, Ordering::SeqCst},
};

use crate::support::*;

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn no_permit_is_lost_or_doubled_among_tasks_that_come_and_leave() {
    let (bulkhead, limiter) = (Bulkhead::new(3), RateLimiter::new(200_000, SECOND));
    let running = Arc::new(AtomicU32::new(0));
    let tasks = (0..100).map(|task| {
        let (bulkhead, limiter, running) = (bulkhead.clone(), limiter.clone(), running.clone());
        tokio::spawn(async move {
            let attempt = || async {
                let beside = running.fetch_add(1, SeqCst);
                tokio::task::yield_now().await;
                running.fetch_sub(1, SeqCst);
                beside
            };
            let mut most = 0;
            for call in 0..30 {
                if (task + call) % 3 == 0 {
                    drop(bulkhead.acquire().now_or_never());
                    drop(limiter.acquire().now_or_never());
                }
                let chain = defer(attempt).bulkhead(&bulkhead).rate_limit(&limiter);
                most = most.max(chain.await.unwrap() + 1);
            }
            most
        })
    });
    let most = join_all(tasks).timeout_total(300 * SECOND).await.expect("a waiter was never woken");
    assert_eq!(most.into_iter().map(Result::unwrap).max(), Some(3));
    assert_eq!((bulkhead.in_use(), bulkhead.waiting(), limiter.waiting()), (0, 0, 0));
}
