//! Every period here is zero or endless, so that the real clock decides nothing.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use crate::base::LOCKS_TAKEN;
use crate::breaker::{BreakerEvent, CircuitBreaker, CircuitBreakers, Permit, State, Trip};
use crate::budget::RetryBudget;

/// Asserts that the interleavings of `model` end in exactly these outcomes: none that is wrong,
/// and each that is right, which shows that the race was really explored.
#[track_caller]
pub(crate) fn outcomes<T, const N: usize>(
    expected: [T; N],
    model: impl Fn(Race) -> T + Copy + Send + Sync + 'static,
) where
    T: Ord + std::fmt::Debug + Send + 'static,
{
    let seen = Arc::new(Mutex::new(BTreeSet::new()));
    for race in [Race::MainThreadFirst, Race::SpawnedThreadFirst] {
        let seen = Arc::clone(&seen);
        loom::model(move || {
            let outcome = model(race);
            seen.lock().unwrap().insert(outcome);
        });
    }
    assert_eq!(*seen.lock().unwrap(), BTreeSet::from(expected));
}

/// Where loom's search begins. From one end alone it can miss a load that races a later store.
#[derive(Clone, Copy)]
pub(crate) enum Race {
    MainThreadFirst,
    SpawnedThreadFirst,
}

impl Race {
    pub(crate) fn run<A: 'static, B>(
        self,
        one: impl FnOnce() -> A + 'static,
        other: impl FnOnce() -> B,
    ) -> (A, B) {
        let one = loom::thread::spawn(one);
        if let Self::SpawnedThreadFirst = self {
            loom::thread::yield_now();
        }
        let other = other();
        (one.join().unwrap(), other)
    }
}

fn acquire(breaker: &CircuitBreaker) -> Option<Permit<'static>> {
    // Loom's threads cannot borrow.
    Box::leak(Box::new(breaker.clone())).try_acquire().ok()
}

fn permit(breaker: &CircuitBreaker) -> Permit<'static> {
    acquire(breaker).unwrap()
}

fn open_until_reset(trip: Trip) -> CircuitBreaker {
    CircuitBreaker::builder(trip).open_for(Duration::MAX).build()
}

fn ready_to_probe(probes: u32) -> CircuitBreaker {
    let breaker = CircuitBreaker::builder(Trip::consecutive(1))
        .open_for(Duration::ZERO)
        .probes(probes)
        .build();
    permit(&breaker).failure("down");
    breaker
}

/// The circuit's state and failure count.
fn state_and_failures(breaker: &CircuitBreaker) -> (bool, u32) {
    let snapshot = breaker.snapshot();
    (snapshot.state() == State::Closed, snapshot.failures())
}

const CLOSED: bool = true;
const TRIPPED: bool = false;

/// Adds a listener that can be preempted, and gives a way to read what it heard.
fn listen(breaker: &CircuitBreaker) -> impl Fn() -> String + use<> {
    let log = Arc::new(loom::sync::Mutex::new(Vec::new()));
    let heard = Arc::clone(&log);
    breaker.add_listener(move |event| {
        heard.lock().unwrap().push(match event {
            BreakerEvent::StateChanged { to, .. } => to.to_string(),
            BreakerEvent::Rejected { .. } => "rejected".to_owned(),
        });
    });
    move || log.lock().unwrap().join(" ")
}

#[test]
fn one_probe_slot_goes_to_exactly_one_thread() {
    outcomes([(true, false), (false, true)], |race| {
        let breaker = ready_to_probe(1);
        let clone = breaker.clone();
        let (one, other) = race.run(move || acquire(&clone), || acquire(&breaker));
        (one.is_some(), other.is_some())
    });
}

#[test]
fn a_dropped_probe_frees_its_slot_exactly_once() {
    outcomes([[true, false, false], [false, true, false]], |race| {
        let breaker = ready_to_probe(1);
        let probe = permit(&breaker);
        let ((), during) = race.run(move || drop(probe), || acquire(&breaker));
        [during, acquire(&breaker), acquire(&breaker)].map(|permit| permit.is_some())
    });
}

#[test]
fn a_probe_dropped_across_a_reopening_frees_no_slot_of_the_next_round() {
    outcomes([false], |race| {
        let breaker = ready_to_probe(2);
        let (dropped, failing) = (permit(&breaker), permit(&breaker));
        let next_round = || {
            failing.failure("still down");
            [permit(&breaker), permit(&breaker)]
        };
        let _probes = race.run(move || drop(dropped), next_round);
        acquire(&breaker).is_some()
    });
}

#[test]
fn the_first_of_two_probes_to_change_the_state_wins() {
    outcomes([(CLOSED, 0), (TRIPPED, 2)], |race| {
        let breaker = ready_to_probe(2);
        permit(&breaker).success();
        let (good, bad) = (permit(&breaker), permit(&breaker));
        race.run(move || good.success(), || bad.failure("down"));
        state_and_failures(&breaker)
    });
}

#[test]
fn a_success_lands_wholly_before_or_after_a_failure() {
    for (trip, expected) in [
        (Trip::consecutive(2), [(CLOSED, 1), (TRIPPED, 2)]),
        (Trip::consecutive(3), [(CLOSED, 1), (CLOSED, 0)]),
        (Trip::in_last(2, 2), [(CLOSED, 1), (TRIPPED, 2)]),
        (Trip::rate(100, 2, Duration::MAX), [(CLOSED, 2), (TRIPPED, 2)]),
    ] {
        outcomes(expected, move |race| {
            let breaker = open_until_reset(trip);
            permit(&breaker).failure("first");
            let (good, bad) = (permit(&breaker), permit(&breaker));
            race.run(move || good.success(), || bad.failure("second"));
            state_and_failures(&breaker)
        });
    }
}

#[test]
fn a_rate_loses_no_success_to_a_racing_failure() {
    outcomes([(TRIPPED, 1)], |race| {
        let breaker = open_until_reset(Trip::rate(30, 3, Duration::MAX));
        permit(&breaker).success();
        let (good, bad) = (permit(&breaker), permit(&breaker));
        race.run(move || good.success(), || bad.failure("down"));
        state_and_failures(&breaker)
    });
}

#[test]
fn a_stale_success_never_counts_in_the_next_generation() {
    for trip in [Trip::consecutive(2), Trip::in_last(2, 2), Trip::rate(100, 2, Duration::MAX)] {
        outcomes([(TRIPPED, 2)], move |race| {
            let breaker = open_until_reset(trip);
            permit(&breaker).failure("before");
            let stale = permit(&breaker);
            let next_generation = || {
                breaker.reset();
                permit(&breaker).failure("first");
                permit(&breaker).failure("second");
            };
            race.run(move || stale.success(), next_generation);
            state_and_failures(&breaker)
        });
    }
}

#[test]
fn a_rate_of_the_last_calls_takes_a_racing_success_wholly_before_or_after_a_failure() {
    // After one success the next joins a batch. After two the window is full, and it is ignored.
    for successes in [1, 2] {
        outcomes([(CLOSED, 1), (TRIPPED, 2)], move |race| {
            let breaker = open_until_reset(Trip::rate_in_last(60, 2, 2));
            (0..successes).for_each(|_| permit(&breaker).success());
            let (good, bad) = (permit(&breaker), permit(&breaker));
            race.run(move || good.success(), || bad.failure("first"));
            permit(&breaker).failure("second");
            state_and_failures(&breaker)
        });
    }
}

#[test]
fn a_rate_of_the_last_calls_loses_no_success_to_a_failure_or_a_snapshot() {
    outcomes([(TRIPPED, 1)], |race| {
        let breaker = open_until_reset(Trip::rate_in_last(30, 3, 10));
        permit(&breaker).success();
        let (good, bad) = (permit(&breaker), permit(&breaker));
        race.run(move || good.success(), || (breaker.snapshot(), bad.failure("down")));
        state_and_failures(&breaker)
    });
}

#[test]
fn a_stale_success_never_joins_a_batch_of_the_next_generation() {
    outcomes([(TRIPPED, 1)], |race| {
        let breaker = open_until_reset(Trip::rate_in_last(50, 2, 10));
        permit(&breaker).success();
        let stale = permit(&breaker);
        let next_generation = || {
            breaker.reset();
            permit(&breaker).success();
        };
        race.run(move || stale.success(), next_generation);
        permit(&breaker).failure("down");
        state_and_failures(&breaker)
    });
}

#[test]
fn racing_failures_open_the_circuit_once() {
    outcomes([("open".to_owned(), (TRIPPED, 2))], |race| {
        let breaker = open_until_reset(Trip::consecutive(2));
        let heard = listen(&breaker);
        permit(&breaker).failure("first");
        let (one, other) = (permit(&breaker), permit(&breaker));
        race.run(move || one.failure("one"), || other.failure("other"));
        (heard(), state_and_failures(&breaker))
    });
}

#[test]
fn changes_and_rejections_are_heard_in_the_order_they_happened() {
    outcomes(["", "open closed", "open rejected closed"].map(String::from), |race| {
        let breaker = open_until_reset(Trip::consecutive(1));
        let heard = listen(&breaker);
        let failing = permit(&breaker);
        let call_then_reset = || {
            let rejected = acquire(&breaker).is_none();
            breaker.reset();
            rejected
        };
        let ((), rejected) = race.run(move || failing.failure("down"), call_then_reset);
        assert_eq!(heard().contains("rejected"), rejected);
        heard()
    });
}

#[test]
fn successes_on_a_closed_circuit_take_no_lock_even_after_a_failure() {
    for (trip, before, after) in [
        (Trip::consecutive(5), 0, 0),
        (Trip::in_period(5, Duration::MAX), 0, 0),
        // The first success begins a batch.
        (Trip::rate(50, 5, Duration::MAX), 1, 0),
        (Trip::rate_in_last(50, 5, 100), 1, 0),
        // Until the failure has left the window.
        (Trip::in_last(2, 3), 0, 3),
    ] {
        loom::model(move || {
            let breaker = open_until_reset(trip);
            let succeed = |times| (0..times).for_each(|_| permit(&breaker).success());
            assert_eq!(locks_taken(|| succeed(2)), before, "{trip:?}");
            permit(&breaker).failure("down");
            assert_eq!(locks_taken(|| succeed(10)), after, "{trip:?}");
        });
    }
}

#[test]
fn an_unused_permit_of_a_closed_circuit_takes_no_lock() {
    loom::model(|| {
        let breaker = open_until_reset(Trip::consecutive(5));
        assert_eq!(locks_taken(|| drop(permit(&breaker))), 0);
    });
}

fn locks_taken(action: impl FnOnce()) -> u32 {
    LOCKS_TAKEN.set(0);
    action();
    LOCKS_TAKEN.get()
}

fn budget_of_a_retry_a_call() -> RetryBudget {
    RetryBudget::builder().percent(100).floor_per_second(0).window(Duration::MAX).build()
}

#[test]
fn the_last_retry_goes_to_exactly_one_thread() {
    outcomes([(true, false), (false, true)], |race| {
        let budget = budget_of_a_retry_a_call();
        budget.record_call();
        let clone = budget.clone();
        race.run(move || clone.try_retry(), || budget.try_retry())
    });
}

#[test]
fn a_call_that_races_a_retry_is_never_lost() {
    outcomes([(true, 0), (false, 1)], |race| {
        let budget = budget_of_a_retry_a_call();
        let clone = budget.clone();
        let ((), spent) = race.run(move || clone.record_call(), || budget.try_retry());
        (spent, budget.remaining())
    });
}

#[test]
fn of_two_settings_that_race_for_a_registry_the_same_holds_for_old_and_new_keys() {
    outcomes([[false; 2], [true; 2]], |race| {
        let opening_at =
            |failures| CircuitBreaker::builder(Trip::consecutive(failures)).open_for(Duration::MAX);
        let hosts = CircuitBreakers::<u8>::with_limit(opening_at(9), 2);
        hosts.get(&0);
        let shared = hosts.clone();
        race.run(move || shared.set_settings(opening_at(1)), || hosts.set_settings(opening_at(2)));
        [0, 1].map(|key| {
            permit(&hosts.get(&key)).failure("down");
            hosts.get(&key).state() == State::Open
        })
    });
}
