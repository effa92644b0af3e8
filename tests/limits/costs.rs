//! Calls that take more than one slot, and that learn their true cost afterwards.

use tokio::time::advance;

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn with_no_settings_a_call_is_followed_by_a_gap_as_long_as_its_cost() {
    let limiter = RateLimiter::new(1000, 10 * SECOND);
    let calls = [300, 1, 0, 50, 1].map(|cost| defer(ok).rate_limit(&limiter).cost(cost));
    assert_eq!(ends(calls).await, [0, 3000, 3010, 3010, 3510]);
}

#[tokio::test(start_paused = true)]
async fn a_first_large_cost_counts_the_small_ones_before_it() {
    let limiter = RateLimiter::new(10, 10 * SECOND);
    ends((0..8).map(|_| limiter.acquire())).await;
    // At 7 s. Five fit once those of 0, 1 and 2 s have come back.
    assert_eq!(ends([limiter.acquire_many(5)]).await, [5000]);
}

#[tokio::test(start_paused = true)]
async fn a_cost_that_can_never_fit_is_refused_at_once_and_not_retried() {
    for (burst, bound) in [(1, "quota of 100"), (40, "burst of 40"), (100, "burst of 100")] {
        let limiter = RateLimiter::builder(100, MINUTE).burst(burst).name("tokens").build();
        let call = defer(ok).rate_limit(&limiter).cost(101).retry_when(|_| true, fixed(SECOND));
        let (result, took) = timed(call).await;
        let refusal = result.unwrap_err().refusal().unwrap().to_string();
        let expected = format!("a cost of 101 can never fit its {bound}");
        assert_eq!(refusal, format!("rate limiter 'tokens' refused the call: {expected}"));
        assert_eq!((took, drain(&limiter)), (0, burst as usize));
    }
}

#[tokio::test(start_paused = true)]
async fn a_large_cost_is_not_starved_by_small_ones() {
    let bucket = RateLimiter::builder(1, ms(600)).burst(100);
    for limiter in [per_minute(100).build(), bucket.build()] {
        drain(&limiter);
        let small = async || loop {
            let _ = limiter.try_acquire();
            limiter.acquire().await.unwrap();
        };
        let mut large = pin!(timed(limiter.acquire_many(100)));
        assert!(poll!(&mut large).is_pending());
        tokio::select! {
            biased;
            _ = join_all((0..50).map(|_| small())) => unreachable!(),
            answer = large => assert_eq!(answer, (Ok(()), 60_000)),
        }
    }
}

#[tokio::test(start_paused = true)]
async fn those_behind_a_large_cost_move_up_when_it_leaves() {
    let limiter = per_minute(100).build();
    limiter.try_acquire_many(50).unwrap();
    let large = limiter.acquire_many(80).timeout_total(5 * SECOND);
    let (large, small) = tokio::join!(biased; large, ends([limiter.acquire_many(30)]));
    assert_eq!((large.unwrap_err().kind(), small), (TotalTimeout, vec![5000]));
}

#[tokio::test(start_paused = true)]
async fn settling_gives_back_or_takes_the_difference_once() {
    for (actual, left) in [(0, 100), (30, 70), (60, 40), (90, 10), (500, 0)] {
        let (limiter, cost) = (per_minute(100).build(), Cost::estimate(60));
        Policy::default().rate_limit(&limiter).run(ok).cost(&cost).await.unwrap();
        cost.settle(actual);
        cost.settle(1);
        assert_eq!(drain(&limiter), left, "{actual}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_overdraft_is_paid_off_at_the_rate() {
    let (limiter, cost) = (per_minute(60).build(), Cost::estimate(0));
    limiter.try_acquire_many(&cost).unwrap();
    cost.settle(180);
    assert_eq!(limiter.next_wait(), 121 * SECOND);
}

#[tokio::test(start_paused = true)]
async fn a_refund_wakes_those_who_now_fit() {
    let (limiter, cost) = (per_minute(100).build(), Cost::estimate(100));
    limiter.acquire_many(&cost).await.unwrap();
    let settle = sleep(2 * SECOND).map(|()| cost.settle(40));
    let waiters = ends([limiter.acquire_many(60), limiter.acquire_many(1)]);
    assert_eq!(tokio::join!(waiters, settle).0, [2000, 60_000]);
}

#[tokio::test(start_paused = true)]
async fn what_time_has_given_back_is_not_refunded_again() {
    let bucket = RateLimiter::builder(1, ms(600)).burst(100);
    for limiter in [per_minute(100).build(), bucket.build()] {
        let cost = Cost::estimate(100);
        limiter.try_acquire_many(&cost).unwrap();
        advance(MINUTE).await;
        assert_eq!(drain(&limiter), 100);
        cost.settle(0);
        assert_eq!(drain(&limiter), 0);
    }
}

#[tokio::test(start_paused = true)]
async fn each_retry_is_charged_and_only_the_last_is_settled() {
    for is_policy in [false, true] {
        let (limiter, cost) = (per_minute(100).build(), Cost::estimate(30));
        let script = Script::new().fail_after(ms(0), 503).succeed_after(ms(0), 1);
        let call = defer(|| script.call());
        let policy = Policy::default().schedule(immediate()).rate_limit(&limiter);
        let result = match is_policy {
            true => policy.apply(call, |_| true).cost(&cost).await,
            false => call.rate_limit(&limiter).cost(&cost).retry_when(|_| true, immediate()).await,
        };
        cost.settle(5);
        assert_eq!((result, drain(&limiter)), (Ok(1), 65));
    }
}

#[tokio::test(start_paused = true)]
async fn a_hedge_is_charged_and_settled_with_its_attempt() {
    let (limiter, cost) = (per_minute(100).build(), Cost::estimate(30));
    let script = Script::new().hang().succeed_after(ms(0), 1);
    defer(|| script.call()).rate_limit(&limiter).cost(&cost).hedge(ms(10), 1).await.unwrap();
    cost.settle(5);
    assert_eq!(drain(&limiter), 90);
}

#[tokio::test(start_paused = true)]
async fn a_stream_can_be_settled_in_a_task_while_its_slow_consumer_reads() {
    let (limiter, cost) = (per_minute(100).build(), Cost::estimate(80));
    let policy = Policy::default().rate_limit(&limiter);
    let task = tokio::spawn(async move {
        let tokens = [1, 2, 3];
        let answer = defer_stream(|| futures::stream::iter(&tokens).map(Ok::<_, u16>));
        let mut answer = pin!(policy.apply(answer, |_| true).cost(&cost));
        assert_eq!(answer.next().await, Some(Ok(&1)));
        sleep(SECOND).await;
        cost.settle(3);
    });
    task.await.unwrap();
    assert_eq!(drain(&limiter), 97);
}

#[tokio::test(start_paused = true)]
async fn a_per_call_limiter_ignores_costs_and_their_settling() {
    let (limiter, cost) = (per_minute(10).per_call().build(), Cost::estimate(5000));
    defer(ok).rate_limit(&limiter).cost(&cost).await.unwrap();
    cost.settle(0);
    assert_eq!(drain(&limiter), 9);
}

#[tokio::test(start_paused = true)]
async fn extreme_costs_neither_panic_nor_wrap() {
    for period in [Duration::from_nanos(1), MINUTE, Duration::MAX] {
        let (limiter, cost) = (RateLimiter::new(u32::MAX, period), Cost::estimate(u32::MAX));
        limiter.try_acquire_many(&cost).unwrap();
        let mut waiters = [(); 40].map(|()| Box::pin(limiter.acquire_many(u32::MAX)));
        assert!(waiters.iter_mut().all(|waiter| waiter.now_or_never().is_none()));
        limiter.pause(Duration::MAX);
        limiter.set_settings(RateLimiter::builder(1, Duration::MAX).burst(u32::MAX));
        cost.settle(0);
        assert!(limiter.try_acquire().is_err());
    }
}

#[tokio::test(start_paused = true)]
async fn a_quota_of_bytes_keeps_its_times_past_four_billion() {
    let times = async |unit: u32| {
        let limiter = RateLimiter::builder(3 * unit, 3 * SECOND).burst(3 * unit).build();
        let (began, mut times) = (Instant::now(), Vec::new());
        let mut rng = fastrand::Rng::with_seed(0);
        for _ in 0..200 {
            limiter.acquire_many(rng.u32(1..3) * unit).await.unwrap();
            times.push(began.elapsed());
            sleep(ms(rng.u64(..2500))).await;
        }
        times
    };
    assert_eq!(times(1_000_000_000).await, times(1).await);
}

#[tokio::test(start_paused = true)]
async fn a_first_large_cost_does_not_take_a_pause_for_calls() {
    let limiter = RateLimiter::new(10, 10 * SECOND);
    advance(SECOND).await;
    limiter.pause(3 * SECOND);
    assert_eq!(ends([limiter.acquire_many(8)]).await, [3000]);
}

#[tokio::test(start_paused = true)]
async fn a_waiter_is_refused_once_an_overdraft_puts_its_slot_past_max_wait() {
    let limiter = RateLimiter::builder(60, MINUTE).max_wait(5 * SECOND).build();
    let cost = Cost::estimate(1);
    limiter.try_acquire_many(&cost).unwrap();
    let waiter = tokio::spawn(async move { timed(limiter.acquire()).await });
    sleep(ms(500)).await;
    cost.settle(50);
    let (answer, took) = waiter.await.unwrap();
    assert_eq!((answer.unwrap_err().retry_after(), took), (Some(49 * SECOND), 1000));
}

#[tokio::test(start_paused = true)]
async fn the_wait_behind_more_than_a_quota_is_foreseen_exactly() {
    let limiter = per_minute(10).build();
    limiter.try_acquire_many(5).unwrap();
    advance(50 * SECOND).await;
    limiter.try_acquire_many(5).unwrap();
    let waiters = ends((0..18).map(|_| limiter.acquire()).collect::<Vec<_>>());
    let (ended, foreseen) = tokio::join!(biased; waiters, async { limiter.next_wait() });
    assert_eq!((ended[17], foreseen), (120_000, 120 * SECOND));
}
