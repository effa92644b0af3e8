//! What cannot get better ends at once. The cases that need TLS run against nginx.

use std::io;

use persevere::{StopReason, breaker::State};
use persevere_reqwest::{Decision, Error, HttpPolicy, SendWith};
use reqwest::{Client, RequestBuilder, dns};

use crate::{breakers::hosts, server::*, support::*};

async fn ends_at_once(request: RequestBuilder) -> Error {
    let hosts = hosts(1);
    let policy = HttpPolicy::new(policy()).circuit_breakers(&hosts);
    let error = request.send_with(policy).await.unwrap_err();
    assert_eq!((error.attempts(), error.stop_reason()), (1, Some(StopReason::NotRetryable)));
    assert_eq!(hosts.list()[0].1.state(), State::Closed);
    error
}

#[test]
fn statuses_501_and_505_are_errors_after_one_attempt() {
    on_a_held_clock(async {
        for status in [501, 505] {
            let server = Server::start([reply(status, "never")]);
            let error = ends_at_once(http().get(server.url())).await;
            assert_eq!(error.into_response().unwrap().text().await.unwrap(), "never");
        }
    });
}

#[test]
fn a_classifier_can_still_retry_a_501() {
    on_a_held_clock(async {
        let server = Server::start([reply(501, "")]);
        let policy = HttpPolicy::new(policy()).classify(|_| Decision::Retry);
        assert_eq!(http().get(server.url()).send_with(policy).await.unwrap_err().attempts(), 3);
    });
}

#[test]
fn https_in_a_client_without_tls_is_an_error_after_one_attempt() {
    on_a_held_clock(async {
        let url = Server::refusing().url().replace("http", "https");
        let error = ends_at_once(http_without_redirects().post(url)).await;
        assert!(error.to_string().contains("scheme is not http") && !error.outcome_unknown());
    });
}

#[test]
fn a_resolvers_error_is_retried_whatever_its_kind_and_text() {
    on_a_held_clock(async {
        struct Garbled;
        impl dns::Resolve for Garbled {
            fn resolve(&self, name: dns::Name) -> dns::Resolving {
                let error = io::Error::new(io::ErrorKind::InvalidData, name.as_str());
                Box::pin(std::future::ready(Err(error.into())))
            }
        }
        let client = Client::builder().no_proxy().dns_resolver(Garbled).build().unwrap();
        let call = client.get("http://certificate.invalid/").send_with(policy());
        assert_eq!(call.await.unwrap_err().attempts(), 3);
    });
}
