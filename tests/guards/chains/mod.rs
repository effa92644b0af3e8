//! The guards as parts of a chain.

mod budget;
mod classifier;
mod deadlines;
mod fairness;
mod hedges;
mod rejections;
mod unpolled;
mod wakers;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use persevere::breaker::CircuitBreaker;
use persevere::{Error, ErrorKind};
use tokio::time::{Instant, sleep};

use crate::support::ms;

/// After how many milliseconds an attempt ends, and how. The error is an HTTP status.
type Answer = (u64, Result<(), u16>);

const OK: Answer = (0, Ok(()));
const DOWN: Answer = (0, Err(503));
const NOT_FOUND: Answer = (0, Err(404));
const HANG: Answer = (1_000_000_000, Ok(()));

/// Gives its answers in turn, and then the last one again and again.
#[derive(Clone)]
struct Service {
    answers: Vec<Answer>,
    origin: Instant,
    starts: Arc<Mutex<Vec<u128>>>,
}

impl Service {
    fn new(answers: impl Into<Vec<Answer>>) -> Self {
        Self { answers: answers.into(), origin: Instant::now(), starts: Arc::default() }
    }

    fn call(&self) -> impl Future<Output = Result<(), u16>> + use<> {
        let mut starts = self.starts.lock().unwrap();
        let (after, result) = self.answers[starts.len().min(self.answers.len() - 1)];
        starts.push(self.origin.elapsed().as_millis());
        async move {
            if after > 0 {
                sleep(ms(after)).await;
            }
            result
        }
    }

    /// In milliseconds.
    fn starts(&self) -> Vec<u128> {
        self.starts.lock().unwrap().clone()
    }
}

fn failures(breaker: &CircuitBreaker) -> u32 {
    breaker.snapshot().failures()
}

/// An error's kind, attempts and elapsed time.
#[track_caller]
fn ending(result: Result<(), Error<u16>>) -> (ErrorKind, u32, Duration) {
    let error = result.unwrap_err();
    (error.kind(), error.attempts(), error.elapsed())
}
