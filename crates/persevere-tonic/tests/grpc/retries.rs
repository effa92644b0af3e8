use persevere::StopReason;
use persevere::schedule::{fixed, immediate};
use persevere_tonic::*;
use prices::{PricesClient, Query, Quote, Shop};
use tonic::{Code, Request, Response, Status};

use crate::script::*;
use crate::support::*;

#[tokio::test(start_paused = true)]
async fn a_read_is_retried_and_each_retry_says_how_many_came_before() {
    let server = Scripted::new([fail(Code::Unavailable), fail(Code::Unavailable), OK]);
    let response = tokio::spawn(read(&policy(), &server.client)).await.unwrap().unwrap();

    assert_eq!(response.get_ref().cents, 2);
    assert_eq!(response.metadata().get("grpc-previous-rpc-attempts").unwrap(), "2");
    assert_eq!(server.arrivals(), [0, 100, 200]);
    assert_eq!(server.previous_attempts(), ["-", "1", "2"]);
}

#[tokio::test(start_paused = true)]
async fn a_code_is_retried_if_it_is_named() {
    for code in (1..=16).map(Code::from_i32) {
        let server = Scripted::new([fail(code), fail(code), OK]);
        assert_eq!(get(&policy(), &server.client).await.unwrap_err().code(), code);
        assert_eq!(server.arrivals(), [0]);

        get(&policy(), &server.client).retry_on([code]).await.unwrap();
        assert_eq!(server.arrivals(), [0, 0, 100]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_read_is_retried_after_two_codes() {
    let mut retried = Vec::new();
    for code in (1..=16).map(Code::from_i32) {
        let result = read(&policy(), &Scripted::new([fail(code), OK]).client).await;
        retried.extend(result.is_ok().then_some(code));
    }
    assert_eq!(retried, [Code::DeadlineExceeded, Code::Unavailable]);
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
    let status = read(&policy().retries(2), &server.client).await.unwrap_err();

    assert_eq!((status.code(), status.message()), (Code::Unavailable, "café down"));
    assert_eq!(status.details(), b"details");
    assert_eq!(status.metadata().get("set-cookie").unwrap(), "hunter2");
    assert_eq!(status.metadata().get("grpc-previous-rpc-attempts").unwrap(), "2");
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
    call_with(&policy().retries(2), &client, stamped, request).idempotent(true).await.unwrap_err();

    assert_eq!(seen.all(), ["tea a,b"; 3]);
}

#[tokio::test(start_paused = true)]
async fn a_count_that_was_copied_from_another_call_is_not_passed_on() {
    let server = Scripted::new([fail(Code::Unavailable), OK]);
    let request = with_header("grpc-previous-rpc-attempts", "4");
    call_with(&policy(), &server.client, PricesClient::get, request)
        .idempotent(true)
        .await
        .unwrap();
    assert_eq!(server.previous_attempts(), ["-", "1"]);

    let mut passed_on = Status::not_found("");
    passed_on.metadata_mut().insert("grpc-previous-rpc-attempts", 4.into());
    let status =
        get(&policy(), &Scripted::new([Step(0, Err(passed_on))]).client).await.unwrap_err();
    assert_eq!(status.metadata().get("grpc-previous-rpc-attempts"), None);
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
async fn a_response_says_when_another_attempt_may_have_run() {
    for first in [HANG, fail(Code::Unavailable), fail(Code::DeadlineExceeded), fail(Code::Aborted)]
    {
        let (server, policy) = (Scripted::new([first, OK]), policy().attempt_timeout(ms(500)));
        let call = || read(&policy, &server.client).retry_on([Code::Unavailable, Code::Aborted]);
        assert!(call().await.unwrap().extensions().get::<PossibleRepeat>().is_some());

        let first_time = call().await.unwrap();
        assert!(first_time.extensions().get::<PossibleRepeat>().is_none());
        assert_eq!(first_time.metadata().get("grpc-previous-rpc-attempts"), None);
    }
}

#[tokio::test(start_paused = true)]
async fn a_chain_of_ones_own_knows_the_outcome() {
    for (is_down, retries, unknown) in [(true, 0, false), (false, 0, true), (true, 1, false)] {
        let server = Scripted::new([fail(Code::NotFound)]);
        server.network.set_down(is_down);
        let call = defer_call(&server.client, PricesClient::get, tea())
            .retry_when(retry_on([Code::Unavailable]), immediate().retries(retries));
        assert_eq!(outcome_unknown(&call.await.map_err(into_status).unwrap_err()), unknown);
    }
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
async fn an_outer_chain_keeps_what_a_call_knows_of_its_outcome() {
    use persevere::prelude::*;

    for is_down in [true, false] {
        let server = Scripted::new([fail(Code::Unavailable)]);
        server.network.set_down(is_down);
        let call = read(&policy().retries(2), &server.client);
        let error = call.timeout_total(ms(60_000)).await.unwrap_err();
        assert_eq!(outcome_unknown(&into_status(error)), !is_down);
    }
}

#[tokio::test(start_paused = true)]
async fn no_error_prints_the_metadata_of_a_request_or_a_response() {
    let mut sent = Status::unavailable("down");
    sent.metadata_mut().insert("set-cookie", "hunter2".parse().unwrap());
    sent.metadata_mut().insert("x-session", "hunter2".parse().unwrap());
    for (step, is_down) in [(Step(0, Err(sent)), false), (HANG, false), (OK, true)] {
        let (server, breaker) = (Scripted::new([step]), crate::guards::breaker(2));
        server.network.set_down(is_down);
        let policy = policy().attempt_timeout(ms(500)).circuit_breaker(&breaker);
        for policy in [policy.clone().no_retry(), policy] {
            let request = with_header("authorization", "Bearer hunter2");
            let call = call_with(&policy, &server.client, PricesClient::get, request);
            let mut text = format!("{call:?}");
            let status = call.idempotent(true).await.unwrap_err();
            let error = chain_error(&status).unwrap();
            text += &format!("{status} {status:?} {error} {error:?}");
            assert!(!text.contains("hunter2"), "{text}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_timeout_after_a_retry_counts_the_previous_attempts() {
    for (steps, previous) in [(vec![HANG], None), (vec![fail(Code::Unavailable), HANG], Some("1"))]
    {
        let status = read(&policy(), &Scripted::new(steps).client).await.unwrap_err();
        let count = status.metadata().get("grpc-previous-rpc-attempts");
        assert_eq!(status.code(), Code::DeadlineExceeded);
        assert_eq!(count.map(|it| it.to_str().unwrap()), previous);
    }
}
