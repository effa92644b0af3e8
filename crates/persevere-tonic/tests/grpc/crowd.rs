//! A thousand callers on one channel.

use std::time::Duration;

use futures::{StreamExt, TryStreamExt, future::join_all};
use persevere::{Bulkhead, Policy, breaker::State, schedule::exponential};
use persevere_tonic::*;
use prices::{PricesClient, Shop};
use tokio::time::sleep;
use tonic::Code;

use crate::guards::breaker;
use crate::script::*;
use crate::streams::{ticks, watch};
use crate::support::*;

async fn codes(calls: impl Iterator<Item = Call<prices::Quote>>) -> Vec<Code> {
    let results = join_all(calls.map(tokio::spawn)).await;
    results.into_iter().map(|it| it.unwrap().map_or_else(|it| it.code(), |_| Code::Ok)).collect()
}

/// When the retries of a thousand reads arrive, after a cut at 20 ms.
async fn retries_after_a_restart(policy: Policy) -> Vec<u128> {
    let server = Scripted::new([Step(50, Ok(()))]);
    server.network.cut_after(ms(20));
    assert_eq!(codes((0..1_000).map(|_| read(&policy, &server.client))).await, [Code::Ok; 1_000]);

    let retries: Vec<_> = server.arrivals().into_iter().filter(|&at| at > 20).collect();
    assert_eq!(retries.len(), 1_000);
    retries
}

#[tokio::test(start_paused = true)]
async fn all_get_through_a_restart_and_only_the_budget_goes_before_the_first_answer() {
    let retries = retries_after_a_restart(Policy::default()).await;
    assert_eq!(retries.partition_point(|&at| at < retries[0] + 50), 100);
}

#[tokio::test(start_paused = true)]
async fn with_no_budget_the_jitter_spreads_them_out() {
    let retries = retries_after_a_restart(Policy::default().no_budget()).await;
    // They come over 125 ms, so that 8 fall into each.
    assert!(retries.chunk_by(|a, b| a == b).all(|together| together.len() < 50));
}

#[tokio::test(start_paused = true)]
async fn calls_draw_on_the_budget_of_the_policy_that_they_were_given() {
    let (server, policy) = (Scripted::new([fail(Code::Unavailable)]), policy().total(ms(400)));
    let results = codes((0..1_000).map(|_| read(&policy, &server.client))).await;

    assert_eq!(results, [Code::Unavailable; 1_000]);
    assert_eq!(server.arrivals().len(), 1_100);
    assert_eq!(policy.settings().budget.unwrap().remaining(), 0);
}

#[tokio::test(start_paused = true)]
async fn hurried_and_queued_callers_do_not_shut_out_the_others() {
    let (server, breaker) = (Scripted::new([Step(50, Ok(()))]), breaker(5));
    let policy = policy()
        .attempt_timeout(ms(2_000))
        .bulkhead(&Bulkhead::builder(100).max_queue(1_000).build())
        .circuit_breaker(&breaker);
    let timeout = |caller| with_header("grpc-timeout", if caller < 500 { "20m" } else { "5S" });
    let call = |caller| call_with(&policy, &server.client, PricesClient::get, timeout(caller));
    let results = codes((0..1_000).map(call)).await;

    assert_eq!(results[..500], [Code::DeadlineExceeded; 500]);
    assert_eq!(results[500..], [Code::Ok; 500]);
    assert_eq!(breaker.state(), State::Closed);
}

#[tokio::test(start_paused = true)]
async fn every_stream_gets_each_message_once_through_two_cuts() {
    let shop = Shop::default().on_watch(|request| async move { Ok(ticks(request.get_ref().from)) });
    let network = Network::serving(shop);
    let client = network.client();
    network.cut_after(ms(250));
    network.cut_after(ms(600));
    let streams = (0..1_000).map(|_| {
        let backoff = exponential(ms(100)).full_jitter();
        let quotes = watch(&client).retry_when(retry_on([Code::Unavailable]), backoff);
        tokio::spawn(quotes.map_ok(|it| it.cents).take(8).try_collect::<Vec<_>>())
    });
    for cents in join_all(streams).await {
        assert_eq!(cents.unwrap().unwrap(), [0, 1, 2, 3, 4, 5, 6, 7]);
    }
}

/// A service that reads from `next` under one policy with this total.
fn forwarding(total: Duration, next: Client) -> Client {
    let policy = Policy::new(total);
    let shop = Shop::default().on_get(move |_| {
        let call = read(&policy, &next);
        async { Ok(call.await?.into_inner()) }
    });
    Network::serving_under(DeadlineLayer::new(), shop).client()
}

#[tokio::test(start_paused = true)]
async fn three_services_in_a_row_do_not_multiply_the_load_on_the_last() {
    const REQUESTS: usize = 2_000;
    let last = Scripted::new([fail(Code::Unavailable)]);
    let first = forwarding(ms(10_000), forwarding(ms(1_000), last.client.clone()));
    let (policy, mut calls) = (Policy::new(ms(60_000)), Vec::new());
    for _ in 0..REQUESTS {
        calls.push(tokio::spawn(read(&policy, &first)));
        sleep(ms(5)).await;
    }
    assert!(join_all(calls).await.into_iter().all(|result| result.unwrap().is_err()));

    let calls = last.arrivals().len();
    assert!((REQUESTS..=REQUESTS * 3 / 2).contains(&calls), "{calls} calls");
}
