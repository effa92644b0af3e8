//! Limits that take new settings while they run.

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn a_spent_quota_stays_spent() {
    for (calls, left) in [(30, 0), (60, 0), (100, 40)] {
        let limiter = per_minute(60).build();
        drain(&limiter);
        limiter.clone().set_settings(per_minute(calls).name("new"));
        assert_eq!(drain(&limiter), left, "{calls}");
        assert_eq!(limiter.try_acquire().unwrap_err().guard(), "rate limiter 'new'");
        sleep(2 * MINUTE).await;
        assert_eq!(drain(&limiter), calls as usize);
    }
}

#[tokio::test(start_paused = true)]
async fn a_new_burst_counts_what_was_spent_evenly() {
    let limiter = RateLimiter::new(60, MINUTE);
    ends((0..40).map(|_| limiter.acquire())).await;
    limiter.set_settings(RateLimiter::builder(60, MINUTE).burst(60));
    assert_eq!(drain(&limiter), 20);
}

#[tokio::test(start_paused = true)]
async fn waiters_follow_the_new_rate_in_their_order() {
    // Half of a slot is still owed when the rate changes.
    for (interval, first) in [(100, 550), (4000, 2500)] {
        let limiter = RateLimiter::new(1, SECOND);
        drain(&limiter);
        let change =
            sleep(ms(500)).map(|()| limiter.set_settings(RateLimiter::builder(1, ms(interval))));
        let (ended, ()) = tokio::join!(ends((0..100).map(|_| limiter.acquire())), change);
        assert_eq!(
            ended,
            Vec::from_iter((0..100).map(|place| u128::from(first + place * interval)))
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_waiter_whose_cost_no_longer_fits_is_refused() {
    let limiter = per_minute(100).build();
    drain(&limiter);
    let change = sleep(SECOND).map(|()| limiter.set_settings(per_minute(50)));
    let ((answer, took), ()) = tokio::join!(timed(limiter.acquire_many(80)), change);
    assert_eq!(
        (answer.unwrap_err().reason(), took),
        ("a cost of 80 can never fit its burst of 50", 1000)
    );
}

#[tokio::test(start_paused = true)]
async fn a_pause_goes_on_and_no_burst_follows_it() {
    for (old, new) in [(60, 600), (600, 60), (1, 60), (60, 1)] {
        let limiter = per_minute(old).build();
        limiter.pause(30 * SECOND);
        limiter.set_settings(per_minute(new));
        let interval = u128::from(60_000 / new);
        assert_eq!(ends([limiter.acquire(), limiter.acquire()]).await, [30_000, 30_000 + interval]);
    }
}

#[tokio::test(start_paused = true)]
async fn permits_stay_out_and_a_higher_limit_serves_waiters_at_once() {
    for (limit, expected) in [(1, [1000, 1000, 2000, 3000]), (4, [1000, 1000, 1100, 1100])] {
        let bulkhead = Bulkhead::new(2);
        let calls = ends((0..4).map(|_| defer(|| sleep(SECOND)).bulkhead(&bulkhead)));
        let change = sleep(ms(100)).map(|()| bulkhead.set_settings(Bulkhead::builder(limit)));
        assert_eq!(tokio::join!(calls, change).0, expected);
    }
}

#[tokio::test(start_paused = true)]
async fn an_adaptive_limit_stays_where_it_is_within_its_new_bounds() {
    let bulkhead = Bulkhead::new(20);
    let overload = || (0..60).for_each(|_| bulkhead.try_acquire().unwrap().overloaded());
    bulkhead.set_settings(Bulkhead::builder(20).adaptive(1..=100));
    overload();
    let found = bulkhead.limit();
    assert!(found < 18, "{found}");

    bulkhead.set_settings(Bulkhead::builder(20).adaptive(1..=50).max_queue(3));
    assert_eq!(bulkhead.limit(), found);
    bulkhead.set_settings(Bulkhead::builder(20).adaptive(18..=50));
    assert_eq!(bulkhead.limit(), 18);
    bulkhead.set_settings(Bulkhead::builder(20));
    overload();
    assert_eq!(bulkhead.limit(), 20);
}

#[tokio::test(start_paused = true)]
async fn a_registry_changes_its_present_keys_and_those_to_come() {
    let tenants = RateLimiters::<String>::new(per_minute(10));
    drain(&tenants.get("old"));
    tenants.set_settings(per_minute(25));
    assert_eq!(["old", "new"].map(|key| drain(&tenants.get(key))), [15, 25]);
}

#[tokio::test(start_paused = true)]
async fn a_reload_keeps_what_each_key_has_spent_and_holds() {
    let policy = |calls, limit| {
        let (rates, bulkheads) =
            (RateLimiters::new(per_minute(calls)), Bulkheads::new(Bulkhead::builder(limit)));
        Policy::default().rate_limits(&rates).bulkheads(&bulkheads)
    };
    let running = policy(10, 1);
    let mut call = pin!(running.run(pending::<()>).limit_key("north").cost(10));
    assert!(poll!(&mut call).is_pending());

    running.reload(policy(25, 3)).unwrap();
    let settings = running.settings();
    let bulkhead = settings.bulkheads.unwrap().get("north");
    assert_eq!((bulkhead.limit(), bulkhead.in_use()), (3, 1));
    assert_eq!(drain(&settings.rate_limits[0].get("north")), 15);
}

#[tokio::test(start_paused = true)]
async fn a_new_quota_counts_the_burst_that_was_spent_before() {
    let limiter = RateLimiter::builder(1, 6 * SECOND).burst(10).build();
    limiter.try_acquire_many(5).unwrap();
    limiter.set_settings(per_minute(10));
    sleep(30 * SECOND).await;
    assert_eq!(drain(&limiter), 5);
}
