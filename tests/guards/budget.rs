//! The retry budget on its own.

use std::thread;
use std::time::Duration;

use persevere::RetryBudget;
use tokio::time::advance;

use crate::support::*;

fn call(budget: &RetryBudget, times: u32) {
    (0..times).for_each(|_| budget.record_call());
}

fn spend_all(budget: &RetryBudget) -> usize {
    (0..100_000).take_while(|_| budget.try_retry()).count()
}

#[tokio::test(start_paused = true)]
async fn the_default_is_ten_a_second_over_ten_seconds_plus_a_fifth_of_the_calls() {
    let budget = RetryBudget::default();
    assert_eq!((budget.remaining(), spend_all(&budget), budget.remaining()), (100, 100, 0));
    call(&budget.clone(), 100);
    assert_eq!((budget.remaining(), spend_all(&budget)), (20, 20));
}

#[tokio::test(start_paused = true)]
async fn the_share_is_exact_for_any_percent() {
    for (percent, calls, retries) in
        [(0, 500, 0), (30, 3, 0), (30, 4, 1), (30, 1000, 300), (67, 100, 67), (250, 2, 5)]
    {
        let budget = RetryBudget::builder().percent(percent).floor_per_second(0).build();
        call(&budget, calls);
        assert_eq!(spend_all(&budget), retries, "{percent}% of {calls}");
    }
}

#[tokio::test(start_paused = true)]
async fn retries_and_calls_expire_in_virtual_time() {
    let budget = RetryBudget::default();
    spend_all(&budget);
    advance(secs(4)).await;
    call(&budget, 50);
    for (wait, remaining) in [(5999, 10), (1, 110), (3999, 110), (1, 100), (86_400_000, 100)] {
        advance(ms(wait)).await;
        assert_eq!(budget.remaining(), remaining);
    }
}

#[tokio::test(start_paused = true)]
async fn a_refused_retry_costs_nothing() {
    let budget = budget_of(3);
    assert_eq!(spend_all(&budget), 3);
    advance(ms(900)).await;
    assert!(!budget.try_retry());
    advance(ms(100)).await;
    assert_eq!(budget.remaining(), 3);
}

#[tokio::test(start_paused = true)]
async fn retries_that_outlive_the_calls_that_earned_them_leave_nothing() {
    let budget = RetryBudget::builder().floor_per_second(0).build();
    call(&budget, 100);
    advance(secs(5)).await;
    assert_eq!(spend_all(&budget), 20);
    advance(secs(5)).await;
    call(&budget, 100);
    assert_eq!(budget.remaining(), 0);
}

#[tokio::test(start_paused = true)]
async fn extreme_settings_neither_panic_nor_wrap() {
    for (percent, floor, window, remaining) in [
        (u32::MAX, u32::MAX, Duration::MAX, u32::MAX),
        (100, 0, Duration::MAX, 1),
        (100, u32::MAX, Duration::ZERO, 0),
        (0, 1, Duration::from_nanos(1), 1),
    ] {
        let budget =
            RetryBudget::builder().percent(percent).floor_per_second(floor).window(window).build();
        call(&budget, 1);
        advance(secs(365 * 86_400)).await;
        assert_eq!(budget.remaining(), remaining, "{budget:?}");
    }
}

#[test]
fn threads_spend_exactly_what_was_earned() {
    let budget = RetryBudget::builder().floor_per_second(0).window(Duration::MAX).build();
    let earn_and_spend = || {
        let attempts = (0..10_000).inspect(|_| budget.record_call());
        attempts.filter(|_| budget.try_retry()).count()
    };
    let spent: usize = thread::scope(|scope| {
        let threads = [(); 4].map(|()| scope.spawn(earn_and_spend));
        threads.into_iter().map(|thread| thread.join().unwrap()).sum()
    });
    assert_eq!(spent, 8000);
}
