use std::time::UNIX_EPOCH;

use persevere_durable::Status::{Done, Failed, Waiting};
use reqwest::{Method, Url};

use super::{CONFIG, Rig, TOKEN, standing};
use crate::config::Config;
use crate::operations::Token;
use crate::peers::Health;

async fn with_an_open_breaker() -> Rig {
    let rig = Rig::new().await;
    rig.peers.endpoint.mind().health = Health::Answers(400);
    for id in ["a", "b"] {
        assert_eq!(rig.send(id, "trade", "acme").await, (Failed, 1));
    }
    rig.peers.endpoint.mind().health = Health::Up;
    rig
}

#[tokio::test]
async fn the_routes_are_bound_to_loopback() {
    let url: Url = Rig::new().await.gateway.url.parse().unwrap();
    assert_eq!(url.host_str(), Some("127.0.0.1"));
}

#[tokio::test]
async fn each_route_needs_exactly_the_token() {
    let rig = with_an_open_breaker().await;
    let key = rig.endpoint_key();
    let routes = [
        (Method::GET, &["ops", "breakers"][..]),
        (Method::POST, &["ops", "breakers", &key, "reset"]),
        (Method::POST, &["ops", "jobs", "outbound", "a", "replay"]),
        (Method::POST, &["ops", "jobs", "outbound", "unknown", "replay"]),
    ];
    let (longer, louder) = (format!("{TOKEN}!"), TOKEN.to_uppercase());
    for (method, path) in routes {
        for token in [None, Some(""), Some(&TOKEN[..4]), Some(&longer), Some(&louder)] {
            let request = rig.caller.request(method.clone(), path);
            let request = token.into_iter().fold(request, |r, token| r.header("X-Token", token));
            assert_eq!(request.send().await.unwrap().status(), 401, "{path:?} with {token:?}");
        }
    }
    assert_eq!(rig.failures(&key), 2);
    assert_eq!(standing(rig.gateway.outbound.get("a").await.unwrap()), (Failed, 1));
    assert!(Token::new(" \n").is_err());
}

#[tokio::test]
async fn breakers_are_listed_with_their_state_and_cause() {
    let rig = with_an_open_breaker().await;
    let listed = rig.caller.breakers().await.unwrap();

    let states = listed.iter().map(|b| (b["key"].as_str().unwrap(), b["state"].as_str().unwrap()));
    assert_eq!(
        Vec::from_iter(states),
        [(&*rig.directory_key(), "closed"), (&rig.endpoint_key(), "open")]
    );
    assert_eq!(listed[1]["last_failure"], "HTTP 400 Bad Request");
}

#[tokio::test]
async fn a_replay_meets_the_breaker_until_that_is_reset() {
    let rig = with_an_open_breaker().await;
    let replay = async || {
        assert_eq!(rig.caller.replay("outbound", "a").await.unwrap(), 202);
        rig.gateway.sender().run_due().await.unwrap();
        standing(rig.gateway.outbound.get("a").await.unwrap())
    };
    assert_eq!(replay().await, (Waiting, 1));
    assert_eq!(rig.caller.reset(&rig.endpoint_key()).await.unwrap(), 204);

    assert_eq!(replay().await, (Done, 2));
    assert_eq!(rig.peers.answers_for("a"), ["refused", "delivered"]);
}

#[tokio::test]
async fn an_unknown_key_or_id_is_a_404() {
    let rig = with_an_open_breaker().await;

    assert_eq!(rig.caller.reset("endpoint nowhere").await.unwrap(), 404);
    for (queue, id) in [("outbound", "z"), ("outbound", "\0'"), ("inbound", "a"), ("other", "a")] {
        assert_eq!(rig.caller.replay(queue, id).await.unwrap(), 404, "{queue} {id:?}");
    }
}

#[tokio::test]
async fn the_list_says_since_when_a_breaker_has_been_open() {
    let rig = with_an_open_breaker().await;
    let listed = rig.caller.breakers().await.unwrap();

    let opened = rig.gateway.breakers.get(&rig.endpoint_key()).snapshot().open_since().unwrap();
    let opened = opened.duration_since(UNIX_EPOCH).unwrap().as_millis() as u64;
    assert!(listed[0]["open_since_unix_ms"].is_null());
    assert_eq!(listed[1]["open_since_unix_ms"], opened);
}

#[tokio::test]
async fn a_reset_applies_the_settings_that_the_file_has_now() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, CONFIG).unwrap();
    let rig = Rig::with(|config, _| *config = Config::read(file.path()).unwrap()).await;
    rig.peers.endpoint.mind().health = Health::Answers(503);
    let calls_until_open = async |round: &str| {
        for n in 0..5 {
            rig.send(&format!("{round}{n}"), "trade", "acme").await;
        }
        std::mem::take(&mut rig.peers.endpoint.mind().calls).len()
    };
    assert_eq!(calls_until_open("a").await, 2);

    std::fs::write(&file, CONFIG.replace("failures = 2", "failures = many")).unwrap();
    assert_eq!(rig.caller.reset(&rig.endpoint_key()).await.unwrap(), 500);
    assert_eq!(calls_until_open("b").await, 0, "a broken file resets nothing");

    std::fs::write(&file, CONFIG.replace("failures = 2", "failures = 4")).unwrap();
    assert_eq!(rig.caller.reset(&rig.endpoint_key()).await.unwrap(), 204);
    assert_eq!(calls_until_open("c").await, 4);
}
