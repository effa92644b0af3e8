//! What may be sent twice, and what the caller learns when it is not.

use persevere::{ErrorKind, StopReason};
use persevere_reqwest::{Decision, HttpPolicy, PossibleRepeat, SendWith};
use reqwest::{Client, Method, dns, redirect};

use crate::{server::*, support::*};

fn see_other(target: &str) -> Step {
    reply_with(303, &format!("location: {target}\r\n"), "")
}

#[test]
fn only_idempotent_methods_are_sent_again() {
    on_a_held_clock(async {
        let safe = ["GET", "HEAD", "OPTIONS", "TRACE"].map(|method| (method, 3, false));
        let writes = [("PUT", 3), ("DELETE", 3), ("POST", 1), ("PATCH", 1), ("PURGE", 1)];
        for (method, requests, unknown) in safe.into_iter().chain(writes.map(|(m, n)| (m, n, true)))
        {
            for step in [reply(503, ""), LOST] {
                let server = Server::start([step]);
                let request =
                    http_without_redirects().request(method.parse().unwrap(), server.url());
                let error = request.send_with(policy()).await.unwrap_err();

                assert_eq!(
                    (server.count(), error.outcome_unknown()),
                    (requests, unknown),
                    "{method}"
                );
                assert_eq!(error.to_string().contains("the outcome is unknown"), unknown);
            }
        }
    });
}

#[test]
fn a_post_answered_after_the_attempts_timeout_is_sent_once_unless_the_caller_opted_in() {
    on_a_held_clock(async {
        for (key, opt_in, requests) in [
            (None, None, 1),
            (Some(" "), None, 1),
            (Some("k1"), Some(false), 1),
            (Some("k1"), None, 2),
            (None, Some(true), 2),
        ] {
            let server = Server::start([Step::Late(secs(2)), reply(200, "")]);
            let request = key.iter().fold(http().post(server.url()), |request, key| {
                request.header("Idempotency-Key", *key)
            });
            let call = request.send_with(policy().attempt_timeout(secs(2)));
            let result = opt_in.into_iter().fold(call, |call, yes| call.idempotent(yes)).await;

            assert_eq!((server.count(), result.is_ok()), (requests, requests == 2));
            if let Err(error) = result {
                assert_eq!(
                    (error.kind(), error.outcome_unknown()),
                    (ErrorKind::AttemptTimeout, true)
                );
            }
        }
    });
}

#[test]
fn a_post_cut_by_the_total_or_a_cancellation_has_an_unknown_outcome() {
    on_a_held_clock(async {
        let server = Server::start([Step::Late(secs(10)), SILENT]);
        let call = || http_without_redirects().post(server.url()).send_with(policy());

        let error = call().await.unwrap_err();
        assert_eq!((error.kind(), error.outcome_unknown()), (ErrorKind::TotalTimeout, true));
        let error = call().cancel_on(server.until_requests(2)).await.unwrap_err();
        assert_eq!((error.kind(), error.outcome_unknown()), (ErrorKind::Cancelled, true));
    });
}

#[test]
fn a_post_answered_303_whose_target_refuses_is_not_sent_again() {
    on_a_held_clock(async {
        let custom =
            Client::builder().no_proxy().redirect(redirect::Policy::custom(|a| a.follow()));
        // A header's value cannot pass for the client's setting.
        let header = (http::header::FROM, r#"redirect_policy: "Policy(None)""#.parse().unwrap());
        let mimic = Client::builder().no_proxy().default_headers([header].into_iter().collect());
        for client in [http(), custom.build().unwrap(), mimic.build().unwrap()] {
            let target = Server::refusing();
            let server = Server::start([see_other(&target.url())]);
            let error =
                client.post(server.url()).body("order").send_with(policy()).await.unwrap_err();

            assert!(error.reqwest_error().unwrap().is_connect());
            assert_eq!((server.count(), error.outcome_unknown()), (1, true));
            assert_eq!(error.stop_reason(), Some(StopReason::NotRetryable));
        }
    });
}

#[test]
fn whatever_else_goes_wrong_after_a_303_leaves_the_outcome_unknown() {
    on_a_held_clock(async {
        for script in [[see_other("/"), reply(429, "")], [see_other("ftp://127.0.0.1/"), LOST]] {
            let server = Server::start(script);
            let error = http().post(server.url()).send_with(policy()).await.unwrap_err();
            assert_eq!((error.attempts(), error.outcome_unknown()), (1, true), "{error}");
        }
    });
}

#[test]
fn a_post_to_a_refused_port_is_retried_if_redirects_are_off_or_vouched_against() {
    on_a_held_clock(async {
        for (client, vouch) in [(http_without_redirects(), false), (http(), true)] {
            let (mut server, (policy, waiting)) = (Server::refusing(), stepped_policy());
            let policy = HttpPolicy::new(policy);
            let policy = if vouch { policy.assume_no_redirects() } else { policy };
            let call = tokio::spawn(client.post(server.url()).send_with(policy));

            waiting.begun().await;
            server.listen([reply(201, "")]);
            jump(secs(1));
            let response = call.await.unwrap().unwrap();
            assert_eq!((response.status().as_u16(), server.count()), (201, 1));
            assert_eq!(response.extensions().get::<PossibleRepeat>(), None);
        }
    });
}

#[test]
fn a_post_that_never_left_or_was_turned_away_has_a_known_outcome() {
    on_a_held_clock(async {
        for server in [Server::refusing(), Server::start([reply(429, "")])] {
            let call = http_without_redirects().post(server.url()).send_with(policy());
            let error = call.await.unwrap_err();
            assert_eq!((error.attempts(), error.outcome_unknown()), (3, false));
        }
    });
}

#[test]
fn the_clients_connect_timeout_proves_that_nothing_was_sent() {
    on_a_held_clock(async {
        struct HungResolver;
        impl dns::Resolve for HungResolver {
            fn resolve(&self, _: dns::Name) -> dns::Resolving {
                jump(secs(1));
                Box::pin(std::future::pending())
            }
        }

        let client =
            Client::builder().no_proxy().dns_resolver(HungResolver).connect_timeout(secs(1));
        let request = client.build().unwrap().post("http://never-resolved.invalid/");
        let error =
            request.send_with(HttpPolicy::new(policy()).assume_no_redirects()).await.unwrap_err();
        assert_eq!(
            (error.attempts(), error.is_timeout(), error.outcome_unknown()),
            (3, true, false)
        );
    });
}

#[test]
fn a_classifier_can_vouch_that_the_server_did_nothing() {
    on_a_held_clock(async {
        let policy = HttpPolicy::new(policy()).classify(|_| Decision::Refused);
        let server = Server::start([reply(503, "")]);
        let error = http().post(server.url()).send_with(policy).await.unwrap_err();
        assert_eq!((server.count(), error.outcome_unknown()), (3, false));
    });
}

#[test]
fn the_outcome_stays_unknown_when_only_an_earlier_attempt_may_have_got_through() {
    on_a_held_clock(async {
        for first in [LOST, Step::Late(secs(2)), reply(504, "")] {
            let server = Server::start([first, reply(429, "")]);
            let request = http_without_redirects().put(server.url());
            let error = request.send_with(policy().attempt_timeout(secs(2))).await.unwrap_err();
            assert_eq!((error.status().unwrap().as_u16(), error.outcome_unknown()), (429, true));
        }
    });
}

#[test]
fn a_response_says_whether_an_earlier_attempt_may_have_caused_it() {
    on_a_held_clock(async {
        for (method, first, marked) in [
            (Method::DELETE, LOST, true),
            (Method::DELETE, reply(429, ""), false),
            (Method::DELETE, reply(404, ""), false),
            (Method::GET, LOST, false),
        ] {
            let server = Server::start([first, reply(404, "")]);
            let request = http_without_redirects().request(method, server.url());
            let response = request.send_with(policy()).await.unwrap();
            assert_eq!(response.extensions().get::<PossibleRepeat>().is_some(), marked);
        }
    });
}

#[test]
fn a_get_with_side_effects_can_opt_out() {
    on_a_held_clock(async {
        let server = Server::start([LOST]);
        let error =
            http().get(server.url()).send_with(policy()).idempotent(false).await.unwrap_err();
        assert_eq!((server.count(), error.outcome_unknown()), (1, true));
    });
}
