//! Which requests are sent again, and which errors are retried.

use std::cell::{Cell, RefCell};

use persevere::{
    Error, ErrorKind, Policy, Verdict,
    breaker::{Class, State},
    schedule::immediate,
    tower::PolicyLayer,
};
use tower::{BoxError, Layer, ServiceBuilder, ServiceExt, service_fn};

use super::{playing, repeatable};
use crate::support::*;

#[tokio::test(start_paused = true)]
async fn the_callers_own_request_goes_first_and_copies_follow() {
    let sent = RefCell::new(Vec::new());
    let failing = service_fn(|request| {
        sent.borrow_mut().push(request);
        async { Err::<(), _>(503) }
    });
    let layer = PolicyLayer::new(Policy::default().retries(2), |_| Some("copy"));
    layer.layer(failing).oneshot("own").await.unwrap_err();
    assert_eq!(sent.take(), ["own", "copy", "copy"]);
}

#[test]
fn a_request_with_no_copy_is_sent_once_under_the_deadlines() {
    within_a_month(async {
        let layer = PolicyLayer::new(Policy::default().attempt_timeout(secs(2)), |()| None);
        for (script, kind, elapsed) in [
            (down(), ErrorKind::Failed, ZERO),
            (Calls::new().hang(), ErrorKind::AttemptTimeout, secs(2)),
        ] {
            let error = layer.layer(playing(&script)).oneshot(()).await.unwrap_err();
            assert_eq!((error.kind(), error.elapsed(), script.starts().len()), (kind, elapsed, 1));
        }
    });
}

#[tokio::test(start_paused = true)]
async fn a_policy_that_never_retries_makes_no_copy() {
    let layer = PolicyLayer::new(Policy::default().no_retry(), |()| panic!("a copy was asked for"));
    assert_eq!(layer.layer(playing(&down())).oneshot(()).await.unwrap_err().attempts(), 1);
}

#[tokio::test(start_paused = true)]
async fn when_copies_run_out_the_last_failure_is_kept() {
    let copies = Cell::new(0);
    let layer = PolicyLayer::new(Policy::default(), |()| {
        (copies.replace(copies.get() + 1) < 2).then_some(())
    });
    let error = layer.layer(playing(&down())).oneshot(()).await.unwrap_err();
    assert_eq!(error.to_string(), "cancelled after 3 attempts; last failure: 503");
}

#[tokio::test(start_paused = true)]
async fn the_filter_and_the_classifier_decide() {
    let script = Calls::new().fail_after(ZERO, 429).fail_after(ZERO, 404);
    let breaker = breaker(2, secs(60));
    let layer = repeatable(Policy::default().circuit_breaker(&breaker))
        .retry_when(|error: &Error<u16>| match error.last_failure() {
            Some(429) => Verdict::RetryAfter(secs(7)),
            _ => Verdict::Stop,
        })
        .classify(|&status: &u16| if status == 404 { Class::Success } else { Class::Failure });

    let error = layer.layer(playing(&script)).oneshot(()).await.unwrap_err();
    assert!((secs(7)..=ms(10_500)).contains(&error.elapsed()));
    assert_eq!(error.into_failure(), Ok(404));
    assert_eq!(breaker.state(), State::Closed);
}

#[tokio::test(start_paused = true)]
async fn the_services_of_one_layer_share_its_breaker() {
    let layer = repeatable(Policy::default().circuit_breaker(&breaker(2, secs(10))));
    for attempts in [2, 0] {
        let error = layer.layer(playing(&down())).oneshot(()).await.unwrap_err();
        assert_eq!((error.kind(), error.attempts()), (ErrorKind::CircuitOpen, attempts));
    }
}

#[tokio::test(start_paused = true)]
async fn a_stack_with_boxed_errors_can_be_spawned() {
    async fn length(key: String) -> Result<usize, BoxError> {
        Ok(key.len())
    }
    let service = ServiceBuilder::new()
        .layer(PolicyLayer::new(Policy::default(), |key: &String| Some(key.clone())))
        .service_fn(length);
    let boxed = service.clone().map_err(Error::into_inner).boxed_clone();

    let task = tokio::spawn(async move { service.oneshot("key".to_owned()).await.unwrap() });
    assert_eq!(task.await.unwrap(), 3);
    assert_eq!(tokio::spawn(boxed.oneshot("key".to_owned())).await.unwrap().unwrap(), 3);
}

#[tokio::test(start_paused = true)]
async fn a_request_with_no_copy_earns_retries_for_a_budget_that_was_given() {
    let budget = persevere::RetryBudget::builder().floor_per_second(0).percent(100).build();
    let layer = PolicyLayer::new(Policy::default().budget(&budget), |()| None);
    layer.layer(playing(&Calls::new().succeed_after(ZERO, "ok"))).oneshot(()).await.unwrap();
    assert_eq!(budget.remaining(), 1);
}

#[tokio::test(start_paused = true)]
async fn only_requests_that_can_be_sent_again_have_a_part_in_the_policys_budget() {
    let (policy, up) = (Policy::default(), Calls::new().succeed_after(ZERO, "up"));
    let once = policy.clone().schedule(immediate()).retries(1);
    repeatable(once).layer(playing(&down())).oneshot(()).await.unwrap_err();
    for _ in 0..5 {
        PolicyLayer::new(policy.clone(), |()| None).layer(playing(&up)).oneshot(()).await.unwrap();
    }
    assert_eq!(policy.settings().budget.unwrap().remaining(), 99);
}
