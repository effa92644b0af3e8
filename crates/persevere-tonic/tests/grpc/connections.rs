//! What tonic reports as `Unknown`, `Internal` or `Cancelled`, and gRPC specifies as `Unavailable`.

use std::error::Error;
use std::future::pending;

use futures::StreamExt;
use h2::Reason;
use persevere::breaker::State;
use persevere_tonic::*;
use tokio::time::sleep;
use tonic::Code;

use crate::guards::breaker;
use crate::raw::*;
use crate::script::*;
use crate::support::*;

fn hanging_after_headers() -> (Network, Log<Vec<u8>>) {
    raw_server(|_, mut respond| async move {
        let _body = send_headers(&mut respond);
        pending().await
    })
}

#[tokio::test(start_paused = true)]
async fn a_refused_connection_is_retried_and_ran_nothing() {
    let server = Scripted::new([OK]);
    server.network.set_down(true);
    let status = get(&policy().retries(1), &server.client).await.unwrap_err();
    assert_eq!((status.code(), outcome_unknown(&status)), (Code::Unavailable, false));
    let mut causes = std::iter::successors(status.source(), |error| (*error).source());
    assert!(causes.any(|cause| cause.is::<tonic::transport::Error>()));

    let call = tokio::spawn(get(&policy(), &server.client));
    sleep(ms(250)).await;
    server.network.set_down(false);
    assert!(call.await.unwrap().unwrap().extensions().get::<PossibleRepeat>().is_none());
    assert_eq!(server.arrivals(), [400]);
}

#[tokio::test(start_paused = true)]
async fn a_lost_connection_is_unavailable_and_a_read_may_run_twice() {
    let mut server = Scripted::new([HANG, HANG, OK]);
    server.network.cut_after(ms(30));
    assert_eq!(
        server.client.get(tea()).await.unwrap_err().code(),
        Code::Unknown,
        "tonic's own answer"
    );

    server.network.cut_after(ms(30));
    let response = read(&policy(), &server.client).await.unwrap();
    assert!(response.extensions().get::<PossibleRepeat>().is_some());
    assert_eq!(server.arrivals(), [0, 30, 160]);
}

#[tokio::test(start_paused = true)]
async fn a_connection_lost_after_the_headers_is_retried_only_if_that_is_safe() {
    for (idempotent, attempts) in [(false, 1), (true, 2)] {
        let (network, calls) = hanging_after_headers();
        network.cut_after(ms(30));
        network.cut_after(ms(200));
        let call = get(&policy().retries(1), &network.client()).idempotent(idempotent);
        let status = call.retry_on([Code::Unavailable]).await.unwrap_err();

        assert_eq!((status.code(), outcome_unknown(&status)), (Code::Unavailable, true));
        assert_eq!(calls.all().len(), attempts);
    }
}

#[tokio::test(start_paused = true)]
async fn of_the_resets_only_a_refused_stream_is_retried() {
    let (refusing, calls) = resetting(Reason::REFUSED_STREAM);
    let status = get(&policy().retries(2), &refusing.client()).await.unwrap_err();
    assert_eq!(
        (status.code(), outcome_unknown(&status), calls.all().len()),
        (Code::Unavailable, false, 3)
    );

    let (failing, calls) = resetting(Reason::INTERNAL_ERROR);
    let status = get(&policy().retries(2), &failing.client()).await.unwrap_err();
    assert_eq!(
        (status.code(), outcome_unknown(&status), calls.all().len()),
        (Code::Internal, true, 1)
    );
}

#[tokio::test(start_paused = true)]
async fn a_goaway_in_good_order_ran_nothing_and_opens_no_circuit() {
    let (network, breaker) = (going_away(0, Reason::NO_ERROR), breaker(1));
    let status =
        get(&policy().retries(2).circuit_breaker(&breaker), &network.client()).await.unwrap_err();

    assert_eq!((status.code(), outcome_unknown(&status)), (Code::Unavailable, false));
    assert_eq!((chain_error(&status).unwrap().attempts(), breaker.state()), (3, State::Closed));
}

#[tokio::test(start_paused = true)]
async fn any_other_reset_may_have_run_whatever_its_code() {
    let (network, _) = resetting(Reason::ENHANCE_YOUR_CALM);
    let status = get(&policy(), &network.client()).await.unwrap_err();
    assert!(outcome_unknown(&status));
}

#[tokio::test(start_paused = true)]
async fn an_outer_retry_does_not_resend_after_the_headers_either() {
    let (network, calls) = hanging_after_headers();
    let client = network.client();
    network.cut_after(ms(30));
    let outer = persevere::defer(|| get(&policy(), &client))
        .retry_when(retry_on([Code::Unavailable]), persevere::schedule::immediate().retries(2));
    assert_eq!((outer.await.unwrap_err().attempts(), calls.all().len()), (1, 1));
}

#[tokio::test(start_paused = true)]
async fn a_peer_that_accepts_and_closes_opens_the_circuit() {
    let ((network, incoming), breaker) = (Network::new(), breaker(5));
    tokio::spawn(incoming.for_each(|_| async {}));
    let status = get(&policy().circuit_breaker(&breaker), &network.client()).await.unwrap_err();
    assert_eq!((status.code(), breaker.state()), (Code::Unavailable, State::Open));
}
