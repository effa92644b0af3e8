//! Real threads and runtimes, on the real clock.

use futures::TryStreamExt;
use tokio::{runtime::Builder, task::yield_now};

use crate::*;

async fn echo(item: u32) -> u32 {
    if item.is_multiple_of(3) {
        tokio::spawn(yield_now()).await.unwrap();
    }
    item
}

#[tokio::test(flavor = "multi_thread", worker_threads = 3)]
async fn no_wake_up_and_no_output_is_lost_between_threads() {
    for limit in [1, 7, 300] {
        in_both_forms!(stream::iter(0..3000), limit, echo, |outputs| {
            // In a task of its own, the stream is polled beside its scope.
            let outputs = outputs.in_order_by_key(|item| item % 50).timeout_total(ms(60_000));
            let mut all: Vec<_> = tokio::spawn(outputs.try_collect()).await.unwrap().unwrap();
            all.sort_by_key(|item| item % 50);
            let mut expected: Vec<_> = (0..3000).collect();
            expected.sort_by_key(|item| item % 50);
            assert_eq!(all, expected);
        });
    }
}

#[test]
fn a_stream_whose_calls_went_with_their_runtime_is_cancelled() {
    let runtime = || Builder::new_current_thread().enable_time().build().unwrap();
    let call = |is_stuck| async move {
        if is_stuck {
            pending().await
        }
    };
    let mut outputs = pin!(stream::iter([false, false, true, false]).map_concurrent(2, call));
    let mut seen = Vec::new();
    while let Some(output) = runtime().block_on(outputs.next()) {
        seen.push(output.map_err(|error| error.kind()));
    }
    assert_eq!(seen, [Ok(()), Ok(()), Err(Cancelled)]);
}
