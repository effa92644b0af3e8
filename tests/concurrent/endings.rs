//! Signals, totals and drops, written above and below.

use persevere::Chain;
use tokio::task::yield_now;

use crate::*;

/// A connection that stays up after these items.
fn feed<const N: usize>(items: [u64; N]) -> impl Stream<Item = u64> {
    stream::iter(items).chain(stream::pending())
}

#[tokio::test(start_paused = true)]
async fn what_is_written_above_ends_only_the_source() {
    let source = || feed([100, 10, 200]).into_chain();
    let expected = |kind| [(10, Ok(10)), (100, Ok(100)), (210, Ok(200)), (210, Err(kind))];
    in_both_forms!(source().stop_on(sleep(ms(50))), 2, wait, |outputs| {
        assert_eq!(timed(outputs).await, expected(Cancelled));
    });
    in_both_forms!(source().cancel_on(sleep(ms(50))), 2, wait, |outputs| {
        assert_eq!(timed(outputs).await, expected(Cancelled));
    });
    in_both_forms!(source().timeout_total(ms(50)), 2, wait, |outputs| {
        assert_eq!(timed(outputs).await, expected(TotalTimeout));
    });
}

#[tokio::test(start_paused = true)]
async fn a_total_above_lets_no_item_be_read_late() {
    let source = || stream::iter([100, 100, 1, 1, 1]).timeout_total(ms(50));
    in_both_forms!(source(), 2, wait, |outputs| {
        let outputs = outputs.in_order().read_ahead(9);
        assert_eq!(
            timed(outputs).await,
            [(100, Ok(100)), (100, Ok(100)), (100, Err(TotalTimeout))]
        );
    });
}

#[tokio::test(start_paused = true)]
async fn a_stop_closes_the_connection_and_calls_what_a_batch_above_holds() {
    let server = Script::new().item_after(ms(10), 100).hang();
    let outputs = defer_stream(|| server.stream())
        .batch(5, HOUR)
        .map_concurrent(2, |batch| wait(batch[0].into()))
        .stop_on(sleep(ms(50)));
    assert_eq!(timed(outputs).await, [(150, Ok(100)), (150, Err(Cancelled))]);
    assert_eq!((drops(&server), tasks()), (vec![50], 0));
}

#[tokio::test(start_paused = true)]
async fn a_stop_goes_through_every_stage_and_leaves_batches_whole() {
    in_both_forms!(feed([100, 10, 200]), 2, wait, |outputs| {
        let outputs = outputs.map_concurrent(1, wait).batch(2, HOUR).stop_on(sleep(ms(50)));
        let expected = [(200, Ok(vec![10, 100])), (420, Ok(vec![200])), (420, Err(Cancelled))];
        assert_eq!(timed(outputs).await, expected);
    });
}

#[tokio::test(start_paused = true)]
async fn a_stop_lets_a_running_fetch_finish_and_calls_its_item() {
    in_both_forms!(defer(|| wait(30)).repeat(immediate()), 4, wait, |outputs| {
        let expected = [(60, Ok(30)), (90, Ok(30)), (90, Err(Cancelled))];
        assert_eq!(timed(outputs.stop_on(sleep(ms(40)))).await, expected);
    });
}

#[tokio::test(start_paused = true)]
async fn a_stop_starts_no_other_connection() {
    let server = Script::new().item_after(ZERO, 100).fail_after(ms(10), 503);
    let source = || defer_stream(|| server.stream()).map_value(u64::from);
    let above = source().retry_when(always, fixed(ms(50))).map_concurrent(2, wait);
    assert_eq!(timed(above.stop_on(sleep(ms(30)))).await, [(100, Ok(100)), (100, Err(Cancelled))]);
    assert_eq!(starts(&server).len(), 1);

    let server = Script::new().item_after(ZERO, 100).fail_after(ms(10), 503);
    let below = defer_stream(|| server.stream()).map_concurrent(2, |item| wait(item.into()));
    let below = below.retry_when(always, fixed(ms(50))).stop_on(sleep(ms(30)));
    assert_eq!(timed(below).await, [(100, Ok(100)), (100, Err(Cancelled))]);
    assert_eq!(starts(&server).len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_stop_that_finishes_the_connection_calls_all_its_items() {
    let source = || defer_stream(|| stream::iter([40, 40]).then(wait)).repeat(immediate());
    in_both_forms!(source(), 2, wait, |outputs| {
        let outputs = outputs.stop_on(sleep(ms(10))).finish_connection();
        assert_eq!(timed(outputs).await, [(80, Ok(40)), (120, Ok(40)), (120, Err(Cancelled))]);
    });
}

#[tokio::test(start_paused = true)]
async fn a_cancellation_cuts_a_stop_short() {
    in_both_forms!(feed([60, 900]), 2, wait, |outputs| {
        let outputs = outputs.batch(5, HOUR).stop_on(sleep(ms(50))).cancel_on(sleep(ms(80)));
        assert_eq!(timed(outputs).await, [(80, Ok(vec![60])), (80, Err(Cancelled))]);
    });
}

#[tokio::test(start_paused = true)]
async fn a_cancellation_drops_the_calls_of_every_stage_before_it_yields_what_is_ready() {
    let alive = Alive::default();
    in_both_forms!(feed([1, 2, 9000]), 4, |item| alive.wait(item), |outputs| {
        let outputs = outputs.map_concurrent(4, |item| alive.wait(item + 10));
        let mut outputs = pin!(outputs.cancel_on(sleep(ms(50))));
        assert_eq!(outputs.next().await, Some(Ok(11)));
        sleep(ms(100)).await;
        assert_eq!((outputs.next().await, alive.count()), (Some(Ok(12)), 0));
        assert_eq!(timed(outputs).await, [(0, Err(Cancelled))]);
        yield_now().await;
        assert_eq!(tasks(), 0);
    });
}

#[tokio::test(start_paused = true)]
async fn a_total_drops_the_calls_while_the_consumer_is_busy() {
    let alive = Alive::default();
    in_both_forms!(feed([10, 20, 900]), 4, |item| alive.wait(item), |outputs| {
        let mut outputs = pin!(outputs.timeout_total(ms(50)));
        assert_eq!(outputs.next().await, Some(Ok(10)));
        sleep(ms(39)).await;
        assert_eq!(alive.count(), 1);
        sleep(ms(2)).await;
        assert_eq!(alive.count(), 0);
        assert_eq!(timed(outputs).await, [(0, Ok(20)), (0, Err(TotalTimeout))]);
    });
}

#[tokio::test(start_paused = true)]
async fn a_total_keeps_the_failure_of_the_source() {
    in_both_forms!(stream::iter([Ok(900), Err(503)]), 4, wait, |outputs| {
        let last = pin!(outputs.timeout_total(ms(50))).next().await.unwrap();
        assert_eq!(summary(last), (TotalTimeout, 1, 50, Some(503)));
    });
}

#[tokio::test(start_paused = true)]
async fn an_ending_that_has_already_come_makes_no_call() {
    let call = |_| -> std::future::Ready<()> { panic!("a call was made") };
    let outputs = || feed([1]).map_concurrent(2, call);
    assert_eq!(timed(outputs().stop_on(ready(()))).await, [(0, Err(Cancelled))]);
    assert_eq!(timed(outputs().cancel_on(ready(()))).await, [(0, Err(Cancelled))]);
    assert_eq!(timed(outputs().timeout_total(ZERO)).await, [(0, Err(TotalTimeout))]);
}

#[tokio::test(start_paused = true)]
async fn a_drop_ends_the_calls_at_once_and_leaves_no_task() {
    let alive = Alive::default();
    in_both_forms!(feed([10, 900, 900]), 4, |item| alive.wait(item), |outputs| {
        let mut outputs = Box::pin(outputs);
        assert_eq!((outputs.next().await, alive.count()), (Some(Ok(10)), 2));
        drop(outputs);
        assert_eq!(alive.count(), 0);
        yield_now().await;
        assert_eq!(tasks(), 0);
    });
}

#[tokio::test(start_paused = true)]
async fn no_task_is_left_when_the_stream_ends() {
    let mut outputs = pin!(stream::iter([10, 30, 20, 5]).map_concurrent(3, wait));
    assert_eq!((outputs.as_mut().count().await, tasks()), (4, 0));
}

#[tokio::test(start_paused = true)]
async fn a_stream_that_outlives_its_scope_is_cancelled() {
    let unpolled: Chain<_, _, _, _> = feed([10]).map_concurrent_scoped(2, wait, ready).await;
    assert_eq!(timed(unpolled).await, [(0, Err(Cancelled))]);

    let (first, rest) = feed([10, 900])
        .map_concurrent_scoped(2, wait, |it| StreamExt::into_future(Box::pin(it)))
        .await;
    assert_eq!((first, timed(rest).await), (Some(Ok(10)), vec![(0, Err(Cancelled))]));
}

#[tokio::test(start_paused = true)]
async fn a_cancellation_of_the_consumer_ends_the_calls_while_it_is_busy() {
    let alive = Alive::default();
    in_both_forms!(feed([10, 900]), 4, |item| alive.wait(item), |outputs| {
        let consumer = outputs.for_each(|_| sleep(HOUR)).into_chain();
        let error = consumer.cancel_on(sleep(ms(50))).await.unwrap_err();
        assert_eq!((error.kind(), error.elapsed(), alive.count()), (Cancelled, ms(50), 0));
    });
}

#[tokio::test(start_paused = true)]
async fn a_stop_waits_for_the_calls_through_an_observer() {
    let source = || stream::iter([10, 20]).chain(stream::pending());
    in_both_forms!(source(), 3, wait, |outputs| {
        let outputs = outputs.observe("calls", ignore);
        let seen = timed(outputs.stop_on(sleep(ms(5)))).await;
        assert_eq!(seen, [(10, Ok(10)), (20, Ok(20)), (20, Err(Cancelled))]);
    });
}

#[tokio::test(start_paused = true)]
async fn in_order_a_cut_yields_the_finished_outputs_up_to_the_first_gap() {
    for second in [5, 20] {
        let outputs = stream::iter([10, second, 900, 1]).map_concurrent(4, wait).in_order();
        let seen = paced(outputs.timeout_total(ms(50)), 100).await;
        assert_eq!(seen, [(10, Ok(10)), (110, Ok(second)), (210, Err(TotalTimeout))]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_stream_that_leaves_its_scope_still_yields_the_calls_that_were_done() {
    let escaped = stream::iter([10, 20]).map_concurrent_scoped(2, wait, |outputs| async {
        let mut outputs = Box::pin(outputs);
        assert!(poll!(outputs.next()).is_pending());
        sleep(ms(50)).await;
        outputs
    });
    assert_eq!(timed(escaped.await).await, [(0, Ok(10)), (0, Ok(20))]);
}
