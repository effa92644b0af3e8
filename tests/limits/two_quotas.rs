//! A call that needs two quotas spends neither unless it gets both.

use fastrand::Rng;

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn a_refusal_by_either_spends_neither_however_they_are_written() {
    for form in 0..5 {
        let tenants = RateLimiters::new(per_minute(10).per_call());
        let (requests, tokens) = (tenants.get(""), per_minute(100).build());
        tokens.try_acquire_many(50).unwrap();
        let (call, both) = (defer(ok), [requests.clone(), tokens.clone()]);
        let policy = Policy::new(SECOND).rate_limits(&tenants).rate_limit(&tokens);
        let error = match form {
            0 => call.guard(both).cost(60).timeout_total(SECOND).await,
            1 => {
                call.rate_limit(&tokens).cost(60).rate_limit(&requests).timeout_total(SECOND).await
            }
            2 => policy.run(ok).cost(60).await,
            3 => {
                Policy::new(SECOND).rate_limit(&requests).rate_limit(&tokens).run(ok).cost(60).await
            }
            _ => {
                Policy::new(SECOND)
                    .rate_limit(&tokens)
                    .guard(tenants.clone())
                    .run(ok)
                    .cost(60)
                    .await
            }
        };
        assert_eq!(error.unwrap_err().retry_after(), Some(MINUTE), "form {form}");
        assert_eq!((drain(&requests), drain(&tokens)), (10, 50), "form {form}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_that_is_dropped_while_it_waits_for_another_guard_is_refunded_once() {
    let (tokens, bulkhead, cost) = (per_minute(100).build(), Bulkhead::new(1), Cost::estimate(60));
    tokens.try_acquire_many(30).unwrap();
    let _busy = bulkhead.try_acquire().unwrap();
    assert!(defer(ok).bulkhead(&bulkhead).rate_limit(&tokens).cost(&cost).now_or_never().is_none());
    cost.settle(0);
    assert_eq!(drain(&tokens), 70);
}

#[tokio::test(start_paused = true)]
async fn an_attempt_that_has_started_is_never_refunded() {
    let limiter = per_minute(10).build();
    assert!(defer(pending::<()>).rate_limit(&limiter).now_or_never().is_none());
    assert!(pending::<()>().timeout_total(SECOND).rate_limit(&limiter).now_or_never().is_none());
    let panics =
        defer(|| async { std::panic::resume_unwind(Box::new(())) as () }).rate_limit(&limiter);
    assert!(std::panic::AssertUnwindSafe(panics).catch_unwind().await.is_err());
    assert_eq!(drain(&limiter), 7);
}

#[tokio::test(start_paused = true)]
async fn the_refusal_has_the_longer_of_the_two_waits() {
    let (short, long) = (RateLimiter::new(1, 5 * SECOND), RateLimiter::new(1, MINUTE));
    assert_eq!((drain(&short), drain(&long)), (1, 1));
    for both in [[short.clone(), long.clone()], [long, short]] {
        let error = defer(ok).guard(both).timeout_total(SECOND).await.unwrap_err();
        assert_eq!(error.retry_after(), Some(MINUTE));
    }
}

#[tokio::test(start_paused = true)]
async fn a_limiter_that_is_named_twice_counts_once() {
    let limiter = RateLimiter::new(1, SECOND);
    let twice = [limiter.clone(), limiter];
    assert_eq!(ends((0..3).map(|_| defer(ok).guard(&twice))).await, [0, 1000, 2000]);
}

#[tokio::test(start_paused = true)]
async fn a_tenant_that_waits_for_its_own_quota_holds_no_other_up() {
    let tenants = RateLimiters::new(per_minute(2));
    let policy =
        Policy::new(100 * MINUTE).rate_limits(&tenants).rate_limit(&RateLimiter::new(10, SECOND));
    let call = |tenant| policy.run(ok).limit_key(tenant);
    let quiet = async {
        sleep(SECOND).await;
        ends([call("south"), call("east")]).await
    };
    let (noisy, quiet) = tokio::join!(ends((0..100).map(|_| call("north"))), quiet);
    assert_eq!((&noisy[..4], quiet), (&[0, 100, 60_000, 60_100][..], vec![0, 100]));
}

#[tokio::test(start_paused = true)]
async fn it_gets_both_although_others_keep_each_of_them_busy() {
    for (first, second, offset) in [(100, 100, 50), (100, 400, 150), (400, 100, 50), (70, 110, 0)] {
        let both = [first, second].map(|interval| RateLimiter::new(1, ms(interval)));
        let busy = async |index: usize| {
            sleep(ms(offset * index as u64)).await;
            loop {
                both[index].acquire().await.unwrap();
            }
        };
        let call = async {
            sleep(SECOND).await;
            timed(defer(ok).guard(&both)).await.1
        };
        tokio::select! {
            _ = join_all([0, 0, 1, 1].map(busy)) => unreachable!(),
            () = sleep(MINUTE) => panic!("starved at {first} and {second}"),
            took = call => assert!(took <= u128::from(4 * (first + second)), "{took} ms"),
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_crowd_behind_a_bulkhead_passes_neither_quota_in_any_minute() {
    for seed in 0..4 {
        let (tenants, shared) =
            (RateLimiters::new(per_minute(1000)), per_minute(60).per_call().build());
        let policy = Policy::new(3 * MINUTE).rate_limits(&tenants).rate_limit(&shared);
        let (policy, began) = (policy.bulkhead(&Bulkhead::new(4)), Instant::now());
        let started = RefCell::new(Vec::new());
        let caller = async |number: u64| {
            let (mut rng, tenant) = (Rng::with_seed(seed * 100 + number), number % 3);
            while began.elapsed() < 10 * MINUTE {
                let (cost, takes) = (rng.u32(1..30 << tenant), ms(rng.u64(1..3000)));
                let work = || {
                    started.borrow_mut().push((tenant, began.elapsed(), cost));
                    sleep(takes)
                };
                if policy.run(work).limit_key(tenant.to_string()).cost(cost).await.is_err() {
                    sleep(SECOND).await;
                }
            }
        };
        join_all((0..30).map(caller)).await;
        let started = started.into_inner();
        assert_eq!(most_in_any(MINUTE, &Vec::from_iter(started.iter().map(|it| (it.1, 1)))), 60);
        for tenant in 0..3 {
            let own = started.iter().filter(|it| it.0 == tenant).map(|it| (it.1, it.2));
            assert!(most_in_any(MINUTE, &Vec::from_iter(own)) <= 1000);
        }
        assert!(started.len() >= 570, "{} calls", started.len());
    }
}

#[tokio::test(start_paused = true)]
async fn a_policy_keeps_to_every_quota_that_it_is_given() {
    let (requests, tokens) = (per_minute(2).per_call(), per_minute(100));
    let shared = || Policy::new(9 * MINUTE).rate_limit(&requests.clone().build());
    let by_key = || Policy::new(9 * MINUTE).rate_limits(&RateLimiters::new(requests.clone()));
    for (cost, expected) in [(1, [0, 0, 60_000]), (60, [0, 60_000, 120_000])] {
        for policy in [
            shared().rate_limit(&tokens.clone().build()),
            by_key().rate_limits(&RateLimiters::new(tokens.clone())),
        ] {
            let calls = (0..3).map(|_| policy.run(ok).limit_key("north").cost(cost));
            assert_eq!(ends(calls).await, expected);
            assert!(policy.explain().to_string().contains("; and 100 "), "{}", policy.explain());
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_reload_pairs_quotas_in_order_and_text_reaches_only_the_first() {
    let [first, second, new_first, new_second] = [1, 2, 3, 4].map(|it| per_minute(it).build());
    let shown = |limiter: &RateLimiter| Policy::new(SECOND).rate_limit(limiter).explain();
    let assert_settings = |expected: [RateLimiter; 2]| {
        assert_eq!([&first, &second].map(shown), expected.each_ref().map(shown));
    };
    let policy = Policy::new(SECOND).rate_limit(&first).rate_limit(&second);
    policy.reload(Policy::new(SECOND).rate_limit(&new_first).rate_limit(&new_second)).unwrap();
    assert_settings([3, 4].map(|it| per_minute(it).build()));
    assert_eq!(policy.settings().rate_limit.len(), 2);
    #[cfg(feature = "serde")]
    {
        policy.reload("total=1s rate_limit=9/m".parse().unwrap()).unwrap();
        policy.run(ok).await.unwrap();
        assert_settings([RateLimiter::new(9, MINUTE), per_minute(4).build()]);
        assert_eq!(drain(&second), 3);
        policy.reload("total=1s rate_limit=off".parse().unwrap()).unwrap();
        assert_eq!(policy.run(ok).await, Ok(()));
    }
}

#[tokio::test(start_paused = true)]
async fn a_tenant_that_is_paused_gives_up_its_place_in_the_shared_queue() {
    let both = [per_minute(60).build(), RateLimiter::new(1, SECOND)];
    let [own, shared] = &both;
    drain(shared);
    let ban = async {
        sleep(ms(100)).await;
        own.pause(MINUTE);
        sleep(ms(100)).await;
        shared.waiting()
    };
    let (paused, other) = (ends([defer(ok).guard(&both)]), ends([shared.acquire()]));
    assert_eq!(tokio::join!(biased; paused, other, ban), (vec![60_100], vec![1000], 1));
}

#[tokio::test(start_paused = true)]
async fn a_caller_is_refused_if_the_second_quota_is_spent_while_it_waits_for_the_first() {
    let both = [RateLimiter::new(1, SECOND), per_minute(60).build()];
    drain(&both[0]);
    let call = defer(ok).guard(&both).timeout_total(10 * SECOND);
    let error = tokio::join!(call, sleep(ms(500)).map(|()| drain(&both[1]))).0.unwrap_err();
    assert_eq!((error.kind(), error.elapsed()), (Refused, SECOND));
}

#[tokio::test(start_paused = true)]
async fn only_the_first_in_line_keeps_its_place_in_the_second_queue_if_its_first_slot_has_passed() {
    for ahead in [0, 1] {
        let both = [RateLimiter::new(1, SECOND), RateLimiter::new(1, MINUTE)];
        both.iter().for_each(|limiter| _ = drain(limiter));
        let mut calls = Vec::from_iter((0..=ahead).map(|_| Box::pin(defer(ok).guard(&both))));
        // They join the first queue, then the second, and then others pass them in the first.
        for wait in [ms(0), 5 * SECOND] {
            sleep(wait).await;
            calls.iter_mut().for_each(|call| assert!(call.now_or_never().is_none()));
        }
        assert_eq!(both[1].waiting(), 1 + ahead);
        both[0].try_acquire().unwrap();
        calls.iter_mut().for_each(|call| assert!(call.now_or_never().is_none()));
        assert_eq!(both[1].waiting(), 1, "{ahead}");
    }
}
