use persevere::{
    ErrorKind,
    breaker::{CircuitBreaker, CircuitBreakers, State, Trip},
};
use persevere_reqwest::{HttpPolicy, SendWith};
use reqwest::{Client, Proxy};

use crate::{one_shot::one_shot, server::*, support::*};

pub fn hosts(failures: u32) -> CircuitBreakers<String> {
    CircuitBreakers::new(CircuitBreaker::builder(Trip::consecutive(failures)).open_for(secs(5)))
}

#[test]
fn an_open_circuit_spares_its_own_host_only_until_a_probe_succeeds() {
    on_a_held_clock(async {
        let down = Server::start([reply(503, "a"), reply(503, "b"), reply(200, "")]);
        let up = Server::start([reply(200, "")]);
        let policy = HttpPolicy::new(policy()).circuit_breakers(&hosts(2));

        let tripped = http().get(down.url() + "one").send_with(&policy).await.unwrap_err();
        assert_eq!((tripped.kind(), tripped.attempts()), (ErrorKind::CircuitOpen, 2));
        assert_eq!(tripped.into_response().unwrap().text().await.unwrap(), "b");

        let spared = http().post(down.url() + "two").send_with(&policy).await.unwrap_err();
        assert_eq!((spared.attempts(), spared.outcome_unknown(), down.count()), (0, false, 2));
        assert_eq!((spared.is_rejected(), spared.retry_after()), (true, Some(secs(5))));
        assert!(
            spared.to_string().contains(&format!("circuit '{}' open", down.address)),
            "{spared}"
        );
        assert_eq!(http().get(up.url()).send_with(&policy).await.unwrap().status(), 200);

        tokio::time::advance(secs(5)).await;
        assert_eq!(http().get(down.url()).send_with(&policy).await.unwrap().status(), 200);
    });
}

#[test]
fn only_the_servers_trouble_counts_against_its_breaker() {
    on_a_held_clock(async {
        for (step, state) in [
            (reply(404, ""), State::Closed),
            (reply(200, text_of(200)), State::Closed),
            (reply_with(307, "location: /\r\n", ""), State::Closed),
            (reply(500, ""), State::Open),
            (reply(429, ""), State::Open),
            (cut(200, ""), State::Open),
            (Step::Late(secs(10)), State::Open),
            (LOST, State::Open),
        ] {
            let breaker = CircuitBreaker::builder(Trip::consecutive(1)).build();
            let server = Server::start([step]);
            let call = http().post(server.url()).send_with(policy().circuit_breaker(&breaker));
            let result = call.read_body(100).await;
            assert_eq!(breaker.state(), state, "{result:?}");
        }
    });
}

#[test]
fn a_request_body_that_fails_does_not_count_against_the_host() {
    on_a_held_clock(async {
        let (source, server, hosts) = (Server::refusing(), Server::start([SILENT]), hosts(1));
        let body = one_shot(vec![Err(http().get(source.url()).send().await.unwrap_err())]);
        let policy = HttpPolicy::new(policy()).circuit_breakers(&hosts);

        http().put(server.url()).body(body).send_with(policy).await.unwrap_err();
        assert_eq!(hosts.get(&server.address.to_string()).state(), State::Closed);
    });
}

#[test]
fn a_key_is_the_host_with_any_port_but_the_default() {
    on_a_held_clock(async {
        // Whatever the URL, the only socket that is dialled is the test's own.
        let (proxy, hosts) = (Server::refusing(), hosts(1));
        let client = Client::builder().proxy(Proxy::all(proxy.url()).unwrap()).build().unwrap();
        let policy = HttpPolicy::new(policy()).circuit_breakers(&hosts);
        for url in ["http://u:p@LOCALHOST:80/a?b", "https://localhost/", "http://[::1]:8080/#c"] {
            client.get(url).send_with(&policy).await.unwrap_err();
        }
        let mut keys: Vec<_> = hosts.list().into_iter().map(|(key, _)| key).collect();
        keys.sort();
        assert_eq!(keys, ["[::1]:8080", "localhost"]);
    });
}

#[test]
fn a_hurried_caller_ends_its_request_and_does_not_shut_the_host() {
    use persevere::prelude::*;
    on_a_held_clock(async {
        let (server, hosts) =
            (Server::start([Step::Late(std::time::Duration::from_millis(5))]), hosts(1));
        let policy = HttpPolicy::new(policy()).circuit_breakers(&hosts);
        let call = http().get(server.url()).send_with(&policy);

        let error = call
            .timeout_total(std::time::Duration::from_millis(5))
            .propagate_deadline()
            .await
            .unwrap_err();
        let inner = error.last_failure().map(persevere_reqwest::Error::kind);
        assert_eq!((error.kind(), inner), (ErrorKind::TotalTimeout, Some(ErrorKind::TotalTimeout)));
        assert_eq!((server.count(), hosts.list()[0].1.state()), (1, State::Closed));
    });
}
