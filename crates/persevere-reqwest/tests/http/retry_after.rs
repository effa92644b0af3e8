use std::time::Duration;

use persevere::{ErrorKind, Policy, StopReason};
use persevere_reqwest::SendWith;

use crate::{server::*, support::*};

fn busy(retry_after: &str) -> Step {
    reply_with(503, &format!("retry-after: {retry_after}\r\n"), "busy")
}

async fn wait_after(first: Step) -> Duration {
    let server = Server::start([first, reply(200, "")]);
    http().get(server.url()).send_with(policy().total(secs(600))).await.unwrap();
    server.gaps()[0]
}

#[test]
fn seconds_and_all_three_date_forms_wait_that_long_on_the_servers_clock() {
    on_a_held_clock(async {
        for value in [
            "120",
            "Sun, 06 Nov 1994 08:51:37 GMT",
            "Sunday, 06-Nov-94 08:51:37 GMT",
            "Sun Nov  6 08:51:37 1994",
        ] {
            let headers =
                format!("date: Sun, 06 Nov 1994 08:49:37 GMT\r\nretry-after: {value}\r\n");
            assert_eq!(wait_after(reply_with(429, &headers, "")).await, secs(120), "{value}");
        }
    });
}

#[test]
fn a_policys_jitter_adds_to_the_wait_and_leaves_half_of_the_remaining_time() {
    on_a_held_clock(async {
        for (total, longest) in [(600, 150), (120, 110)] {
            let mut waits = Vec::new();
            for _ in 0..5 {
                let server = Server::start([busy("100"), reply(200, "")]);
                let policy = Policy::new(secs(total)).observe("test", skip_waits);
                http().get(server.url()).send_with(policy).await.unwrap();
                waits.push(server.gaps()[0]);
            }
            assert!(
                waits.iter().all(|wait| (secs(100)..=secs(longest)).contains(wait)),
                "{waits:?}"
            );
            assert!(waits.iter().any(|wait| *wait != waits[0]), "{waits:?}");
        }
    });
}

#[test]
fn a_past_or_malformed_value_leaves_the_schedules_wait() {
    on_a_held_clock(async {
        for value in ["Sun, 06 Nov 1994 08:49:37 GMT", "-5", "120junk", "0", ""] {
            assert_eq!(wait_after(busy(value)).await, secs(1), "{value}");
        }
    });
}

#[test]
fn a_wait_past_the_total_fails_at_once_and_shows_the_hint() {
    on_a_held_clock(async {
        for (value, hint, shown) in [
            ("3600", secs(3600), "retry after 3600s"),
            (&*"9".repeat(30), Duration::MAX, "retry after more than 18446744073709551615s"),
        ] {
            let server = Server::start([busy(value)]);
            let error = http().get(server.url()).send_with(policy()).await.unwrap_err();

            assert_eq!(
                (error.kind(), error.elapsed(), server.count()),
                (ErrorKind::Failed, secs(0), 1)
            );
            assert_eq!(error.stop_reason(), Some(StopReason::NoTimeLeft));
            assert_eq!(error.retry_after(), Some(hint));
            assert!(error.to_string().ends_with(shown), "{error}");
            assert_eq!(error.into_response().unwrap().text().await.unwrap(), "busy");
        }
    });
}

#[test]
fn a_date_counts_from_the_local_clock_if_the_server_sends_none() {
    on_a_held_clock(async {
        let server = Server::start([busy("Fri, 31 Dec 9999 23:59:59 GMT")]);
        let error = http().get(server.url()).send_with(policy()).await.unwrap_err();
        assert!(error.retry_after().unwrap() > secs(7000 * 365 * 86_400));
    });
}

#[test]
fn the_hint_reaches_a_caller_whose_request_cannot_be_retried() {
    on_a_held_clock(async {
        let server = Server::start([busy("5")]);
        let error = http().post(server.url()).send_with(policy()).await.unwrap_err();
        assert_eq!((error.retry_after(), server.count()), (Some(secs(5)), 1));
        assert!(!error.is_rejected(), "only a breaker rejects");
    });
}

#[test]
fn a_hint_that_has_been_served_is_not_repeated() {
    on_a_held_clock(async {
        let server = Server::start([busy("5"), Step::Late(secs(5))]);
        let error = http().get(server.url()).send_with(policy()).await.unwrap_err();
        assert_eq!((error.kind(), error.retry_after()), (ErrorKind::TotalTimeout, None));
    });
}
