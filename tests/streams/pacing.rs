//! `batch`, `debounce` and `sample`. The tests of `transform` have more on `batch`.

use fastrand::Rng;
use futures::TryStreamExt;
use persevere::{Policy, observe::Event};
use tokio::time::sleep_until;

use crate::{
    support::*,
    transform::timed,
    values::{next, refuses_once, three},
};

/// Gives 0, 1, 2 and so on at these times from now, or as soon after as it is polled.
pub fn source(times: &[u64], end: u64) -> impl Stream<Item = Result<u32, u16>> + use<> {
    let began = Instant::now();
    let steps: Vec<_> = times.iter().copied().zip((0..).map(Some)).chain([(end, None)]).collect();
    stream::iter(steps).filter_map(move |(at, item)| async move {
        // A timer that is already due would use up the task's cooperative budget.
        if began + ms(at) > Instant::now() {
            sleep_until(began + ms(at)).await;
        }
        item.map(Ok)
    })
}

/// Each item with its time, for a consumer that spends `pace` on each.
async fn paced<T>(items: impl Stream<Item = T>, pace: u64) -> Vec<(u128, T)> {
    let began = Instant::now();
    let stamped = items.map(|item| (began.elapsed().as_millis(), item));
    stamped.then(|item| sleep(ms(pace)).map(|()| item)).collect().await
}

#[tokio::test(start_paused = true)]
async fn batch_does_what_chunks_timeout_does_also_at_ties_and_for_a_slow_consumer() {
    for seed in 0..1000 {
        let mut rng = Rng::with_seed(seed);
        let grain = [1, 10][rng.usize(..2)];
        let mut times: Vec<_> =
            (0..rng.u8(1..30)).map(|_| rng.u64(..300) / grain * grain).collect();
        times.sort_unstable();
        let end = times.pop().unwrap();
        let (max, within) = (rng.usize(1..8), ms(rng.u64(..60) / grain * grain));
        let pace = [0, 0, 10, 45][rng.usize(..4)];

        let ours = paced(source(&times, end).batch(max, within).map(Result::unwrap), pace).await;
        let items = source(&times, end).map(Result::unwrap);
        let theirs = tokio_stream::StreamExt::chunks_timeout(items, max, within);
        assert_eq!(ours, paced(theirs, pace).await, "seed {seed}");
    }
}

#[tokio::test(start_paused = true)]
async fn the_held_item_comes_before_the_end_an_error_a_timeout_or_a_signal() {
    macro_rules! check {
        ($op:ident) => {
            assert_eq!(timed(source(&[1, 2], 5).$op(HOUR)).await, [(5, Ok(1))]);
            let cut = |kind| [(5, Ok(1)), (5, Err(kind))];
            let failing = source(&[1, 2], 5).chain(stream::iter([Err(503)]));
            assert_eq!(timed(failing.$op(HOUR)).await, cut(Failed));
            let feed = || source(&[1, 2], 99).$op(HOUR);
            assert_eq!(timed(feed().timeout_total(ms(5))).await, cut(TotalTimeout));
            assert_eq!(timed(feed().timeout_each(ms(5))).await, cut(AttemptTimeout));
            assert_eq!(timed(feed().cancel_on(sleep(ms(5)))).await, cut(Cancelled));
            assert_eq!(timed(feed().stop_on(sleep(ms(5)))).await, cut(Cancelled));
        };
    }
    check!(debounce);
    check!(sample);
}

#[tokio::test(start_paused = true)]
async fn below_a_retry_they_hold_on_and_above_one_they_yield_at_the_failure() {
    let feed = || resume_stream(0, three, next);
    let again = || fixed(ms(30)).retries(2);
    let end = (60, Err(Failed));

    let seen = timed(feed().retry_when(always, again()).debounce(ms(40))).await;
    assert_eq!(seen, [(60, Ok(8)), end]);
    let seen = timed(feed().retry_when(always, again()).debounce(ms(20))).await;
    assert_eq!(seen, [(20, Ok(2)), (50, Ok(5)), (60, Ok(8)), end]);
    let seen = timed(feed().retry_when(always, again()).sample(ms(50))).await;
    assert_eq!(seen, [(50, Ok(5)), (60, Ok(8)), end]);

    let at_failures = [(0, Ok(2)), (30, Ok(5)), (60, Ok(8)), end];
    assert_eq!(timed(feed().debounce(HOUR).retry_when(always, again())).await, at_failures);
    assert_eq!(timed(feed().sample(HOUR).retry_when(always, again())).await, at_failures);
}

#[tokio::test(start_paused = true)]
async fn a_refused_item_is_read_again() {
    let feed = resume_stream(0, three, next).debounce(HOUR).check(refuses_once(5));
    let items = feed.retry_when(always, immediate()).take(3).try_collect::<Vec<_>>().await;
    assert_eq!(items, Ok(vec![2, 5, 8]));
    let feed = resume_stream(0, three, next).sample(HOUR).check(refuses_once(5));
    let items = feed.retry_when(always, immediate()).take(3).try_collect::<Vec<_>>().await;
    assert_eq!(items, Ok(vec![2, 5, 8]));
}

#[tokio::test(start_paused = true)]
async fn the_ticks_of_a_sample_count_from_the_first_poll_through_a_reconnect() {
    let script = Script::new().fail_after(ms(7), 503).item_after(ms(1), 1).end_after(ms(50));
    let feed = defer_stream(|| script.stream()).sample(ms(20)).retry_when(always, immediate());
    sleep(ms(3)).await;
    assert_eq!(timed(feed).await, [(20, Ok(1))]);
}

#[tokio::test(start_paused = true)]
async fn items_that_come_on_a_tick_belong_to_it() {
    let seen = timed(source(&[0, 10, 20, 20, 25, 30, 30, 50], 99).sample(ms(10))).await;
    assert_eq!(seen, [(10, Ok(1)), (20, Ok(3)), (30, Ok(6)), (50, Ok(7))]);
}

#[tokio::test(start_paused = true)]
async fn a_slow_consumer_gets_the_latest_item_and_no_burst() {
    let times = [1, 12, 23, 34, 45];
    for (pace, second) in [(45, 60), (50, 60)] {
        let seen = paced(source(&times, 999).sample(ms(10)), pace).await;
        assert_eq!(seen, [(10, Ok(0)), (second, Ok(4))]);
    }
    assert_eq!(paced(source(&times, 999).debounce(ms(5)), 50).await, [(6, Ok(0)), (61, Ok(4))]);
}

#[tokio::test(start_paused = true)]
async fn nothing_wakes_a_chain_that_holds_nothing() {
    async fn polls<T>(feed: impl Stream<Item = T>) -> u32 {
        let (mut feed, mut polls) = (pin!(feed), 0);
        feed.next().await;
        let counted = stream::poll_fn(|cx| {
            polls += 1;
            feed.poll_next_unpin(cx)
        });
        assert_eq!(counted.count().await, 0);
        polls
    }
    assert_eq!(polls(source(&[1], 9999).sample(ms(10))).await, 2);
    assert_eq!(polls(source(&[1], 9999).debounce(ms(10))).await, 2);
    assert_eq!(polls(source(&[1, 2], 9999).batch(2, ms(10))).await, 2);
}

#[tokio::test(start_paused = true)]
async fn a_source_that_is_always_ready_holds_up_no_tick_and_no_deadline() {
    let busy = || stream::iter(0u32..).inspect(|_| block(ms(1)));
    let batches = timed(busy().batch(usize::MAX, ms(2)).take(2)).await;
    assert_eq!(batches, [(3, Ok(vec![0, 1, 2])), (6, Ok(vec![3, 4, 5]))]);
    assert_eq!(timed(busy().sample(ms(10)).take(2)).await, [(10, Ok(9)), (20, Ok(19))]);

    let seen: Vec<_> = busy().timeout_total(ms(500)).debounce(ms(5)).collect().await;
    assert_eq!((seen.len(), &seen[0]), (2, &Ok(499)));
    assert_eq!(timed(stream::iter(0..1000).debounce(ZERO)).await, [(0, Ok(999))]);
}

#[tokio::test(start_paused = true)]
async fn zero_takes_what_is_ready_and_the_longest_time_waits_for_the_end() {
    let feed = || source(&[0, 0, 5, 5], 9);
    assert_eq!(timed(feed().batch(9, ZERO)).await, [(0, Ok(vec![0, 1])), (5, Ok(vec![2, 3]))]);
    assert_eq!(timed(feed().debounce(ZERO)).await, [(0, Ok(1)), (5, Ok(3))]);
    assert_eq!(timed(feed().sample(ZERO)).await, [(0, Ok(1)), (5, Ok(3))]);
    for long in [Duration::MAX, Duration::from_secs(1 << 62), HOUR * 24 * 365 * 500] {
        assert_eq!(timed(feed().batch(usize::MAX, long)).await, [(9, Ok(vec![0, 1, 2, 3]))]);
        assert_eq!(timed(feed().debounce(long)).await, [(9, Ok(3))]);
        assert_eq!(timed(feed().sample(long)).await, [(9, Ok(3))]);
    }
}

#[test]
#[should_panic = "the `max` of a batch must be at least 1"]
fn a_batch_of_nothing_is_refused() {
    let _ = stream::iter([1]).batch(0, HOUR);
}

#[tokio::test(start_paused = true)]
async fn they_run_in_a_task_on_borrowed_items_and_observers_see_what_they_yield() {
    let task = tokio::spawn(async {
        let (text, items) = (String::from("a b c"), std::sync::Mutex::new(0));
        let count = |_: &str, event: &Event| {
            *items.lock().unwrap() += u32::from(matches!(event, Event::Item { .. }));
        };
        let words = defer_stream(|| {
            stream::iter(text.split(' ')).then(|it| sleep(ms(9)).map(move |()| it))
        });
        let feed = words.debounce(ms(1)).sample(ms(2)).batch(2, HOUR).observe("words", count);
        assert_eq!(feed.try_collect::<Vec<_>>().await, Ok(vec![vec!["a", "b"], vec!["c"]]));
        items.into_inner().unwrap()
    });
    assert_eq!(task.await.unwrap(), 2);
}

#[tokio::test(start_paused = true)]
async fn what_is_held_comes_before_a_connect_timeout_or_the_end_of_an_outage() {
    // The connection comes and goes within one poll, so to the limits it was never up.
    let feed = || {
        let feed = resume_stream(0, three, next).retry_when(always, fixed(HOUR));
        feed.batch(2, HOUR).batch(9, HOUR).map_value(|it| it.concat()).as_attempt()
    };
    let cut = |kind| [(10, Ok(vec![0, 1, 2])), (10, Err(kind))];
    assert_eq!(timed(feed().timeout_connect(ms(10))).await, cut(AttemptTimeout));
    assert_eq!(timed(Policy::new(ms(10)).apply(feed(), always)).await, cut(TotalTimeout));
    let policy = Policy::new(HOUR).attempt_timeout(ms(10));
    assert_eq!(timed(policy.apply(feed(), |_| false)).await, cut(AttemptTimeout));
}

#[tokio::test(start_paused = true)]
async fn every_item_that_was_read_is_yielded_once_wherever_the_stream_is_cut() {
    let connect = async |from| {
        let items = three(from).await?;
        Ok(items.then(|item| sleep(ms(2)).map(move |()| item)))
    };
    for (at, pace) in (0..45).flat_map(|at| [(ms(at), 0), (ms(at), 7)]) {
        for cut in 0..4 {
            let read = Cell::new(0);
            let feed = resume_stream(0, connect, |cursor, item| {
                next(cursor, item);
                read.set(*cursor);
            });
            let feed = feed.batch(2, ms(3)).retry_when(always, fixed(ms(2))).batch(2, ms(9));
            let feed = match cut {
                0 => feed.timeout_total(at).boxed_local(),
                1 => feed.cancel_on(sleep(at)).boxed_local(),
                2 => feed.stop_on(sleep(at)).boxed_local(),
                _ => feed.stop_on(sleep(at)).finish_connection().boxed_local(),
            };
            let batches = paced(feed, pace).await.into_iter().flat_map(|(_, batch)| batch);
            let items: Vec<u32> = batches.flatten().flatten().collect();
            assert_eq!(items, Vec::from_iter(0..read.get()), "cut {cut} at {at:?}, pace {pace}");
        }
    }
}
