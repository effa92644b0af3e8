//! A call that must not go to some of the endpoints.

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
