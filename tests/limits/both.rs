//! A policy with a rate limiter and a bulkhead.

use crate::support::*;

fn five_a_second(bulkhead: &Bulkhead) -> (RateLimiter, Policy) {
    let limiter = RateLimiter::new(5, SECOND);
    let policy = Policy::default().no_retry().rate_limit(&limiter).bulkhead(bulkhead);
    (limiter, policy)
}

/// Begins all calls at once. Gives when each started, or `None` if it was refused.
async fn starts_of(policy: &Policy, works: impl IntoIterator<Item = u64>) -> Vec<Option<u128>> {
    let began = Instant::now();
    let work = |millis| async move {
        let started = began.elapsed().as_millis();
        sleep(ms(millis)).await;
        started
    };
    let call = |millis| policy.run(move || work(millis)).map(Result::ok);
    join_all(works.into_iter().map(call)).await
}

#[tokio::test(start_paused = true)]
async fn a_bulkhead_with_room_refuses_nobody_who_waits_for_the_rate() {
    let bulkhead = || Bulkhead::builder(2);
    for settings in [bulkhead().max_wait(SECOND), bulkhead().max_queue(0), bulkhead().max_queue(3)]
    {
        let (_, policy) = five_a_second(&settings.build());
        let expected = Vec::from_iter((0..14).map(|nth| Some(nth * 200)));
        assert_eq!(starts_of(&policy, [10; 14]).await, expected);
    }
}

#[tokio::test(start_paused = true)]
async fn starts_keep_to_the_rate_when_permits_come_free_together() {
    let (_, policy) = five_a_second(&Bulkhead::builder(2).max_wait(SECOND).build());
    let starts = starts_of(&policy, [1010, 810].into_iter().chain([10; 12])).await;
    let expected = [0, 200].into_iter().chain((0..12).map(|nth| 1010 + nth * 200));
    assert_eq!(starts, Vec::from_iter(expected.map(Some)));
}

#[tokio::test(start_paused = true)]
async fn the_tighter_bulkhead_is_kept_busy() {
    let (_, policy) = five_a_second(&Bulkhead::new(1));
    let expected = Vec::from_iter((0..20).map(|nth| Some(nth * 250)));
    assert_eq!(starts_of(&policy, [250; 20]).await, expected);
}

#[tokio::test(start_paused = true)]
async fn a_full_bulkhead_refuses_only_those_whose_slots_come_meanwhile() {
    let (_, policy) = five_a_second(&Bulkhead::builder(1).max_queue(0).build());
    let starts = starts_of(&policy, [450, 10, 10, 10, 10]).await;
    assert_eq!(starts, [Some(0), None, None, Some(600), Some(800)]);
}

#[tokio::test(start_paused = true)]
async fn a_call_that_is_dropped_while_it_waits_for_a_permit_has_spent_no_slot() {
    let bulkhead = Bulkhead::new(1);
    let ((limiter, policy), _held) = (five_a_second(&bulkhead), bulkhead.try_acquire().unwrap());
    assert!(policy.run(pending::<()>).now_or_never().is_none());
    assert_eq!((limiter.next_wait(), limiter.waiting(), bulkhead.waiting()), (ms(0), 0, 0));
}

#[tokio::test(start_paused = true)]
async fn no_call_waits_for_longer_than_both_max_waits() {
    let limiter = RateLimiter::builder(1, SECOND).max_wait(ms(0)).build();
    let bulkhead = Bulkhead::builder(1).max_wait(ms(1500)).build();
    let (policy, held) =
        (Policy::default().rate_limit(&limiter).bulkhead(&bulkhead), bulkhead.try_acquire());
    let other_user = async {
        sleep(ms(1200)).await;
        limiter.try_acquire().unwrap();
        drop(held);
    };
    let error = tokio::join!(policy.run(pending::<()>), other_user).0.unwrap_err();
    assert_eq!((error.elapsed(), error.retry_after()), (ms(1200), Some(SECOND)));
    assert_eq!(bulkhead.in_use(), 0);
}

#[tokio::test(start_paused = true)]
async fn random_calls_pass_neither_limit_even_with_another_user_of_the_rate() {
    for seed in 0..30 {
        let (mut rng, bulkhead) = (fastrand::Rng::with_seed(seed), Bulkhead::new(3));
        let ((limiter, policy), starts) = (five_a_second(&bulkhead), RefCell::new(Vec::new()));
        let (limiter, policy, starts, bulkhead) = (&limiter, &policy, &starts, &bulkhead);
        let calls = (0..60).map(|_| {
            let [arrives, work, patience] = [15_000, 1500, 8000].map(|most| ms(rng.u64(..most)));
            let is_direct = rng.u8(..4) == 0;
            let start = move || {
                starts.borrow_mut().push(Instant::now());
                assert!(bulkhead.in_use() <= 3);
                sleep(work)
            };
            async move {
                sleep(arrives).await;
                if is_direct {
                    defer(start).rate_limit(limiter).await.unwrap();
                } else {
                    let _ = tokio::time::timeout(patience, policy.run(start)).await;
                }
            }
        });
        join_all(calls).await;
        let closest = starts.borrow().windows(2).map(|pair| pair[1] - pair[0]).min();
        assert_eq!(closest, Some(ms(200)), "seed {seed}");
        assert_eq!((bulkhead.in_use(), bulkhead.waiting(), limiter.waiting()), (0, 0, 0));
    }
}
