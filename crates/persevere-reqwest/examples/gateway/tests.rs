use std::time::Duration;

use persevere::testing::hold_clock;
use reqwest::{StatusCode, header::RETRY_AFTER};
use tokio::task::yield_now;
use tokio::time::advance;

use crate::provider::Mood::*;
use crate::rig::{Rig, SETTINGS, Tally, finish};
use crate::{CROWD, NO_KEY, play};

const FIRST_TOKEN: Duration = Duration::from_secs(1);
const SILENCE: Duration = Duration::from_millis(500);

/// Only the test moves the clock, so a busy machine changes no count.
#[tokio::main(flavor = "current_thread", start_paused = true)]
async fn on_a_held_clock(test: impl AsyncFnOnce(Rig)) {
    let test = async { test(Rig::start().await.unwrap()).await };
    hold_clock(test).real_limit(Duration::from_secs(60)).await;
}

fn whole(whole: u32) -> Tally {
    Tally { whole, ..Tally::default() }
}

/// Waits until the providers have had this many requests between them.
async fn requests_arrive(rig: &Rig, mut count: u32) {
    while count > 0 {
        count -= rig.take_requests().iter().sum::<u32>();
        yield_now().await;
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn no_request_of_the_program_fails() {
    let mut served = Vec::new();
    play(|_, tally, _| served.push((tally.whole + tally.over_quota, tally.failed))).await.unwrap();
    assert_eq!(served, [(CROWD, 0); 9]);
}

#[test]
fn an_answer_that_breaks_off_and_falls_silent_has_each_token_once() {
    on_a_held_clock(async |rig| {
        rig.set_moods([StallsAt(1), BreaksAt(6), Healthy]);
        let running = rig.begin("ann", CROWD).await;
        advance(SILENCE).await;
        assert_eq!((finish(running).await, rig.take_requests()), (whole(CROWD), [CROWD; 3]));
    });
}

#[test]
fn the_first_token_has_a_limit_of_its_own() {
    for (wait, then, requests) in [(SILENCE, Healthy, 0), (FIRST_TOKEN, StallsAt(0), CROWD)] {
        on_a_held_clock(async |rig| {
            rig.set_moods([StallsAt(0), Healthy, Healthy]);
            let (tally, ()) = tokio::join!(rig.load("ann", CROWD), async {
                requests_arrive(&rig, CROWD).await;
                advance(wait).await;
                rig.set_moods([then, Healthy, Healthy]);
            });
            assert_eq!((tally, rig.take_requests()), (whole(CROWD), [0, requests, 0]));
        });
    }
}

#[test]
fn a_failing_and_a_throttling_provider_are_left_alone_until_they_recover() {
    on_a_held_clock(async |rig| {
        rig.set_moods([Fails, Throttles(20), Healthy]);
        for _ in 0..10 {
            assert_eq!(rig.load("ann", 1).await, whole(1));
        }
        assert_eq!(rig.take_requests(), [5, 1, 10]);

        rig.gateway.reload(&SETTINGS.replace("30s", "20s")).unwrap();
        rig.set_moods([Healthy; 3]);
        assert_eq!(
            (rig.load("bob", CROWD).await, rig.take_requests()),
            (whole(CROWD), [0, 0, CROWD])
        );

        advance(Duration::from_secs(1)).await;
        assert_eq!((rig.load("cat", 1).await, rig.take_requests()), (whole(1), [1, 0, 0]));
        assert_eq!(
            (rig.load("cat", CROWD).await, rig.take_requests()),
            (whole(CROWD), [CROWD, 0, 0])
        );
    });
}

#[test]
fn only_a_fault_of_the_prompt_ends_a_request_while_a_provider_is_healthy() {
    on_a_held_clock(async |rig| {
        rig.set_moods([NO_KEY, EndsEarly, Healthy]);
        assert_eq!((rig.load("ann", 1).await, rig.take_requests()), (whole(1), [1; 3]));

        rig.set_moods([Rejects(StatusCode::BAD_REQUEST), Healthy, Healthy]);
        let status = rig.ask("ann", 20, "hi").await.unwrap().status();
        assert_eq!((status, rig.take_requests()), (StatusCode::BAD_REQUEST, [1, 0, 0]));
    });
}

#[test]
fn with_no_provider_left_the_caller_learns_the_reason_of_each() {
    on_a_held_clock(async |rig| {
        rig.set_moods([Throttles(60); 3]);
        let response = rig.ask("ann", 1000, "hi").await.unwrap();
        assert_eq!((response.status(), rig.take_requests()), (StatusCode::BAD_GATEWAY, [1; 3]));
        let reasons = response.text().await.unwrap();
        assert!(["alpha", "beta", "gamma"].iter().all(|name| reasons.contains(name)), "{reasons}");

        // It has cost nothing, so the whole quota is left.
        assert_eq!(rig.ask("ann", 1000, "hi").await.unwrap().status(), StatusCode::BAD_GATEWAY);
    });
}

#[test]
fn a_tenant_pays_once_for_the_tokens_that_it_got_and_a_reload_refills_nothing() {
    on_a_held_clock(async |rig| {
        rig.set_moods([BreaksAt(3), Healthy, Healthy]);
        assert_eq!(rig.load("ann", 40).await, whole(40));
        rig.gateway.reload(&SETTINGS.replace("1000", "800")).unwrap();

        // 400 tokens are left, and each running answer holds 20. The breaks have opened the first circuit.
        rig.set_moods([StallsAt(1); 3]);
        rig.take_requests();
        let (ann, bob) = (rig.begin("ann", 30).await, rig.begin("bob", 30).await);
        assert_eq!(rig.take_requests(), [0, 50, 0]);
        let refused = rig.ask("ann", 20, "hi").await.unwrap();
        assert!(refused.headers().contains_key(RETRY_AFTER));
        rig.set_moods([Healthy; 3]);
        assert_eq!(finish(ann).await, Tally { over_quota: 10, ..whole(20) });
        assert_eq!(finish(bob).await, whole(30));

        let too_large = rig.ask("cat", 801, "hi").await.unwrap();
        assert_eq!(too_large.status(), StatusCode::TOO_MANY_REQUESTS);
        assert!(!too_large.headers().contains_key(RETRY_AFTER));
    });
}

#[test]
fn running_answers_keep_the_old_limit_on_silence_and_bad_settings_change_nothing() {
    on_a_held_clock(async |rig| {
        rig.set_moods([StallsAt(1), Healthy, Healthy]);
        let mut old = rig.begin("ann", 10).await;

        let quick = SETTINGS.replace("500ms", "100ms");
        for (bad, fault) in [
            (&*quick.replace("burst = 1000", "burst = 0"), "`burst` = 0: must be at least 1"),
            ("", "missing field `policy`"),
        ] {
            let error = rig.gateway.reload(bad).unwrap_err().to_string();
            assert!(error.contains(fault), "{error}");
        }
        old.extend(rig.begin("bob", 10).await);

        rig.gateway.reload(&quick).unwrap();
        let new = rig.begin("cat", 7).await;
        advance(Duration::from_millis(100)).await;
        assert_eq!(finish(new).await, whole(7));

        rig.set_moods([Healthy; 3]);
        assert_eq!((finish(old).await, rig.take_requests()), (whole(20), [27, 7, 0]));
    });
}

#[test]
fn answers_still_fail_over_during_a_drain() {
    on_a_held_clock(async |mut rig| {
        rig.set_moods([StallsAt(1), Fails, Healthy]);
        let running = rig.begin("ann", CROWD).await;
        rig.drain();
        advance(SILENCE / 2).await;
        assert!(!rig.server.is_finished());

        advance(SILENCE / 2).await;
        assert_eq!((finish(running).await, rig.take_requests()[2]), (whole(CROWD), CROWD));
        rig.server.await.unwrap().unwrap();
    });
}
