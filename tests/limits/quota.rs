//! No period holds more than the quota, and short of that the limiter agrees with governor.

use std::num::NonZeroU32;

use fastrand::Rng;
use governor::clock::{Clock, FakeRelativeClock};
use tokio::time::advance;

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn sixty_a_minute_can_be_spent_at_once_and_the_next_comes_a_minute_later() {
    let limiter = per_minute(60).build();
    let expected = Vec::from_iter((0..150).map(|call| call / 60 * 60_000));
    assert_eq!(ends((0..150).map(|_| limiter.acquire())).await, expected);
}

#[tokio::test(start_paused = true)]
async fn each_call_comes_back_exactly_a_period_after_it_was_spent() {
    let limiter = per_minute(60).build();
    limiter.try_acquire().unwrap();
    advance(ms(59_000)).await;
    assert_eq!((drain(&limiter), limiter.next_wait()), (59, SECOND));
    advance(SECOND).await;
    assert_eq!((drain(&limiter), limiter.next_wait()), (1, ms(59_000)));
}

/// Compares the answers to random calls, and counts those that were admitted, that both refused,
/// and that only the quota of the period refused.
async fn compare_with_governor(is_bucket: bool, has_costs: bool) -> [u32; 3] {
    let mut counts = [0; 3];
    for seed in 0..200 {
        let mut rng = Rng::with_seed(seed);
        let (calls, burst) = (rng.choice([1, 3, 7, 100, 30_000]).unwrap(), rng.u32(1..6));
        let (period, clock) = (ms(rng.u64(1..2000)), FakeRelativeClock::default());
        let interval = period / calls;
        let (calls, period) = if is_bucket { (1, interval) } else { (calls, period) };
        let ours = RateLimiter::builder(calls, period).burst(burst).max_wait(ms(0)).build();
        let quota = governor::Quota::with_period(interval).unwrap();
        let quota = quota.allow_burst(NonZeroU32::new(burst).unwrap());
        let theirs = governor::RateLimiter::direct_with_clock(quota, clock.clone());
        let mut spent: Vec<(Instant, u32)> = Vec::new();
        for _ in 0..200 {
            let gap = match rng.u8(..8) {
                0..4 => Duration::ZERO,
                4 => interval,
                _ => interval.mul_f64(rng.f64() * 4.0),
            };
            clock.advance(gap);
            advance(gap).await;
            let cost =
                if has_costs && (burst > 1 || calls == 1) { rng.u32(1..=burst + 1) } else { 1 };
            let answer = if rng.bool() {
                ours.try_acquire_many(cost)
            } else {
                ours.acquire_many(cost).await
            };
            spent.retain(|(at, _)| at.elapsed() < period);
            let is_over = spent.iter().map(|it| it.1).sum::<u32>() + cost > calls;
            if is_over && (2..=calls).contains(&burst) && cost <= burst {
                let first_back = period - spent[0].0.elapsed();
                assert!(answer.unwrap_err().retry_after() >= Some(first_back), "seed {seed}");
                counts[2] += 1;
                continue;
            }
            let expected = match theirs.check_n(NonZeroU32::new(cost).unwrap()) {
                Ok(fits) => fits.map_err(|until| Some(until.wait_time_from(clock.now()))),
                Err(_) => Err(Some(Duration::MAX)),
            };
            assert_eq!(answer.map_err(|refusal| refusal.retry_after()), expected, "seed {seed}");
            spent.extend(expected.is_ok().then(|| (Instant::now(), cost)));
            counts[usize::from(expected.is_err())] += 1;
        }
    }
    counts
}

#[tokio::test(start_paused = true)]
async fn a_token_bucket_with_no_wait_answers_exactly_as_governors_check_n() {
    for has_costs in [false, true] {
        let [admitted, refused, over] = compare_with_governor(true, has_costs).await;
        assert!(admitted > 10_000 && refused > 5000 && over == 0, "{admitted}, {refused}, {over}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_quota_differs_from_governor_only_where_a_period_would_hold_too_much() {
    for has_costs in [false, true] {
        let [admitted, refused, over] = compare_with_governor(false, has_costs).await;
        assert!(admitted > 10_000 && refused > 5000 && over > 500, "{admitted}, {refused}, {over}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_crowd_of_any_costs_never_passes_the_quota_and_uses_nearly_all_of_it() {
    for (calls, burst, largest) in [
        (60, 60, 1),
        (1000, 2, 1),
        (1000, 1000, 1),
        (1000, 100, 20),
        (1000, 1, 20),
        (90_000, 90_000, 2000),
    ] {
        let (limiter, began) =
            (RateLimiter::builder(calls, MINUTE).burst(burst).build(), Instant::now());
        let spent = RefCell::new(Vec::new());
        let caller = async |seed| {
            let mut rng = Rng::with_seed(seed);
            while began.elapsed() < 5 * MINUTE {
                let cost = rng.u32(1..=largest);
                // Some give up, which must cost the others nothing.
                let patience = if rng.u8(..10) == 0 { ms(rng.u64(..500)) } else { 10 * MINUTE };
                if limiter.acquire_many(cost).timeout_total(patience).await.is_ok() {
                    spent.borrow_mut().push((began.elapsed(), cost));
                }
            }
        };
        join_all((0..40).map(caller)).await;
        let spent = spent.into_inner();
        let used: u32 = spent.iter().filter(|it| it.0 < 5 * MINUTE).map(|it| it.1).sum();
        assert!(most_in_any(MINUTE, &spent) <= calls, "{calls} in bursts of {burst}");
        assert!(used >= 5 * calls * 97 / 100, "{used} of {calls} in bursts of {burst}");
    }
}

#[tokio::test(start_paused = true)]
async fn the_memory_of_a_large_quota_does_not_grow_with_its_calls() {
    let limiter = per_minute(1_000_000).build();
    let mut held = 0;
    for _ in 0..20_000 {
        advance(Duration::from_micros(100)).await;
        held += allocation_counter::measure(|| limiter.try_acquire_many(40).unwrap()).bytes_current;
    }
    assert!(held < 3000, "{held} bytes");
}

#[tokio::test(start_paused = true)]
async fn a_waiter_for_the_whole_quota_that_is_not_polled_holds_others_up_for_one_period() {
    let limiter = per_minute(60).build();
    drain(&limiter);
    let mut stuck = pin!(limiter.acquire_many(60));
    assert!(poll!(&mut stuck).is_pending());
    assert_eq!(ends([limiter.acquire()]).await, [120_000]);
    assert_eq!(timed(stuck).await.1, 60_000);
}

#[tokio::test(start_paused = true)]
async fn the_wait_behind_a_whole_quota_counts_from_the_oldest_call() {
    let limiter = per_minute(4).build();
    limiter.try_acquire().unwrap();
    advance(30 * SECOND).await;
    assert_eq!(drain(&limiter), 3);
    let mut queue = pin!(ends((0..4).map(|_| limiter.acquire())));
    assert!(poll!(&mut queue).is_pending());
    assert_eq!(limiter.next_wait(), 90 * SECOND);
}

#[tokio::test(start_paused = true)]
async fn with_no_burst_a_large_cost_still_leaves_room_for_the_calls_before_it() {
    let limiter = RateLimiter::new(10, SECOND);
    limiter.try_acquire().unwrap();
    advance(ms(100)).await;
    assert_eq!(limiter.try_acquire_many(10).unwrap_err().retry_after(), Some(ms(900)));
}
