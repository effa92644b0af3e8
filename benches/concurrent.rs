//! `map_concurrent` beside a `JoinSet`, and `map_concurrent_scoped` beside `buffer_unordered`. Then
//! the memory that a million items take.
//!
//! ```text
//! cargo bench --bench concurrent
//! ```

mod support;

use std::{
    future::{pending, poll_fn, ready},
    hint::black_box,
    pin::pin,
    task::Poll,
    time::Instant,
};

use futures::{Stream, StreamExt, stream};
use persevere::prelude::*;
use support::{Contender, compare, resident_kib};
use tokio::{
    runtime::{Builder, Runtime},
    task::JoinSet,
};

const ITEMS_A_ROUND: u32 = 5000;

/// Is pending `waits` times, and wakes itself.
fn call(item: u32, mut waits: u32) -> impl Future<Output = u32> {
    poll_fn(move |cx| {
        let Some(left) = waits.checked_sub(1) else { return Poll::Ready(black_box(item)) };
        waits = left;
        cx.waker().wake_by_ref();
        Poll::Pending
    })
}

async fn consume(outputs: impl Stream) {
    let mut outputs = pin!(outputs);
    while let Some(output) = outputs.next().await {
        black_box(&output);
    }
}

async fn join_set(items: u32, limit: usize, waits: u32) {
    let mut calls = JoinSet::new();
    for item in 0..items {
        if calls.len() == limit {
            black_box(calls.join_next().await);
        }
        calls.spawn(call(item, waits));
    }
    while let Some(output) = calls.join_next().await {
        black_box(&output);
    }
}

/// The consumer is a task, as it is in a server.
fn on<'a, F: Future<Output = ()> + Send + 'static>(
    runtime: &'a Runtime,
    name: &'a str,
    run: impl Fn(u32) -> F + 'a,
) -> Contender<'a> {
    Contender::timed(name, move |items| {
        let start = Instant::now();
        runtime.block_on(runtime.spawn(run(items))).unwrap();
        start.elapsed()
    })
}

/// The first call is stuck throughout, so every later item overtakes it.
async fn memory() {
    let connect = |from: u32| ready(Ok::<_, ()>(stream::iter(from..)));
    let handle =
        |item| async move { if item == 0 { pending().await } else { call(item, 1).await } };
    let outputs = resume_stream(0, connect, |next, item| *next = item + 1)
        .map_concurrent(64, handle)
        .in_order_by_key(|&item| item)
        .with_checkpoint(|&item| item);
    let (mut outputs, mut yielded) = (pin!(outputs), 0);
    println!("Resident memory, by key and with checkpoints, behind one stuck call");
    for items in [10_000, 100_000, 1_000_000, 10_000_000] {
        yielded += outputs.as_mut().take(items - yielded).count().await;
        println!("  after {yielded:>8} items: {} KiB", resident_kib().expect("this needs Linux"));
    }
}

fn main() {
    let one = Builder::new_current_thread().enable_time().build().unwrap();
    let two = Builder::new_multi_thread().worker_threads(2).enable_time().build().unwrap();
    one.block_on(memory());

    for (limit, waits) in [(64, 0), (64, 1), (1, 1), (1000, 1), (usize::MAX, 1), (usize::MAX, 50)] {
        let calls =
            if limit == usize::MAX { "No limit".to_owned() } else { format!("{limit} at once") };
        let title = format!("{calls}, pending {waits} times");
        let call = move |item| call(item, waits);
        let items = if waits > 1 { ITEMS_A_ROUND / 10 } else { ITEMS_A_ROUND };
        for (runtime, threads) in [(&one, "one thread"), (&two, "two threads")] {
            let ours = |items| consume(stream::iter(0..items).map_concurrent(limit, call));
            let ours = vec![on(runtime, "map_concurrent", ours)];
            let peer = on(runtime, "JoinSet", |items| join_set(items, limit, waits));
            compare(&format!("{title}, {threads}"), items, ours, vec![peer]);
        }
        let ours = |items| stream::iter(0..items).map_concurrent_scoped(limit, call, consume);
        let peer = |items| consume(stream::iter(0..items).map(call).buffer_unordered(limit));
        let (ours, peer) =
            (on(&one, "map_concurrent_scoped", ours), on(&one, "buffer_unordered", peer));
        compare(&format!("{title}, in one task"), items, vec![ours], vec![peer]);
    }
}
