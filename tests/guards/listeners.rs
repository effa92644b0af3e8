//! What listeners hear, in what order, and what they may do.

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Barrier};
use std::thread;
use std::time::Duration;

use persevere::breaker::{BreakerEvent, CircuitBreaker, State};
use tokio::time::advance;

use crate::support::*;

/// Adds a listener that is handed its own breaker.
fn listen_with_breaker(
    breaker: &CircuitBreaker,
    listener: impl Fn(&CircuitBreaker, &BreakerEvent<'_>) + Send + Sync + 'static,
) -> Log {
    let (log, own) = (Log::default(), breaker.clone());
    breaker.add_listener(move |event| listener(&own, event));
    breaker.add_listener(log.listener());
    log
}

/// Runs `meanwhile` while another thread is stuck in a listener, announcing that the circuit opened.
fn while_a_listener_is_stuck(breaker: &CircuitBreaker, meanwhile: impl FnOnce()) -> Vec<String> {
    let (barrier, heard) = (Arc::new(Barrier::new(2)), AtomicU32::new(0));
    let in_listener = Arc::clone(&barrier);
    let log = listen_with_breaker(breaker, move |_, _| {
        if heard.fetch_add(1, Ordering::Relaxed) == 0 {
            in_listener.wait();
            in_listener.wait();
        }
    });
    thread::scope(|scope| {
        scope.spawn(|| fail(breaker, 1));
        barrier.wait();
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(meanwhile));
        barrier.wait();
        outcome.unwrap();
    });
    log.lines()
}

#[tokio::test(start_paused = true)]
async fn every_listener_hears_every_change_and_rejection_in_order() {
    let logs = [(); 3].map(|()| Log::default());
    let breaker = touchy().name("db").listener(logs[0].listener()).build();
    breaker.add_listener(logs[1].listener());
    breaker.add_listener(logs[2].listener());

    fail(&breaker, 1);
    breaker.try_acquire().unwrap_err();
    advance(secs(60)).await;
    fail(&breaker, 1);
    advance(secs(60)).await;
    succeed(&breaker, 2);
    breaker.reset();

    let story = [
        "closed>open",
        "rejected",
        "open>half-open",
        "half-open>open",
        "open>half-open",
        "half-open>closed",
    ];
    for log in logs {
        assert_eq!(log.lines(), story.map(|event| format!("db {event}")));
    }
}

#[tokio::test(start_paused = true)]
async fn events_carry_the_cause_and_the_rejection() {
    let log = Log::default();
    let heard = log.clone();
    let breaker = touchy().build();
    breaker.add_listener(move |event| match event {
        BreakerEvent::StateChanged { last_failure, .. } => heard.push(last_failure.unwrap()),
        BreakerEvent::Rejected { rejection, .. } => heard.push(rejection.to_string()),
        _ => unreachable!(),
    });
    fail(&breaker, 1);
    let rejection = breaker.try_acquire().unwrap_err();
    advance(secs(60)).await;
    breaker.try_acquire().unwrap().failure("again");
    breaker.reset();
    assert_eq!(log.lines(), ["boom", &rejection.to_string(), "boom", "again", "again"]);
}

#[test]
fn a_listener_that_calls_state_does_not_deadlock_or_reorder_events() {
    without_deadlock(async {
        // With no open period, looking is itself what turns the circuit half-open.
        let breaker = touchy().open_for(Duration::ZERO).build();
        let states = Log::default();
        let seen = states.clone();
        let log =
            listen_with_breaker(&breaker, move |breaker, _| seen.push(breaker.state().to_string()));
        fail(&breaker, 1);
        succeed(&breaker, 1);
        assert_eq!(log.lines(), ["closed>open", "open>half-open", "half-open>closed"]);
        assert_eq!(states.lines(), ["half-open", "half-open", "closed"]);
    });
}

#[test]
fn a_listener_that_calls_through_the_open_circuit_does_not_recurse_without_end() {
    without_deadlock(async {
        let breaker = touchy().open_for(Duration::MAX).build();
        let log = listen_with_breaker(&breaker, |breaker, _| drop(breaker.try_acquire()));
        fail(&breaker, 1);
        assert_eq!(log.lines(), ["closed>open", "rejected"]);
        breaker.try_acquire().unwrap_err();
        assert_eq!(log.lines(), ["closed>open", "rejected", "rejected"]);
    });
}

#[test]
fn a_listener_that_panics_disturbs_neither_the_call_nor_other_listeners() {
    without_deadlock(async {
        let breaker = touchy().open_for(Duration::ZERO).build();
        let log = listen_with_breaker(&breaker, |_, _| panic!("bad listener"));
        fail(&breaker, 1);
        let probe = breaker.try_acquire().unwrap();
        breaker.try_acquire().unwrap_err();
        probe.success();
        assert_eq!(log.lines(), ["closed>open", "open>half-open", "rejected", "half-open>closed"]);
    });
}

#[test]
fn a_stuck_listener_blocks_no_other_caller_and_misses_no_rejection() {
    without_deadlock(async {
        let breaker = touchy().open_for(Duration::MAX).build();
        let lines = while_a_listener_is_stuck(&breaker, || {
            (0..5000).for_each(|_| drop(breaker.try_acquire()));
            breaker.reset();
        });
        assert_eq!(
            lines,
            [vec!["closed>open"], vec!["rejected"; 5000], vec!["open>closed"]].concat()
        );
    });
}

#[test]
fn only_the_latest_events_wait_for_a_stuck_listener() {
    without_deadlock(async {
        let breaker = touchy().build();
        let lines = while_a_listener_is_stuck(&breaker, || {
            for _ in 0..5000 {
                breaker.reset();
                fail(&breaker, 1);
            }
            breaker.reset();
        });
        assert_eq!((lines.len(), &*lines[1024]), (1 + 1024, "open>closed"));
        assert_eq!(breaker.state(), State::Closed);
    });
}

#[test]
fn rejections_on_many_threads_are_each_heard_once() {
    let log = Log::default();
    let breaker = touchy().open_for(Duration::MAX).listener(log.listener()).build();
    let call = || breaker.try_acquire().map(|permit| permit.failure("boom"));
    let rejected: usize = thread::scope(|scope| {
        let threads =
            [(); 4].map(|()| scope.spawn(|| (0..5000).filter(|_| call().is_err()).count()));
        threads.into_iter().map(|thread| thread.join().unwrap()).sum()
    });
    assert_eq!(log.lines(), [vec!["closed>open"], vec!["rejected"; rejected]].concat());
}
