use persevere_durable::Status::*;
use reqwest::Method;
use serde_json::json;

use super::{Rig, at, never_trip, starts};
use crate::documents::{RECEIVED_AT, stamp_reception};
use crate::peers::Health;

async fn confirm(rig: &Rig, id: &str) -> u16 {
    let request = rig.caller.request(Method::POST, &["inbound", id, "confirmation"]);
    request.send().await.unwrap().status().as_u16()
}

#[tokio::test]
async fn a_document_is_deferred_while_the_verifier_is_down_and_then_goes_on() {
    let rig = Rig::new().await;
    rig.peers.verifier.mind().health = Health::Answers(503);
    assert_eq!(rig.receive("a", "an invoice").await, (Deferred, 0));
    assert_eq!(rig.forward_for(1500, "a").await, (Deferred, 0));
    assert_eq!(rig.peers.verifier.mind().calls.len(), 6);
    assert_eq!(rig.peers.backend.mind().calls.len(), 0);

    rig.peers.verifier.mind().health = Health::Up;
    assert_eq!(rig.forward_for(300, "a").await, (Confirmed, 1));
    assert_eq!(rig.peers.answers_for("a"), ["accepted"]);
}

#[tokio::test]
async fn a_document_that_is_never_verified_or_is_forged_is_refused_and_not_forwarded() {
    let rig = Rig::new().await;
    assert_eq!(rig.receive("forged", "a forged invoice").await, (Failed, 1));
    rig.peers.verifier.mind().health = Health::Babbles;
    rig.receive("late", "an invoice").await;

    assert_eq!(rig.forward_for(7200, "late").await, (Rejected, 0));
    assert_eq!([rig.peers.answers_for("forged"), rig.peers.answers_for("late")], [["refused"]; 2]);
    assert_eq!(rig.peers.backend.mind().calls.len(), 0);
}

#[tokio::test]
async fn the_backend_is_behind_a_single_breaker() {
    let rig = Rig::new().await;
    rig.peers.backend.mind().health = Health::Answers(500);
    for (id, attempts) in [("a", 1), ("b", 1), ("c", 0)] {
        assert_eq!(rig.receive(id, "an invoice").await, (Waiting, attempts));
    }

    assert_eq!(rig.peers.backend.mind().calls.len(), 2);
    assert_eq!((rig.gateway.breakers.list().len(), rig.failures("backend")), (1, 2));
}

#[tokio::test]
async fn forwarding_has_a_schedule_of_its_own_and_does_not_verify_again() {
    let rig = Rig::with(never_trip).await;
    rig.peers.backend.mind().health = Health::Answers(500);
    rig.receive("a", "an invoice").await;

    assert_eq!(rig.forward_for(3600, "a").await, (Failed, 5));
    assert_eq!(starts(rig.gateway.inbound.get("a").await.unwrap()), [0, 10, 30, 60, 90].map(at));
    assert_eq!(rig.peers.verifier.mind().calls.len(), 1);
}

#[tokio::test]
async fn the_backend_confirms_in_time_or_the_watchdog_answers() {
    let rig = Rig::new().await;
    rig.receive("prompt", "a catalogue").await;
    rig.receive("silent", "a catalogue").await;
    assert_eq!(rig.forward_for(299, "prompt").await, (AwaitingConfirmation, 1));
    assert_eq!(confirm(&rig, "prompt").await, 204);

    assert_eq!(rig.forward_for(1, "silent").await, (Unconfirmed, 1));
    assert_eq!([confirm(&rig, "silent").await, confirm(&rig, "unknown").await], [409, 404]);
    assert_eq!(rig.peers.answers_for("prompt"), ["accepted"]);
    assert_eq!(rig.peers.answers_for("silent"), ["acknowledged"]);
}

#[tokio::test]
async fn a_bad_id_or_a_huge_document_is_refused_at_the_door() {
    let rig = Rig::new().await;
    for (id, document, status) in [("a/b\n", 1, "400"), ("a", 1 << 20, "413")] {
        let error = rig.caller.receive(id, &"x".repeat(document)).await.unwrap_err();
        assert!(error.to_string().contains(&format!("({status} ")), "{error}");
    }
}

#[tokio::test]
async fn a_replay_only_forwards_again() {
    let rig = Rig::new().await;
    assert_eq!(rig.receive("confirmed", "an invoice").await, (Confirmed, 1));
    rig.peers.backend.mind().health = Health::Answers(400);
    assert_eq!(rig.receive("failed", "an invoice").await, (Failed, 1));
    rig.peers.backend.mind().health = Health::Up;

    for (id, answer) in [("confirmed", "accepted"), ("failed", "refused")] {
        assert_eq!(rig.caller.replay("inbound", id).await.unwrap(), 202);
        assert_eq!(rig.forward_for(3600, id).await, (Confirmed, 2));
        assert_eq!(rig.peers.answers_for(id), [answer]);
    }
    assert_eq!(rig.peers.verifier.mind().calls.len(), 2);
    assert_eq!(rig.peers.backend.mind().calls.len(), 4);
}

#[tokio::test]
async fn a_document_that_is_replayed_before_its_answer_gets_exactly_one() {
    let rig = Rig::new().await;
    assert_eq!(rig.receive("a", "a catalogue").await, (AwaitingConfirmation, 1));
    for attempts in [2, 3] {
        rig.caller.replay("inbound", "a").await.unwrap();
        assert_eq!(rig.forward_for(3600, "a").await, (Unconfirmed, attempts));
        assert_eq!(rig.peers.answers_for("a"), ["acknowledged"]);
    }
}

#[tokio::test]
async fn a_replay_does_not_let_a_forged_document_through() {
    let rig = Rig::new().await;
    rig.receive("a", "a forged invoice").await;
    rig.caller.replay("inbound", "a").await.unwrap();

    assert_eq!(rig.forward_for(0, "a").await, (Failed, 2));
    assert_eq!(rig.peers.backend.mind().calls.len(), 0);
    assert_eq!(rig.peers.answers_for("a"), ["refused"]);
}

#[tokio::test]
async fn the_watchdog_counts_from_reception_and_answers_with_the_configured_code() {
    let rig = Rig::with(|config, _| config.fallback_code = "AB".to_owned()).await;
    rig.gateway.forwarder().fast_forward(std::time::Duration::from_secs(1000)).await.unwrap();
    for (received_at, status) in [("yesterday", 400), ("800000", 202)] {
        let request = rig.caller.request(Method::PUT, &["inbound", "a"]);
        let request =
            request.header(RECEIVED_AT, received_at).json(&json!({ "document": "a list" }));
        assert_eq!(request.send().await.unwrap().status(), status);
    }

    assert_eq!(rig.forward_for(99, "a").await, (AwaitingConfirmation, 1));
    assert_eq!(rig.forward_for(1, "a").await, (Unconfirmed, 1));
    assert_eq!(rig.peers.answers_for("a"), ["AB"]);
}

#[tokio::test]
async fn a_request_is_stamped_unless_a_front_server_has_done_so() {
    let stamped = stamp_reception(Default::default()).await;
    assert!(stamped.headers()[RECEIVED_AT].to_str().unwrap().parse::<u64>().unwrap() > 1 << 40);

    let earlier = axum::http::Request::builder().header(RECEIVED_AT, 5).body(Default::default());
    assert_eq!(stamp_reception(earlier.unwrap()).await.headers()[RECEIVED_AT], "5");
}

#[tokio::test]
async fn a_document_that_asks_only_for_failures_gets_no_fallback() {
    let rig = Rig::new().await;
    let cases = [
        ("silent", "a catalogue", Done, &[][..]),
        ("booked", "an invoice", Done, &[]),
        ("forged", "a forged invoice", Failed, &["refused"]),
    ];
    for (id, document, status, answers) in cases {
        let body = json!({ "document": document, "failures_only": true });
        rig.caller.request(Method::PUT, &["inbound", id]).json(&body).send().await.unwrap();

        assert_eq!(rig.forward_for(3600, id).await, (status, 1));
        assert_eq!(rig.peers.answers_for(id), answers);
    }
}
