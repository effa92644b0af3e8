//! An endpoint that does not answer, under a policy with no attempt timeout.

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn each_endpoint_but_the_last_has_half_of_the_time_left() {
    let servers = Servers::new(&[HUNG, HUNG, (2000, 200)]);
    assert_eq!(servers.under(&servers.policy(secs(10))).await, Ok('c'));
    assert_eq!(servers.log(), "a0 b5000 c7500");
    assert_eq!((servers.failures(0), servers.failures(1)), (1, 1));
}

#[tokio::test(start_paused = true)]
async fn an_attempt_timeout_takes_the_place_of_the_half() {
    let servers = Servers::new(&[HUNG, UP]);
    assert_eq!(servers.under(&servers.policy(secs(10)).attempt_timeout(secs(8))).await, Ok('b'));
    assert_eq!(servers.log(), "a0 b8000");
}

#[tokio::test(start_paused = true)]
async fn nothing_is_cut_unless_another_attempt_would_follow() {
    let slow = || Servers::new(&[(8000, 200), UP]);
    let servers = slow();
    assert_eq!(servers.under(&servers.policy(secs(10)).no_retry()).await, Ok('a'));

    let servers = slow();
    let write = defer_with(|attempt| servers.send(attempt));
    assert_eq!(servers.policy(secs(10)).apply(write, |it| !it.is_timeout()).await, Ok('a'));

    let for_good = CircuitBreaker::builder(Trip::consecutive(1)).open_for(Duration::MAX);
    let servers =
        Servers::with(&[(8000, 200), UP], |it| it.circuit_breaker(&for_good.clone().build()));
    servers.open(1);
    assert_eq!(servers.under(&servers.policy(secs(10))).await, Ok('a'));
}

#[tokio::test(start_paused = true)]
async fn calls_that_need_over_half_of_the_total_are_cut_only_once() {
    let servers = Servers::new(&[(6000, 200), (6000, 200)]);
    let policy = servers.policy(secs(10));
    let mut answers = String::new();
    for _ in 0..10 {
        answers.push(servers.under(&policy).await.unwrap_or('!'));
    }
    assert_eq!(answers, "!aaaaaaaaa");
}

#[tokio::test(start_paused = true)]
async fn after_all_have_hung_at_most_one_more_call_is_lost() {
    let servers = Servers::new(&[HUNG, HUNG]);
    let policy = servers.policy(secs(10));
    servers.under(&policy).await.unwrap_err();
    servers.set(1, UP);
    let mut answers = String::new();
    for _ in 0..10 {
        answers.push(servers.under(&policy).await.unwrap_or('!'));
    }
    assert_eq!(answers, "!bbbbbbbbb");
}

#[tokio::test(start_paused = true)]
async fn a_caller_in_a_hurry_does_not_count_against_an_endpoint() {
    let servers = Servers::new(&[(80, 200), UP]);
    let call = servers.policy(secs(10)).run(|| with_attempt(|it| servers.send(it)));
    assert_eq!(call.timeout_total(ms(100)).await, Ok('b'));
    assert_eq!((servers.log(), servers.failures(0)), ("a0 b50".into(), 0));
}

#[tokio::test(start_paused = true)]
async fn new_calls_pass_over_a_silent_endpoint_but_for_one_in_five_seconds() {
    let servers = Servers::new(&[UP, UP]);
    servers.call().await.unwrap();
    servers.set(0, HUNG);
    let later = async {
        sleep(secs(1)).await;
        assert_eq!(together(3, || servers.call()).await, "bbb");
        servers.set(0, UP);
        sleep(secs(4)).await;
        assert_eq!(together(3, || servers.call()).await, "abb");
        assert_eq!(together(3, || servers.call()).await, "aaa");
    };
    tokio::join!(together(5, || servers.call()), later);
}

#[tokio::test(start_paused = true)]
async fn a_silent_endpoint_is_not_passed_over_if_it_is_the_last() {
    let servers = Servers::new(&[UP]);
    servers.call().await.unwrap();
    servers.set(0, (5000, 200));
    let later = async {
        sleep(secs(2)).await;
        servers.log();
        servers.call().await.unwrap();
        assert_eq!(servers.log(), "a2010");
    };
    tokio::join!(together(5, || servers.call()), later);
}
