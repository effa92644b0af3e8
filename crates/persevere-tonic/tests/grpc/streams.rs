use futures::{StreamExt, TryStreamExt, stream};
use persevere::op::{Many, NoTotal, Restart, SingleAttempt, StreamOp};
use persevere::{Chain, ErrorKind, schedule::fixed};
use persevere_tonic::*;
use prices::{PricesClient, Query, Quote, Quotes, Shop};
use tokio::time::{Instant, sleep};
use tonic::{Code, Status};

use crate::script::{Step, push_back};
use crate::support::*;

pub fn watch(
    client: &Client,
) -> Chain<
    impl StreamOp<Quote, Status> + Restart + NoTotal + SingleAttempt + Send + use<>,
    Quote,
    Status,
    Many,
> {
    let request = |from| Query { from, ..tea() };
    resume_call(client, PricesClient::watch, 0, request, |from, quote| *from = quote.cents + 1)
}

/// A quote every 100 ms, for ever.
pub fn ticks(from: u64) -> Quotes {
    stream::iter(from..)
        .then(|cents| async move {
            sleep(ms(100)).await;
            Ok(Quote { cents })
        })
        .boxed()
}

/// Logs each connection as its time, its cursor, its count of previous attempts and its timeout.
fn server(answer: fn(usize, u64) -> Result<Quotes, Status>) -> (Network, Log<String>) {
    let (seen, start) = (Log::new(), Instant::now());
    let log = seen.clone();
    let shop = Shop::default().on_watch(move |request| {
        let [previous, timeout] = ["grpc-previous-rpc-attempts", "grpc-timeout"]
            .map(|name| header(&request, name).unwrap_or("-".into()));
        let (at, from) = (start.elapsed().as_millis(), request.get_ref().from);
        std::future::ready(answer(log.push(format!("{at} {from} {previous} {timeout}")), from))
    });
    (Network::serving(shop), seen)
}

#[tokio::test(start_paused = true)]
async fn a_stream_goes_on_from_its_cursor_after_a_status_a_pushback_and_a_cut() {
    let (network, seen) = server(|connection, from| {
        let Step(_, pushback) = push_back(Code::Unavailable, &["1000"]);
        match connection {
            0 => Ok(ticks(from).take(2).chain(stream::iter([Err(pushback.unwrap_err())])).boxed()),
            1 | 2 => Err(Status::unavailable("starting")),
            _ => Ok(ticks(from)),
        }
    });
    network.cut_after(ms(1_450));
    let quotes = watch(&network.client()).retry_when(retry_on([Code::Unavailable]), fixed(ms(50)));
    let cents = tokio::spawn(quotes.map_ok(|it| it.cents).take(5).try_collect::<Vec<_>>());

    assert_eq!(cents.await.unwrap().unwrap(), [0, 1, 2, 3, 4]);
    assert_eq!(seen.all(), ["0 0 - -", "1200 2 - -", "1250 2 1 -", "1300 2 2 -", "1500 3 - -"]);
}

#[tokio::test(start_paused = true)]
async fn only_the_total_is_sent_and_a_silent_stream_reconnects() {
    let (network, seen) =
        server(|_, from| Ok(ticks(from).take(2).chain(stream::pending()).boxed()));
    let quotes = watch(&network.client())
        .timeout_connect(ms(20))
        .timeout_each(ms(300))
        .timeout_first(ms(150))
        .retry_when(retry_on([Code::DeadlineExceeded]), fixed(ms(50)))
        .timeout_total(ms(1_000));
    let items: Vec<_> =
        quotes.map(|it| it.map(|quote| quote.cents).map_err(|error| error.kind())).collect().await;

    assert_eq!(items, [Ok(0), Ok(1), Ok(2), Ok(3), Err(ErrorKind::TotalTimeout)]);
    assert_eq!(seen.all(), ["0 0 - 1000000u", "550 2 - 450000u"]);
}

#[tokio::test(start_paused = true)]
async fn a_server_that_ends_the_stream_at_its_total_changes_nothing() {
    let (network, _) = server(|_, from| {
        Ok(ticks(from).take(2).chain(stream::iter([Err(Status::deadline_exceeded(""))])).boxed())
    });
    let quotes = watch(&network.client()).timeout_total(ms(205));
    let error = quotes.try_collect::<Vec<_>>().await.unwrap_err();
    assert_eq!((error.kind(), error.elapsed()), (ErrorKind::TotalTimeout, ms(205)));
}

#[tokio::test(start_paused = true)]
async fn a_clean_end_ends_the_stream_and_another_code_fails_it() {
    let (network, seen) = server(|connection, from| match connection {
        0 => Ok(ticks(from).take(2).boxed()),
        _ => Ok(stream::iter([Err(Status::out_of_range("cursor too old"))]).boxed()),
    });
    let quotes =
        || watch(&network.client()).retry_when(retry_on([Code::Unavailable]), fixed(ms(50)));

    assert_eq!(quotes().try_collect::<Vec<_>>().await.unwrap().len(), 2);
    let status = quotes().map_err(into_status).try_collect::<Vec<_>>().await.unwrap_err();
    assert_eq!((status.code(), status.message()), (Code::OutOfRange, "cursor too old"));
    assert_eq!(seen.all().len(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_client_stream_is_sent_once_with_its_metadata_and_its_deadline() {
    let seen = Log::new();
    let log = seen.clone();
    let shop = Shop::default().on_sum(move |request| {
        log.push(["tenant", "grpc-timeout"].map(|name| header(&request, name).unwrap()));
        async { Err(Status::unavailable("")) }
    });
    let mut request = tonic::Request::new(stream::iter([tea()]));
    request.metadata_mut().insert("tenant", "a".parse().unwrap());
    let call =
        send_stream_with(&policy(), &Network::serving(shop).client(), PricesClient::sum, request);

    assert_eq!(tokio::spawn(call).await.unwrap().unwrap_err().code(), Code::Unavailable);
    assert_eq!(seen.all(), [["a", "10000000u"]]);
}

#[tokio::test(start_paused = true)]
async fn a_client_stream_that_stalls_ends_at_the_deadline() {
    let (client, start) = (Network::serving(Shop::default()).client(), Instant::now());
    let stalled = stream::iter([tea()]).chain(stream::pending());
    let status =
        send_stream_with(&policy(), &client, PricesClient::sum, stalled).await.unwrap_err();

    assert_eq!((status.code(), start.elapsed()), (Code::DeadlineExceeded, ms(10_000)));
    assert!(outcome_unknown(&status));
}

#[tokio::test(start_paused = true)]
async fn a_bidirectional_stream_resumes_and_ends_at_its_total() {
    let network = Network::serving(Shop::default());
    network.cut_after(ms(250));
    let queries = |from| ticks(from).map(|tick| Query { from: tick.unwrap().cents, ..tea() });
    let quotes = resume_call(&network.client(), PricesClient::echo, 0, queries, |from, quote| {
        *from = quote.cents + 1
    })
    .timeout_each(ms(150))
    .retry_when(retry_on([Code::Unavailable]), fixed(ms(50)))
    .timeout_total(ms(550));
    let items: Vec<_> =
        quotes.map_ok(|quote| quote.cents).map_err(|error| error.kind()).collect().await;
    assert_eq!(items, [Ok(0), Ok(1), Ok(2), Ok(3), Err(ErrorKind::TotalTimeout)]);
}
