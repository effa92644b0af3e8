//! Request bodies that are streams.

use bytes::Bytes;
use futures_util::stream;
use http_body::Frame;
use http_body_util::StreamBody;
use persevere::StopReason;
use persevere_reqwest::{Error, SendWith};
use reqwest::Body;

use crate::{server::*, support::*};

pub fn one_shot(chunks: Vec<reqwest::Result<Bytes>>) -> Body {
    let frames = chunks.into_iter().map(|chunk| chunk.map(Frame::data));
    Body::wrap(StreamBody::new(stream::iter(frames)))
}

fn upload(text: &str) -> Body {
    one_shot(text.as_bytes().chunks(50_000).map(Bytes::copy_from_slice).map(Ok).collect())
}

#[test]
fn a_one_shot_body_is_sent_once_and_whole_and_its_answer_comes_back() {
    on_a_held_clock(async {
        let text = text_of(1 << 20);
        for status in [200, 503] {
            let server = Server::start([reply(status, "answer")]);
            let call = http().put(server.url()).body(upload(&text)).send_with(policy());
            let response = call.await.or_else(Error::into_response).unwrap();

            assert_eq!((response.status().as_u16(), server.count()), (status, 1));
            assert_eq!(response.text().await.unwrap(), "answer");
            assert!(server.requests()[0].body == text.as_bytes());
        }
    });
}

#[test]
fn a_one_shot_body_that_has_gone_out_is_not_retried_whatever_follows() {
    on_a_held_clock(async {
        let target = Server::refusing();
        let see_other = reply_with(303, &format!("location: {}\r\n", target.url()), "");
        for step in [LOST, Step::Late(secs(2)), see_other] {
            let server = Server::start([step]);
            let request = http().put(server.url()).body(upload("data"));
            let error = request.send_with(policy().attempt_timeout(secs(2))).await.unwrap_err();

            assert_eq!(
                (error.attempts(), error.stop_reason()),
                (1, Some(StopReason::NotRetryable))
            );
            assert!(error.outcome_unknown());
        }
    });
}

#[test]
fn a_one_shot_body_survives_a_refused_connection() {
    on_a_held_clock(async {
        let (mut server, (policy, waiting)) = (Server::refusing(), stepped_policy());
        let text = text_of(200_000);
        let request = http_without_redirects().post(server.url()).body(upload(&text));
        let call = tokio::spawn(request.send_with(policy));

        waiting.begun().await;
        server.listen([reply(200, "")]);
        jump(secs(1));
        call.await.unwrap().unwrap();
        assert!(server.count() == 1 && server.requests()[0].body == text.as_bytes());
    });
}

#[test]
fn a_body_whose_own_source_fails_to_connect_is_not_taken_for_never_sent() {
    on_a_held_clock(async {
        let (source, server) = (Server::refusing(), Server::start([reply(200, "")]));
        let failure = http().get(source.url()).send().await.unwrap_err();
        let body = one_shot(vec![Ok("start".into()), Err(failure)]);
        let request = http_without_redirects().post(server.url()).body(body);

        let error = request.send_with(policy()).await.unwrap_err();
        assert_eq!((error.attempts(), error.outcome_unknown()), (1, true));
    });
}
