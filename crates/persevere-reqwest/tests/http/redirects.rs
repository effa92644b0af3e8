//! An answer from a redirect's target says nothing of the first request or the first host.

use persevere::breaker::State;
use persevere_reqwest::{Decision, HttpPolicy, SendWith};

use crate::{breakers::hosts, server::*, support::*};

pub fn redirect(status: u16, target: &str) -> Step {
    reply_with(status, &format!("location: {target}\r\n"), "")
}

#[test]
fn a_targets_refusal_neither_repeats_a_post_nor_settles_its_outcome() {
    on_a_held_clock(async {
        for decision in [
            Decision::Refused,
            Decision::Retry.even_if_carried_out(),
            Decision::Fail.not_carried_out(),
        ] {
            for (moved, status) in [(303, 503), (302, 429), (307, 503)] {
                let target = Server::start([reply(status, "")]);
                let server = Server::start([redirect(moved, &target.url())]);
                // The URL outweighs a wrong promise.
                let policy = HttpPolicy::new(policy()).assume_no_redirects();
                let call = http().post(server.url()).send_with(policy.classify(move |_| decision));
                let error = call.await.unwrap_err();
                assert_eq!((server.count(), error.outcome_unknown()), (1, true));
            }
        }
    });
}

#[test]
fn a_redirect_on_the_same_host_is_one_too_but_a_fragment_or_credentials_are_not() {
    on_a_held_clock(async {
        let policy = HttpPolicy::new(policy()).classify(|_| Decision::Refused);
        let server = Server::start([redirect(303, "/?done"), reply(503, "")]);
        let error = http().post(server.url()).send_with(&policy).await.unwrap_err();
        assert_eq!((error.attempts(), error.outcome_unknown()), (1, true));

        for rest in ["", "/a b/é?", "/?q=a|b#part"] {
            let url = format!("http://user:secret@{}{rest}", server.address);
            let error = http().post(url).send_with(&policy).await.unwrap_err();
            assert_eq!((error.attempts(), error.outcome_unknown()), (3, false), "{rest}");
        }
    });
}

#[test]
fn another_hosts_trouble_is_retried_and_leaves_the_first_hosts_breaker_closed() {
    on_a_held_clock(async {
        for trouble in [reply(503, ""), cut(200, "")] {
            let (target, hosts) = (Server::start([trouble]), hosts(1));
            let server = Server::start([redirect(302, &target.url())]);
            let policy = HttpPolicy::new(policy()).circuit_breakers(&hosts);
            let error =
                http().get(server.url()).send_with(policy).read_body(100).await.unwrap_err();
            assert_eq!((error.attempts(), hosts.list()[0].1.state()), (3, State::Closed));
        }
    });
}

#[test]
fn a_deadline_in_another_hosts_body_is_not_counted() {
    on_a_held_clock(async {
        let (target, hosts) = (Server::start([stalled(200, "")]), hosts(1));
        let server = Server::start([redirect(302, &target.url())]);
        let policy = HttpPolicy::new(policy()).circuit_breakers(&hosts).classify(|_| {
            jump(secs(10));
            Decision::Accept
        });
        let error = http().get(server.url()).send_with(policy).read_body(100).await.unwrap_err();
        assert_eq!((error.is_timeout(), hosts.list()[0].1.state()), (true, State::Closed));
    });
}

#[test]
fn a_host_that_fails_after_redirecting_to_itself_is_counted() {
    on_a_held_clock(async {
        let (server, hosts) = (Server::start([redirect(301, "/new"), reply(503, "")]), hosts(1));
        let policy = HttpPolicy::new(policy()).circuit_breakers(&hosts);
        assert!(http().get(server.url()).send_with(policy).await.unwrap_err().is_rejected());
    });
}
