//! Each attempt waits for readiness, under the deadlines, and leaks nothing.

use std::{
    future::{Ready, ready},
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering},
    },
    task::{Context, Poll},
};

use futures::TryFutureExt;
use persevere::{ErrorKind, Policy, breaker::State, schedule::fixed, tower::PolicyLayer};
use tokio::{sync::Semaphore, time::sleep};
use tower::{Layer, Service, ServiceExt, limit::ConcurrencyLimit, load_shed::error::Overloaded};

use super::{playing, repeatable};
use crate::support::*;

#[test]
fn a_service_that_is_never_ready_fails_the_call_at_the_total_and_stays_usable() {
    within_a_month(async {
        let (script, permits) =
            (Calls::new().succeed_after(ZERO, "ok"), Arc::new(Semaphore::new(0)));
        let breaker = breaker(1, secs(60));
        let mut service = repeatable(Policy::new(secs(1)).circuit_breaker(&breaker))
            .layer(ConcurrencyLimit::with_semaphore(playing(&script), Arc::clone(&permits)));

        // Kept alive, to show that an ended call has left the queue without being dropped.
        let mut ended = pin!(service.ready().await.unwrap().call(()));
        let error = ended.as_mut().await.unwrap_err();
        assert_eq!(
            (error.kind(), error.elapsed(), error.attempts()),
            (ErrorKind::TotalTimeout, secs(1), 0)
        );
        assert_eq!(breaker.state(), State::Closed);

        permits.add_permits(1);
        assert_eq!(service.ready().await.unwrap().call(()).await, Ok("ok"));
    });
}

#[test]
fn retries_over_a_limit_of_one_take_turns_and_leak_no_permit() {
    within_a_month(async {
        let script = Calls::new().fail_after(secs(1), 503).hang().succeed_after(secs(1), "ok");
        let permits = Arc::new(Semaphore::new(1));
        let service =
            repeatable(Policy::default().attempt_timeout(secs(5)).schedule(fixed(secs(2))))
                .layer(ConcurrencyLimit::with_semaphore(playing(&script), Arc::clone(&permits)));

        let both = tokio::join!(service.clone().oneshot(()), service.clone().oneshot(()));

        assert_eq!(both, (Ok("ok"), Ok("ok")));
        // The second call hangs from 1 s to its limit at 5 s, and the first queues behind it from 3 s.
        assert_eq!(script.starts(), [0, 1, 5, 7].map(secs));
        assert_eq!(permits.available_permits(), 1);
    });
}

#[test]
fn a_call_that_waits_to_retry_has_left_the_queue() {
    within_a_month(async {
        let (script, permits) =
            (Calls::new().succeed_after(ZERO, "ok"), Arc::new(Semaphore::new(0)));
        let service =
            repeatable(Policy::default().attempt_timeout(secs(1)).schedule(fixed(secs(10))))
                .layer(ConcurrencyLimit::with_semaphore(playing(&script), Arc::clone(&permits)));

        let (answer, free_during_the_wait) = tokio::join!(service.oneshot(()), async {
            sleep(secs(2)).await;
            permits.add_permits(1);
            permits.available_permits()
        });
        assert_eq!((answer, free_during_the_wait), (Ok("ok"), 1));
    });
}

/// Fails its first readiness checks, and panics if it is used against tower's rules.
struct Strict {
    failures_left: Arc<AtomicU32>,
    last_check: Option<Result<(), ()>>,
}

impl Clone for Strict {
    fn clone(&self) -> Self {
        Self { failures_left: Arc::clone(&self.failures_left), last_check: None }
    }
}

impl Service<()> for Strict {
    type Response = ();
    type Error = &'static str;
    type Future = Ready<Result<(), &'static str>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), &'static str>> {
        assert_ne!(self.last_check, Some(Err(())), "used after it failed");
        let fails = self.failures_left.load(Ordering::Relaxed) > 0;
        self.failures_left.fetch_sub(fails.into(), Ordering::Relaxed);
        self.last_check = Some(if fails { Err(()) } else { Ok(()) });
        Poll::Ready(if fails { Err("no connection") } else { Ok(()) })
    }

    fn call(&mut self, (): ()) -> Self::Future {
        assert_eq!(self.last_check.take(), Some(Ok(())), "called before it was ready");
        ready(Ok(()))
    }
}

#[tokio::test(start_paused = true)]
async fn a_readiness_error_is_a_failed_attempt_and_that_instance_is_not_used_again() {
    let strict = Strict { failures_left: Arc::new(5.into()), last_check: None };
    let service = repeatable(Policy::default().retries(2)).layer(strict);

    let error = service.clone().oneshot(()).await.unwrap_err();
    assert_eq!(error.to_string(), "failed after 3 attempts: no connection");
    assert_eq!(service.oneshot(()).await, Ok(()));
}

#[tokio::test(start_paused = true)]
async fn calls_that_spent_their_time_in_the_queue_do_not_shut_the_service() {
    let (script, breaker) = (Calls::new().succeed_after(ms(90), "ok"), breaker(5, secs(60)));
    let service = repeatable(Policy::new(secs(1)).circuit_breaker(&breaker))
        .layer(ConcurrencyLimit::new(playing(&script), 10));

    let calls = (0..120).map(|_| tokio::task::unconstrained(service.clone().oneshot(())));
    let answers = futures::future::join_all(calls).await;
    assert_eq!(answers.iter().filter(|answer| answer.is_ok()).count(), 110);
    assert_eq!((script.starts().len(), breaker.state()), (120, State::Closed));
}

#[tokio::test(start_paused = true)]
async fn a_layer_can_class_its_timeouts() {
    let (script, breaker) = (Calls::new().hang(), breaker(1, secs(60)));
    let layer = repeatable(Policy::new(secs(1)).circuit_breaker(&breaker))
        .classify_by_error(|_: &persevere::Error<u16>| persevere::breaker::Class::Ignored);
    assert!(layer.layer(playing(&script)).oneshot(()).await.unwrap_err().is_timeout());
    assert_eq!(breaker.state(), State::Closed);
}

#[tokio::test(start_paused = true)]
async fn a_policys_bulkhead_queues_requests_outside_the_attempt_timeout() {
    let script = Calls::new().succeed_after(ms(90), "ok");
    let bulkhead = persevere::Bulkhead::builder(1).max_queue(2).build();
    let service = repeatable(Policy::default().attempt_timeout(ms(100)).bulkhead(&bulkhead))
        .layer(playing(&script));

    let answers = futures::future::join_all((0..4).map(|_| service.clone().oneshot(()))).await;
    let kinds =
        Vec::from_iter(answers.into_iter().map(|answer| answer.map_err(|error| error.kind())));
    assert_eq!(kinds, [Ok("ok"), Ok("ok"), Ok("ok"), Err(ErrorKind::Refused)]);
    assert_eq!(script.starts(), [0, 90, 180].map(ms));
}

#[tokio::test(start_paused = true)]
async fn load_is_shed_by_a_limit_outside_the_layer_or_by_a_bulkhead() {
    let script = Calls::new().succeed_after(ms(90), "ok");
    let service = tower::ServiceBuilder::new()
        .load_shed()
        .concurrency_limit(1)
        .layer(PolicyLayer::new(Policy::default(), |(): &()| Some(())))
        .service(tower::service_fn(|()| script.call().map_err(|_| std::fmt::Error)));
    let answers = futures::future::join_all((0..20).map(|_| service.clone().oneshot(()))).await;
    let shed = answers.iter().filter(|it| it.as_ref().is_err_and(|it| it.is::<Overloaded>()));
    assert_eq!((shed.count(), script.starts().len()), (19, 1));

    let bulkhead = persevere::Bulkhead::builder(1).max_queue(0).build();
    let service = repeatable(Policy::default().bulkhead(&bulkhead)).layer(playing(&script));
    let answers = futures::future::join_all((0..20).map(|_| service.clone().oneshot(()))).await;
    let shed = answers.iter().filter(|it| it.as_ref().is_err_and(|it| it.is_rejected()));
    assert_eq!((shed.count(), script.starts().len()), (19, 2));
}
