//! A call that must not go to some of the endpoints.

use std::ops::ControlFlow::{Break, Continue};

use crate::support::*;

async fn without_a(servers: &Servers, policy: &Policy) -> Result<char, Error<u16>> {
    let call = policy.apply(defer_with(|attempt| servers.send(attempt)), retriable);
    call.without_endpoint(0, "it takes no writes").await
}

#[tokio::test(start_paused = true)]
async fn it_is_retried_as_if_the_list_had_only_the_others() {
    let servers = Servers::new(&[UP, DOWN, DOWN]);
    let policy = servers.policy(secs(10)).schedule(fixed(secs(1)).retries(2));
    let error = without_a(&servers, &policy).await.unwrap_err();
    assert_eq!(servers.log(), "b0 c0 b1000");
    assert!(error.to_string().contains("[a: it takes no writes; b: 503"), "{error}");
    assert_eq!(servers.under(&policy).await, Ok('a'));
}

#[tokio::test(start_paused = true)]
async fn it_reports_the_wait_that_its_own_endpoint_demands() {
    let servers = Servers::new(&[UP, BANNING]);
    let error = without_a(&servers, &servers.policy(secs(10))).await.unwrap_err();
    assert_eq!((error.retry_after(), servers.now()), (Some(secs(20)), 0));
}

#[tokio::test(start_paused = true)]
async fn it_is_neither_cut_nor_kept_from_a_silent_endpoint_for_the_sake_of_one_left_out() {
    let servers = Servers::new(&[UP, (9500, 200)]);
    let policy = servers.policy(secs(10));
    servers.under(&policy).await.unwrap();
    let late = async {
        sleep(secs(5)).await;
        without_a(&servers, &policy).await
    };
    let (early, late) = tokio::join!(together(9, || without_a(&servers, &policy)), late);
    assert_eq!((early, late), ("b".repeat(9), Ok('b')));
}

#[tokio::test(start_paused = true)]
async fn each_round_of_a_repeat_leaves_them_out() {
    let servers = Servers::new(&[UP, UP]);
    let call = servers.policy(secs(10)).run(|| persevere::with_attempt(|it| servers.send(it)));
    let rounds = call.without_endpoint(0, "no").repeat(fixed(secs(1)).retries(2));
    assert_eq!(futures::StreamExt::collect::<Vec<_>>(rounds).await, vec![Ok('b'); 3]);
}

#[tokio::test(start_paused = true)]
async fn with_none_left_it_is_refused_at_once() {
    for total in [secs(10), Duration::MAX] {
        let servers = Servers::new(&[UP]);
        let policy = servers.policy(total);
        let error = tokio::time::timeout(secs(99), without_a(&servers, &policy)).await;
        let error = error.unwrap().unwrap_err();
        assert_eq!((error.is_rejected(), error.retry_after(), servers.now()), (true, None, 0));
    }
}

/// Its hook turns `b` down.
async fn with_hook(servers: &Servers, policy: &Policy) -> Result<char, Error<u16>> {
    let call = policy.apply(defer_with(|attempt| servers.send(attempt)), retriable);
    call.before_attempt(|attempt| async move {
        tokio::task::yield_now().await;
        Ok(match attempt.endpoint() {
            Some(1) => Break("it has no key".to_owned()),
            _ => Continue(String::new()),
        })
    })
    .await
}

#[tokio::test(start_paused = true)]
async fn an_endpoint_that_the_hook_turns_down_costs_no_attempt_and_saves_no_wait() {
    let servers = Servers::new(&[DOWN, UP]);
    let policy = servers.policy(secs(10)).schedule(fixed(secs(1)).retries(2));
    let error = with_hook(&servers, &policy).await.unwrap_err();
    assert_eq!((&*servers.log(), error.attempts()), ("a0 a1000 a2000", 3));
    assert!(error.to_string().contains("[a: 503; b: it has no key]"), "{error}");

    let servers = Servers::new(&[DOWN, UP, UP]);
    assert_eq!(with_hook(&servers, &servers.policy(secs(10))).await, Ok('c'));
    assert_eq!(servers.log(), "a0 c0");
}

#[tokio::test(start_paused = true)]
async fn a_crowd_that_is_turned_down_waits_for_its_own_circuit_and_leaves_the_other_unharmed() {
    let places = Bulkhead::new(1);
    let servers = Servers::with(&[UP, UP], |it| match it.value() {
        'b' => it.bulkhead(&places),
        _ => it,
    });
    let policy = servers.policy(secs(10));
    assert_eq!(servers.under(&policy).await, Ok('a'));
    servers.open(0);
    let other = async {
        sleep(secs(4)).await;
        servers.under(&policy).await
    };
    let (crowd, other) = tokio::join!(together(20, || with_hook(&servers, &policy)), other);
    assert_eq!((crowd, other, servers.failures(1)), ("a".repeat(20), Ok('b'), 0));
    assert!(servers.log().starts_with("a0 b4010 a5010 "));
}

#[tokio::test(start_paused = true)]
async fn a_call_that_is_turned_down_does_not_hide_that_the_endpoint_hangs() {
    let servers = Servers::new(&[HUNG, UP]);
    let policy = servers.policy(secs(10));
    assert_eq!(servers.under(&policy).await, Ok('b'));
    let call = policy.run(|| persevere::with_attempt(|it| servers.send(it))).before_attempt(|it| {
        let is_allowed = it.endpoint() == Some(1);
        std::future::ready(Ok(if is_allowed {
            Continue(String::new())
        } else {
            Break("no".into())
        }))
    });
    assert_eq!((call.await, servers.under(&policy).await), (Ok('b'), Ok('b')));
    assert_eq!(servers.log(), "a0 b9000 b9010 a9020 b14020");
}
