//! A 409 that meets the call's own earlier attempt under its `Idempotency-Key`.

use persevere::breaker::State;
use persevere_reqwest::{HttpPolicy, PossibleRepeat, SendWith};
use reqwest::RequestBuilder;

use crate::{breakers::hosts, server::*, support::*};

fn payment(server: &Server) -> RequestBuilder {
    http_without_redirects().post(server.url()).header("Idempotency-Key", "\"k1\"")
}

#[test]
fn a_conflict_after_an_attempt_that_may_still_run_is_retried() {
    on_a_held_clock(async {
        for first in [Step::Late(secs(2)), LOST, reply(504, "")] {
            let server = Server::start([first, reply(409, ""), reply(201, "")]);
            let response =
                payment(&server).send_with(policy().attempt_timeout(secs(2))).await.unwrap();
            assert_eq!((response.status().as_u16(), server.count()), (201, 3));
            assert!(response.extensions().get::<PossibleRepeat>().is_some());
        }
    });
}

#[test]
fn a_conflict_that_lasts_leaves_the_outcome_unknown_and_is_not_counted() {
    on_a_held_clock(async {
        let (server, hosts) = (Server::start([LOST, reply(409, "")]), hosts(2));
        let policy = HttpPolicy::new(policy()).circuit_breakers(&hosts);
        let error = payment(&server).send_with(policy).await.unwrap_err();
        assert_eq!((error.status().unwrap().as_u16(), error.outcome_unknown()), (409, true));
        assert_eq!((server.count(), hosts.list()[0].1.state()), (3, State::Closed));
    });
}

#[test]
fn any_other_conflict_is_the_callers_answer() {
    on_a_held_clock(async {
        for (first, has_key, requests) in
            [(reply(409, ""), true, 1), (reply(429, ""), true, 2), (LOST, false, 2)]
        {
            let server = Server::start([first, reply(409, ""), reply(201, "")]);
            let request = if has_key { payment(&server) } else { http().put(server.url()) };
            let response = request.send_with(policy()).await.unwrap();
            assert_eq!((response.status().as_u16(), server.count()), (409, requests));
        }
    });
}
