use std::time::Duration;

use persevere::{ErrorKind, Policy, prelude::*, schedule::fixed};
use persevere_tonic::*;
use prices::PricesClient;
use tokio::time::Instant;
use tonic::{Code, Status};

use crate::script::*;
use crate::support::*;

fn ending(status: &Status) -> (Code, ErrorKind, Duration) {
    let error = chain_error(status).unwrap();
    (status.code(), error.kind(), error.elapsed())
}

#[tokio::test(start_paused = true)]
async fn each_attempt_sends_the_nearer_of_its_limit_and_what_is_left() {
    let server = Scripted::new([HANG]);
    let policy = policy().total(ms(2_500)).attempt_timeout(ms(1_000));
    let status = get(&policy, &server.client).idempotent(true).await.unwrap_err();

    assert_eq!(server.timeouts(), ["1000000u", "1000000u", "300000u"]);
    assert_eq!(ending(&status), (Code::DeadlineExceeded, ErrorKind::TotalTimeout, ms(2_500)));
}

#[tokio::test(start_paused = true)]
async fn a_timeout_has_at_most_eight_digits_and_is_absent_without_a_deadline() {
    let (server, secs) = (Scripted::new([OK]), Duration::from_secs);
    for total in [
        ms(99),
        ms(100),
        secs(100),
        secs(100_000),
        secs(100_000_030),
        secs(6_000_000_000),
        Duration::MAX,
    ] {
        get(&Policy::new(total), &server.client).await.unwrap();
    }
    assert_eq!(
        server.timeouts(),
        ["99000000n", "100000u", "100000m", "100000S", "1666667M", "1666666H", "-"]
    );
}

#[tokio::test(start_paused = true)]
async fn an_attempt_timeout_is_retried_only_for_a_call_that_is_safe_to_repeat() {
    let (server, policy) = (Scripted::new([HANG, HANG, OK]), policy().attempt_timeout(ms(500)));
    let status = get(&policy, &server.client).await.unwrap_err();
    assert_eq!(ending(&status), (Code::DeadlineExceeded, ErrorKind::AttemptTimeout, ms(500)));
    assert!(outcome_unknown(&status));

    get(&policy, &server.client).idempotent(true).await.unwrap();
    assert_eq!(server.arrivals(), [0, 500, 1_100]);
}

#[tokio::test(start_paused = true)]
async fn the_requests_own_timeout_covers_all_the_attempts() {
    let server = Scripted::new([fail(Code::Unavailable), fail(Code::Unavailable), HANG]);
    let mut request = tonic::Request::new(tea());
    request.set_timeout(ms(1_000));
    let call = call_with(&policy(), &server.client, PricesClient::get, request);
    let status = call.idempotent(true).await.unwrap_err();

    assert_eq!(server.timeouts(), ["1000000u", "900000u", "800000u"]);
    assert_eq!(ending(&status), (Code::DeadlineExceeded, ErrorKind::TotalTimeout, ms(1_000)));
}

#[tokio::test(start_paused = true)]
async fn in_a_chain_of_ones_own_no_attempt_is_sent_or_given_time_past_it() {
    let server = Scripted::new([fail(Code::Unavailable), HANG]);
    let status = defer_call(&server.client, PricesClient::get, with_header("grpc-timeout", "1S"))
        .timeout_each(ms(700))
        .retry_when(retry_on([Code::Unavailable, Code::DeadlineExceeded]), fixed(ms(100)))
        .await
        .map_err(into_status)
        .unwrap_err();

    assert_eq!(server.timeouts(), ["700000u", "700000u", "100000u"]);
    assert_eq!(ending(&status), (Code::DeadlineExceeded, ErrorKind::Failed, ms(1_100)));
}

#[tokio::test(start_paused = true)]
async fn it_ends_a_response_that_stalls_after_its_headers() {
    use futures::TryStreamExt;

    let (network, _) = crate::raw::raw_server(|_, mut respond| async move {
        let _body = crate::raw::send_headers(&mut respond);
        std::future::pending().await
    });
    let (client, request) = (network.client(), || with_header("grpc-timeout", "1S"));
    let unary = defer_call(&client, PricesClient::get, request()).await.unwrap_err();
    let quotes = resume_call(&client, PricesClient::watch, (), |()| request(), |(), _| {});
    let stream = quotes.try_collect::<Vec<_>>().await.unwrap_err();

    for status in [unary, stream].map(into_status) {
        assert_eq!(ending(&status), (Code::DeadlineExceeded, ErrorKind::Failed, ms(1_000)));
        assert_eq!(classify(&status), persevere::breaker::Class::Ignored);
    }
}

#[tokio::test(start_paused = true)]
async fn a_longer_timeout_on_the_request_does_not_lengthen_the_policy() {
    let server = Scripted::new([OK]);
    let request = with_header("grpc-timeout", "99999999H");
    call_with(&policy(), &server.client, PricesClient::get, request).await.unwrap();
    assert_eq!(server.timeouts(), ["10000000u"]);
}

#[tokio::test(start_paused = true)]
async fn a_request_whose_timeout_is_spent_or_unreadable_is_not_sent() {
    let server = Scripted::new([OK]);
    for (timeout, code) in [("0m", Code::DeadlineExceeded), ("5s", Code::InvalidArgument)] {
        let request = || with_header("grpc-timeout", timeout);
        let under_policy = call_with(&policy(), &server.client, PricesClient::get, request()).await;
        let in_chain = defer_call(&server.client, PricesClient::get, request()).await;
        for status in [under_policy.unwrap_err(), into_status(in_chain.unwrap_err())] {
            assert_eq!((status.code(), outcome_unknown(&status)), (code, false));
        }
    }
    assert_eq!(server.arrivals(), []);
}

#[tokio::test(start_paused = true)]
async fn a_server_whose_timer_wins_the_race_changes_nothing() {
    let expiries = [
        Status::cancelled("Timeout expired"),
        Status::cancelled("reset"),
        Status::deadline_exceeded(""),
    ];
    for expiry in expiries {
        let server = Scripted::new([Step(490, Err(expiry))]);
        let status = get(&policy().attempt_timeout(ms(500)), &server.client).await.unwrap_err();
        assert_eq!(ending(&status), (Code::DeadlineExceeded, ErrorKind::AttemptTimeout, ms(500)));
    }
}

#[tokio::test(start_paused = true)]
async fn an_earlier_answer_is_the_servers_own() {
    for (code, at, kind, ended) in [
        (Code::Cancelled, 489, ErrorKind::Failed, 489),
        (Code::DeadlineExceeded, 399, ErrorKind::Failed, 399),
        (Code::DeadlineExceeded, 400, ErrorKind::AttemptTimeout, 500),
    ] {
        let server = Scripted::new([Step(at, Err(Status::new(code, "")))]);
        let status = get(&policy().attempt_timeout(ms(500)), &server.client).await.unwrap_err();
        assert_eq!(ending(&status), (code, kind, ms(ended)));
    }
}

#[tokio::test(start_paused = true)]
async fn an_endpoints_timeout_is_deadline_exceeded_too() {
    let server = Scripted::new([HANG, HANG, OK]);
    let mut client = server.network.client_with(|endpoint| endpoint.timeout(ms(300)));
    assert_eq!(client.get(tea()).await.unwrap_err().code(), Code::Cancelled, "tonic's own answer");

    let status = get(&policy(), &client).await.unwrap_err();
    assert_eq!(ending(&status), (Code::DeadlineExceeded, ErrorKind::Failed, ms(300)));
}

#[tokio::test(start_paused = true)]
async fn a_propagated_deadline_is_sent() {
    let server = Scripted::new([HANG]);
    let call = get(&policy(), &server.client);
    let error = call.timeout_total(ms(250)).propagate_deadline().await.unwrap_err();

    assert_eq!(server.timeouts(), ["250000u"]);
    assert_eq!(into_status(error).code(), Code::DeadlineExceeded);
}

#[tokio::test(start_paused = true)]
async fn a_call_that_has_left_the_scope_of_its_deadline_still_ends() {
    let (server, start) = (Scripted::new([HANG]), Instant::now());
    let mut call = Box::pin(get(&Policy::new(Duration::MAX), &server.client));
    let first_poll = async { futures::poll!(&mut call).is_pending() };
    assert_eq!(first_poll.timeout_total(ms(250)).propagate_deadline().await, Ok(true));

    assert_eq!(call.await.unwrap_err().code(), Code::DeadlineExceeded);
    assert_eq!(start.elapsed(), ms(1_250));
}

#[tokio::test(start_paused = true)]
async fn a_call_with_one_client_refuses_endpoints_and_a_list_of_clients_fails_over() {
    use futures::TryFutureExt;
    use persevere::{Endpoint, Endpoints};

    let servers = [Scripted::new([fail(Code::Unavailable)]), Scripted::new([OK])];
    let clients = Endpoints::new(servers.iter().map(|it| Endpoint::new("", it.client.clone())));
    let policy = policy().failover(&clients).propagate_deadline();

    let status = read(&policy, &servers[0].client).await.unwrap_err();
    assert!(status.message().contains("cannot fail over") && !outcome_unknown(&status), "{status}");

    let attempt = |it| defer_call(&clients[it], PricesClient::get, tea()).map_err(into_status);
    let call = policy.apply(defer_with(attempt), retry_on([Code::Unavailable]));
    call.classify(classify).await.unwrap();
    assert_eq!([servers[0].arrivals(), servers[1].arrivals()], [[0], [0]]);
    assert_eq!(servers[1].timeouts(), ["10000000u"]);
}
