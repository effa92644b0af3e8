//! The same policy in each peer's fastest form. None sleeps for a zero wait where it can be helped.

use std::{
    future::{Ready, ready},
    iter,
    time::Duration,
};

use backon::Retryable;
use futures::FutureExt;
use tokio::time::{error::Elapsed, timeout};
use tower::{BoxError, Service, ServiceBuilder, retry::Policy};

use crate::{ATTEMPT, Outcome, RETRIES, TOTAL, Work};

fn flatten(result: Result<Outcome, Elapsed>) -> Outcome {
    result.unwrap_or(Err(0))
}

fn limited(work: &mut Work) -> impl Future<Output = Outcome> + use<> {
    timeout(ATTEMPT, work.attempt()).map(flatten)
}

pub fn by_hand(mut work: Work) -> impl Future<Output = Outcome> {
    let attempts = async move {
        let mut retries = 0;
        loop {
            match timeout(ATTEMPT, work.attempt()).await {
                Ok(Ok(value)) => return Ok(value),
                failed if retries == RETRIES => return flatten(failed),
                _ => retries += 1,
            }
        }
    };
    timeout(TOTAL, attempts).map(flatten)
}

pub fn backon(mut work: Work) -> impl Future<Output = Outcome> {
    let waits = iter::repeat_n(Duration::ZERO, RETRIES as usize);
    timeout(TOTAL, (move || limited(&mut work)).retry(waits).sleep(|_| ready(()))).map(flatten)
}

/// It has no way to retry without a timer.
pub fn tokio_retry(mut work: Work) -> impl Future<Output = Outcome> {
    let waits = iter::repeat_n(Duration::ZERO, RETRIES as usize);
    timeout(TOTAL, tokio_retry::Retry::start(waits, move || limited(&mut work))).map(flatten)
}

#[derive(Clone)]
struct RetriesLeft(u32);

impl Policy<Work, u32, BoxError> for RetriesLeft {
    type Future = Ready<()>;

    fn retry(&mut self, work: &mut Work, result: &mut Result<u32, BoxError>) -> Option<Ready<()>> {
        result.as_ref().err()?;
        self.0 = self.0.checked_sub(1)?;
        work.failures -= 1;
        Some(ready(()))
    }

    fn clone_request(&mut self, work: &Work) -> Option<Work> {
        Some(*work)
    }
}

pub fn tower_stack() -> impl Service<Work, Response = u32, Error = BoxError> {
    // An error of no size, so that boxing it allocates nothing.
    let operation =
        |mut work: Work| work.attempt().map(|outcome| outcome.map_err(|_| std::fmt::Error));
    ServiceBuilder::new()
        .timeout(TOTAL)
        .retry(RetriesLeft(RETRIES))
        .timeout(ATTEMPT)
        .service_fn(operation)
}
