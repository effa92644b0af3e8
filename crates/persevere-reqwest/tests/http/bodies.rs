//! Response bodies: peeking, reading under the deadlines, and letting go.

use std::sync::{Arc, Mutex};

use http_body_util::BodyExt;
use persevere::ErrorKind;
use persevere_reqwest::{Decision, HttpPolicy, SendWith};
use reqwest::{Response, Version};

use crate::{server::*, support::*};

/// The response to a call that peeks at 1000 bytes, with what the classifier saw of its body.
async fn peeked(server: &Server) -> (Response, String, bool) {
    let seen = Arc::new(Mutex::new(None));
    let note = Arc::clone(&seen);
    let policy =
        HttpPolicy::new(policy()).peek_when(|status| status == 400, 1000).classify(move |answer| {
            let body = String::from_utf8(answer.body().to_vec()).unwrap();
            *note.lock().unwrap() = Some((body, answer.body_is_whole()));
            Decision::Accept
        });
    let response = http().get(server.url()).send_with(policy).await.unwrap();
    let (body, whole) = seen.lock().unwrap().take().unwrap();
    (response, body, whole)
}

#[test]
fn a_classifier_sees_up_to_the_limit_and_the_caller_gets_everything() {
    on_a_held_clock(async {
        for length in [0, 1, 999, 1000, 1001, 300_000] {
            let text = text_of(length);
            for step in [reply(400, &text), chunked(400, "", &text, "")] {
                let server = Server::start([step]);
                let (response, seen, whole) = peeked(&server).await;
                assert_eq!((&*seen, whole), (&text[..length.min(1000)], length <= 1000));
                assert!(response.text().await.unwrap() == text, "{length}");
            }
        }
    });
}

#[test]
fn a_peeked_response_keeps_its_url_headers_extensions_version_and_length() {
    on_a_held_clock(async {
        for length in [10, 300_000] {
            let head =
                format!("HTTP/1.0 400 No\r\nx-a: 1\r\nx-a: 2\r\ncontent-length: {length}\r\n\r\n");
            let old = Step::SendAndClose((head + &text_of(length)).into_bytes());
            let server = Server::start([reply_with(307, "location: /moved?page=2\r\n", ""), old]);
            let (response, ..) = peeked(&server).await;

            assert_eq!(response.url().as_str(), server.url() + "moved?page=2");
            assert_eq!(response.headers().get_all("x-a").iter().collect::<Vec<_>>(), ["1", "2"]);
            assert_eq!(response.remote_addr(), Some(server.address));
            assert_eq!(response.version(), Version::HTTP_10);
            assert_eq!(response.content_length(), Some(length as u64));
        }
    });
}

#[test]
fn a_peeked_response_keeps_its_trailers() {
    on_a_held_clock(async {
        for length in [10, 5000] {
            let server = Server::start([chunked(400, "", &text_of(length), "x-sum: 7\r\n")]);
            let body = reqwest::Body::from(peeked(&server).await.0).collect().await.unwrap();
            assert_eq!(body.trailers().unwrap()["x-sum"], "7");
        }
    });
}

#[test]
fn a_peeked_body_that_breaks_off_gives_the_caller_its_start_and_then_the_error() {
    on_a_held_clock(async {
        let server = Server::start([cut(400, "start")]);
        let (mut response, seen, whole) = peeked(&server).await;

        assert_eq!((&*seen, whole), ("start", false));
        assert_eq!(response.chunk().await.unwrap().unwrap(), "start");
        assert!(response.chunk().await.unwrap_err().is_decode());
    });
}

#[test]
fn a_stream_is_handed_over_without_waiting_for_more_than_the_peek() {
    on_a_held_clock(async {
        for (step, length) in [(stalled(200, "event"), 0), (stalled(400, &text_of(1001)), 1000)] {
            let (_, seen, whole) = peeked(&Server::start([step])).await;
            assert_eq!((seen.len(), whole), (length, false));
        }
    });
}

#[test]
fn a_success_can_be_retried_for_its_body() {
    on_a_held_clock(async {
        let policy = HttpPolicy::new(policy()).peek_when(|_| true, 100).classify(|answer| {
            if answer.body() == b"pending" { Decision::Retry } else { Decision::Accept }
        });
        let server = Server::start([reply(200, "pending"), reply(200, "done")]);
        let response = http().get(server.url()).send_with(policy).await.unwrap();
        assert_eq!(response.text().await.unwrap(), "done");
    });
}

#[test]
fn the_deadlines_cover_a_peek_and_read_body() {
    on_a_held_clock(async {
        for peek in [true, false] {
            // The filter runs when the headers have come, which is the moment to move the clock.
            let on_headers = move |_| {
                jump(secs(10));
                peek
            };
            let server = Server::start([stalled(200, "start")]);
            let call = http()
                .get(server.url())
                .send_with(HttpPolicy::new(policy()).peek_when(on_headers, 100));
            let error = if peek { call.await } else { call.read_body(100).await }.unwrap_err();

            assert_eq!((error.kind(), error.elapsed()), (ErrorKind::TotalTimeout, secs(10)));
            assert_eq!(error.into_response().unwrap().status(), 200);
        }
    });
}

#[test]
fn read_body_retries_a_body_that_breaks_off() {
    on_a_held_clock(async {
        let server = Server::start([cut(200, "wh"), reply(200, "whole")]);
        let response = http().get(server.url()).send_with(policy()).read_body(100).await.unwrap();
        assert_eq!((response.text().await.unwrap(), server.count()), ("whole".into(), 2));
    });
}

#[test]
fn read_body_does_not_repeat_a_post_whose_answer_breaks_off() {
    on_a_held_clock(async {
        let server = Server::start([cut(201, "wh")]);
        let call = http_without_redirects().post(server.url()).send_with(policy()).read_body(100);
        let error = call.await.unwrap_err();

        assert_eq!((server.count(), error.outcome_unknown()), (1, true));
        assert!(error.to_string().contains("HTTP 201 Created, then "), "{error}");
        assert!(error.into_response().unwrap().text().await.is_err());
    });
}

#[test]
fn read_body_takes_exactly_its_limit_and_loses_nothing_beyond_it() {
    on_a_held_clock(async {
        for length in [1000, 1001] {
            let text = text_of(length);
            for step in [reply(200, &text), chunked(200, "", &text, "")] {
                let server = Server::start([step]);
                let result = http().get(server.url()).send_with(policy()).read_body(1000).await;
                assert_eq!((result.is_ok(), server.count()), (length == 1000, 1));

                let response = result.unwrap_or_else(|error| {
                    assert!(error.to_string().ends_with("longer than the limit of 1000 bytes"));
                    error.into_response().unwrap()
                });
                assert_eq!(response.text().await.unwrap(), text);
            }
        }
    });
}

#[test]
fn read_body_refuses_a_declared_length_without_waiting_for_the_body() {
    on_a_held_clock(async {
        let server = Server::start([stalled(200, "")]);
        let error = http().get(server.url()).send_with(policy()).read_body(9).await.unwrap_err();
        assert_eq!((error.kind(), error.attempts()), (ErrorKind::Failed, 1));
    });
}

#[test]
fn a_failed_response_whose_body_stalls_delays_no_retry_and_is_then_dropped() {
    on_a_held_clock(async {
        let server = Server::start([stalled(503, "bu"), reply(200, "")]);
        let response = http().get(server.url()).send_with(policy()).read_body(100).await.unwrap();
        assert_eq!((response.status().as_u16(), server.gaps()), (200, vec![secs(1)]));
        server.until_the_client_hangs_up().await;
    });
}

#[test]
fn a_failed_response_frees_its_connection_during_the_wait_and_stays_readable() {
    on_a_held_clock(async {
        // The client closes this connection when, and only when, it has read the whole body.
        let text = text_of(60_000);
        let server = Server::start([chunked(503, "connection: close\r\n", &text, "")]);
        let call = http().get(server.url()).send_with(stepped_policy().0);
        let error = call.cancel_on(server.until_the_client_hangs_up()).await.unwrap_err();

        assert_eq!((error.kind(), server.count()), (ErrorKind::Cancelled, 1));
        assert!(error.into_response().unwrap().text().await.unwrap() == text);
    });
}
