use std::time::Duration;

use persevere::{
    Policy, StopReason,
    schedule::{exponential, fixed, immediate},
};
use persevere_tonic::*;
use prices::{PricesClient, Query, Quote, Shop};
use tokio::time::Instant;
use tonic::{Code, Request, Response, Status};

use crate::script::*;
use crate::support::*;

#[tokio::test(start_paused = true)]
async fn unavailable_is_retried_and_each_retry_says_how_many_came_before() {
    let server = Scripted::new([fail(Code::Unavailable), fail(Code::Unavailable), OK]);
    let response = tokio::spawn(get(&policy(), &server.client)).await.unwrap();

    assert_eq!(response.unwrap().get_ref().cents, 2);
    assert_eq!(server.arrivals(), [0, 100, 200]);
    assert_eq!(server.previous_attempts(), ["-", "1", "2"]);
}

#[tokio::test(start_paused = true)]
async fn no_other_code_is_retried_unless_it_is_named() {
    for code in (1..=16).map(Code::from_i32).filter(|&code| code != Code::Unavailable) {
        let server = Scripted::new([fail(code), fail(code), OK]);
        assert_eq!(get(&policy(), &server.client).await.unwrap_err().code(), code);
        assert_eq!(server.arrivals(), [0]);

        get(&policy(), &server.client).retry_on([code]).await.unwrap();
        assert_eq!(server.arrivals(), [0, 0, 100]);
    }
}

#[tokio::test(start_paused = true)]
async fn named_codes_replace_the_default_and_keep_a_call_idempotent() {
    let server = Scripted::new([HANG, fail(Code::Unavailable), OK]);
    let call = get(&policy().attempt_timeout(ms(500)), &server.client);
    let status = call.idempotent(true).retry_on([Code::Aborted]).await.unwrap_err();

    assert_eq!(status.code(), Code::Unavailable);
    assert_eq!(server.arrivals(), [0, 600]);
}

#[tokio::test(start_paused = true)]
async fn the_last_status_comes_back_whole_with_the_chains_error() {
    let mut sent = Status::with_details(Code::Unavailable, "café down", "details".into());
    sent.metadata_mut().insert("set-cookie", "hunter2".parse().unwrap());
    let server = Scripted::new([Step(0, Err(sent))]);
    let status = get(&policy().retries(2), &server.client).await.unwrap_err();

    assert_eq!((status.code(), status.message()), (Code::Unavailable, "café down"));
    assert_eq!(status.details(), b"details");
    assert_eq!(status.metadata().get("set-cookie").unwrap(), "hunter2");
    let error = chain_error(&status).unwrap();
    assert_eq!((error.attempts(), error.stop_reason()), (3, Some(StopReason::ScheduleSpent)));
    let text = status.to_string();
    assert!(
        text.ends_with(r#"source: failed after 3 attempts: Unavailable "café down""#),
        "{text}"
    );
    assert!(chain_error(&Status::unavailable("plain")).is_none());
}

#[tokio::test(start_paused = true)]
async fn every_attempt_has_the_message_the_metadata_and_the_extensions() {
    #[derive(Clone)]
    struct Tenant(&'static str);

    async fn stamped(
        client: &mut Client,
        mut request: Request<Query>,
    ) -> Result<Response<Quote>, Status> {
        let Tenant(tenant) = request.extensions_mut().remove().unwrap();
        request.metadata_mut().append("tenant", tenant.parse().unwrap());
        client.get(request).await
    }

    let seen = Log::new();
    let log = seen.clone();
    let shop = Shop::default().on_get(move |request| {
        let tenants = request.metadata().get_all("tenant").iter().map(|it| it.to_str().unwrap());
        log.push(format!("{} {}", request.get_ref().item, tenants.collect::<Vec<_>>().join(",")));
        async { Err(Status::unavailable("")) }
    });
    let mut request = with_header("tenant", "a");
    request.extensions_mut().insert(Tenant("b"));
    let client = Network::serving(shop).client();
    call_with(&policy().retries(2), &client, stamped, request).await.unwrap_err();

    assert_eq!(seen.all(), ["tea a,b"; 3]);
}

#[tokio::test(start_paused = true)]
async fn a_count_that_was_copied_from_a_caller_is_not_passed_on() {
    let server = Scripted::new([fail(Code::Unavailable), OK]);
    let request = with_header("grpc-previous-rpc-attempts", "4");
    call_with(&policy(), &server.client, PricesClient::get, request).await.unwrap();
    assert_eq!(server.previous_attempts(), ["-", "1"]);
}

#[tokio::test(start_paused = true)]
async fn each_round_of_a_repeat_is_a_new_call() {
    use futures::StreamExt;

    let server = Scripted::new([fail(Code::Unavailable), OK]);
    let rounds = defer_call(&server.client, PricesClient::get, with_header("grpc-timeout", "1S"))
        .retry_when(retry_on([Code::Unavailable]), fixed(ms(100)))
        .repeat(fixed(ms(5_000)));
    let repeats =
        rounds.take(2).map(|it| it.unwrap().extensions().get::<PossibleRepeat>().is_some());

    assert_eq!(repeats.collect::<Vec<_>>().await, [true, false]);
    assert_eq!(server.previous_attempts(), ["-", "1", "-"]);
    assert_eq!(server.timeouts(), ["1000000u", "900000u", "1000000u"]);
}

#[tokio::test(start_paused = true)]
async fn a_pushback_is_the_exact_wait_whatever_the_schedule_says() {
    let pushed = |value| push_back(Code::Unavailable, &[value]);
    let server = Scripted::new([pushed("2500"), pushed("7"), pushed("0"), pushed("040"), OK]);
    let policy = policy().schedule(exponential(ms(1_000)).jitter(0.5));
    get(&policy, &server.client).await.unwrap();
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
        let status = get(&Policy::new(Duration::MAX), &server.client).await.unwrap_err();
        assert_eq!((status.code(), start.elapsed()), (Code::Unavailable, ms(0)), "{values:?}");
    }

    let server = Scripted::new([push_back(Code::Unavailable, &["3600000", "3600000"]), OK]);
    get(&Policy::new(Duration::MAX), &server.client).await.unwrap();
    assert_eq!(server.arrivals(), [0, 3_600_000]);
}

#[tokio::test(start_paused = true)]
async fn a_pushback_overrules_neither_the_codes_nor_the_limits() {
    let server = Scripted::new([push_back(Code::ResourceExhausted, &["5"])]);
    get(&policy(), &server.client).await.unwrap_err();
    assert_eq!(server.arrivals(), [0]);

    let server = Scripted::new([push_back(Code::Unavailable, &["5"])]);
    get(&policy().schedule(immediate().retries(2)), &server.client).await.unwrap_err();
    assert_eq!(server.arrivals(), [0, 5, 10]);

    let server = Scripted::new([push_back(Code::Unavailable, &["10000"])]);
    let status = get(&policy(), &server.client).await.unwrap_err();
    let error = chain_error(&status).unwrap();
    assert_eq!((error.elapsed(), error.retry_after()), (ms(0), Some(ms(10_000))));
}

#[tokio::test(start_paused = true)]
async fn a_call_says_when_another_attempt_may_have_run() {
    for (first, may_have_run) in [
        (HANG, true),
        (fail(Code::Unavailable), true),
        (fail(Code::DeadlineExceeded), true),
        (fail(Code::Aborted), false),
    ] {
        let policy = policy().attempt_timeout(ms(500));
        let call = |server: Scripted| {
            get(&policy, &server.client)
                .retry_on([Code::Unavailable, Code::Aborted])
                .idempotent(true)
        };
        let response = call(Scripted::new([first.clone(), OK])).await.unwrap();
        assert_eq!(response.extensions().get::<PossibleRepeat>().is_some(), may_have_run);

        let status = call(Scripted::new([first, fail(Code::AlreadyExists)])).await.unwrap_err();
        assert_eq!((status.code(), outcome_unknown(&status)), (Code::AlreadyExists, may_have_run));
    }
}

#[tokio::test(start_paused = true)]
async fn a_chain_of_ones_own_knows_the_outcome_of_a_single_attempt_only() {
    for (steps, unknown) in [
        (vec![fail(Code::NotFound)], false),
        (vec![fail(Code::Internal)], true),
        (vec![HANG], true),
        (vec![fail(Code::Unavailable), fail(Code::NotFound)], true),
    ] {
        let call = defer_call(&Scripted::new(steps).client, PricesClient::get, tea())
            .retry_when(retry_on([Code::Unavailable]), immediate())
            .timeout_total(ms(1_000));
        assert_eq!(outcome_unknown(&call.await.map_err(into_status).unwrap_err()), unknown);
    }
}

#[tokio::test(start_paused = true)]
async fn short_pushbacks_without_end_are_no_storm() {
    let server = Scripted::new([push_back(Code::Unavailable, &["0"])]);
    get(&policy().total(ms(250)), &server.client).await.unwrap_err();
    assert_eq!(server.arrivals(), [0, 0, 0, 0, 0, 100, 200]);

    let server = Scripted::new([push_back(Code::Unavailable, &["100"])]);
    get(&policy().schedule(fixed(ms(900)).retries(6)), &server.client).await.unwrap_err();
    assert_eq!(server.arrivals(), [0, 100, 200, 300, 400, 500, 600]);
}

#[tokio::test(start_paused = true)]
async fn one_call_can_forgo_retries() {
    let server = Scripted::new([fail(Code::Unavailable), OK]);
    get(&policy(), &server.client)
        .no_retry()
        .retry_on([Code::Unavailable].as_slice())
        .await
        .unwrap_err();
    assert_eq!(server.arrivals(), [0]);
}

#[tokio::test(start_paused = true)]
async fn a_response_that_is_too_large_was_carried_out() {
    let server = Scripted::new([OK]);
    get(&policy(), &server.client).await.unwrap();
    let status = get(&policy(), &server.client.max_decoding_message_size(1)).await.unwrap_err();
    assert_eq!((status.code(), outcome_unknown(&status)), (Code::OutOfRange, true));
}

#[tokio::test(start_paused = true)]
async fn an_outer_chain_keeps_what_a_call_knows_of_its_outcome() {
    use persevere::prelude::*;

    for (first, unknown) in [(Code::Unavailable, true), (Code::AlreadyExists, false)] {
        let server = Scripted::new([first, Code::AlreadyExists].map(fail));
        let error = get(&policy(), &server.client).timeout_total(ms(60_000)).await.unwrap_err();
        assert_eq!(outcome_unknown(&into_status(error)), unknown);
    }
}
