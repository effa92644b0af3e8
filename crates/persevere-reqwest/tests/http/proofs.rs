//! What does and does not prove that a write was not carried out.

use persevere::{ErrorKind, breaker::State};
use persevere_reqwest::{Decision, HttpPolicy, PossibleRepeat, SendWith};
use reqwest::{Client, dns, redirect::Policy as Redirects};

use crate::{breakers::hosts, redirects::redirect, server::*, support::*};

#[test]
fn of_the_failed_statuses_only_429_proves_that_a_post_did_not_run() {
    on_a_held_clock(async {
        for client in [http(), http_without_redirects()] {
            for status in [408, 429, 500, 501, 502, 503, 504] {
                for body in ["", "order"] {
                    let server = Server::start([reply(status, "nothing was done")]);
                    let call = client.post(server.url()).body(body).send_with(policy());
                    let error = call.await.unwrap_err();
                    let expected = if status == 429 { (3, false) } else { (1, true) };
                    assert_eq!((server.count(), error.outcome_unknown()), expected, "{error}");
                }
            }
        }
    });
}

#[test]
fn a_response_after_a_redirect_to_the_same_url_proves_nothing() {
    on_a_held_clock(async {
        for policy in
            [HttpPolicy::new(policy()), HttpPolicy::new(policy()).classify(|_| Decision::Refused)]
        {
            for moved in [301, 302, 303, 307] {
                let server = Server::start([redirect(moved, "/"), reply(429, "")]);
                let call = http().post(server.url()).body("order").send_with(&policy);
                let error = call.await.unwrap_err();
                assert_eq!((server.count(), error.outcome_unknown()), (2, true), "{moved}");
            }
        }
    });
}

#[test]
fn a_write_that_reached_no_connection_is_retried_by_a_client_that_follows_redirects() {
    on_a_held_clock(async {
        let server = Server::refusing();
        for (method, body) in [("POST", ""), ("POST", "order"), ("PATCH", "x"), ("DELETE", "")] {
            let request = http().request(method.parse().unwrap(), server.url()).body(body);
            let error = request.send_with(policy()).await.unwrap_err();
            assert_eq!((error.attempts(), error.outcome_unknown()), (3, false), "{method}");
        }
    });
}

#[test]
fn a_deadline_that_ends_a_post_while_it_connects_proves_that_nothing_was_sent() {
    on_a_held_clock(async {
        struct HungResolver;
        impl dns::Resolve for HungResolver {
            fn resolve(&self, _: dns::Name) -> dns::Resolving {
                jump(secs(2));
                Box::pin(std::future::pending())
            }
        }
        let client = Client::builder().no_proxy().dns_resolver(HungResolver).build().unwrap();
        for (policy, kind, attempts) in [
            (policy().attempt_timeout(secs(2)), ErrorKind::AttemptTimeout, 3),
            (policy().total(secs(2)), ErrorKind::TotalTimeout, 1),
        ] {
            let request = client.post("http://never-resolved.invalid/").body("order");
            let error = request.send_with(policy).await.unwrap_err();
            assert_eq!((error.kind(), error.attempts()), (kind, attempts));
            assert!(!error.outcome_unknown());
        }
    });
}

#[test]
fn a_broken_promise_of_no_redirects_does_not_repeat_a_post() {
    on_a_held_clock(async {
        let target = Server::refusing();
        let server = Server::start([redirect(303, &target.url())]);
        let policy = HttpPolicy::new(policy()).assume_no_redirects();
        let error = http().post(server.url()).body("order").send_with(policy).await.unwrap_err();
        assert_eq!((server.count(), error.outcome_unknown()), (1, true));
    });
}

#[test]
fn a_classifier_retries_a_post_after_a_5xx_but_not_after_a_timeout() {
    on_a_held_clock(async {
        let policy = HttpPolicy::new(policy().attempt_timeout(secs(2)))
            .classify(|answer| answer.default_decision().even_if_carried_out());
        let post = |server: &Server| http().post(server.url()).body("mail").send_with(&policy);

        for (script, requests) in [
            (vec![reply(503, "")], 3),
            (vec![reply(503, ""), reply(429, "")], 3),
            (vec![reply(503, ""), Step::Late(secs(2))], 2),
            (vec![LOST], 1),
            (vec![reply(501, "")], 1),
        ] {
            let server = Server::start(script);
            let error = post(&server).await.unwrap_err();
            assert_eq!((server.count(), error.outcome_unknown()), (requests, true), "{error}");
        }
        let response = post(&Server::start([reply(500, ""), reply(201, "")])).await.unwrap();
        assert!(response.extensions().get::<PossibleRepeat>().is_some());
    });
}

#[test]
fn each_part_of_a_decision_acts_alone() {
    on_a_held_clock(async {
        let retries = [Decision::Fail, Decision::Retry, Decision::Retry.even_if_carried_out()];
        for (retry, mut decision) in retries.into_iter().enumerate() {
            decision = decision.after(secs(2));
            for (ran, counts) in [(true, true), (true, false), (false, true), (false, false)] {
                let decision = if ran { decision } else { decision.not_carried_out() };
                let requests = if retry == 2 || (retry == 1 && !ran) { 3 } else { 1 };
                let (server, hosts) = (Server::start([reply(400, "")]), hosts(requests));
                let policy = HttpPolicy::new(policy())
                    .circuit_breakers(&hosts)
                    .classify(move |_| decision.counted(counts));

                let error = http().post(server.url()).send_with(policy).await.unwrap_err();
                assert_eq!(server.gaps(), vec![secs(2); requests as usize - 1], "{decision:?}");
                assert_eq!(error.outcome_unknown(), ran, "{decision:?}");
                assert_eq!(hosts.list()[0].1.state() == State::Open, counts, "{decision:?}");
            }
        }
    });
}

#[test]
fn a_write_follows_redirects_as_it_does_in_plain_reqwest() {
    on_a_held_clock(async {
        let builder = || Client::builder().no_proxy();
        let clients = [
            builder(),
            builder().referer(false),
            builder().redirect(Redirects::none()),
            builder().redirect(Redirects::limited(1)),
            builder().redirect(Redirects::limited(2)),
            builder().redirect(Redirects::custom(|attempt| attempt.follow())),
            builder().redirect(Redirects::custom(|attempt| attempt.stop())),
        ];
        for client in clients.map(|builder| builder.build().unwrap()) {
            for moved in [301, 302, 303, 307, 308] {
                for (method, body) in [("POST", "order"), ("PATCH", "change"), ("POST", "")] {
                    let target = Server::start([reply(201, "")]);
                    let steps = [redirect(moved, "next?a=b"), redirect(moved, &target.url())];
                    let server = Server::start([steps.clone(), steps].concat());
                    let request = || {
                        let request = client.request(method.parse().unwrap(), server.url());
                        let request = request.header("content-length", body.len());
                        request.bearer_auth("token").header("x-own", "1").body(body)
                    };
                    let summary = |it: reqwest::Response| (it.status(), it.url().clone());
                    let seen = |server: &Server| -> Vec<_> {
                        let sorted = |head: &str| {
                            head.lines()
                                .map(str::to_owned)
                                .collect::<std::collections::BTreeSet<_>>()
                        };
                        server
                            .requests()
                            .iter()
                            .map(|it| (sorted(&it.head), it.body.clone()))
                            .collect()
                    };

                    let plain = request().send().await.ok().map(summary);
                    let once = [seen(&server), seen(&target)];
                    if once[0].len() == 1 {
                        // Passes over the step that the client did not come to.
                        http_without_redirects().get(server.url()).send().await.unwrap();
                    }
                    // Only a custom policy needs the promise, and it changes nothing for the others.
                    let policy = HttpPolicy::new(policy()).assume_no_client_retries();
                    let ours = request().send_with(policy).await.ok().map(summary);
                    assert_eq!(ours, plain, "{client:?} {moved} {method}");
                    assert_eq!(seen(&server)[2..], once[0], "{client:?} {moved} {method}");
                    assert_eq!(seen(&target)[once[1].len()..], once[1], "{client:?} {moved}");
                }
            }
        }
    });
}

#[test]
fn a_clients_default_credentials_do_not_follow_a_write_to_another_origin() {
    on_a_held_clock(async {
        let headers = [http::header::AUTHORIZATION, http::header::COOKIE]
            .map(|name| (name, "SECRET".parse().unwrap()));
        let client = Client::builder().no_proxy().default_headers(headers.into_iter().collect());
        let target = Server::start([redirect(307, "/again"), reply(201, "")]);
        let server = Server::start([redirect(307, "/next"), redirect(307, &target.url())]);

        let request = client.build().unwrap().post(server.url()).body("order");
        assert_eq!(request.send_with(policy()).await.unwrap().status(), 201);
        assert!(server.requests().iter().all(|it| it.head.matches("SECRET").count() == 2));
        assert!(target.requests().iter().all(|it| !it.head.contains("SECRET")));
    });
}
