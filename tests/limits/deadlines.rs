//! A queue starts no call that has too little time left to finish.

use fastrand::Rng;
use persevere::{Endpoint, Endpoints};

use crate::support::*;

/// Ten permits' worth of the three quarters of a run that are counted.
const CAPACITY: u32 = 1500;

#[test]
fn an_overloaded_bulkhead_serves_its_capacity_and_refuses_most_of_the_rest_at_once() {
    for work in [Work::Even, Work::Uniform(0.5), Work::Exponential, Work::HeavyTailed] {
        for demand in [20.0, 100.0] {
            let tally = Workload { work, demand, ..OVERLOAD }.run(7, || Bulkhead::new(10));
            let context = format!("{work:?} at {demand}: {tally:?}");
            assert!(tally.answered >= CAPACITY * 9 / 10 && tally.cut <= CAPACITY / 30, "{context}");
            assert!(tally.refused_at_once >= (tally.calls - tally.answered) * 3 / 4, "{context}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn it_follows_a_service_that_becomes_slower_and_faster_again() {
    let bulkhead = Bulkhead::new(10);
    let calls = steadily(ms(5), 30, |at| {
        let work = ms(if (10..20).contains(&at.as_secs()) { 400 } else { 100 });
        defer(move || sleep(work)).bulkhead(&bulkhead).timeout_total(SECOND)
    });
    let calls = calls.await;
    for (from, capacity) in [(3, 600), (13, 150), (23, 600)] {
        let is_in = |at: &Duration| (from..from + 6).contains(&at.as_secs());
        let answered = calls.iter().filter(|(at, result)| is_in(at) && result.is_ok()).count();
        assert!(answered >= capacity * 9 / 10, "{answered} from second {from}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_caller_with_no_deadline_is_never_refused_among_hurried_ones() {
    let bulkhead = Bulkhead::new(10);
    let calls = steadily(ms(2), 5, |at| {
        let total = if at.as_millis() % 20 == 0 { Duration::MAX } else { SECOND };
        defer(|| sleep(ms(100))).bulkhead(&bulkhead).timeout_total(total)
    });
    let (patient, hurried): (Vec<_>, _) =
        calls.await.into_iter().partition(|(at, _)| at.as_millis() % 20 == 0);
    assert_eq!((patient.len(), failures_from(0, &patient)), (250, 0));
    assert!(failures_from(0, &hurried) > 1000);
}

#[tokio::test(start_paused = true)]
async fn a_batch_runs_every_call_that_fits_and_starts_no_other() {
    let bulkhead = Bulkhead::builder(10).name("db").build();
    let call = || defer(|| sleep(ms(100))).bulkhead(&bulkhead).timeout_total(ms(1050));
    // At first it knows nothing of the calls. The second time it can tell from the start.
    for refused_after in [ms(1000), ms(1)] {
        let results = join_all((0..120).map(|_| call())).await;
        assert!(results[..100].iter().all(Result::is_ok));
        assert!(results[100..].iter().all(|it| it.as_ref().is_err_and(|it| it.attempts() == 0)));
        let error = results[119].as_ref().unwrap_err();
        assert_eq!(
            (error.elapsed(), error.refusal().unwrap().is_for_deadline()),
            (refused_after, true)
        );
        assert_eq!(
            error.to_string(),
            "bulkhead 'db' refused the call: the wait leaves too little time before the deadline"
        );
    }
    assert_eq!((bulkhead.in_use(), bulkhead.waiting()), (0, 0));
}

#[tokio::test(start_paused = true)]
async fn a_few_slow_calls_do_not_turn_away_a_batch_of_quick_ones() {
    let bulkhead = Bulkhead::new(2);
    let call = |work| defer(move || sleep(ms(work))).bulkhead(&bulkhead).timeout_total(SECOND);
    let results = join_all([10, 900].into_iter().chain([10; 90]).map(call)).await;
    assert!(results.iter().all(Result::is_ok));
}

#[tokio::test(start_paused = true)]
async fn a_free_permit_is_never_refused_and_a_quiet_time_wipes_the_record() {
    let bulkhead = Bulkhead::new(1);
    let call =
        |work, total| defer(move || sleep(ms(work))).bulkhead(&bulkhead).timeout_total(ms(total));
    call(2000, 5000).await.unwrap();
    let (first, second) = tokio::join!(call(2000, 100), call(10, 1000));
    assert_eq!((first.unwrap_err().attempts(), second.unwrap_err().kind()), (1, Refused));
    sleep(6 * SECOND).await;
    assert_eq!(tokio::join!(call(10, 100), call(10, 100)), (Ok(()), Ok(())));
}

#[tokio::test(start_paused = true)]
async fn a_refusal_for_a_propagated_deadline_is_the_outer_chains_timeout() {
    let bulkhead = Bulkhead::new(1);
    let inner = || defer(|| sleep(ms(60))).bulkhead(&bulkhead).timeout_total(60 * SECOND);
    let outer = || defer(inner).timeout_total(ms(100)).propagate_deadline();
    let error = tokio::join!(outer(), outer()).1.unwrap_err();
    assert_eq!((error.kind(), error.elapsed()), (TotalTimeout, ms(60)));
    assert_eq!(error.last_failure().unwrap().kind(), Refused);
}

#[tokio::test(start_paused = true)]
async fn an_overloaded_rate_limiter_serves_its_rate() {
    for work in [Work::Even, Work::Uniform(0.5), Work::HeavyTailed] {
        for interval in [ms(5), ms(1)] {
            let (limiter, mut rng) = (RateLimiter::new(100, SECOND), Rng::with_seed(7));
            let calls = steadily(interval, 10, |_| {
                let work = ms(100).mul_f64(work.draw(&mut rng));
                defer(move || sleep(work)).rate_limit(&limiter).timeout_total(SECOND)
            });
            let calls = calls.await;
            let answered = calls.iter().filter(|(at, it)| *at >= 3 * SECOND && it.is_ok()).count();
            assert!(answered >= 630, "{work:?}, one in {interval:?}: {answered} of 700");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn slow_calls_do_not_shut_quick_ones_out_of_a_rate_limiter() {
    let limiter = RateLimiter::new(10, SECOND);
    let call =
        |work, total| defer(move || sleep(ms(work))).rate_limit(&limiter).timeout_total(ms(total));
    assert_eq!(tokio::join!(call(3000, 9000), call(3000, 9000)), (Ok(()), Ok(())));
    let (first, slow, quick) = tokio::join!(call(10, 500), call(3000, 3050), call(10, 500));
    assert_eq!((first, quick), (Ok(()), Ok(())));
    assert_eq!(
        slow.unwrap_err().refusal().unwrap().reason(),
        "the next slot leaves too little time before the deadline, at 10 in 1s"
    );
}

/// Calls again at once until it is let in, and gives how often it was refused.
async fn refusals_before_success(call: impl AsyncFn() -> Result<u8, Error<u16>>) -> u32 {
    for refusals in 0..10_000 {
        match call().await {
            Ok(_) => return refusals,
            Err(error) => assert!(error.refusal().unwrap().is_for_deadline()),
        }
    }
    panic!("time stands still");
}

#[tokio::test(start_paused = true)]
async fn a_loop_that_a_bulkhead_refuses_lets_time_pass() {
    let bulkhead = Bulkhead::new(1);
    let call = |work, total| {
        defer(move || sleep(ms(work)).map(|()| Ok(1))).bulkhead(&bulkhead).timeout_total(ms(total))
    };
    call(100, 1000).await.unwrap();
    let mut slow = pin!(call(100, 1000));
    assert!(poll!(&mut slow).is_pending());
    let hurried = refusals_before_success(async || call(10, 50).await);
    assert_eq!(tokio::join!(biased; slow, hurried), (Ok(1), 100));
}

#[tokio::test(start_paused = true)]
async fn a_loop_that_a_rate_limiter_refuses_lets_time_pass() {
    for in_policy in [false, true] {
        let (limiter, work) = (RateLimiter::new(1, SECOND), || async { Ok(1) });
        let policy = Policy::new(ms(100)).no_retry();
        let policy = policy.rate_limit(&limiter).bulkhead(&Bulkhead::new(1));
        limiter.try_acquire().unwrap();
        let refusals = refusals_before_success(async || match in_policy {
            true => policy.run(work).await,
            false => defer(work).rate_limit(&limiter).timeout_total(ms(100)).await,
        });
        // First those that come at once, and then one in each millisecond until the slot is in reach.
        assert_eq!(timed(refusals).await, (128 + 901, 1000));
    }
}

#[tokio::test(start_paused = true)]
async fn a_rate_limiter_below_a_bulkhead_leaves_it_idle_and_keeps_the_rate() {
    let limiter = RateLimiter::new(5, SECOND);
    let (bulkhead, began) = (Bulkhead::builder(2).max_wait(SECOND).build(), Instant::now());
    let work = || sleep(ms(10)).map(|()| began.elapsed());
    let ends = join_all((0..14).map(|_| defer(work).bulkhead(&bulkhead).rate_limit(&limiter)));
    assert_eq!(ends.await, (0..14).map(|nth| Ok(ms(200 * nth + 10))).collect::<Vec<_>>());
}

#[tokio::test(start_paused = true)]
async fn a_max_wait_below_the_deadline_is_waited_out_however_long_the_queue_is() {
    for (max_wait, refused_after) in [(950, 950), (1050, 1)] {
        let bulkhead = Bulkhead::builder(10).max_wait(ms(max_wait)).build();
        let call = || defer(|| sleep(ms(100))).bulkhead(&bulkhead).timeout_total(ms(1050));
        // The first batch shows it how long the calls take.
        join_all((0..120).map(|_| call())).await;
        let last = join_all((0..120).map(|_| call())).await.pop().unwrap().unwrap_err();
        assert_eq!((last.kind(), last.elapsed()), (Refused, ms(refused_after)));
    }
}

/// A bulkhead of one that has timed calls of these many milliseconds.
async fn having_seen(calls: &[u64]) -> Bulkhead {
    let bulkhead = Bulkhead::new(1);
    for &work in calls {
        defer(|| sleep(ms(work))).bulkhead(&bulkhead).timeout_total(MINUTE).await.unwrap();
    }
    bulkhead
}

/// One call in sixteen takes five times as long as the others.
fn uneven() -> Vec<u64> {
    [[100; 15].as_slice(), &[500]].concat().repeat(3)
}

/// Whether a caller with a second starts if its turn comes with `left`, before one with `total`.
async fn starts_before(bulkhead: &Bulkhead, left: u64, total: Duration) -> bool {
    let busy = bulkhead.try_acquire().unwrap();
    let call = |total| defer(ok).bulkhead(bulkhead).timeout_total(total);
    let turn = sleep(SECOND - ms(left)).map(|()| drop(busy));
    tokio::join!(biased; call(SECOND), call(total), turn).0.is_ok()
}

/// How many of twenty callers with a second each are let into the queue.
async fn let_in(bulkhead: &Bulkhead) -> u32 {
    let waiting = bulkhead.waiting();
    let call = |_| defer(ok).bulkhead(bulkhead).timeout_total(SECOND);
    let mut calls = pin!(join_all((0..20).map(call)));
    assert!(poll!(&mut calls).is_pending());
    bulkhead.waiting() - waiting
}

#[tokio::test(start_paused = true)]
async fn a_waiter_gives_way_if_it_has_less_time_left_than_nearly_all_calls_take() {
    // With very uneven calls, it may still wait for a part of its time.
    for (calls, too_little, enough) in [
        (vec![100; 3], 99, 100),
        (uneven(), 380, 450),
        (vec![100, 900], 700, 800),
        (vec![500, 1500], 850, 950),
    ] {
        for (left, starts) in [(too_little, false), (enough, true)] {
            let bulkhead = having_seen(&calls).await;
            assert_eq!(starts_before(&bulkhead, left, MINUTE).await, starts, "{left} of {calls:?}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_waiter_who_may_yet_finish_gives_way_only_to_one_with_clearly_more_time() {
    for (other, starts) in [(1020, true), (1500, false)] {
        assert_eq!(starts_before(&having_seen(&uneven()).await, 300, ms(other)).await, starts);
    }
    // That may be a newcomer for whom the queue was too long.
    let bulkhead = having_seen(&uneven()).await;
    let busy = bulkhead.try_acquire().unwrap();
    let call = |total| defer(ok).bulkhead(&bulkhead).timeout_total(ms(total));
    let newcomer = async {
        sleep(ms(700)).await;
        call(600).await.unwrap_err();
        drop(busy);
    };
    let (queue, ()) = tokio::join!(join_all([1000; 10].map(call)), newcomer);
    assert_eq!(queue[0].as_ref().map_err(Error::kind), Err(Refused));
}

#[tokio::test(start_paused = true)]
async fn an_attempt_that_a_total_has_cut_counts_as_longer_than_it_ran() {
    for is_above in [false, true] {
        let (bulkhead, hang) = (having_seen(&[10]).await, defer(pending::<()>));
        match is_above {
            true => hang.timeout_total(ms(200)).bulkhead(&bulkhead).timeout_total(MINUTE).await,
            false => hang.bulkhead(&bulkhead).timeout_total(ms(200)).await,
        }
        .unwrap_err();
        assert!(!starts_before(&bulkhead, 300, MINUTE).await, "{is_above}");
    }
}

#[tokio::test(start_paused = true)]
async fn newcomers_have_the_benefit_of_the_doubt_until_a_waiter_has_run_short_of_time() {
    for (calls, expected) in [(vec![100; 3], 20), (vec![100; 20], 10), (uneven(), 11)] {
        let bulkhead = having_seen(&calls).await;
        let _busy = bulkhead.try_acquire().unwrap();
        assert_eq!(let_in(&bulkhead).await, expected, "{calls:?}");
    }
    let bulkhead = having_seen(&uneven()).await;
    let busy = bulkhead.try_acquire().unwrap();
    let call = |total| defer(pending::<()>).bulkhead(&bulkhead).timeout_total(total);
    let mut queue = pin!(join_all([SECOND, MINUTE, MINUTE].map(call)));
    assert!(poll!(&mut queue).is_pending());
    sleep(ms(700)).await;
    drop(busy);
    assert_eq!(let_in(&bulkhead).await, 4);
}

#[tokio::test(start_paused = true)]
async fn a_rate_limiter_asks_for_the_time_of_slow_calls_only_after_it_has_refused_one() {
    for is_of_endpoint in [false, true] {
        let limiter = RateLimiter::new(10, SECOND);
        let endpoints = Endpoints::new([Endpoint::new("only", ()).rate_limit(&limiter)]);
        let call = async |work| {
            let call = defer(move || sleep(ms(work)));
            match is_of_endpoint {
                true => call.failover(&endpoints).timeout_total(SECOND).await,
                false => call.rate_limit(&limiter).timeout_total(SECOND).await,
            }
        };
        ends([10, 10, 10, 400].map(call)).await;
        let (batch, late) =
            tokio::join!(join_all([10; 11].map(call)), sleep(ms(250)).then(|()| call(10)));
        assert_eq!(batch.iter().filter(|result| result.is_ok()).count(), 10);
        assert_eq!(late.map_err(|error| error.kind()), Err(Refused), "{is_of_endpoint}");
    }
}
