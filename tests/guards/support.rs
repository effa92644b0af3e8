use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use persevere::RetryBudget;
use persevere::breaker::{BreakerEvent, CircuitBreaker, CircuitBreakerBuilder, Trip};

pub const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

pub const fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

pub fn breaker(trip: Trip) -> CircuitBreaker {
    CircuitBreaker::builder(trip).build()
}

/// Settings that open on the first failure, for the default minute.
pub fn touchy() -> CircuitBreakerBuilder {
    CircuitBreaker::builder(Trip::consecutive(1))
}

/// A breaker that has just turned half-open, and stays open for a minute if a probe fails.
pub async fn half_open(probes: u32) -> CircuitBreaker {
    let breaker = touchy().probes(probes).build();
    fail(&breaker, 1);
    tokio::time::advance(secs(60)).await;
    breaker
}

#[track_caller]
pub fn fail(breaker: &CircuitBreaker, times: u32) {
    for _ in 0..times {
        breaker.try_acquire().unwrap().failure("boom");
    }
}

#[track_caller]
pub fn succeed(breaker: &CircuitBreaker, times: u32) {
    for _ in 0..times {
        breaker.try_acquire().unwrap().success();
    }
}

/// A budget of exactly `retries`, which calls do not add to.
pub fn budget_of(retries: u32) -> RetryBudget {
    RetryBudget::builder().percent(0).floor_per_second(retries).window(secs(1)).build()
}

#[track_caller]
pub fn panic_message<T>(action: impl FnOnce() -> T) -> String {
    let panic = catch_unwind(AssertUnwindSafe(action)).err().expect("it should have panicked");
    panic
        .downcast::<String>()
        .map_or_else(|other| (*other.downcast::<&str>().unwrap()).to_owned(), |text| *text)
}

/// Runs `test` on the paused clock and a thread of its own, so that a deadlock fails it.
pub fn without_deadlock(test: impl Future<Output = ()> + Send + 'static) {
    let (running, ended) = mpsc::channel::<()>();
    let thread = thread::spawn(move || {
        let _running = running;
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        runtime.enable_time().start_paused(true).build().unwrap().block_on(test);
    });
    assert_eq!(ended.recv_timeout(secs(120)), Err(RecvTimeoutError::Disconnected), "deadlock");
    thread.join().unwrap_or_else(|panic| resume_unwind(panic));
}

/// What a listener heard, a line for each event.
#[derive(Clone, Default)]
pub struct Log(Arc<Mutex<Vec<String>>>);

impl Log {
    pub fn listener(&self) -> impl Fn(&BreakerEvent<'_>) + Send + Sync + use<> {
        let log = self.clone();
        move |event| {
            let line = match event {
                BreakerEvent::StateChanged { name, from, to, .. } => {
                    format!("{name} {from}>{to}")
                }
                BreakerEvent::Rejected { name, .. } => format!("{name} rejected"),
                _ => panic!("unknown event {event:?}"),
            };
            log.push(line.trim_start());
        }
    }

    pub fn push(&self, line: impl Into<String>) {
        self.0.lock().unwrap().push(line.into());
    }

    pub fn lines(&self) -> Vec<String> {
        self.0.lock().unwrap().clone()
    }
}
