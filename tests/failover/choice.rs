//! Which endpoint an attempt takes, and how it waits when there is none.

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn a_healthy_primary_takes_every_call() {
    let servers = Servers::new(&[(3000, 200), UP]);
    for _ in 0..3 {
        assert_eq!(together(20, || servers.call()).await, "a".repeat(20));
    }
}

#[tokio::test(start_paused = true)]
async fn a_half_open_primary_takes_only_its_probe_and_then_all_return() {
    let servers = Servers::new(&[UP, UP]);
    servers.open(0);
    assert_eq!(together(3, || servers.call()).await, "bbb");
    sleep(secs(5)).await;
    assert_eq!(together(20, || servers.call()).await, format!("a{}", "b".repeat(19)));
    assert_eq!(together(3, || servers.call()).await, "aaa");
    assert_eq!(servers.now(), 5030);
}

#[tokio::test(start_paused = true)]
async fn a_failed_probe_costs_its_call_nothing() {
    let servers = Servers::new(&[DOWN, UP]);
    servers.open(0);
    sleep(secs(5)).await;
    assert_eq!(together(2, || servers.call()).await, "bb");
    assert_eq!(servers.log(), "a5000 b5000 b5000");
    assert_eq!(servers.breaker(0).state(), State::Open);
}

#[tokio::test(start_paused = true)]
async fn no_guard_of_an_endpoint_is_spent_when_another_refuses() {
    let (rate, bulkhead) = (RateLimiter::new(1, secs(100)), Bulkhead::new(1));
    let servers = Servers::with(&[UP, UP], |it| match it.name() {
        "a" => it.rate_limit(&rate).bulkhead(&bulkhead),
        _ => it,
    });
    servers.open(0);
    assert_eq!(servers.call().await, Ok('b'));
    assert_eq!((rate.next_wait(), bulkhead.in_use()), (secs(0), 0));

    sleep(secs(5)).await;
    let held = bulkhead.try_acquire().unwrap();
    assert_eq!(servers.call().await, Ok('b'));
    assert_eq!(rate.next_wait(), secs(0));
    drop(held);

    rate.try_acquire().unwrap();
    assert_eq!(servers.call().await, Ok('b'));
    assert_eq!(bulkhead.in_use(), 0);
    assert!(servers.breaker(0).try_acquire().is_ok(), "the probe is still there");
}

#[tokio::test(start_paused = true)]
async fn when_all_are_full_each_call_takes_the_first_place_that_comes_free() {
    let servers = Servers::with(&[(300, 200), (200, 200)], |it| it.bulkhead(&Bulkhead::new(1)));
    assert_eq!(together(5, || servers.call()).await, "abbab");
    assert_eq!(servers.log(), "a0 b0 b200 a300 b400");
}

#[tokio::test(start_paused = true)]
async fn a_wait_in_two_queues_spends_one_slot() {
    let servers = Servers::with(&[UP, UP], |it| it.rate_limit(&RateLimiter::new(1, secs(1))));
    together(6, || servers.call()).await;
    assert_eq!(servers.log(), "a0 b0 a1000 b1000 a2000 b2000");
}

#[tokio::test(start_paused = true)]
async fn when_all_circuits_are_open_a_call_waits_for_the_first() {
    let servers = Servers::new(&[UP, UP]);
    servers.open(1);
    sleep(secs(2)).await;
    servers.open(0);
    assert_eq!(together(3, || servers.call()).await, "bbb");
    assert_eq!(servers.log(), "b5000 b5010 b5010");
}

#[tokio::test(start_paused = true)]
async fn a_reset_wakes_a_waiting_call() {
    let servers = Servers::new(&[UP]);
    servers.open(0);
    let reset = async {
        sleep(secs(1)).await;
        servers.breaker(0).reset();
    };
    assert_eq!(tokio::join!(servers.call(), reset).0, Ok('a'));
    assert_eq!(servers.log(), "a1000");
}

#[tokio::test(start_paused = true)]
async fn a_probe_that_is_dropped_goes_to_a_waiting_call() {
    let servers = Servers::new(&[(100, 200)]);
    servers.open(0);
    sleep(secs(5)).await;
    let impatient = tokio::time::timeout(ms(50), servers.call());
    assert_eq!(tokio::join!(impatient, servers.call()).1, Ok('a'));
    assert_eq!(servers.log(), "a5000 a5250");
}

#[tokio::test(start_paused = true)]
async fn a_wait_that_cannot_end_in_time_is_not_begun() {
    let servers = Servers::new(&[UP, UP]);
    servers.open(0);
    sleep(secs(1)).await;
    servers.open(1);
    let error = servers.under(&servers.policy(secs(4))).await.unwrap_err();
    assert_eq!((error.kind(), error.elapsed()), (ErrorKind::CircuitOpen, secs(0)));
    assert_eq!(error.retry_after(), Some(secs(4)));
}

#[tokio::test(start_paused = true)]
async fn a_call_that_a_guard_above_holds_back_chooses_again_when_the_circuit_opens() {
    let (servers, bulkhead) = (Servers::new(&[UP, UP]), Bulkhead::new(1));
    let held = bulkhead.try_acquire().unwrap();
    let call = defer_with(|it| servers.send(it)).bulkhead(&bulkhead).failover(&servers.endpoints);
    let outage = async {
        sleep(secs(1)).await;
        servers.open(0);
        sleep(secs(1)).await;
        drop(held);
    };
    assert_eq!(tokio::join!(call, outage).0, Ok('b'));
}

#[tokio::test(start_paused = true)]
async fn a_dropped_call_leaves_every_queue_and_permit() {
    let bulkhead = Bulkhead::new(1);
    let servers = Servers::with(&[HUNG, HUNG], |it| it.bulkhead(&bulkhead));
    tokio::time::timeout(secs(1), together(3, || servers.call())).await.unwrap_err();
    assert_eq!((bulkhead.in_use(), bulkhead.waiting()), (0, 0));
}

#[tokio::test(start_paused = true)]
async fn calls_can_be_spawned_with_borrowed_arguments() {
    let servers = Servers::new(&[DOWN, UP]);
    let task = tokio::spawn(async move {
        let (policy, list) = (servers.policy(secs(10)), &servers.endpoints);
        let run = policy.run(|| with_attempt(|it| servers.send(it))).await;
        let hedged = defer_with(|it| servers.send(it)).failover(list).hedge(secs(1), 1);
        (run, hedged.next_when(retriable).await, servers.call().await)
    });
    assert_eq!(task.await.unwrap(), (Ok('b'), Ok('b'), Ok('b')));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn on_two_threads_every_waiting_call_is_woken_and_no_permit_is_lost() {
    let bulkheads = [Bulkhead::new(1), Bulkhead::new(1), Bulkhead::new(1)];
    let mut each = bulkheads.iter();
    let servers =
        Servers::with(&[DOWN, (1, 200), (1, 200)], |it| it.bulkhead(each.next().unwrap()));
    let spawn = |_| {
        let servers = servers.clone();
        tokio::spawn(async move { servers.call().await })
    };
    assert!(join_all((0..300).map(spawn)).await.into_iter().all(|it| it.unwrap().is_ok()));
    assert!(bulkheads.iter().all(|it| (it.in_use(), it.waiting()) == (0, 0)));
}

#[tokio::test(start_paused = true)]
async fn a_shutdown_ends_the_wait_for_an_endpoint() {
    let servers = Servers::new(&[UP]);
    servers.open(0);
    let call = defer_with(|it| servers.send(it)).failover(&servers.endpoints);
    let error = call.stop_on(sleep(secs(1))).await.unwrap_err();
    assert_eq!((error.kind(), error.elapsed()), (ErrorKind::Cancelled, secs(1)));
}

#[tokio::test(start_paused = true)]
async fn a_policys_hook_knows_the_endpoint() {
    let (servers, mut seen) = (Servers::new(&[DOWN, UP]), String::new());
    let call = servers.policy(secs(10)).run(|| with_attempt(|it| servers.send(it)));
    let call = call.before_attempt(|attempt| {
        seen.push(servers.endpoints[attempt]);
        async { Ok(()) }
    });
    assert_eq!(call.await, Ok('b'));
    assert_eq!(seen, "ab");
}

#[tokio::test(start_paused = true)]
async fn a_reload_keeps_the_endpoints() {
    let servers = Servers::new(&[DOWN, UP]);
    let policy = servers.policy(secs(10));
    policy.reload(Policy::new(secs(5))).unwrap();
    assert_eq!(servers.under(&policy).await, Ok('b'));
}

#[test]
#[should_panic = "must have at least one"]
fn a_list_cannot_be_empty() {
    Endpoints::<()>::new([]);
}

#[tokio::test]
#[should_panic = "give this list to `failover`"]
async fn an_attempt_without_failover_has_no_endpoint() {
    let servers = Servers::new(&[UP]);
    let _ = defer_with(|attempt| servers.send(attempt)).await;
}

#[tokio::test(start_paused = true)]
async fn an_endpoint_stays_untried_if_a_guard_above_refuses_the_attempt() {
    let limiter = RateLimiter::builder(1, ms(500)).max_wait(secs(0)).build();
    limiter.try_acquire().unwrap();
    let servers = Servers::new(&[UP, UP]);
    let call = || {
        defer_with(|attempt| servers.send(attempt))
            .rate_limit(&limiter)
            .failover(&servers.endpoints)
    };
    assert_eq!(call().await.unwrap_err().endpoints().count(), 0);
    assert_eq!(call().retry_when(|_| true, fixed(secs(1))).await, Ok('a'));
    assert_eq!((servers.log(), servers.failures(0)), ("a1000".into(), 0));
}

#[tokio::test(start_paused = true)]
async fn a_cancelled_call_drops_its_attempt_at_once() {
    let (servers, script) =
        (Servers::new(&[UP, UP]), persevere::testing::Script::<(), u16>::new().hang());
    let call = servers.policy(secs(10)).run(|| script.call()).cancel_on(sleep(secs(1)));
    let mut call = std::pin::pin!(call);
    call.as_mut().await.unwrap_err();
    assert_eq!(script.drops(), [secs(1)]);
}
