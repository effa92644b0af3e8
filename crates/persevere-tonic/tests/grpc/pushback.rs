//! Waits that a server demands, and those that a service in the middle passes on.

use std::time::Duration;

use persevere::breaker::{CircuitBreaker, Trip};
use persevere::schedule::{exponential, fixed, immediate};
use persevere::{Policy, RateLimiter};
use persevere_tonic::*;
use prices::Shop;
use tokio::time::{Instant, sleep};
use tonic::{Code, Status};
use tonic_types::{ErrorDetails, StatusExt};

use crate::script::*;
use crate::support::*;

#[tokio::test(start_paused = true)]
async fn a_pushback_is_the_exact_wait_whatever_the_schedule_says() {
    let pushed = |value| push_back(Code::Unavailable, &[value]);
    let server = Scripted::new([pushed("2500"), pushed("7"), pushed("0"), pushed("040"), OK]);
    let policy = policy().schedule(exponential(ms(1_000)).jitter(0.5));
    read(&policy, &server.client).await.unwrap();
    assert_eq!(server.arrivals(), [0, 2500, 2507, 2507, 2547]);
}

#[tokio::test(start_paused = true)]
async fn a_pushback_that_is_negative_unreadable_or_huge_ends_the_call_at_once() {
    let huge = "9".repeat(400);
    let refused: [&[&str]; 9] = [
        &["-1"],
        &[""],
        &["soon"],
        &["1.5"],
        &["1e3"],
        &["3600001"],
        &["18446744073709551616"],
        &[&huge],
        &["5", "6"],
    ];
    for values in refused {
        let (server, start) =
            (Scripted::new([push_back(Code::Unavailable, values), OK]), Instant::now());
        let status = read(&Policy::new(Duration::MAX), &server.client).await.unwrap_err();
        assert_eq!((status.code(), start.elapsed()), (Code::Unavailable, ms(0)), "{values:?}");
    }

    let server = Scripted::new([push_back(Code::Unavailable, &["3600000", "3600000"]), OK]);
    read(&Policy::new(Duration::MAX), &server.client).await.unwrap();
    assert_eq!(server.arrivals(), [0, 3_600_000]);
}

#[tokio::test(start_paused = true)]
async fn a_pushback_overrules_neither_the_codes_nor_the_limits() {
    let server = Scripted::new([push_back(Code::ResourceExhausted, &["5"])]);
    read(&policy(), &server.client).await.unwrap_err();
    assert_eq!(server.arrivals(), [0]);

    let server = Scripted::new([push_back(Code::Unavailable, &["5"])]);
    read(&policy().schedule(immediate().retries(2)), &server.client).await.unwrap_err();
    assert_eq!(server.arrivals(), [0, 5, 10]);

    let server = Scripted::new([push_back(Code::Unavailable, &["10000"])]);
    let status = read(&policy(), &server.client).await.unwrap_err();
    let error = chain_error(&status).unwrap();
    assert_eq!((error.elapsed(), error.retry_after()), (ms(0), Some(ms(10_000))));
}

#[tokio::test(start_paused = true)]
async fn short_pushbacks_without_end_are_no_storm() {
    let server = Scripted::new([push_back(Code::Unavailable, &["0"])]);
    read(&policy().total(ms(250)), &server.client).await.unwrap_err();
    assert_eq!(server.arrivals(), [0, 0, 0, 0, 0, 100, 200]);

    let server = Scripted::new([push_back(Code::Unavailable, &["100"])]);
    read(&policy().schedule(fixed(ms(900)).retries(6)), &server.client).await.unwrap_err();
    assert_eq!(server.arrivals(), [0, 100, 200, 300, 400, 500, 600]);
}

fn retry_info(code: Code, delay: Option<Duration>, header: Option<&str>) -> Step {
    let mut details = ErrorDetails::with_localized_message("en", "busy");
    details.set_retry_info(delay);
    let mut status = Status::with_error_details(code, "scripted", details);
    if let Some(value) = header {
        status.metadata_mut().insert("grpc-retry-pushback-ms", value.parse().unwrap());
    }
    Step(0, Err(status))
}

#[tokio::test(start_paused = true)]
async fn a_retry_info_is_the_least_wait() {
    for (delay, header, arrivals) in [
        (Some(ms(3_000)), None, vec![0, 3_000]),
        (Some(ms(1_500)), None, vec![0, 1_500]),
        (Some(ms(0)), None, vec![0, 100]),
        (None, None, vec![0, 100]),
        (Some(ms(3_000)), Some("20"), vec![0, 3_000]),
        (Some(ms(10)), Some("20"), vec![0, 20]),
        (Some(ms(10)), Some("-1"), vec![0]),
        (Some(ms(3_600_001)), None, vec![0]),
        (Some(Duration::MAX), None, vec![0]),
    ] {
        let server = Scripted::new([retry_info(Code::Unavailable, delay, header), OK]);
        let _ = read(&policy().total(Duration::MAX), &server.client).await;
        assert_eq!(server.arrivals(), arrivals, "{delay:?} {header:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_retry_info_holds_for_any_named_code_and_ends_a_call_that_has_no_time_for_it() {
    let server = Scripted::new(
        [3_000, 7_000].map(|delay| retry_info(Code::ResourceExhausted, Some(ms(delay)), None)),
    );
    let call = get(&policy(), &server.client).retry_on([Code::ResourceExhausted]);
    let status = call.await.unwrap_err();

    let error = chain_error(&status).unwrap();
    assert_eq!((error.elapsed(), error.retry_after()), (ms(3_000), Some(ms(7_000))));
}

#[tokio::test(start_paused = true)]
async fn details_that_cannot_be_read_demand_nothing() {
    let status = Status::with_details(Code::Unavailable, "", b"\x1a\xff\xff\xff"[..].into());
    let server = Scripted::new([Step(0, Err(status)), OK]);
    read(&policy(), &server.client).await.unwrap();
    assert_eq!(server.arrivals(), [0, 100]);
}

/// A service that calls a healthy one under `policy`, and logs when it is called.
fn middle(policy: Policy) -> (Client, Log<u128>) {
    let (last, arrivals, start) = (Scripted::new([OK]), Log::new(), Instant::now());
    let log = arrivals.clone();
    let shop = Shop::default().on_get(move |_| {
        log.push(start.elapsed().as_millis());
        let call = get(&policy, &last.client);
        async { Ok(call.await?.into_inner()) }
    });
    (Network::serving(shop).client(), arrivals)
}

fn open_circuit(open_for: Duration) -> CircuitBreaker {
    let breaker = CircuitBreaker::builder(Trip::consecutive(1)).open_for(open_for).build();
    breaker.try_acquire().unwrap().failure("down");
    breaker
}

#[tokio::test(start_paused = true)]
async fn the_caller_of_a_service_whose_circuit_is_open_waits_until_it_admits_a_call() {
    let (client, arrivals) = middle(policy().circuit_breaker(&open_circuit(ms(5_000))));
    sleep(ms(1_000)).await;
    read(&policy(), &client).await.unwrap();
    assert_eq!(arrivals.all(), [1_000, 5_000]);
}

#[tokio::test(start_paused = true)]
async fn a_circuit_that_is_open_for_good_forbids_a_retry_and_a_half_open_one_names_no_time() {
    let (client, arrivals) = middle(policy().circuit_breaker(&open_circuit(Duration::MAX)));
    let status = read(&policy(), &client).await.unwrap_err();
    assert_eq!(status.metadata().get("grpc-retry-pushback-ms").unwrap(), "-1");
    assert_eq!(arrivals.all(), [0]);

    let breaker = open_circuit(ms(10));
    let (client, arrivals) = middle(policy().circuit_breaker(&breaker));
    sleep(ms(10)).await;
    let _probe = breaker.try_acquire().unwrap();
    read(&policy().schedule(fixed(ms(70)).retries(1)), &client).await.unwrap_err();
    assert_eq!(arrivals.all(), [10, 80]);
}

#[tokio::test(start_paused = true)]
async fn a_rate_limiter_in_the_middle_names_its_time_too() {
    let limiter = RateLimiter::builder(1, ms(2_000)).max_wait(ms(0)).build();
    limiter.try_acquire().unwrap();
    let (client, arrivals) = middle(policy().rate_limit(&limiter));
    get(&policy(), &client).retry_on([Code::ResourceExhausted]).await.unwrap();
    assert_eq!(arrivals.all(), [0, 2_000]);
}

#[tokio::test(start_paused = true)]
async fn a_hedge_goes_on_at_once_after_a_non_fatal_status_and_follows_pushback() {
    let pushed = |value| push_back(Code::Unavailable, &[value]);
    let server = Scripted::new([
        fail(Code::Unavailable),
        pushed("700"),
        Step(900, Ok(())),
        pushed("-1"),
        OK,
    ]);
    defer_call(&server.client, prices::PricesClient::get, tea())
        .hedge(ms(50), 4)
        .next_when(retry_on([Code::Unavailable]))
        .fatal_when(|error| !error.failed_with(|status| status.code() == Code::Unavailable))
        .await
        .unwrap();
    assert_eq!(server.arrivals(), [0, 0, 700, 750]);
}
