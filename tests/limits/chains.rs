//! The limits beside the other operators, and under a policy.

use persevere::breaker::{CircuitBreaker, State, Trip};

use crate::support::*;

fn touchy() -> CircuitBreaker {
    CircuitBreaker::builder(Trip::consecutive(1)).build()
}

#[tokio::test(start_paused = true)]
async fn the_wait_counts_towards_the_total_only_and_the_closure_has_not_run() {
    let (bulkhead, breaker, script) =
        (Bulkhead::new(1), touchy(), Script::new().succeed_after(ms(40), 1));
    let chain = || {
        let attempt = defer(|| script.call()).timeout_each(ms(50)).bulkhead(&bulkhead);
        attempt.circuit_breaker(&breaker).timeout_total(ms(100))
    };
    let results = join_all([(); 4].map(|()| chain())).await;
    let endings =
        results.into_iter().map(|it| it.map_err(|error| (error.kind(), error.attempts())));
    assert_eq!(Vec::from_iter(endings), [Ok(1), Ok(1), Err((Refused, 0)), Err((Refused, 0))]);
    assert_eq!((starts(&script), breaker.state()), (vec![0, 40], State::Closed));
    assert_eq!((bulkhead.in_use(), bulkhead.waiting()), (0, 0));
}

#[tokio::test(start_paused = true)]
async fn a_refusal_is_no_attempt_and_no_breaker_counts_it() {
    let (bulkhead, breaker) = (Bulkhead::builder(1).max_queue(0).name("db").build(), touchy());
    let _held = bulkhead.try_acquire().unwrap();
    let error = Policy::default()
        .bulkhead(&bulkhead)
        .circuit_breaker(&breaker)
        .run(pending::<()>)
        .await
        .unwrap_err();
    assert_eq!((error.kind(), error.is_rejected(), error.attempts()), (Refused, true, 0));
    assert_eq!(error.to_string(), "bulkhead 'db' refused the call: every permit is in use");
    assert_eq!(
        (error.refusal().unwrap().guard(), breaker.state()),
        ("bulkhead 'db'", State::Closed)
    );
}

#[tokio::test(start_paused = true)]
async fn an_open_circuit_rejects_before_any_queue() {
    let (limiter, breaker) = (RateLimiter::new(1, SECOND), touchy());
    breaker.try_acquire().unwrap().failure("down");
    let call = Policy::default().rate_limit(&limiter).circuit_breaker(&breaker).run(pending::<()>);
    assert_eq!((call.await.unwrap_err().kind(), limiter.next_wait()), (CircuitOpen, ms(0)));
}

#[tokio::test(start_paused = true)]
async fn no_permit_is_held_during_a_retrys_wait() {
    let bulkhead = Bulkhead::new(1);
    let script = Script::new().fail_after(ms(10), 503).succeed_after(ms(100), 1);
    let policy = Policy::default().schedule(fixed(ms(50))).bulkhead(&bulkhead);
    let both = join_all([(); 2].map(|()| policy.run(|| script.call()))).await;
    assert_eq!((both, starts(&script)), (vec![Ok(1), Ok(1)], vec![0, 10, 110]));
}

#[tokio::test(start_paused = true)]
async fn each_retry_and_each_hedge_asks_again() {
    let (limiter, script) = (RateLimiter::new(10, SECOND), Script::new().fail_after(ms(0), 503));
    let retried =
        defer(|| script.call()).rate_limit(&limiter).retry_when(|_| true, immediate().retries(2));
    assert_eq!((retried.await.unwrap_err().attempts(), starts(&script)), (3, vec![0, 100, 200]));

    let (bulkhead, script) = (Bulkhead::new(2), Script::new().hang().succeed_after(ms(50), 1));
    let mut race = pin!(defer(|| script.call()).bulkhead(&bulkhead).hedge(ms(10), 3));
    assert_eq!((race.as_mut().await, starts(&script)), (Ok(1), vec![0, 10]));
    assert_eq!((bulkhead.in_use(), bulkhead.waiting()), (0, 0));
}

#[tokio::test(start_paused = true)]
async fn a_slot_that_does_not_come_before_the_deadline_is_refused_at_once() {
    let limiter = RateLimiter::new(10, SECOND);
    let call = |limit| defer(|| async { 1 }).rate_limit(&limiter).timeout_total(ms(limit));
    call(1).await.unwrap();
    let error = call(100).await.unwrap_err();
    assert_eq!(
        (error.kind(), error.elapsed(), error.retry_after()),
        (Refused, ms(0), Some(ms(100)))
    );

    let inherited =
        defer(|| call(500)).timeout_each(ms(100)).propagate_deadline().await.unwrap_err();
    assert_eq!(
        (inherited.kind(), inherited.last_failure().unwrap().kind()),
        (AttemptTimeout, Refused)
    );
    assert_eq!(timed(call(101)).await, (Ok(1), 100));
}

#[tokio::test(start_paused = true)]
async fn a_retry_of_a_refusal_waits_as_long_as_it_says() {
    let limiter = RateLimiter::builder(1, SECOND).max_wait(ms(0)).build();
    limiter.try_acquire().unwrap();
    let call =
        defer(|| async { 1 }).rate_limit(&limiter).retry_when(Error::is_rejected, fixed(ms(10)));
    assert_eq!(timed(call).await, (Ok(1), 1000));
}

#[tokio::test(start_paused = true)]
async fn on_a_stream_a_permit_is_for_one_connection() {
    let bulkhead = Bulkhead::new(1);
    let items = || {
        futures::stream::iter([Ok(1), Ok(2), Err(503)]).then(|it| sleep(ms(10)).map(move |()| it))
    };
    let feed = defer_stream(items).timeout_each(ms(15)).bulkhead(&bulkhead);
    let feed = feed.retry_when(|_| true, fixed(ms(5)).retries(1));
    let other = async {
        sleep(ms(1)).await;
        let (permit, waited) = timed(bulkhead.acquire()).await;
        sleep(ms(100)).await;
        drop(permit);
        waited
    };
    assert_eq!(tokio::join!(timed(feed.count()), other), ((5, 160), 29));
    assert_eq!(bulkhead.in_use(), 0);
}

#[tokio::test(start_paused = true)]
async fn they_can_be_spawned_with_borrowed_arguments() {
    async fn call(key: &str) -> Result<usize, u16> {
        Ok(key.len())
    }
    let task = tokio::spawn(async {
        let (key, bulkhead, limiter) =
            (String::from("key"), Bulkhead::new(1), RateLimiter::new(1, ms(1)));
        let class = |_: &u16| persevere::breaker::Class::Ignored;
        let chain = defer(|| call(&key)).rate_limit(&limiter).bulkhead(&bulkhead).classify(class);
        let chained =
            chain.guard(&limiter).hedge(SECOND, 1).retry_when(|_| true, immediate()).await;
        (
            chained,
            Policy::default().bulkhead(&bulkhead).rate_limit(&limiter).run(|| call(&key)).await,
        )
    });
    assert_eq!(task.await.unwrap(), (Ok(3), Ok(3)));
}

#[test]
fn a_limit_that_admits_at_once_does_not_allocate() {
    let bulkhead = Bulkhead::builder(1).adaptive(1..=9).build();
    let limiter = RateLimiter::builder(1, SECOND).burst(200).build();
    let policy = Policy::default().bulkhead(&bulkhead).rate_limit(&limiter);
    let allocations = allocation_counter::measure(|| {
        for _ in 0..100 {
            let chain = defer(|| async { 1 }).rate_limit(&limiter).bulkhead(&bulkhead);
            assert_eq!(chain.now_or_never(), Some(Ok(1)));
            assert_eq!(policy.run(|| async { 1 }).now_or_never(), Some(Ok(1)));
        }
    });
    assert_eq!(allocations.count_total, 0);
}

#[tokio::test(start_paused = true)]
async fn a_hedge_that_is_left_out_does_not_hide_or_delay_the_real_failure() {
    let (bulkhead, script) =
        (Bulkhead::builder(1).max_wait(ms(100)).build(), Script::new().fail_after(ms(50), 503));
    let other = async {
        sleep(ms(1)).await;
        let _permit = bulkhead.acquire().await;
        sleep(SECOND).await;
    };
    let (result, ()) =
        tokio::join!(defer(|| script.call()).bulkhead(&bulkhead).hedge(ms(10), 1), other);
    let error = result.unwrap_err();
    assert_eq!((error.elapsed(), error.into_failure()), (ms(50), Ok(503)));
}

#[tokio::test(start_paused = true)]
async fn a_refusal_that_a_propagated_deadline_did_not_cause_is_no_timeout() {
    let limiter = RateLimiter::builder(1, 60 * SECOND).max_wait(ms(0)).build();
    limiter.try_acquire().unwrap();
    let inner = || defer(|| async { 1 }).rate_limit(&limiter);
    let error = defer(inner).timeout_total(SECOND).propagate_deadline().await.unwrap_err();
    assert_eq!(error.into_failure().unwrap().kind(), Refused);
}
