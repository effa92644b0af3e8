use std::convert::Infallible;
use std::future::{pending, ready};
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use persevere::{Policy, deadline};
use persevere_tonic::*;
use prices::{Quote, Shop};
use tokio::time::Instant;
use tonic::{Code, Status, body::Body};
use tower::{Layer, ServiceExt, service_fn};

use crate::streams::ticks;
use crate::support::*;

fn time_left() -> Option<Duration> {
    deadline::current().map(|deadline| deadline - Instant::now())
}

/// What a handler has, or `Err` if it does not start.
async fn allowed(layer: &DeadlineLayer, timeout: Option<&[u8]>) -> Result<Option<Duration>, Code> {
    let seen = Log::new();
    let log = seen.clone();
    let service = layer.layer(service_fn(move |_| {
        let log = log.clone();
        log.push(None);
        async move {
            log.push(time_left());
            Ok::<_, Infallible>(http::Response::new(Body::empty()))
        }
    }));
    let mut request = http::Request::post("/shop.Prices/Get");
    if let Some(timeout) = timeout {
        request = request.header("grpc-timeout", timeout);
    }
    let response = service.oneshot(request.body(()).unwrap()).await.unwrap();
    match Status::from_header_map(response.headers()) {
        Some(status) => {
            assert_eq!(seen.all(), []);
            Err(status.code())
        }
        None => Ok(seen.all()[1]),
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_has_its_callers_timeout_or_the_default_and_never_more_than_the_ceiling() {
    let open = DeadlineLayer::new;
    let both = open().default_timeout(ms(2_000)).max_timeout(ms(5_000));
    let exempt = |method| both.clone().exempt(method).exempt("/shop.Prices/Watch");
    for (layer, timeout, expected) in [
        (open(), None, None),
        (open(), Some("2H"), Some(7_200_000)),
        (open(), Some("3M"), Some(180_000)),
        (open(), Some("4000000n"), Some(4)),
        (open(), Some("1000000000u"), Some(1_000_000)),
        (both.clone(), None, Some(2_000)),
        (both.clone(), Some("3S"), Some(3_000)),
        (both.clone(), Some("99999999999999999999999H"), Some(5_000)),
        (open().max_timeout(ms(5_000)), None, Some(5_000)),
        (both.clone().default_timeout(ms(9_000)), None, Some(5_000)),
        (both.clone().default_timeout(ms(0)).max_timeout(ms(0)), None, None),
        (both.clone().default_timeout(Duration::MAX).max_timeout(Duration::MAX), None, None),
        (exempt("/shop.Prices/Get"), None, None),
        (exempt(" shop.Prices/Get\n"), Some("9S"), Some(9_000)),
        (exempt("/shop.Prices/GetAll"), None, Some(2_000)),
    ] {
        let found = allowed(&layer, timeout.map(str::as_bytes)).await;
        assert_eq!(found, Ok(expected.map(ms)), "{layer:?} {timeout:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_with_no_time_left_or_an_unreadable_timeout_does_not_start() {
    let layer = DeadlineLayer::new().default_timeout(ms(2_000));
    assert_eq!(allowed(&layer, Some(b"0n")).await, Err(Code::DeadlineExceeded));
    for timeout in [&b""[..], b"S", b"5", b"5s", b"-5S", b"1.5S", b"5 S", b"5\xff", "5µ".as_bytes()]
    {
        assert_eq!(allowed(&layer, Some(timeout)).await, Err(Code::InvalidArgument), "{timeout:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_error_of_the_service_passes_through() {
    let failing = service_fn(|_| ready(Err::<http::Response<Body>, _>("broken")));
    let service = DeadlineLayer::new().max_timeout(ms(5)).layer(failing);
    assert_eq!(service.oneshot(http::Request::new(())).await.unwrap_err(), "broken");
}

/// Logs when it is dropped, in milliseconds from `start`.
struct Work(Log<u128>, Instant);

impl Drop for Work {
    fn drop(&mut self) {
        self.0.push(self.1.elapsed().as_millis());
    }
}

#[tokio::test(start_paused = true)]
async fn a_handler_is_dropped_at_the_ceiling_and_a_plain_client_gets_deadline_exceeded() {
    let (dropped, start) = (Log::new(), Instant::now());
    let log = dropped.clone();
    let shop = Shop::default().on_get(move |_| {
        let work = Work(log.clone(), start);
        async move { (pending::<Result<Quote, Status>>().await, work).0 }
    });
    let mut client =
        Network::serving_under(DeadlineLayer::new().max_timeout(ms(300)), shop).client();

    assert_eq!(client.get(tea()).await.unwrap_err().code(), Code::DeadlineExceeded);
    assert_eq!(dropped.all(), [300]);
}

#[tokio::test(start_paused = true)]
async fn a_handlers_own_status_is_kept() {
    let shop = Shop::default().on_get(|_| ready(Err(Status::not_found("no tea"))));
    let mut client =
        Network::serving_under(DeadlineLayer::new().max_timeout(ms(300)), shop).client();
    let status = client.get(tea()).await.unwrap_err();
    assert_eq!((status.code(), status.message()), (Code::NotFound, "no tea"));
}

#[tokio::test(start_paused = true)]
async fn a_stream_sees_the_deadline_and_is_ended_by_it() {
    let (left, dropped, start) = (Log::new(), Log::new(), Instant::now());
    let logs = (left.clone(), dropped.clone());
    let shop = Shop::default().on_watch(move |_| {
        let (left, work) = (logs.0.clone(), Work(logs.1.clone(), start));
        ready(Ok(ticks(0).inspect(move |_| _ = (&work, left.push(time_left().unwrap()))).boxed()))
    });
    let mut client = Network::serving_under(DeadlineLayer::new(), shop).client();
    let quotes = client.watch(with_header("grpc-timeout", "250m")).await.unwrap().into_inner();
    let items: Vec<_> = quotes.map_ok(|it| it.cents).map_err(|it| it.code()).collect().await;

    assert_eq!(items, [Ok(0), Ok(1), Err(Code::DeadlineExceeded)]);
    assert_eq!((left.all(), dropped.all()), (vec![ms(150), ms(50)], vec![250]));
}

#[tokio::test(start_paused = true)]
async fn a_stream_that_ends_in_time_keeps_its_own_ending() {
    for last in [None, Some(Code::Aborted)] {
        let shop = Shop::default().on_watch(move |_| {
            let last = stream::iter(last.map(|code| Err(Status::new(code, ""))));
            ready(Ok(ticks(0).take(2).chain(last).boxed()))
        });
        let mut client =
            Network::serving_under(DeadlineLayer::new().max_timeout(ms(300)), shop).client();
        let quotes = client.watch(tea()).await.unwrap().into_inner().try_collect::<Vec<_>>().await;
        assert_eq!(quotes.map(|it| it.len()).map_err(|it| it.code()), last.map_or(Ok(2), Err));
    }
}

#[tokio::test(start_paused = true)]
async fn the_first_callers_deadline_stops_the_work_in_the_third_service() {
    let (sent, dropped, start) = (Log::new(), Log::new(), Instant::now());
    let logs = (sent.clone(), dropped.clone());
    let mut shop = Shop::default().on_get(move |request| {
        logs.0.push(header(&request, "grpc-timeout").unwrap());
        let work = Work(logs.1.clone(), start);
        async move { (pending::<Result<Quote, Status>>().await, work).0 }
    });
    for _ in 0..2 {
        let next = Network::serving_under(DeadlineLayer::new(), shop).client();
        shop = Shop::default().on_get(move |_| {
            let next = next.clone();
            async move {
                tokio::time::sleep(ms(100)).await;
                Ok(get(&Policy::default(), &next).idempotent(true).await?.into_inner())
            }
        });
    }
    let first = Network::serving_under(DeadlineLayer::new(), shop).client();
    let status = get(&Policy::new(ms(500)), &first).await.unwrap_err();
    tokio::time::sleep(ms(60_000)).await;

    assert_eq!(status.code(), Code::DeadlineExceeded);
    assert_eq!((sent.all(), dropped.all()), (vec!["300000u".to_owned()], vec![500]));
}
