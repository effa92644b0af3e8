//! A call that is not known to be idempotent runs at most once, and says when that is in doubt.

use futures::{StreamExt, stream};
use h2::Reason;
use persevere::{Policy, schedule::fixed};
use persevere_tonic::*;
use prices::{PricesClient, Query, Quote, Shop};
use tokio::time::sleep;
use tonic::{Code, Request, Response, Status};

use crate::raw::*;
use crate::script::*;
use crate::streams::{ticks, watch};
use crate::support::*;

fn ending(status: Status) -> (Code, bool) {
    (status.code(), outcome_unknown(&status))
}

#[tokio::test(start_paused = true)]
async fn a_write_whose_connection_closes_is_not_sent_again() {
    let settings: [fn(Call<Quote>) -> Call<Quote>; 4] = [
        |call| call,
        |call| call.idempotent(false),
        |call| call.idempotent(true).idempotent(false),
        |call| call.retry_on([Code::Aborted]),
    ];
    for configure in settings {
        let server = Scripted::new([HANG, OK]);
        server.network.cut_after(ms(30));
        let status = configure(get(&Policy::new(ms(10_000)), &server.client)).await.unwrap_err();
        assert_eq!((ending(status), server.arrivals()), ((Code::Unavailable, true), vec![0]));
    }
}

#[tokio::test(start_paused = true)]
async fn no_code_and_no_wording_proves_that_a_write_did_not_run() {
    let messages = [
        "",
        "tcp connect error",
        "circuit open",
        "Received message larger than max",
        "the answer does not fit",
        "Timeout expired",
        "Unexpected EOF decoding stream.",
    ];
    for code in (1..=16).map(Code::from_i32) {
        for message in messages {
            let server = Scripted::new([Step(0, Err(Status::new(code, message))), OK]);
            let status = get(&policy(), &server.client).await.unwrap_err();
            assert!(outcome_unknown(&status), "{status}");
            assert_eq!(server.arrivals(), [0], "{status}");
        }
        assert!(outcome_unknown(&Status::new(code, "from a bare client")));
    }
}

#[tokio::test(start_paused = true)]
async fn nor_does_an_invitation_to_retry() {
    let server = Scripted::new([push_back(Code::Unavailable, &["5"]), OK]);
    let status = get(&policy(), &server.client).await.unwrap_err();
    assert_eq!((ending(status), server.arrivals()), ((Code::Unavailable, true), vec![0]));
}

#[tokio::test(start_paused = true)]
async fn unavailable_after_a_message_is_retried_only_on_request() {
    let (network, calls) =
        raw_server(|_, mut respond| async move { send_quote(&mut respond, 1, Code::Unavailable) });
    let call = || get(&policy().retries(2), &network.client());

    assert_eq!(ending(call().await.unwrap_err()), (Code::Unavailable, true));
    assert_eq!(calls.all().len(), 1);
    call().idempotent(true).await.unwrap_err();
    assert_eq!(calls.all().len(), 4);
    call().retry_on([Code::Unavailable]).await.unwrap_err();
    assert_eq!(calls.all().len(), 7);
}

#[tokio::test(start_paused = true)]
async fn a_write_that_no_handler_has_seen_is_retried_whatever_is_named() {
    let (network, calls) = resetting(Reason::REFUSED_STREAM);
    let call = get(&policy().retries(2), &network.client()).retry_on([Code::Aborted]);
    assert_eq!(ending(call.await.unwrap_err()), (Code::Unavailable, false));
    assert_eq!(calls.all().len(), 3);
}

#[tokio::test(start_paused = true)]
async fn a_refusal_after_the_response_has_begun_proves_nothing() {
    let (network, calls) = raw_server(|_, mut respond| {
        Break::Reset(Reason::REFUSED_STREAM).apply(send_headers(&mut respond))
    });
    let status = get(&policy(), &network.client()).await.unwrap_err();
    assert_eq!((ending(status), calls.all().len()), ((Code::Unavailable, true), 1));
}

#[tokio::test(start_paused = true)]
async fn a_goaway_proves_nothing_of_a_stream_that_it_covers() {
    for reason in [Reason::NO_ERROR, Reason::ENHANCE_YOUR_CALM] {
        for (last_stream, unknown, attempts) in
            [(0, false, 3), (1, true, 1), (u32::MAX >> 1, true, 1)]
        {
            let client = going_away(last_stream, reason).client();
            let status = get(&policy().retries(2), &client).await.unwrap_err();
            assert_eq!(chain_error(&status).unwrap().attempts(), attempts, "{status}");
            assert_eq!(ending(status), (Code::Unavailable, unknown));
        }
    }
}

/// Takes the one stream that the server allows.
async fn occupy(client: &Client) {
    tokio::spawn(call_with(&policy(), client, PricesClient::get, Query::of("slow")));
    sleep(ms(10)).await;
}

#[tokio::test(start_paused = true)]
async fn a_draining_server_gets_the_message_of_a_waiting_write_once() {
    let (network, calls) = draining(Reason::NO_ERROR);
    let client = network.client();
    occupy(&client).await;
    let response = get(&policy(), &client).await.unwrap();

    assert_eq!(response.metadata().get("grpc-previous-rpc-attempts").unwrap(), "1");
    assert!(response.extensions().get::<PossibleRepeat>().is_none());
    assert_eq!(calls.all().iter().filter(|body| body.ends_with(b"tea")).count(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_client_stream_that_a_draining_server_may_have_accepted_has_an_unknown_outcome() {
    for reason in [Reason::NO_ERROR, Reason::INTERNAL_ERROR] {
        let client = draining(reason).0.client();
        occupy(&client).await;
        let call = send_stream_with(&policy(), &client, PricesClient::sum, stream::iter([tea()]));
        assert_eq!(ending(call.await.unwrap_err()), (Code::Unavailable, true));
    }
}

#[tokio::test(start_paused = true)]
async fn a_client_stream_that_is_refused_ran_nothing() {
    let (refusing, down) = (resetting(Reason::REFUSED_STREAM).0, Scripted::new([OK]).network);
    down.set_down(true);
    for client in [refusing.client(), down.client()] {
        let call = send_stream_with(&policy(), &client, PricesClient::sum, stream::iter([tea()]));
        assert_eq!(ending(call.await.unwrap_err()), (Code::Unavailable, false));
    }
}

#[tokio::test(start_paused = true)]
async fn a_response_that_the_client_cannot_read_was_carried_out() {
    let (network, _) = raw_server(|_, mut respond| async move {
        let response = http::Response::builder().header("grpc-encoding", "brotli");
        respond.send_response(response.body(()).unwrap(), true).unwrap();
    });
    let status = get(&policy(), &network.client()).await.unwrap_err();
    assert_eq!(ending(status), (Code::Unimplemented, true));

    let server = Scripted::new([OK]);
    get(&policy(), &server.client).await.unwrap();
    let status = get(&policy(), &server.client.max_decoding_message_size(1)).await.unwrap_err();
    assert_eq!(ending(status), (Code::OutOfRange, true));
}

#[tokio::test(start_paused = true)]
async fn the_last_attempt_of_an_inner_call_proves_nothing_of_its_first() {
    async fn call(client: &mut Client, _: Request<Query>) -> Result<Response<Quote>, Status> {
        read(&policy().retries(1), client).await
    }
    async fn chain(client: &mut Client, _: Request<Query>) -> Result<Response<Quote>, Status> {
        let attempts = defer_call(client, PricesClient::get, tea());
        let call = policy().retries(1).apply(attempts, retry_on([Code::Unavailable]));
        call.await.map_err(|error| Status::from_error(error.into()))
    }
    async fn last(client: &mut Client, _: Request<Query>) -> Result<Response<Quote>, Status> {
        let call = defer_call(client, PricesClient::get, tea())
            .retry_when(|_| true, fixed(ms(100)).retries(1));
        call.await.map_err(|error| error.failure().unwrap().clone())
    }
    for method in 0..3 {
        let server = Scripted::new([HANG]);
        let outer = tokio::spawn(match method {
            0 => call_with(&policy(), &server.client, call, tea()),
            1 => call_with(&policy(), &server.client, chain, tea()),
            _ => call_with(&policy(), &server.client, last, tea()),
        });
        sleep(ms(10)).await;
        server.network.set_down(true);
        server.network.cut_after(ms(0));
        let status = outer.await.unwrap().unwrap_err();
        assert_eq!((outcome_unknown(&status), chain_error(&status).unwrap().attempts()), (true, 1));
    }
}

/// What the last failure says of the outcome, and what the whole error does.
fn outcomes(error: persevere::Error<Status>) -> [bool; 2] {
    [outcome_unknown(error.last_failure().unwrap()), outcome_unknown(&into_status(error))]
}

#[tokio::test(start_paused = true)]
async fn a_later_attempt_that_is_not_sent_does_not_hide_one_that_ran() {
    for (timeout, code) in [("10S", Code::Unavailable), ("50m", Code::DeadlineExceeded)] {
        let server = Scripted::new([HANG]);
        let call =
            defer_call(&server.client, PricesClient::get, with_header("grpc-timeout", timeout));
        let call = tokio::spawn(call.retry_when(|_| true, fixed(ms(100)).retries(2)));
        sleep(ms(10)).await;
        server.network.set_down(true);
        server.network.cut_after(ms(0));
        let error = call.await.unwrap().unwrap_err();
        assert_eq!((error.failure().unwrap().code(), outcomes(error)), (code, [true; 2]));
    }
}

#[tokio::test(start_paused = true)]
async fn a_chain_whose_attempts_were_all_refused_ran_nothing() {
    let server = Scripted::new([OK]);
    server.network.set_down(true);
    let call = || defer_call(&server.client, PricesClient::get, tea());
    let thrice = fixed(ms(100)).retries(2);

    assert_eq!(outcomes(call().retry_when(|_| true, thrice).await.unwrap_err()), [false; 2]);
    assert_eq!(outcomes(call().hedge(ms(50), 2).await.unwrap_err()), [false; 2]);
    let mut quotes = Box::pin(watch(&server.client).retry_when(|_| true, thrice));
    assert_eq!(outcomes(quotes.next().await.unwrap().unwrap_err()), [false; 2]);
}

#[tokio::test(start_paused = true)]
async fn a_refused_reconnection_does_not_hide_that_a_stream_was_open() {
    let network = Network::serving(Shop::default().on_watch(|_| async { Ok(ticks(0)) }));
    let quotes =
        watch(&network.client()).retry_when(|_| true, fixed(ms(100)).retries(2)).reset_on_item();
    let mut quotes = Box::pin(quotes);
    quotes.next().await.unwrap().unwrap();
    network.set_down(true);
    network.cut_after(ms(0));
    assert_eq!(outcomes(quotes.next().await.unwrap().unwrap_err()), [true; 2]);
}

#[tokio::test(start_paused = true)]
async fn a_refusal_is_retried_after_an_attempt_that_ran() {
    let (network, _) = raw_server(|index, mut respond| async move {
        match index {
            0 => send_quote(&mut respond, 1, Code::Aborted),
            1 => respond.send_reset(Reason::REFUSED_STREAM),
            _ => send_quote(&mut respond, 7, Code::Ok),
        }
    });
    let response = get(&policy(), &network.client()).retry_on([Code::Aborted]).await.unwrap();
    assert_eq!(response.get_ref().cents, 7);
}

#[tokio::test(start_paused = true)]
async fn a_primary_that_is_unreachable_does_not_hide_that_the_fallback_ran() {
    for (step, breaker_is_open) in [(HANG, false), (fail(Code::Internal), true)] {
        let (primary, backup) = (Scripted::new([OK]), Scripted::new([step]));
        primary.network.set_down(true);
        let breaker = crate::guards::breaker(1);
        if breaker_is_open {
            get(&policy().circuit_breaker(&breaker), &primary.client).await.unwrap_err();
        }
        let call = defer_call(&primary.client, PricesClient::get, tea())
            .circuit_breaker(&breaker)
            .fallback(|_| true, |_| get(&policy(), &backup.client))
            .timeout_total(ms(1_000));
        assert!(outcome_unknown(&into_status(call.await.unwrap_err())));
        assert_eq!(backup.arrivals().len(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_fallback_that_is_unreachable_does_not_hide_that_the_primary_ran() {
    let (primary, backup) = (Scripted::new([fail(Code::Internal)]), Scripted::new([OK]));
    backup.network.set_down(true);
    let call = defer_call(&primary.client, PricesClient::get, tea())
        .fallback(|_| true, |_| get(&policy().no_retry(), &backup.client));
    assert!(outcome_unknown(&into_status(call.await.unwrap_err())));
    assert_eq!(primary.arrivals().len(), 1);
}
