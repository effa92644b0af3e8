//! Neither the consumer's time nor a full limit is held against a call or the source.

use crate::*;

/// Three steps of `step` each, which just fit their limit. Gives how long they took.
async fn steps(step: u64) -> Result<u128, ErrorKind> {
    let began = Instant::now();
    let call = stream::iter([step; 3]).then(wait).count().timeout_total(ms(3 * step + 1));
    call.await.map(|_| began.elapsed().as_millis()).map_err(|error| error.kind())
}

#[tokio::test(start_paused = true)]
async fn calls_of_several_steps_go_on_while_the_consumer_is_busy() {
    in_both_forms!(stream::iter([10, 30, 40, 20]), 3, steps, |outputs| {
        let expected = [(30, 30), (1030, 90), (2030, 120), (3030, 60)];
        assert_eq!(paced(outputs, 1000).await, expected.map(|(at, took)| (at, Ok(Ok(took)))));
    });
}

#[tokio::test(start_paused = true)]
async fn so_they_do_after_the_consumer_has_given_up_a_wait() {
    in_both_forms!(stream::iter([10]), 3, steps, |outputs| {
        let mut outputs = pin!(outputs);
        assert!(tokio::time::timeout(ms(5), outputs.next()).await.is_err());
        sleep(HOUR).await;
        assert_eq!(outputs.next().await, Some(Ok(Ok(30))));
    });
}

#[tokio::test(start_paused = true)]
async fn the_source_does_not_time_out_while_the_limit_is_full() {
    let source = || stream::iter([500; 3]).then(|item| wait(5).map(move |_| item));
    in_both_forms!(source().timeout_each(ms(10)), 1, wait, |outputs| {
        assert_eq!(timed(outputs).await, [(505, Ok(500)), (1010, Ok(500)), (1515, Ok(500))]);
    });
}

#[tokio::test(start_paused = true)]
async fn nor_while_the_consumer_has_an_output() {
    let slow = || stream::iter([1]).chain(stream::once(wait(5).then(wait).then(wait)));
    in_both_forms!(slow().timeout_each(ms(20)), 2, wait, |outputs| {
        assert_eq!(paced(outputs, 1000).await, [(1, Ok(1)), (1016, Ok(5))]);
    });
}

#[tokio::test(start_paused = true)]
async fn a_slow_call_gives_no_uptime_to_a_server_that_greets_and_drops() {
    let server = || defer_stream(|| stream::iter([Ok(600_000), Err(503)]));
    let waits = fixed(ms(10)).retries(2);
    for limit in [1, 2] {
        let above = server().retry_when(always, waits).map_concurrent(limit, wait);
        assert_eq!(above.take(9).count().await, 4);
        let below = server().map_concurrent(limit, wait).retry_when(always, waits);
        assert_eq!(below.take(9).count().await, 4);
    }
}

#[tokio::test(start_paused = true)]
async fn outputs_do_not_hide_a_silent_source() {
    let source = || stream::iter([8, 16, 24]).chain(stream::pending()).timeout_each(ms(20));
    in_both_forms!(source(), 4, wait, |outputs| {
        let expected = [(8, Ok(8)), (16, Ok(16)), (24, Ok(24)), (24, Err(AttemptTimeout))];
        assert_eq!(timed(outputs).await, expected);
    });
}

#[tokio::test(start_paused = true)]
async fn calls_that_are_ready_at_once_starve_none_that_waits() {
    let call = |item: u32| async move {
        if item == 0 {
            tokio::task::yield_now().await;
        }
        item
    };
    in_both_forms!(stream::iter(0..100_000), 2, call, |outputs| {
        let before = outputs.take_while(|output| ready(*output != Ok(0))).count().await;
        assert!(before < 1000, "{before}");
    });
}

#[tokio::test(start_paused = true)]
async fn a_call_that_uses_up_every_budget_does_not_starve_the_consumer() {
    let call = |rounds: u32| async move {
        for _ in 0..rounds {
            tokio::task::consume_budget().await;
        }
        rounds
    };
    in_both_forms!(stream::iter([200_000, 1, 1, 1]), 2, call, |outputs| {
        let outputs = outputs.then(|it| tokio::task::consume_budget().map(|()| it.unwrap()));
        assert_eq!(outputs.collect::<Vec<_>>().await, [1, 1, 1, 200_000]);
    });
}
