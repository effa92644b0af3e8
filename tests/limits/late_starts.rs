//! A call that has its slot and then waits for another guard still keeps to the quota and to a pause.

use fastrand::Rng;
use futures::future::BoxFuture;
use persevere::{Guard, Refusal, guard::Outcome};

use crate::support::*;

const BAN: Duration = ms(30_000);

fn obey(error: &Error<u16>) -> Verdict {
    if error.failure() == Some(&429) { Verdict::RetryAfter(BAN) } else { Verdict::Stop }
}

#[tokio::test(start_paused = true)]
async fn those_who_wait_for_a_bulkhead_are_not_sent_during_a_ban() {
    for form in 0..3 {
        let (tenants, bulkhead) = (RateLimiters::new(per_minute(60)), Bulkhead::new(1));
        let (limiter, policy) = (tenants.get("north"), Policy::new(9 * MINUTE).bulkhead(&bulkhead));
        let policy = policy.schedule(immediate()).guard(limiter.clone());
        let script = Script::new().fail_after(ms(20), 429).succeed_after(ms(20), 1);
        let call = async || {
            let (call, cost) = (defer(|| script.call()), Cost::estimate(1));
            match form {
                0 => {
                    call.bulkhead(&bulkhead)
                        .rate_limit(&limiter)
                        .retry_when(obey, immediate())
                        .await
                }
                1 => {
                    let call = call.bulkhead(&bulkhead).guard(&tenants).limit_key("north");
                    call.cost(cost).retry_when(obey, immediate()).await
                }
                _ => policy.apply(call, obey).await,
            }
        };
        ends((0..50).map(|_| call())).await;
        let expected = [0].into_iter().chain((0..50).map(|place| 30_020 + place * 1000));
        assert_eq!(starts(&script), Vec::from_iter(expected), "form {form}");
    }
}

#[tokio::test(start_paused = true)]
async fn one_for_whom_the_ban_is_too_long_is_refused_and_holds_nothing() {
    let (limiter, bulkhead) = (per_minute(60).build(), Bulkhead::new(1));
    let busy = bulkhead.try_acquire().unwrap();
    let mut call = pin!(defer(ok).bulkhead(&bulkhead).rate_limit(&limiter).timeout_total(SECOND));
    assert!(poll!(&mut call).is_pending());
    limiter.pause(BAN);
    drop(busy);
    assert_eq!(call.as_mut().await.unwrap_err().retry_after(), Some(BAN));
    assert_eq!((bulkhead.in_use(), limiter.waiting()), (0, 0));
}

#[tokio::test(start_paused = true)]
async fn a_quota_counts_an_attempt_from_its_start() {
    for (burst, held_up) in [(60, 30), (60, 70), (1, 30), (1, 70), (10, 200)] {
        let requests = RateLimiter::builder(60, MINUTE).burst(burst).build();
        let (tokens, began) = (RateLimiter::builder(1, ms(1)).burst(999).build(), Instant::now());
        tokens.pause(held_up * SECOND);
        let started = RefCell::new(Vec::new());
        let start = || async { started.borrow_mut().push((began.elapsed(), 1)) };
        ends((0..300).map(|_| defer(start).rate_limit(&tokens).rate_limit(&requests))).await;
        assert_eq!(most_in_any(MINUTE, &started.borrow()), 60, "{burst}, {held_up}");
        assert!(began.elapsed() <= held_up * SECOND + 5 * MINUTE, "{:?}", began.elapsed());
    }
}

#[tokio::test(start_paused = true)]
async fn the_rate_is_kept_after_slots_have_lapsed() {
    for (work, ban, first) in [(0, 0, 2000), (150, 0, 2000), (0, 100, 2000), (0, 3000, 4500)] {
        let (limiter, bulkhead) =
            (RateLimiter::builder(5, SECOND).burst(5).build(), Bulkhead::new(1));
        let (busy, began) = (bulkhead.try_acquire().unwrap(), Instant::now());
        let attempt = move || async move {
            let start = began.elapsed();
            sleep(ms(work)).await;
            start
        };
        let call = || defer(attempt).bulkhead(&bulkhead).rate_limit(&limiter);
        let callers = Vec::from_iter((0..40).map(|_| tokio::spawn(call())));
        sleep(ms(1500)).await;
        limiter.pause(ms(ban));
        drop(busy);
        let starts =
            Vec::from_iter(join_all(callers).await.into_iter().map(|it| it.unwrap().unwrap()));
        let expected = Vec::from_iter((0..40).map(|place| ms(first + place * 200)));
        assert_eq!(starts, expected, "{work}, {ban}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_crowd_passes_neither_of_two_stacked_quotas_in_either_order() {
    for seed in 0..6 {
        let (requests, tokens) = (per_minute(40).build(), per_minute(1000).build());
        let (began, started) = (Instant::now(), RefCell::new(Vec::new()));
        let caller = async |number: u64| {
            let mut rng = Rng::with_seed(seed * 100 + number);
            while began.elapsed() < 10 * MINUTE {
                let (cost, started) = (if number == 0 { 900 } else { rng.u32(1..50) }, &started);
                let call =
                    defer(|| async move { started.borrow_mut().push((began.elapsed(), cost)) });
                let (result, took) = match (seed + number * (seed / 2)) % 2 {
                    0 => timed(call.rate_limit(&tokens).cost(cost).rate_limit(&requests)).await,
                    _ => timed(call.rate_limit(&requests).rate_limit(&tokens).cost(cost)).await,
                };
                assert!(result.is_ok() && took <= 300_000, "seed {seed}: {cost} took {took} ms");
                sleep(ms(rng.u64(..5000))).await;
            }
        };
        let all = join_all((0..30).map(caller));
        all.timeout_total(30 * MINUTE).await.unwrap();
        let started = started.into_inner();
        let calls = Vec::from_iter(started.iter().map(|it| (it.0, 1)));
        assert!(most_in_any(MINUTE, &calls) <= 40, "seed {seed}");
        assert!(most_in_any(MINUTE, &started) <= 1000, "seed {seed}");
        let used: u32 = started.iter().map(|it| it.1).sum();
        assert!(used >= 8000, "seed {seed}: {used}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_policys_slot_obeys_a_ban_that_comes_while_its_call_waits_for_a_guard() {
    let (limiter, bulkhead) = (per_minute(60).build(), Bulkhead::new(1));
    let (policy, busy) = (Policy::new(MINUTE).rate_limit(&limiter), bulkhead.try_acquire());
    let mut call = pin!(policy.apply(defer(ok).bulkhead(&bulkhead).as_attempt(), obey));
    assert!(poll!(&mut call).is_pending());
    limiter.pause(BAN);
    drop(busy);
    assert_eq!(timed(call).await, (Ok(()), 30_000));
}

#[tokio::test(start_paused = true)]
async fn a_policy_gives_back_the_slot_of_a_call_that_never_started() {
    let (limiter, bulkhead) = (per_minute(60).build(), Bulkhead::new(1));
    let (policy, _busy) = (Policy::new(MINUTE).rate_limit(&limiter), bulkhead.try_acquire());
    let call = policy.apply(defer(ok).bulkhead(&bulkhead).as_attempt(), obey);
    call.cancel_on(sleep(ms(10))).await.unwrap_err();
    assert_eq!(drain(&limiter), 60);
}

#[tokio::test(start_paused = true)]
async fn those_whom_a_ban_sends_back_all_count_as_waiting() {
    let (limiter, bulkhead) = (per_minute(60).build(), Bulkhead::new(1));
    let busy = bulkhead.try_acquire().unwrap();
    let calls = ends((0..3).map(|_| defer(ok).bulkhead(&bulkhead).rate_limit(&limiter)));
    let ban = async {
        limiter.pause(BAN);
        drop(busy);
        sleep(SECOND).await;
        limiter.waiting()
    };
    assert_eq!(tokio::join!(biased; calls, ban), (vec![30_000, 31_000, 32_000], 3));
}

#[tokio::test(start_paused = true)]
async fn one_whose_slot_has_lapsed_goes_first_even_if_the_queue_is_full() {
    for form in 0..3 {
        let limiter = RateLimiter::builder(1, SECOND).max_wait(3 * SECOND).build();
        let bulkhead = Bulkhead::new(1);
        let policy = Policy::new(MINUTE).bulkhead(&bulkhead).guard(limiter.clone());
        let busy = bulkhead.try_acquire().unwrap();
        let held_up = async {
            match form {
                0 => defer(ok).bulkhead(&bulkhead).rate_limit(&limiter).await,
                1 => policy.run(ok).await,
                _ => policy.run(ok).limit_key("north").await,
            }
        };
        let others = async {
            sleep(10 * SECOND).await;
            let mut queue = pin!(ends((0..4).map(|_| limiter.acquire())));
            assert!(poll!(&mut queue).is_pending());
            limiter.acquire().await.unwrap_err();
            drop(busy);
            queue.await
        };
        let expected = (vec![11_000], vec![0, 2000, 3000, 4000]);
        assert_eq!(tokio::join!(ends([held_up]), others), expected, "form {form}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_permit_that_has_expired_during_a_ban_is_asked_for_again_before_the_start() {
    /// Takes ten seconds to grant a permit that is good for one.
    struct Lease;

    impl<E> Guard<E> for Lease {
        type Permit = Instant;
        type Admit = BoxFuture<'static, Result<Instant, Refusal>>;

        fn admit(&self, _: Option<Instant>) -> Self::Admit {
            let granted = Instant::now() + 10 * SECOND;
            tokio::time::sleep_until(granted).map(move |()| Ok(granted)).boxed()
        }

        fn finish(&self, _: Instant, _: Outcome<'_, E>) {}

        fn renew(&self, granted: &mut Instant) -> bool {
            granted.elapsed() < SECOND
        }
    }

    let limiter = per_minute(60).build();
    let call = ends([defer(ok).guard(Lease).rate_limit(&limiter)]);
    let ban = sleep(SECOND).map(|()| limiter.pause(BAN));
    assert_eq!(tokio::join!(call, ban).0, [1000 + 30_000 + 10_000]);
}

#[tokio::test(start_paused = true)]
async fn a_slot_that_came_at_the_end_of_a_ban_stays_good() {
    let (limiter, bulkhead) = (RateLimiter::new(60, MINUTE), Bulkhead::new(1));
    let busy = bulkhead.try_acquire().unwrap();
    limiter.pause(BAN);
    let calls = ends((0..2).map(|_| defer(ok).bulkhead(&bulkhead).rate_limit(&limiter)));
    assert_eq!(tokio::join!(calls, sleep(ms(31_500)).map(|()| drop(busy))).0, [31_500; 2]);
}

#[tokio::test(start_paused = true)]
async fn a_slot_lapses_in_the_instant_in_which_others_can_have_its_room() {
    let (limiter, bulkhead) = (per_minute(2).build(), Bulkhead::new(1));
    let busy = bulkhead.try_acquire().unwrap();
    let mut call = pin!(defer(ok).bulkhead(&bulkhead).rate_limit(&limiter));
    assert!(poll!(&mut call).is_pending());
    sleep(MINUTE).await;
    assert_eq!(drain(&limiter), 2);
    drop(busy);
    assert_eq!(timed(call).await, (Ok(()), 60_000));
}
