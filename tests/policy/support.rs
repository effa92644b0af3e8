use std::fmt::Display;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::future::BoxFuture;
use persevere::{
    Guard, Refusal,
    breaker::{CircuitBreaker, Trip},
    guard::Outcome,
    testing::Script,
};
use tokio::time::Instant;

pub type Calls = Script<&'static str, u16>;

pub const ZERO: Duration = Duration::ZERO;

pub const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

pub const fn secs(secs: u64) -> Duration {
    Duration::from_secs(secs)
}

/// A callee that answers 503 at once, every time.
pub fn down() -> Calls {
    Script::new().fail_after(ZERO, 503)
}

pub fn breaker(failures: u32, open_for: Duration) -> CircuitBreaker {
    CircuitBreaker::builder(Trip::consecutive(failures)).name("db").open_for(open_for).build()
}

/// Runs `test` on the paused clock. If a deadline that it relies on never fires, it fails.
#[tokio::main(flavor = "current_thread", start_paused = true)]
pub async fn within_a_month(test: impl Future<Output = ()>) {
    tokio::time::timeout(secs(30 * 86_400), test).await.expect("the test would wait for ever");
}

#[derive(Clone, Default)]
pub struct Log(Arc<Mutex<Vec<String>>>);

impl Log {
    /// Leaves out the wall-clock time at which a circuit opened.
    pub fn push(&self, line: String) {
        let is_timeless = |part: &&str| !part.contains("since") && !part.contains("tv_nsec");
        self.0
            .lock()
            .unwrap()
            .push(Vec::from_iter(line.split(", ").filter(is_timeless)).join(", "));
    }

    pub fn take(&self) -> Vec<String> {
        std::mem::take(&mut self.0.lock().unwrap())
    }
}

/// A user's guard, which takes 10 ms to refuse each `nth` attempt and logs how the others end.
#[derive(Clone)]
pub struct Gate {
    name: &'static str,
    nth: u32,
    asked: Arc<AtomicU32>,
    log: Log,
}

impl Gate {
    pub fn new(name: &'static str, nth: u32, log: &Log) -> Self {
        Self { name, nth, asked: Arc::default(), log: log.clone() }
    }
}

impl<E: Display> Guard<E> for Gate {
    type Permit = u32;
    type Admit = BoxFuture<'static, Result<u32, Refusal>>;

    fn admit(&self, _: Option<Instant>) -> Self::Admit {
        let (number, name, nth) = (self.asked.fetch_add(1, Relaxed) + 1, self.name, self.nth);
        Box::pin(async move {
            if number % nth != 0 {
                return Ok(number);
            }
            tokio::time::sleep(ms(10)).await;
            Err(Refusal::new(name, "it is shut"))
        })
    }

    fn finish(&self, number: u32, outcome: Outcome<'_, E>) {
        let outcome = match outcome {
            Outcome::Failed(error) => error.to_string(),
            Outcome::Succeeded => "succeeded".to_owned(),
            Outcome::Interrupted(kind) => format!("{kind:?}"),
            _ => "dropped".to_owned(),
        };
        self.log.push(format!("{} {number}: {outcome}", self.name));
    }
}
