//! Endpoints with quotas of tokens.

use persevere::Cost;

use crate::support::*;

/// Endpoints with so many tokens a minute each.
fn with_tokens(tokens: [u32; 2]) -> (Servers, [RateLimiter; 2]) {
    let quotas = tokens.map(|tokens| RateLimiter::builder(tokens, secs(60)).burst(tokens).build());
    let mut each = quotas.iter();
    (Servers::with(&[UP, UP], |it| it.rate_limit(each.next().unwrap())), quotas)
}

#[tokio::test(start_paused = true)]
async fn a_call_goes_where_its_cost_fits() {
    let (servers, _) = with_tokens([100, 1000]);
    let chain = |cost| defer_with(|it| servers.send(it)).failover(&servers.endpoints).cost(cost);
    assert_eq!((chain(500).await, chain(60).await, chain(60).await), (Ok('b'), Ok('a'), Ok('b')));

    let run =
        |cost| servers.policy(secs(10)).run(|| with_attempt(|it| servers.send(it))).cost(cost);
    assert_eq!((run(60).await, run(40).await), (Ok('b'), Ok('a')));
    let error = run(5000).await.unwrap_err();
    assert_eq!(
        (error.kind(), error.elapsed(), error.endpoints().count()),
        (ErrorKind::Refused, secs(0), 2)
    );
}

#[tokio::test(start_paused = true)]
async fn an_estimate_is_settled_with_the_endpoint_that_answered() {
    let ((servers, [first, second]), cost) = (with_tokens([100, 100]), Cost::estimate(100));
    servers.set(0, DOWN);
    servers.policy(secs(10)).run(|| with_attempt(|it| servers.send(it))).cost(&cost).await.unwrap();
    cost.settle(10);
    assert!(first.try_acquire_many(50).is_err() && second.try_acquire_many(50).is_ok());
}

#[tokio::test(start_paused = true)]
async fn of_two_quotas_neither_is_spent_unless_both_admit() {
    let (requests, tokens) = (RateLimiter::new(1, secs(60)), RateLimiter::new(1, secs(60)));
    let servers = Servers::with(&[UP, UP], |it| match it.name() {
        "a" => it.rate_limit(&requests).rate_limit(&tokens),
        _ => it,
    });
    tokens.try_acquire().unwrap();
    assert_eq!((servers.call().await, requests.next_wait()), (Ok('b'), secs(0)));
}

#[tokio::test(start_paused = true)]
async fn a_slot_under_which_nothing_started_is_given_back() {
    let (servers, [first, _]) = with_tokens([100, 100]);
    let call = servers.policy(secs(10)).no_retry().run(|| with_attempt(|it| servers.send(it)));
    call.cost(100).before_attempt(|_| async { Err::<(), _>(401) }).await.unwrap_err();
    assert!(first.try_acquire_many(100).is_ok());
}
