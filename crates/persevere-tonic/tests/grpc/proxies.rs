//! Answers that are not gRPC, and responses that break off.

use futures::{StreamExt, TryStreamExt};
use h2::Reason;
use persevere::schedule::fixed;
use persevere_tonic::*;
use prices::Shop;
use tonic::Code;

use crate::raw::*;
use crate::streams::watch;
use crate::support::*;

const HTML: &[u8] = b"<html><body>Try later</body></html>";

/// Answers the first call with a page, and the later ones with a quote.
fn proxy(status: u16, page: &'static [u8]) -> (Client, Log<Vec<u8>>) {
    let (network, calls) = raw_server(move |index, mut respond| async move {
        match index {
            0 => send_page(&mut respond, status, page),
            _ => send_quote(&mut respond, 7, Code::Ok),
        }
    });
    (network.client(), calls)
}

async fn cents(client: &Client) -> Result<Vec<u64>, Code> {
    let quotes = watch(client).retry_when(retry_on([Code::Unavailable]), fixed(ms(50)).retries(3));
    quotes.map_ok(|it| it.cents).map_err(|error| into_status(error).code()).try_collect().await
}

#[tokio::test(start_paused = true)]
async fn a_busy_proxy_is_unavailable_whatever_its_page() {
    for status in [429, 502, 503, 504] {
        for page in [HTML, br#"{"error":"busy"}"#, b"\x1f\x8b\x08\0\0\0\0\0", b"busy", b"\n", b""] {
            let response = read(&policy(), &proxy(status, page).0).await.unwrap();
            assert!(response.extensions().get::<PossibleRepeat>().is_some());
            let named = get(&policy(), &proxy(status, page).0).retry_on([Code::Unavailable]);
            assert_eq!(named.await.unwrap().get_ref().cents, 7);
            assert_eq!(cents(&proxy(status, page).0).await, Ok(vec![7]));

            let (client, calls) = proxy(status, page);
            let write = get(&policy(), &client).await.unwrap_err();
            assert_eq!(
                (write.code(), outcome_unknown(&write), calls.all().len()),
                (Code::Unavailable, true, 1)
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn any_other_page_has_the_code_that_grpc_specifies_and_is_not_retried() {
    for (status, code) in [
        (400, Code::Internal),
        (401, Code::Unauthenticated),
        (403, Code::PermissionDenied),
        (404, Code::Unimplemented),
        (500, Code::Unknown),
    ] {
        assert_eq!(read(&policy(), &proxy(status, HTML).0).await.unwrap_err().code(), code);
        assert_eq!(cents(&proxy(status, HTML).0).await, Err(code));
    }
}

#[tokio::test(start_paused = true)]
async fn a_handler_can_pass_on_the_status_of_a_page() {
    let (last, _) = proxy(503, HTML);
    let middle = Shop::default().on_get(move |_| {
        let call = get(&policy(), &last);
        async { Ok(call.await?.into_inner()) }
    });
    let status = Network::serving(middle).client().get(tea()).await.unwrap_err();
    assert_eq!(status.code(), Code::Unavailable, "{status}");
    assert_eq!(status.message(), "the response is not gRPC: HTTP 503 Service Unavailable");
}

/// Sends one quote and breaks off. A later call gets the next quote and a clean end.
fn breaking(how: Break) -> (Client, Log<Vec<u8>>) {
    let (network, calls) = raw_server(move |index, mut respond| async move {
        if index > 0 {
            return send_quote(&mut respond, 2, Code::Ok);
        }
        let mut body = send_headers(&mut respond);
        body.send_data(quote(1), false).unwrap();
        how.apply(body).await;
    });
    (network.client(), calls)
}

#[tokio::test(start_paused = true)]
async fn a_stream_resumes_from_its_cursor_however_it_breaks_off() {
    let resets = (0..=14).map(|reason| Break::Reset(reason.into()));
    for how in resets.chain(Break::ENDINGS) {
        let (client, calls) = breaking(how);
        assert_eq!(cents(&client).await, Ok(vec![1, 2]), "{how:?}");
        assert!(calls.all()[1].ends_with(b"tea\x10\x02"), "the cursor is 2 after {how:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_stream_that_is_reset_before_its_headers_reconnects() {
    let (network, calls) = resetting(Reason::INTERNAL_ERROR);
    assert_eq!((cents(&network.client()).await, calls.all().len()), (Err(Code::Unavailable), 4));
}

#[tokio::test(start_paused = true)]
async fn a_reset_at_the_total_is_that_timeout() {
    let (client, _) = breaking(Break::Reset(Reason::CANCEL));
    let last = watch(&client).timeout_total(ms(15)).skip(1).collect::<Vec<_>>().await.remove(0);
    assert_eq!(last.unwrap_err().kind(), persevere::ErrorKind::TotalTimeout);
}

#[tokio::test(start_paused = true)]
async fn a_unary_response_that_breaks_off_is_retried_only_if_the_call_is_idempotent() {
    for how in Break::ENDINGS {
        assert_eq!(read(&policy(), &breaking(how).0).await.unwrap().get_ref().cents, 2, "{how:?}");

        let named = get(&policy(), &breaking(how).0).retry_on([Code::Unavailable]);
        let status = named.await.unwrap_err();
        assert_eq!((status.code(), outcome_unknown(&status)), (Code::Unavailable, true), "{how:?}");
    }
}
