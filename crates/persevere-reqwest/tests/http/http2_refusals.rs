//! What HTTP/2 refuses unprocessed, and what only looks like it.

use h2::Reason;
use persevere::breaker::State;
use persevere_reqwest::{HttpPolicy, PossibleRepeat, SendWith};
use reqwest::{Client, Method, redirect};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpListener,
};

use crate::{breakers::hosts, h2_server::*, one_shot::one_shot, support::*};

pub const REFUSALS: [Act; 3] = [
    Act::GoAway(Reason::NO_ERROR),
    Act::GoAway(Reason::ENHANCE_YOUR_CALM),
    Act::Reset(Reason::REFUSED_STREAM),
];

pub fn see_other() -> Act {
    Act::Reply(vec![(":status", "303"), ("location", "/receipt")])
}

#[test]
fn a_post_that_was_not_processed_is_sent_again() {
    on_a_held_clock(async {
        for refusal in REFUSALS {
            for body in [None, Some("order")] {
                let server = H2Server::start([refusal.clone(), status("201")]).await;
                let request = http2().build().unwrap().post(&server.url);
                let request = body.into_iter().fold(request, |request, body| request.body(body));
                let response = request.send_with(policy()).await.unwrap();
                assert_eq!((response.status().as_u16(), server.count()), (201, 2));
                assert_eq!(response.extensions().get::<PossibleRepeat>(), None);
            }
        }
    });
}

#[test]
fn a_lasting_refusal_has_a_known_outcome_and_counts_unless_it_is_graceful() {
    on_a_held_clock(async {
        for (refusal, state) in REFUSALS.into_iter().zip([State::Closed, State::Open, State::Open])
        {
            let (server, hosts) = (H2Server::start([refusal]).await, hosts(3));
            let policy = HttpPolicy::new(policy()).circuit_breakers(&hosts);
            let call = http2().build().unwrap().post(&server.url).send_with(policy);
            let error = call.await.unwrap_err();
            assert_eq!((server.count(), error.outcome_unknown()), (3, false));
            assert_eq!(hosts.list()[0].1.state(), state);
        }
    });
}

#[test]
fn a_post_that_may_have_been_processed_is_not_sent_again() {
    on_a_held_clock(async {
        let resets = [Reason::INTERNAL_ERROR, Reason::CANCEL, Reason::NO_ERROR].map(Act::Reset);
        for act in resets.into_iter().chain([Act::GoAwayAndDie]) {
            let server = H2Server::start([act, status("201")]).await;
            let client = http2().redirect(redirect::Policy::none()).build().unwrap();
            let error =
                client.post(&server.url).body("order").send_with(policy()).await.unwrap_err();
            assert_eq!((server.count(), error.outcome_unknown()), (1, true), "{error}");
        }
    });
}

#[test]
fn a_refusal_by_the_target_of_a_303_does_not_repeat_the_post() {
    on_a_held_clock(async {
        for refusal in REFUSALS {
            for body in ["", "order"] {
                let server = H2Server::start([see_other(), refusal.clone(), status("200")]).await;
                let request = http2().build().unwrap().post(&server.url).body(body);
                let error = request.send_with(policy()).await.unwrap_err();
                assert_eq!((server.count(), error.outcome_unknown()), (2, true), "{error}");
            }
        }
    });
}

#[test]
fn a_refused_one_shot_body_that_was_read_is_not_sent_again_empty() {
    on_a_held_clock(async {
        let server = H2Server::start([Act::Reset(Reason::REFUSED_STREAM), status("201")]).await;
        let client = http2().redirect(redirect::Policy::none()).build().unwrap();
        let request = client.post(&server.url).body(one_shot(vec![Ok("order".into())]));
        let error = request.send_with(policy()).await.unwrap_err();
        assert_eq!((server.count(), error.outcome_unknown()), (1, false));
    });
}

#[test]
fn read_body_ignores_the_declared_length_of_a_response_that_has_no_body() {
    on_a_held_clock(async {
        for (method, status) in [(Method::HEAD, "200"), (Method::GET, "304"), (Method::GET, "204")]
        {
            let reply = Act::Reply(vec![(":status", status), ("content-length", "10485760")]);
            let server = H2Server::start([reply]).await;
            let request = http2().build().unwrap().request(method, &server.url);
            let response = request.send_with(policy()).read_body(1 << 20).await.unwrap();
            assert_eq!(response.headers()["content-length"], "10485760");
            assert_eq!(response.text().await.unwrap(), "");
        }
    });
}

/// As `Client::new()`, it sends a request again by itself after some refusals.
pub fn eager_client() -> Client {
    Client::builder().no_proxy().http2_prior_knowledge().build().unwrap()
}

#[test]
fn reqwest_does_not_send_a_write_again_by_itself() {
    on_a_held_clock(async {
        for refusal in REFUSALS {
            for body in ["", "order"] {
                let moved = Act::Reply(vec![(":status", "307"), ("location", "/next")]);
                for script in [vec![refusal.clone()], vec![moved, refusal.clone()]] {
                    let (requests, server) = (script.len(), H2Server::start(script).await);
                    let call = eager_client().post(&server.url).body(body).send_with(policy());
                    call.no_retry().await.unwrap_err();
                    assert_eq!(server.count(), requests);
                }
            }
        }
    });
}

#[test]
fn a_client_with_a_custom_redirect_policy_does_not_send_a_write_again_by_itself() {
    on_a_held_clock(async {
        let client = Client::builder().no_proxy().http2_prior_knowledge();
        let client = client.redirect(redirect::Policy::custom(|it| it.follow())).build().unwrap();
        let moved = Act::Reply(vec![(":status", "307"), ("location", "/next")]);
        for act in REFUSALS.into_iter().chain([moved]) {
            let server = H2Server::start([act, status("201")]).await;
            let call = client.post(&server.url).body("order").send_with(policy());
            call.no_retry().await.unwrap_err();
            assert_eq!(server.count(), 1);
        }
    });
}

#[test]
fn a_post_that_waits_for_a_stream_of_a_draining_server_arrives_once_with_an_unknown_outcome() {
    on_a_held_clock(async {
        for (policy, body) in [(policy(), "order"), (policy(), ""), (policy().no_retry(), "order")]
        {
            let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
            let url = format!("http://{}/", listener.local_addr().unwrap());
            let client = eager_client();
            let get = || tokio::spawn(client.get(&url).send());
            let ok = |id| frame(HEADERS, 5, id, &[0x88]);

            // After a first answer, the client knows that it may open one stream.
            let first = get();
            let (mut stream, _) = listener.accept().await.unwrap();
            stream.read_exact(&mut [0; 24]).await.unwrap();
            let settings = [frame(SETTINGS, 0, 0, &[0, 3, 0, 0, 0, 1]), frame(SETTINGS, 1, 0, &[])];
            stream.write_all(&settings.concat()).await.unwrap();
            let id = next_request(&mut stream).await.unwrap();
            stream.write_all(&ok(id)).await.unwrap();
            first.await.unwrap().unwrap();

            let slow = get();
            let id = next_request(&mut stream).await.unwrap();
            let post = tokio::spawn(client.post(&url).body(body).send_with(policy));
            for _ in 0..10 {
                tokio::task::yield_now().await;
            }
            let go_away = frame(GOAWAY, 0, 0, &[0x7f, 0xff, 0xff, 0xff, 0, 0, 0, 0]);
            stream.write_all(&[go_away, ok(id)].concat()).await.unwrap();

            let error = tokio::select! {
                result = post => result.unwrap().unwrap_err(),
                _ = listener.accept() => panic!("the POST was sent again"),
            };
            assert_eq!((error.attempts(), error.outcome_unknown()), (1, true), "{error}");
            assert_eq!(next_request(&mut stream).await.unwrap(), id + 2, "its headers arrive");
            slow.await.unwrap().unwrap();
        }
    });
}
