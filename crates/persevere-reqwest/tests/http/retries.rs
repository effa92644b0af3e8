//! What is retried, and what the caller gets in the end.

use std::future::{pending, ready};

use persevere::{ErrorKind, RetryBudget, StopReason, schedule::fixed};
use persevere_reqwest::{Decision, Error, HttpPolicy, SendWith};

use crate::{server::*, support::*};

#[test]
fn transient_statuses_and_transport_errors_are_retried() {
    on_a_held_clock(async {
        let statuses = [408, 429, 500, 502, 503, 504, 599].map(|status| reply(status, "no"));
        let garbage = Step::SendAndClose(b"not HTTP at all\r\n\r\n".to_vec());
        for first in statuses.into_iter().chain([LOST, garbage]) {
            let server = Server::start([first, reply(200, "yes")]);
            let response = http().get(server.url()).send_with(policy()).await.unwrap();
            assert_eq!(response.text().await.unwrap(), "yes");
            assert_eq!(server.gaps(), [secs(1)]);
        }
    });
}

#[test]
fn any_other_status_is_handed_over_after_one_request() {
    on_a_held_clock(async {
        for status in [200, 202, 300, 400, 401, 404, 405, 409, 425, 499, 600] {
            let server = Server::start([reply_with(status, "retry-after: 1\r\n", "as it is")]);
            let response = http().get(server.url()).send_with(policy()).await.unwrap();
            assert_eq!((response.status().as_u16(), server.count()), (status, 1));
            assert_eq!(response.text().await.unwrap(), "as it is");
        }
    });
}

#[test]
fn every_attempt_sends_the_same_request() {
    on_a_held_clock(async {
        let server = Server::start([reply(503, ""), LOST, reply(200, "")]);
        let request =
            http().post(server.url() + "a?b=c").header("Idempotency-Key", "k1").body("data");
        request.send_with(policy()).await.unwrap();

        let sent: Vec<_> = server.requests().into_iter().map(|r| (r.head, r.body)).collect();
        assert!(sent[0].0.starts_with("POST /a?b=c ") && sent[0].0.contains("idempotency-key: k1"));
        assert_eq!(sent, vec![(sent[0].0.clone(), b"data".to_vec()); 3]);
    });
}

#[test]
fn when_retries_run_out_the_last_response_is_there_to_read() {
    on_a_held_clock(async {
        let last = reply_with(503, "x-node: c\r\n", "third");
        let server = Server::start([reply(500, "first"), reply(502, "second"), last]);
        let error = http().get(server.url()).send_with(policy()).await.unwrap_err();

        let expected = "failed after 3 attempts: HTTP 503 Service Unavailable";
        assert_eq!(error.to_string(), format!("GET http://{}: {expected}", server.address));
        assert_eq!(
            (error.stop_reason(), error.elapsed()),
            (Some(StopReason::ScheduleSpent), secs(2))
        );
        assert_eq!(error.response().unwrap().headers()["x-node"], "c");
        assert_eq!(error.into_response().unwrap().text().await.unwrap(), "third");
    });
}

#[test]
fn the_last_response_outlives_later_attempts_that_bring_none() {
    on_a_held_clock(async {
        for (body, is_in_memory) in [(text_of(10), true), (text_of(1 << 20), false)] {
            let server = Server::start([reply(503, &body), LOST, Step::Late(secs(8))]);
            let error = http().get(server.url()).send_with(policy()).await.unwrap_err();

            assert_eq!((error.kind(), error.attempts()), (ErrorKind::TotalTimeout, 3));
            assert!(error.is_timeout());
            let text = error.into_response().unwrap().text().await;
            let expected = if is_in_memory { Ok(body) } else { Err(true) };
            assert!(text.map_err(|error| error.is_timeout()) == expected);
        }
    });
}

#[test]
fn with_no_response_the_error_names_the_cause() {
    on_a_held_clock(async {
        let server = Server::refusing();
        let call = http().get(server.url()).send_with(policy());
        let error = call.await.or_else(Error::into_response).unwrap_err();

        assert_eq!((error.attempts(), error.status(), error.is_timeout()), (3, None, false));
        assert!(error.reqwest_error().unwrap().is_connect());
        assert!(error.to_string().contains("refused"), "{error}");
    });
}

#[test]
fn an_attempt_past_its_limit_is_retried() {
    on_a_held_clock(async {
        let server = Server::start([Step::Late(secs(2)), reply(200, "")]);
        http().get(server.url()).send_with(policy().attempt_timeout(secs(2))).await.unwrap();
        assert_eq!(server.gaps(), [secs(3)]);
    });
}

#[test]
fn a_timeout_of_reqwests_own_applies_to_each_attempt() {
    on_a_held_clock(async {
        let server = Server::start([Step::Late(secs(2))]);
        let error =
            http().get(server.url()).timeout(secs(2)).send_with(policy()).await.unwrap_err();
        assert_eq!((error.kind(), error.is_timeout()), (ErrorKind::Failed, true));
        assert_eq!(server.gaps(), [secs(3), secs(3)]);
    });
}

#[test]
fn a_request_that_cannot_be_built_is_not_retried() {
    on_a_held_clock(async {
        let server = Server::start([reply(200, "")]);
        for (request, cause) in [
            (http().post("no scheme"), "relative URL without a base"),
            (http().post(server.url()).header("bad name", "x"), "invalid HTTP header name"),
            (http().put(server.url().replace("http", "ftp")), "scheme is not allowed"),
        ] {
            let error = request.send_with(policy()).await.unwrap_err();
            assert_eq!((error.attempts(), error.outcome_unknown()), (1, false));
            assert!(error.to_string().contains(cause), "{error}");
        }
        assert_eq!(server.count(), 0);
    });
}

#[test]
fn a_redirect_loop_is_not_retried() {
    on_a_held_clock(async {
        let server = Server::start([reply_with(302, "location: /\r\n", "")]);
        let error = http().get(server.url()).send_with(policy()).await.unwrap_err();
        assert_eq!((error.attempts(), error.stop_reason()), (1, Some(StopReason::NotRetryable)));
        assert!(error.reqwest_error().unwrap().is_redirect());
    });
}

#[test]
fn a_classifier_decides_by_status_and_headers() {
    on_a_held_clock(async {
        let policy = HttpPolicy::new(policy()).classify(|answer| match answer.status().as_u16() {
            403 if answer.headers().contains_key("x-rate-limited") => Decision::RetryAfter(secs(4)),
            501 => Decision::Accept,
            _ => answer.default_decision(),
        });
        let limited = reply_with(403, "x-rate-limited: 1\r\n", "");
        let server = Server::start([limited, reply(500, ""), reply(501, "")]);

        assert_eq!(http().get(server.url()).send_with(&policy).await.unwrap().status(), 501);
        assert_eq!(server.gaps(), [secs(4), secs(1)]);
    });
}

#[test]
fn the_policys_budget_holds() {
    on_a_held_clock(async {
        let budget = RetryBudget::builder().percent(0).floor_per_second(0).build();
        let server = Server::start([reply(503, "")]);
        let error = http().get(server.url()).send_with(policy().budget(&budget)).await.unwrap_err();
        assert_eq!((error.stop_reason(), server.count()), (Some(StopReason::BudgetSpent), 1));
    });
}

#[test]
fn one_call_can_opt_out_of_retries() {
    on_a_held_clock(async {
        let (server, policy) = (Server::start([reply(503, "")]), policy());
        let once = http().get(server.url()).send_with(&policy).no_retry().await.unwrap_err();
        let thrice = http().get(server.url()).send_with(&policy).await.unwrap_err();
        assert_eq!((once.attempts(), thrice.attempts(), server.count()), (1, 3, 4));
    });
}

#[test]
fn any_signal_that_has_already_come_sends_nothing() {
    on_a_held_clock(async {
        let server = Server::start([reply(200, "")]);
        let call = || http().post(server.url()).send_with(policy());
        for call in [
            call().cancel_on(ready(())).cancel_on(pending::<()>()),
            call().cancel_on(pending::<()>()).cancel_on(ready("any output")),
        ] {
            let error = call.await.unwrap_err();
            assert_eq!((error.kind(), error.outcome_unknown()), (ErrorKind::Cancelled, false));
        }
        assert_eq!(server.count(), 0);
    });
}

#[test]
fn a_call_can_be_spawned_and_its_error_boxed() {
    on_a_held_clock(async {
        let server = Server::start([reply(503, "")]);
        let call = http().get(server.url()).send_with(policy().schedule(fixed(secs(1)).retries(1)));
        let error: Box<dyn std::error::Error + Send + Sync> =
            tokio::spawn(call).await.unwrap().unwrap_err().into();
        assert_eq!(error.source().unwrap().to_string(), "HTTP 503 Service Unavailable");
    });
}
