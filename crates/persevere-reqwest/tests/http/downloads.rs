//! A streamed GET goes on from where it broke off, within one version of one file.

use std::{error::Error, iter};

use persevere_reqwest::{Call, Decision, HttpPolicy, SendWith};

use crate::{redirects::redirect, server::*, support::*};

const FILE: &str = "0123456789abcdefghij";
const V1: &str = "etag: \"v1\"\r\n";
const DATE: &str = "date: Sun, 06 Nov 1994 08:49:37 GMT\r\n";

fn head(status: u16, headers: &str, length: usize) -> String {
    format!("HTTP/1.1 {status} Scripted\r\n{headers}content-length: {length}\r\n\r\n")
}

/// The file up to `end`, and then the connection closes.
fn start(headers: &str, end: usize) -> Step {
    Step::SendAndClose((head(200, headers, FILE.len()) + &FILE[..end]).into())
}

/// The range from `from` to the file's end, of which the bytes before `end` come.
fn part(headers: &str, from: usize, end: usize) -> Step {
    let headers = format!("{headers}content-range: bytes {from}-19/20\r\n");
    Step::SendAndClose((head(206, &headers, FILE.len() - from) + &FILE[from..end]).into())
}

fn range(range: &str, body: &str) -> Step {
    reply_with(206, &format!("{V1}content-range: bytes {range}\r\n"), body)
}

fn download(server: &Server) -> Call<'static> {
    http().get(server.url()).send_with(policy()).stream_body(secs(3))
}

/// What arrived, and the error's causes if there was one.
async fn read(call: Call<'_>) -> (String, Option<String>) {
    let (mut response, mut text) = (call.await.unwrap(), String::new());
    loop {
        match response.chunk().await {
            Ok(Some(chunk)) => text += str::from_utf8(&chunk).unwrap(),
            Ok(None) => return (text, None),
            Err(error) => {
                let causes = iter::successors(error.source(), |&cause| cause.source());
                return (text, Some(causes.map(|cause| format!("{cause}; ")).collect()));
            }
        }
    }
}

fn sent(server: &Server, header: &str) -> Vec<String> {
    let value = |head: &str| {
        head.lines().find_map(|line| Some(line.strip_prefix(header)?.strip_prefix(": ")?.into()))
    };
    server.requests().iter().filter_map(|request| value(&request.head)).collect()
}

#[test]
fn a_download_resumes_as_often_as_it_makes_progress() {
    on_a_held_clock(async {
        let dated = format!("{DATE}last-modified: Sun, 06 Nov 1994 08:49:36 GMT\r\n");
        for (headers, validator) in [(V1, "\"v1\""), (&*dated, "Sun, 06 Nov 1994 08:49:36 GMT")] {
            let parts = (0..5).map(|n| part(headers, n * 4, n * 4 + 4));
            let server =
                Server::start(iter::once(start(headers, 0)).chain(parts).collect::<Vec<_>>());
            assert_eq!(read(download(&server)).await, (FILE.into(), None));
            assert_eq!(sent(&server, "range"), [0, 4, 8, 12, 16].map(|n| format!("bytes={n}-")));
            assert_eq!(sent(&server, "if-range"), [validator; 5]);
        }
    });
}

#[test]
fn a_download_that_falls_silent_resumes_even_after_the_total() {
    on_a_held_clock(async {
        let silent = Step::Send((head(200, V1, 20) + &FILE[..5]).into());
        let server = Server::start([silent, Step::Late(secs(3)), reply(503, ""), part(V1, 5, 20)]);
        let mut response = download(&server).await.unwrap();
        assert_eq!(response.content_length(), Some(20));
        assert_eq!(response.chunk().await.unwrap().unwrap(), FILE[..5]);
        tokio::time::advance(secs(60)).await;
        jump(secs(3));
        assert_eq!(response.text().await.unwrap(), FILE[5..]);
        assert_eq!(server.gaps(), [secs(63), secs(3 + 1), secs(1)]);
    });
}

#[test]
fn a_download_never_joins_what_may_be_another_version_or_place() {
    on_a_held_clock(async {
        const CHANGED: &str = "the file has changed";
        for (answers, why) in [
            (vec![reply_with(200, "etag: \"v2\"\r\n", FILE)], CHANGED),
            (vec![part("etag: \"v2\"\r\n", 5, 20)], CHANGED),
            (vec![part("etag: W/\"v1\"\r\n", 5, 20)], CHANGED),
            (vec![part("", 5, 20)], CHANGED),
            (vec![part(&format!("{V1}content-encoding: br\r\n"), 5, 20)], CHANGED),
            (vec![range("5-19/21", &FILE[5..])], CHANGED),
            (vec![redirect(302, "/other"), part(V1, 5, 20)], CHANGED),
            (vec![reply_with(200, V1, FILE)], "HTTP 200"),
            (vec![reply(404, "gone")], "HTTP 404"),
            (vec![reply(416, "")], "HTTP 416"),
            (vec![part(V1, 4, 20)], "another range"),
            (vec![part(V1, 6, 20)], "another range"),
            (vec![range("5-18446744073709551615/*", "x")], "another range"),
            (vec![reply_with(206, V1, &FILE[5..])], "another range"),
            (vec![range("5-19/20", FILE)], "more than the range"),
            (vec![range("5-19/20", "")], "an empty range"),
            (vec![part(V1, 5, 5)], "failed after 3 attempts"),
        ] {
            let server = Server::start([vec![start(V1, 5)], answers].concat());
            let (text, error) = read(download(&server)).await;
            let error = error.expect(why);
            assert_eq!(text, FILE[..5], "{why}");
            assert!(error.contains("broke off at byte 5") && error.contains(why), "{error}");
        }
    });
}

#[test]
fn a_body_without_a_strong_validator_is_not_resumed() {
    on_a_held_clock(async {
        let old = "last-modified: Sun, 06 Nov 1994 08:00:00 GMT\r\n";
        for headers in [
            "",
            old,
            &format!("etag: W/\"v1\"\r\n{DATE}{old}"),
            &format!("{DATE}last-modified: Sun, 06 Nov 1994 08:49:37 GMT\r\n"),
            &format!("{V1}accept-ranges: none\r\n"),
        ] {
            let server = Server::start([start(headers, 5), part(headers, 5, 20)]);
            let (text, error) = read(download(&server)).await;
            assert_eq!((&*text, error.is_some(), server.count()), (&FILE[..5], true, 1));
        }
    });
}

#[test]
fn only_a_streamed_get_that_may_be_sent_again_is_resumed() {
    on_a_held_clock(async {
        let server = Server::start([start(V1, 5)]);
        for call in [
            http().get(server.url()).send_with(policy()),
            http().put(server.url()).send_with(policy()).stream_body(secs(3)),
            download(&server).idempotent(false),
            download(&server).no_retry(),
        ] {
            assert!(read(call).await.1.is_some());
        }
        assert_eq!(server.count(), 4);
    });
}

#[test]
fn the_callers_own_range_is_resumed_up_to_its_end() {
    on_a_held_clock(async {
        let first = head(206, &format!("{V1}content-range: bytes 4-11/20\r\n"), 8) + &FILE[4..6];
        let server =
            Server::start([Step::SendAndClose(first.into()), range("6-11/20", &FILE[6..12])]);
        let request = http().get(server.url()).header("range", "bytes=4-11");
        let call = request.send_with(policy()).stream_body(secs(3));
        assert_eq!(read(call).await, (FILE[4..12].into(), None));
        assert_eq!(sent(&server, "range"), ["bytes=4-11", "bytes=6-11"]);
    });
}

#[test]
fn a_body_of_unknown_length_resumes_and_short_ranges_add_up() {
    on_a_held_clock(async {
        let first =
            format!("HTTP/1.1 200 OK\r\n{V1}transfer-encoding: chunked\r\n\r\n5\r\n01234\r\n");
        let first = Step::SendAndClose(first.into());
        let server = Server::start([
            first.clone(),
            range("5-9/20", &FILE[5..10]),
            range("10-19/20", &FILE[10..]),
        ]);
        assert_eq!(read(download(&server)).await, (FILE.into(), None));

        // This is how a client that decompresses shows a response.
        let unpacked = chunked(206, &format!("{V1}content-range: bytes 5-19/20\r\n"), "x", "");
        for rest in [unpacked, range("5-9/*", &FILE[5..10])] {
            let (text, error) = read(download(&Server::start([first.clone(), rest]))).await;
            assert_eq!((&*text, error.is_some()), (&FILE[..5], true));
        }
    });
}

#[test]
fn the_rest_passes_through_the_hook_but_not_a_classifier_that_knows_only_200() {
    on_a_held_clock(async {
        let policy = HttpPolicy::new(policy())
            .classify(|it| if it.status() == 200 { Decision::Accept } else { Decision::Fail })
            .before_attempt(|mut request, _| async move {
                let signed = request.headers().len();
                request.headers_mut().insert("x-signed", signed.into());
                Ok(request)
            });
        let server = Server::start([start(V1, 5), part(V1, 5, 20)]);
        let call = http().get(server.url()).send_with(policy).stream_body(secs(3));
        assert_eq!(read(call).await, (FILE.into(), None));
        assert_eq!(sent(&server, "x-signed"), ["0", "2"]);
    });
}

#[cfg(feature = "middleware")]
#[test]
fn a_download_resumes_through_the_middleware_as_a_retry_would() {
    use persevere_reqwest::middleware::StreamBody;

    use crate::middleware::Numbering;

    on_a_held_clock(async {
        let stack = reqwest_middleware::ClientBuilder::new(http()).with(Numbering);
        let client = stack.with(HttpPolicy::new(policy())).with(Numbering).build();
        let get = |server: &Server| {
            client.get(server.url()).stream_body(secs(3)).header("x-own", "set later").send()
        };

        let server = Server::start([start(V1, 5), reply(503, ""), part(V1, 5, 9), part(V1, 9, 20)]);
        assert_eq!(get(&server).await.unwrap().text().await.unwrap(), FILE);
        assert_eq!(sent(&server, "range"), ["bytes=5-", "bytes=5-", "bytes=9-"]);
        assert_eq!(sent(&server, "x-own"), ["set later"; 4]);
        assert!(server.requests().iter().all(|it| it.head.matches("x-run").count() == 2));

        for (rest, requests) in [(part("etag: \"v2\"\r\n", 5, 20), 2), (reply(503, ""), 4)] {
            let server = Server::start([start(V1, 5), rest]);
            get(&server).await.unwrap().text().await.unwrap_err();
            assert_eq!(server.count(), requests);
        }
    });
}
