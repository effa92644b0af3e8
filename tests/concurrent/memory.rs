//! What is held does not grow with the number of items.

use crate::*;

/// The most bytes that `work` has allocated at once.
fn peak<F: Future>(work: impl FnOnce() -> F) -> u64 {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime = runtime.enable_time().start_paused(true).build().unwrap();
    allocation_counter::measure(|| drop(runtime.block_on(async { work().await }))).bytes_max
}

/// The call of item 0 never ends.
async fn stuck_at_first(item: u32) -> u32 {
    if item == 0 { pending().await } else { item }
}

#[test]
fn the_items_that_overtake_a_stuck_call_take_no_room() {
    let run = |items: u32| async move {
        let connect = |from| ready(Ok::<_, u16>(stream::iter(from..)));
        let source = || resume_stream(0, connect, |cursor, item| *cursor = item + 1);
        in_both_forms!(source(), 8, stuck_at_first, |outputs| {
            let outputs = outputs.in_order_by_key(|&item| item).with_checkpoint(|&item| item);
            let uncommitted =
                outputs.take(items as usize).filter(|it| ready(matches!(it, Ok((_, None)))));
            assert_eq!(uncommitted.count().await, items as usize);
        });
    };
    let (few, many) = (peak(|| run(2000)), peak(|| run(20_000)));
    assert!(many <= few + few / 4, "{few} bytes, and then {many}");
}

#[tokio::test(start_paused = true)]
async fn other_keys_pass_a_stuck_one_until_its_items_fill_the_room() {
    let read = Cell::new(0);
    let source = || stream::iter(0..).inspect(|_| read.set(read.get() + 1));
    in_both_forms!(source(), 4, stuck_at_first, |outputs| {
        let outputs = outputs.in_order_by_key(|item| item % 2).timeout_total(HOUR);
        let passed = outputs.filter(|output| ready(output.is_ok())).count().await;
        assert_eq!((read.take() - passed, passed), (4 + 1024, 1027));
    });
    in_both_forms!(source(), 4, stuck_at_first, |outputs| {
        assert_eq!(timed(outputs.in_order().timeout_total(ms(9))).await, [(9, Err(TotalTimeout))]);
        assert_eq!(read.take(), 4);
    });
}

#[tokio::test(start_paused = true)]
async fn the_tasks_of_a_burst_end_once_the_feed_is_quiet() {
    let source = stream::repeat(10).take(1000).chain(stream::once(wait(500)));
    let counted = tokio::join!(source.map_concurrent(1000, wait).count(), async {
        sleep(ms(5)).await;
        let in_burst = tasks();
        sleep(ms(100)).await;
        (in_burst, tasks())
    });
    assert_eq!(counted, (1001, (1000, 0)));
}

#[tokio::test(start_paused = true)]
async fn with_no_limit_each_output_that_has_waited_makes_room_for_one_item() {
    let read = Cell::new(0);
    let source = || stream::iter(0..).inspect(|_| read.set(read.get() + 1));
    in_both_forms!(source(), usize::MAX, ready::<u64>, |outputs| {
        let mut outputs = pin!(outputs);
        assert_eq!(outputs.as_mut().take(2).count().await, 2);
        sleep(ms(1)).await;
        read.set(0);
        assert_eq!((outputs.take(100).count().await, read.get()), (100, 100));
    });
}

#[tokio::test(start_paused = true)]
async fn the_lanes_of_a_scoped_burst_are_freed_once_the_feed_is_quiet() {
    let source = stream::repeat(10).take(1000).chain(stream::pending());
    let freed = source.map_concurrent_scoped(1000, wait, |outputs| async {
        let mut outputs = pin!(outputs);
        assert_eq!(outputs.as_mut().take(1000).count().await, 1000);
        -allocation_counter::measure(|| assert!(outputs.next().now_or_never().is_none()))
            .count_current
    });
    assert!(freed.await >= 1000);
}

#[tokio::test(start_paused = true)]
async fn outputs_that_wait_hold_back_new_calls_only_under_a_high_limit() {
    for (burst, limit, expected) in [(2, 10, 9), (1000, usize::MAX, 1)] {
        let read = Cell::new(0);
        let source = || {
            let later = stream::repeat(10).inspect(|_| read.set(read.get() + 1));
            stream::repeat(10)
                .take(burst)
                .chain(sleep(ms(20)).map(move |()| later).flatten_stream())
        };
        in_both_forms!(source(), limit, wait, |outputs| {
            let mut outputs = pin!(outputs);
            outputs.next().await;
            sleep(ms(50)).await;
            outputs.next().await;
            assert_eq!(read.take(), expected, "after a burst of {burst}");
        });
    }
}

#[tokio::test(start_paused = true)]
async fn no_idle_task_is_left_when_the_stream_ends() {
    let source = stream::iter([10, 20]).chain(stream::pending()).take_until(sleep(ms(50)));
    assert_eq!((source.map_concurrent(3, wait).count().await, tasks()), (2, 0));
}
