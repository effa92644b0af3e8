//! Calls that take minutes or hours on tokio's clock, with the default settings.

use std::future::pending;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::sync::oneshot::error::TryRecvError;
use tokio::sync::{mpsc, oneshot};

use crate::database::Database;
use crate::world::*;

/// Moves tokio's clock on, and lets the tasks that this wakes run.
async fn pass(time: Duration) {
    tokio::time::advance(time).await;
    for _ in 0..10 {
        tokio::task::yield_now().await;
    }
}

/// Runs `test` on a paused clock that only [`pass`] moves. It stands while a blocking task runs.
async fn on_a_held_clock(test: impl AsyncFnOnce(&World)) {
    let world = World::new(Database::sqlite().await).await;
    let (_hold, held) = std::sync::mpsc::channel::<()>();
    let limit = tokio::task::spawn_blocking(move || held.recv_timeout(secs(5 * MINUTE)));
    tokio::time::pause();
    tokio::select! {
        () = test(&world) => {}
        _ = limit => panic!("the test hangs"),
    }
}

#[tokio::test]
async fn by_default_a_handler_has_an_hour_and_a_hook_five_minutes() {
    on_a_held_clock(async |w: &World| {
        w.fill(10, DUE).await;
        let (scheduler, calls) = puppet(&w.queue);
        let (hooks, mut hook_calls) = mpsc::unbounded_channel();
        let worker = Worker::start(scheduler.retries(0).on_final(move |_| {
            let (alive, call) = oneshot::channel::<()>();
            hooks.send(call).unwrap();
            async move {
                let _alive = alive;
                pending().await
            }
        }));
        let hung = join_all((0..10).map(|_| calls.next())).await;
        pass(secs(HOUR - 1)).await;
        assert!(hung.iter().all(|call| !call.reply.is_closed()));
        pass(secs(2)).await;
        assert!(hung.iter().all(|call| call.reply.is_closed()));

        let mut hook = hook_calls.recv().await.unwrap();
        assert_eq!(
            w.message("job 1").await.split("; ").last(),
            Some("last failure: the handler timed out after 3600s")
        );
        pass(secs(5 * MINUTE - 1)).await;
        assert_eq!(hook.try_recv(), Err(TryRecvError::Empty));
        pass(secs(2)).await;
        assert_eq!(hook.try_recv(), Err(TryRecvError::Closed));
        worker.kill().await;
    })
    .await;
}

#[tokio::test]
async fn a_worker_that_stays_full_is_logged_at_growing_intervals() {
    on_a_held_clock(async |w: &World| {
        let (queue, warnings) = w.watched_queue();
        for payload in 0..41 {
            queue.enqueue(&payload).await.unwrap();
        }
        let (scheduler, calls) = puppet(&queue);
        let worker = Worker::start(scheduler.concurrency(1));
        for _ in 0..40 {
            let call = calls.next().await;
            for _ in 0..5 {
                pass(secs(3)).await;
            }
            call.answer(Ok(()));
        }
        worker.kill().await;

        // After 12, 42, 72, 132, 252 and 492 of the 600 seconds.
        assert_eq!(warnings.count("no handler call has ended"), 6);
    })
    .await;
}
