//! A debug build copies a future for each call that it passes through, so a large one needs care.

use std::{hint::black_box, thread};

use persevere::Policy;
use tokio::time::timeout;

use crate::support::*;

/// glibc gives a new thread the stack of an ended one that is large enough. At this size a test
/// thread's is too small, and the cases below come in rising order.
const SIZE: usize = 384 * 1024;

async fn large() -> Result<u8, u16> {
    let buffer = [7; SIZE];
    tokio::task::yield_now().await;
    Ok(black_box(&buffer)[0])
}

/// Runs `call` on a stack with room for this many copies of the future. An overflow aborts.
fn fits<F: Future<Output = Option<u8>> + Send + 'static>(copies: usize, call: fn() -> F) {
    let call = Box::pin(call());
    let run = || {
        tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap().block_on(call)
    };
    let worker = thread::Builder::new().stack_size(copies * SIZE + SIZE * 3 / 4).spawn(run);
    assert_eq!(worker.unwrap().join().unwrap(), Some(7));
}

#[test]
fn a_call_needs_no_more_stack_than_two_tokio_timeouts_around_a_block() {
    fits(6, || async { timeout(HOUR, timeout(HOUR, large())).await.ok()?.ok()?.ok() });
    fits(7, || async { Policy::default().run(large).await.ok() });
    fits(7, || async { large().timeout_each(HOUR).timeout_total(HOUR).await.ok() });
    fits(7, || async { Policy::default().apply(defer(large), always).await.ok() });
    fits(8, || async {
        timeout(HOUR, async { timeout(HOUR, large()).await }).await.ok()?.ok()?.ok()
    });
    fits(8, || async {
        defer(large)
            .timeout_each(HOUR)
            .retry_when(always, immediate())
            .timeout_total(HOUR)
            .await
            .ok()
    });
}
