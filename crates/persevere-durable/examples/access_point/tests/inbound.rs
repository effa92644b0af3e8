use persevere_durable::Status::*;
use reqwest::Method;

use super::{Rig, at, never_trip, starts};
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
    assert_eq!((rig.gateway.breakers.len(), rig.failures("backend")), (1, 2));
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
