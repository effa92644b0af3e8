use fastrand::Rng;
use tokio::time::advance;

use crate::support::*;

async fn waits(limiter: &RateLimiter, callers: usize) -> Vec<u128> {
    let tasks = (0..callers).map(|_| {
        let limiter = limiter.clone();
        tokio::spawn(timed(async move { limiter.acquire().await.unwrap() }))
    });
    join_all(tasks).await.into_iter().map(|task| task.unwrap().1).collect()
}

/// Callers who have joined the queue, and are not polled again.
fn queued(limiter: &RateLimiter, callers: usize) -> Vec<impl Future + Unpin> {
    let mut all = Vec::from_iter((0..callers).map(|_| Box::pin(limiter.acquire())));
    assert!(all.iter_mut().all(|caller| caller.now_or_never().is_none()));
    all
}

/// Ten a second, with the present slot taken.
fn busy() -> RateLimiter {
    let limiter = RateLimiter::new(10, SECOND);
    limiter.try_acquire().unwrap();
    limiter
}

#[tokio::test(start_paused = true)]
async fn starts_are_evenly_spaced_and_a_quiet_time_saves_up_only_the_burst() {
    assert_eq!(waits(&RateLimiter::new(10, SECOND), 4).await, [0, 100, 200, 300]);
    assert_eq!(waits(&RateLimiter::new(3, SECOND), 4).await, [0, 334, 667, 1000]);
    let limiter = RateLimiter::builder(10, SECOND).burst(3).build();
    for _ in 0..2 {
        assert_eq!(waits(&limiter, 5).await, [0, 0, 0, 100, 200]);
        sleep(60 * SECOND).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_rate_above_the_timers_is_reached_by_a_crowd_and_by_one_caller_and_never_passed() {
    for rate in [1500, 10_000, 50_000] {
        let slot = |caller: usize| (caller as u128 * (1_000_000_000 / rate)).div_ceil(1_000_000);
        let expected = Vec::from_iter((0..3001).map(slot));
        let limiter = || RateLimiter::new(rate as u32, SECOND);
        let mut crowd = waits(&limiter(), 3001).await;
        crowd.sort();
        assert_eq!(crowd, expected, "a crowd at {rate}");

        let (limiter, began, mut alone) = (limiter(), Instant::now(), Vec::new());
        for _ in 0..3001 {
            limiter.acquire().await.unwrap();
            alone.push(began.elapsed().as_millis());
        }
        assert_eq!(alone, expected, "one caller at {rate}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_wait_past_max_wait_is_refused_at_once_with_its_length() {
    let limiter = RateLimiter::builder(10, SECOND).max_wait(ms(200)).name("api").build();
    limiter.acquire().await.unwrap();
    let _queue = queued(&limiter, 2);
    let (answer, took) = timed(limiter.acquire()).await;
    let refusal = answer.unwrap_err();
    assert_eq!((took, refusal.retry_after()), (0, Some(ms(300))));
    assert_eq!(
        refusal.to_string(),
        "rate limiter 'api' refused the call: no slot is free within 200ms, at 10 in 1s"
    );
    assert_eq!((limiter.waiting(), limiter.next_wait()), (2, ms(300)));
}

#[tokio::test(start_paused = true)]
async fn after_500_leavers_the_next_caller_waits_as_if_they_had_never_come() {
    let limiter = busy();
    drop(queued(&limiter, 500));
    assert_eq!((limiter.waiting(), waits(&limiter, 2).await), (0, vec![100, 200]));
}

#[tokio::test(start_paused = true)]
async fn those_behind_the_leavers_move_up_however_many_leave() {
    for leavers in [1, 3, 500] {
        let limiter = busy();
        let ahead = queued(&limiter, leavers);
        let (behind, ()) = tokio::join!(waits(&limiter, 100), sleep(ms(50)).map(|()| drop(ahead)));
        assert_eq!(behind, Vec::from_iter((1..=100).map(|place| place * 100)), "{leavers}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_waiter_that_is_not_polled_blocks_nobody_and_later_takes_a_slot_of_its_own() {
    for (leavers, behind) in [(500, 2), (3, 100), (500, 100), (50, 1000)] {
        let limiter = busy();
        let (mut stuck, leavers) = (queued(&limiter, 1), queued(&limiter, leavers));
        let (starts, ()) =
            tokio::join!(waits(&limiter, behind), sleep(ms(50)).map(|()| drop(leavers)));
        assert_eq!(starts, Vec::from_iter((2..).map(|place| place * 100).take(behind)));
        assert_eq!(timed(stuck.remove(0)).await.1, 100);
    }
}

#[tokio::test(start_paused = true)]
async fn one_that_leaves_after_its_slot_has_come_has_not_spent_it() {
    let limiter = busy();
    let stuck = queued(&limiter, 1);
    sleep(ms(120)).await;
    assert_eq!((limiter.waiting(), limiter.next_wait()), (1, ms(80)));
    drop(stuck);
    assert_eq!(limiter.next_wait(), ms(0));
}

#[tokio::test(start_paused = true)]
async fn waiters_are_still_spaced_after_the_whole_program_has_stalled() {
    let limiter = busy();
    let stalled = queued(&limiter, 4);
    sleep(10 * SECOND).await;
    let times = join_all(stalled.into_iter().map(timed)).await;
    assert_eq!(Vec::from_iter(times.iter().map(|(_, at)| *at)), [0, 100, 200, 300]);
}

#[tokio::test(start_paused = true)]
async fn extreme_settings_neither_panic_nor_wrap() {
    let ever = RateLimiter::builder(1, Duration::MAX).burst(3).build();
    assert_eq!([(); 4].map(|()| ever.try_acquire().is_ok()), [true, true, true, false]);
    assert!(ever.acquire().timeout_total(86_400 * 800 * SECOND).await.unwrap_err().is_timeout());
    let fastest = RateLimiter::builder(u32::MAX, Duration::from_nanos(1)).burst(u32::MAX).build();
    assert!((0..1000).all(|_| fastest.try_acquire().is_ok()));
}

#[test]
fn a_senseless_setting_panics_and_names_itself() {
    assert_eq!(panic_message(|| RateLimiter::new(0, SECOND)), "`calls` must be at least 1");
    assert_eq!(panic_message(|| RateLimiter::new(1, ms(0))), "`period` must be more than zero");
    assert_eq!(
        panic_message(|| RateLimiter::builder(1, SECOND).burst(0)),
        "`burst` must be at least 1"
    );
}

#[tokio::test(start_paused = true)]
async fn and_however_often_a_slow_consumer_stalls_them() {
    let (limiter, began, starts) =
        (RateLimiter::new(10, SECOND), Instant::now(), RefCell::new(Vec::new()));
    let start = || async { starts.borrow_mut().push(began.elapsed()) };
    let calls = futures::stream::iter(0..40).map(|_| defer(start).rate_limit(&limiter));
    calls.buffer_unordered(20).for_each(|_| sleep(ms(730))).await;
    let gaps = Vec::from_iter(starts.borrow().windows(2).map(|pair| pair[1] - pair[0]));
    assert!(gaps.len() == 39 && gaps.iter().all(|&gap| gap >= ms(100)), "{gaps:?}");
}

#[tokio::test(start_paused = true)]
async fn a_waiter_that_is_always_late_still_starts() {
    let limiter = busy();
    let (mut first, _others) = (queued(&limiter, 1), queued(&limiter, 50));
    sleep(ms(350)).await;
    assert!(poll!(&mut first[0]).is_ready());
}

#[tokio::test(start_paused = true)]
async fn a_slot_is_free_from_its_first_instant_even_behind_a_waiter_that_is_not_polled() {
    let limiter = busy();
    let _stuck = queued(&limiter, 1);
    sleep(ms(200)).await;
    assert_eq!([(); 2].map(|()| limiter.try_acquire().is_ok()), [true, false]);
}

#[tokio::test(start_paused = true)]
async fn a_waiter_pushes_the_next_slot_back_only_if_it_is_more_than_25_ms_late() {
    for (late, next_wait) in [(25, 75), (26, 100)] {
        let limiter = busy();
        let mut waiter = queued(&limiter, 1);
        sleep(ms(100 + late)).await;
        assert!(poll!(&mut waiter[0]).is_ready());
        assert_eq!(limiter.next_wait(), ms(next_wait));
    }
}

#[tokio::test(start_paused = true)]
async fn the_slots_that_passed_while_a_waiter_was_late_can_be_had_for_a_millisecond() {
    for (pause, free) in [(0, 10), (1, 1), (100, 1)] {
        let limiter = RateLimiter::new(1000, SECOND);
        limiter.try_acquire().unwrap();
        let mut waiter = queued(&limiter, 1);
        sleep(ms(1 + 10)).await;
        assert!(poll!(&mut waiter[0]).is_ready());
        advance(ms(pause)).await;
        assert_eq!((0..50).filter(|_| limiter.try_acquire().is_ok()).count(), free, "{pause}");
    }
}

#[tokio::test(start_paused = true)]
async fn after_a_stall_at_a_high_rate_25_ms_of_slots_start_together() {
    let limiter = RateLimiter::new(1000, SECOND);
    limiter.try_acquire().unwrap();
    let mut stalled = queued(&limiter, 50);
    sleep(SECOND).await;
    assert_eq!(stalled.iter_mut().filter_map(FutureExt::now_or_never).count(), 25);
}

#[tokio::test(start_paused = true)]
async fn a_leaver_wakes_only_the_front_of_a_long_queue() {
    let limiter = busy();
    let mut queue = Vec::from_iter((0..1000).map(|_| tokio_test::task::spawn(limiter.acquire())));
    assert!(queue.iter_mut().all(|waiter| waiter.poll().is_pending()));
    queue.drain(..100);
    assert_eq!(queue.iter().filter(|waiter| waiter.is_woken()).count(), 32);
}

#[tokio::test(start_paused = true)]
async fn a_long_run_of_waiters_that_are_not_polled_costs_only_their_own_slots() {
    let limiter = busy();
    let _stuck = queued(&limiter, 100);
    assert_eq!(waits(&limiter, 3).await, [10_100, 10_200, 10_300]);
    assert_eq!(waits(&limiter, 1).await, [100]);
}

#[tokio::test(start_paused = true)]
async fn looping_callers_keep_the_rate_after_a_stall_in_whatever_order_they_are_polled() {
    let orders: [fn(&mut [usize], &mut Rng); 3] =
        [|_, _| (), |order, _| order.reverse(), |order, rng| rng.shuffle(order)];
    for (arrange, rate) in orders.into_iter().flat_map(|it| [(it, 100), (it, 10_000)]) {
        let (limiter, mut rng) = (RateLimiter::new(rate, SECOND), Rng::with_seed(1));
        let starts = std::cell::Cell::new(0);
        let caller = || async {
            loop {
                limiter.acquire().await.unwrap();
                starts.update(|count| count + 1);
            }
        };
        let mut callers = Vec::from_iter((0..200).map(|_| tokio_test::task::spawn(caller())));
        assert!(callers.iter_mut().all(|caller| caller.poll().is_pending()));
        advance(ms(100)).await;
        let mut counts = Vec::new();
        for _ in 0..=600 {
            while let mut woken = Vec::from_iter((0..200).filter(|&it| callers[it].is_woken()))
                && !woken.is_empty()
            {
                arrange(&mut woken, &mut rng);
                let unconstrained = std::future::poll_fn(|_| {
                    woken.iter().for_each(|&it| assert!(callers[it].poll().is_pending()));
                    std::task::Poll::Ready(())
                });
                tokio::task::unconstrained(unconstrained).await;
            }
            counts.push(starts.get());
            advance(ms(1)).await;
        }
        assert!(counts[0] <= 1 + rate / 40, "{} started together at {rate}", counts[0]);
        assert_eq!(counts[600] - counts[100], rate / 2);
    }
}

#[tokio::test(start_paused = true)]
async fn after_a_stall_a_queue_drains_at_the_rate_with_a_few_polls_for_each_waiter() {
    for waiters in [1000, 10_000] {
        let limiter = RateLimiter::new(10_000, SECOND);
        let polls = std::sync::Arc::new(std::sync::atomic::AtomicU64::new(0));
        let tasks = Vec::from_iter((0..waiters).map(|_| {
            let (limiter, polls) = (limiter.clone(), polls.clone());
            tokio::spawn(async move {
                let mut acquire = pin!(limiter.acquire());
                let counted = std::future::poll_fn(|cx| {
                    polls.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
                    acquire.as_mut().poll(cx)
                });
                counted.await.unwrap();
            })
        }));
        while u64::from(limiter.waiting()) < waiters - 1 {
            tokio::task::yield_now().await;
        }
        advance(ms(100)).await;
        let took =
            timed(futures::stream::iter(tasks).for_each(|it| it.map(Result::unwrap))).await.1;
        let polls = polls.load(std::sync::atomic::Ordering::Relaxed);
        assert_eq!(took, u128::from(waiters / 10 - 25));
        assert!(polls <= 4 * waiters, "{polls} polls for {waiters}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_waiter_that_is_not_polled_keeps_its_part_of_a_quota_only_for_a_moment() {
    for (late, is_kept) in [(1, true), (1000, false)] {
        let limiter = per_minute(60).build();
        drain(&limiter);
        let _unpolled = queued(&limiter, 1);
        advance(MINUTE + ms(late)).await;
        limiter.try_acquire_many(59).unwrap();
        let found = (limiter.waiting() == 1, !limiter.next_wait().is_zero());
        assert_eq!(found, (is_kept, is_kept), "{late} ms late");
    }
}
