use std::time::Duration;

use persevere_durable::Status::{Done, Failed, Waiting};
use reqwest::Url;
use tokio::net::TcpSocket;

use super::{Rig, at, never_trip, starts};
use crate::peers::{Health, Peer, Role};

/// A port of our own that is bound but not listening.
fn refusing() -> (TcpSocket, Url) {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let url = format!("http://{}/", socket.local_addr().unwrap()).parse().unwrap();
    (socket, url)
}

#[tokio::test]
async fn a_document_is_looked_up_then_sent_once_under_its_id() {
    let rig = Rig::new().await;
    let receiver = "0088:a&b=c /?#";
    rig.peers.directory.list(receiver, &rig.peers.endpoint.url);
    for _ in 0..2 {
        assert_eq!(rig.send("a", "trade", receiver).await, (Done, 1));
    }

    let calls = rig.peers.endpoint.mind().calls.clone();
    assert_eq!(Vec::from_iter(calls.iter().map(|call| call.key.as_deref())), [Some("a")]);
    assert_eq!(calls[0].body["receiver"], receiver);
    assert_eq!(rig.peers.answers_for("a"), ["delivered"]);
    assert_eq!(rig.send("b", "no such network", "acme").await, (Failed, 1));
}

#[tokio::test]
async fn an_endpoint_has_one_breaker_for_all_its_receivers() {
    let rig = Rig::new().await;
    rig.peers.directory.list("elsewhere", &rig.peers.endpoint.url.join("other").unwrap());
    rig.peers.endpoint.mind().health = Health::Answers(503);
    assert_eq!(rig.send("a", "trade", "acme").await, (Waiting, 1));
    assert_eq!(rig.send("b", "trade", "acme").await, (Waiting, 1));
    rig.peers.endpoint.mind().health = Health::Up;

    assert_eq!(rig.send("c", "trade", "bolt").await, (Waiting, 0));
    assert_eq!(rig.peers.endpoint.mind().calls.len(), 2);
    assert_eq!(rig.send("d", "trade", "elsewhere").await, (Done, 1), "another URL, same host");
}

#[tokio::test]
async fn a_directory_host_has_one_breaker_for_all_its_receivers() {
    let second = Peer::start(Role::Directory).await.unwrap();
    let rig = Rig::with(|_, addresses| {
        let same_host = addresses.directories["trade"].join("test").unwrap();
        addresses.directories.insert("same host".to_owned(), same_host);
        addresses.directories.insert("second".to_owned(), second.url.clone());
    })
    .await;
    second.list("acme", &rig.peers.endpoint.url);
    rig.peers.directory.mind().health = Health::Answers(503);
    assert_eq!(rig.send("a", "trade", "acme").await, (Waiting, 1));
    assert_eq!(rig.send("b", "trade", "bolt").await, (Waiting, 1));

    assert_eq!(rig.send("c", "same host", "third").await, (Waiting, 0));
    assert_eq!(rig.peers.directory.mind().calls.len(), 2);
    assert_eq!(rig.send("d", "second", "acme").await, (Done, 1));
}

#[tokio::test]
async fn a_404_from_the_directory_is_a_success_for_the_breaker_and_the_end_of_the_job() {
    let rig = Rig::new().await;
    rig.peers.directory.mind().health = Health::Answers(503);
    rig.send("a", "trade", "acme").await;
    assert_eq!(rig.failures(&rig.directory_key()), 1);
    rig.peers.directory.mind().health = Health::Up;

    for id in ["b", "c", "d"] {
        assert_eq!(rig.send(id, "trade", "nobody").await, (Failed, 1));
        assert_eq!(rig.failures(&rig.directory_key()), 0, "a success clears the count");
        assert_eq!(rig.peers.answers_for(id), ["refused"]);
    }
}

#[tokio::test]
async fn each_fault_counts_against_its_own_breaker_and_only_a_lasting_4xx_is_not_retried() {
    let faults = [
        (Health::Hangs, Waiting, "deadline of 50ms"),
        (Health::Answers(500), Waiting, "HTTP 500"),
        (Health::Answers(503), Waiting, "HTTP 503"),
        (Health::Babbles, Waiting, "unreadable reply"),
        (Health::Answers(408), Waiting, "HTTP 408"),
        (Health::Answers(429), Waiting, "HTTP 429"),
        (Health::Answers(400), Failed, "HTTP 400"),
        (Health::Answers(403), Failed, "HTTP 403"),
    ];
    let at_both = faults.into_iter().flat_map(|fault| [(true, fault), (false, fault)]);
    let endpoint_404 = (false, (Health::Answers(404), Failed, "HTTP 404"));
    for (at_directory, (health, status, says)) in at_both.chain([endpoint_404]) {
        let rig = Rig::with(|config, _| match (health, at_directory) {
            (Health::Hangs, true) => config.lookup_timeout_ms = 50,
            (Health::Hangs, false) => config.call_timeout_ms = 50,
            _ => {}
        })
        .await;
        let (peer, key) = match at_directory {
            true => (&rig.peers.directory, rig.directory_key()),
            false => (&rig.peers.endpoint, rig.endpoint_key()),
        };
        peer.mind().health = health;

        assert_eq!(rig.send("a", "trade", "acme").await, (status, 1), "{health:?} at {key}");
        let message = rig.gateway.outbound.get("a").await.unwrap().unwrap().summary.message;
        assert!(message.as_ref().unwrap().contains(says), "{message:?}");
        assert_eq!(rig.failures(&key), 1);
        assert_eq!(rig.failures(&rig.directory_key()), u32::from(at_directory));
    }
}

#[tokio::test]
async fn a_refused_connection_counts_against_the_breaker_and_is_retried() {
    let (_socket, closed) = refusing();
    let rig = Rig::with(|_, addresses| {
        addresses.directories.insert("closed".to_owned(), closed.clone());
    })
    .await;
    rig.peers.directory.list("acme", &closed);

    assert_eq!(rig.send("a", "closed", "acme").await, (Waiting, 1));
    assert_eq!(rig.failures(&format!("directory {}", closed.authority())), 1);
    assert_eq!(rig.send("b", "trade", "acme").await, (Waiting, 1));
    assert_eq!(rig.failures(&format!("endpoint {closed}")), 1);
}

#[tokio::test]
async fn sending_follows_its_configured_schedule_with_one_request_an_attempt() {
    let rig = Rig::with(never_trip).await;
    rig.peers.endpoint.mind().health = Health::Answers(503);
    rig.send("a", "trade", "acme").await;
    rig.gateway.sender().fast_forward(Duration::from_hours(1)).await.unwrap();

    assert_eq!(starts(rig.gateway.outbound.get("a").await.unwrap()), [0, 60, 240, 540].map(at));
    assert_eq!(rig.peers.endpoint.mind().calls.len(), 4);
    assert_eq!(rig.peers.answers_for("a"), ["refused"]);
}
