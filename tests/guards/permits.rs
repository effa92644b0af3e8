//! Open and half-open circuits, and every way that a permit can end.

use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::time::Duration;

use futures::future::join_all;
use persevere::Refusal;
use persevere::RetryBudget;
use persevere::breaker::{CircuitBreaker, CircuitBreakers, Permit, State, Trip};
use tokio::time::{advance, sleep, timeout};

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn the_open_period_follows_virtual_time_to_the_millisecond() {
    let breaker = touchy().open_for(secs(30)).build();
    fail(&breaker, 1);
    assert_eq!(breaker.try_acquire().unwrap_err().retry_after(), Some(secs(30)));
    advance(ms(29_999)).await;
    assert_eq!(breaker.state(), State::Open);
    assert_eq!(breaker.try_acquire().unwrap_err().retry_after(), Some(ms(1)));
    advance(ms(1)).await;
    assert_eq!(breaker.state(), State::HalfOpen);
    succeed(&breaker, 1);
    assert_eq!(breaker.state(), State::Closed);
}

#[tokio::test(start_paused = true)]
async fn an_endless_open_period_lasts_until_a_reset() {
    let breaker = touchy().open_for(Duration::MAX).build();
    fail(&breaker, 1);
    advance(secs(100 * 365 * 86_400)).await;
    assert_eq!(breaker.try_acquire().unwrap_err().retry_after(), Some(Duration::MAX));
    breaker.reset();
    assert_eq!(breaker.state(), State::Closed);
}

#[test]
fn a_zero_open_period_still_lets_out_only_the_probes() {
    let breaker = touchy().open_for(Duration::ZERO).build();
    fail(&breaker, 3);
    let _probe = breaker.try_acquire().unwrap();
    assert_eq!(breaker.try_acquire().unwrap_err().retry_after(), None);
}

#[tokio::test(start_paused = true)]
async fn one_probe_runs_and_ninety_nine_are_rejected() {
    let breaker = half_open(1).await;
    let calls = (0..100).map(|_| async {
        let permit = breaker.try_acquire()?;
        sleep(secs(5)).await;
        permit.success();
        Ok::<_, Refusal>(())
    });
    let ran = join_all(calls).await.iter().filter(|call| call.is_ok()).count();
    assert_eq!((ran, breaker.state()), (1, State::Closed));
}

#[tokio::test(start_paused = true)]
async fn as_many_probes_go_out_at_once_as_must_succeed() {
    let breaker = half_open(3).await;
    let [first, second, third] = [(); 3].map(|()| breaker.try_acquire().unwrap());
    assert!(breaker.try_acquire().is_err());
    first.success();
    let _in_its_place = breaker.try_acquire().unwrap();
    assert!(breaker.try_acquire().is_err());
    second.success();
    assert_eq!(breaker.state(), State::HalfOpen);
    third.success();
    assert_eq!(breaker.state(), State::Closed);
}

#[tokio::test(start_paused = true)]
async fn any_failed_probe_opens_for_a_whole_period_and_voids_the_successes() {
    let breaker = half_open(3).await;
    succeed(&breaker, 2);
    advance(secs(7)).await;
    breaker.try_acquire().unwrap().failure("still down");
    let rejection = breaker.try_acquire().unwrap_err();
    assert_eq!(
        (rejection.retry_after(), rejection.reason()),
        (Some(secs(60)), "it opened after 2 failures; last failure: still down")
    );
    advance(secs(60)).await;
    succeed(&breaker, 2);
    assert_eq!(breaker.state(), State::HalfOpen);
}

#[tokio::test(start_paused = true)]
async fn a_probe_frees_its_slot_however_it_is_dropped() {
    let breaker = half_open(1).await;
    let acquire = || breaker.try_acquire().expect("the slot should be free");

    drop(acquire());
    let cancelled = timeout(ms(5), async {
        let _permit = acquire();
        sleep(secs(1)).await;
    });
    assert!(cancelled.await.is_err());
    let message = panic_message(|| {
        let _permit = acquire();
        panic!("mid-flight");
    });
    assert_eq!(message, "mid-flight");

    let _last = acquire();
    assert!(breaker.try_acquire().is_err(), "each drop should free one slot only");
}

#[tokio::test(start_paused = true)]
async fn a_permit_holds_its_slot_and_records_from_another_thread() {
    let breaker = half_open(1).await;
    let permit = breaker.try_acquire().unwrap();
    assert!(breaker.try_acquire().is_err());
    std::thread::scope(|scope| drop(scope.spawn(|| permit.success())));
    assert_eq!(breaker.state(), State::Closed);
}

#[test]
fn a_dropped_permit_neither_ends_nor_extends_a_streak() {
    let breaker = breaker(Trip::consecutive(3));
    fail(&breaker, 1);
    drop(breaker.try_acquire());
    assert_eq!(breaker.snapshot().failures(), 1);
}

const ENDINGS: [fn(Permit<'_>); 3] =
    [|permit| permit.success(), |permit| permit.failure("stale"), |permit| drop(permit)];

#[tokio::test(start_paused = true)]
async fn a_result_from_before_a_state_change_changes_nothing() {
    let trips = [
        Trip::consecutive(2),
        Trip::in_last(2, 2),
        Trip::in_period(2, secs(9)),
        Trip::rate(100, 2, secs(9)),
    ];
    for (trip, end) in trips.into_iter().flat_map(|trip| ENDINGS.map(|end| (trip, end))) {
        let breaker = breaker(trip);
        let [while_open, while_probing, once_closed] =
            [(); 3].map(|()| breaker.try_acquire().unwrap());
        let changes_nothing = |permit| {
            let before = breaker.snapshot();
            end(permit);
            assert_eq!(breaker.snapshot(), before, "{trip:?}");
        };

        fail(&breaker, 2);
        advance(secs(20)).await;
        changes_nothing(while_open);

        advance(secs(40)).await;
        let probe = breaker.try_acquire().unwrap();
        changes_nothing(while_probing);
        assert!(breaker.try_acquire().is_err());

        probe.success();
        fail(&breaker, 1);
        changes_nothing(once_closed);
        fail(&breaker, 1);
        assert_eq!(breaker.state(), State::Open, "{trip:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_probe_from_an_earlier_round_frees_no_slot_in_this_one() {
    for end in ENDINGS {
        let breaker = half_open(2).await;
        let stale = breaker.try_acquire().unwrap();
        fail(&breaker, 1);
        advance(secs(60)).await;
        let _probes = [(); 2].map(|()| breaker.try_acquire().unwrap());
        end(stale);
        assert!(breaker.try_acquire().is_err());
        assert_eq!(breaker.state(), State::HalfOpen);
    }
}

struct Shown<F>(F);

impl<F: Fn() -> String> fmt::Display for Shown<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&(self.0)())
    }
}

#[tokio::test(start_paused = true)]
async fn a_cause_that_panics_is_still_recorded() {
    let breaker = half_open(1).await;
    let cause = Shown(|| -> String { panic!("bad Display") });
    assert_eq!(panic_message(|| breaker.try_acquire().unwrap().failure(cause)), "bad Display");
    assert_eq!(breaker.state(), State::Open);
    advance(secs(60)).await;
    succeed(&breaker, 1);
}

#[test]
fn a_cause_may_look_at_its_breaker() {
    without_deadlock(async {
        let breaker = touchy().build();
        breaker
            .try_acquire()
            .unwrap()
            .failure(Shown(|| format!("failed while {}", breaker.snapshot().state())));
        assert_eq!(breaker.snapshot().last_failure(), Some("failed while closed"));
    });
}

#[test]
fn guards_cross_threads_and_unwind_boundaries() {
    fn travels<T: Send + Sync + UnwindSafe + RefUnwindSafe + fmt::Debug + 'static>() {}
    travels::<CircuitBreaker>();
    travels::<CircuitBreakers<String>>();
    travels::<Permit<'static>>();
    travels::<Refusal>();
    travels::<RetryBudget>();
}
