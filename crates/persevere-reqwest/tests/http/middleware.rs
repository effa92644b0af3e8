//! The policy in a stack of reqwest-middleware.

use std::io;

use http::Extensions;
use persevere::breaker::State;
use persevere_reqwest::{
    Decision, Error, HttpPolicy,
    middleware::{Idempotent, LimitKey, ReadBody, StreamBody},
};
use reqwest::{Request, Response};
use reqwest_middleware::{ClientBuilder, ClientWithMiddleware, Middleware, Next, Result};

use crate::{
    body_deadlines::stalls_for, breakers::hosts, h2_server::*, http2_refusals::*,
    redirects::redirect, server::*, support::*,
};

fn client(policy: impl Into<HttpPolicy>) -> ClientWithMiddleware {
    ClientBuilder::new(http()).with(policy.into()).build()
}

fn failure(result: Result<Response>) -> Error {
    match result.unwrap_err() {
        reqwest_middleware::Error::Middleware(error) => error.downcast().unwrap(),
        other => panic!("not the policy's error: {other}"),
    }
}

/// Counts its runs in the extensions, and shows the count to the server.
pub struct Numbering;

#[async_trait::async_trait]
impl Middleware for Numbering {
    async fn handle(
        &self,
        mut request: Request,
        seen: &mut Extensions,
        next: Next<'_>,
    ) -> Result<Response> {
        let number = seen.get_or_insert(0_u32);
        *number += 1;
        request.headers_mut().append("x-run", (*number).into());
        next.run(request, seen).await
    }
}

#[test]
fn middleware_further_in_sees_each_attempt_and_shares_the_extensions() {
    on_a_held_clock(async {
        let first = reply_with(503, "retry-after: 3\r\n", "");
        let server = Server::start([first, Step::Late(secs(2)), reply(200, "")]);
        let policy = HttpPolicy::new(policy().attempt_timeout(secs(2)));
        let client = ClientBuilder::new(http()).with(policy).with(Numbering).build();
        let (request, mut seen) = (client.get(server.url()).build().unwrap(), Extensions::new());

        client.execute_with_extensions(request, &mut seen).await.unwrap();
        assert_eq!((seen.get(), server.gaps()), (Some(&3_u32), vec![secs(3), secs(3)]));
        assert!(server.requests()[2].head.contains("x-run: 3\r\n"));
    });
}

#[test]
fn a_failed_call_downcasts_to_the_error_with_its_response_and_outcome() {
    on_a_held_clock(async {
        let server = Server::start([reply(503, "busy")]);
        let error = failure(client(policy()).post(server.url()).send().await);
        assert_eq!((server.count(), error.outcome_unknown()), (1, true));
        assert_eq!(error.into_response().unwrap().text().await.unwrap(), "busy");
    });
}

#[test]
fn a_request_overrides_the_policy_through_its_extensions() {
    on_a_held_clock(async {
        let server = Server::start([cut(200, "")]);
        let client = client(HttpPolicy::new(policy()).classify(|_| Decision::Retry));
        let (get, post) = (|| client.get(server.url()), || client.post(server.url()));
        let plain = || get().with_extension(HttpPolicy::new(policy().retries(1)));
        for (request, attempts) in [
            (get().with_extension(policy().no_retry()), 1),
            (get(), 3),
            (post().with_extension(Idempotent(true)), 3),
            (get().with_extension(Idempotent(false)), 1),
            (plain().with_extension(ReadBody(100)), 2),
        ] {
            assert_eq!(failure(request.send().await).attempts(), attempts);
        }
        assert_eq!(plain().send().await.unwrap().status(), 200);
    });
}

#[test]
fn a_post_is_sent_again_after_an_http2_refusal_that_is_proved_unless_a_303_came_first() {
    on_a_held_clock(async {
        for refusal in REFUSALS {
            for body in ["", "order"] {
                let client = ClientBuilder::new(http2().build().unwrap());
                let client = client.with(HttpPolicy::new(policy())).with(Numbering).build();
                let server = H2Server::start([refusal.clone(), status("201")]).await;
                let response = client.post(&server.url).body(body).send().await.unwrap();
                assert_eq!((response.status().as_u16(), server.count()), (201, 2));

                let server = H2Server::start([see_other(), refusal.clone(), status("200")]).await;
                let error = failure(client.post(&server.url).body(body).send().await);
                assert_eq!((server.count(), error.outcome_unknown()), (2, true));
            }
        }
    });
}

/// Treats the body as hyper does when a GOAWAY comes just after it has queued the headers: a task
/// of its own looks at it, and drops it unread.
struct Racing;

#[async_trait::async_trait]
impl Middleware for Racing {
    async fn handle(
        &self,
        mut request: Request,
        seen: &mut Extensions,
        next: Next<'_>,
    ) -> Result<Response> {
        let body = request.body_mut().take().unwrap();
        tokio::spawn(async move { http_body::Body::is_end_stream(&body) }).await.unwrap();
        next.run(request, seen).await
    }
}

#[test]
fn a_goaway_proves_nothing_while_the_body_is_unread() {
    on_a_held_clock(async {
        let policy = HttpPolicy::new(policy()).assume_no_redirects();
        let client = ClientBuilder::new(http2().build().unwrap()).with(policy).with(Racing).build();
        let server = H2Server::start([Act::GoAway(h2::Reason::NO_ERROR), status("201")]).await;
        let error = failure(client.post(&server.url).send().await);
        assert_eq!((server.count(), error.outcome_unknown()), (1, true));
    });
}

/// Checks that the request is whole, and keeps a copy, as one that renews a token would.
struct Copying;

#[async_trait::async_trait]
impl Middleware for Copying {
    async fn handle(
        &self,
        request: Request,
        seen: &mut Extensions,
        next: Next<'_>,
    ) -> Result<Response> {
        let copy = request.try_clone().unwrap();
        let result = next.run(request, seen).await;
        assert_eq!(copy.body().unwrap().as_bytes(), Some(&b"order"[..]));
        assert_eq!((copy.timeout(), copy.url().query()), (Some(&secs(5)), Some("a=b")));
        result
    }
}

#[test]
fn a_copy_that_inner_middleware_keeps_does_not_hide_a_303() {
    on_a_held_clock(async {
        let client = ClientBuilder::new(http2().build().unwrap());
        let policy = HttpPolicy::new(policy()).assume_no_client_retries();
        let client = client.with(policy).with(Copying).build();
        for after in [Act::Reset(h2::Reason::REFUSED_STREAM), status("429")] {
            let back = Act::Reply(vec![(":status", "303"), ("location", "/?a=b")]);
            let server = H2Server::start([back, after, status("200")]).await;
            let request = client.post(format!("{}?a=b", server.url)).timeout(secs(5));
            let error = failure(request.body("order").send().await);
            assert_eq!((server.count(), error.outcome_unknown()), (2, true));
        }
    });
}

#[test]
fn reqwest_does_not_send_a_write_again_by_itself_behind_the_middleware() {
    on_a_held_clock(async {
        for refusal in REFUSALS {
            for (method, body) in [("POST", "order"), ("PATCH", "change"), ("POST", "")] {
                let moved = Act::Reply(vec![(":status", "307"), ("location", "/next")]);
                for script in [vec![refusal.clone()], vec![moved, refusal.clone()]] {
                    let (requests, server) = (script.len(), H2Server::start(script).await);
                    let policy = HttpPolicy::new(policy().no_retry());
                    let client = ClientBuilder::new(eager_client()).with(policy).with(Numbering);
                    let request = client.build().request(method.parse().unwrap(), &server.url);
                    request.body(body).send().await.unwrap_err();
                    assert_eq!(server.count(), requests);
                }
            }
        }
    });
}

#[test]
fn a_write_follows_a_307_within_its_origin_and_fails_at_one_that_leaves_it() {
    on_a_held_clock(async {
        let target = Server::start([reply(201, "")]);
        let script = [redirect(307, "/next"), redirect(308, &target.url())];
        let post = |policy: HttpPolicy, server: &Server| {
            client(policy).post(server.url()).bearer_auth("token").body("order").send()
        };
        let policy = HttpPolicy::new(policy());

        let server = Server::start(script.clone());
        let error = failure(post(policy.clone(), &server).await);
        assert!(error.to_string().contains("assume_no_client_retries"), "{error}");
        assert_eq!((error.status().unwrap().as_u16(), error.attempts()), (308, 1));
        let [_, second] = &server.requests()[..] else { panic!("{}", server.count()) };
        assert!(second.head.starts_with("POST /next ") && second.head.contains("Bearer token"));
        assert!(second.head.contains("content-length: 5\r\n") && second.body == b"order");

        let server = Server::start(script.clone());
        let response = post(policy.clone().assume_no_redirects(), &server).await.unwrap();
        assert_eq!((response.status().as_u16(), server.count(), target.count()), (307, 1, 0));

        let response = post(policy.assume_no_client_retries(), &Server::start(script)).await;
        assert_eq!(response.unwrap().status(), 201);
        assert_eq!(target.requests()[0].body, b"order");
    });
}

#[test]
fn a_307_to_the_get_that_follows_a_303_does_not_bring_the_post_back() {
    on_a_held_clock(async {
        let only_303 = reqwest::redirect::Policy::custom(|it| match it.status().as_u16() {
            303 => it.follow(),
            _ => it.stop(),
        });
        let http = reqwest::Client::builder().no_proxy().redirect(only_303).build().unwrap();
        let client = ClientBuilder::new(http).with(HttpPolicy::new(policy())).build();
        for receipt in ["/", "/receipt"] {
            let server =
                Server::start([redirect(303, receipt), redirect(307, "/"), reply(201, "")]);
            let response = client.post(server.url()).body("order").send().await.unwrap();
            assert_eq!((response.status().as_u16(), server.count()), (307, 2));
        }
    });
}

#[test]
fn a_body_that_may_be_repeated_or_that_reqwest_will_not_repeat_stays_in_bytes() {
    on_a_held_clock(async {
        let (server, policy) = (Server::start([reply(201, "")]), HttpPolicy::new(policy()));
        for (policy, idempotent) in
            [(policy.clone(), true), (policy.assume_no_client_retries(), false)]
        {
            let client = ClientBuilder::new(http()).with(policy).with(Copying).build();
            let request = client.post(server.url() + "?a=b").timeout(secs(5)).body("order");
            request.with_extension(Idempotent(idempotent)).send().await.unwrap();
        }
        assert_eq!(server.count(), 2);
    });
}

#[test]
fn a_goaway_proves_nothing_of_a_body_in_bytes() {
    on_a_held_clock(async {
        let policy = HttpPolicy::new(policy()).assume_no_client_retries();
        let client = ClientBuilder::new(http2().build().unwrap()).with(policy).build();
        let server = H2Server::start([Act::GoAway(h2::Reason::NO_ERROR), status("201")]).await;
        let error = failure(client.post(&server.url).body("order").send().await);
        assert_eq!((server.count(), error.outcome_unknown()), (1, true));
    });
}

#[test]
fn a_post_that_gets_429_is_retried_unless_a_303_came_first() {
    on_a_held_clock(async {
        for body in ["", "order"] {
            for (first, requests) in [(reply(429, ""), 3), (redirect(303, "/"), 2)] {
                let server = Server::start([first, reply(429, "")]);
                let error = failure(client(policy()).post(server.url()).body(body).send().await);
                assert_eq!((server.count(), error.outcome_unknown()), (requests, requests == 2));
            }
        }
    });
}

#[test]
fn the_total_or_a_limit_on_silence_ends_the_body() {
    on_a_held_clock(async {
        let server =
            Server::start([stalled(200, "start"), stalled(200, "start"), stalled(501, "no")]);
        let get = || client(policy()).get(server.url());
        stalls_for(get().send().await.unwrap(), "start", secs(10)).await;
        let streamed = get().stream_body(secs(30)).send().await;
        stalls_for(streamed.unwrap(), "start", secs(30)).await;
        stalls_for(failure(get().send().await).into_response().unwrap(), "no", secs(10)).await;
    });
}

#[test]
fn a_post_to_a_refused_port_is_retried_only_if_redirects_are_vouched_against() {
    on_a_held_clock(async {
        let (server, policy) = (Server::refusing(), HttpPolicy::new(policy()));
        for (policy, attempts) in [(policy.clone(), 1), (policy.assume_no_redirects(), 3)] {
            let error = failure(client(policy).post(server.url()).send().await);
            assert_eq!((error.attempts(), error.outcome_unknown()), (attempts, attempts == 1));
        }
    });
}

/// Turns each response into an error: a 200 into its own, and the rest into reqwest's.
struct Strict;

#[async_trait::async_trait]
impl Middleware for Strict {
    async fn handle(
        &self,
        request: Request,
        seen: &mut Extensions,
        next: Next<'_>,
    ) -> Result<Response> {
        next.run(request, seen).await?.error_for_status()?;
        Err(reqwest_middleware::Error::middleware(io::Error::other("bad signature")))
    }
}

#[test]
fn an_error_of_middleware_further_in_is_retried_only_for_a_transient_status() {
    on_a_held_clock(async {
        for (status, cause, attempts, state) in [
            (200, "a middleware failed: bad signature", 1, State::Closed),
            (404, "404", 1, State::Closed),
            (503, "503", 3, State::Open),
        ] {
            let (server, hosts) = (Server::start([reply(status, "")]), hosts(attempts));
            let policy = HttpPolicy::new(policy()).circuit_breakers(&hosts);
            let client = ClientBuilder::new(http()).with(policy).with(Strict).build();
            let error = failure(client.put(server.url()).send().await);
            assert!(error.to_string().contains(cause) && error.outcome_unknown(), "{error}");
            assert_eq!((error.attempts(), hosts.list()[0].1.state()), (attempts, state));
        }
    });
}

#[test]
fn a_requests_extensions_give_its_limit_key_and_its_cost() {
    on_a_held_clock(async {
        let server = Server::start([reply(200, "")]);
        let tokens = persevere::RateLimiters::new(persevere::RateLimiter::builder(100, secs(100)));
        let request = client(policy().rate_limits(&tokens)).get(server.url());
        let request = request.with_extension(LimitKey("north".into()));
        request.with_extension(persevere::Cost::from(25)).send().await.unwrap();
        assert_eq!(tokens.get("north").next_wait(), secs(25));
    });
}
