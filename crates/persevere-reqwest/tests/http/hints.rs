//! Waits as real servers ask for them, and what a classifier can do with them.

use std::time::Duration;

use persevere::breaker::State;
use persevere_reqwest::{Decision, HttpPolicy, SendWith};

use crate::{breakers::hosts, server::*, support::*};

/// The `Date` is 784111777 seconds after the epoch.
const SPENT: &str = "date: Sun, 06 Nov 1994 08:49:37 GMT\r\nx-ratelimit-remaining: 0";

#[test]
fn each_form_of_hint_sets_the_wait() {
    on_a_held_clock(async {
        let schedule = persevere::schedule::fixed(Duration::from_millis(10));
        for (headers, millis) in [
            ("retry-after: 0.5", 500),
            ("retry-after: 120, 120", 120_000),
            ("retry-after-ms: 1500", 1500),
            ("x-ms-retry-after-ms: 250.0", 250),
            ("retry-after: 1\r\nretry-after-ms: 1500", 1500),
            ("retry-after: 2\r\nretry-after-ms: 1500", 2000),
            ("retry-after-ms: -1500", 10),
            (&format!("{SPENT}\r\nx-ratelimit-reset: 784111807"), 30_000),
            (&format!("{SPENT}\r\nx-ratelimit-reset: 784111807\r\nretry-after: 3"), 3000),
            (&format!("{SPENT}1\r\nx-ratelimit-reset: 784111807"), 10),
            (&format!("{SPENT}\r\nx-ratelimit-reset: 784111807000"), 10),
        ] {
            let server =
                Server::start([reply_with(429, &format!("{headers}\r\n"), ""), reply(200, "")]);
            let policy = policy().total(secs(600)).schedule(schedule);
            http().get(server.url()).send_with(policy).await.unwrap();
            assert_eq!(server.gaps(), [Duration::from_millis(millis)], "{headers}");
        }
    });
}

#[test]
fn an_error_shows_a_fraction_unrounded() {
    on_a_held_clock(async {
        let server = Server::start([reply_with(503, "retry-after-ms: 1500\r\n", "")]);
        let error = http().post(server.url()).send_with(policy()).await.unwrap_err();
        assert!(error.to_string().contains("retry after 1.5s"), "{error}");
    });
}

#[test]
fn a_classifier_retries_one_accounts_limit_without_shutting_the_host() {
    on_a_held_clock(async {
        for (refused, requests) in [(true, 3), (false, 1)] {
            let server = Server::start([reply_with(429, "retry-after: 1.5\r\n", "")]);
            let hosts = hosts(1);
            let policy =
                HttpPolicy::new(policy()).circuit_breakers(&hosts).classify(move |answer| {
                    let decision = if refused { Decision::Refused } else { Decision::Retry };
                    decision.after(answer.retry_after().unwrap() * 2).counted(false)
                });
            let error = http().post(server.url()).send_with(&policy).await.unwrap_err();
            assert_eq!((server.count(), error.outcome_unknown()), (requests, !refused));
            assert_eq!(server.gaps(), vec![secs(3); requests - 1]);

            let error = http().get(server.url()).send_with(&policy).await.unwrap_err();
            assert_eq!((error.attempts(), hosts.list()[0].1.state()), (3, State::Closed));
        }
    });
}
