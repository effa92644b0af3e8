//! What follows a failure.

use std::sync::Arc;
use std::task::{Context, Wake};

use futures::StreamExt;
use persevere::RetryBudget;

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn a_retry_goes_to_an_untried_endpoint_without_a_wait() {
    let servers = Servers::new(&[(5, 503), DOWN, UP]);
    assert_eq!(servers.call().await, Ok('c'));
    assert_eq!(servers.log(), "a0 b5 c5");
}

#[tokio::test(start_paused = true)]
async fn once_all_are_tried_each_retry_waits() {
    let servers = Servers::new(&[DOWN, DOWN]);
    let policy = servers.policy(secs(60)).schedule(fixed(secs(1))).retries(4);
    let error = servers.under(&policy).await.unwrap_err();
    assert_eq!(error.stop_reason(), Some(StopReason::ScheduleSpent));
    assert_eq!(servers.log(), "a0 b0 a1000 b2000 a3000");
}

#[tokio::test(start_paused = true)]
async fn no_retry_means_one_attempt() {
    let servers = Servers::new(&[DOWN, UP]);
    assert!(servers.under(&servers.policy(secs(10)).no_retry()).await.is_err());
    assert_eq!((servers.log(), servers.failures(0)), ("a0".into(), 1));
}

#[tokio::test(start_paused = true)]
async fn a_dead_primary_is_left_alone_after_five_failures() {
    let servers = Servers::new(&[DOWN, UP]);
    assert_eq!(together(7, || servers.call()).await, "bbbbbbb");
    assert_eq!(servers.log().matches('a').count(), 5);
}

#[tokio::test(start_paused = true)]
async fn a_permanent_error_neither_fails_over_nor_counts() {
    let servers = Servers::new(&[(0, 400), UP]);
    let policy = servers.policy(secs(10));
    for _ in 0..10 {
        assert_eq!(servers.call().await.unwrap_err().failure(), Some(&400));
        assert_eq!(servers.under(&policy).await.unwrap_err().failure(), Some(&400));
    }
    assert_eq!((servers.log().contains('b'), servers.failures(0)), (false, 0));
}

#[tokio::test(start_paused = true)]
async fn a_classifier_overrules_the_filter() {
    let servers = Servers::new(&[DOWN, UP]);
    let call = |retries: bool, class: Class| {
        defer_with(|attempt| servers.send(attempt))
            .failover(&servers.endpoints)
            .classify(move |_| class)
            .retry_when(move |_| retries, immediate())
    };
    assert_eq!((call(true, Class::Ignored).await, servers.failures(0)), (Ok('b'), 0));
    assert_eq!((call(false, Class::Failure).await.is_ok(), servers.failures(0)), (false, 1));

    let write = servers.policy(secs(10)).apply(defer_with(|it| servers.send(it)), |_| false);
    assert!(write.classify(|_| Class::Failure).await.is_err());
    assert_eq!(servers.failures(0), 2);
}

#[tokio::test(start_paused = true)]
async fn with_no_filter_every_failure_counts() {
    let servers = Servers::new(&[DOWN, UP]);
    let call = || defer_with(|attempt| servers.send(attempt)).failover(&servers.endpoints);
    let kept = join_all((0..6).map(|_| call())).await;
    assert_eq!(
        kept.iter().map(Result::is_ok).collect::<Vec<_>>(),
        [false, false, false, false, false, true]
    );
}

#[tokio::test(start_paused = true)]
async fn a_demanded_wait_holds_for_that_endpoint_only_and_for_all_calls() {
    let servers = Servers::new(&[BANNING, UP]);
    assert_eq!(together(3, || servers.call()).await, "bbb");
    assert_eq!(servers.log(), "a0 b0 b0 b0");
    servers.set(0, UP);
    sleep(ms(19_980)).await;
    assert_eq!((servers.call().await, servers.call().await), (Ok('b'), Ok('a')));
}

#[tokio::test(start_paused = true)]
async fn a_demanded_wait_does_not_pause_a_limiter_that_all_endpoints_share() {
    let (servers, shared) = (Servers::new(&[BANNING, UP]), RateLimiter::new(10, secs(1)));
    assert_eq!(servers.under(&servers.policy(secs(60)).rate_limit(&shared)).await, Ok('b'));
    assert_eq!(servers.log(), "a0 b100");
}

#[tokio::test(start_paused = true)]
async fn a_demand_that_a_retry_above_hears_holds_for_its_endpoint_too() {
    let (servers, shared) = (Servers::new(&[BANNING, UP]), RateLimiter::new(10, secs(1)));
    let call = || {
        let call = defer_with(|it| servers.send(it)).retry_when(retriable, immediate().retries(1));
        call.failover(&servers.endpoints).rate_limit(&shared)
    };
    assert_eq!(together(2, call).await, "!b");
    assert_eq!(servers.log(), "a0 b100 a20000");
}

#[tokio::test(start_paused = true)]
async fn a_demand_holds_although_the_call_is_not_retried() {
    let servers = Servers::new(&[DOWN, UP]);
    let write = || {
        let call = defer_with(|it| servers.send(it));
        servers.policy(secs(10)).apply(call, |_| Verdict::NotBefore(secs(20)))
    };
    assert_eq!(together(2, write).await, "!b");
}

#[tokio::test(start_paused = true)]
async fn the_last_endpoints_demand_does_not_delay_a_retry_at_another() {
    let servers = Servers::new(&[DOWN, BANNING]);
    let recovery = async {
        sleep(ms(1)).await;
        servers.set(0, UP);
    };
    assert_eq!(tokio::join!(servers.call(), recovery).0, Ok('a'));
    assert_eq!(servers.log(), "a0 b0 a1000");
}

#[tokio::test(start_paused = true)]
async fn when_all_demand_a_wait_the_call_waits_for_the_first_or_says_how_long() {
    let servers = Servers::new(&[BANNING, (3000, 429)]);
    let error = servers.under(&servers.policy(secs(10))).await.unwrap_err();
    assert_eq!((error.elapsed(), error.retry_after()), (secs(3), Some(secs(17))));
    servers.set(0, UP);
    assert_eq!(servers.call().await, Ok('a'));
    assert_eq!(servers.log(), "a0 b0 a20000");
}

#[tokio::test(start_paused = true)]
async fn an_endless_demand_holds_for_an_hour() {
    let servers = Servers::new(&[DOWN]);
    let call = defer_with(|attempt| servers.send(attempt)).failover(&servers.endpoints);
    call.retry_when(|_| Verdict::RetryAfter(Duration::MAX), immediate().retries(1))
        .await
        .unwrap_err();
    assert_eq!(servers.log(), "a0 a3600000");
}

#[tokio::test(start_paused = true)]
async fn a_full_standby_sends_the_call_back_only_after_the_schedules_wait() {
    let full = Bulkhead::new(1);
    let _held = full.try_acquire().unwrap();
    let servers =
        Servers::with(&[DOWN, UP], |it| if it.name() == "b" { it.bulkhead(&full) } else { it });
    let recovery = async {
        sleep(ms(1500)).await;
        servers.set(0, UP);
    };
    assert_eq!(tokio::join!(servers.call(), recovery).0, Ok('a'));
    assert_eq!(servers.log(), "a0 a1000 a2000");
}

#[tokio::test(start_paused = true)]
async fn only_a_second_attempt_at_an_endpoint_costs_budget() {
    let servers = Servers::new(&[DOWN, DOWN]);
    let empty = RetryBudget::builder().percent(0).floor_per_second(0).build();
    let chain = defer_with(|attempt| servers.send(attempt)).failover(&servers.endpoints);
    let chain = chain.retry_when(retriable, immediate()).budget(&empty).await;
    for error in [chain, servers.under(&servers.policy(secs(10)).budget(&empty)).await] {
        let error = error.unwrap_err();
        assert_eq!((error.attempts(), error.stop_reason()), (2, Some(StopReason::BudgetSpent)));
    }
}

#[tokio::test(start_paused = true)]
async fn each_round_of_a_repeat_begins_at_the_primary() {
    let servers = Servers::new(&[DOWN, (0, 200)]);
    let call = defer_with(|attempt| servers.send(attempt)).failover(&servers.endpoints);
    let rounds = call.retry_when(retriable, fixed(secs(9))).repeat(fixed(secs(1)));
    assert_eq!(rounds.take(2).count().await, 2);
    assert_eq!(servers.log(), "a0 b0 a1000 b1000");
}

#[tokio::test(start_paused = true)]
async fn a_retry_above_stays_at_its_endpoint() {
    let servers = Servers::new(&[DOWN, UP]);
    let call = defer_with(|attempt| servers.send(attempt))
        .retry_when(retriable, fixed(ms(100)).retries(1))
        .failover(&servers.endpoints)
        .map_failure(u32::from)
        .retry_when(|_| true, fixed(secs(9)));
    assert_eq!(call.await, Ok('b'));
    assert_eq!(servers.log(), "a0 a100 b100");
}

#[tokio::test(start_paused = true)]
async fn the_endpoints_breakers_replace_the_policys() {
    let (servers, own) = (Servers::new(&[DOWN, UP]), CircuitBreaker::builder(Trip::consecutive(1)));
    let policy = servers.policy(secs(10)).circuit_breaker(&own.build());
    assert_eq!(servers.under(&policy).await, Ok('b'));
}

#[tokio::test(start_paused = true)]
async fn a_total_counts_against_the_endpoint_that_it_cuts() {
    let servers = Servers::new(&[HUNG]);
    servers.call().await.unwrap_err();
    assert_eq!(servers.failures(0), 1);
}

#[tokio::test(start_paused = true)]
async fn a_call_that_leaves_an_endpoints_queue_leaves_no_waker_behind() {
    struct Task;
    impl Wake for Task {
        fn wake(self: Arc<Self>) {}
    }
    let (bulkhead, task) = (Bulkhead::new(1), Arc::new(Task));
    let (servers, _held) =
        (Servers::with(&[UP], |it| it.bulkhead(&bulkhead)), bulkhead.try_acquire());
    let mut call =
        Box::pin(defer_with(|attempt| servers.send(attempt)).failover(&servers.endpoints));
    let polled = call.as_mut().poll(&mut Context::from_waker(&task.clone().into()));
    drop(call);
    assert_eq!((polled.is_pending(), Arc::strong_count(&task)), (true, 1));
}

#[tokio::test(start_paused = true)]
async fn a_failure_counts_if_any_of_two_retries_takes_it() {
    let servers = Servers::new(&[DOWN]);
    let call = defer_with(|attempt| servers.send(attempt)).failover(&servers.endpoints);
    let call =
        call.retry_when(|_| false, immediate()).retry_when(retriable, immediate().retries(1));
    call.await.unwrap_err();
    assert_eq!(servers.failures(0), 2);
}

#[tokio::test(start_paused = true)]
async fn a_policys_open_breaker_has_no_say_in_the_retries_of_its_endpoints() {
    let (servers, breaker) =
        (Servers::new(&[DOWN]), CircuitBreaker::builder(Trip::consecutive(3)).build());
    (0..3).for_each(|_| breaker.try_acquire().unwrap().failure("down"));
    let policy = servers.policy(secs(10)).schedule(fixed(secs(1))).retries(1);
    servers.under(&policy.circuit_breaker(&breaker)).await.unwrap_err();
    assert_eq!(servers.log(), "a0 a1000");
}
