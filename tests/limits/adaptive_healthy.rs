//! An adaptive bulkhead does not hold back a service that has room for every call.

use fastrand::Rng;

use crate::support::*;

/// A call that takes `millis`, or fails at once or after them.
fn call(
    bulkhead: &Bulkhead,
    millis: u64,
    answer: Result<(), u16>,
    total: Duration,
) -> impl Future<Output = Result<(), Error<u16>>> + use<> {
    defer(move || sleep(ms(millis)).map(move |()| answer)).bulkhead(bulkhead).timeout_total(total)
}

#[tokio::test(start_paused = true)]
async fn it_recovers_at_once_from_quick_errors_slow_ones_and_a_hang() {
    for fails_after in [1, 100, 60_000] {
        let bulkhead = adaptive();
        let calls = steadily(ms(10), 20, |at| match at.as_secs() {
            5..10 => call(&bulkhead, fails_after, Err(503), SECOND),
            _ => call(&bulkhead, 100, Ok(()), SECOND),
        });
        assert_eq!(failures_from(12, &calls.await), 0, "errors after {fails_after} ms");
    }
}

#[tokio::test(start_paused = true)]
async fn it_grows_to_a_load_far_above_its_first_limit_before_any_call_runs_out_of_time() {
    let bulkhead = adaptive();
    let calls = steadily(ms(2), 10, |_| call(&bulkhead, 100, Ok(()), SECOND)).await;
    assert_eq!(failures_from(0, &calls), 0);
}

#[tokio::test(start_paused = true)]
async fn it_follows_a_latency_that_rises_for_good() {
    for (interval, before, after) in [(10, 20, 200), (2, 20, 200), (5, 100, 180), (5, 50, 800)] {
        let bulkhead = adaptive();
        let calls = steadily(ms(interval), 20, |at| {
            call(&bulkhead, if at < 5 * SECOND { before } else { after }, Ok(()), SECOND)
        });
        // The slowest calls cannot wait for the limit to grow to eight times what it was.
        let (calls, from) = (calls.await, if after < 500 { 0 } else { 11 });
        assert_eq!(failures_from(from, &calls), 0, "{before} to {after} ms, every {interval} ms");
    }
}

#[tokio::test(start_paused = true)]
async fn slow_and_rare_calls_are_not_refused_for_long_after_an_outage() {
    for fails_after in [10, 5000, 600_000] {
        let bulkhead = Bulkhead::builder(20).adaptive(2..=500).max_wait(ms(100)).build();
        let calls = steadily(ms(500), 1200, |at| match at.as_secs() {
            120..420 => call(&bulkhead, fails_after, Err(503), 30 * SECOND),
            _ => call(&bulkhead, 5000, Ok(()), 30 * SECOND),
        });
        assert_eq!(failures_from(420 + 30 * 5, &calls.await), 0, "errors after {fails_after} ms");
    }
}

#[tokio::test(start_paused = true)]
async fn real_calls_that_fit_the_limit_are_not_refused_after_quick_health_checks() {
    for interval in [100, 25, 16] {
        let bulkhead = Bulkhead::builder(20).adaptive(2..=500).max_wait(ms(0)).build();
        steadily(ms(100), 180, |_| call(&bulkhead, 1, Ok(()), SECOND)).await;
        let calls = steadily(ms(interval), 30, |_| call(&bulkhead, 300, Ok(()), SECOND)).await;
        assert_eq!(failures_from(0, &calls), 0, "every {interval} ms");
    }
}

#[tokio::test(start_paused = true)]
async fn errors_that_have_nothing_to_do_with_the_load_turn_nobody_away() {
    let cases = [(3, 100), (12, 100), (20, 100), (30, 100), (70, 100), (90, 100), (20, 2), (80, 2)];
    for (percent, fails_after) in cases {
        let (bulkhead, mut rng) = (adaptive(), Rng::with_seed(7));
        let calls = steadily(ms(5), 20, |_| match rng.u8(..100) < percent {
            true => call(&bulkhead, fails_after, Err(500), SECOND),
            false => call(&bulkhead, 100, Ok(()), SECOND),
        });
        let is_ours = |(at, result): &(_, Result<_, Error<_>>)| {
            *at >= 10 * SECOND && result.as_ref().is_err_and(|error| error.kind() != Failed)
        };
        let turned_away = calls.await.into_iter().filter(is_ours).count();
        assert_eq!(turned_away, 0, "{percent}% errors after {fails_after} ms");
    }
}

#[tokio::test(start_paused = true)]
async fn no_run_of_luck_among_stray_errors_keeps_the_limit_below_the_load() {
    let mut bad = Vec::new();
    for (seed, percent) in (0..120).zip([15, 25, 35].into_iter().cycle()) {
        let (bulkhead, mut rng) = (adaptive(), Rng::with_seed(seed));
        // A hundred callers, for the time of 40 calls.
        for _ in 0..40 {
            let permits = Vec::from_iter((0..100).map_while(|_| bulkhead.try_acquire().ok()));
            sleep(ms(100)).await;
            for permit in permits {
                if rng.u8(..100) < percent { permit.overloaded() } else { permit.success() }
            }
        }
        if bulkhead.limit() < 100 {
            bad.push((seed, percent, bulkhead.limit()));
        }
    }
    assert!(bad.is_empty(), "{bad:?}");
}

#[tokio::test(start_paused = true)]
async fn hangs_that_have_nothing_to_do_with_the_load_turn_nobody_away() {
    let cases = [(5, 5), (12, 5), (30, 5), (50, 5), (12, 50), (30, 50), (50, 50)];
    let mut bad = Vec::new();
    for (percent, interval) in cases {
        // Uneven answers take up to the whole timeout, as they would in a queue.
        for (is_total, is_uneven) in [(true, false), (false, false), (true, true), (false, true)] {
            let (bulkhead, mut rng) = (adaptive(), Rng::with_seed(7));
            let (each, total) = if is_total { (MINUTE, SECOND) } else { (SECOND, 2 * SECOND) };
            let calls = steadily(ms(interval), 40, |_| {
                let work = match rng.u8(..100) < percent {
                    true => MINUTE,
                    false if is_uneven => ms((-(1.0 - rng.f64()).ln() * 200.0) as u64),
                    false => ms(100),
                };
                let call = defer(move || sleep(work)).timeout_each(each).bulkhead(&bulkhead);
                call.timeout_total(total).map(move |it| if work < SECOND { it } else { Ok(()) })
            });
            let lost = failures_from(20, &calls.await);
            if lost > 0 {
                bad.push((percent, interval, is_total, is_uneven, lost));
            }
        }
    }
    assert!(bad.is_empty(), "{bad:?}");
}

#[tokio::test(start_paused = true)]
async fn streams_that_their_consumers_drop_early_do_not_lower_it() {
    let bulkhead = adaptive();
    let ticks = || futures::stream::repeat(()).then(|()| sleep(ms(10)).map(Ok::<_, u16>));
    let feed = |nth: usize| defer_stream(ticks).bulkhead(&bulkhead).take(1 + nth % 9).count();
    let feeds = futures::stream::iter(0..500).map(feed).buffer_unordered(30);
    assert_eq!(feeds.map(|_| bulkhead.limit()).fold(20, async |a, b| a.min(b)).await, 20);
}
